"""Scales a frame, and flags it if it shows no face, a small one or several, or if it is black-hot."""

from typing import NamedTuple

import cv2
import numpy as np

from thermoseg.array_types import Values
from thermoseg.segmentation import scene_kernels as kernels
from thermoseg.segmentation.method import Frame, Window
from thermoseg.segmentation.pretrained.inference import find_faces
from thermoseg.segmentation.pretrained.sessions import shipped
from thermoseg.segmentation.scaling import scale_by_scene, to_grey
from thermoseg.segmentation.steps.scratch_buffers import read_only

THUMBNAIL = 60  # the shorter side on which scenes are judged
WARM_LEVEL = 0.6  # of the way from the background to the peak
MIN_EDGE_TO_NOISE = 4.0
MIN_EDGE_TO_RANGE = 0.15
SHORTEST_OUTLINE = 2  # rows of the thumbnail
SMALL_RADIUS = 0.135  # of the shorter side; a usual face has about 0.2
RIVAL_RADIUS = 0.6  # of the largest blob's radius
DARK_GROUND = 0.35  # of the range; a frame whose rim is darker is white-hot, and needs no closer look
POLARITY_MARGIN = 2.0  # log-odds, by which a face must be likelier in the inverted frame

_SQUARE = np.ones((3, 3), np.uint8)


class Scene(NamedTuple):
    grey: Frame
    no_face: bool
    small_face: bool = False
    several_faces: bool = False
    black_hot: bool = False
    window_note: str = ""  # from `scale_by_scene`


class _Warmth(NamedTuple):
    """A thumbnail, the level above which it is warm, and the step that an edge needs to count."""

    thumbnail: Frame
    warm: float
    step: float

    def has_warm_shape(self) -> bool:
        return kernels.has_sharp_outline(*self, SHORTEST_OUTLINE)


def prepare(values: Values, window: Window | None = None) -> Scene:
    """Bring a frame to the working scale, and say whether it shows no face, a small one or several.

    The result also says whether the frame looks black-hot. A `window` sets the scale of the returned frame,
    but has no part in the flags.
    """
    grey, window_note = scale_by_scene(values)
    thumbnail = _shrink(grey)
    noise = _noise(values, grey)
    warmth = _warmth_of(thumbnail, noise)
    no_face = not warmth.has_warm_shape()
    radii = [] if no_face else _warm_blob_radii(warmth)
    return Scene(
        grey if window is None else to_grey(values, window),
        no_face,
        small_face=bool(radii) and radii[0] < SMALL_RADIUS * min(thumbnail.shape),
        several_faces=len(radii) > 1,
        black_hot=_is_black_hot(grey, thumbnail, noise, no_face),
        window_note=window_note,
    )


def prepare_quickly(values: Values) -> Scene:
    """`prepare` without counting and sizing the faces: `small_face` and `several_faces` are always False."""
    grey = to_grey(values)
    thumbnail = _shrink(grey)
    noise = _noise(values, grey)
    no_face = not _warmth_of(thumbnail, noise).has_warm_shape()
    return Scene(grey, no_face, black_hot=_is_black_hot(grey, thumbnail, noise, no_face))


def _noise(values: Values, grey: Frame) -> float:
    """Estimate the noise of `grey` in grey levels. The result is at least 1.

    If the own `values` are counts, it is also at least the step that one count makes. An edge must lie well
    above the noise, so that an empty scene which is stretched to 0..255 does not pass for a face.
    """
    one_count = 1.0
    if values.dtype != np.uint8 and values.dtype.kind != "f":  # a quiet camera's noise hides between counts
        sample = values[:: max(1, len(values) // 16)]
        one_count = max(1.0, 255 / max(1.0, float(sample.max()) - float(sample.min())))
    return max(1.05 * kernels.median_step(read_only(grey), np.zeros(256, np.int32)), one_count)


def _shrink(grey: Frame) -> Frame:
    factor = max(1, round(min(grey.shape) / THUMBNAIL))
    thumbnail = np.empty((grey.shape[0] // factor, grey.shape[1] // factor), np.uint8)
    kernels.shrink(read_only(grey), factor, np.empty(grey.shape[1], np.int32), thumbnail)
    return thumbnail


def _warmth_of(thumbnail: Frame, noise: float) -> _Warmth:
    background, peak = kernels.background_and_peak(thumbnail, np.zeros(256, np.int32))
    step = max(MIN_EDGE_TO_NOISE * noise, MIN_EDGE_TO_RANGE * (peak - background))
    return _Warmth(thumbnail, background + WARM_LEVEL * (peak - background), step)


def _warm_blob_radii(warmth: _Warmth) -> list[float]:
    """Return the radius of the largest warm blob, and then those of the blobs that may be further faces.

    Such a blob lies wholly to the left or right of the largest, and has at least `RIVAL_RADIUS` of its
    radius. The radii are in the thumbnail's pixels, largest first.
    """
    warm = cv2.morphologyEx((warmth.thumbnail > warmth.warm).view(np.uint8), cv2.MORPH_CLOSE, _SQUARE)
    outlines, _ = cv2.findContours(warm, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    blobs = []
    for outline in sorted(outlines, key=len, reverse=True)[:8]:
        left, _, width, height = cv2.boundingRect(outline)
        # The hull bridges what spectacles cut out. An ellipse of its area and length has this shorter radius.
        area = cv2.contourArea(cv2.convexHull(outline)) + len(outline) / 2
        blobs.append((2 * area / (np.pi * max(width, height)), left, left + width))
    (largest, start, stop), *others = sorted(blobs, reverse=True)
    beside = [radius for radius, left, right in others if right <= start or left >= stop]
    return [largest, *(radius for radius in beside if radius >= RIVAL_RADIUS * largest)]


def _is_black_hot(grey: Frame, thumbnail: Frame, noise: float, no_face: bool) -> bool:
    """Whether a frame seems to show hotter things darker.

    A bright background is not enough, since it may be a street in the sun. The inverted frame must also look
    clearly more like a face than the frame does.
    """
    upper = thumbnail[: len(thumbnail) // 2]
    rim = np.sort(np.concatenate([upper[0], upper[:, 0], upper[:, -1]]))
    darkest, brightest, *_ = cv2.minMaxLoc(thumbnail)
    if rim[len(rim) // 2] <= darkest + DARK_GROUND * (brightest - darkest):
        return False
    if no_face and not _warmth_of(~thumbnail, noise).has_warm_shape():
        return False  # a blank frame has no face in either polarity, and need not cost the networks' time
    inverted = _odds_of_a_face(~grey)
    return inverted > 0 and inverted > _odds_of_a_face(grey) + POLARITY_MARGIN


def _odds_of_a_face(grey: Frame) -> float:
    return max((face.odds for face in find_faces(grey, shipped())), default=0.0)
