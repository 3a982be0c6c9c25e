"""Confidence intervals by bootstrap over subjects, since one person's frames are not independent."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

FEWEST_SUBJECTS = 5
RESAMPLES = 2000
_RESAMPLES_AT_ONCE = 50  # resamples that are drawn at once


def bootstrap(values: Mapping[str, ArrayLike], subjects: ArrayLike, seed: int = 0) -> dict[str, Any]:
    """95% intervals of each method's mean over frames, and of each paired difference `a - b`.

    `values` has each method's value for each frame, and `subjects` has each frame's subject. NaN marks a
    missing value, and a difference uses the frames that both methods have.

    In the result, `intervals[method]` is [low, high], and `differences[a][b]` has a `mean` and an `interval`.
    An interval that would rest on too few subjects is left out of `intervals`, and is None in `differences`.
    `subjects` is their number. `reason` says why there is no interval at all, and is otherwise None.
    """
    names, owner = np.unique(np.asarray(subjects, str), return_inverse=True)
    methods = {method: np.asarray(each, np.float64) for method, each in values.items()}
    pairs = list(combinations(methods, 2))
    series = [*methods.values(), *(methods[a] - methods[b] for a, b in pairs)]
    sums, counts = np.zeros((2, len(series), len(names)))
    for row, each in enumerate(series):
        known = ~np.isnan(each)
        sums[row] = np.bincount(owner[known], each[known], len(names))
        counts[row] = np.bincount(owner[known], minlength=len(names))
    return _intervals_and_differences(list(methods), pairs, sums, counts, seed)


def bootstrap_sums(
    methods: list[str], sums: NDArray[np.float64], counts: NDArray[np.float64], paired: bool, seed: int = 0
) -> dict[str, Any]:
    """The result of `bootstrap`, from the sums and counts of the values, by method (row) and subject.

    Differences are given only if `paired`, which says that all methods have values on the same frames.
    """
    rows = list(combinations(range(len(methods)), 2)) if paired else []
    all_sums = np.vstack([sums, *(sums[a] - sums[b] for a, b in rows)])
    all_counts = np.vstack([counts, *(counts[a] for a, _ in rows)])
    return _intervals_and_differences(
        methods, [(methods[a], methods[b]) for a, b in rows], all_sums, all_counts, seed
    )


def _intervals_and_differences(
    methods: list[str],
    pairs: list[tuple[str, str]],
    sums: NDArray[np.float64],
    counts: NDArray[np.float64],
    seed: int,
) -> dict[str, Any]:
    """The result of `bootstrap`, where `sums` and `counts` have rows for `methods` and then for `pairs`."""
    intervals = _resampled_intervals(sums, counts, seed)
    differences: dict[str, dict[str, Any]] = {method: {} for method in methods}
    for row, (a, b) in enumerate(pairs, len(methods)):
        mean = float(sums[row].sum() / counts[row].sum()) if counts[row].any() else None
        span = intervals.get(row)
        differences[a][b] = {"mean": mean, "interval": span}
        differences[b][a] = {"mean": mean and -mean, "interval": span and [-span[1], -span[0]]}
    scored = int(np.count_nonzero(counts, axis=1).max(initial=0))
    too_few = f"intervals need at least {FEWEST_SUBJECTS} scored subjects, not {scored}"
    return {
        "subjects": sums.shape[1],
        "reason": None if intervals else too_few,
        "intervals": {method: intervals[row] for row, method in enumerate(methods) if row in intervals},
        "differences": differences,
    }


def _resampled_intervals(
    sums: NDArray[np.float64], counts: NDArray[np.float64], seed: int
) -> dict[int, list[float]]:
    """The 95% interval of each row's mean, by row, for the rows that have enough subjects (columns)."""
    present = np.count_nonzero(counts, axis=1)
    rows = np.flatnonzero(present >= FEWEST_SUBJECTS)
    if not len(rows):
        return {}
    from scipy.special import ndtr, stdtrit

    random, subjects = np.random.default_rng(seed), sums.shape[1]
    means = []
    for _ in range(RESAMPLES // _RESAMPLES_AT_ONCE):
        draws = random.integers(subjects, size=(_RESAMPLES_AT_ONCE, subjects))
        times = np.array([np.bincount(draw, minlength=subjects) for draw in draws], np.float64)
        with np.errstate(invalid="ignore"):
            means.append((times @ sums.T) / (times @ counts.T))
    resampled = np.concatenate(means)

    intervals = {}
    for row in rows:
        # Plain percentiles are too narrow for few subjects: widen them as Student's t widens the normal.
        freedom = present[row] - 1
        tail = ndtr(stdtrit(freedom, 0.025) * np.sqrt(present[row] / freedom))
        intervals[int(row)] = np.nanquantile(resampled[:, row], [tail, 1 - tail]).tolist()
    return intervals
