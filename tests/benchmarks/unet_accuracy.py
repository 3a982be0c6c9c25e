"""Reproduce the figures of docs/unet.md:

    python -m tests.benchmarks.unet_accuracy DATASET [--processes N] [--only test,subjects,labels,phantoms]

DATASET has a manifest.csv with image, mask, subject and split. Every row of figures is a default training.
"""

import argparse
import csv
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
from scipy.stats import spearmanr

from thermoseg.phantoms import training_phantoms
from thermoseg.segmentation import get_method
from thermoseg.segmentation.unet.examples import add_synthetic

LABEL_COUNTS = (5, 10, 20)


def resized(frame, mask, size):
    way = cv2.INTER_AREA if size[1] < len(frame) else cv2.INTER_CUBIC
    skin = cv2.resize(mask * np.uint8(255), size, interpolation=way)
    return cv2.resize(frame, size, interpolation=way), skin > 127


def placed(frame, mask, rng, scale, across, down):
    """The scene shrunk, with its centre moved to these shares of a noisy, empty room."""
    rows, columns = frame.shape
    wall = np.percentile(frame, 20)
    room = rng.normal(wall, 1.5, frame.shape).clip(0, 255).astype(np.uint8)
    small, skin = resized(frame, mask, (round(columns * scale), round(rows * scale)))
    left, top = round(across * columns - small.shape[1] / 2), round(down * rows - small.shape[0] / 2)
    move = np.array([[1.0, 0, left], [0, 1, top]])
    cv2.warpAffine(small, move, (columns, rows), room, cv2.INTER_NEAREST, cv2.BORDER_TRANSPARENT)
    return room, cv2.warpAffine(skin.view(np.uint8), move, (columns, rows), flags=cv2.INTER_NEAREST) > 0


def warm_room(frame, mask, rng):
    """Walls at grey 110 to 150, under skin at about 190. Whatever was colder is lost in them."""
    wall = np.linspace(110, 150, frame.shape[1])[:: rng.choice([-1, 1])] + rng.normal(0, 2, frame.shape)
    return np.maximum(frame, wall).astype(np.uint8), mask


def corner(rng):
    return rng.choice([0.2, 0.8]), rng.choice([0.25, 0.75])


CONDITIONS = {
    "as recorded": lambda frame, mask, rng: (frame, mask),
    "half size": lambda *scene: placed(*scene, 1 / 2, 0.5, 0.75),
    "third size": lambda *scene: placed(*scene, 1 / 3, 0.5, 0.5),
    "off centre by a quarter": lambda *scene: placed(*scene, 1, scene[2].choice([0.25, 0.75]), 0.5),
    "third size, in a corner": lambda *scene: placed(*scene, 1 / 3, *corner(scene[2])),
    "160x120": lambda frame, mask, rng: resized(frame, mask, (160, 120)),
    "640x512": lambda frame, mask, rng: resized(frame, mask, (640, 512)),
    "warm room": warm_room,
}


def fit(examples, phantoms, steps, path):
    if path and path.exists():
        return dict(np.load(path))
    cv2.setNumThreads(0)
    method = get_method("unet")
    summary = method.trainer.summarise(examples)
    params = method.params(**({"steps": steps} if steps else {}))
    if phantoms:
        summary = add_synthetic(summary, params, training_phantoms())
    model = method.trainer.finalise(summary, params, lambda done, total: None)
    if path:
        np.savez(path, **model)
    return model


def score(name, model, examples):
    """E1, IoU and confidence: a row for each frame."""
    method, rows = get_method(name), []
    for frame, truth in examples:
        mask, confidence = method.segment(frame, method.params(), model, None)
        rows.append((np.mean(mask != truth), np.sum(mask & truth) / np.sum(mask | truth), confidence))
    return np.array(rows, float)


def compare(label, model, examples):
    unet, method2 = score("unet", model, examples), score("method2", None, examples)
    figures = " | ".join(f"{e1:.4f} | {iou:.3f}" for e1, iou, _ in (unet.mean(axis=0), method2.mean(axis=0)))
    print(f"| {label} | {len(examples)} | {figures} |", flush=True)
    return unet


def report_confidence(label, scores):
    e1, iou, confidence = scores.T
    doubtful = confidence <= np.quantile(confidence, 0.2)
    print(
        f"confidence, {label}: Spearman {spearmanr(confidence, e1).statistic:.2f} with E1, "
        f"{spearmanr(confidence, iou).statistic:.2f} with IoU; mean {confidence.mean():.3f}; "
        f"IoU {iou[doubtful].mean():.3f} in the lowest fifth, {iou[~doubtful].mean():.3f} in the rest"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--processes", type=int, default=1, help="trainings at once")
    parser.add_argument("--only", default="test,subjects,labels,phantoms")
    parser.add_argument("--steps", type=int, help="for a quick trial")
    parser.add_argument("--models", type=Path, help="a folder to keep models in, and to reuse them from")
    options = parser.parse_args()
    parts = options.only.split(",")
    if options.models:
        options.models.mkdir(parents=True, exist_ok=True)

    rows = list(csv.DictReader((options.dataset / "manifest.csv").read_text().splitlines()))
    for row in rows:
        frame, mask = (cv2.imread(options.dataset / row[k], cv2.IMREAD_GRAYSCALE) for k in ("image", "mask"))
        row["example"] = frame, mask > 127
    train, test = ([row["example"] for row in rows if row["split"] == split] for split in ("train", "test"))

    trials = {}  # (group, label) -> examples to learn from, with phantoms?, examples to score
    if "test" in parts:
        trials["test", "test split"] = train, True, test
    if "labels" in parts:
        order = np.random.default_rng(0).permutation(len(train))
        for count in LABEL_COUNTS:
            trials["labels", f"{count} labelled frames"] = [train[i] for i in order[:count]], True, test
    if "phantoms" in parts:
        trials["phantoms", "test split, without phantoms"] = train, False, test
    for part, phantoms, suffix in (("subjects", True, ""), ("phantoms", False, ", without phantoms")):
        for subject in sorted({row["subject"] for row in rows}) if part in parts else []:
            others = [row["example"] for row in rows if row["subject"] != subject and row["split"] == "train"]
            own = [row["example"] for row in rows if row["subject"] == subject]
            trials[f"left out{suffix}", f"{subject} left out{suffix}"] = others, phantoms, own

    print("| | frames | unet E1 | unet IoU | method2 E1 | method2 IoU |")
    left_out = {}
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:
        models = {
            key: pool.submit(
                fit, *trial[:2], options.steps, options.models and options.models / f"{key[1]}.npz"
            )
            for key, trial in trials.items()
        }
        for (group, label), (_, _, examples) in trials.items():
            model = models[group, label].result()
            scores = compare(label, model, examples)
            if group.startswith("left out"):
                left_out.setdefault(group, []).append(scores)
            if group == "test":
                report_confidence(label, scores)
                rng = np.random.default_rng(0)
                changed = {name: [change(*x, rng) for x in test] for name, change in CONDITIONS.items()}
                scores = [compare(name, model, examples) for name, examples in changed.items()]
                report_confidence("all conditions", np.concatenate(scores))
    for group, scores in left_out.items():
        e1, iou, _ = np.mean([subject.mean(axis=0) for subject in scores], axis=0)
        print(f"{group}, mean over subjects: E1 {e1:.4f}, IoU {iou:.3f}")
        report_confidence(group, np.concatenate(scores))


if __name__ == "__main__":
    main()
