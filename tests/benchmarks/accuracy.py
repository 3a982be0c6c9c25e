"""Reproduce the figures of docs/pretrained.md and docs/unet.md:

python -m tests.benchmarks.accuracy [cameras] [altered] [test] [subjects] [labels]
"""

import sys
from time import perf_counter

import cv2
import numpy as np
from scipy.stats import spearmanr

import thermoseg
from tests import cameras
from tests.conftest import DATA
from thermoseg.segmentation import get_method

LABELS = 10


def score(name, examples, model=None):
    """E1, IoU and confidence: a row for each frame."""
    method, rows = get_method(name), []
    for frame, truth in examples:
        mask, confidence, _ = method.segment(frame, method.params(), model and model.arrays, None)
        rows.append((np.mean(mask != truth), np.sum(mask & truth) / np.sum(mask | truth), confidence))
    return np.array(rows, float)


def pairs(name, keep=lambda example: True):
    return [(each.frame, each.mask) for each in cameras.examples(DATA, name) if keep(each)]


def by_camera():
    print("| set | frames | IoU | worst | E1 | method2's IoU | Spearman | least confident fifth | the rest |")
    sets = {name: pairs(name) for name in cameras.LABELLED}
    for name, examples in (
        sets | {"terravic, test": pairs("terravic", lambda each: each.split == "test")}
    ).items():
        e1, iou, confidence = score("pretrained", examples).T
        doubtful = confidence <= np.quantile(confidence, 0.2)
        print(
            f"| {name} | {len(iou)} | {iou.mean():.3f} | {iou.min():.2f} | {e1.mean():.4f} "
            f"| {score('method2', examples)[:, 1].mean():.2f} | {spearmanr(confidence, iou).statistic:.2f} "
            f"| {iou[doubtful].mean():.3f} | {iou[~doubtful].mean():.3f} | confidence {confidence.mean():.3f}"
        )
    for name in ("kiosk", "driver"):
        errors = cameras.point_errors(DATA, name)
        print(
            f"{name}: points {np.nanmean(errors):.1%} off; {np.isnan(errors).sum()} of {len(errors)} hidden"
        )


def warped(frame, mask, angle=0, zoom=1.0):
    """The scene turned and scaled about its face, on a plain wall."""
    y, x = np.argwhere(mask).mean(axis=0)
    move = cv2.getRotationMatrix2D((x, y), angle, zoom)
    move[:, 2] += np.array(frame.shape[::-1]) / 2 - (x, y)
    smooth = cv2.GaussianBlur(frame, (0, 0), 0.4 / zoom) if zoom < 1 else frame
    moved = cv2.warpAffine(smooth, move, frame.shape[::-1], borderValue=np.percentile(frame, 10))
    return moved, cv2.warpAffine(mask * np.uint8(255), move, frame.shape[::-1]) > 127


def resized(frame, mask, size):
    way = cv2.INTER_AREA if size[1] < len(frame) else cv2.INTER_CUBIC
    skin = cv2.resize(mask * np.uint8(255), size, interpolation=way)
    return cv2.resize(frame, size, interpolation=way), skin > 127


def warm_room(frame, mask):
    """Walls at grey 110 to 150. Whatever was colder is lost in them."""
    return np.maximum(frame, np.linspace(110, 150, frame.shape[1])).astype(np.uint8), mask


ALTERATIONS = {
    "as recorded": lambda *pair: pair,
    "face at a third": lambda *pair: warped(*pair, zoom=1 / 3),
    "face 16 to 20 pixels wide": lambda *pair: warped(*pair, zoom=0.18),
    "face larger than the frame": lambda *pair: warped(*pair, zoom=2.4),
    "tilted by 40 degrees": lambda *pair: warped(*pair, angle=40),
    "on its side": lambda *pair: warped(*pair, angle=90),
    "80x60": lambda *pair: resized(*pair, (80, 60)),
    "1280x1024": lambda *pair: resized(*pair, (1280, 1024)),
    "warm room": warm_room,
    "two people": lambda *pair: tuple(np.hstack([each[:, 40:-40], each[:, -40:40:-1]]) for each in pair),
}


def altered():
    examples = pairs("driver") + pairs("terravic", lambda each: each.split == "train")
    for name, change in ALTERATIONS.items():
        changed = [change(*pair) for pair in examples]
        ours, theirs = (score(method, changed)[:, 1] for method in ("pretrained", "method2"))
        print(f"| {name} | {ours.mean():.3f} | {(ours < 0.5).sum()} of {len(ours)} | {theirs.mean():.2f} |")


def tuned(label, training, examples):
    start = perf_counter()
    model = thermoseg.fit(*zip(*training, strict=True), "unet")
    seconds = perf_counter() - start
    scores = [score("unet", examples, model), score("pretrained", examples)]
    figures = " | ".join(f"{e1:.4f} | {iou:.3f}" for e1, iou, _ in (each.mean(axis=0) for each in scores))
    print(f"| {label} | {len(training)} | {len(examples)} | {figures} | {seconds:.0f} s |", flush=True)
    return scores[0].mean(axis=0)


def test_split():
    training, test = (
        pairs("terravic", lambda each, side=side: each.split == side) for side in ("train", "test")
    )
    tuned("terravic's test split", training, test)


def subjects_left_out():
    means = []
    for subject in sorted({each.subject for each in cameras.examples(DATA, "terravic")}):
        others = pairs("terravic", lambda each, own=subject: each.subject != own and each.split == "train")
        means.append(tuned(subject, others, pairs("terravic", lambda each, own=subject: each.subject == own)))
    print("mean of the subjects: E1 {:.4f}, IoU {:.3f}".format(*np.mean(means, axis=0)))


def few_labels():
    """The labels come from every other person, and the rest are scored."""
    for name in cameras.LABELLED:
        labelled = sorted({each.subject for each in cameras.examples(DATA, name)})[::2]
        offered = pairs(name, lambda each, own=labelled: each.subject in own and each.split != "test")
        chosen = [offered[at] for at in np.random.default_rng(0).permutation(len(offered))[:LABELS]]
        tuned(name, chosen, pairs(name, lambda each, own=labelled: each.subject not in own))


PARTS = {
    "cameras": by_camera,
    "altered": altered,
    "test": test_split,
    "subjects": subjects_left_out,
    "labels": few_labels,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
