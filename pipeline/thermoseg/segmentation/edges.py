"""Smoothing, and the two edge detectors."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from thermoseg.segmentation import edge_kernels as kernels
from thermoseg.segmentation.bitmap import Bitmap, Bytes, blank_bytes
from thermoseg.segmentation.planes import STRIDE, Floats, Shape, pixels, plane


@lru_cache(maxsize=64)
def gaussian(sigma: float, radius: int | None = None) -> Floats:
    """Weights that sum to 1, reaching four sigmas unless told."""
    reach = int(4 * sigma + 0.5) if radius is None else radius
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(sigma, 1e-3)) ** 2)
    weights[weights < 1e-12] = 0  # subnormal products are slow
    return np.asarray(weights / weights.sum(), np.float32)


class Edges:
    """A picture on its way to edges. It borrows this thread's planes, so use one at a time."""

    def __init__(self, picture: NDArray[np.integer]) -> None:
        self.shape: Shape = picture.shape
        self.width = picture.shape[1]
        self._image, self._spare = plane("first", self.shape), plane("second", self.shape)
        pixels(self._image, self.shape)[:] = picture

    def smooth(self, weights: Floats, *, zero_padded: bool = False) -> "Edges":
        line = np.zeros(self.width + len(weights) + 2 * STRIDE, np.float32)
        kernels.smooth(self._image, self.width, weights, zero_padded, line, self._spare)
        self._image, self._spare = self._spare, self._image
        return self

    def _above(self, threshold: float) -> Bytes:
        marks = blank_bytes(self.shape)
        kernels.mark_above(self._spare, self.width, threshold, marks)
        return marks

    def sobel(self, factor: float) -> Bitmap:
        """Where the smoothed picture's gradient exceeds `factor` times its root mean square."""
        typical, _ = kernels.measure_gradient(self._image, self.width, self._spare)
        return Bitmap.from_bytes(self._above(factor * typical), self.width)

    def canny(self, low: float, high: float) -> Bitmap:
        """Canny's edges in the smoothed picture; thresholds are shares of the strongest gradient."""
        _, strongest = kernels.measure_gradient(self._image, self.width, self._spare)
        marks = self._above(low * strongest)
        kernels.keep_ridges(self._image, self._spare, self.width, marks)
        ridges = Bitmap.from_bytes(marks, self.width)
        return (ridges - ridges.border()).connected_to(
            Bitmap.from_bytes(self._above(high * strongest), self.width)
        )
