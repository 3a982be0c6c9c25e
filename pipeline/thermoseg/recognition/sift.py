"""SIFT features of a thermal face.

Skin varies by a few grey levels, so plain SIFT finds little but the outline. The defaults therefore bring
each picture to one size and an even local contrast first, and use upright RootSIFT descriptors
(Arandjelovic and Zisserman, 2012). Aligned skin is described on a grid, since the few keypoints that it has
change from one sitting to the next.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from thermoseg.recognition import skin
from thermoseg.recognition.crops import FaceCrop, cut_out
from thermoseg.recognition.options import CropKind, Sift
from thermoseg.segmentation.method import Mask

VERSION = "3"  # change it whenever crops or features may change: stored descriptors are keyed by it
_SMALLEST = 8  # pixels across
_GREYS_PER_DEVIATION = 40
_GRID_KEYPOINT = 1 / 32  # of the face's size; its descriptor then spans a fifth of the face
_NOISE_FLOOR = 0.5  # of the median local contrast: less is not amplified further


class Features(NamedTuple):
    """The SIFT features of one picture."""

    descriptors: NDArray[np.uint8]  # (n, 128)
    keypoints: NDArray[np.float32]  # (n, 4): x, y and size in units of the face's size; angle in radians


NO_FEATURES = Features(np.empty((0, 128), np.uint8), np.empty((0, 4), np.float32))


def describe(picture: FaceCrop, sift: Sift, kind: CropKind = "precropped") -> Features:
    """The SIFT features of a crop whose background is 0. An empty or flat crop has no features.

    A crop of the `kind` "skin" is described on a grid, and any other at the keypoints that SIFT detects.
    """
    inside = picture > 0
    area = np.count_nonzero(inside)
    if area < _SMALLEST**2 or min(picture.shape) < _SMALLEST or not np.ptp(picture[inside]):
        return NO_FEATURES
    detector = cv2.SIFT.create(0, sift.layers, sift.contrast_threshold, 10, sift.sigma, cv2.CV_32F, True)
    if kind == "skin":
        face_size: float = sift.size or skin.SIZE
        picture = _normalise(picture, face_size / skin.SIZE, sift.local_contrast)
        found = _on_a_grid(inside, face_size / skin.SIZE, sift.max_keypoints)
    else:
        face_size = sift.size or area**0.5
        if sift.size or sift.local_contrast:
            picture = _normalise(cut_out(picture, inside), face_size / area**0.5, sift.local_contrast)
        found = _strongest_first(detector.detect(picture), sift.upright)
    if not found:
        return NO_FEATURES
    kept, computed = detector.compute(picture, found[: sift.max_keypoints])
    values = np.asarray(computed, np.float32)
    if sift.root:
        values = 512 * np.sqrt(values / np.maximum(values.sum(axis=1, keepdims=True), 1))
    keypoints = np.array([(*point.pt, point.size, point.angle) for point in kept])
    keypoints *= [1 / face_size] * 3 + [np.pi / 180]
    return Features(values.round().clip(0, 255).astype(np.uint8), keypoints.astype(np.float32))


def _strongest_first(detected: Sequence[cv2.KeyPoint], upright: bool) -> list[cv2.KeyPoint]:
    """The keypoints by falling response. With `upright`, one is kept for each place, at angle 0."""
    found = sorted(detected, key=lambda point: (-point.response, point.pt, point.angle))
    if upright:
        found = list({(point.pt, point.size): point for point in found}.values())
        for point in found:
            point.angle = 0
    return found


def _on_a_grid(inside: Mask, zoom: float, count: int) -> list[cv2.KeyPoint]:
    """Return keypoints on a grid over the mask `inside` of an upright face, whose middle is the nose tip.

    The grid passes through that middle, and is spaced so that about `count` points would fill the whole face.
    The keypoints' places and sizes are for the picture after it is resized by `zoom`.
    """
    step = skin.SIZE / count**0.5
    rows, columns = (np.arange(side // 2 % step, side - 1, step).round().astype(int) for side in inside.shape)
    size = _GRID_KEYPOINT * skin.SIZE * zoom
    return [cv2.KeyPoint(x * zoom, y * zoom, size, 0) for y in rows for x in columns if inside[y, x]]


def _normalise(picture: FaceCrop, zoom: float, sigma: float | None) -> FaceCrop:
    """Resize the picture by `zoom` and, given `sigma`, even out the local contrast within the face."""
    zoom = min(zoom, 2048 / max(picture.shape))  # a few scattered pixels have a small area and a large box
    size = [max(round(side * zoom), 1) for side in picture.shape[::-1]]
    resampling = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    grey, cover = (
        cv2.resize(each.astype(np.float32), size, interpolation=resampling) for each in (picture, picture > 0)
    )
    inside = (cover > 0.5).astype(np.float32)
    grey = inside * grey / np.maximum(cover, 0.5)
    if sigma and inside.any():
        support = cv2.GaussianBlur(inside, (0, 0), sigma) + 1e-6
        detail = inside * (grey - cv2.GaussianBlur(grey, (0, 0), sigma) / support)
        spread = np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), sigma) / support)
        floor = _NOISE_FLOOR * np.median(spread[inside > 0]) + 0.1
        grey = 128 + _GREYS_PER_DEVIATION * detail / np.hypot(spread, floor)
    return np.asarray(grey.round().clip(0, 255), np.uint8)
