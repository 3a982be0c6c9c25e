"""List a dataset page by page, and decide which files make each shard. No file is opened."""

import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise, starmap
from typing import NamedTuple
from uuid import uuid4

import pandas as pd
from cryptography.fernet import Fernet

from thermoseg.errors import ThermosegError
from thermoseg.forgetting.exclusions import Exclusions, LeftOut
from thermoseg.job.options import Dataset
from thermoseg.sources.filesystems.location import Location
from thermoseg.sources.listing.cuts import DATASET_END, rank_of_cut
from thermoseg.sources.listing.dataset import Listing
from thermoseg.sources.listing.pages import ListingPage, Map
from thermoseg.stages.ingest.cutting import ShardFiles, cut_into_shards, load_rows
from thermoseg.stages.reuse import group_name
from thermoseg.store.groups import Store
from thermoseg.store.schema import SKIPPED, Row
from thermoseg.store.tables import TABLE, joined, packed, table_of, unpacked

# Given a first and a last path, returns the keys of the reusable shards that lie between the two.
UnchangedKeys = Callable[[str, str], Collection[str]]


class ShardPlan(NamedTuple):
    """The files of each shard, and the skipped files, from the listing of a dataset or of one page."""

    shards: list[ShardFiles]  # in the order of their paths
    notes: pd.DataFrame  # why each other file is no frame, with the columns `SKIPPED`
    forgotten: LeftOut
    has_given_subjects: bool  # as in `Listing`

    @property
    def is_empty(self) -> bool:
        """Whether the listing found no frames at all, not even frames of forgotten people."""
        return not self.shards and not self.forgotten.files


class StoreShelf:
    """Keeps a listing's tables in the store, so that one task can leave a table for a later task.

    The tables still name forgotten people, and a killed run cannot delete them. So they are encrypted with a
    secret that only this run's processes hold.
    """

    def __init__(self, store: Store) -> None:
        self._store, self._secret = store, Fernet.generate_key()

    def put(self, table: pd.DataFrame) -> str:
        group, compressed = group_name("listing", uuid4().hex), zlib.compress(packed(table), level=1)
        self._store.write(group, {TABLE: Fernet(self._secret).encrypt(compressed)})
        return group

    def get(self, name: str) -> pd.DataFrame:
        compressed = Fernet(self._secret).decrypt(self._store.read(name, TABLE).tobytes())
        return unpacked(zlib.decompress(compressed))


class _PageBoundary(NamedTuple):
    """The shards at the end of one listing page and at the start of the next.

    A page ends at an arbitrary file, so the files of these shards must be joined and cut again.
    """

    shards: list[ShardFiles]
    outer_ranks: tuple[int, int]  # of the cuts before the first of the shards and after the last


class ShardPlanner(NamedTuple):
    """Turns the pages of one dataset's listing into a `ShardPlan`."""

    dataset: Dataset
    exclusions: Exclusions
    store: Store | None  # where workers leave the shards' rows; None keeps a small dataset's in memory

    def plan(self, pages: Sequence[ListingPage], map_: Map, unchanged_keys: UnchangedKeys) -> ShardPlan:
        """List each page and cut its files into shards, and return one plan for all pages.

        `map_` runs the tasks. `unchanged_keys(first, last)` gives the keys of the stored shards in a range of
        paths, whose tables of files need not be kept.
        """
        temporary_groups = {page.shelved_table for page in pages if page.shelved_table}
        try:
            calls = [(page, set[str]().union(*starmap(unchanged_keys, page.path_ranges))) for page in pages]
            plans: list[ShardPlan] = map_(self._plan_page, calls)
            shards = [shard for plan in plans for shard in plan.shards]
            if any(page.has_arbitrary_ends for page in pages):
                boundaries = list(_find_boundaries([plan.shards for plan in plans if plan.shards]))
                temporary_groups.update(str(shard.rows) for one in boundaries for shard in one.shards)
                recut = self._recut_boundaries(boundaries, map_, unchanged_keys)
                temporary_groups -= {shard.rows for shard in recut}
                shards = [shard for plan in plans for shard in plan.shards[1:-1]] + recut
        finally:  # here, and not in tasks, since the workers may be what failed
            if self.store is not None:
                with suppress(ThermosegError):  # `prune` deletes what is left
                    list(self.store.map_requests(self.store.delete, temporary_groups))
        return ShardPlan(
            sorted(shards, key=lambda shard: shard.first),
            joined(plan.notes for plan in plans).drop_duplicates(ignore_index=True),
            LeftOut.total([plan.forgotten for plan in plans]),
            any(plan.has_given_subjects for plan in plans),
        )

    def _plan_page(self, page: ListingPage, unchanged: Collection[str]) -> ShardPlan:
        """List one page, and cut its files into shards. This runs as a task.

        `unchanged` has the keys of the shards that will be reused, whose tables of files need not be stored.
        """
        listing = page.list_files()
        files, left_out = self.exclusions.filter_listing(listing.files, Location(self.dataset.path))
        shards = []
        for start, stop in pairwise([*page.range_starts(files["path"].tolist()), len(files)]):
            shards += cut_into_shards(self.dataset, files[start:stop], self.exclusions)
        if self.store is not None:
            # A shard at an arbitrary end will be cut again, and needs its rows even if it seems unchanged.
            at_ends = (0, len(shards) - 1) if page.has_arbitrary_ends else ()
            shards = [
                shard.left_in_store(self.store, () if position in at_ends else unchanged)
                for position, shard in enumerate(shards)
            ]
        return ShardPlan(shards, _notes_on_other_files(listing), left_out, listing.has_given_subjects)

    def _recut_boundaries(
        self, boundaries: list[_PageBoundary], map_: Map, unchanged_keys: UnchangedKeys
    ) -> list[ShardFiles]:
        """Cut the files near the ends of pages into shards again, as if there were only one page."""
        calls = [(one, unchanged_keys(one.shards[0].first, one.shards[-1].last)) for one in boundaries]
        return [shard for shards in map_(self._recut_boundary, calls) for shard in shards]

    def _recut_boundary(self, boundary: _PageBoundary, unchanged: Collection[str]) -> list[ShardFiles]:
        assert self.store is not None  # only a large dataset has several pages
        files = joined(load_rows(self.store, shard.rows) for shard in boundary.shards)
        shards = cut_into_shards(self.dataset, files, self.exclusions, boundary.outer_ranks)
        return [shard.left_in_store(self.store, unchanged) for shard in shards]


def _find_boundaries(shards_by_page: list[list[ShardFiles]]) -> Iterator[_PageBoundary]:
    """Yield the shards that lie at the ends of the listing's pages, grouped by where two pages meet.

    The dataset's first and last shards are yielded too. Only these shards' files need to be cut again.
    """
    waiting, rank_before = list[ShardFiles](), DATASET_END
    for shards in shards_by_page:
        waiting.append(shards[0])
        if len(shards) > 1:
            yield _PageBoundary(waiting, (rank_before, rank_of_cut(shards[0].last, shards[1].first)))
            waiting, rank_before = [shards[-1]], rank_of_cut(shards[-2].last, shards[-1].first)
    if waiting:
        yield _PageBoundary(waiting, (rank_before, DATASET_END))


def _notes_on_other_files(listing: Listing) -> pd.DataFrame:
    notes: list[Row] = [
        *({"path": path, "reason": reason, "fault": True} for path, reason in listing.missing),
        *({"path": path, "reason": reason} for path, reason in listing.ignored),
        *({"path": path, "reason": "a mask that matches no frame"} for path in listing.unmatched_masks),
    ]
    return table_of(notes, SKIPPED)
