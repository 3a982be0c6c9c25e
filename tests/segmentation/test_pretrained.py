import subprocess
import sys
from importlib.resources import files

import cv2
import numpy as np
import pytest
from scipy.stats import spearmanr

import thermoseg
from tests import cameras
from tests.segmentation.examples import iou
from thermoseg.phantoms import draw_phantom
from thermoseg.phantoms.scenes import Studio
from thermoseg.phantoms.sensor import good_camera
from thermoseg.recognition.crops import one_face
from thermoseg.segmentation.pretrained import METHOD, inference
from thermoseg.segmentation.pretrained.faces import REGIONS


def segment(frame, steps=None):
    return METHOD.segment(frame, METHOD.params(), None, steps)


def sitter(subject=0, shape=(240, 320), **tags):
    drawn = (draw_phantom(subject, frame, shape=shape) for frame in range(200))
    wanted = tags or {"pose": "frontal", "artifacts": "no"}
    return next(each for each in drawn if wanted.items() <= each.tags.items())


@pytest.mark.parametrize("shape", [(240, 320), (60, 80), (512, 640), (321, 239), (1080, 1920)])
def test_sitters_are_segmented_in_frames_of_any_shape(shape):
    phantoms = [draw_phantom(subject, 0, shape=shape) for subject in range(6)]
    assert np.mean([iou(thermoseg.segment(frame), mask) for frame, mask, _ in phantoms]) > 0.9


@pytest.mark.parametrize("angle", [-60, 30, 90])
def test_a_tilted_head_is_found(angle):
    frame, mask, _ = sitter()
    turn = cv2.getRotationMatrix2D((160, 120), angle, 0.8)
    frame, mask = (cv2.warpAffine(each.view(np.uint8), turn, (320, 240)) for each in (frame, mask))
    assert iou(thermoseg.segment(frame), mask > 0) > 0.88


def test_a_face_that_fills_the_frame_is_found():
    frame, mask, _ = sitter(shape=(720, 960))
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    inside = np.s_[top + 40 : top + height - 40, left + 10 : left + width - 10]
    assert iou(thermoseg.segment(frame[inside]), mask[inside]) > 0.9


def test_a_face_that_is_cut_out_of_black_needs_no_finder(monkeypatch):
    monkeypatch.setattr(inference, "proposals", lambda *_: [])
    frame, mask, _ = sitter()
    assert iou(segment(frame * mask).mask, mask) > 0.9
    assert not segment(frame).faces


def test_a_plain_shape_on_black_is_no_face():
    black = np.zeros((240, 206), np.uint8)
    assert not segment(black).faces
    assert not segment(cv2.ellipse(black, (100, 120), (50, 72), 0, 0, 360, (220,), -1)).faces


def test_real_faces_that_are_cut_out_are_all_found(data):
    frames = [thermoseg.read_frame(path) for path in sorted(data.glob("puj-t360/*/*.tiff"))[::5]]
    assert min(iou(segment(frame).mask, frame > 0) for frame in frames) > 0.75


def test_every_face_is_in_the_mask_and_the_largest_comes_first():
    frame, truth = np.full((240, 480), 18, np.uint8), np.zeros((240, 480), bool)
    for subject, (side, left) in enumerate([(42, 0), (180, 60), (120, 310)]):
        drawn, place = sitter(subject, (side, side * 4 // 3)), np.s_[-side:, left : left + side * 4 // 3]
        frame[place], truth[place] = drawn.frame, drawn.mask
    result = segment(frame)
    assert np.searchsorted([60, 310], [face.box[0] for face in result.faces]).tolist() == [1, 2, 0]
    assert iou(result.mask, truth) > 0.88
    largest = one_face(result.mask, result.faces[0].box)
    assert np.array_equal(largest[:, 60:310], result.mask[:, 60:310])
    assert largest.sum() == result.mask[:, 60:310].sum()


@pytest.mark.parametrize("shape", [(240, 320), (1, 1), (2, 5000), (900, 3)])
def test_a_flat_frame_has_no_face(shape):
    mask, confidence, faces = segment(np.full(shape, 90, np.uint8))
    assert (mask.shape, mask.any(), confidence, faces) == (shape, False, 0, ())


def test_lenses_hide_the_eye_corners_and_nothing_else():
    (bare,), (covered,) = (
        segment(sitter(**tags).frame).faces
        for tags in ({}, {"glasses": "yes", "headwear": "none", "pose": "frontal"})
    )
    assert all(bare.points().values())
    assert all(region.any() for region in bare.regions().values())
    assert [name for name, point in covered.points().items() if point] == ["nose_tip"]
    assert all(covered.regions()[name].any() for name in ("forehead", "nose", "cheeks"))


def test_regions_match_the_truth_of_scenes_from_another_seed():
    rng, overlaps = np.random.default_rng(99), []
    studio = Studio(rng, sittings=1)
    for _ in range(40):
        scene = studio.portrait((240, 240), 100)
        for face in segment(good_camera(rng, scene.heat)).faces[:1]:
            found, truth = face.regions(), scene.region[face.area]
            pairs = [(found[name], truth == number) for number, name in enumerate(REGIONS, start=1)]
            overlaps.append([iou(*pair) if pair[1].sum() > 60 else np.nan for pair in pairs])
    assert (np.nanmedian(overlaps, axis=0) > 0.6).all()


def test_steps_end_with_the_mask():
    steps = []
    mask = segment(draw_phantom(20, 0).frame, steps).mask
    assert np.array_equal(steps[-1].mask, mask)
    assert all(step.mask is None or step.mask.shape == step.picture.shape for step in steps)


def test_it_needs_no_torch_and_its_weights_are_small():
    script = """
import sys
sys.modules["torch"] = sys.modules["onnx"] = None
import thermoseg, thermoseg.phantoms
assert thermoseg.segment(thermoseg.phantoms.draw_phantom(0, 0).frame).any()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    weights = [
        each for each in files("thermoseg.segmentation.pretrained").iterdir() if each.name.endswith(".onnx")
    ]
    assert 0 < sum(len(each.read_bytes()) for each in weights) < 10e6


@pytest.mark.parametrize("name", cameras.LABELLED)
def test_real_cameras_are_segmented_without_labels(data, name):
    examples = cameras.examples(data, name)
    results = [segment(each.frame) for each in examples]
    scores = [iou(result.mask, each.mask) for result, each in zip(results, examples, strict=True)]
    assert np.mean(scores) >= 0.9
    assert min(scores) >= 0.5
    assert spearmanr(scores, [result.confidence for result in results]).statistic > 0.3


@pytest.mark.parametrize("name", ["kiosk", "driver"])
def test_real_points_lie_within_4_percent_of_the_width(data, name):
    errors = cameras.point_errors(data, name)
    assert np.nanmean(errors) < 0.04
    assert np.isnan(errors).mean() < 0.1


def test_real_empty_rooms_get_empty_masks(data):
    paths = list((data / "cameras/empty-rooms").rglob("*.png"))
    assert [thermoseg.segment(thermoseg.read_frame(path)).any() for path in paths] == [False] * 12


@pytest.mark.parametrize(
    ("name", "noses"),  # model-labelled
    [("3312.png", [(277, 131), (199, 137), (376, 160)]), ("4076.png", [(97, 137), (42, 155), (137, 63)])],
)
def test_real_groups_in_the_sun_have_every_face_that_looks_at_the_camera(data, name, noses):
    mask = thermoseg.segment(thermoseg.read_frame(data / "cameras/groups" / name))
    assert all(mask[y, x] for x, y in noses)
    assert not mask[190:].any()  # hands, legs and the hot ground


@pytest.mark.parametrize("name", cameras.LABELLED)
def test_real_black_hot_frames_are_refused_until_the_call_says_so(data, name):
    for frame in (each.frame for each in cameras.examples(data, name)[::3]):
        with pytest.raises(thermoseg.ThermosegError, match='polarity="black-hot"'):
            thermoseg.segment(~frame, "method2")
        assert np.array_equal(thermoseg.segment(~frame, polarity="black-hot"), thermoseg.segment(frame))
