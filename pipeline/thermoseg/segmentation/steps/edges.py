"""Gaussian smoothing, and the edge detectors of Sobel and Canny."""

from functools import lru_cache

import numpy as np

from thermoseg.array_types import Singles
from thermoseg.segmentation.method import Frame
from thermoseg.segmentation.steps import edge_kernels as kernels
from thermoseg.segmentation.steps.bitmap import Bitmap
from thermoseg.segmentation.steps.scratch_buffers import STRIDE, BufferShape, read_only, scratch_buffer


@lru_cache(maxsize=64)
def gaussian(sigma: float, radius: int | None = None) -> Singles:
    """A 1-D Gaussian's weights, which sum to 1. They reach `radius` pixels, or by default four sigmas."""
    reach = int(4 * sigma + 0.5) if radius is None else radius
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(sigma, 1e-3)) ** 2)
    weights[weights < 1e-12] = 0  # subnormal products are slow
    return np.asarray(weights / weights.sum(), np.float32)


class Edges:
    """One picture, reduced to `levels` greys, to be smoothed and then searched for edges.

    All instances in a thread share their scratch buffers, so finish with one before making the next.
    """

    def __init__(self, picture: Frame, levels: int = 256) -> None:
        self.shape: BufferShape = picture.shape
        self.width = picture.shape[1]
        self._image, self._spare = scratch_buffer("first", self.shape), scratch_buffer("second", self.shape)
        kernels.quantise(read_only(picture), levels, self._image)

    def smooth(self, weights: Singles, *, zero_padded: bool = False) -> "Edges":
        """Convolve the picture down and across with symmetric `weights`, and return this same instance.

        Beyond the picture the border is repeated, or with `zero_padded` taken as zero.
        """
        line = scratch_buffer("line", (0, self.width + len(weights) + STRIDE))
        kernels.smooth(self._image, self.width, weights, zero_padded, line, self._spare)
        self._image, self._spare = self._spare, self._image
        return self

    def _above(self, threshold: float) -> Bitmap:
        marks = Bitmap.blank(self.shape)
        kernels.mark_above(self._spare, self.width, threshold, marks.words)
        return marks

    def sobel(self, factor: float) -> Bitmap:
        """The pixels whose gradient exceeds `factor` times the picture's root mean square gradient."""
        typical, _ = kernels.measure_gradient(self._image, self.width, self._spare)
        return self._above(factor * typical)

    def canny(self, low: float, high: float) -> Bitmap:
        """Canny's edges in the picture.

        The thresholds `low` and `high` are shares of the strongest gradient.
        """
        _, strongest = kernels.measure_gradient(self._image, self.width, self._spare)
        ridges = self._above(low * strongest)
        kernels.keep_ridges(self._image, self._spare, self.width, ridges.words)
        return (ridges - ridges.border()).connected_to(self._above(high * strongest))
