"""python -m tests.recognition.accuracy DATA [TABLE...]: the figures of the manual's pages on recognition."""

import csv
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import pandas as pd

import thermoseg
from tests.benchmarks.recognition import distinct_faces
from tests.recognition.validation import validate
from thermoseg.api import verifier
from thermoseg.api.feature_recipe import FeatureRecipe
from thermoseg.api.reading import read_frame
from thermoseg.job.options import Recognition
from thermoseg.measures.curves import Curve
from thermoseg.phantoms import draw_phantom
from thermoseg.recognition.crops import crop
from thermoseg.recognition.eigenfaces import face_vector
from thermoseg.recognition.experiment import FIGURES, run_repeat, split_halves, summarise
from thermoseg.recognition.options import CONFIGURATIONS, Configuration, Eigenfaces
from thermoseg.recognition.sift import describe
from thermoseg.stages.evaluate.subject_sample import Sample

# A frame makes many claims here, so its features are computed once.
_describe, _described = FeatureRecipe.describe, {}


def _describe_once(recipe, file):
    if (key := (recipe.model_dump_json(), file)) not in _described:
        _described[key] = _describe(recipe, file)
    return _described[key]


DESCRIBED_ONCE = patch.object(FeatureRecipe, "describe", _describe_once)
COMPARED = {"default": Configuration(), "box": Configuration(face="box"), "paper": CONFIGURATIONS["paper"]}
UNSEEN_DRIVERS = ["d1", "d4", "d6"]  # no setting was chosen on them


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


def print_figures(labels, found):
    cells = [f"{100 * found[each]:.2f} ± {100 * found['spread'][each]:.2f}" for each in FIGURES[:5]]
    print("|", " | ".join([*labels, *cells, str(found["failures_to_acquire"])]), "|", flush=True)


def print_row(label, pictures, subjects, name="default", kind="precropped"):
    configuration = CONFIGURATIONS[name]
    features = [describe(picture, configuration.sift, kind) for picture in pictures]
    found = summarise([run_repeat(features, subjects, 0, i, configuration.matching) for i in range(41)])
    print_figures([label, name], found)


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
            for name, configuration in CONFIGURATIONS.items():
                kind = configuration.crop_for(modality)
                pictures = [crop(frame, mask > 0, kind) for frame, mask in frames]
                print_row(f"{label}, {modality}", pictures, subjects, name, kind)


def drivers(data):
    folder = data / "cameras" / "driver-sessions"
    frames = pd.read_csv(folder / "manifest.csv")
    return frames.assign(image=[folder / image for image in frames["image"]])


def in_a_run(frames, configurations, repeats=10, **cluster):
    """The rows of `thermoseg verify` for a table of images, subjects and sessions."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "frames")
        folder.mkdir()
        names = [f"{number:04}{image.suffix}" for number, image in enumerate(frames["image"])]
        for image, name in zip(frames["image"], names, strict=True):
            (folder / name).write_bytes(image.read_bytes())
        frames.assign(image=names).to_csv(folder / "manifest.csv", index=False)
        chosen = {name: COMPARED[name].model_dump() for name in configurations}
        job = {
            "datasets": {"frames": {"path": str(folder)}},
            "out": f"{scratch}/out",
            "select": ["pretrained"],
            "verification": {"repeats": repeats, "configurations": chosen},
            "cluster": cluster,
        }
        return thermoseg.run(job).summary["datasets"]["frames"]["verification"]


def through_the_verifier(frames, configuration="default", repeats=10):
    """Success and raw EER for the face, with half of each subject's sessions enrolled."""
    names, subjects = np.unique(frames["subject"], return_inverse=True)
    rates = []
    for repeat in range(repeats):
        enrolled = split_halves(subjects, np.random.default_rng(repeat), pd.factorize(frames["session"])[0])
        people = frames[enrolled].groupby("subject")["image"].agg(list).to_dict()
        with DESCRIBED_ONCE:
            gallery = verifier.Verifier.enrol(people, modality="face", configuration=COMPARED[configuration])
            probes = frames["image"][~enrolled]
            scores = np.array(
                [[gallery.verify(probe, name, 0.5).score or 0 for name in names] for probe in probes]
            )
        own = subjects[~enrolled, None] == np.arange(len(names))
        success = np.mean(scores[own] > np.where(own, -1, scores).max(axis=1))
        rates.append((success, Curve.from_scores(scores[own], scores[~own]).eer))
    return np.mean(rates, axis=0)


def sessions(data):
    frames, (files, subjects) = drivers(data), puj(data)
    unseen = frames[frames["subject"].isin(UNSEEN_DRIVERS)]
    for label, table, configurations in (
        ("drivers, sessions apart", frames, COMPARED),
        ("three unseen drivers, sessions apart", unseen, ["default"]),
        ("drivers, sessions mixed", frames.drop(columns="session"), ["default"]),
        ("PUJ-T360", pd.DataFrame({"image": files, "subject": subjects}), ["default", "box"]),
    ):
        for name, found in in_a_run(table, configurations, workers=1).items():
            print_figures([label, name], found)


def claims(data):
    frames = drivers(data)
    unseen = frames[frames["subject"].isin(UNSEEN_DRIVERS)]
    for label, table, name in (
        ("drivers", frames, "default"),
        ("drivers", frames, "box"),
        ("three unseen drivers", unseen, "default"),
    ):
        success, eer = 100 * through_the_verifier(table, name)
        print(f"| {label}, sessions apart | Verifier, face/{name} | {success:.2f} | {eer:.2f} |", flush=True)


def strangers_and_members(data, enrolled, fars, seed):
    """For each FAR: the share of strangers' claims that pass, and of true claims that fail."""
    files, subjects = puj(data)
    random = np.random.default_rng(seed)
    people, in_gallery = random.permutation(np.unique(subjects))[:enrolled], split_halves(subjects, random)
    frames = {
        str(each): [files[i] for i in np.flatnonzero(in_gallery & (subjects == each))] for each in people
    }
    with DESCRIBED_ONCE:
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


def strangers(data):
    for enrolled, fars in ((10, [0.05]), (20, [0.05, 0.01]), (30, [0.01])):
        rates = 100 * np.array([strangers_and_members(data, enrolled, fars, seed) for seed in range(20, 50)])
        for far, (passed, failed) in zip(fars, rates.T, strict=True):
            above = (passed > 100 * far).sum()
            cells = f"{passed.mean():.2f} | {passed.max():.2f} | {above} | {failed.mean():.2f}"
            print(f"| {enrolled} | {100 * far:g} | {cells} |", flush=True)


def samples(data, count=10_000, draws=10):
    """How far the eigenface figures of the default sample lie from those of all frames."""
    faces, subjects = distinct_faces(data, count)
    rows = {
        name: np.array([face_vector(face, np.roll(face > 0, shift, axis=0)) for face in faces])
        for name, shift in (("exact masks", 0), ("shifted masks", 6))
    }

    def figures(chosen):
        probes = {name: vectors[chosen] for name, vectors in rows.items()}
        found = validate(probes["exact masks"], probes, np.array(subjects)[chosen], Eigenfaces(exact_limit=0))
        return (
            pd.DataFrame(found)
            .loc[["auc", "dec", "eer", "rank1"]]
            .astype(float)
            .eval("gap = `exact masks` - `shifted masks`")
        )

    share, whole = Sample.of(Counter(subjects), Recognition().sample).share, figures(np.s_[:])
    errors = [figures(np.random.default_rng(draw).random(count) < share) - whole for draw in range(draws)]
    print(f"All {count:,} frames:\n{whole.round(4)}")
    print(f"Mean error of a sample of {share * count:,.0f}:\n{(sum(errors) / draws).round(4)}")
    print(f"RMS error:\n{np.sqrt(sum(each**2 for each in errors) / draws).round(4)}")


if __name__ == "__main__":
    tables = {each.__name__: each for each in (sessions, claims, precropped, modalities, strangers, samples)}
    for table in sys.argv[2:] or tables:
        tables[table](Path(sys.argv[1]))
