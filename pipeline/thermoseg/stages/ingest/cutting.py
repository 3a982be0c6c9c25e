"""Cut a dataset's listing into the files of each shard, and give each shard a key made from its files."""

from collections.abc import Collection
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.forgetting.exclusions import Exclusions
from thermoseg.job.options import Dataset
from thermoseg.segmentation.method import SCENE_VERSION
from thermoseg.sources.filesystems.urls import without_secrets
from thermoseg.sources.formats.libraries import decoder_versions
from thermoseg.sources.formats.registry import VIDEO_SUFFIXES
from thermoseg.sources.frames import READER_VERSION
from thermoseg.sources.listing.cuts import DATASET_END, cut_into_ranges
from thermoseg.sources.names import suffix
from thermoseg.sources.options import FrameReading, MaskReading
from thermoseg.stages.reuse import group_name
from thermoseg.store.groups import Store
from thermoseg.store.keys import key_of
from thermoseg.store.tables import TABLE, packed, read_table

SHARD_FRAMES = 4096  # at most, as far as the sizes of the files tell
FRAME_BYTES, VIDEO_FRAME_BYTES = 1 << 18, 1 << 12  # a larger file counts as several frames
RECORDING_FRAMES = 64  # a file that seems to hold so many is a recording, which several workers may share

Rows: TypeAlias = pd.DataFrame | str  # a table, or the group of the store in which a worker has left one


def load_rows(store: Store, rows: Rows) -> pd.DataFrame:
    """Return `rows` as a table, reading the table from the store if a worker has left it there."""
    return read_table(store, rows) if isinstance(rows, str) else rows


def leave_rows(store: Store, key: str, rows: pd.DataFrame) -> str:
    """Store a table for a later task of this run, so that the client need not hold it. Return the group."""
    group = group_name("listing", key)
    store.write(group, {TABLE: packed(rows)})
    return group


class ShardFiles(NamedTuple):
    """The files from which one shard is made. They are neighbours by path.

    A long recording stands alone in its `ShardFiles`, and is made into several shards.
    """

    key: str  # of the files' paths, stamps and fields, and of the settings
    first: str  # the first path
    last: str
    file_count: int
    estimated_frames: int  # as far as the files' sizes tell
    recording_frames: int  # those of them that are in recordings
    rows: Rows  # the files' rows of the listing, or "" if the shard is unchanged and needs none

    @property
    def may_be_long_recording(self) -> bool:
        """Whether this is a single file that may hold more frames than one shard should."""
        return self.estimated_frames > SHARD_FRAMES

    @property
    def key_with_decoders(self) -> str:
        """The shard's key combined with the versions of the decoding libraries.

        A shard that could not read some files is stored under this key, so that an upgrade tries them again.
        """
        return key_of(self.key, decoder_versions())

    def left_in_store(self, store: Store, unchanged_keys: Collection[str]) -> "ShardFiles":
        """Return a copy without the table of files, `rows`, so that it is small enough for the client.

        The table is put in the store for a later task, and the copy's `rows` names that group. If the shard's
        key is among `unchanged_keys`, the table is dropped, and `rows` is "".
        """
        is_unchanged = self.key in unchanged_keys or self.key_with_decoders in unchanged_keys
        return self._replace(rows="" if is_unchanged else leave_rows(store, self.key, self.rows))


def cut_into_shards(
    dataset: Dataset,
    files: pd.DataFrame,
    exclusions: Exclusions,
    outer_ranks: tuple[int, int] = (DATASET_END, DATASET_END),
) -> list[ShardFiles]:
    """Cut a table of listed files, sorted by path, into the files of each shard.

    Each cut between two paths has a rank, and cuts of lower rank are made first (see `rank_of_cut`). If the
    table is only a part of the listing, `outer_ranks` are the ranks of the cuts at its two ends. With those,
    the part is cut just as it would be within the whole listing.
    """
    settings = dataset.model_dump_json(
        include={"path", *FrameReading.model_fields, *MaskReading.model_fields}
    )
    versions_and_columns = READER_VERSION, SCENE_VERSION, list(files.columns)
    settings_key = key_of(without_secrets(settings), list(exclusions.key), versions_and_columns)
    paths, frames = files["path"].tolist(), estimate_frames(files)
    shards = []
    for start, stop in cut_into_ranges(paths, frames, SHARD_FRAMES, outer_ranks):
        rows = files[start:stop].reset_index(drop=True)
        key = key_of(settings_key, *(rows[column].to_numpy().tolist() for column in rows))
        own = frames[start:stop]
        counts = len(rows), int(own.sum()), int(own[is_recording(own)].sum())
        shards.append(ShardFiles(key, paths[start], paths[stop - 1], *counts, rows))
    return shards


def is_recording(estimated_frames: NDArray[np.int64]) -> NDArray[np.bool_]:
    return estimated_frames >= RECORDING_FRAMES


def estimate_frames(files: pd.DataFrame) -> NDArray[np.int64]:
    """Guess from each file's size how many frames the file holds."""
    bytes_per_frame = [
        VIDEO_FRAME_BYTES if suffix(path) in VIDEO_SUFFIXES else FRAME_BYTES
        for path in files["path"].tolist()
    ]
    return np.asarray(np.maximum(1, files["size"].to_numpy() // np.array(bytes_per_frame, np.int64)))
