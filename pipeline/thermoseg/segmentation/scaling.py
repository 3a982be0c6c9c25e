"""From a frame's own values to the working scale."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from thermoseg.segmentation.method import Frame, Window

Values = NDArray[Any]

TAIL = 0.001  # the share of pixels clipped at each end: it absorbs stuck pixels


def to_grey(values: Values, window: Window | None = None) -> Frame:
    """Map a frame to 0..255: 8 bits stay as they are, unless there is a window."""
    if window is None and values.dtype == np.uint8:
        return np.ascontiguousarray(values)
    return _stretch(values, window or _bulk(values))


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
