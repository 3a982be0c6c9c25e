"""Divide a dataset into the pages in which it is listed."""

import io
import pickle
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO

import pandas as pd

from thermoseg.sources.filesystems.location import Location
from thermoseg.sources.listing.by_folder import plan_pages_by_folder
from thermoseg.sources.listing.dataset import Listing, list_dataset
from thermoseg.sources.listing.pages import ListingPage, Map, TableShelf, map_in_this_process
from thermoseg.sources.listing.streamed import plan_streamed_pages
from thermoseg.sources.options import Layout


def plan_pages(
    location: Location, layout: Layout, skip: Sequence[str], map_: Map, shelf: TableShelf
) -> list[ListingPage]:
    """Divide a large dataset into pages, leaving out the local folders in `skip`.

    Pages of whole folders are the fastest, since workers visit the folders side by side. Otherwise one task
    streams all names. A dataset that neither way can divide, such as one with a train list, is one page.

    `map_` runs tasks, and `shelf` keeps the tables that the streaming task leaves for later ones.
    """
    return (
        plan_pages_by_folder(location, layout, skip, map_)
        or map_(plan_streamed_pages, [(location, layout, skip, shelf)])[0]
        or [single_page(location, layout, skip)]
    )


def single_page(location: Location, layout: Layout, skip: Sequence[str]) -> ListingPage:
    """Return one page that holds the whole dataset."""
    return ListingPage(partial(list_dataset, location, layout, skip))


def list_page_by_page(location: Location, layout: Layout, skip: Sequence[str]) -> Iterator[Listing]:
    """List a dataset of any size in this process, holding one page at a time."""
    with tempfile.TemporaryFile() as file:
        for page in plan_pages(location, layout, skip, map_in_this_process, _FileShelf(file)):
            yield page.list_files()


class _FileShelf:
    """A `TableShelf` in one open file. A table's name is its offset."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def put(self, table: pd.DataFrame) -> str:
        offset = self._file.seek(0, io.SEEK_END)
        pickle.dump(table, self._file)
        return str(offset)

    def get(self, name: str) -> pd.DataFrame:
        self._file.seek(int(name))
        table: pd.DataFrame = pickle.load(self._file)
        return table
