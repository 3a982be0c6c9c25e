"""Compiled signed distances to a rectangle or an ellipse, positive inside, with no distance transform."""

import numpy as np

from thermoseg.compiled import kernel
from thermoseg.segmentation.lanes import (
    WIDTH,
    Lanes,
    absolute,
    counting_from,
    if_above,
    larger,
    root,
    smaller,
    spread,
    store,
)
from thermoseg.segmentation.planes import MARGIN, Floats

_TINY = 1e-6  # keeps 0 / 0 away from the centre and the axes
_SPACING = 4


@kernel
def to_rectangle(top: int, bottom: int, left: int, right: int, out: Floats) -> None:
    for y in range(len(out) - 2):
        above = abs(y - (top + bottom - 1) / 2) - (bottom - top) / 2
        for x in range(0, out.shape[1] - 2 * MARGIN, WIDTH):
            beside = absolute(counting_from(x) - (left + right - 1) / 2) - (right - left) / 2
            dy, dx = larger(above, 0), larger(beside, 0)
            store(out, y + 1, MARGIN + x, 0 - root(dy * dy + dx * dx) - smaller(larger(above, beside), 0))


@kernel
def _from_centre(a: np.float32, b: np.float32, dx: Lanes, dy: Lanes) -> Lanes:
    """Refine the ellipse's nearest point (a cos, b sin) by aiming from its centre of curvature at (dx, dy).

    The error in the distance is the square of that in the point, so two rounds are enough.
    """
    focal, cos, sin = a * a - b * b, spread(0.5**0.5), spread(0.5**0.5)  # from a tip it could never move
    for _ in range(2):
        ex, ey = focal / a * cos * cos * cos, -focal / b * sin * sin * sin
        rx, ry, qx, qy = a * cos - ex, b * sin - ey, dx - ex, dy - ey
        reach = root((rx * rx + ry * ry) / (qx * qx + qy * qy + _TINY))
        cos, sin = larger((qx * reach + ex) * (1 / a), _TINY), larger((qy * reach + ey) * (1 / b), _TINY)
        length = root(cos * cos + sin * sin)
        cos, sin = cos / length, sin / length
    rx, ry = dx - a * cos, dy - b * sin
    distance = root(rx * rx + ry * ry)
    return if_above(dx * dx * (b * b) + dy * dy * (a * a), a * a * b * b, 0 - distance, distance)


@kernel
def to_ellipse(top: int, bottom: int, left: int, right: int, out: Floats) -> None:
    """Solve on every fourth row from the centre, interpolate between, and mirror."""
    a, b, height = np.float32((right - left) / 2), np.float32((bottom - top) / 2), len(out) - 2
    up, down = (top + bottom - 1) // 2, (top + bottom) // 2  # the middle row, or the middle two
    for x in range(0, out.shape[1] - 2 * MARGIN, WIDTH):
        dx, far = absolute(counting_from(x) - (left + right - 1) / 2) + _TINY, spread(0)
        for end in range(0, max(up + 1, height - down) + _SPACING, _SPACING):
            near, far = far, _from_centre(a, b, dx, spread(end + (down - up) / 2))
            for rows in range(max(end - _SPACING, 0), end):
                distance = far + (near - far) * ((end - rows) / _SPACING)
                if rows <= up:
                    store(out, up - rows + 1, MARGIN + x, distance)
                if down + rows < height:
                    store(out, down + rows + 1, MARGIN + x, distance)
