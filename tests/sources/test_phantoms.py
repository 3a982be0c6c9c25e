import csv

import cv2
import numpy as np
import pytest
from PIL import Image

from thermoseg.phantoms import draw_phantom, write_dataset


@pytest.fixture(scope="module")
def cast():
    return {(subject, frame): draw_phantom(subject, frame) for subject in range(8) for frame in range(10)}


def test_a_phantom_depends_on_its_arguments_alone(cast):
    again = draw_phantom(3, 2)
    assert np.array_equal(again.frame, cast[3, 2].frame)
    assert np.array_equal(again.mask, cast[3, 2].mask)
    assert not np.array_equal(draw_phantom(3, 2, seed=1).frame, again.frame)


@pytest.mark.parametrize("shape", [(120, 160), (512, 640), (320, 240)])
def test_the_face_scales_with_the_shorter_side(cast, shape):
    phantom = draw_phantom(0, 0, shape=shape)
    assert (phantom.frame.shape, phantom.frame.dtype) == (shape, np.uint8)
    assert (phantom.mask.shape, phantom.mask.dtype) == (shape, bool)
    assert phantom.mask.sum() / min(shape) ** 2 == pytest.approx(cast[0, 0].mask.sum() / 240**2, rel=0.05)


def test_faces_are_warm_and_as_large_as_real_ones(cast):
    assert 0.16 < np.mean([phantom.mask.mean() for phantom in cast.values()]) < 0.21
    for frame, mask, _ in cast.values():
        inner = cv2.erode(mask.view(np.uint8), np.ones((7, 7), np.uint8)).view(bool)
        assert np.percentile(frame[inner], 1) > 80  # no lens, brim or room inside the mask


def test_no_threshold_finds_the_face(cast):
    for frame, mask, _ in cast.values():
        assert min(np.mean((frame > level) != mask) for level in range(60, 250, 10)) > 0.015


def test_lenses_are_holes_in_the_mask(cast):
    frontal = [phantom for phantom in cast.values() if phantom.tags["pose"] == "frontal"]
    missing = {"yes": [], "no": []}
    for _, mask, tags in frontal:
        hull = cv2.convexHull(cv2.findNonZero(mask.view(np.uint8)))
        missing[tags["glasses"]].append(1 - mask.sum() / cv2.contourArea(hull))
    assert max(missing["no"]) < 0.05 < min(missing["yes"])


def test_subjects_can_be_told_apart(cast):
    subjects, vectors = [], []
    for (subject, _), (frame, mask, tags) in cast.items():
        if tags["artifacts"] == "no" and tags["pose"] == "frontal":
            x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
            face = (frame * mask)[y : y + height, x : x + width]
            vectors.append(cv2.resize(face, (32, 32), interpolation=cv2.INTER_AREA).ravel())
            subjects.append(subject)
    likeness = np.corrcoef(vectors) - 2 * np.eye(len(vectors))
    subjects = np.array(subjects)
    enrolled = np.bincount(subjects)[subjects] > 1
    assert np.mean((subjects[likeness.argmax(axis=1)] == subjects)[enrolled]) > 0.8


def test_the_cast_has_every_difficulty(cast):
    seen = {tag: {phantom.tags[tag] for phantom in cast.values()} for tag in ("glasses", "headwear", "pose")}
    assert seen == {
        "glasses": {"yes", "no"},
        "headwear": {"none", "cap", "hat", "hood"},
        "pose": {"frontal", "turned", "profile"},
    }


def test_a_written_dataset_holds_the_drawn_phantoms(tmp_path, cast):
    write_dataset(tmp_path / "new", subjects=2, frames=3)
    rows = list(csv.DictReader((tmp_path / "new" / "manifest.csv").read_text().splitlines()))
    assert [row["subject"] for row in rows] == ["synthetic-01"] * 3 + ["synthetic-02"] * 3
    assert [row["split"] for row in rows] == ["train"] * 3 + ["test"] * 3
    for row, key in zip(rows, np.ndindex(2, 3), strict=True):
        with Image.open(tmp_path / "new" / row["image"]) as image:
            assert np.array_equal(image, cast[key].frame)
        with Image.open(tmp_path / "new" / row["mask"]) as image:
            assert np.array_equal(image, 255 * cast[key].mask)
        assert cast[key].tags.items() <= row.items()
