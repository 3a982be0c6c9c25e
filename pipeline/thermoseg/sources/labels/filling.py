"""Which pixels a drawn shape covers, by one rule for labelme's files and COCO's.

On a labelling tool's canvas, coordinates are continuous, and the first pixel reaches from 0 to 1. So a shape
covers the pixels whose centres lie inside the shape.

Drafts and Label Studio's brush strokes are not drawn on a canvas, but traced along a mask's outer pixels.
A traced outline also covers the pixels on its line, which the rule of centres would cut by half.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from thermoseg.segmentation.method import Mask
from thermoseg.sources.formats.base import FrameShape
from thermoseg.sources.labels.drawing import DrawnPoint

_FINER = 5  # an edge is followed on a grid this many times as fine as the pixels, as COCO follows it


def fill_polygon(corners: Sequence[DrawnPoint], shape: FrameShape, is_traced: bool) -> Mask:
    """Return the mask of a polygon in a picture whose height and width are `shape`.

    It covers the pixels whose centres lie inside. If `is_traced`, the outline follows a mask's outer pixels,
    so the pixels on the outline are covered too.
    """
    if not is_traced:
        return _centres_inside(corners, shape)
    picture = Image.new("L", shape[::-1])
    ImageDraw.Draw(picture).polygon(list(corners), fill=1, outline=1)
    return np.asarray(picture) > 0


def fill_circle(centre: DrawnPoint, radius: float, shape: FrameShape, is_traced: bool) -> Mask:
    """Return the mask of a circle in a picture whose height and width are `shape`.

    It covers the pixels whose centres lie inside. If `is_traced`, the outline follows a mask's outer pixels,
    so the pixels on the outline are covered too.
    """
    x, y = centre
    if not is_traced:
        rows, columns = np.ogrid[: shape[0], : shape[1]]
        return np.asarray(np.hypot(columns + 0.5 - x, rows + 0.5 - y) < radius)
    picture = Image.new("L", shape[::-1])
    ImageDraw.Draw(picture).ellipse((x - radius, y - radius, x + radius, y + radius), fill=1, outline=1)
    return np.asarray(picture) > 0


def _centres_inside(polygon: Sequence[DrawnPoint], shape: FrameShape) -> Mask:
    """Return the mask of the pixels whose centres lie inside a polygon.

    A centre is inside if an odd number of the polygon's edges pass above it.
    """
    height, width = shape
    corners = (np.array(polygon) * _FINER + 0.5).astype(np.int64)
    crossings = np.zeros((height + 1, width), np.uint8)
    for start, end in zip(corners, np.roll(corners, -1, axis=0), strict=True):
        x, y = _grid_points(start, end)
        left, top = np.minimum(x[:-1], x[1:]), np.minimum(y[:-1], y[1:])
        crosses = (x[:-1] != x[1:]) & (left % _FINER == _FINER // 2) & (left >= 0) & (left < width * _FINER)
        rows = ((top[crosses] + _FINER // 2) // _FINER).clip(0, height)
        crossings[rows, left[crosses] // _FINER] ^= 1
    return np.asarray(np.bitwise_xor.accumulate(crossings[:-1], axis=0) > 0)


def _grid_points(start: NDArray[np.int64], end: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the x and y of the whole-numbered points along a line, one for each step on its longer axis."""
    longer = int(np.abs(end - start).argmax())
    if start[longer] > end[longer]:
        start, end = end, start
    count = end[longer] - start[longer]
    slopes = (end - start) / max(count, 1)
    points: NDArray[np.int64] = (start[:, None] + slopes[:, None] * np.arange(count + 1) + 0.5).astype(
        np.int64
    )
    points[longer] = np.arange(start[longer], end[longer] + 1)
    return points
