"""Cuts out the pictures that verification works on. Crespo et al. (2012) cut by hand; here a mask decides."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from thermoseg.recognition.options import CropKind
from thermoseg.recognition.skin import NO_POINTS, Points, aligned_skin
from thermoseg.segmentation.method import Frame, Mask

FaceCrop = NDArray[np.uint8]  # the picture of a face that verification compares, with a background of 0

# As shares of the mask's bounding box: top, bottom, left, right.
FACE_BOX = (0.2, 0.9, 0.15, 0.85)
HEAD_BOX = (-0.5, 1.0, -0.35, 1.35)
_SILHOUETTE = 0.25  # the head is warmer than this share of the way from the background to the face
_FAINT = 0.25  # of a ready crop's peak
_HALO_SPAN = 37  # one of JPEG's 16-pixel blocks each way, beyond what the erosion took


def crop(frame: NDArray[Any], mask: Mask | None, kind: CropKind, points: Points = NO_POINTS) -> FaceCrop:
    """Cut from a frame the picture that verification compares.

    By `kind`, that is the head, the aligned skin, the face's inner box, or the whole frame ("precropped"),
    which alone needs no `mask`. The landmarks in `points` serve to align the skin. The picture has size 0 if
    the mask is empty. The frame is on the working scale, except that a precropped frame is best given in its
    own values.
    """
    if kind == "precropped":
        return _without_halo(frame) if frame.dtype == np.uint8 else _stretch_foreground(frame)
    if mask is None:
        raise ValueError(f"the {kind} crop needs a mask")
    if not mask.any():
        return frame[:0, :0]
    if kind == "skin":
        return aligned_skin(frame, mask, points)
    if kind == "box":
        return frame[box_of(mask, FACE_BOX)]
    box = box_of(mask, HEAD_BOX)
    background = np.percentile(frame[: box[0].stop], 10)
    level = background + _SILHOUETTE * (np.median(frame[mask]) - background)
    return cut_out(frame[box], _silhouette(frame[box] > level, mask[box]))


def one_face(faces: Mask, box: tuple[int, ...]) -> Mask:
    """From a mask of several faces, the one whose box has this left, top, width and height.

    A neighbour that reaches into the box is left out, unless the two touch. The result is a mask of the same
    shape as `faces`.
    """
    left, top, width, height = box
    inside = np.s_[top : top + height, left : left + width]
    count, pieces = cv2.connectedComponents(faces.astype(np.uint8))
    within, whole = (np.bincount(pieces[part][faces[part]], minlength=count) for part in (inside, np.s_[:]))
    own = (2 * within > whole) | (within == within.max())
    face = np.zeros_like(faces)
    face[inside] = faces[inside] & own[pieces[inside]]
    return face


def cut_out(frame: Frame, mask: Mask) -> FaceCrop:
    """The masked frame, inside the mask's bounding box."""
    box = box_of(mask)
    return frame[box] * mask[box]


def filled(mask: Mask) -> Mask:
    """The mask with its holes filled."""
    outside = np.pad(mask, 1).astype(np.uint8)
    cv2.floodFill(outside, None, (0, 0), (2,))
    return np.asarray(outside[1:-1, 1:-1] != 2)


def _without_halo(picture: FaceCrop) -> FaceCrop:
    """The picture without the faint ringing that JPEG leaves in an empty background around a face."""
    void = cv2.erode((picture == 0).view(np.uint8), np.ones((5, 5), np.uint8))
    near = cv2.dilate(void, np.ones((_HALO_SPAN, _HALO_SPAN), np.uint8)) > 0
    return picture * ~(near & (picture < _FAINT * np.percentile(picture, 99)))


def _stretch_foreground(values: NDArray[Any]) -> FaceCrop:
    """Scale a precropped frame to 1..255 by the face alone, and leave the background 0.

    Scaled together with a background of 0, a face in kelvin would span five grey levels.
    """
    picture = np.zeros(values.shape, np.uint8)
    inside = np.isfinite(values)
    if inside.any():
        inside &= (values > values[inside].min()) & (values != 0)  # a dead pixel may lie below the background
    if inside.any():
        low, high = np.percentile(values[inside], [0.1, 99.9])
        picture[inside] = np.interp(values[inside], [low, high], [1, 255]).round()
    return picture


def _silhouette(warm: Mask, face: Mask) -> Mask:
    """Return the head's mask: the connected region of `warm` and `face` pixels that holds most of `face`.

    Its holes are filled.
    """
    _, parts = cv2.connectedComponents((warm | face).astype(np.uint8))
    return filled(parts == np.bincount(parts[face]).argmax())


def box_of(mask: Mask, shares: tuple[float, ...] = (0, 1, 0, 1)) -> tuple[slice, slice]:
    """Return the rows and columns of a mask's bounding box, or of a box that is placed relative to it.

    `shares` gives the top, bottom, left and right edges, as shares of the bounding box's height and width
    from its top left corner. Shares below 0 or above 1 reach outside the bounding box.
    """
    left, top, width, height = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
    edges = [max(round(top + share * height), 0) for share in shares[:2]]
    edges += [max(round(left + share * width), 0) for share in shares[2:]]
    return slice(*edges[:2]), slice(*edges[2:])
