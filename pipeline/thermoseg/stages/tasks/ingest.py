"""Read files into blocks of frames, and into groups of masks."""

import hashlib
import io
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO, NamedTuple, TypeVar

from numpy.typing import NDArray

from thermoseg.errors import NotThermalError, ThermosegError, UnreadableError, UsageError
from thermoseg.job.options import Dataset
from thermoseg.sources.frames import open_frames
from thermoseg.sources.location import Location
from thermoseg.sources.masks import read_mask
from thermoseg.store.groups import VOID, Kind, as_stored
from thermoseg.store.keys import key_of, key_of_array
from thermoseg.store.ledger import Ledger, Part, Row
from thermoseg.store.objects import is_remote

BLOCK_PIXELS = 1 << 23  # bounds a task's memory, whatever the camera
READ_WHOLE = 1 << 24  # bytes; larger files are read by range
READ_AHEAD = 6  # files
FORGOTTEN = "shows a forgotten person"


class SourceFile(NamedTuple):
    path: str
    size: int
    file_key: str
    content_key: str = ""  # if it is known
    decode: bool = True  # False when the file may be a known one that has moved
    numbers: Sequence[int] = ()  # the frames to read, once its header is known


class MaskFile(NamedTuple):
    path: str
    size: int
    mask_file_key: str
    frame_key: str
    shape: tuple[int, int]
    orientation: int
    stored: dict[str, tuple[str, int]]  # the masks that this frame has had before, by key


F = TypeVar("F", SourceFile, MaskFile)


class _StillBeingWritten(UnreadableError):
    def __str__(self) -> str:
        return "changed while it was being read (still being copied?); the next run will try again"


def reading_key(content_key: Any, settings_key: str) -> Any:
    """For one key or a column of them."""
    return content_key + settings_key


def read_files(
    ledger: Ledger,
    dataset: Dataset,
    settings_key: str,
    most: int,
    forgotten: frozenset[str],
    files: list[SourceFile],
) -> Part:
    """Hash files and store their frames, `most` to a block. Long recordings are only counted.

    Frames whose keys are `forgotten` are not stored.
    """
    entries: dict[str, list[Row]] = {"files": [], "headers": [], "frames": []}
    blocks = _Blocks(ledger, most, forgotten, entries["frames"])
    for file, opened in _fetched(Location(dataset.path), files):
        content_key, header, left = file.content_key, None, list(file.numbers)
        try:
            with opened as stream:
                content_key = _content_key(stream, file)
                if file.decode:
                    frames = open_frames(stream, file.path, dataset)
                    header = {"count": frames.count, "orientation": frames.orientation}
                    if frames.is_cut_short:
                        header |= _failure(
                            UnreadableError("the file is truncated; its sound frames are kept")
                        )
                    if not left and frames.count <= most * dataset.every:
                        left = list(range(0, frames.count, dataset.every))
                    for outcome in frames.attempt(left.copy()):
                        if isinstance(outcome, UnreadableError) and _may_pass(outcome):
                            raise outcome  # the next frame would only wait for the same outage
                        blocks.add(reading_key(content_key, settings_key), left.pop(0), outcome)
        except (UnreadableError, OSError) as error:
            header, content_key = header or _failure(error), content_key or f"unread-{file.file_key}"
            for number in left:
                blocks.add(reading_key(content_key, settings_key), number, error)
        if not file.content_key:
            entries["files"].append(
                file._asdict() | {"content_key": content_key, "passing": content_key.startswith("unread")}
            )
        if header and not file.numbers:
            entries["headers"].append(header | {"reading_key": reading_key(content_key, settings_key)})
    blocks.flush()
    return ledger.append(entries)


def hash_files(location: Location, files: list[SourceFile]) -> dict[str, int]:
    """The sizes of the files that can be read, by content key."""
    sizes = {}
    for file, opened in _fetched(location, files):
        with suppress(OSError, ThermosegError), opened as stream:
            sizes[_content_key(stream, file)] = file.size
    return sizes


def read_masks(ledger: Ledger, location: Location, dataset: Dataset, files: list[MaskFile]) -> Part:
    """Store the masks of the frames of one block."""
    rows: list[Row] = []
    fresh: dict[str, NDArray[Any]] = {}
    for file, opened in _fetched(location, files):
        row: Row = {"mask_file_key": file.mask_file_key, "frame_key": file.frame_key}
        rows.append(row)
        try:
            with opened as stream:
                mask = read_mask(stream, file.path, dataset, dataset, file.shape, file.orientation)
        except (UnreadableError, OSError) as error:
            row |= _failure(error)
            continue
        except UsageError as error:
            raise UsageError(f"{location}/{error}") from None
        mask = as_stored(mask)
        key = key_of_array(mask)
        row |= {"reference_key": key, "reference_area": (mask == 1).sum(), "void_area": (mask == VOID).sum()}
        if key in file.stored:
            row["reference"], row["reference_row"] = file.stored[key]
        else:
            fresh[key] = mask
    if keys := list(fresh):
        group = Kind.REFERENCE.group(key_of(*keys))
        ledger.store.write_stack(group, fresh.values(), reference_key=keys)
        for row in rows:
            if row.get("reference_key") in fresh:
                row |= {"reference": group, "reference_row": keys.index(row["reference_key"])}
    return ledger.append({"mask_files": rows})


class _Blocks:
    """Gathers frames by size and type, and adds their rows once their block is stored."""

    def __init__(self, ledger: Ledger, most: int, forgotten: frozenset[str], rows: list[Row]) -> None:
        self.store, self.most, self.forgotten, self.rows = ledger.store, most, forgotten, rows
        self.waiting: dict[Any, list[tuple[NDArray[Any], Row]]] = defaultdict(list)
        self.frames = self.pixels = 0

    def add(self, key: str, number: int, frame: NDArray[Any] | Exception) -> None:
        """Take a frame, or the error that came in its place."""
        if isinstance(frame, Exception):
            self.rows.append({"reading_key": key, "number": number} | _failure(frame))
            return
        frame_key = key_of_array(frame)
        if frame_key in self.forgotten and frame.min() != frame.max():  # a blank frame may be anybody's
            self.rows.append({"reading_key": key, "number": number, "reason": FORGOTTEN})
            return
        from thermoseg.segmentation.scene import prepare  # late: the client needs no numba

        if self.frames == self.most or self.pixels + frame.size > BLOCK_PIXELS:
            self.flush()
        flags = prepare(frame)._asdict()
        del flags["grey"]
        row = {"reading_key": key, "number": number, "frame_key": frame_key, **flags}
        self.waiting[frame.shape, frame.dtype.name].append((frame, row))
        self.frames, self.pixels = self.frames + 1, self.pixels + frame.size

    def flush(self) -> None:
        for ((height, width), dtype), members in self.waiting.items():
            keys = [row["frame_key"] for _, row in members]
            block = Kind.BLOCK.group(key_of(*keys))
            size = self.store.write_stack(block, (frame for frame, _ in members), frame_key=keys)
            shared = {"block": block, "height": height, "width": width, "dtype": dtype}
            self.rows += [
                row | shared | {"row": position, "stored_bytes": size // len(keys)}
                for position, (_, row) in enumerate(members)
            ]
        self.waiting.clear()
        self.frames = self.pixels = 0


def _fetched(location: Location, files: Sequence[F]) -> Iterator[tuple[F, AbstractContextManager[BinaryIO]]]:
    """Each file with its stream. Small ones are fetched ahead from a URL, where most time is waiting."""

    def fetch(file: F) -> BinaryIO | None:
        if file.size > READ_WHOLE:
            return None
        with location.open(file.path) as stream:
            return io.BytesIO(stream.read())

    @contextmanager
    def opened(file: F, fetched: Callable[[], BinaryIO | None]) -> Iterator[BinaryIO]:
        try:
            with fetched() or location.open(file.path) as stream:
                if stream.seek(0, io.SEEK_END) != file.size:
                    raise _StillBeingWritten
                stream.seek(0)
                yield stream
        except OSError:
            location.check()  # if the whole source has gone, the run fails
            raise

    if not is_remote(location.url):  # on a disk, threads cost more than they save
        yield from ((file, opened(file, partial(fetch, file))) for file in files)
        return
    with ThreadPoolExecutor(READ_AHEAD) as threads:
        ahead = deque(threads.submit(fetch, file) for file in files[:READ_AHEAD])
        for position, file in enumerate(files):
            ahead += [threads.submit(fetch, later) for later in files[position + READ_AHEAD :][:1]]
            yield file, opened(file, ahead.popleft().result)


def _content_key(stream: Any, file: SourceFile) -> str:
    if file.content_key and file.size > READ_WHOLE:
        return file.content_key
    # The suffix helps to decide how the bytes are read.
    key = key_of(hashlib.file_digest(stream, "sha256").digest(), file.path.rpartition(".")[2].lower())
    if file.content_key not in ("", key):
        raise _StillBeingWritten
    stream.seek(0)
    return key


def _failure(error: Exception) -> Row:
    reason = f"cannot be read: {error.strerror or error}" if isinstance(error, OSError) else str(error)
    return {"reason": reason, "fault": not isinstance(error, NotThermalError), "passing": _may_pass(error)}


def _may_pass(error: BaseException | None) -> bool:
    """Whether the cause lies outside the file's bytes, so that the next run should try again."""
    if error is None:
        return False
    # Decoders raise OSError too, but without a number.
    outside = isinstance(error, OSError) and error.errno is not None
    lacking = isinstance(error, _StillBeingWritten | ImportError | MemoryError)
    return outside or lacking or _may_pass(error.__context__)
