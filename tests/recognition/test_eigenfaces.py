import json

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from tests.recognition.validation import validate
from tests.reference import eigenfaces as reference
from thermoseg.recognition import eigenfaces
from thermoseg.recognition.eigenfaces import face_vector, leading_faces
from thermoseg.recognition.leave_one_out import leave_one_out
from thermoseg.recognition.options import Eigenfaces

EXACT, FOLDS = Eigenfaces(), Eigenfaces(exact_limit=0)


def faces(count, people, seed=0, pixels=128, decay=0.9):
    """A gallery with a falling spectrum, noisier probes, and subjects of unequal sizes."""
    random = np.random.default_rng(seed)
    subjects = (people * random.random(count) ** 2).astype(int)
    basis = random.normal(size=(pixels, pixels)) / np.arange(1, pixels + 1)[:, None] ** decay
    codes = 0.6 * random.normal(size=(people, pixels))[subjects] + random.normal(size=(count, pixels))
    gallery = 128 + 18 * codes @ basis
    probes = gallery + random.normal(0, 25, gallery.shape)
    return gallery.clip(1, 255).astype(np.uint8), probes.clip(1, 255).astype(np.uint8), subjects


def assert_distances_agree(gallery, probes, variance=0.95):
    enrolled = gallery.any(axis=1)
    ours = np.concatenate([each for _, each in leave_one_out(gallery, enrolled, probes, variance)])
    with threadpool_limits(1):  # on a busy machine, BLAS's threads would spin for minutes
        plain = reference.distances(gallery, probes, variance)[..., enrolled]
    np.testing.assert_allclose(ours.swapaxes(0, 1) ** 2, plain**2, rtol=1e-9, atol=1e-7)


@pytest.mark.parametrize("variance", [0.5, 0.95, 0.999])
@pytest.mark.parametrize(("count", "decay"), [(3, 1), (4, 1), (13, 1), (60, 0.3), (150, 0.9), (150, 1.5)])
def test_distances_equal_one_svd_per_fold(count, decay, variance):
    gallery, probes, _ = faces(count, 5, seed=count, decay=decay)
    assert_distances_agree(gallery, [gallery, probes], variance)


@pytest.mark.parametrize("fault", ["duplicates", "outlier", "zeros", "one differs", "all alike", "mirrored"])
def test_distances_of_degenerate_galleries(fault):
    gallery, probes, _ = faces(80, 5)
    if fault == "duplicates":
        gallery[20:] = np.tile(gallery[:20], (3, 1))
    elif fault == "outlier":
        gallery = gallery // 16 + 1
        gallery[7, ::2] = 255
    elif fault == "zeros":
        gallery[[0, 5, 79]] = 0
    elif fault == "mirrored":  # repeats every eigenvalue
        gallery[:] = 128
        gallery[:20, :64] = gallery[40:60, 64:] = probes[:20, :64]
        gallery[20:40, :64] = gallery[60:, 64:] = 255 - probes[:20, :64] + 1
    else:
        gallery[fault == "one differs" :] = gallery[1]
    assert_distances_agree(gallery, [gallery, probes])


def test_figures_follow_from_the_plain_distances_and_failures_count_against_them():
    gallery, probes, subjects = faces(70, 12)
    probes[:6] = 0
    row = validate(gallery, {"method": probes}, subjects, EXACT)["method"]

    plain = reference.distances(gallery, [probes])[0]
    same, other = subjects[:, None] == subjects, ~np.eye(70, dtype=bool)
    genuine, impostor = plain[6:][(same & other)[6:]], plain[6:][~same[6:]]
    rejected = np.full((same & other)[:6].sum(), 1e9)
    scores = -np.concatenate([genuine, rejected, impostor])
    assert row["auc"] == pytest.approx(
        roc_auc_score(np.arange(len(scores)) < len(scores) - len(impostor), scores), abs=1e-12
    )
    spread = np.sqrt((genuine.var() + impostor.var()) / 2)
    assert row["dec"] == pytest.approx(abs(genuine.mean() - impostor.mean()) / spread * 64 / 70)
    hits = (subjects[np.where(other, plain, np.inf).argmin(axis=1)] == subjects) & probes.any(axis=1)
    assert row["rank1"] == pytest.approx(hits[(same & other).any(axis=1)].mean())
    assert (row["probes"], row["failures"], row["protocol"]) == (70, 6, "leave-one-out")
    assert len(row["roc"]["far"]) <= 200
    assert row["roc"]["tar"][-1] == pytest.approx(len(genuine) / (len(genuine) + len(rejected)))


@pytest.mark.parametrize("people", [3, 300])
def test_folds_agree_with_leave_one_out(people):
    gallery, probes, subjects = faces(1500, people)
    probes[::40] = gallery[::97] = 0
    rows = {"reference": gallery, "method": probes}
    exact, folded = (validate(gallery, rows, subjects, options) for options in (EXACT, FOLDS))
    for name in rows:
        assert folded[name]["protocol"] == "10-fold, sampled impostors"
        assert folded[name]["auc"] == pytest.approx(exact[name]["auc"], abs=0.005)
        assert folded[name]["dec"] == pytest.approx(exact[name]["dec"], abs=0.03)
        assert folded[name]["rank1"] == pytest.approx(exact[name]["rank1"], abs=0.02)
    assert validate(gallery, {"method": probes}, subjects, FOLDS)["method"] == folded["method"]


def test_histograms_change_the_figures_by_next_to_nothing(monkeypatch):
    gallery, probes, subjects = faces(300, 10)
    kept = validate(gallery, {"row": probes}, subjects, EXACT)["row"]
    monkeypatch.setattr(eigenfaces, "_KEEP_SCORES_UP_TO", 0)
    binned = validate(gallery, {"row": probes}, subjects, EXACT)["row"]
    assert binned["auc"] == pytest.approx(kept["auc"], abs=1e-6)
    assert binned["eer"] == pytest.approx(kept["eer"], abs=1e-4)


@pytest.mark.parametrize("options", [EXACT, FOLDS])
@pytest.mark.parametrize(
    "case", ["no frames", "two frames", "one subject", "no mates", "empty gallery", "empty probes"]
)
def test_figures_without_support_are_missing(case, options):
    gallery, probes, subjects = faces({"no frames": 0, "two frames": 2}.get(case, 12), 3)
    subjects = {"one subject": subjects * 0, "no mates": np.arange(12)}.get(case, subjects)
    gallery *= case != "empty gallery"
    probes *= case != "empty probes"
    row = validate(gallery, {"row": probes}, subjects, options)["row"]
    assert [row[name] for name in ("auc", "dec", "eer", "rank1")] == [None] * 4
    json.dumps(row, allow_nan=False)


@pytest.mark.parametrize("options", [EXACT, FOLDS])
def test_identical_frames_score_as_chance(options):
    gallery = np.full((12, 64), 9, np.uint8)
    row = validate(gallery, {"row": gallery}, np.arange(12) % 3, options)["row"]
    assert (row["auc"], row["dec"], row["rank1"]) == (0.5, None, 0)


def test_face_vector_averages_the_masked_box():
    frame = np.random.default_rng(0).integers(256, size=(240, 320), dtype=np.uint8)
    mask = np.zeros(frame.shape, bool)
    assert not face_vector(frame, mask).any()
    mask[10:106, 50:114] = True
    mask[40:60, 70:90] = False
    expected = (frame * mask)[10:106, 50:114].reshape(32, 3, 32, 2).mean(axis=(1, 3))
    np.testing.assert_allclose(face_vector(frame, mask), expected.ravel(), atol=0.51)


def test_face_vectors_of_boxes_of_any_size():
    random = np.random.default_rng(1)
    frame = random.integers(256, size=(90, 70), dtype=np.uint8)
    for _ in range(40):
        (top, bottom), (left, right) = (np.sort(random.choice(side + 1, 2, False)) for side in frame.shape)
        mask = np.zeros(frame.shape, bool)
        mask[top:bottom, left:right] = random.random((bottom - top, right - left)) < 0.8
        mask[top, left] = mask[bottom - 1, right - 1] = True
        enlarged = (frame * mask)[top:bottom, left:right].repeat(32, axis=0).repeat(32, axis=1)
        expected = enlarged.reshape(32, bottom - top, 32, right - left).mean(axis=(1, 3))
        np.testing.assert_allclose(face_vector(frame, mask), expected.ravel(), atol=0.51)


def test_leading_faces_are_the_mean_and_the_principal_axes():
    gallery, _, _ = faces(4, 2, pixels=1024)
    found = leading_faces(gallery, 5).reshape(6, -1)
    axes = np.linalg.svd(gallery - gallery.mean(axis=0), full_matrices=False).Vh
    np.testing.assert_allclose(found[0], gallery.mean(axis=0))
    np.testing.assert_allclose(np.abs(found[1:4] @ axes[:3].T), np.eye(3), atol=1e-9)
    assert not found[4:].any()


def test_real_faces(data):
    files = sorted((data / "puj-t360").glob("*/*.tiff"))
    frames = [np.asarray(Image.open(file)) for file in files]
    gallery = np.array([face_vector(frame, frame > 0) for frame in frames])
    row = validate(gallery, {"row": gallery}, [file.parent.name for file in files], EXACT)["row"]
    assert (row["auc"], row["dec"], row["rank1"]) == pytest.approx((0.986, 3.01, 0.962), rel=0.01)
    assert_distances_agree(gallery[::3], [gallery[::3]])
