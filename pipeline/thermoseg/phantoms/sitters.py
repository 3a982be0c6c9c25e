"""The demo's dataset: numbered subjects, each of whom sits alone before a good camera many times."""

import csv
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from thermoseg.phantoms.accessories import model_glasses, model_headwear
from thermoseg.phantoms.camera import Exposure
from thermoseg.phantoms.people import Person, Pose
from thermoseg.phantoms.rooms import plain_wall
from thermoseg.phantoms.sensor import good_camera
from thermoseg.phantoms.surfaces import Frame, Surface, rotation

YAWS = {"frontal": (0, 6), "turned": (18, 48), "profile": (56, 86)}  # degrees
POSE_ODDS = (0.65, 0.27, 0.08)
GLASSES, HEADWEAR, COLD = 0.28, 0.22, 0.25  # the odds of each


class Phantom(NamedTuple):
    frame: Frame
    mask: NDArray[np.bool_]
    tags: dict[str, str]  # artifacts, glasses, headwear and pose


class _Subject(NamedTuple):
    person: Person
    glasses: list[Surface]
    headwear: list[Surface]
    headwear_kind: str


@lru_cache(maxsize=16)
def _model_subject(subject: int, seed: int) -> _Subject:
    rng = np.random.default_rng([seed, subject, 0])
    person, kind = Person.draw(rng, plain=True), ("cap", "hat", "cap", "hood")[subject % 4]
    return _Subject(person, model_glasses(rng, 70), model_headwear(rng, person.head, kind, plain=True), kind)


def draw_phantom(subject: int, frame: int, seed: int = 0, shape: tuple[int, int] = (240, 320)) -> Phantom:
    """Draw one frame of one subject, with its mask. The same arguments always give the same picture."""
    model, rng = _model_subject(subject, seed), np.random.default_rng([seed, subject, 1 + frame])
    pose = str(rng.choice(list(YAWS), p=POSE_ODDS))
    has_glasses, has_headwear, is_cold = rng.random(3) < (GLASSES, HEADWEAR, COLD)
    yaw = rng.choice([-1, 1]) * rng.uniform(*YAWS[pose])
    turn = rotation(yaw, rng.normal(0, 3), rng.normal(0, 2))
    chill = rng.uniform(25, 60) if is_cold else rng.uniform(-5, 10)
    person = model.person.chilled(chill, 0.35 * chill)
    if has_glasses:
        person = person.wearing(*model.glasses)
    if has_headwear:
        person = person.wearing(*model.headwear)

    unit = min(shape) / 240
    zoom = unit * rng.uniform(0.76, 0.88)
    x, y = np.array(shape[::-1]) / 2 + unit * rng.normal((0, -15), (12, 4))
    mirroring = rng.uniform(0.02, 0.2)
    exposure = Exposure(plain_wall(rng, shape), mirroring)
    exposure.add(person, Pose(x, y, zoom, turn, rotation(0.25 * yaw)))
    scene = exposure.finish()
    tags = {
        "artifacts": "yes" if has_glasses or has_headwear else "no",
        "glasses": "yes" if has_glasses else "no",
        "headwear": model.headwear_kind if has_headwear else "none",
        "pose": pose,
    }
    return Phantom(good_camera(rng, scene.heat), scene.owner > 0, tags)


def write_dataset(folder: Path, subjects: int = 12, frames: int = 10, seed: int = 0) -> None:
    """Write images/, masks/ and manifest.csv. The subjects go in turn to training and test."""
    rows = []
    for subject, frame in np.ndindex(subjects, frames):
        phantom, name = draw_phantom(subject, frame, seed), f"synthetic-{subject + 1:02}"
        image, mask = (f"{kind}/{name}/{frame + 1:04}.png" for kind in ("images", "masks"))
        for path, pixels in ((image, phantom.frame), (mask, phantom.mask * np.uint8(255))):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / path, compress_level=1)
        split = "test" if subject % 2 else "train"
        rows.append({"image": image, "mask": mask, "subject": name, "split": split, **phantom.tags})
    with (folder / "manifest.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
