"""Bring a dataset's files into the store, and catalogue its frames."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from thermoseg.errors import ThermosegError, UsageError
from thermoseg.job.options import Dataset
from thermoseg.progress import counted, log
from thermoseg.segmentation.method import SCENE_VERSION
from thermoseg.sources.frames import READER_VERSION
from thermoseg.sources.listing import Listing
from thermoseg.sources.location import Location
from thermoseg.stages.context import Context
from thermoseg.stages.exclusions import with_their_neighbours, without_forgotten
from thermoseg.stages.forgotten_names import ForgottenNames
from thermoseg.stages.mask_files import ingest_masks
from thermoseg.stages.split import assign_split
from thermoseg.stages.tasks.ingest import FORGOTTEN, SourceFile, read_files, reading_key
from thermoseg.stages.view import View
from thermoseg.store.groups import Kind
from thermoseg.store.keys import key_of
from thermoseg.store.ledger import Row
from thermoseg.store.runs import DatasetRecord
from thermoseg.store.schema import LEDGER_KEYS, SKIPPED
from thermoseg.store.tables import table_of, write_table

TASK_BYTES = 1 << 28
RANGES_PER_RECORDING = 8  # or two for each worker, if that is more
_INVERTED = {  # by whether the dataset is read as black-hot
    False: 'shows a dark face on a bright ground: put it in a dataset with polarity = "black-hot"',
    True: 'is white-hot already: put it in a dataset without polarity = "black-hot"',
}


def ingest(context: Context, name: str, listing: Listing) -> View:
    dataset = context.job.datasets[name]
    forgotten = ForgottenNames(context.removals, name)
    by_name = forgotten.among(listing.files)
    reader = _Reader(context, name, dataset)
    frames, unread, by_content = reader.frames_of(listing.files[~by_name].reset_index(drop=True))
    leaving = pd.concat([listing.files[by_name], by_content])
    if len(by_content):
        count, example = counted(len(by_content), "file"), by_content["path"].iloc[0]
        log.info("%s: leaving out %s of forgotten people, such as %s", name, count, example)
    if frames.empty and unread.empty and len(leaving):
        raise ThermosegError(f"{name}: all of its subjects have been forgotten")
    notes: list[Row] = [
        *({"path": path, "reason": reason, "fault": True} for path, reason in listing.missing),
        *({"path": path, "reason": reason} for path, reason in listing.ignored),
        *({"path": path, "reason": "a mask that matches no frame"} for path in listing.unmatched_masks),
    ]
    if frames.empty:
        first = next(iter([*unread.to_dict("records"), *notes]), None)
        cause = f"; {first['path']}: {first['reason']}" if first else ""
        raise ThermosegError(f"{Location(dataset.path)}: holds no readable thermogram{cause}")
    inverted = _inverted(name, dataset, frames)
    reason = _INVERTED[dataset.polarity == "black-hot"]
    unread = pd.concat([unread, _told_by_file(frames[inverted].assign(reason=reason, fault=True))])
    frames = frames[~inverted].reset_index(drop=True)

    masks = ingest_masks(context, f"{name}: reading masks", Location(dataset.path), dataset, frames)
    catalogue, rule = assign_split(frames.join(masks.drop(columns="reason")))
    leaks = catalogue[catalogue["leaked"]].assign(
        reason="not scored: the same frame is in the training split"
    )
    refused = frames.assign(path=frames["mask"], reason=masks["reason"], fault=True)[masks["reason"] != ""]
    parts = [unread, refused, leaks.assign(fault=False), table_of(notes, SKIPPED)]
    skipped = pd.concat([part[list(SKIPPED)] for part in parts]).drop_duplicates()
    skipped = without_forgotten(skipped, forgotten, leaving, frames)
    skipped = skipped.sort_values(["path", "reason"], ignore_index=True)
    catalogue = catalogue.drop(columns=["stamp", "mask_size", "mask_stamp", "reason", "fault", "known"])

    record = DatasetRecord(
        catalogue=write_table(context.store, Kind.CATALOGUE, catalogue),
        skipped=write_table(context.store, Kind.CATALOGUE, skipped),
        split_rule=rule,
    )
    view = View(context.store, name, dataset, record)
    view.catalogue, view.skipped = catalogue, skipped
    return view


class _Reader:
    """Asks the ledger for each file's content, header and frames in turn, and the workers for the rest."""

    def __init__(self, context: Context, name: str, dataset: Dataset) -> None:
        self.context, self.known, self.name, self.dataset = context, context.ingested, name, dataset
        reading = dataset.model_dump_json(include={"palette", "polarity", "crop"})
        self.settings_key = key_of(reading, READER_VERSION, SCENE_VERSION)[:12]
        self.forgotten_files = {key: size for each in context.removals for key, size in each.files.items()}
        self.forgotten_frames = frozenset(key for each in context.removals for key in each.pixels)

    def frames_of(self, files: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        """The frames that could be read, the files that could not, and the files of forgotten people."""
        files = self.known.about(self._with_content(files), "headers")
        theirs = files["content_key"].isin(self.forgotten_files)
        theirs = with_their_neighbours(files, theirs, stored=files["count"] > 0)
        forgotten, files = files[theirs], self._with_headers(files[~theirs].reset_index(drop=True))
        readable = files[files["count"] > 0]
        counts = -(-readable["count"] // self.dataset.every)
        frames = readable.loc[readable.index.repeat(counts)]
        frames = frames.assign(number=frames.groupby(level=0).cumcount() * self.dataset.every)
        frames = self._with_pixels(frames)
        theirs = frames["reason"] == FORGOTTEN
        forgotten, frames = pd.concat([forgotten, frames[theirs].drop_duplicates("path")]), frames[~theirs]
        read = frames["reason"] == ""
        bad = frames[~read]
        # A cut recording has a reason of its own, for when `every` steps over its last frame.
        is_told = files["path"].isin(bad["path"][bad["fault"] & (bad["number"] == bad["count"] - 1)])
        unread = pd.concat([files[(files["reason"] != "") & ~is_told], _told_by_file(bad)])
        return frames[read].reset_index(drop=True), unread[list(SKIPPED)], forgotten

    def _with_content(self, files: pd.DataFrame) -> pd.DataFrame:
        root = self.dataset.path
        stats = zip(*(files[name].tolist() for name in ("path", "size", "stamp")), strict=True)
        files = files.assign(file_key=pd.array([key_of(root, *stat) for stat in stats], str))
        files = self.known.about(files, "files")
        new = files[~files["known"] | self.context.rehash]
        # A file of a known size may be a known file: hash it before decoding it.
        new = new.assign(content_key="", decode=~new["size"].isin(self.known.tables["files"]["size"]))
        if files["size"].isin(self.forgotten_files.values()).any():
            new = new.assign(decode=False)  # nothing is stored before it is known whose it is
        if self._read("reading files", _source_files(new)):
            files = self.known.about(files, "files")
        return files.assign(reading_key=reading_key(files["content_key"], self.settings_key))

    def _with_headers(self, files: pd.DataFrame) -> pd.DataFrame:
        if self._read("decoding files", _source_files(self._lacking(files).drop_duplicates("reading_key"))):
            files = self.known.about(files, "headers")
        return files

    def _with_pixels(self, frames: pd.DataFrame) -> pd.DataFrame:
        on, most = LEDGER_KEYS["frames"], self.context.job.block_frames
        frames = self.known.about(frames, "frames")
        ranges = []
        for _, rows in self._lacking(frames).drop_duplicates(on).groupby("reading_key", sort=False):
            (file,), numbers = _source_files(rows[:1]), rows["number"].tolist()
            size = most * self._blocks_in_a_range(len(numbers))
            ranges += [file._replace(numbers=numbers[at : at + size]) for at in range(0, len(numbers), size)]
        if self._read("decoding recordings", ranges):
            frames = self.known.about(frames, "frames")
        return frames

    def _blocks_in_a_range(self, frames: int) -> int:
        """Opening a recording can cost as much as its length, so a longer one is opened no more often."""
        ranges = max(RANGES_PER_RECORDING, 2 * self.context.pool.start().capacity)
        return math.ceil(frames / self.context.job.block_frames / ranges)

    def _lacking(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[~table["known"] | (table["fault"] & self.context.rehash)].assign(decode=True)

    def _read(self, label: str, files: list[SourceFile]) -> bool:
        if files:
            known, most = self.known, self.context.job.block_frames
            shared = (known.next_ledger(), self.dataset, self.settings_key, most, self.forgotten_frames)
            calls = [(*shared, batch) for batch in _batches(files, most)]
            known.absorb(self.context.pool.map(f"{self.name}: {label}", read_files, calls))
        return bool(files)


def _told_by_file(bad: pd.DataFrame) -> pd.DataFrame:
    """Say which frames of a recording a reason concerns, since its other frames are kept."""
    numbers = bad.groupby(["path", "reason"])["number"]
    count, first = (numbers.transform(how).astype(str) for how in ("size", "min"))
    told = count + " of its frames, from number " + first + ": " + bad["reason"]
    return bad.assign(reason=told.where(bad["count"] > 1, bad["reason"]))


def _source_files(table: pd.DataFrame) -> list[SourceFile]:
    return list(map(SourceFile, *(table[name].tolist() for name in SourceFile._fields[:-1])))


def _batches(files: Iterable[SourceFile], most: int) -> Iterator[list[SourceFile]]:
    batch: list[SourceFile] = []
    frames = size = 0
    for file in files:
        frames, size = frames + (len(file.numbers) or 1), size + file.size
        if batch and (frames > most or size > TASK_BYTES):
            yield batch
            batch, frames, size = [], len(file.numbers) or 1, file.size
        batch.append(file)
    yield batch


def _inverted(name: str, dataset: Dataset, frames: pd.DataFrame) -> pd.Series:
    """The frames that would be segmented inside out. If they are the most, the setting is at fault."""
    inverted = frames["black_hot"] & (dataset.polarity != "white-hot")
    if inverted.sum() <= np.count_nonzero(inverted | ~frames["no_face"]) / 2:
        return inverted
    which = f"{name}: {inverted.sum()} of {len(frames)} frames, such as {frames['path'][inverted].iloc[0]},"
    if dataset.polarity == "black-hot":
        raise UsageError(f'{which} are white-hot already: remove polarity = "black-hot"')
    raise UsageError(
        f'{which} show a dark face on a bright ground: set polarity = "black-hot" for the dataset in a job '
        'file, or polarity = "white-hot" if they are right as they are'
    )
