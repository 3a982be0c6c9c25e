import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from thermoseg.segmentation.pretrained.sessions import predict, shipped
from thermoseg.segmentation.pretrained.views import CLOSE_UP, PLACE_UNIT, Facts, Framing, pyramid
from thermoseg.segmentation.standard_face import POINTS

torch = pytest.importorskip("torch")

from thermoseg.segmentation.training.close_ups import CloseUps  # noqa: E402
from thermoseg.segmentation.training.muon import orthogonalise  # noqa: E402
from thermoseg.segmentation.training.networks import Finder, Outliner  # noqa: E402
from thermoseg.segmentation.training.onnx_files import from_onnx, to_onnx  # noqa: E402


@pytest.mark.parametrize(("kind", "name"), [(Finder, "finder"), (Outliner, "outliner")])
def test_the_shipped_networks_load_into_torch_and_compute_the_same_there(kind, name):
    network = from_onnx(kind, shipped()[name].tobytes()).eval()
    assert to_onnx(network) == shipped()[name].tobytes()
    picture = np.random.default_rng(0).standard_normal(CLOSE_UP, np.float32)
    expected = network(torch.from_numpy(picture)[None, None])
    for ours, theirs in zip(predict(shipped()[name], picture), expected, strict=True):
        np.testing.assert_allclose(ours, theirs[0].numpy(force=True), atol=2e-3)


@pytest.mark.parametrize("name", ["finder", "outliner"])
def test_the_command_trains_the_same_weights_from_the_same_seed(tmp_path, name):
    def train(folder):
        command = [sys.executable, "-m", "thermoseg.segmentation.training", name, "--steps", "3"]
        start = files("thermoseg.segmentation.pretrained.first_generation")
        subprocess.run([*command, "--start", start, "--to", tmp_path / folder], check=True)
        return (tmp_path / folder / f"{name}.onnx").read_bytes()

    assert train("first") == train("second")


def test_training_that_is_killed_goes_on_from_its_checkpoint(tmp_path):
    script = """
import pathlib, sys
from thermoseg.segmentation.training import pretraining
pretraining.CHECKPOINT_STEPS = 2
pretraining.pretrain("finder", pathlib.Path("."), 0, int(sys.argv[1]), None, False)
"""
    command = [sys.executable, "-c", script]
    with subprocess.Popen([*command, "1000"], cwd=tmp_path, stdout=subprocess.PIPE, text=True) as training:
        assert "step 2 of" in training.stdout.readline()
        training.kill()
    before = torch.load(tmp_path / "finder.checkpoint")["learner"]
    steps = before["done"] + 1
    subprocess.run([*command, str(steps)], cwd=tmp_path, check=True)
    after = torch.load(tmp_path / "finder.checkpoint")["learner"]
    assert after["done"] == after["adam"]["state"][0]["step"] == steps
    name = "rise.join.0.weight"
    assert (
        0 < (after["network"][name] - before["network"][name]).norm() < 0.1 * before["network"][name].norm()
    )


def test_drawn_points_lie_at_their_places_on_the_standard_face():
    errors = []
    for example in CloseUps(np.random.default_rng(0), faces=60, decoys=0).batch():
        for (x, y), place, seen in zip(
            example.points, POINTS.values(), example.facts[Facts.SEEN], strict=True
        ):
            if seen and abs(example.facts[Facts.POSE][0]) < 1 and 0 < x < 94 and 0 < y < 110:
                at = [[(y - 0.5) / 2], [(x - 0.5) / 2]]  # on the map of half the size
                found = [map_coordinates(plane, at, order=1)[0] for plane in example.places]
                errors.append(PLACE_UNIT * np.array(found) - place)
    assert np.isfinite(errors).all(axis=1).sum() > 40
    assert np.nanpercentile(np.abs(errors), 90) < 5  # millimetres; a pixel of the map is 5


def test_a_decoy_that_fools_the_network_is_shown_again_and_no_other():
    def pictures_after(odds):
        examples = CloseUps(np.random.default_rng(0), faces=0, decoys=30)
        examples.batch()
        shown = list(examples._last_sights)
        examples.review(np.full(30, odds))
        examples.batch()
        return sum(any(sight is old for old in shown) for sight in examples._last_sights)

    assert pictures_after(5.0) > 0 == pictures_after(-9.0)


def test_a_step_leads_to_the_framing_that_it_was_worked_out_for():
    rng = np.random.default_rng(0)
    for start, end in rng.uniform((0, 0, 0.2, -3), (300, 200, 4, 3), (50, 2, 4)):
        assert Framing(*start).moved(Framing(*start).step_to(Framing(*end))) == pytest.approx(tuple(end))


def test_the_levels_of_a_mosaic_never_overlap():
    for shape in np.random.default_rng(0).integers(1, 400, (200, 2)):
        mosaic, levels = pyramid(np.zeros(shape, np.uint8))
        for level in levels:
            mosaic[level.area] += 1
        assert mosaic.max() == 1
        assert mosaic.sum() == sum(level.rows * level.columns for level in levels)


def test_orthogonalising_keeps_directions_and_levels_strengths():
    matrix = np.random.default_rng(0).normal(size=(16, 72)) * np.geomspace(1, 10, 16)[:, None]
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    levelled = left.T @ orthogonalise(torch.from_numpy(matrix)).numpy() @ right.T
    np.testing.assert_allclose(levelled, np.eye(16), atol=0.35)
