"""Listing pages, the parts in which a large dataset is listed so that no process holds all its names."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import starmap
from typing import Any, NamedTuple, Protocol

import pandas as pd

from thermoseg.sources.listing.dataset import Listing

PAGE_FILES = 32_768  # about as many files as a page of a large dataset holds
LAST_PATH = "\U0010ffff"  # sorts after every path

# Returns a function's value for each tuple of arguments, in order. The calls may run on workers.
Map = Callable[[Callable[..., Any], list[tuple[Any, ...]]], list[Any]]


def map_in_this_process(function: Callable[..., Any], calls: list[tuple[Any, ...]]) -> list[Any]:
    """A `Map` that uses no workers: it calls the function here with each tuple, and returns the values."""
    return list(starmap(function, calls))


class TableShelf(Protocol):
    """A place where one task puts a table for a later task. `put` returns the name that `get` takes."""

    def put(self, table: pd.DataFrame) -> str: ...
    def get(self, name: str) -> pd.DataFrame: ...


class ListingPage(NamedTuple):
    """Some of a dataset's files, which one task can list. Every file belongs to exactly one page."""

    list_files: Callable[[], Listing]
    # The first and last path of each range that the page covers. Pages of folders may cover several.
    path_ranges: Sequence[tuple[str, str]] = (("", LAST_PATH),)
    # For a page of streamed.py, the name of its table on the `TableShelf`.
    shelved_table: str = ""

    @property
    def has_arbitrary_ends(self) -> bool:
        """Whether the page ends after a count of files, and not with a folder.

        One new file then moves the ends of all later pages, so shards must not be cut at those ends.
        """
        return bool(self.shelved_table)

    def range_starts(self, paths: Sequence[str]) -> list[int]:
        """Return the positions in the page's sorted `paths` at which one of its `path_ranges` begins."""
        if len(self.path_ranges) == 1:
            return [0] if paths else []
        firsts = [first for first, _ in self.path_ranges]
        ranges = [bisect_right(firsts, path) for path in paths]
        return [at for at in range(len(paths)) if at == 0 or ranges[at] != ranges[at - 1]]
