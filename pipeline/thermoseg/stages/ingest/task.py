"""The description of one shard that workers must make."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from thermoseg.forgetting.exclusions import Exclusions
from thermoseg.sources.filesystems.location import Location
from thermoseg.stages.ingest.cutting import ShardFiles, estimate_frames, is_recording, load_rows
from thermoseg.stages.ingest.earlier import EarlierShards
from thermoseg.stages.ingest.frame_files import ReaderSettings
from thermoseg.stages.reuse import Lookup, look_up
from thermoseg.store.groups import Kind, Store
from thermoseg.store.keys import key_of
from thermoseg.store.schema import Row
from thermoseg.store.shards import Shard
from thermoseg.store.tables import rows_of


@dataclass(frozen=True)
class IngestTask:
    """All that a worker needs to make one shard from a dataset's files."""

    settings: ReaderSettings
    files: ShardFiles
    earlier: list[Shard]  # earlier shards that may hold some of the same frames, the newest first
    removal_count: int  # each `forget` or `prune` so far may have moved stored pixels
    origins: tuple[str, ...] = ()  # the catalogues that held some of the files under other paths
    content_keys: NDArray[np.bytes_] | None = None  # of each file, once the files are hashed
    frame_numbers: range | None = None  # this shard's frames of a long recording
    shards_of_recording: int = 1
    recording_batches: int = 1  # how many of the shard's batches share its recordings

    def look_up_catalogue(self, store: Store) -> Lookup:
        """Look for the shard's catalogue, which an interrupted run may have written already."""
        forgotten_folders = sorted(self.settings.exclusions.folders)
        inputs = self.files.key_with_decoders, self.frame_numbers, forgotten_folders, self.removal_count
        return look_up(store, Kind.CATALOGUE, *inputs, redo_if_damaged=True)

    def with_exclusions(self, exclusions: Exclusions) -> "IngestTask":
        return replace(self, settings=replace(self.settings, exclusions=exclusions))

    def load(self, store: Store) -> tuple[list[Row], EarlierShards]:
        """Return a row for each of the shard's files, and the index of the earlier shards' frames and masks.

        A row's `content_key` is empty if the file has yet to be hashed.
        """
        settings_key, root = self.settings.key, str(Location(self.settings.dataset.path))
        table = load_rows(store, self.files.rows)
        files = rows_of(table.assign(is_recording=is_recording(estimate_frames(table))))
        earlier = EarlierShards(store, self.earlier, settings_key)
        for position, file in enumerate(files):
            file["file_key"] = key_of(root, file["path"], file["size"], file["stamp"])
            file["reading"] = settings_key
            if self.content_keys is not None:
                file["content_key"] = self.content_keys[position].decode()
            elif self.settings.rehash:
                file["content_key"] = ""
            else:
                file["content_key"] = earlier.content_keys.get(file["file_key"], "")
        return files, earlier
