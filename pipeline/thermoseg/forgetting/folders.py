"""Recognising a forgotten person's folder by the files in the folder, whatever its name is now."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from pathlib import PurePosixPath

import pandas as pd

from thermoseg.store.groups import Store
from thermoseg.store.keys import key_of
from thermoseg.store.schema import Row
from thermoseg.store.shards import Shard

# For each `subject_folder_key`, three numbers: all files, forgotten files, and files whose frames are stored.
FolderCounts = dict[str, list[int]]
FOLDER_COUNTS = "folders"  # the attribute in which a shard's catalogue keeps its `FolderCounts`


def folder_key(folder: str) -> str:
    """The hash that the store keeps in place of a folder's path, since the path may hold a name."""
    return key_of("folder", folder)


def enclosing_folder_keys(folder: str) -> list[str]:
    """The keys of a folder and of each folder above: for a/b, the keys of a/b and of a."""
    path = PurePosixPath(folder)
    return [folder_key(str(enclosing)) for enclosing in (path, *path.parents) if enclosing.name]


def folder_keys(files: pd.DataFrame) -> set[str]:
    """The keys of all folders, at any depth, that hold a file of the table's `path` or `mask` column."""
    nearest = {path.rpartition("/")[0] for path in chain(files["path"], files["mask"])}
    return {key for folder in nearest for key in enclosing_folder_keys(folder)}


def subject_folder_key(file: Row) -> str:
    """A hash that is equal for the files that have the same subject and lie in the same folder."""
    return key_of(file["subject"], file["path"].rpartition("/")[0])


def sum_folder_counts(all_counts: Iterable[FolderCounts]) -> FolderCounts:
    total: FolderCounts = defaultdict(lambda: [0, 0, 0])
    for counts in all_counts:
        for key, numbers in counts.items():
            total[key] = [sum(pair) for pair in zip(total[key], numbers, strict=True)]
    return dict(total)


def find_forgotten_folders(
    store: Store, new_counts: Iterable[FolderCounts], unchanged: Iterable[Shard]
) -> set[str]:
    """The `subject_folder_key` of each folder that belongs to a forgotten person.

    A folder does if at least half of its files have the content of forgotten files, and none of its files is
    in the store. `new_counts` are for the shards that this run makes. A folder may span shards, so the counts
    that the `unchanged` shards recorded are added to those.
    """
    stored = store.map_requests(
        lambda shard: store.attributes(shard.catalogue).get(FOLDER_COUNTS, {}), unchanged
    )
    return {
        key
        for key, (files, forgotten, kept) in sum_folder_counts([*new_counts, *stored]).items()
        if forgotten and 2 * forgotten >= files and not kept
    }
