"""Compiled signed distances to a rectangle or an ellipse, positive inside, with no distance transform."""

import numpy as np

from thermoseg.compiled import kernel
from thermoseg.segmentation.lanes import (
    WIDTH,
    absolute,
    counting_from,
    if_above,
    larger,
    load,
    root,
    smaller,
    store,
)
from thermoseg.segmentation.planes import MARGIN, Floats

_TINY = 1e-12  # keeps 0 / 0 away from the centre and the axes


@kernel
def to_rectangle(top: int, bottom: int, left: int, right: int, out: Floats) -> None:
    for y in range(len(out) - 2):
        above = abs(y - (top + bottom - 1) / 2) - (bottom - top) / 2
        for x in range(0, out.shape[1] - 2 * MARGIN, WIDTH):
            beside = absolute(counting_from(x) - (left + right - 1) / 2) - (right - left) / 2
            dy, dx = larger(above, 0), larger(beside, 0)
            store(out, y + 1, MARGIN + x, 0 - root(dy * dy + dx * dx) - smaller(larger(above, beside), 0))


@kernel
def to_ellipse(top: int, bottom: int, left: int, right: int, out: Floats) -> None:
    """Refine the nearest point (a cos, b sin) by aiming from its centre of curvature at the pixel.

    The error in the distance is the square of that in the point, so few rounds are needed.
    """
    a, b = np.float32((right - left) / 2), np.float32((bottom - top) / 2)
    focal, columns = a * a - b * b, out.shape[1] - 2 * MARGIN
    for y in range(len(out) - 2):
        twin = top + bottom - 1 - y
        if 0 <= twin < y:
            for x in range(MARGIN, MARGIN + columns, WIDTH):
                store(out, y + 1, x, load(out, twin + 1, x))
            continue
        dy = np.float32(abs(y - twin) / 2 + _TINY)
        for x in range(0, columns, WIDTH):
            dx = absolute(counting_from(x) - (left + right - 1) / 2) + _TINY
            cos, sin = dx * (1 / a), dy / b + 0 * dx
            radius = root(cos * cos + sin * sin)
            inverse = 1 / radius
            cos, sin = cos * inverse, sin * inverse
            for _ in range(2):
                ex, ey = focal / a * cos * cos * cos, -focal / b * sin * sin * sin
                rx, ry, qx, qy = a * cos - ex, b * sin - ey, dx - ex, dy - ey
                reach = root((rx * rx + ry * ry) / (qx * qx + qy * qy + _TINY))
                cos, sin = larger((qx * reach + ex) * (1 / a), _TINY), larger((qy * reach + ey) * (1 / b), 0)
                inverse = 1 / root(cos * cos + sin * sin)
                cos, sin = cos * inverse, sin * inverse
            rx, ry = dx - a * cos, dy - b * sin
            distance = root(rx * rx + ry * ry)
            store(out, y + 1, MARGIN + x, if_above(radius, 1, 0 - distance, distance))
