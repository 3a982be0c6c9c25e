"""Pixel counts, error rates and the outline distance of a mask against its reference."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray


def confusion(mask: NDArray[np.bool_], reference: NDArray[np.bool_]) -> tuple[int, int, int]:
    """Count the true positive, false positive and false negative pixels."""
    _require_same_shape(mask, reference)
    both = int(np.count_nonzero(np.logical_and(mask, reference)))
    return both, int(np.count_nonzero(mask)) - both, int(np.count_nonzero(reference)) - both


def rates(tp: ArrayLike, fp: ArrayLike, fn: ArrayLike, pixels: ArrayLike) -> dict[str, NDArray[np.float64]]:
    """E1, E2, FPR, FNR, IoU and Dice, from counts as `confusion` gives them and the number of pixels.

    Each count is a number, or an array with an entry for each frame. A rate whose denominator is zero is NaN.
    """
    hits, extra, missed, area = (np.asarray(count, np.float64) for count in (tp, fp, fn, pixels))
    with np.errstate(invalid="ignore"):
        fpr = extra / (area - hits - missed)
        fnr = missed / (hits + missed)
        return {
            "e1": (extra + missed) / area,
            "e2": (fpr + fnr) / 2,
            "fpr": fpr,
            "fnr": fnr,
            "iou": hits / (hits + extra + missed),
            "dice": 2 * hits / (2 * hits + extra + missed),
        }


def hd95(mask: NDArray[np.bool_], reference: NDArray[np.bool_]) -> float:
    """HD95: how near 95% of each mask's outline lies to the other's outline, in pixels.

    The 95th percentile of the distances is taken in each direction, and the larger is returned. The result is
    NaN if either mask is empty.
    """
    from thermoseg.measures.outlines import outline, squared_distances

    _require_same_shape(mask, reference)
    if not (mask.any() and reference.any()):
        return math.nan
    either = np.logical_or(mask, reference)
    rows, columns = np.flatnonzero(either.any(axis=1)), np.flatnonzero(either.any(axis=0))
    box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    first, second = (
        outline(np.array(each[box], bool, order="C").view(np.uint8)) for each in (mask, reference)
    )
    return max(_root_of_95th(squared_distances(a, b)) for a, b in ((first, second), (second, first)))


def _root_of_95th(squares: NDArray[np.int32]) -> float:
    """The 95th percentile of the square roots of `squares`, which is sorted in place."""
    # np.percentile's overhead alone would double the cost of hd95.
    squares.sort()
    position = 0.95 * (len(squares) - 1)
    low, high = math.sqrt(squares[math.floor(position)]), math.sqrt(squares[math.ceil(position)])
    return low + (high - low) * (position % 1)


def _require_same_shape(mask: NDArray[np.bool_], reference: NDArray[np.bool_]) -> None:
    if mask.shape != reference.shape:
        raise ValueError(f"the mask's shape is {mask.shape}, but its reference's is {reference.shape}")
