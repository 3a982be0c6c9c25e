"""`pretrained`: two small networks that have learnt from phantoms, and so need no labels.

The finder looks for faces of any size in the whole frame, after Zhou, Wang and Krähenbühl, "Objects as
Points" (2019). The outliner then sees each in an upright close-up of fixed size.
"""

import zlib

import cv2
import numpy as np

from thermoseg.segmentation.method import Arrays, Frame, Method, Segmented, Step
from thermoseg.segmentation.pretrained.inference import find_faces, proposals
from thermoseg.segmentation.pretrained.sessions import shipped
from thermoseg.segmentation.pretrained.views import CLOSE_UP
from thermoseg.settings import Settings


class Pretrained(Settings):
    """It has no parameters."""


def segment(frame: Frame, params: Settings, model: Arrays | None, steps: list[Step] | None) -> Segmented:
    """The mask of every face in the frame. `model` replaces any of the shipped networks."""
    networks = shipped() | (model or {})
    faces = find_faces(frame, networks)
    mask = np.zeros(frame.shape, bool)
    for face in faces:
        mask[face.area] |= face.mask
    areas = [np.count_nonzero(face.mask) for face in faces]
    confidence = float(np.average([face.confidence for face in faces], weights=areas)) if faces else 0.0
    result = Segmented(mask, confidence, tuple(faces))
    if steps is not None:
        steps += _steps(frame, networks, result)
    return result


def _steps(frame: Frame, networks: Arrays, result: Segmented) -> list[Step]:
    windows = np.zeros(frame.shape, np.uint8)
    corners = np.array([(0, 0, 1), (CLOSE_UP[1], 0, 1), (CLOSE_UP[1], CLOSE_UP[0], 1), (0, CLOSE_UP[0], 1)])
    for window, _ in proposals(frame, networks["finder"]):
        cv2.fillConvexPoly(windows, (corners @ window.to_frame().T).astype(np.int32), (1,))
    steps = [Step("Where a face may be", frame, windows > 0)]
    if result.faces:
        largest = result.faces[0]
        regions = np.any(list(largest.regions().values()), axis=0)
        steps += [
            Step("Close-up of the largest face", largest.window.cut(frame)),
            Step("Forehead, nose, cheeks and eye corners", frame[largest.area], regions),
        ]
    return [*steps, Step("Face", frame, result.mask)]


_WEIGHTS = zlib.crc32(
    np.concatenate(list(shipped().values())).data
)  # so that other weights never serve stored masks
METHOD = Method("pretrained", f"2-{_WEIGHTS:08x}", Pretrained, segment, finds_faces=True)
