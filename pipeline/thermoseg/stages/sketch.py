"""A frame's sketch: a few numbers in the catalogue, by which health is judged without reading pixels."""

from base64 import b64decode, b64encode
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

GRID = 6  # cells along each side
PROBES = 8  # single pixels, which keep the sensor's noise
PEAK = 0.99  # a quantile, since the maximum may be a stuck pixel
_LENGTH = GRID * GRID + PROBES + 1  # a multiple of 3, so that joined sketches decode in one call
_ABSENT = b64encode(np.full(_LENGTH, np.nan, "<f4").tobytes()).decode()


class Sketches(NamedTuple):
    """The sketches of some frames, with a row for each frame. A frame without a sketch has NaN.

    The numbers are in the frames' own values. A cell is one square of a coarse grid over the frame.
    """

    cells: NDArray[np.float32]  # the mean of each cell of a grid over the frame, row by row
    probes: NDArray[np.float32]  # the values of `PROBES` single pixels
    peak: NDArray[np.float32]  # the value of the frame's warmest part

    @property
    def contrast(self) -> NDArray[np.float32]:
        """The difference between the warmest and the coolest cell of the grid over each frame."""
        return np.asarray(np.ptp(self.cells, axis=1))

    @property
    def balance(self) -> NDArray[np.float32]:
        """How much warmer each frame's bottom cells are than its top cells, as a share of the contrast.

        It is NaN for a frame without contrast.
        """
        rise = self.cells[:, -GRID:].mean(axis=1) - self.cells[:, :GRID].mean(axis=1)
        return np.asarray(rise / np.where(self.contrast > 0, self.contrast, np.nan))


def sketch_of(frame: NDArray[Any]) -> str:
    """Return a frame's sketch as base64 text, or "" for a frame with a side shorter than `GRID` pixels."""
    from thermoseg.stages.sketch_kernels import sum_bands  # late: the client needs no numba

    height, width = frame.shape[0] // GRID, frame.shape[1] // GRID
    if not (height and width):
        return ""
    values = frame[: GRID * height, : GRID * width]
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        values = np.where(finite, values, values[finite].mean() if finite.any() else 0)
    bands = np.zeros((GRID, GRID * width), np.float32)
    summed = frame if frame.dtype in (np.uint8, np.uint16) else values.astype(np.float32)
    sum_bands(np.ascontiguousarray(summed), height, bands)
    cells = bands.reshape(-1, width).sum(axis=1) / (height * width)
    sample = values[:: max(1, height // 5), :: max(1, width // 5)].ravel()
    probes = sample[np.arange(1, PROBES + 1) * len(sample) // (PROBES + 1)]
    peak = np.partition(sample, rank := int(PEAK * len(sample)))[rank]
    return b64encode(np.concatenate([cells, probes, [peak]]).astype("<f4").tobytes()).decode()


def measure_edge_width(frame: NDArray[Any]) -> float:
    """Measure a frame's blur: the width in pixels of the strongest edges along a dozen of its rows.

    The result is NaN for a flat or tiny frame.
    """
    rows, span = frame[:: max(1, len(frame) // 12)].astype(np.float32), max(4, max(frame.shape) // 12)
    if frame.shape[1] <= span:
        return np.nan
    rows[~np.isfinite(rows)] = np.nan
    slopes, heights = (
        np.fmax.reduce(np.abs(rows[:, step:] - rows[:, :-step]), axis=1, initial=0).astype(float)
        for step in (1, span)
    )
    # Each row weighs as much as its edge is high, so that rows of bare wall hardly count.
    weighted_slope = float(slopes @ heights)
    return round(float(heights @ heights) / weighted_slope, 2) if weighted_slope else np.nan


def unpack_sketches(sketches: Iterable[str]) -> Sketches:
    """Decode the texts that `sketch_of` returned."""
    numbers = np.frombuffer(b64decode("".join(text or _ABSENT for text in sketches)), "<f4")
    rows = numbers.reshape(-1, _LENGTH)
    return Sketches(rows[:, : GRID * GRID], rows[:, GRID * GRID : -1], rows[:, -1])
