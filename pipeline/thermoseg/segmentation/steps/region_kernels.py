"""The compiled sums behind the region of interest."""

import numpy as np
from numpy.typing import NDArray

from thermoseg.array_types import Doubles, Singles
from thermoseg.compiled import kernel
from thermoseg.segmentation.method import Frame
from thermoseg.segmentation.steps.bitmap_kernels import Words
from thermoseg.segmentation.steps.simd import lowest_bit

Sums = NDArray[np.int32]


@kernel
def sum_columns(frame: Frame, sums: Sums) -> None:
    """Add each column of the frame to `sums`."""
    for y in range(frame.shape[0]):
        for x in range(frame.shape[1]):
            sums[x] += frame[y, x]


@kernel
def sum_rows(frame: Frame, left: int, right: int, sums: Sums) -> None:
    """Fill `sums` with the sum of each row of the frame between the columns `left` and `right`."""
    for y in range(frame.shape[0]):
        in_row = np.int32(0)
        for x in range(right - left):
            in_row = np.int32(in_row + frame[y, np.uint64(left + x)])
        sums[y] = in_row


@kernel
def smoothed_slope(signature: Sums, weights: Singles, slope: Doubles) -> None:
    """Add the differences of `signature`, convolved with `weights`, to `slope`.

    `signature` has a frame's row sums or column sums. `slope` must be as long as `signature` and `weights`
    together.
    """
    for at in range(len(signature) - 1):
        rise = np.float64(signature[at + 1] - signature[at])
        for tap in range(len(weights)):
            slope[np.uint64(at + tap)] += rise * weights[tap]


@kernel
def fit_parabola(edges: Words, middle: int, least_pixels: int) -> tuple[float, float, float]:
    """Fit row = a u^2 + b u + c, with u = column - middle, to the edge pixels, and return (a, b, c).

    `edges` is a mask in which bit i of `edges[k, y]` is pixel (y, 64 k + i). All three are NaN with fewer
    than `least_pixels` pixels, or fewer than three columns.
    """
    n = u1 = u2 = u3 = u4 = r0 = r1 = r2 = 0.0
    lowest = np.inf
    highest = -np.inf
    for k in range(len(edges)):
        for row in range(edges.shape[1]):
            word = np.int64(edges[k, row])
            while word:
                u = np.float64(64 * k + lowest_bit(word) - middle)
                word &= word - 1
                n = n + 1
                u1 = u1 + u
                u2 = u2 + u * u
                u3 = u3 + u * u * u
                u4 = u4 + u * u * u * u
                r0 = r0 + row
                r1 = r1 + row * u
                r2 = r2 + row * u * u
                lowest, highest = min(lowest, u), max(highest, u)
    # This sums (u - lowest) (highest - u), which is zero unless there is a third column.
    if n < least_pixels or (lowest + highest) * u1 - u2 - n * lowest * highest <= 0:
        return np.nan, np.nan, np.nan
    linear = u2 - u1 * u1 / n
    mixed = u3 - u1 * u2 / n
    quadratic = u4 - u2 * u2 / n
    with_linear = r1 - r0 * u1 / n
    with_quadratic = r2 - r0 * u2 / n
    a = (with_quadratic * linear - with_linear * mixed) / (quadratic * linear - mixed * mixed)
    b = (with_linear - a * mixed) / linear
    return a, b, (r0 - a * u2 - b * u1) / n


@kernel
def clear_below(frame: Frame, first_cut: Sums) -> None:
    """Zero each column x of the frame from the row `first_cut[x]` down."""
    for y in range(frame.shape[0]):
        for x in range(frame.shape[1]):
            frame[y, x] *= np.int32(y) < first_cut[x]
