"""Applying the `unet` models of thermoseg 0.1, which hold three networks that were trained from scratch."""

import cv2
import numpy as np

from thermoseg.segmentation.method import Arrays, Frame, Segmented, Step
from thermoseg.segmentation.pretrained.inference import chance, expected_iou
from thermoseg.segmentation.pretrained.sessions import predict
from thermoseg.segmentation.pretrained.views import CLOSE_UP, Framing, Picture, sample, standardise

NETWORKS = ("onnx_locator", "onnx", "onnx_mirrored")
THUMBNAIL_SIDES = (64, 256)  # the shorter, and the most for the longer


def segment(frame: Frame, model: Arrays, steps: list[Step] | None) -> Segmented:
    locator, outliner, mirrored = (model[name] for name in NETWORKS)
    # A small face's box needs finer steps than the thumbnail's.
    found = cv2.resize(_logits(locator, _thumbnail(frame)), None, fx=2, fy=2)
    if found.max() <= 0:
        return Segmented(np.zeros(frame.shape, bool), 0.0)
    framing, share = _choose_face(found, frame)

    framing, first = _reframe(framing, _logits(outliner, _close_up(frame, framing)))
    second = cv2.flip(_logits(mirrored, cv2.flip(_close_up(frame, framing), 1)), 1)
    logits = first + second
    mask = cv2.warpAffine(logits, framing.to_frame(), frame.shape[::-1], borderValue=(-20,)) > 0
    if steps is not None:
        steps += [Step("Close-up", _close_up(frame, framing)), Step("Face", frame, mask)]
    return Segmented(mask, share * expected_iou((chance(first) + chance(second)) / 2, logits > 0))


def _logits(network: Picture, view: Picture) -> Picture:
    return np.asarray(predict(network, standardise(view))[0][0])


def _halve(picture: Picture) -> Picture:
    return cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _close_up(frame: Frame, framing: Framing) -> Picture:
    return _halve(sample(frame, framing.to_frame(zoom=2), (2 * CLOSE_UP[1], 2 * CLOSE_UP[0])))


def _thumbnail(frame: Frame) -> Picture:
    """Resize a frame to the size on which the locator was trained, with both sides multiples of 16."""
    shrink = max(np.divide(sorted(frame.shape), THUMBNAIL_SIDES))
    rows, columns = (16 * max(round(side / shrink / 16), 1) for side in frame.shape)
    return _halve(cv2.resize(frame, (2 * columns, 2 * rows)))


def _choose_face(logits: Picture, frame: Frame) -> tuple[Framing, float]:
    """Choose the connected patch of positive `logits` that has the largest sum.

    Return a framing around that patch, and the patch's share of the sum of all positive logits.
    """
    found = logits > 0
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(found.view(np.uint8))
    weights = np.bincount(labels[found], logits[found])
    box = boxes[weights.argmax(), :4] * np.tile(np.divide(frame.shape, logits.shape)[::-1], 2)
    return Framing.around(*box), float(weights.max() / weights.sum())


def _reframe(framing: Framing, logits: Picture) -> tuple[Framing, Picture]:
    """Return a framing fitted to the face in a close-up's `logits`, and the logits resampled to that framing.

    Both come back unchanged if the face is tiny or absent.
    """
    _, _, width, height = box = cv2.boundingRect((logits > 0).view(np.uint8))
    if min(width, height) < 8:
        return framing, logits
    inner = Framing.around(*box)
    x, y = framing.to_frame() @ (inner.x, inner.y, 1)
    return Framing(x, y, framing.scale * inner.scale), sample(logits, inner.to_frame(), CLOSE_UP[::-1])
