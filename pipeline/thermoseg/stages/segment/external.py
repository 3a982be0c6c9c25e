"""Masks from another program: find which file belongs to which frame, and read the files."""

from itertools import accumulate, pairwise
from typing import NamedTuple
from uuid import uuid4

import pandas as pd

from thermoseg.cluster.pool import Effort
from thermoseg.errors import ThermosegError
from thermoseg.job.methods import External
from thermoseg.job.options import Dataset
from thermoseg.sources.filesystems.location import Location
from thermoseg.sources.filesystems.trees import Entries
from thermoseg.sources.formats.libraries import decoder_versions
from thermoseg.sources.frame_names import NAMED_BY
from thermoseg.sources.listing.dataset import match_masks
from thermoseg.sources.listing.name_groups import (
    entries_in,
    index_files,
    make_name_grouper,
    with_storable_names,
)
from thermoseg.sources.scratch import scratch_database
from thermoseg.stages.context import Context
from thermoseg.stages.ingest.cutting import Rows, leave_rows, load_rows
from thermoseg.stages.ingest.earlier import KnownMasks
from thermoseg.stages.ingest.mask_files import mask_settings_key, read_masks
from thermoseg.stages.reuse import group_name
from thermoseg.stages.segment.export_names import export_names, frames_with_name_groups
from thermoseg.stages.view import View
from thermoseg.store.groups import Store
from thermoseg.store.keys import key_of
from thermoseg.store.schema import Row
from thermoseg.store.tables import joined, packed, read_table, rows_of

# Mask files are read as references are. This gives each column of a reference its name in a table of scores.
SCORE_COLUMNS = {
    "reference_key": "method_key",
    "reference": "result",
    "reference_row": "result_row",
    "reference_area": "area",
    "mask_file_key": "mask_file_key",
}


class MaskFiles(NamedTuple):
    """The mask files that another program has made for the frames of one shard."""

    key: str  # of the files' names, sizes and stamps, and of the way that the files are read
    location: Location
    settings: Dataset
    rows: Rows | None  # each frame's `mask`, `mask_size` and `mask_stamp`; None if the dataset has no masks


def match_external(context: Context, view: View, method: External) -> list[MaskFiles]:
    """List another program's masks, and return the files for each shard that has frames.

    An error is raised if no mask is named like a frame. For a large dataset, each shard's table of files is
    left in the store, and the caller deletes it with `discard_rows`.
    """
    # `face_labels` and `void_labels` describe the reference files, and not another program's files.
    settings = view.settings.model_copy(update={"face_labels": None, "void_labels": None})
    if view.name not in method.folders:
        return [MaskFiles("none", Location(settings.path), settings, None)] * len(view.filled)
    location, label = Location(method.folders[view.name]), f"{view.name}: listing masks"
    if context.is_small(view.frames):
        catalogues = [read_table(view.store, shard.catalogue, NAMED_BY) for shard in view.filled]
        files = _pair_with_frames(location, joined(catalogues), None)
        ends = pairwise(accumulate(map(len, catalogues), initial=0))
        found = [_mask_files(location, settings, files[start:stop]) for start, stop in ends]
        has_any = bool((files["mask"] != "").any())
    else:
        (groups,) = context.pool.map(
            label, _split_listing_by_shard, [(view.of_shards(view.filled), location)], Effort.LIGHT
        )
        calls = [(view.store, location, settings, shard, group) for shard, group in enumerate(groups)]
        matched = context.pool.map(label, _match_shard, calls, Effort.LIGHT)
        context.pool.map(label, Store.delete, [(view.store, group) for group in groups], Effort.LIGHT)
        found, has_any = [files for files, _ in matched], any(has_masks for _, has_masks in matched)
    if not has_any:
        example = export_names(read_table(view.store, view.filled[0].catalogue, NAMED_BY))[0]
        raise ThermosegError(f"{location}: no mask is named like a frame, such as {example}")
    return found


def _split_listing_by_shard(view: View, location: Location) -> list[str]:
    """Store, for each shard, the frames and mask files that may concern the shard. Return the groups.

    The masks' names are streamed through a database on disk, so a listing need not fit in memory.
    """
    query = """SELECT path, size, stamp FROM files
        WHERE name_group IN (SELECT name_group FROM frames WHERE shard = ?)"""
    groups = []
    with scratch_database() as database:
        index_files(database, with_storable_names(location.stream_entries()), make_name_grouper())
        for shard, frames in enumerate(frames_with_name_groups(database, view)):
            masks = pd.DataFrame(
                database.execute(query, [shard]).fetchall(), columns=["path", "size", "stamp"]
            )
            groups.append(group_name("listing", uuid4().hex))
            view.store.write(groups[-1], {"frames": packed(frames), "masks": packed(masks)})
    return groups


def _match_shard(
    store: Store, location: Location, settings: Dataset, shard: int, group: str
) -> tuple[MaskFiles, bool]:
    """Pair the frames of the shard at position `shard` with another program's mask files.

    `group` holds the frames and mask files that may concern the shard. Returns the shard's mask files, whose
    rows stay in the store, and whether any frame has a mask.
    """
    frames, masks = (read_table(store, group, name=name) for name in ("frames", "masks"))
    rows = _pair_with_frames(location, frames, entries_in(masks))[frames["shard"] == shard]
    files = _mask_files(location, settings, rows)
    return files._replace(rows=leave_rows(store, files.key, rows)), bool((rows["mask"] != "").any())


def _pair_with_frames(location: Location, frames: pd.DataFrame, entries: Entries | None) -> pd.DataFrame:
    """Return a table with each frame's `mask` file, `mask_size` and `mask_stamp`. `mask` may be empty.

    The files are looked for among `entries`. If that is None, `location` is listed.
    """
    # Frames that share a file or a stem are told apart as `export` names them.
    exported = pd.Series(export_names(frames), dtype=str)
    is_plain = exported.str.removesuffix(".png") == frames["path"].str.replace(r"\.[^./]*$", "", regex=True)
    return match_masks(location, frames["path"].where(is_plain, exported).tolist(), entries)


def _mask_files(location: Location, settings: Dataset, rows: pd.DataFrame) -> MaskFiles:
    reading = mask_settings_key(location, settings), decoder_versions()
    key = key_of(reading, *(rows[column].tolist() for column in rows))
    return MaskFiles(key, location, settings, rows.reset_index(drop=True))


class MaskFileReader:
    """Reads another program's mask files for one shard, and puts the masks into the store."""

    def __init__(self, store: Store, source: MaskFiles, earlier_scores: list[Row], rehash: bool) -> None:
        """A file that has a row in `earlier_scores` is not read again, unless `rehash` is set."""
        self.store, self.source, self.rehash = store, source, rehash
        as_references = [
            {column: row[score_column] for column, score_column in SCORE_COLUMNS.items()} | {"void_area": 0}
            for row in earlier_scores
        ]
        self.known = KnownMasks(store, as_references)
        self.files = None if source.rows is None else rows_of(load_rows(store, source.rows))

    def read(self, positions: list[int], frames: list[Row]) -> list[Row]:
        """Return a row of scores, still without measures, for the `frames` at `positions` in the shard.

        The frames' masks are stored on the way. A row says `missing` if the frame has no mask file, and has
        an `error` if the file was refused.
        """
        if self.files is None:
            return [{"missing": True} for _ in frames]
        with_files = [
            frame | self.files[position] | {"count": 1}
            for position, frame in zip(positions, frames, strict=True)
        ]
        location, settings = self.source.location, self.source.settings
        masks = read_masks(self.store, location, settings, with_files, self.known, self.rehash)
        rows = []
        for frame, mask in zip(with_files, masks, strict=True):
            row = {SCORE_COLUMNS[column]: mask[column] for column in SCORE_COLUMNS if column in mask}
            if "reason" in mask:
                row |= {"error": f"{frame['mask']}: {mask['reason']}", "lasting": not mask["passing"]}
            rows.append(row | {"missing": not frame["mask"]})
        return rows
