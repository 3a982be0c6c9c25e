import subprocess
import sys

import cv2
import numpy as np
import pytest

from thermoseg.errors import ThermosegError, UsageError
from thermoseg.segmentation import unet
from thermoseg.segmentation.unet import METHOD, UNet, examples
from thermoseg.sources.phantoms import draw_phantom

torch = pytest.importorskip("torch")
onnxruntime = pytest.importorskip("onnxruntime")
TRAINER = METHOD.trainer


def labelled(subjects, frames=2, **options):
    return [draw_phantom(subject, frame, **options)[:2] for subject in subjects for frame in range(frames)]


def fit(summary, progress=lambda done, total: None, **params):
    return TRAINER.finalise(summary, UNet(**params), progress)


def same(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[key], second[key]) for key in first)


def iou(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


@pytest.fixture(scope="module")
def summary():
    return TRAINER.summarise(labelled(range(12)))


@pytest.fixture(scope="module")
def model(summary):
    return fit(summary, steps=130, threads=1)


def segment(frame, model, steps=None):
    return METHOD.segment(frame, UNet(), model, steps)


@pytest.mark.parametrize("shape", [(240, 320), (120, 160), (512, 640), (321, 239), (270, 480)])
def test_a_short_training_segments_strangers_in_frames_of_any_shape(model, shape):
    results = [(segment(frame, model), truth) for frame, truth in labelled(range(20, 24), shape=shape)]
    assert all(result.mask.dtype == bool and 0 < result.confidence <= 1 for result, _ in results)
    assert np.mean([iou(result.mask, truth) for result, truth in results]) > 0.85


def test_a_small_face_in_a_corner_is_found(model):
    scores = []
    for small, skin in labelled(range(20, 24), shape=(120, 160)):
        frame = np.pad(small, ((120, 0), (0, 160)), constant_values=np.percentile(small, 20))
        scores.append(iou(segment(frame, model).mask, np.pad(skin, ((120, 0), (0, 160)))))
    assert np.median(scores) > 0.8


def test_confidence_falls_with_the_real_quality(model):
    def measure(change):
        pairs = [(segment(change(f), model), change(m)) for f, m in labelled(range(20, 24))]
        return np.mean([(result.confidence, iou(result.mask, truth)) for result, truth in pairs], axis=0)

    assert (measure(np.flipud) < measure(np.asarray)).all()


@pytest.mark.parametrize("shape", [(240, 320), (1, 1), (2, 5000), (900, 3)])
def test_a_flat_frame_has_no_face(model, shape):
    mask, confidence = segment(np.full(shape, 90, np.uint8), model)
    assert (mask.shape, mask.any(), confidence) == (shape, False, 0)


def test_steps_end_with_the_mask(model):
    steps = []
    mask = segment(draw_phantom(20, 0).frame, model, steps).mask
    assert np.array_equal(steps[-1].mask, mask)
    assert all(step.mask is None or step.mask.shape == step.picture.shape for step in steps)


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
    for bad in (None, {"face": np.zeros(256)}, model | {"onnx": model["onnx"][:1000]}):
        with pytest.raises(UsageError, match=r"unet.* model"):
            segment(draw_phantom(20, 0).frame, bad)


def test_the_seed_decides_the_model_and_threads_do_not(summary, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    first = fit(summary, steps=3, threads=1)
    assert same(first, fit(summary, steps=3, threads=3))
    assert not same(first, fit(summary, steps=3, seed=1))
    assert not same(first, fit(examples.add_synthetic(summary, UNet(), labelled([30])), steps=3))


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


def test_a_close_up_holds_the_whole_face_though_glasses_part_it():
    mask = np.zeros((240, 320), np.uint8)
    cv2.ellipse(mask, (90, 120), (50, 80), 0, 0, 360, 1, cv2.FILLED)
    whole = TRAINER.summarise([(mask, mask > 0)])["faces"][0, 1]
    mask[95:125] = 0
    parted = TRAINER.summarise([(mask, mask > 0)])["faces"][0, 1]
    assert cv2.boundingRect(parted) == cv2.boundingRect(whole)


def test_the_onnx_network_computes_what_torch_does():
    from thermoseg.segmentation.unet.network import Network, to_onnx

    torch.manual_seed(0)
    network, pictures = Network((8, 16, 24)), 3 * torch.randn(2, 1, 32, 48) + 1
    for _ in range(30):
        network(pictures)  # moves the normalisations' statistics off their start
    session = onnxruntime.InferenceSession(to_onnx(network), providers=["CPUExecutionProvider"])
    expected = network.eval()(pictures).numpy(force=True)
    np.testing.assert_allclose(session.run(None, {"picture": pictures.numpy()})[0], expected, atol=1e-4)


def test_orthogonalising_keeps_directions_and_levels_strengths():
    from thermoseg.segmentation.unet.muon import orthogonalise

    matrix = np.random.default_rng(0).normal(size=(16, 72)) * np.geomspace(1, 10, 16)[:, None]
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    levelled = left.T @ orthogonalise(torch.from_numpy(matrix)).numpy() @ right.T
    np.testing.assert_allclose(levelled, np.eye(16), atol=0.35)


@pytest.mark.parametrize(
    ("absent", "training", "extra"),
    [("torch", True, "unet"), ("onnx", True, "unet"), ("onnxruntime", False, "onnx"), ("torch", False, None)],
)
def test_a_missing_extra_is_named(monkeypatch, absent, training, extra):
    monkeypatch.setitem(sys.modules, absent, None)
    if extra is None:
        unet.check_installed(training)
    else:
        with pytest.raises(UsageError, match=rf"needs {absent}: pip install 'thermoseg\[{extra}\]'"):
            unet.check_installed(training)
