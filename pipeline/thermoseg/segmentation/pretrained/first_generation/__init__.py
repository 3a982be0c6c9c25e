"""The networks of thermoseg 0.2, and how that release applied them. None of this may change.

A gallery that 0.2 saved needs probes that are cut out in the same way as its own faces, and the `unet` models
of 0.2 are tuned copies of these networks. The networks give no places on the standard face, and no yaw or
pitch. The current networks began their training from these weights.
"""

import cv2
import numpy as np

from thermoseg.array_types import Bytes
from thermoseg.segmentation.method import Arrays, Frame
from thermoseg.segmentation.pretrained.faces import Face
from thermoseg.segmentation.pretrained.inference import chance, distinct_faces, expected_iou, face_from
from thermoseg.segmentation.pretrained.looks import Look
from thermoseg.segmentation.pretrained.proposals import propose_framings
from thermoseg.segmentation.pretrained.sessions import predict, shipped
from thermoseg.segmentation.pretrained.views import Facts, Framing, standardise

LEAST_ODDS = -1.5  # of the finder, for the outliner to have a look
HOPELESS_ODDS, SURE_ODDS = -2.0, 2.5  # of both networks together: after the first look, and after the second
MOST_STEPS = 4  # towards a face that the finder has framed badly
SURE_IOU = 0.88  # of a look whose framing need not be exact
SETTLED = 0.4  # after any other look, only a step so small is the last
PRIOR_ODDS = 2.0  # most close-ups in training showed a face, which the outliner's log-odds must not count on
HALO = 0.25  # of the peak: JPEG rings into a black background, but less than this
_NO_PLACES = (np.full((28, 24), np.nan, np.float32),) * 2


def networks() -> Arrays:
    return shipped(__name__)


def find_faces(frame: Frame, model: Arrays) -> list[Face]:
    """Every face in the frame, the largest first. No two share a pixel."""
    proposed = propose_framings(frame, model["finder"], LEAST_ODDS)
    faces = distinct_faces((_outline(frame, framing, odds, model) for framing, odds in proposed), frame.shape)
    return faces or _cut_out_face(frame, model)


def _cut_out_face(frame: Frame, model: Arrays) -> list[Face]:
    """Return the face in a frame whose rim is black, as a list of one or none.

    The finder network, which searches whole frames, misses faces that lie on black without a body. So the
    largest warm shape goes straight to the outliner network, which judges and masks one face.
    """
    rim = np.concatenate([frame[0], frame[-1], frame[:, 0], frame[:, -1]])
    if np.median(rim) > 0:
        return []
    warm = (frame > HALO * frame.max()).view(np.uint8)
    outlines, _ = cv2.findContours(warm, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not outlines:
        return []
    framing = Framing.around(*cv2.boundingRect(max(outlines, key=cv2.contourArea)))
    face = _outline(frame, framing, 0.0, model)
    return [face] if face else []


def _outline(frame: Frame, framing: Framing, odds: float, model: Arrays) -> Face | None:
    for _ in range(MOST_STEPS):
        first = _look(frame, framing, model["outliner"], mirrored=False)
        if odds + first.odds - PRIOR_ODDS < HOPELESS_ODDS:
            return None
        framing = first.better_framing
        is_sure = expected_iou(chance(first.face), first.face > 0) > SURE_IOU
        if np.abs(first.facts[Facts.STEP]).max() < (1 if is_sure else SETTLED):
            break
    second = _look(frame, framing, model.get("second_outliner", model["outliner"]), mirrored=True)
    odds += (first.odds + second.odds) / 2 - PRIOR_ODDS
    return face_from(first, second, odds, frame.shape) if odds >= SURE_ODDS else None


def _look(frame: Frame, framing: Framing, outliner: Bytes, mirrored: bool) -> Look:
    (face,), parts, known = predict(outliner, standardise(framing.cut(frame, mirrored=mirrored)))
    facts = np.full(Facts.COUNT, np.nan, np.float32)
    facts[: known.size] = known.ravel()
    look = Look(framing, face, tuple(parts[-3:]), _NO_PLACES, facts)  # the first parts are regions
    return look.unmirrored() if mirrored else look
