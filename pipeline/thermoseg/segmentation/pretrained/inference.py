"""From a frame to its faces: the finder proposes windows, and the outliner looks into each of them twice."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from thermoseg.segmentation.method import Arrays, Frame
from thermoseg.segmentation.pretrained.faces import POINTS, Face, area_of, pasted
from thermoseg.segmentation.pretrained.sessions import predict
from thermoseg.segmentation.pretrained.views import (
    CLOSE_UP,
    FACE_WIDTH,
    STRIDE,
    USUAL_WIDTH,
    Picture,
    Window,
    pyramid,
    sample,
    standardise,
)

FINDER_PIXELS = (120 * 160, 256 * 320)  # the finder sees a frame at half its size, within these bounds
LEAST_ODDS = -1.5  # of the finder, for the outliner to have a look
HOPELESS_ODDS, SURE_ODDS = -2.0, 2.5  # of both networks together: after the first look, and after the second
FIRST_SHARE = 0.4  # of the first look, in what is said of a face
SURE_IOU = 0.88  # of a look whose window need not be exact
SETTLED = 0.4  # after any other look, only a step so small, in `STEP_UNITS`, is the last
MOST_LOOKS = 100
MOST_STEPS = 4  # towards a face that the finder has framed badly
PRIOR_ODDS = 2.0  # most close-ups in training show a face, which the outliner's log-odds must not count on
HALO = 0.25  # of the peak: JPEG rings into a black background, but less than this
_SQUARE = np.ones((3, 3), np.uint8)


def find_faces(frame: Frame, networks: Arrays) -> list[Face]:
    """Every face in the frame, the largest first. No two share a pixel."""
    faces: list[Face] = []
    taken = np.zeros(frame.shape, bool)
    for window, odds in proposals(frame, networks["finder"]):
        face = _outline(frame, window, odds, networks)
        if face is None:
            continue
        own = face.mask & ~taken[face.area]
        if np.count_nonzero(own) > 0.5 * np.count_nonzero(face.mask):  # else it is a face that we have
            taken[face.area] |= own
            faces.append(face._replace(mask=own))
    return sorted(faces, key=lambda face: -np.count_nonzero(face.mask)) or _cut_out_face(frame, networks)


def _cut_out_face(frame: Frame, networks: Arrays) -> list[Face]:
    """The finder misses faces that lie on black without a body, so the outliner alone judges such a shape."""
    rim = np.concatenate([frame[0], frame[-1], frame[:, 0], frame[:, -1]])
    if np.median(rim) > 0:
        return []
    warm = (frame > HALO * frame.max()).view(np.uint8)
    outlines, _ = cv2.findContours(warm, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not outlines:
        return []
    window = Window.around(*cv2.boundingRect(max(outlines, key=cv2.contourArea)))
    face = _outline(frame, window, 0.0, networks)
    return [face] if face else []


def proposals(frame: Frame, finder: Picture) -> list[tuple[Window, float]]:
    """Windows that may hold a face, each with its log-odds, the likeliest first."""
    kept: list[tuple[Window, float]] = []
    for window, odds in sorted(_peaks(frame, finder), key=lambda peak: -peak[1]):
        if not any(_same_face(window, other) for other, _ in kept):
            kept.append((window, odds))
            if len(kept) == MOST_LOOKS:
                break
    return kept


def _peaks(frame: Frame, finder: Picture) -> Iterator[tuple[Window, float]]:
    zoom = min(np.sqrt(np.clip(frame.size / 4, *FINDER_PIXELS) / frame.size), 1)
    size = [max(round(zoom * side), 1) for side in frame.shape[::-1]]
    sheet, levels = pyramid(cv2.resize(frame, size, interpolation=cv2.INTER_AREA))
    (cells,) = predict(finder, sheet)
    for level in levels:
        answers = cells[:, *level.cells]
        odds = answers[0]
        if odds.max() < LEAST_ODDS:
            continue
        down, across = frame.shape[0] / level.rows, frame.shape[1] / level.columns
        for row, column in np.argwhere((odds >= LEAST_ODDS) & (odds == cv2.dilate(odds, _SQUARE))).tolist():
            peak, right, below, width, sine, cosine = answers[:, row, column].tolist()
            x = (column + right + 0.5) * STRIDE * across - 0.5
            y = (row + below + 0.5) * STRIDE * down - 0.5
            scale = USUAL_WIDTH * float(np.exp(width)) * down / FACE_WIDTH
            yield Window(x, y, scale, float(np.arctan2(sine, cosine))), peak


def _same_face(one: Window, other: Window) -> bool:
    smaller, larger = sorted((one.scale, other.scale))
    return larger < 2 * smaller and np.hypot(one.x - other.x, one.y - other.y) < 0.45 * FACE_WIDTH * smaller


def _outline(frame: Frame, window: Window, odds: float, networks: Arrays) -> Face | None:
    """The second look is mirrored and better framed, so its errors differ from the first's."""
    for _ in range(MOST_STEPS):
        framed = window
        (first,), first_parts, facts = predict(networks["outliner"], standardise(framed.cut(frame)))
        first_odds, step = facts.item(0) - PRIOR_ODDS, facts.ravel()[-4:]
        if odds + first_odds < HOPELESS_ODDS:
            return None
        window = framed.moved(step)
        is_sure = expected_iou(chance(first), first > 0) > SURE_IOU
        if np.abs(step).max() < (1 if is_sure else SETTLED):
            break
    outliner = networks.get("second_outliner", networks["outliner"])
    (second,), parts, facts = predict(outliner, standardise(window.cut(frame, mirrored=True)))
    odds += (first_odds + facts.item(0) - PRIOR_ODDS) / 2
    if odds < SURE_ODDS:
        return None

    logits = FIRST_SHARE * _reframed([first], framed, window)[0] + (1 - FIRST_SHARE) * second[:, ::-1]
    area = area_of(window, logits, frame.shape)
    if not frame[area].size:
        return None
    mask = pasted(logits, window, area) > 0
    seen = facts.ravel()[1 : 1 + len(POINTS)][[0, 2, 1]]  # the mirror swapped the eyes
    parts = parts[[*range(len(parts) - 2), -1, -2], :, ::-1]
    parts = FIRST_SHARE * _reframed(first_parts, framed, window) + (1 - FIRST_SHARE) * parts
    confidence = float(chance(np.array(odds))) * expected_iou(chance(logits), logits > 0)
    return Face(window, area, mask, odds, confidence, parts, seen) if mask.any() else None


def _reframed(maps: Sequence[Picture] | Picture, old: Window, new: Window) -> Picture:
    """A close-up's maps, as another window would show them."""
    shape = maps[0].shape
    zoom = shape[0] / CLOSE_UP[0]
    to_old = cv2.invertAffineTransform(old.to_frame(zoom=zoom)) @ np.vstack(
        [new.to_frame(zoom=zoom), (0, 0, 1)]
    )
    return np.array([sample(each, to_old, (shape[1], shape[0])) for each in maps])


def expected_iou(chances: Picture, mask: Picture) -> float:
    """The IoU that the mask would have, were each pixel face with its own chance."""
    hits = float(chances[mask].sum())
    return hits / max(int(np.count_nonzero(mask)) + float(chances.sum()) - hits, 1)


def chance(logits: Picture) -> Picture:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))
