"""A face as the outliner network has seen it, and how its mask and points are mapped into the frame.

A close-up is a small upright picture of one face, and its framing says where it lies in the frame. A look is
the network's answer for one close-up. It holds maps, which are pictures with a value for each place in the
close-up. Each face is made of two looks.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import ceil, degrees, floor, remainder

import cv2
import numpy as np

from thermoseg.segmentation.method import Area, Mask, Point
from thermoseg.segmentation.pretrained.looks import Look, reframed
from thermoseg.segmentation.pretrained.views import (
    CLOSE_UP,
    FACE_WIDTH,
    PLACE_UNIT,
    POSE_UNIT,
    Facts,
    Framing,
    Picture,
    Shape,
)
from thermoseg.segmentation.standard_face import POINTS

FIRST_SHARE = 0.4  # of the first look, in what is said of a face
_SURELY_NOT = -20.0  # as log-odds
_PROFILE = 2.5  # between the eye corners, in the pixels of a point's map; face on, it is about 7


@dataclass
class Face:
    """A `FoundFace` that is made of two looks. All but its mask is mapped to the frame only on demand."""

    first: Look
    second: Look  # which is the better framed
    area: Area
    mask: Mask
    odds: float  # the log-odds that it is a face
    confidence: float

    @property
    def framing(self) -> Framing:
        return self.second.framing

    @property
    def width(self) -> float:
        return self.framing.scale * FACE_WIDTH

    @property
    def box(self) -> tuple[int, int, int, int]:
        left, top, width, height = cv2.boundingRect(self.mask.view(np.uint8))
        return left + self.area[1].start, top + self.area[0].start, width, height

    @property
    def pose(self) -> tuple[float, float, float]:
        yaw, pitch = (POSE_UNIT * (self.first.facts + self.second.facts)[Facts.POSE] / 2).tolist()
        roll = (self.first.better_framing.angle + self.second.better_framing.angle) / 2
        return yaw, pitch, remainder(degrees(roll), 360)

    @cached_property
    def points(self) -> dict[str, Point | None]:
        to_frame = self.framing.to_frame(zoom=0.5)
        peaks = [
            _peak(self._blend(*maps)) for maps in zip(self.first.points, self.second.points, strict=True)
        ]
        visible = self.second.facts[Facts.SEEN] > 0
        nose, left, right = (x for x, _ in peaks)
        if right - left < _PROFILE:  # the corner on the nose's side lies behind the other
            visible[1 if nose < left else 2] = False
        points: dict[str, Point | None] = {}
        for name, peak, seen in zip(POINTS, peaks, visible, strict=True):
            x, y = (to_frame @ (*peak, 1)).tolist()
            rows, columns = self.area
            inside = columns.start <= round(x) < columns.stop and rows.start <= round(y) < rows.stop
            points[name] = (x, y) if seen and inside else None
        return points

    def places(self, step: int = 1) -> Picture:
        first, second = (cv2.merge(list(look.places)) for look in (self.first, self.second))
        return pasted(PLACE_UNIT * self._blend(first, second), self.framing, self.area, step, outside=None)

    def _blend(self, first: Picture, second: Picture) -> Picture:
        return blended(reframed(first, self.first.framing, self.framing), second)


def blended(first: Picture, second: Picture) -> Picture:
    """Return the weighted mean of a map from a face's first look and the same map from its second.

    Both maps must be in the same framing.
    """
    return cv2.addWeighted(first, FIRST_SHARE, second, 1 - FIRST_SHARE, 0)


def mask_in_frame(logits: Picture, framing: Framing, shape: Shape) -> tuple[Area, Mask]:
    """Map a face's mask from a close-up to a frame of `shape`, and return its area and its mask there.

    `logits` has the log-odds of face for each pixel of the close-up at `framing`. The area is the frame's
    rows and columns round the face.
    """
    x, y, width, height = cv2.boundingRect((logits > 0).view(np.uint8))
    corners = list(product((x - 1, x + width), (y - 1, y + height)))
    columns, rows = (
        [per_x * across + per_y * down + start for across, down in corners]
        for per_x, per_y, start in framing.to_frame().tolist()
    )
    area = _span(rows, shape[0]), _span(columns, shape[1])
    if any(part.start == part.stop for part in area):
        return area, np.zeros((0, 0), bool)
    return area, pasted(logits, framing, area) > 0


def _span(places: list[float], size: int) -> slice:
    start, stop = (min(max(end, 0), size) for end in (floor(min(places)), ceil(max(places)) + 1))
    return slice(start, stop)


def pasted(
    plane: Picture, framing: Framing, area: Area, step: int = 1, outside: float | None = _SURELY_NOT
) -> Picture:
    """Resample `plane`, a map of the close-up at `framing`, to every `step`th pixel of a frame's `area`.

    The map may have any size. Beyond the close-up the result is `outside` or, if that is None, repeats the
    map's edge.
    """
    rows, columns = area
    to_area = framing.to_frame(zoom=len(plane) / CLOSE_UP[0])
    to_area[:, 2] -= columns.start, rows.start
    size = len(range(columns.start, columns.stop, step)), len(range(rows.start, rows.stop, step))
    border = cv2.BORDER_REPLICATE if outside is None else cv2.BORDER_CONSTANT
    return cv2.warpAffine(plane, to_area / step, size, borderMode=border, borderValue=(outside or 0,) * 4)


def _peak(logits: Picture) -> Point:
    """Return the (x, y) of a map's peak, finer than a pixel: the centre of mass of the chances round it."""
    _, highest, _, (x, y) = cv2.minMaxLoc(logits)
    left, top = max(x - 3, 0), max(y - 3, 0)
    moments = cv2.moments(np.exp(logits[top : y + 4, left : x + 4] - np.float32(highest)))
    return left + moments["m10"] / moments["m00"], top + moments["m01"] / moments["m00"]
