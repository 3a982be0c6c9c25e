"""The pass over a face's pixels that finds each one's tile of the standard face.

The tiles are the pieces into which the regions' borders cut the standard face.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from thermoseg.array_types import Singles
from thermoseg.compiled import kernel


@kernel
def _nearest_cell(place: np.float32, last: np.float32) -> np.int32:
    return np.int32(np.rint(min(place, last) if place > 0 else np.float32(0)))  # NaN too gives 0


@kernel
def look_up_tiles(
    places: Singles, cells: int, left: int, top: int, chart: NDArray[Any], tiles: NDArray[np.int32]
) -> None:
    """Fill `tiles` with the entry of `chart` that is nearest to each of `places`, which are pairs of x and y.

    The chart is a picture of the standard face that holds the tiles' numbers. It has `cells` entries to a
    millimetre, and its first entry lies at x = `left` and y = `top`. Those and the places are in millimetres.
    """
    rows, columns = chart.shape
    scale, last_x, last_y = np.float32(cells), np.float32(columns - 1), np.float32(rows - 1)
    start_x, start_y = np.float32(cells * left), np.float32(cells * top)
    pairs, entries, found = places.reshape(-1), chart.reshape(-1), tiles.reshape(-1)
    for pixel in range(len(found)):  # a loop of its own, since this one vectorises
        x = _nearest_cell(scale * pairs[2 * pixel] - start_x, last_x)
        y = _nearest_cell(scale * pairs[2 * pixel + 1] - start_y, last_y)
        found[pixel] = y * columns + x
    for pixel in range(len(found)):
        found[pixel] = entries[np.uint32(found[pixel])]
