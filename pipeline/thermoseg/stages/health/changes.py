"""Find which frames arrived and which left between two runs of a dataset. Only changed shards are searched.

The client sees one 64-bit hash of the pixels of each frame that is new or missing at its path. That is enough
to tell a frame that moved from a lost one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from thermoseg.array_types import Booleans
from thermoseg.stages.context import Context
from thermoseg.stages.hash_joins import match_hashes
from thermoseg.stages.history import overlapping
from thermoseg.stages.view import Positions, View
from thermoseg.store.groups import Store
from thermoseg.store.keys import Hashes, as_numbers
from thermoseg.store.shards import Shard
from thermoseg.store.tables import read_table

NEIGHBOURS = 32  # so many shards, the nearest by path, are searched for the originals of what arrived
NO_ROWS = np.zeros(0, np.intp)


class Selection(NamedTuple):
    """Some frames of one shard."""

    view: View  # of that shard alone
    rows: Positions
    copy_rows: Positions = NO_ROWS  # the rows among `rows` whose pixels repeat another frame's


class _Unmatched(NamedTuple):
    """The frames of one shard that the other of the two runs lacks at the same path and frame number."""

    rows: Positions
    pixel_hashes: Hashes
    is_overwritten: Booleans  # whether the other state has a different frame at that path and number


def find_changes(context: Context, before: View, now: View) -> tuple[list[Selection], list[Selection]]:
    """Return two lists: the frames that arrived, and those that are gone. A `Selection` covers one shard.

    A frame that only moved is in neither list. A frame that was overwritten does not count as gone.
    """
    if before.record.shards == now.record.shards:
        return [], []
    unchanged = {shard.digest for shard in before.filled} & {shard.digest for shard in now.filled}
    old, new = ([shard for shard in view.filled if shard.digest not in unchanged] for view in (before, now))
    calls = [
        (
            now.store,
            shard.catalogue,
            [other.catalogue for other in overlapping(others, shard.first, shard.last)],
        )
        for shards, others in ((old, new), (new, old))
        for shard in shards
    ]
    effort = context.effort_to_read_tables(max(before.frames, now.frames))
    unmatched = context.pool.map(f"{now.name}: looking for what changed", _find_unmatched, calls, effort)
    only_before, only_now = unmatched[: len(old)], unmatched[len(old) :]
    is_new = [~has_moved for has_moved in _pair_by_pixels(only_now, only_before)]
    is_gone = [
        ~(has_moved | frames.is_overwritten)
        for frames, has_moved in zip(only_before, _pair_by_pixels(only_before, only_now), strict=True)
    ]
    arrived, gone = _keep_chosen(new, only_now, is_new), _keep_chosen(old, only_before, is_gone)
    return _select_with_copies(context, now, arrived), _select_with_copies(context, before, gone)


def _keep_chosen(
    shards: list[Shard], unmatched: list[_Unmatched], chosen: list[Booleans]
) -> dict[str, _Unmatched]:
    """Cut each shard's unmatched frames down to those that are `chosen`.

    The result is by the shard's digest, and lacks the shards that have no chosen frame.
    """
    return {
        shard.digest: _Unmatched(frames.rows[keep], frames.pixel_hashes[keep], frames.is_overwritten[keep])
        for shard, frames, keep in zip(shards, unmatched, chosen, strict=True)
        if keep.any()
    }


def _find_unmatched(store: Store, catalogue: str, other_catalogues: list[str]) -> _Unmatched:
    """Return the frames of a catalogue that none of the other catalogues has at the same path and number.

    Frames match by their pixels or by their file's content: a recording that grows keeps its frames' pixels,
    and a file that is cropped anew keeps its content.
    """
    place, identity = ["path", "number"], ["frame_key", "content_key"]
    frames = read_table(store, catalogue, place + identity)
    is_same, is_place_taken = np.zeros((2, len(frames)), bool)
    for other in other_catalogues:
        other_frames = read_table(store, other, place + identity).drop_duplicates(place)
        at_same_place = frames[place].merge(other_frames, "left", place)
        is_same |= (at_same_place[identity] == frames[identity]).any(axis=1).to_numpy()
        is_place_taken |= at_same_place["frame_key"].notna().to_numpy()
    rows = np.flatnonzero(~is_same)
    return _Unmatched(rows, as_numbers(frames["frame_key"][~is_same].tolist()), is_place_taken[rows])


def _pair_by_pixels(frames: Sequence[_Unmatched], partners: Sequence[_Unmatched]) -> list[Booleans]:
    """Pair `frames` one to one with `partners` of the same pixels, as when a file was moved.

    Returns, for each shard of `frames`, whether each frame found a partner.
    """
    hashes = _join_hashes([shard.pixel_hashes for shard in frames])
    partner_hashes = np.sort(_join_hashes([shard.pixel_hashes for shard in partners]))
    partner_counts = match_hashes(hashes, partner_hashes).counts
    earlier_copies = pd.Series(hashes).groupby(hashes).cumcount().to_numpy()
    return _split_by_shard(earlier_copies < partner_counts, frames)


def _select_with_copies(context: Context, view: View, chosen: dict[str, _Unmatched]) -> list[Selection]:
    """Return a `Selection` of the chosen frames for each shard that has any.

    `chosen` is by the shard's digest. A frame is marked as a copy if its pixels equal those of an earlier
    chosen frame, or of a frame that is not chosen and lies in the same or a nearby shard.
    """
    if not chosen:
        return []
    shards = view.filled
    positions = np.array([position for position, shard in enumerate(shards) if shard.digest in chosen])
    calls = [
        (view.store, shard.catalogue, chosen[shard.digest].rows if shard.digest in chosen else NO_ROWS)
        for shard in _nearest_shards(shards, positions)
    ]
    effort = context.effort_to_read_tables(view.frames)
    nearby = _join_hashes(
        context.pool.map(f"{view.name}: looking for repeats", _hash_other_frames, calls, effort)
    )
    hashes = _join_hashes([frames.pixel_hashes for frames in chosen.values()])
    is_copy = match_hashes(hashes, np.sort(nearby)).is_found | pd.Series(hashes).duplicated().to_numpy()
    is_copy_by_shard = _split_by_shard(is_copy, list(chosen.values()))
    return [
        Selection(view.of_shards([shards[position]]), frames.rows, frames.rows[copies])
        for position, frames, copies in zip(positions, chosen.values(), is_copy_by_shard, strict=True)
    ]


def _nearest_shards(shards: list[Shard], positions: Positions) -> list[Shard]:
    """Return the `NEIGHBOURS` shards that lie nearest in the list to any of `positions`, nearest first."""
    everywhere = np.arange(len(shards))
    following = np.minimum(np.searchsorted(positions, everywhere), len(positions) - 1)
    preceding = np.maximum(following - 1, 0)
    distances = np.minimum(abs(positions[following] - everywhere), abs(positions[preceding] - everywhere))
    return [shards[position] for position in np.argsort(distances, kind="stable")[:NEIGHBOURS]]


def _hash_other_frames(store: Store, catalogue: str, rows: Positions) -> Hashes:
    """Return the pixel hashes of a catalogue's frames, except for the given rows."""
    return np.delete(as_numbers(read_table(store, catalogue, ["frame_key"])["frame_key"].tolist()), rows)


def _join_hashes(hashes: list[Hashes]) -> Hashes:
    return np.concatenate([as_numbers([]), *hashes])


def _split_by_shard(values: Booleans, shards: Sequence[_Unmatched]) -> list[Booleans]:
    return np.split(values, np.cumsum([len(shard.rows) for shard in shards], dtype=int))[:-1]
