"""Compiled signed distances to a rectangle or an ellipse, positive inside, with no distance transform.

The results go into a scratch buffer: a working array in which pixel (y, x) lies at [y + 1, x + MARGIN].
"""

import numpy as np

from thermoseg.array_types import Singles
from thermoseg.compiled import kernel
from thermoseg.segmentation.steps.scratch_buffers import MARGIN
from thermoseg.segmentation.steps.simd import (
    WIDTH,
    Vector,
    absolute,
    broadcast,
    counting_from,
    if_above,
    maximum,
    minimum,
    sqrt,
    store,
)

_TINY = 1e-6  # keeps 0 / 0 away from the centre and the axes
_SPACING = 4  # the distance to an ellipse is solved on every so many rows


@kernel
def to_rectangle(top: int, bottom: int, left: int, right: int, out: Singles) -> None:
    """Fill the scratch buffer `out` with each pixel's signed distance to the rectangle's outline."""
    for y in range(len(out) - 2):
        above = abs(y - (top + bottom - 1) / 2) - (bottom - top) / 2
        for x in range(0, out.shape[1] - 2 * MARGIN, WIDTH):
            beside = absolute(counting_from(x) - (left + right - 1) / 2) - (right - left) / 2
            dy, dx = maximum(above, 0), maximum(beside, 0)
            store(out, y + 1, MARGIN + x, 0 - sqrt(dy * dy + dx * dx) - minimum(maximum(above, beside), 0))


@kernel
def _distance_to_ellipse(a: np.float32, b: np.float32, dx: Vector, dy: Vector) -> Vector:
    """The signed distance to an ellipse of half-axes `a` and `b`, from points (dx, dy) off its centre.

    The nearest point (a cos, b sin) is refined by aiming at (dx, dy) from that point's centre of curvature.
    The error in the distance is the square of that in the point, so two rounds are enough.
    """
    focal = a * a - b * b
    # Start on the diagonal: from a tip of the ellipse, the point could never move.
    cos = broadcast(0.5**0.5)
    sin = broadcast(0.5**0.5)
    for _ in range(2):
        ex = focal / a * cos * cos * cos
        ey = -focal / b * sin * sin * sin
        rx = a * cos - ex
        ry = b * sin - ey
        qx = dx - ex
        qy = dy - ey
        reach = sqrt((rx * rx + ry * ry) / (qx * qx + qy * qy + _TINY))
        cos = maximum((qx * reach + ex) * (1 / a), _TINY)
        sin = maximum((qy * reach + ey) * (1 / b), _TINY)
        length = sqrt(cos * cos + sin * sin)
        cos, sin = cos / length, sin / length
    rx, ry = dx - a * cos, dy - b * sin
    distance = sqrt(rx * rx + ry * ry)
    return if_above(dx * dx * (b * b) + dy * dy * (a * a), a * a * b * b, 0 - distance, distance)


@kernel
def to_ellipse(top: int, bottom: int, left: int, right: int, out: Singles) -> None:
    """Fill the scratch buffer `out` with each pixel's signed distance to the ellipse in the rectangle.

    The distance is solved on every fourth row from the centre, interpolated between, and mirrored.
    """
    a = np.float32((right - left) / 2)
    b = np.float32((bottom - top) / 2)
    height = len(out) - 2
    up, down = (top + bottom - 1) // 2, (top + bottom) // 2  # the middle row, or the middle two
    for x in range(0, out.shape[1] - 2 * MARGIN, WIDTH):
        dx = absolute(counting_from(x) - (left + right - 1) / 2) + _TINY
        far = broadcast(0)
        for end in range(0, max(up + 1, height - down) + _SPACING, _SPACING):
            near = far
            far = _distance_to_ellipse(a, b, dx, broadcast(end + (down - up) / 2))
            for rows in range(max(end - _SPACING, 0), end):
                distance = far + (near - far) * ((end - rows) / _SPACING)
                if rows <= up:
                    store(out, up - rows + 1, MARGIN + x, distance)
                if down + rows < height:
                    store(out, down + rows + 1, MARGIN + x, distance)
