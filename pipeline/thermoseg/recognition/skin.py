"""The skin of a face, upright and at one size, with the nose tip in the middle."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from thermoseg.segmentation.method import Frame, Mask
from thermoseg.segmentation.pretrained.views import Framing

Landmark = tuple[float, float] | None  # x and y in the frame; None where hidden or unknown

SIZE = 128  # the face's convex hull covers this many pixels squared, so spectacles do not change the scale
_RIM = 2  # pixels in which skin mixes with hair, spectacles or the room
_MOST_REACH = 4 * SIZE  # from the middle: a mask may be a long, thin line


class Points(NamedTuple):
    nose_tip: Landmark = None
    canthus_a: Landmark = None
    canthus_b: Landmark = None

    @property
    def roll(self) -> float:
        """The face's tilt, clockwise in radians. It is 0 if the face does not show both inner eye corners."""
        if self.canthus_a is None or self.canthus_b is None:
            return 0.0
        across, down = np.subtract(self.canthus_b, self.canthus_a)
        return float(np.arctan2(down, across))


NO_POINTS = Points()


def aligned_skin(frame: Frame, mask: Mask, points: Points) -> NDArray[np.uint8]:
    """Cut out a face's skin, turned upright and scaled to one area, with the nose tip in the middle.

    Without a nose tip, the face's centre takes its place. Skin is at least 1, and all other pixels are 0.
    The picture's shape differs from face to face, and is (0, 0) if the mask's outline encloses no area.
    """
    outlines, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = cv2.convexHull(np.concatenate(outlines))
    moments = cv2.moments(hull)
    if not (area := moments["m00"]):
        return frame[:0, :0]
    x, y = points.nose_tip or (moments["m10"] / area, moments["m01"] / area)
    framing = Framing(x, y, area**0.5 / SIZE, points.roll)
    corners = cv2.transform(hull.astype(np.float64), cv2.invertAffineTransform(framing.to_frame((1, 1))))
    across, down = np.minimum(np.abs(corners).max(axis=(0, 1)) + _RIM, _MOST_REACH).astype(int).tolist()
    shape = 2 * down + 1, 2 * across + 1

    # Padded, or the close-up would repeat a face that the frame's edge cuts off.
    cover = framing._replace(x=x + 1, y=y + 1).cut(np.pad(mask, 1) * np.uint8(255), shape)
    rim = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * _RIM + 1,) * 2)
    inside = cv2.erode(cover, rim) > 127
    return np.asarray(np.maximum(framing.cut(frame, shape), 1) * inside, np.uint8)
