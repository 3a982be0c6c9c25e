"""Draw the regions and points of the faces that `pretrained` finds on a picture of a frame."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from thermoseg.segmentation.method import Frame
from thermoseg.segmentation.pretrained.faces import Face
from thermoseg.segmentation.pretrained.inference import find_faces
from thermoseg.segmentation.pretrained.sessions import shipped
from thermoseg.segmentation.pretrained.views import CLOSE_UP
from thermoseg.segmentation.standard_face import atlas_with

COLOURS = {
    "forehead": (213, 94, 0),
    "nose": (0, 114, 178),
    "cheeks": (0, 158, 115),
    "canthus": (204, 121, 167),
}
POINT, TEXT = (255, 40, 40), (255, 255, 255)


def with_regions(picture: NDArray[Any], frame: Frame, labels: Sequence[str]) -> None:
    """Draw the faces that `pretrained` finds in `frame` on its RGB `picture`, in place.

    `labels` are written above the faces, the first above the largest.
    """
    faces = find_faces(frame, shipped())  # again, since only the regions' values are stored
    for face in faces:
        _draw(picture, face)
    size = max(0.3, min(frame.shape) / 600)
    for face, label in zip(faces, labels, strict=False):
        left, top, _, _ = face.box
        for colour, width in (((0, 0, 0), 3), (TEXT, 1)):
            place = left, max(top - 4, round(28 * size))
            cv2.putText(picture, label, place, cv2.FONT_HERSHEY_SIMPLEX, size, colour, width, cv2.LINE_AA)


def close_up(frame: Frame, side: int) -> NDArray[Any]:
    """Return an RGB picture, `side` pixels square, of a frame's largest face with its regions drawn.

    A frame without a face is shown whole.
    """
    picture, faces = np.dstack([frame] * 3), find_faces(frame, shipped())
    if not faces:
        return cv2.resize(picture, (side, side))
    _draw(picture, faces[0], points=False)
    framing = faces[0].framing
    return framing._replace(scale=framing.scale * CLOSE_UP[0] / side, angle=0).cut(picture, (side, side))


def _draw(picture: NDArray[Any], face: Face, points: bool = True) -> None:
    part = picture[face.area]
    regions = atlas_with().masks_on(face)
    for name, colour in COLOURS.items():
        part[regions[name]] = 0.35 * part[regions[name]] + 0.65 * np.array(colour)
    radius = max(1, round(0.7 * face.framing.scale))
    for x, y in filter(None, face.points.values() if points else ()):
        cv2.circle(picture, (round(x), round(y)), radius, POINT, cv2.FILLED)
