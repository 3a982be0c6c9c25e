"""Reproduce the figures of docs/studies.md: python -m tests.benchmarks.study [PART ...]"""

import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from itertools import product
from pathlib import Path
from subprocess import DEVNULL

import cv2
import numpy as np
import pandas as pd
import psutil
import tifffile
from scipy.signal import lfilter

import thermoseg
from tests.conftest import DATA
from thermoseg.commands.measuring import measuring_job
from thermoseg.commands.pipeline import execute
from thermoseg.job.files import load_job
from thermoseg.measures.study import changes
from thermoseg.phantoms import study as phantom
from thermoseg.phantoms.camera import Exposure
from thermoseg.phantoms.people import Pose
from thermoseg.phantoms.recordings import HEAT_A_DEGREE, NOISE, SKIN_CELSIUS
from thermoseg.phantoms.rooms import plain_wall
from thermoseg.phantoms.surfaces import SKIN, rotation

# Of each real recording, the frames that it kept of the camera's 8.7 a second.
EVERY = {
    "approach": 8,
    "back-of-head": 1,
    "bystander": 1,
    "looks-down": 2,
    "side-by-side": 2,
    "two-in-turn": 2,
}


def measure(folder, cluster=None, **dataset):
    """`thermoseg measure` on folder/recordings."""
    datasets = {"study": {"path": str(folder / "recordings"), "unit": "centikelvin", **dataset}}
    job = {"out": str(folder / "out"), "datasets": datasets, "cluster": cluster or {"workers": 1}}
    return execute(measuring_job(load_job(job)))


def effects_in(results):
    return {each["region"]: each for each in results.summary["datasets"]["study"]["temperatures"]["effects"]}


def phantom_settings(folder):
    events = str(folder / "events.csv")
    return {"fps": phantom.FPS, "events": events, "baseline": "rest", "blackbody": phantom.BLACKBODY}


def phantom_study():
    for seed in (7, 8, 9):
        with tempfile.TemporaryDirectory() as folder:
            phantom.write_study(Path(folder), seed=seed)
            effects = effects_in(measure(Path(folder), **phantom_settings(Path(folder))))
        print(f"seed {seed}:", effects["nose"], effects["forehead"], sep="\n  ")


def phantom_tracks():
    """Whether the participant's track holds the participant alone, when somebody walks through in front."""
    counts = Counter()
    for seed, participant in product((5, 7), range(1, 41)):  # no rule was chosen on these seeds
        session = phantom.draw_session(participant, seed=seed)
        faces = thermoseg.measure(
            session.frames, unit="centikelvin", fps=phantom.FPS, blackbody=phantom.BLACKBODY
        )
        used = faces[faces["quality"] == "ok"]
        boxes = used[["number", "x", "y", "width", "height"]].to_numpy()
        people = [
            session.people[number, y : y + height, x : x + width] for number, x, y, width, height in boxes
        ]
        people = pd.Series([np.bincount(each[each > 0], minlength=1).argmax() for each in people], used.index)
        is_mixed = (people.groupby(used["track"]).nunique() > 1).any()
        outcome = (
            "mixed"
            if is_mixed
            else "right"
            if set(people) == {2} and used["track"].nunique() == 1
            else "undecided"
        )
        counts[outcome] += 1
        if outcome != "right":
            print(
                f"seed {seed}, participant {participant}:",
                people.groupby(used["track"]).value_counts().to_dict(),
            )
    print(dict(counts))


def effects_of(faces):
    sums = changes.sum_values(faces[["nose"]], faces[changes.GROUP])
    by_participant = changes.changes_by_participant(changes.changes_from_baseline(sums, "rest"))
    return changes.estimate_effects(by_participant).set_index("condition").loc["task"]


def share_of_false_effects(studies):
    """Twelve people, whose skin wanders slowly, each by an own amount, and who lose more or fewer frames."""
    rng, misses = np.random.default_rng(23), 0
    people, frames = np.indices((12, 200)).reshape(2, -1)
    labels = {
        "subject": people.astype(str),
        "recording": people.astype(str),
        "track": 1,
        "is_participant": True,
    }
    faces = pd.DataFrame(labels | {"condition": np.where(frames < 100, "rest", "task"), "unit": "C"})
    for _ in range(studies):
        wandering = lfilter([1], [1, -0.99], rng.normal(0, rng.uniform(0.01, 0.04, (12, 1)), (12, 200)))
        nose = rng.normal(33, 1.5, (12, 1)) + wandering + rng.normal(0, 0.05, (12, 200))
        is_kept = rng.random((12, 200)) < rng.uniform(0.3, 1, (12, 1))
        effect = effects_of(faces.assign(nose=nose.ravel())[is_kept.ravel()])
        misses += not effect["low"] <= 0 <= effect["high"]
    return misses / studies


def false_effects():
    for studies in (200, 2000):
        print(f"{studies} studies without an effect: zero is missed in {share_of_false_effects(studies):.1%}")


def recover_from_kiosk_frames(name, cooling):
    """The changes of the nose and the forehead, when a recording is played again with a cooled nose."""
    frames = tifffile.imread(DATA / name)
    first = thermoseg.measure(frames, unit="centikelvin", fps=8.7)
    cooled, (rows, columns) = frames.astype(float), np.indices(frames.shape[1:])
    for face in first.dropna(subset="nose_tip_x").itertuples():
        # About 22 mm round the tip, which holds the region whichever way the head is turned.
        reach = max(face.width, face.height) / 8
        distance = np.hypot(columns - face.nose_tip_x, rows - face.nose_tip_y)
        cooled[face.number] -= 100 * cooling * np.clip(reach + 0.5 - distance, 0, 1)
    second = thermoseg.measure(cooled.round().astype(np.uint16), unit="centikelvin", fps=8.7)
    before, after = (
        each[each["quality"] == "ok"].groupby("track")[["nose", "forehead"]].mean()
        for each in (first, second)
    )
    return after - before


def kiosk_frames():
    for name in ("cameras/kiosk-recording.tif", *(f"recordings/{name}.tif" for name in EVERY)):
        print(name, recover_from_kiosk_frames(name, 0.5).round(3).to_dict("index"))


def real_tracks():
    for name, every in EVERY.items():
        faces = thermoseg.measure(DATA / f"recordings/{name}.tif", unit="centikelvin", fps=8.7 / every)
        for track, own in faces.groupby("track"):
            frames, quality = own["number"], own["quality"].value_counts().to_dict()
            print(f"{name}, track {track}: frames {frames.min()} to {frames.max()}, {quality}")


def _read_phantom(person, wall, zoom=0.6, yaw=0, pitch=0):
    exposure = Exposure(wall, mirroring=0.05)
    exposure.add(person, Pose(100, 70, zoom, rotation(yaw, pitch), rotation(0.25 * yaw)))
    celsius = SKIN_CELSIUS + (exposure.finish().heat - SKIN) / HEAT_A_DEGREE
    noise = np.random.default_rng(0).normal(0, NOISE, wall.shape)
    return cv2.GaussianBlur(celsius, (0, 0), phantom.LENS_BLUR) + noise


def quality_bounds():
    """How far each region reads from its value in a near, frontal picture of the same phantom."""
    views = [{"zoom": zoom} for zoom in (0.08, 0.1, 0.13, 0.17, 0.22, 0.3, 0.4)]
    views += [{"yaw": yaw} for yaw in (15, 30, 45, 60, 75)] + [
        {"pitch": pitch} for pitch in (-35, -25, -15, 15, 25, 35)
    ]
    regions, rows = ["forehead", "nose", "cheeks", "canthus"], []
    for seed in range(24):
        rng = np.random.default_rng([seed, 230])
        person, wall = phantom.draw_person_without_a_fringe(rng), plain_wall(rng, (180, 200))
        near = _read_phantom(person, wall)
        truth = thermoseg.measure(near, unit="celsius")[:1]
        pictures = {str(view): _read_phantom(person, wall, **view) for view in views}
        pictures |= {f"cut at {column}": near[:, :column] for column in (100, 110, 120, 130, 140)}
        for label, picture in pictures.items():
            if len(truth) and len(face := thermoseg.measure(picture, unit="celsius")[:1]):
                about = {
                    "view": label,
                    "quality": face["quality"],
                    "length": face[["width", "height"]].max(axis=1),
                    "used": face["quality"] == "ok",
                }
                rows.append(
                    (face[regions] - truth[regions]).abs().assign(**about, confidence=face["confidence"])
                )
    errors = pd.concat(rows)
    print(errors.groupby("view", sort=False).mean(numeric_only=True).round(2).to_string())
    sound = errors[errors["quality"].isin(["ok", "unsure"])].reset_index(drop=True)
    bands = pd.cut(sound["confidence"], [0, 0.7, 0.8, 0.9, 1])
    print(sound.groupby(bands)[regions].mean().assign(faces=bands.value_counts()).round(2).to_string())
    print(errors.groupby("used")[regions].mean().round(2).to_string())


def _hours_of_frames(hours, fps):
    """A session played back and forth at half the size, with fresh noise, so that no frame repeats."""
    session = phantom.draw_session(1).frames[:, ::2, ::2]
    there_and_back, rng = np.concatenate([session, session[::-1]]), np.random.default_rng(0)
    for number in range(round(3600 * hours * fps)):
        frame = there_and_back[number % len(there_and_back)]
        yield frame + rng.integers(0, 5, frame.shape, np.uint16)


def long_recordings():
    """The whole command at a frame a second, and then again with a blackbody."""
    for hours in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            frames = np.array(list(_hours_of_frames(hours, 1)))
            tifffile.imwrite(Path(folder, "long.tif"), frames)
            job = 'out = "out"\n[datasets.study]\npath = "long.tif"\nunit = "centikelvin"\nfps = 1\n'
            for more in ("", "blackbody = { x = 73, y = 50, radius = 1.5, celsius = 35 }\n"):
                Path(folder, "job.toml").write_text(job + more)
                print(f"{hours} h,", "again:" if more else "first:", _cost_of_measuring(folder), flush=True)


def _cost_of_measuring(folder):
    """The client's and the worker's time and memory together."""
    arguments = [sys.executable, "-m", "thermoseg", "measure", "job.toml", "--workers", "1"]
    client, seconds, memory = psutil.Popen(arguments, cwd=folder, stdout=DEVNULL, stderr=DEVNULL), {}, 0
    while client.poll() is None:
        with suppress(psutil.Error):
            processes = [client, *client.children(recursive=True)]
            seconds |= {each.pid: sum(each.cpu_times()[:2]) for each in processes}
            memory = max(memory, sum(each.memory_info().rss for each in processes))
        time.sleep(0.1)
    return f"status {client.returncode}, {sum(seconds.values()):.0f} s of CPU, {memory / 1e6:.0f} MB at most"


PARTS = (
    real_tracks,
    phantom_tracks,
    phantom_study,
    false_effects,
    kiosk_frames,
    quality_bounds,
    long_recordings,
)

if __name__ == "__main__":
    for part in PARTS:
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
