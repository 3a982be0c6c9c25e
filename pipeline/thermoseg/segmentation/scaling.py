"""From a frame's own values to the working scale."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from thermoseg.segmentation.method import Frame, Mask, Window

Values = NDArray[Any]

TAIL = 0.001  # the share of pixels clipped at each end: it absorbs stuck pixels
_GRID = 48  # samples along the shorter side
_RIM = 4  # the most rows of telemetry


def to_grey(values: Values, window: Window | None = None) -> Frame:
    """Map a frame to 0..255: 8 bits stay as they are, unless there is a window."""
    if window is None and values.dtype == np.uint8:
        return np.ascontiguousarray(values)
    if window is None:
        window = _bulk(values)
        if (wild := _wild_lines(values, window)) is not None:
            values = np.where(wild, np.float32(np.nan), values)
            window = _bulk(values)
    return _stretch(values, window)


def _bulk(values: Values) -> Window:
    flat = values.astype(np.float32).ravel()
    if values.dtype.kind == "f":
        flat = flat[np.isfinite(flat)]
    if not flat.size:
        return 0.0, 0.0
    tail = int(TAIL * flat.size)
    flat.partition(tail)  # one rank at a time takes numpy's vectorised path
    low = float(flat[tail])
    flat.partition(flat.size - 1 - tail)
    return low, float(flat[-1 - tail])


def _wild_lines(values: Values, bulk: Window) -> Mask | None:
    """Telemetry rows, and stuck lines or specks, if they are so many and so far out that they set `bulk`."""
    if min(values.shape) < _GRID:
        return None
    step = max(2, min(values.shape) // _GRID)
    grid = values[_RIM:-_RIM:step, _RIM:-_RIM:step].astype(np.float32, order="C")
    grid[~np.isfinite(grid)] = bulk[0]
    low, high, *_ = cv2.minMaxLoc(cv2.medianBlur(grid, 3)[1:-1, 1:-1])
    least, most = 2 * low - high, 2 * high - low
    if low == high or least <= bulk[0] <= bulk[1] <= most:
        return None
    wild = (values < least) | (values > most)
    solid = cv2.erode(wild[_RIM:-_RIM].astype(np.uint8), np.ones((3, 3), np.uint8), borderValue=(0,))
    return None if solid.any() else wild  # a distant face is solid


def _stretch(values: Values, window: Window) -> Frame:
    low, high = window
    if high <= low:
        return np.zeros(values.shape, np.uint8)
    scaled = values.astype(np.float32, order="C")
    dead = ~np.isfinite(scaled) if values.dtype.kind == "f" else None
    if dead is not None:
        scaled[dead] = low
    np.clip(scaled, low, high, out=scaled)
    scaled -= low
    grey = np.asarray(cv2.convertScaleAbs(scaled, alpha=255 / (high - low)), np.uint8)
    if dead is not None and dead.any():
        grey[dead] = cv2.medianBlur(grey, 3)[dead]
    return grey
