"""Converts a frame's own values to the dataset's unit.

Frames are measured in their own values and converted afterwards, so that a change of unit segments nothing
again.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from thermoseg.array_types import Doubles


class Scale(NamedTuple):
    """The conversion from a frame's own values to a unit."""

    unit: str  # "C", "counts" or "levels"
    origin: str = ""  # where the conversion comes from, in words
    convert: Callable[[Doubles], Doubles] = np.asarray

    def mean_and_sd(self, mean: Doubles, sd: Doubles) -> tuple[Doubles, Doubles]:
        """Convert a mean and a standard deviation of the frame's own values to the unit.

        The result is exact on a linear scale, and right to second order under Planck's law.
        """
        low, high = self.convert(np.array([mean - sd, mean + sd]))
        return (low + high) / 2, (high - low) / 2

    def mean_under(self, values: NDArray[Any], mask: NDArray[np.bool_]) -> float:
        """The converted mean of the finite values under a mask, or NaN if there are none."""
        import cv2

        if values.dtype not in (np.uint8, np.uint16):
            values, mask = values.astype(np.float32, copy=False), mask & np.isfinite(values)
        if not mask.any():
            return np.nan
        mean, sd = cv2.meanStdDev(values, mask=np.ascontiguousarray(mask).view(np.uint8))
        return float(self.mean_and_sd(np.ravel(mean), np.ravel(sd))[0][0])
