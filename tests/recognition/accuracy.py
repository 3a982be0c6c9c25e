"""Prints the tables of docs/verification.md: python -m tests.recognition.accuracy DATA [TABLE...]"""

import csv
import sys
from functools import cache
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np

from thermoseg import verifier
from thermoseg.phantoms import draw_phantom
from thermoseg.recognition.crops import crop
from thermoseg.recognition.experiment import FIGURES, run_repeat, split_halves, summarise
from thermoseg.recognition.options import CONFIGURATIONS
from thermoseg.recognition.sift import describe
from thermoseg.sources.reading import read_frame


def puj(data):
    files = sorted((data / "puj-t360").glob("*/*.tiff"))
    return files, np.array([int(file.parent.name[1:]) for file in files])


def degraded(picture, seed):
    """As a worse camera might see it: blurred, half the size, rolled a little and noisy."""
    random, inside = np.random.default_rng(seed), (picture > 0).astype(np.float32)
    grey = cv2.GaussianBlur(picture.astype(np.float32), (0, 0), 2)
    grey /= cv2.GaussianBlur(inside, (0, 0), 2) + 1e-6
    move = cv2.getRotationMatrix2D((20, 20), random.uniform(-5, 5), 0.5)
    grey, inside = (cv2.warpAffine(each, move, (140, 150)) for each in (grey, inside))
    return (random.normal(grey, 1.5).round().clip(1, 255) * (inside > 0.5)).astype(np.uint8)


def print_row(label, pictures, subjects, name="default"):
    configuration = CONFIGURATIONS[name]
    features = [describe(picture, configuration.sift) for picture in pictures]
    found = summarise([run_repeat(features, subjects, 0, i, configuration.matching) for i in range(41)])
    cells = [f"{100 * found[each]:.2f} ± {100 * found['spread'][each]:.2f}" for each in FIGURES[:5]]
    print("|", " | ".join([label, name, *cells, str(found["failures_to_acquire"])]), "|", flush=True)


def precropped(data):
    files, subjects = puj(data)
    pictures = [read_frame(file) for file in files]
    worse = [degraded(picture, seed) for seed, picture in enumerate(pictures)]
    even = np.flatnonzero(subjects % 2 == 0)
    for name in CONFIGURATIONS:
        print_row("all 40 subjects", pictures, subjects, name)
        print_row("all 40, degraded", worse, subjects, name)
    print_row("20 even-numbered", [pictures[i] for i in even], subjects[even])


def modalities(data):
    with (data / "terravic" / "manifest.csv").open() as file:
        rows = list(csv.DictReader(file))
    real = [[cv2.imread(data / "terravic" / row[each], 0) for each in ("image", "mask")] for row in rows]
    drawn = [draw_phantom(subject, frame)[:2] for subject in range(12) for frame in range(10)]
    sets = {"Terravic": (real, [row["subject"] for row in rows]), "phantoms": (drawn, np.arange(120) // 10)}
    for label, (frames, subjects) in sets.items():
        for modality in ("head", "face"):
            pictures = [crop(frame, mask > 0, modality) for frame, mask in frames]
            for name in CONFIGURATIONS:
                print_row(f"{label}, {modality}", pictures, subjects, name)


def strangers_and_members(data, enrolled, fars, seed):
    """For each FAR: the share of strangers' claims that pass, and of true claims that fail."""
    files, subjects = puj(data)
    random = np.random.default_rng(seed)
    people, in_gallery = random.permutation(np.unique(subjects))[:enrolled], split_halves(subjects, random)
    frames = {
        str(each): [files[i] for i in np.flatnonzero(in_gallery & (subjects == each))] for each in people
    }
    with patch.object(verifier._Recipe, "describe", _described):
        gallery = verifier.Verifier.enrol(frames, modality="precropped")
        known = np.isin(subjects, people)
        false = [
            gallery.verify(files[i], name, fars[0]).score for i in np.flatnonzero(~known) for name in frames
        ]
        true = [
            gallery.verify(files[i], str(subjects[i]), fars[0]).score
            for i in np.flatnonzero(known & ~in_gallery)
        ]
    thresholds = np.array([[gallery.threshold(far)] for far in fars])
    return (false > thresholds).mean(axis=1), (true <= thresholds).mean(axis=1)


@cache
def _features(file):
    return describe(read_frame(file), CONFIGURATIONS["default"].sift)


def _described(recipe, file):
    """Each frame makes many claims here, so its features are computed once."""
    return _features(file)


def strangers(data):
    for enrolled, fars in ((10, [0.05]), (20, [0.05, 0.01]), (30, [0.01])):
        rates = 100 * np.array([strangers_and_members(data, enrolled, fars, seed) for seed in range(10, 20)])
        for far, (passed, failed) in zip(fars, rates.T, strict=True):
            cells = f"{passed.mean():.2f} | {passed.max():.2f} | {failed.mean():.2f}"
            print(f"| {enrolled} | {100 * far:g} | {cells} |", flush=True)


if __name__ == "__main__":
    tables = {each.__name__: each for each in (precropped, modalities, strangers)}
    for table in sys.argv[2:] or tables:
        tables[table](Path(sys.argv[1]))
