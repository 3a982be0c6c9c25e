"""The pass over a frame's pixels that its sketch is made from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from thermoseg.array_types import Singles
from thermoseg.compiled import kernel


@kernel
def sum_bands(values: NDArray[Any], height: int, bands: Singles) -> None:
    """Add up the rows of `values` in bands of `height` rows, into one row of `bands` for each band.

    `bands` is changed in place. Rows and columns of `values` that `bands` has no room for are left out.
    """
    for band in range(len(bands)):
        sums = bands[band]
        for y in range(band * height, (band + 1) * height):
            row = values[y]
            for x in range(len(sums)):
                sums[x] += np.float32(row[x])
