"""Read files into blocks of frames, decoding only what no earlier shard holds."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

from numpy.typing import NDArray

from thermoseg.errors import UnreadableError
from thermoseg.forgetting.exclusions import Exclusions
from thermoseg.job.options import Dataset
from thermoseg.segmentation.method import SCENE_VERSION
from thermoseg.sources.filesystems.location import Location
from thermoseg.sources.frames import READER_VERSION, open_frames
from thermoseg.stages.ingest.earlier import EarlierShards
from thermoseg.stages.ingest.excerpts import WHOLE, Excerpt
from thermoseg.stages.ingest.files import content_key, describe_failure, is_temporary_error, open_each_file
from thermoseg.stages.sketch import measure_edge_width, sketch_of
from thermoseg.store.groups import Kind, Store
from thermoseg.store.keys import key_of, key_of_array
from thermoseg.store.schema import FLAGS, PIXELS, Row

BLOCK_PIXELS = 1 << 23  # bounds a task's memory, whatever the camera
CUT_SHORT = "the file is truncated; its sound frames are kept"
INVERTED = {  # by whether the dataset is read as black-hot
    False: 'shows a dark face on a bright ground: put it in a dataset with polarity = "black-hot"',
    True: 'is white-hot already: put it in a dataset without polarity = "black-hot"',
}


@dataclass(frozen=True)
class ReaderSettings:
    """How a dataset's files are read in one run."""

    dataset: Dataset
    block_frames: int
    rehash: bool
    exclusions: Exclusions

    @property
    def key(self) -> str:
        """The key of all settings and versions that decide a file's frames and the frames' flags."""
        settings = self.dataset.model_dump_json(include={"palette", "polarity", "crop", "frame_size"})
        return key_of(settings, READER_VERSION, SCENE_VERSION)[:12]


def count_frames(dataset: Dataset, file: Row) -> int:
    """Return the number of frames in a file, or 0 if the file cannot be opened."""
    for _, opened in open_each_file(Location(dataset.path), [file]):
        with suppress(UnreadableError, OSError), opened as stream:
            return open_frames(stream, file["path"], dataset).count
    return 0


class FrameReader:
    """Reads files, and stores their frames in blocks.

    The results gather in three lists of rows: `frames` for the catalogue, `refused` for the files and frames
    that were refused, and `forgotten` for those that were left out as a forgotten person's.
    """

    def __init__(
        self, store: Store, settings: ReaderSettings, earlier: EarlierShards, frame_numbers: range | None
    ) -> None:
        """Prepare to read the frames with the `frame_numbers` from each file.

        With None, all frames that the dataset's setting `every` selects are read.
        """
        self.store, self.settings, self.earlier, self.frame_numbers = store, settings, earlier, frame_numbers
        self.frames: list[Row] = []
        self.refused: list[Row] = []
        self.forgotten: list[Row] = []
        self._waiting: dict[Any, list[tuple[NDArray[Any], Row]]] = defaultdict(list)  # by size and type
        self._frames_waiting = self._pixels_waiting = 0

    def read(self, files: list[Row], excerpt: Excerpt = WHOLE) -> None:
        """Store the frames of some files, or of an excerpt of each, and add the frames' rows to the reader.

        All new frames are written before the call returns, so two calls never share a new block.
        """
        unknown = []
        for file in files:
            if self.settings.exclusions.covers_file(file):
                self.forgotten.append(file)
                continue
            if known := self.earlier.by_content.get(file["content_key"]):
                file |= {name: known[name] for name in ("count", "orientation", "cut_short")}
            if known and not self._unstored_numbers(file, excerpt):
                self._reuse_stored_frames(file, excerpt)
            else:
                unknown.append(file)
        for file, opened in open_each_file(Location(self.settings.dataset.path), unknown):
            numbers_left: list[int] = []
            try:
                with opened as stream:
                    self._decode(file, excerpt, stream, numbers_left)
            except (UnreadableError, OSError) as error:
                self.refused += [
                    file | describe_failure(error) | {"number": number} for number in numbers_left or [-1]
                ]
        self._write_waiting_blocks()

    def _wanted_numbers(self, file: Row, excerpt: Excerpt) -> range:
        numbers = self.frame_numbers or range(0, file["count"], self.settings.dataset.every)
        return excerpt.of(numbers, self.settings.block_frames)

    def _unstored_numbers(self, file: Row, excerpt: Excerpt) -> list[int]:
        return [
            n
            for n in self._wanted_numbers(file, excerpt)
            if (file["content_key"], n) not in self.earlier.by_content_and_number
        ]

    def _reuse_stored_frames(self, file: Row, excerpt: Excerpt) -> None:
        """Add the rows of a file's frames that an earlier shard has stored already."""
        for number in self._wanted_numbers(file, excerpt):
            if known := self.earlier.by_content_and_number.get((file["content_key"], number)):
                self.frames.append(file | {name: known[name] for name in PIXELS})
        if file["cut_short"]:
            self.refused.append(file | {"reason": CUT_SHORT, "fault": True})

    def _decode(self, file: Row, excerpt: Excerpt, stream: BinaryIO, numbers_left: list[int]) -> None:
        """Decode the frames of a file's excerpt that are not stored yet, and add the rows of all its frames.

        The row `file` gains the file's content key and count of frames. If an error is raised, the list
        `numbers_left` holds the numbers of the frames that were not read yet. A forgotten person's file is
        only added to `self.forgotten`.
        """
        file["content_key"] = content_key(stream, file)
        if self.settings.exclusions.covers_file(file):
            self.forgotten.append(file)
            return
        frames = open_frames(stream, file["path"], self.settings.dataset)
        file |= {"count": frames.count, "orientation": frames.orientation, "cut_short": frames.is_cut_short}
        self._reuse_stored_frames(file, excerpt)
        numbers_left += reversed(self._unstored_numbers(file, excerpt))
        where_excerpts_may_begin = self._wanted_numbers(file, excerpt)[:: self.settings.block_frames]
        for outcome in frames.attempt(numbers_left[::-1]):
            if file["is_recording"] and numbers_left[-1] in where_excerpts_may_begin:
                self._write_waiting_blocks()
            if not isinstance(outcome, UnreadableError):
                time, calibration = frames.facts(numbers_left[-1])
                facts = {"calibration": calibration} | ({} if time is None else {"time": time})
                self._add_frame(file | facts | {"number": numbers_left.pop()}, outcome)
            elif is_temporary_error(outcome):
                raise outcome  # the next frame would only wait for the same outage
            else:
                self.refused.append(file | describe_failure(outcome) | {"number": numbers_left.pop()})

    def _add_frame(self, row: Row, frame: NDArray[Any]) -> None:
        """Add a decoded frame's row to `frames`, with the frame's key, sketch and flags.

        The row goes to `forgotten` instead if the frame is a forgotten person's, and to `refused` if hot and
        cold seem swapped. Pixels that the store lacks wait for `_write_waiting_blocks`.
        """
        from thermoseg.segmentation.scene import prepare  # late: the client needs no numba

        key, polarity = key_of_array(frame), self.settings.dataset.polarity
        if self.settings.exclusions.covers_frame(key, frame):
            self.forgotten.append(row)
            return
        scene = prepare(frame)
        if scene.black_hot and polarity != "white-hot":  # it would be segmented inside out
            self.refused.append(row | {"reason": INVERTED[polarity == "black-hot"], "fault": True})
            return
        row |= {
            "frame_key": key,
            "height": frame.shape[0],
            "width": frame.shape[1],
            "dtype": frame.dtype.name,
            "sketch": sketch_of(frame),
            "edge_width": measure_edge_width(frame),
            "window_note": scene.window_note,
        }
        row |= {flag: bool(getattr(scene, flag)) for flag in FLAGS}
        self.frames.append(row)
        if known := self.earlier.by_pixels.get(key):
            row |= {"block": known["block"], "row": known["row"]}
            return
        is_full = self._frames_waiting == self.settings.block_frames
        if is_full or self._pixels_waiting + frame.size > BLOCK_PIXELS:
            self._write_waiting_blocks()
        self._waiting[frame.shape, row["dtype"]].append((frame, row))
        self._frames_waiting += 1
        self._pixels_waiting += frame.size

    def _write_waiting_blocks(self) -> None:
        """Write a block for each size and type of waiting frames, and note in each row where its frame is."""
        for waiting in self._waiting.values():
            keys = [row["frame_key"] for _, row in waiting]
            block = Kind.BLOCK.group(key_of(*keys))
            if not self.store.has(block):  # an interrupted run may have got this far
                self.store.write_stack(block, (frame for frame, _ in waiting), frame_key=keys)
            for position, (_, row) in enumerate(waiting):
                row |= {"block": block, "row": position}
        self._waiting.clear()
        self._frames_waiting = self._pixels_waiting = 0
