"""Find the colour scale that cameras draw at a picture's edge, whose hot end would look like skin."""

import math

import cv2
import numpy as np

from thermoseg.sources.formats.base import Pixels

_MARGIN = 0.2  # of the picture, at each edge
_WIDEST = 0.1
_NARROWEST = 4  # pixels
_SHORTEST = 0.3
_LEAST_RANGE = 190  # levels
_BORDER = 3  # pixels of outline and compression artefacts


def scale_bars(levels: Pixels) -> Pixels:
    """Return a mask of the colour scales in a picture whose colours have become `levels` from 0 to 255.

    A scale is a narrow strip near an edge that runs steadily through nearly all levels.
    """
    bars = np.zeros(levels.shape, bool)
    for picture, marks in ((levels, bars), (cv2.transpose(levels), bars.T)):
        margin = max(1, int(_MARGIN * picture.shape[1]))
        for side in (np.s_[:, :margin], np.s_[:, -margin:]):
            _mark_upright_bars(picture[side], marks[side], _WIDEST * picture.shape[1])
    return bars


def _mark_upright_bars(levels: Pixels, marks: Pixels, widest: float) -> None:
    """Set `marks` to True over each vertical scale in `levels` that is at most `widest` pixels wide."""
    spanning = np.flatnonzero(np.ptp(levels, axis=0) >= _LEAST_RANGE)
    if not spanning.size:
        return
    reach = max(1, len(levels) // 16)  # long enough for a bar's rise to outweigh noise
    rise = np.subtract(levels[reach:], levels[:-reach], dtype=np.int16, order="C")
    steepest = math.ceil(2 * 255 * reach / (_SHORTEST * len(levels)))
    length = int(_SHORTEST * len(levels)) - reach | 1
    for slope in (rise, -rise):
        centres = _whole_stretches((slope > 2) & (slope < steepest), length)
        if not centres.any(axis=0).take(spanning).any():
            continue
        ramps = (~_whole_stretches(~centres, length)).view(np.uint8)
        for outline in cv2.findContours(ramps, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            left, top, width, height = cv2.boundingRect(outline)
            right, bottom = left + width, top + height + reach
            if _NARROWEST <= width <= widest and _is_drawn_ramp(levels[top:bottom, left:right]):
                marks[max(0, top - _BORDER) : bottom + _BORDER, max(0, left - _BORDER) : right + _BORDER] = (
                    True
                )


def _whole_stretches(marked: Pixels, length: int) -> Pixels:
    """Return the marked pixels whose column is marked for all of the `length` rows centred on them.

    `length` is odd, and rows beyond the picture count as marked. This is an erosion. Doubling the rows that
    are covered takes a few passes, where OpenCV takes one for each row.
    """
    beyond = np.ones((length // 2, marked.shape[1]), bool)
    whole, known = np.concatenate([beyond, marked, beyond]), 1
    while known < length:
        step = min(known, length - known)
        whole, known = whole[:-step] & whole[step:], known + step
    return whole


def _is_drawn_ramp(strip: Pixels) -> bool:
    """Whether an upright strip's levels change too evenly to be part of the scene, such as a neck's edge.

    Down a colour scale, the levels change in proportion to the distance. If the palette only nearly fits the
    picture, they change less evenly. That is accepted if each row of the strip still has one level.
    """
    line = strip[:, strip.shape[1] // 2]
    is_level_across = np.median(np.abs(np.diff(strip.astype(np.int16)))) == 0
    straightness = abs(np.corrcoef(line, np.arange(len(line)))[0, 1])
    return bool(np.ptp(line) >= _LEAST_RANGE and straightness > (0.95 if is_level_across else 0.99))
