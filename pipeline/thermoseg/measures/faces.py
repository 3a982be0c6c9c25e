"""Where a face is and how warm, in the frame's own values.

The values are stored with `pretrained`'s masks: change its version whenever they may come out differently.
"""

from math import isfinite, nan
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from thermoseg.segmentation.pretrained.faces import POINTS, REGIONS, Face
from thermoseg.segmentation.pretrained.views import FACE_WIDTH

PLACES = ("face", "x", "y", "width", "height", "area")
COORDINATES = tuple(f"{point}_{axis}" for point in POINTS for axis in "xy")
VALUES = ("mean", "median", "sd", "max", *REGIONS)
COLUMNS = (*PLACES, "confidence", *COORDINATES, *VALUES)

SAMPLES = 72  # across a face's width, at least: a face of twice as many pixels is read on a grid
STUCK = 5.0  # a pixel is stuck if it is this many of the face's SDs from the median of its neighbours
MIXED = 0.02  # of the face's width, and at least a pixel: the rim in which skin mixes with its surroundings
# A region is hidden if less of it is seen than this share of the face's width squared.
LEAST_SEEN = {"forehead": 0.02, "nose": 0.005, "cheeks": 0.012, "canthus": 0.003}

Values = NDArray[Any]


def measure_faces(values: Values, faces: tuple[Face, ...]) -> NDArray[np.float64]:
    """A row of `COLUMNS` for each face of a frame. What is hidden is NaN."""
    rows = np.empty((len(faces), len(COLUMNS)))
    for number, face in enumerate(faces):
        points = face.points()
        coordinates = [axis for point in points.values() for axis in point or (nan, nan)]
        warmth = _warmth(values, face)
        if points["nose_tip"] is None:
            warmth["nose"] = nan
        if points["canthus_a"] is None and points["canthus_b"] is None:
            warmth["canthus"] = nan
        place: list[float] = [number, *face.box, int(np.count_nonzero(face.mask))]
        rows[number] = *place, face.confidence, *coordinates, *(warmth.get(name, nan) for name in VALUES)
    return rows


def _warmth(values: Values, face: Face) -> dict[str, float]:
    step = max(1, int(face.window.scale * FACE_WIDTH / SAMPLES))
    width = face.window.scale * FACE_WIDTH / step
    patch = values[face.area][::step, ::step].astype(np.float32)
    skin = np.ascontiguousarray(face.mask[::step, ::step]).view(np.uint8)
    sound = _sound(patch, skin)
    if not cv2.countNonZero(sound):
        return {}
    under = patch[sound > 0]
    under.sort()
    mean, sd = (each.item() for each in cv2.meanStdDev(patch, mask=sound))
    median = (float(under[len(under) // 2]) + float(under[(len(under) - 1) // 2])) / 2
    warmth = {"mean": mean, "median": median, "sd": sd, "max": float(under[-1])}

    rim = 2 * max(1, round(MIXED * width)) + 1
    pure = cv2.bitwise_and(cv2.erode(skin, np.ones((rim, rim), np.uint8)), sound)
    for name, region in face.regions(step).items():
        seen = cv2.bitwise_and(region.view(np.uint8), pure)
        if cv2.countNonZero(seen) and np.count_nonzero(region) >= LEAST_SEEN[name] * width**2:
            warmth[name] = cv2.mean(patch, seen)[0]
    return warmth


def _sound(patch: Values, skin: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The skin without NaNs and stuck pixels. The NaNs of `patch` are filled in."""
    if not isfinite(cv2.sumElems(patch)[0]):
        finite = np.isfinite(patch)
        skin = skin & finite
        patch[~finite] = np.median(patch[skin > 0]) if skin.any() else 0
    smooth = cv2.medianBlur(patch, 3)
    spread = cv2.meanStdDev(smooth, mask=skin)[1].item()
    return skin & (cv2.absdiff(patch, smooth) <= STUCK * spread)
