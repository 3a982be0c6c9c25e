"""The kernels that judge whether a frame shows a face. They run on every frame, so they must be quick."""

import numpy as np
from numpy.typing import NDArray

from thermoseg.compiled import kernel
from thermoseg.segmentation.method import Frame

Counts = NDArray[np.int32]


@kernel
def _level(counts: Counts, share: float) -> int:
    wanted = share * counts.sum()
    seen = 0
    for level in range(256):
        seen += counts[level]
        if seen >= wanted:
            return level
    return 255


@kernel
def shrink(grey: Frame, factor: int, sums: Counts, thumbnail: Frame) -> None:
    """Fill `thumbnail` with the means of squares of `factor` pixels a side. `sums` is working space."""
    scale = np.float32(1 / factor**2)
    for y in range(thumbnail.shape[0]):
        for x in range(len(sums)):
            sums[x] = 0
        for row in range(y * factor, (y + 1) * factor):
            line = grey[np.uint64(row)]
            for x in range(len(sums)):
                sums[x] += line[x]
        for x in range(thumbnail.shape[1]):
            total = 0
            for within in range(factor):
                total += sums[np.uint64(x * factor + within)]
            thumbnail[y, x] = np.int32(np.float32(total) * scale)


@kernel
def median_step(grey: Frame, counts: Counts) -> int:
    """Estimate a frame's noise: the median difference between pixels three apart, on some rows.

    Nearer pixels would share their noise. `counts` is working space, and must be 256 zeros at first.
    """
    for y in range(0, grey.shape[0], max(1, grey.shape[0] // 16)):
        line = grey[y]
        for x in range(0, len(line) - 3, 2):
            counts[np.uint64(abs(np.int32(line[np.uint64(x + 3)]) - np.int32(line[np.uint64(x)])))] += 1
    return _level(counts, 0.5)


@kernel
def background_and_peak(thumbnail: Frame, counts: Counts) -> tuple[int, int]:
    for y in range(thumbnail.shape[0]):
        for x in range(y & 1, thumbnail.shape[1], 2):
            counts[thumbnail[y, np.uint64(x)]] += 1
    return _level(counts, 0.1), _level(counts, 0.999)


@kernel
def has_sharp_outline(thumbnail: Frame, warm: float, step: float, length: int) -> bool:
    """Whether at least `length` rows of a thumbnail cross the grey level `warm` at a sharp edge.

    An edge is sharp if the four pixels round the crossing span at least `step` grey levels.
    """
    last = thumbnail.shape[1] - 1
    for y in range(thumbnail.shape[0]):
        line = thumbnail[y]
        for x in range(last):
            if (line[x] > warm) != (line[x + 1] > warm):
                before = line[max(x - 1, 0)]
                after = line[min(x + 2, last)]
                if (
                    max(before, after, line[x], line[x + 1]) - min(before, after, line[x], line[x + 1])
                    >= step
                ):
                    length -= 1
                    break
        if length <= 0:
            return True
    return False
