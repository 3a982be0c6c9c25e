"""Sums of floats that are exact, so that a mean does not depend on how a dataset is cut into shards.

Each value is split into two integers, which add up alike in any order. Tables store them as `high` and `low`.
"""

import numpy as np
from numpy.typing import NDArray

HIGH, LOW = 1 << 20, 1 << 32  # `high` counts in units of 1 / HIGH, and `low` in units of 1 / (HIGH * LOW)


def as_integers(values: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Split each float into two integers, and return the arrays `high` and `low`. NaN counts as 0.

    `high` counts whole units of 1 / `HIGH`, and `low` the rest. Sums of integers do not depend on their
    order, and `exact_mean` takes the sums of the two.
    """
    low, high = np.modf(np.nan_to_num(values) * HIGH)
    return high.astype(np.int64), np.rint(low * LOW).astype(np.int64)


def exact_mean(high: int, low: int, count: int) -> float | None:
    """Return the mean of `count` floats from the sums of their `as_integers`, or None if `count` is 0."""
    return (high * LOW + low) / (count * HIGH * LOW) if count else None
