"""The two views of a frame that the networks see, the same in training and in use.

The finder network searches for faces on a mosaic, one picture that holds the frame at several sizes, called
levels. The outliner network masks one face in a close-up, a small upright picture of fixed size. A framing,
in this file, says where a close-up lies in the frame.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Picture = NDArray[Any]
Shape = tuple[int, int]

CLOSE_UP: Shape = (112, 96)
FACE_WIDTH = 57.0  # in a close-up's pixels
_MIDDLE = np.s_[28:68, 28:68]  # of a close-up: brow, eyes and nose
PLACE_UNIT = 50.0  # the outliner gives places on the standard face in so many millimetres,
POSE_UNIT = 30.0  # and the head's pose in so many degrees

STRIDE = 4  # the finder answers once for each square of so many pixels
FINDABLE = (7.5, 22.0)  # the widths of face that it knows, in a level's pixels
USUAL_WIDTH = 13.0
_SMALLEST_LEVEL = 10  # pixels on the shorter side, which a face may then more than fill
_GAP = 8  # between levels


class Framing(NamedTuple):
    """Where a close-up lies in a frame."""

    x: float  # of its centre
    y: float
    scale: float  # frame pixels to a pixel of the close-up
    angle: float = 0.0  # clockwise, in radians

    @classmethod
    def around(cls, left: float, top: float, width: float, height: float) -> "Framing":
        """An upright close-up of a face with this bounding box."""
        scale = 1.28 * max(height / CLOSE_UP[0], width / CLOSE_UP[1])
        return cls(left + (width - 1) / 2, top + (height - 1) / 2, scale)

    def to_frame(self, shape: Shape = CLOSE_UP, zoom: float = 1.0, mirrored: bool = False) -> Picture:
        """The affine map to the frame's pixels, from those of a view of `shape` magnified by `zoom`."""
        cos, sin = self.scale / zoom * math.cos(self.angle), self.scale / zoom * math.sin(self.angle)
        flip = -1 if mirrored else 1
        x, y = (shape[1] * zoom - 1) / 2, (shape[0] * zoom - 1) / 2
        return np.array(
            [
                [flip * cos, -sin, self.x - flip * cos * x + sin * y],
                [flip * sin, cos, self.y - flip * sin * x - cos * y],
            ]
        )

    def cut(self, picture: Picture, shape: Shape = CLOSE_UP, mirrored: bool = False) -> Picture:
        """Return this framing's close-up of a picture, with `shape` pixels, and `mirrored` if asked.

        Pixels are averaged where the picture shrinks. Past the picture's edge, the edge is repeated.
        """
        zoom = min(max(round(self.scale), 1), 4)
        size = zoom * shape[1], zoom * shape[0]
        view = sample(picture, self.to_frame(shape, zoom, mirrored), size)
        return view if zoom == 1 else cv2.resize(view, shape[::-1], interpolation=cv2.INTER_AREA)

    def moved(self, step: Picture) -> "Framing":
        """The framing after a `step` as the outliner gives it: x, y, scale and angle, in `STEP_UNITS`."""
        right, down, grow, turn = (step * STEP_UNITS).tolist()
        cos, sin = self.scale * math.cos(self.angle), self.scale * math.sin(self.angle)
        x, y = self.x + cos * right - sin * down, self.y + sin * right + cos * down
        return Framing(x, y, self.scale * math.exp(grow), self.angle + turn)

    def step_to(self, other: "Framing") -> Picture:
        """Return the step with which `moved` would turn this framing into `other`."""
        right, down = cv2.invertAffineTransform(self.to_frame((1, 1))) @ (other.x, other.y, 1)
        step = right, down, np.log(other.scale / self.scale), other.angle - self.angle
        return np.asarray(step / STEP_UNITS)


STEP_UNITS = np.array([8, 8, 0.15, 0.2])


class Facts:
    """The positions of the numbers in the outliner's output `facts`, which describes a whole close-up."""

    FACE = 0  # the log-odds that an upright face lies in the middle
    SEEN = slice(1, 4)  # the log-odds that each point is seen
    STEP = slice(4, 8)  # to a better framing
    POSE = slice(8, 10)  # yaw and pitch
    TURNED = slice(10, 13)  # the log-odds of a face that is turned clockwise by one, two or three quarters
    COUNT = 13


def sample(picture: Picture, to_picture: Picture, size: Shape) -> Picture:
    """Resample a picture to `size`, which is (width, height). Past the picture's edge, the edge is repeated.

    `to_picture` is the affine map from the result's pixels to the picture's.
    """
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(picture, to_picture, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


class Level(NamedTuple):
    """Where one size of a frame lies on the mosaic, the picture that `pyramid` makes for the finder."""

    top: int
    left: int
    rows: int
    columns: int

    @property
    def area(self) -> tuple[slice, slice]:
        return np.s_[self.top : self.top + self.rows, self.left : self.left + self.columns]

    @property
    def cells(self) -> tuple[slice, slice]:
        """This level's rows and columns in the finder's output, which has a cell every `STRIDE` pixels."""
        rows, columns = (slice(part.start // STRIDE, -(-part.stop // STRIDE)) for part in self.area)
        return rows, columns


def pyramid(picture: Picture) -> tuple[Picture, tuple[Level, ...]]:
    """Lay a picture out at its own size, a half, a quarter and so on, for one pass of the finder.

    Returns the mosaic that holds all sizes, standardised, and where each size lies on the mosaic.
    """
    shape, levels = _lay_out(*picture.shape)
    mosaic = np.zeros(shape, np.float32)
    view = standardise(picture)
    for level in levels:
        if view.shape != (level.rows, level.columns):
            view = cv2.resize(view, (level.columns, level.rows), interpolation=cv2.INTER_AREA)
        mosaic[level.area] = view
    return mosaic, levels


@lru_cache(maxsize=64)
def _lay_out(rows: int, columns: int) -> tuple[Shape, tuple[Level, ...]]:
    """The shape of the mosaic for a picture of this size, and the mosaic's levels."""
    levels = [Level(0, 0, rows, columns)]
    wide = columns >= rows
    # The smaller levels line up along the first one's shorter side.
    top, left = (0, _beyond(columns)) if wide else (_beyond(rows), 0)
    while min(levels[-1][2:]) >= 2 * _SMALLEST_LEVEL:
        level = Level(top, left, levels[-1].rows // 2, levels[-1].columns // 2)
        if len(levels) == 2:  # from the third on, they lie side by side
            wide = not wide
        levels.append(level)
        top, left = (top + _beyond(level.rows), left) if wide else (top, left + _beyond(level.columns))
    ends = np.max([(level.top + level.rows, level.left + level.columns) for level in levels], axis=0)
    return tuple((-(-ends // 16) * 16).tolist()), tuple(levels)


def _beyond(length: int) -> int:
    return -(-length // STRIDE) * STRIDE + _GAP


def standardise_close_up(view: Picture) -> Picture:
    """`standardise` a close-up, after capping the values that are far hotter than its middle.

    The cap keeps a hot thing beside the face, such as a mug, from setting the scale.
    """
    coldest, warmest = cv2.minMaxLoc(view)[0], cv2.minMaxLoc(view[_MIDDLE])[1]
    return standardise(cv2.threshold(view, warmest + 0.25 * (warmest - coldest), 0, cv2.THRESH_TRUNC)[1])


def standardise(view: Picture) -> Picture:
    """Return a picture less its mean and divided by about its SD, to remove the camera's gain and offset.

    A constant is added to the SD, so that an empty room's noise is not blown up into shapes.
    """
    mean, deviation = (value.item() for value in cv2.meanStdDev(view))
    standard = view.astype(np.float32)
    standard -= mean
    standard /= deviation + 4
    return standard
