import re
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import thermoseg
from tests.segmentation.examples import iou
from thermoseg.errors import ThermosegError, UsageError
from thermoseg.phantoms import draw_phantom
from thermoseg.segmentation import unet
from thermoseg.segmentation.pretrained import first_generation
from thermoseg.segmentation.pretrained.sessions import shipped
from thermoseg.segmentation.unet import METHOD, UNet, examples

torch = pytest.importorskip("torch")
TRAINER = METHOD.trainer


def labelled(subjects, frames=2, **options):
    return [draw_phantom(subject, frame, **options)[:2] for subject in subjects for frame in range(frames)]


def without_the_chin(pairs):
    """Labels by another convention than `pretrained`'s."""
    for frame, mask in pairs:
        _, top, _, height = cv2.boundingRect(mask.view(np.uint8))
        yield frame, mask & (np.arange(len(mask)) < top + 0.75 * height)[:, None]


def fit(summary, progress=lambda done, total: None, **params):
    return TRAINER.finalise(summary, UNet(**params), progress)


def same(first, second):
    return first.keys() == second.keys() and all(
        np.array_equal(first[key], second[key], equal_nan=True) for key in first
    )


@pytest.fixture(scope="module")
def summary():
    return TRAINER.summarise(without_the_chin(labelled(range(8))))


@pytest.fixture(scope="module")
def model(summary):
    return fit(summary, steps=100, threads=1)


def segment(frame, model, steps=None):
    return METHOD.segment(frame, UNet(), model, steps)


@pytest.mark.parametrize("shape", [(240, 320), (120, 160), (512, 640), (321, 239)])
def test_a_short_tuning_learns_where_the_labels_draw_the_line(model, shape):
    strangers = list(without_the_chin(labelled(range(20, 24), shape=shape)))
    tuned = np.mean([iou(segment(frame, model).mask, truth) for frame, truth in strangers])
    untuned = np.mean([iou(thermoseg.segment(frame), truth) for frame, truth in strangers])
    assert tuned > max(0.85, untuned + 0.05)


def test_faces_that_pretrained_misses_are_learnt():
    def upside_down(subjects):
        return [(np.flipud(~frame).copy(), np.flipud(mask).copy()) for frame, mask in labelled(subjects)]

    summary = TRAINER.summarise(upside_down(range(8)))
    assert summary["mistakes"].any()
    model = fit(summary, steps=200, threads=1)
    assert (
        np.median([iou(segment(frame, model).mask, truth) for frame, truth in upside_down([20, 21])]) > 0.75
    )


def test_the_finder_is_left_alone_where_it_makes_no_mistake(model):
    assert np.array_equal(model["finder"], shipped()["finder"])


def test_a_model_of_the_first_release_gives_the_masks_that_it_gave():
    """That release wrote both files, from phantoms and with narrow networks. Never write them again."""
    folder = Path(__file__).with_name("format1")
    with np.load(folder / "unet-masks.npz") as saved:
        masks = thermoseg.segment(saved["frames"], "unet", model=folder / "unet.npz")
        assert iou(masks, saved["masks"]) > 0.999


def test_a_model_of_the_second_release_gives_the_masks_that_it_gave(tmp_path):
    """That release wrote the file, by a model that held its own networks untuned. Never write it again."""
    networks = first_generation.networks()
    arrays = networks | {"second_outliner": networks["outliner"]}
    np.savez(tmp_path / "unet.npz", thermoseg_format=3, thermoseg_method="unet", **arrays)
    with np.load(Path(__file__).with_name("format2") / "unet-masks.npz") as saved:
        masks = thermoseg.segment(saved["frames"], "unet", model=tmp_path / "unet.npz")
        assert iou(masks, saved["masks"]) > 0.999
        confidences = [segment(frame, arrays).confidence for frame in saved["frames"]]
        assert confidences == pytest.approx(saved["confidences"], abs=1e-4)


def test_a_saved_model_needs_neither_pickle_nor_torch(model, tmp_path):
    frame = draw_phantom(20, 0).frame
    np.savez(tmp_path / "all.npz", frame=frame, mask=segment(frame, model).mask, **model)
    script = """
import sys, numpy
sys.modules["torch"] = sys.modules["onnx"] = None
from thermoseg.segmentation.unet import METHOD, UNet
assert "onnxruntime" not in sys.modules
saved = dict(numpy.load("all.npz"))
assert (METHOD.segment(saved["frame"], UNet(), saved, None).mask == saved["mask"]).all()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_models_are_not_mixed_up(model, summary):
    frame, other = draw_phantom(20, 0).frame, fit(summary, steps=1)
    expected = segment(frame, model).mask
    for _ in range(6):  # fresh copies, whose addresses Python reuses
        for source in (model, other):
            mask = segment(frame, {name: array.copy() for name, array in source.items()}).mask
            assert np.array_equal(mask, expected) == (source is model)


def test_a_missing_foreign_or_damaged_model_is_refused(model):
    for bad in (None, {"face": np.zeros(256)}, model | {"outliner": model["outliner"][:1000]}):
        with pytest.raises(UsageError, match=r"needs a model|model is damaged"):
            segment(draw_phantom(20, 0).frame, bad)


def test_the_seed_decides_the_model_and_threads_do_not(summary, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    first = fit(summary, steps=3, threads=1)
    assert same(first, fit(summary, steps=3, threads=3))
    assert not same(first, fit(summary, steps=3, seed=1))


def test_training_reports_progress_and_leaves_torch_as_it_was(summary):
    calls, threads, state = [], torch.get_num_threads(), torch.get_rng_state()
    torch.set_num_threads(3)
    fit(summary, lambda *call: calls.append(call), steps=2)
    after = torch.get_num_threads()
    torch.set_num_threads(threads)
    assert after == 3
    assert torch.equal(state, torch.get_rng_state())
    assert calls == [(done, calls[0][1]) for done in range(calls[0][1] + 1)]


@pytest.mark.parametrize("count", [0, 1])
def test_training_needs_a_face(count):
    frame, mask = labelled([0])[0]
    with pytest.raises(ThermosegError, match="no training mask shows a face"):
        fit(TRAINER.summarise([(frame, np.zeros_like(mask))] * count), steps=1)


def test_the_summary_is_bounded_and_ignores_order_and_batches(monkeypatch):
    monkeypatch.setattr(examples, "MOST_EXAMPLES", 5)
    pairs = labelled(range(3)) + labelled([3], shape=(100, 70))
    whole = TRAINER.summarise(pairs)
    assert {len(rows) for rows in whole.values()} == {5}
    rng = np.random.default_rng(0)
    for batches in (1, 3, 11):
        parts = np.array_split(rng.permutation(len(pairs)), batches)
        assert same(whole, TRAINER.merge([TRAINER.summarise(pairs[i] for i in part) for part in parts]))


def test_a_missed_face_is_framed_whole_though_glasses_part_it():
    frame, mask = np.zeros((2, 240, 320), np.uint8)
    cv2.ellipse(mask, (90, 120), (50, 80), 0, 0, 360, 1, cv2.FILLED)
    whole = TRAINER.summarise([(frame, mask > 0)])["faces"][0, 1]
    mask[95:125] = 0
    parted = TRAINER.summarise([(frame, mask > 0)])["faces"][0, 1]
    assert whole.any()
    assert cv2.boundingRect(parted) == cv2.boundingRect(whole)


@pytest.mark.parametrize("absent", ["torch", "onnx"])
def test_a_missing_extra_is_named_for_training_alone(monkeypatch, absent):
    monkeypatch.setitem(sys.modules, absent, None)
    unet.check_installed(False)
    advice = f"needs {absent}: run {sys.executable} -m pip install {absent}"
    with pytest.raises(UsageError, match=re.escape(advice) + "$"):
        unet.check_installed(True)
