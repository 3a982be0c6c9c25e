"""The pass over a frame's pixels that a glance is made from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from thermoseg.compiled import kernel


@kernel
def average_bands(values: NDArray[Any], bands: NDArray[np.float32]) -> None:
    """Shrink a frame's height: fill each row of `bands` with the mean of one band of rows of `values`.

    `bands` must be zeros at first. A row on the border between two bands is shared between them.
    """
    height, width = values.shape
    count = len(bands)
    for band in range(count):
        top, bottom = band * height, (band + 1) * height  # in 1/count of a row
        for y in range(top // count, (bottom + count - 1) // count):
            weight = np.float32((min(bottom, (y + 1) * count) - max(top, y * count)) / height)
            for x in range(width):
                bands[band, x] += weight * np.float32(values[y, x])
