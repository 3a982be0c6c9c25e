"""Cut sorted paths into ranges, at places that stay put when other paths are added or removed."""

import zlib
from collections.abc import Sequence
from itertools import pairwise, starmap

import numpy as np
from numpy.typing import NDArray

DATASET_END = -1  # stands for the rank of a cut before a dataset's first path, or after the last


def rank_of_cut(before: str, after: str) -> int:
    """Return the rank of a cut between two neighbouring paths. Cuts of lower rank are made first.

    The rank is a hash of the later path. Cuts between folders rank lowest, as files tend to arrive by folder.
    """
    is_within_folder = before.rpartition("/")[0] == after.rpartition("/")[0]
    return is_within_folder << 32 | zlib.crc32(after.encode(errors="replace"))


def cut_into_ranges(
    paths: Sequence[str],
    weights: NDArray[np.int64],
    max_weight: int,
    outer_ranks: tuple[int, int] = (DATASET_END, DATASET_END),
) -> list[tuple[int, int]]:
    """Cut sorted paths into ranges whose `weights` add up to at most `max_weight`.

    Returns each range's start and stop. A range that is too heavy is cut where `rank_of_cut` is lowest, so a
    new path moves no cut outside its own range.

    If the paths are a part of a longer listing, `outer_ranks` are the ranks of the cuts at their two ends.
    Any cut that ranks below one of those is made too, as it would have been in the longer listing.
    """
    ranks = np.array([outer_ranks[0], *starmap(rank_of_cut, pairwise(paths)), outer_ranks[1]], np.int64)
    weight_before = np.concatenate([[0], np.cumsum(weights)])
    done, waiting = [], [(0, len(paths))] if paths else []
    while waiting:
        start, stop = waiting.pop()
        if stop - start > 1:
            middle = start + 1 + int(ranks[start + 1 : stop].argmin())
            ranks_below_an_end = ranks[middle] < ranks[start] or ranks[middle] <= ranks[stop]
            if ranks_below_an_end or weight_before[stop] - weight_before[start] > max_weight:
                waiting += [(middle, stop), (start, middle)]
                continue
        done.append((start, stop))
    return done
