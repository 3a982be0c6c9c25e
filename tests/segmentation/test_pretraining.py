import subprocess
import sys
from itertools import islice

import numpy as np
import pytest

from thermoseg.segmentation.pretrained.faces import REGIONS
from thermoseg.segmentation.pretrained.sessions import predict, shipped
from thermoseg.segmentation.pretrained.views import CLOSE_UP, Window, pyramid

torch = pytest.importorskip("torch")

from thermoseg.segmentation.training import drawn  # noqa: E402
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


def test_the_command_trains_the_same_weights_from_the_same_seed(tmp_path):
    def train(folder):
        command = [sys.executable, "-m", "thermoseg.segmentation.training", "--length", "0.0001"]
        subprocess.run([*command, "--to", tmp_path / folder], check=True)
        return {path.name: path.read_bytes() for path in (tmp_path / folder).iterdir()}

    first = train("first")
    assert first.keys() == {"finder.onnx", "outliner.onnx"}
    assert first == train("second")


def test_drawn_points_lie_in_their_regions_and_in_their_order():
    hits = []
    for example in islice(drawn.close_ups(np.random.default_rng(0)), 60):
        if (example.chances == 1).all() and np.ptp(example.points[1:, 0]) > 4:  # not a profile
            assert example.points[1, 0] < example.points[2, 0]
            x, y = example.points.round().astype(int).T
            hits += [REGIONS[int(number) - 1] for number in example.regions[y, x]]
    assert len(hits) > 30
    assert np.mean(np.array(hits) == ["nose", "canthus", "canthus"] * (len(hits) // 3)) > 0.9


def test_a_step_leads_to_the_window_that_it_was_worked_out_for():
    rng = np.random.default_rng(0)
    for start, end in rng.uniform((0, 0, 0.2, -3), (300, 200, 4, 3), (50, 2, 4)):
        assert Window(*start).moved(Window(*start).step_to(Window(*end))) == pytest.approx(tuple(end))


def test_the_levels_of_a_sheet_never_overlap():
    for shape in np.random.default_rng(0).integers(1, 400, (200, 2)):
        sheet, levels = pyramid(np.zeros(shape, np.uint8))
        for level in levels:
            sheet[level.area] += 1
        assert sheet.max() == 1
        assert sheet.sum() == sum(level.rows * level.columns for level in levels)


def test_orthogonalising_keeps_directions_and_levels_strengths():
    matrix = np.random.default_rng(0).normal(size=(16, 72)) * np.geomspace(1, 10, 16)[:, None]
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    levelled = left.T @ orthogonalise(torch.from_numpy(matrix)).numpy() @ right.T
    np.testing.assert_allclose(levelled, np.eye(16), atol=0.35)
