"""What the networks say of one face, and how it maps to the frame."""

from typing import NamedTuple

import cv2
import numpy as np

from thermoseg.segmentation.method import Mask
from thermoseg.segmentation.pretrained.views import CLOSE_UP, Picture, Shape, Window

REGIONS = ("forehead", "nose", "cheeks", "canthus")
POINTS = ("nose_tip", "canthus_a", "canthus_b")  # a is the eye corner on the left of an upright close-up

Area = tuple[slice, slice]
_SURELY_NOT = -20.0  # as log-odds
_PROFILE = 2.5  # between the eye corners, in the pixels of `parts`; face on, it is about 7


class Face(NamedTuple):
    window: Window
    area: Area  # the part of the frame that holds it
    mask: Mask  # within `area`
    odds: float  # the log-odds that it is a face
    confidence: float  # the IoU that its mask is expected to have
    parts: Picture  # the close-up's log-odds of each region and point, mapped to the frame only on demand
    seen: Picture  # for each point, the log-odds that it is not hidden

    @property
    def box(self) -> tuple[int, int, int, int]:
        """The left, top, width and height of the mask, in the frame."""
        left, top, width, height = cv2.boundingRect(self.mask.view(np.uint8))
        return left + self.area[1].start, top + self.area[0].start, width, height

    def regions(self, step: int = 1) -> dict[str, Mask]:
        """The visible part of each region, at every `step`th pixel of `area`. A hidden region is empty."""
        mask = self.mask[::step, ::step]
        # As the channels of one picture, which is warped in half the time of four.
        maps = pasted(cv2.merge(list(self.parts[: len(REGIONS)])), self.window, self.area, step) > 0
        return {
            name: inside.view(bool) & mask
            for name, inside in zip(REGIONS, cv2.split(maps.view(np.uint8)), strict=True)
        }

    def points(self) -> dict[str, tuple[float, float] | None]:
        """Each point's x and y in the frame, or None where it is hidden."""
        to_frame = self.window.to_frame(zoom=0.5)
        peaks, visible = [_peak(logits) for logits in self.parts[len(REGIONS) :]], self.seen > 0
        nose, left, right = (x for x, _ in peaks)
        if right - left < _PROFILE:  # the corner on the nose's side lies behind the other
            visible[1 if nose < left else 2] = False
        points: dict[str, tuple[float, float] | None] = {}
        for name, peak, seen in zip(POINTS, peaks, visible, strict=True):
            x, y = (to_frame @ (*peak, 1)).tolist()
            rows, columns = self.area
            inside = columns.start <= round(x) < columns.stop and rows.start <= round(y) < rows.stop
            points[name] = (x, y) if seen and inside else None
        return points


def area_of(window: Window, logits: Picture, shape: Shape) -> Area:
    """The part of a frame of `shape` that holds all that `logits` call face."""
    x, y, width, height = cv2.boundingRect((logits > 0).view(np.uint8))
    corners = [(across, down, 1) for across in (x - 1, x + width) for down in (y - 1, y + height)]
    in_frame = np.array(corners) @ window.to_frame().T
    left, top = np.clip(np.floor(in_frame.min(axis=0)), 0, shape[::-1]).astype(int).tolist()
    right, bottom = np.clip(np.ceil(in_frame.max(axis=0)) + 1, 0, shape[::-1]).astype(int).tolist()
    return np.s_[top:bottom, left:right]


def pasted(logits: Picture, window: Window, area: Area, step: int = 1) -> Picture:
    """A close-up's log-odds, at whatever size they have, on the pixels of a part of the frame."""
    rows, columns = area
    to_area = window.to_frame(zoom=len(logits) / CLOSE_UP[0])
    to_area[:, 2] -= columns.start, rows.start
    size = len(range(columns.start, columns.stop, step)), len(range(rows.start, rows.stop, step))
    return cv2.warpAffine(logits, to_area / step, size, borderValue=(_SURELY_NOT,) * 4)


def _peak(logits: Picture) -> tuple[float, float]:
    """The centre of mass of the chances round their highest."""
    _, highest, _, (x, y) = cv2.minMaxLoc(logits)
    left, top = max(x - 3, 0), max(y - 3, 0)
    moments = cv2.moments(np.exp(logits[top : y + 4, left : x + 4] - np.float32(highest)))
    return left + moments["m10"] / moments["m00"], top + moments["m01"] / moments["m00"]
