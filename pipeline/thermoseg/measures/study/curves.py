"""Shorten a recording's values to curves that can be drawn.

The values are averaged, since keeping only every nth would make a fast rhythm look like a slow one.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

MOST_POINTS = 240
PLACE = "time"  # the column of seconds, or of frame numbers where there are no times


def average_curve(
    along: NDArray[np.float64], values: pd.DataFrame, extent: tuple[float, float], step: float
) -> pd.DataFrame:
    """Average each column of `values` at up to `MOST_POINTS` evenly spaced points of a recording.

    `along` has the place of each row of `values`, as a time or a frame's number. `extent` has the places of
    the first and last frame, and `step` is the usual distance between frames. The result has the points'
    places in the column `PLACE`, and NaN where no value lies near a point.

    Each value is shared between the two nearest points. That damps a fast rhythm far better than bins do.
    """
    start, end = extent
    count = min(MOST_POINTS, round((end - start) / step) + 1) if step > 0 and end > start else 1
    places = np.linspace(start, end, count)
    position = np.round((along - start) / (end - start or 1) * (count - 1), 6)
    before = position.astype(int)
    curve = {PLACE: places}
    for name, column in values.items():
        is_known = column.notna().to_numpy()
        known, points = column.to_numpy()[is_known], before[is_known]
        share = position[is_known] - points
        weights, sums = (
            (
                np.bincount(points, (1 - share) * each, count + 1)
                + np.bincount(points + 1, share * each, count + 1)
            )[:count]
            for each in (1, known)
        )
        curve[name] = sums / np.where(weights > 0, weights, np.nan)
    return pd.DataFrame(curve)
