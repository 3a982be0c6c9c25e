"""Synthetic thermograms with exact masks.

Each subject is a model in three dimensions, so that its proportions and vessels turn with its head, and
the mask is simply the facial skin that the camera can see.
"""

import csv
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from thermoseg.segmentation.method import Frame, Mask
from thermoseg.sources.phantoms.camera import Exposure, rotation
from thermoseg.sources.phantoms.clothing import model_body, model_glasses, model_headwear
from thermoseg.sources.phantoms.head import Head, model_head
from thermoseg.sources.phantoms.surfaces import Surface

__all__ = ["Phantom", "draw_phantom", "training_phantoms", "write_dataset"]

YAWS = {"frontal": (0, 6), "turned": (18, 48), "profile": (56, 86)}  # degrees


class Phantom(NamedTuple):
    frame: Frame
    mask: Mask
    tags: dict[str, str]  # artifacts, glasses, headwear and pose


class _Odds(NamedTuple):
    poses: tuple[float, float, float]  # in the order of YAWS
    glasses: float
    headwear: float
    cold: float
    nod: float  # the spread of the pitch, in degrees


_SITTING = _Odds((0.65, 0.27, 0.08), 0.28, 0.22, 0.25, 3)
_CROWD = _Odds((0.35, 0.35, 0.3), 0.4, 0.4, 0.4, 8)


class _Subject(NamedTuple):
    head: Head
    body: list[Surface]
    glasses: list[Surface]
    headwear: list[Surface]
    headwear_kind: str


@lru_cache(maxsize=16)
def _model_subject(subject: int, seed: int) -> _Subject:
    rng = np.random.default_rng([seed, subject, 0])
    head, kind = model_head(rng), ("cap", "hat", "cap", "hood")[subject % 4]
    return _Subject(
        head, model_body(rng, head), model_glasses(rng, head), model_headwear(rng, head, kind), kind
    )


def draw_phantom(subject: int, frame: int, seed: int = 0, shape: tuple[int, int] = (240, 320)) -> Phantom:
    """Draw one frame of one subject. The same arguments always give the same picture."""
    return _draw(
        _model_subject(subject, seed), np.random.default_rng([seed, subject, 1 + frame]), shape, _SITTING
    )


def _draw(model: _Subject, rng: np.random.Generator, shape: tuple[int, int], odds: _Odds) -> Phantom:
    pose = str(rng.choice(list(YAWS), p=odds.poses))
    has_glasses, has_headwear, is_cold = rng.random(3) < (odds.glasses, odds.headwear, odds.cold)
    yaw = rng.choice([-1, 1]) * rng.uniform(*YAWS[pose])
    turn = rotation(yaw, rng.normal(0, odds.nod), rng.normal(0, 2))
    chill = rng.uniform(25, 70) if is_cold else rng.uniform(-5, 10)

    exposure = Exposure(rng, shape)
    for surface in model.body:
        exposure.add(surface, rotation(0.25 * yaw))
    exposure.add(model.head.skin, turn, -chill * (model.head.nose + 0.35 * model.head.cheeks))
    for surface in model.head.attached:
        exposure.add(surface, turn, -0.3 * chill)
    for surface in (model.headwear if has_headwear else []) + (model.glasses if has_glasses else []):
        exposure.add(surface, turn)
    tags = {
        "artifacts": "yes" if has_glasses or has_headwear else "no",
        "glasses": "yes" if has_glasses else "no",
        "headwear": model.headwear_kind if has_headwear else "none",
        "pose": pose,
    }
    return Phantom(*exposure.develop(), tags)


def training_phantoms() -> Iterator[tuple[Frame, Mask]]:
    """A crowd to learn from, none of whom appears in a written dataset."""
    rng = np.random.default_rng(0)
    for subject, _ in np.ndindex(150, 2):
        phantom = _draw(_model_subject(1_000_000 + subject, 0), rng, (240, 320), _CROWD)
        yield phantom.frame, phantom.mask


def write_dataset(folder: Path, subjects: int = 12, frames: int = 10, seed: int = 0) -> None:
    """Write images/, masks/ and manifest.csv. Each subject's frames go in turn to training and test."""
    rows = []
    for subject, frame in np.ndindex(subjects, frames):
        phantom, name = draw_phantom(subject, frame, seed), f"synthetic-{subject + 1:02}"
        image, mask = (f"{kind}/{name}/{frame + 1:04}.png" for kind in ("images", "masks"))
        for path, pixels in ((image, phantom.frame), (mask, phantom.mask * np.uint8(255))):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / path, compress_level=1)
        split = "test" if frame % 2 else "train"
        rows.append({"image": image, "mask": mask, "subject": name, "split": split, **phantom.tags})
    with (folder / "manifest.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
