"""Runs the finder, the network that searches a whole frame for places where a face may be."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from thermoseg.array_types import Bytes
from thermoseg.segmentation.method import Frame
from thermoseg.segmentation.pretrained.sessions import predict
from thermoseg.segmentation.pretrained.views import (
    FACE_WIDTH,
    STRIDE,
    USUAL_WIDTH,
    Framing,
    pyramid,
)

FINDER_PIXELS = (120 * 160, 256 * 320)  # the finder sees a frame at half its size, within these bounds
MOST_LOOKS = 100
_SQUARE = np.ones((3, 3), np.uint8)


class _Peak(NamedTuple):
    framing: Framing
    odds: float
    misfit: float  # the log of the factor by which the face is wider or narrower than usual on its level


def propose_framings(
    frame: Frame, finder: Bytes, least_odds: float, misfit_cost: float = 0.0
) -> list[tuple[Framing, float]]:
    """Run the `finder` network, and return the framings that may hold a face, the likeliest first.

    A framing gives a face's place, size and tilt. Each comes with its log-odds, which are at least
    `least_odds`. At most `MOST_LOOKS` are returned.

    The finder sees the frame at several sizes, and may report one face at two. The likelier report is kept,
    after `misfit_cost` times its misfit is taken off. The misfit says how far the face's width at that size
    is from the usual one, at which the finder judges widths best.
    """
    kept: list[tuple[Framing, float]] = []
    peaks = sorted(_peaks(frame, finder, least_odds), key=lambda peak: misfit_cost * peak.misfit - peak.odds)
    for framing, odds, _ in peaks:
        if not any(_same_face(framing, other) for other, _ in kept):
            kept.append((framing, odds))
            if len(kept) == MOST_LOOKS:
                break
    return sorted(kept, key=lambda proposal: -proposal[1])


def _peaks(frame: Frame, finder: Bytes, least_odds: float) -> Iterator[_Peak]:
    fewest, most = FINDER_PIXELS
    zoom = min(math.sqrt(min(max(frame.size / 4, fewest), most) / frame.size), 1)
    size = [max(round(zoom * side), 1) for side in frame.shape[::-1]]
    mosaic, levels = pyramid(cv2.resize(frame, size, interpolation=cv2.INTER_AREA))
    (cells,) = predict(finder, mosaic)
    for level in levels:
        answers = cells[:, *level.cells]
        odds = answers[0]
        if cv2.minMaxLoc(odds)[1] < least_odds:
            continue
        down, across = frame.shape[0] / level.rows, frame.shape[1] / level.columns
        rows, columns = ((odds >= least_odds) & (odds == cv2.dilate(odds, _SQUARE))).nonzero()
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
            peak, right, below, width, sine, cosine = answers[:, row, column].tolist()
            x = (column + right + 0.5) * STRIDE * across - 0.5
            y = (row + below + 0.5) * STRIDE * down - 0.5
            scale = USUAL_WIDTH * math.exp(width) * down / FACE_WIDTH
            yield _Peak(Framing(x, y, scale, math.atan2(sine, cosine)), peak, abs(width))


def _same_face(one: Framing, other: Framing) -> bool:
    smaller, larger = sorted((one.scale, other.scale))
    return larger < 2 * smaller and math.dist(one[:2], other[:2]) < 0.45 * FACE_WIDTH * smaller
