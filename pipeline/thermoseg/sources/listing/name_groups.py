"""Groups of files whose names may tie them together, such as a frame and its mask.

A name group is a coarse key, such as `ada/1` for both images/ada/1.jpg and masks/Ada/1_mask.png. Any two
names that a rule of `names` or a manifest can pair have the same group. So some of a dataset's files can be
listed on their own, if all other files of their groups are at hand.
"""

import re
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache

import pandas as pd

from thermoseg.sources import names
from thermoseg.sources.filesystems.trees import NOT_UTF8, UNDECODABLE, Entries
from thermoseg.sources.formats.registry import FRAME_SUFFIXES

# The words that masks add to a name, and what `export_names` adds to tell frames apart, as in a_png_2.
_ADDED_WORDS = re.compile(
    rf"(?:^|[-_. ])(?:{'|'.join(names.MASK_WORDS)}|(?:{'|'.join(FRAME_SUFFIXES)})(?:_\d)?)(?=$|[-_. ])"
)


def make_name_grouper(passed_over: Collection[str] = ()) -> Callable[[str], str]:
    """Return a function that gives a path's name group.

    The function ignores the folders images/ and masks/, and any folder whose name is in `passed_over`.
    """
    skipped = {names.fold(name) for name in passed_over}

    @lru_cache(maxsize=4096)
    def bare_folder(folder: str) -> str:
        parts = names.fold(names.without_role(f"{folder}/")).split("/")
        return "".join(f"{part}/" for part in parts if part and part not in skipped)

    def name_group(path: str) -> str:
        folder, _, name = path.replace("\\", "/").rpartition("/")
        return bare_folder(folder) + _ADDED_WORDS.sub("", names.fold(name.rpartition(".")[0])).lstrip("-_. ")

    return name_group


def with_storable_names(stream: Iterable[Entries]) -> Iterator[Entries]:
    """Yield the entries of `stream`, with every name made fit for a table, which can hold only UTF-8.

    In a name that is not UTF-8, each bad byte becomes "?". That file's size and stamp become `NOT_UTF8`.
    """
    for entries in stream:
        if UNDECODABLE.search("".join(entries)):
            for path in list(filter(UNDECODABLE.search, entries)):
                del entries[path]
                entries[UNDECODABLE.sub("?", path)] = NOT_UTF8
        yield entries


def index_files(
    database: sqlite3.Connection, stream: Iterable[Entries], name_group: Callable[[str], str]
) -> None:
    """Make the database's table `files`, with the columns path, name_group, size and stamp.

    `stream` must have passed through `with_storable_names`.
    """
    database.execute("CREATE TABLE files (path TEXT, name_group TEXT, size INTEGER, stamp TEXT)")
    for entries in stream:
        rows = [(path, name_group(path), size, stamp) for path, (size, stamp) in entries.items()]
        database.executemany("INSERT INTO files VALUES (?, ?, ?, ?)", rows)
    database.execute("CREATE INDEX by_name_group ON files (name_group, path, size, stamp)")


def entries_in(files: pd.DataFrame) -> Entries:
    """Return the entries that a table holds in its columns `path`, `size` and `stamp`."""
    paths, sizes, stamps = (files[column].tolist() for column in ("path", "size", "stamp"))
    return dict(zip(paths, zip(sizes, stamps, strict=True), strict=True))
