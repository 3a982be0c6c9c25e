"""The one way to draw a seeded sample: take the items whose hashes are lowest.

A hash depends on the item alone. So a sample depends on no order, path or shard, samples of shards merge into
the sample of the whole, and new items seldom displace old ones. A sample is bounded by a count or by a share.
"""

import math
from collections.abc import Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Hash = TypeVar("Hash", str, bytes)


def sample_by_count(hashes: Iterable[Hash], count: int) -> list[Hash]:
    """Return the lowest `count` of some distinct hashes, in rising order."""
    return sorted(hashes)[:count]


def sample_by_share(hashes: NDArray[np.uint64], share: float) -> NDArray[np.bool_]:
    """Return, for each 64-bit hash, whether it lies in the lowest `share` (0 to 1) of all possible hashes."""
    return hashes / 2.0**64 <= share


def share_for(most: int, total: int) -> float:
    """Return the share for `sample_by_share` that takes up to about `most` of `total` items."""
    return round_share_down(most / max(total, most))


def round_share_down(share: float) -> float:
    """Round a share down to 1, 0.71, 0.5, 0.35 and so on, so that new frames seldom change the share."""
    return float(2 ** (math.floor(2 * math.log2(share)) / 2))
