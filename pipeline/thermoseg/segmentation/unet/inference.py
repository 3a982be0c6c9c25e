"""Applying a trained model, with onnxruntime alone."""

from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from thermoseg.errors import UsageError
from thermoseg.segmentation.method import Arrays, Frame, Segmented, Step
from thermoseg.segmentation.unet.params import UNet
from thermoseg.segmentation.unet.views import CLOSE_UP, THUMBNAIL, Picture, Window, halve, standardise

NETWORKS = ("onnx_locator", "onnx", "onnx_mirrored")
LONGEST_THUMBNAIL = 256
MOST_SESSIONS = 4 * len(NETWORKS)


def segment(frame: Frame, params: UNet, model: Arrays | None, steps: list[Step] | None) -> Segmented:
    if model is None or not all(name in model for name in NETWORKS):
        raise UsageError("unet needs a model that was fitted for unet")
    locator, outliner, mirrored = (_session(model[name]) for name in NETWORKS)

    thumbnail = _thumbnail(frame)
    # A small face's box needs finer steps than the thumbnail's.
    found = cv2.resize(_predict(locator, standardise(thumbnail)), None, fx=2, fy=2)
    if steps is not None:
        steps.append(Step("Face found in a thumbnail", thumbnail, found[::2, ::2] > 0))
    if found.max() <= 0:
        return Segmented(np.zeros(frame.shape, bool), 0.0)
    window, share = _choose_face(found, frame)

    first = _predict(outliner, standardise(halve(window.cut(frame, CLOSE_UP))))
    window, first = _reframe(window, first)
    close_up = halve(window.cut(frame, CLOSE_UP))
    second = cv2.flip(_predict(mirrored, standardise(cv2.flip(close_up, 1))), 1)
    logits = first + second
    chance = (_chance(first) + _chance(second)) / 2
    mask = cv2.warpAffine(logits, window.to_frame(CLOSE_UP), frame.shape[::-1], borderValue=(-20,)) > 0
    if steps is not None:
        steps += [
            Step("Close-up", close_up),
            Step("Chance of face, from two networks", (255 * chance).astype(np.uint8)),
            Step("Face", frame, mask),
        ]
    return Segmented(mask, share * _expected_iou(chance, logits > 0))


def _thumbnail(frame: Frame) -> Picture:
    """The frame with its shorter side as in training, and both sides divisible by the network's stride."""
    shrink = max(min(frame.shape) / THUMBNAIL[0], max(frame.shape) / LONGEST_THUMBNAIL)
    rows, columns = (16 * max(round(side / shrink / 16), 1) for side in frame.shape)
    return halve(cv2.resize(frame, (2 * columns, 2 * rows)))


def _choose_face(logits: Picture, frame: Frame) -> tuple[Window, float]:
    """The window on the weightiest patch of face, and that patch's share of all such weight."""
    found = logits > 0
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(found.view(np.uint8))
    weights = np.bincount(labels[found], logits[found])
    box = boxes[weights.argmax(), :4] * np.tile(np.divide(frame.shape, logits.shape)[::-1], 2)
    return Window.around(*box), float(weights.max() / weights.sum())


def _reframe(window: Window, logits: Picture) -> tuple[Window, Picture]:
    """A better window, around what a close-up showed, and that close-up's `logits` moved into it."""
    _, _, width, height = box = cv2.boundingRect((logits > 0).view(np.uint8))
    if min(width, height) < 8:
        return window, logits
    inner = Window.around(*box)
    x, y = window.to_frame(CLOSE_UP) @ (inner.x, inner.y, 1)
    return Window(x, y, window.scale * inner.scale), inner.cut(logits, CLOSE_UP, zoom=1)


def _expected_iou(chance: Picture, mask: Picture) -> float:
    """The IoU that `mask` would have, were each pixel face with its `chance`."""
    hits = float(chance[mask].sum())
    return hits / max(np.count_nonzero(mask) + float(chance.sum()) - hits, 1)


def _chance(logits: Picture) -> Picture:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))


def _predict(session: Any, view: Picture) -> Picture:
    return np.asarray(session.run(None, {"picture": view[None, None]})[0][0, 0])


_recent: dict[int, tuple[Picture, Any]] = {}  # holding each array keeps its id from being reused


def _session(onnx: Picture) -> Any:
    """Found by the array's identity where possible: reading its bytes would cost as much as running it."""
    known = _recent.get(id(onnx))
    if known is None:
        if len(_recent) >= MOST_SESSIONS:
            _recent.clear()
        known = _recent[id(onnx)] = onnx, _load(onnx.tobytes())
    return known[1]


@lru_cache(maxsize=MOST_SESSIONS)
def _load(onnx: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(onnx, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no other base
        raise UsageError("the unet model is damaged: onnxruntime cannot load it") from error
