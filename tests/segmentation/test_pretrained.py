import subprocess
import sys
from math import remainder

import cv2
import numpy as np
import pytest
from matplotlib.path import Path
from scipy.stats import spearmanr

import thermoseg
from tests import cameras
from tests.alterations import ALTERATIONS, warped
from tests.segmentation.examples import iou
from thermoseg.phantoms import draw_phantom
from thermoseg.phantoms.accessories import model_face_mask, model_glasses
from thermoseg.phantoms.camera import Exposure
from thermoseg.phantoms.people import Pose
from thermoseg.phantoms.rooms import plain_wall
from thermoseg.phantoms.scenes import Studio
from thermoseg.phantoms.sensor import good_camera
from thermoseg.phantoms.surfaces import rotation
from thermoseg.phantoms.variety import draw_varied_person
from thermoseg.recognition.crops import one_face
from thermoseg.segmentation.pretrained import METHOD, first_generation, inference
from thermoseg.segmentation.pretrained.sessions import shipped
from thermoseg.segmentation.standard_face import MAIN_REGIONS, REGIONS, atlas_with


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


@pytest.mark.parametrize("angle", [-135, -60, 30, 90, 180])
def test_a_head_is_found_any_way_up_and_its_roll_is_told(angle):
    frame, mask = warped(*sitter()[:2], angle, zoom=0.8)
    result = segment(frame)
    assert iou(result.mask, mask) > 0.9
    assert remainder(result.faces[0].pose[2] + angle, 360) == pytest.approx(0, abs=8)


def test_the_outliner_turns_a_face_that_the_finder_has_upside_down(monkeypatch):
    frame, mask, _ = sitter()
    framing = segment(frame).faces[0].framing
    for quarters in (1, 2, 3):
        wrong = framing._replace(angle=framing.angle + quarters * np.pi / 2)
        monkeypatch.setattr(inference, "propose_framings", lambda *_, wrong=wrong: [(wrong, 1.0)])
        assert iou(segment(frame).mask, mask) > 0.9


@pytest.mark.parametrize(
    "name", ["a mug below the chin", "cropped tightly", "cut out on 0, in kelvin", "under a cross-hair"]
)
def test_a_sitter_is_found_in_a_hard_frame(name):
    values, mask = ALTERATIONS[name](*sitter()[:2])
    assert iou(thermoseg.segment(values), mask) > 0.9


def test_hands_animals_and_the_backs_of_heads_are_seldom_taken_for_faces():
    rng = np.random.default_rng(99)
    studio = Studio(rng, sittings=2)
    scenes = [studio.lookalike((160, 200), 60) for _ in range(80)]
    faceless = [scene for scene in scenes if np.count_nonzero(scene.owner) < 100]
    assert len(faceless) > 50
    assert sum(bool(segment(good_camera(rng, scene.heat)).faces) for scene in faceless) <= 1


def test_a_face_that_fills_the_frame_is_found():
    frame, mask, _ = sitter(shape=(720, 960))
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    inside = np.s_[top + 40 : top + height - 40, left + 10 : left + width - 10]
    assert iou(thermoseg.segment(frame[inside]), mask[inside]) > 0.9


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
    assert all(bare.points.values())
    assert all(region.any() for region in atlas_with().masks_on(bare).values())
    assert [name for name, point in covered.points.items() if point] == ["nose_tip"]
    hidden = [name for name, region in atlas_with().masks_on(covered).items() if not region.any()]
    assert hidden == ["canthus", "eye_left", "eye_right"]


def true_region(scene, name):
    inside = [Path(polygon).contains_points(scene.places.reshape(-1, 2)) for polygon in REGIONS[name]]
    return np.any(inside, axis=0).reshape(scene.owner.shape) & (scene.owner > 0)


def test_places_regions_and_pose_match_the_truth_of_scenes_from_another_seed():
    rng, overlaps, millimetres, degrees = np.random.default_rng(99), [], [], []
    studio = Studio(rng, sittings=1)
    for scene in (studio.portrait((240, 240), 100) for _ in range(40)):
        for face in segment(good_camera(rng, scene.heat)).faces[: len(scene.faces) == 1]:
            found = atlas_with().masks_on(face)
            pairs = [(found[name], true_region(scene, name)[face.area]) for name in MAIN_REGIONS]
            overlaps.append([iou(*pair) if pair[1].sum() > 60 else np.nan for pair in pairs])
            errors = np.linalg.norm(face.places() - scene.places[face.area], axis=-1)
            millimetres.append(errors[face.mask & (scene.owner[face.area] > 0)].mean())
            (true,) = scene.faces
            degrees.append(np.subtract(face.pose, (true.yaw, true.pitch, np.degrees(true.angle))))
    assert len(degrees) > 25
    assert (np.nanmedian(overlaps, axis=0) > 0.6).all()
    assert np.median(millimetres) < 5
    assert (np.median(np.abs(degrees), axis=0) < 5).all()


def test_a_warm_surgical_mask_is_no_skin_and_has_no_nose():
    rng, scores, noses = np.random.default_rng(5), [], []
    for _ in range(20):
        person = draw_varied_person(rng)
        person = person.wearing(*model_face_mask(rng, person.head), *model_glasses(rng, 80))
        exposure = Exposure(plain_wall(rng, (240, 320)), mirroring=0.1)
        exposure.add(person, Pose(160, 100, 0.7, rotation(rng.normal(0, 15)), rotation(0)))
        scene = exposure.finish()
        result = segment(good_camera(rng, scene.heat))
        scores.append(iou(result.mask, scene.owner > 0))
        noses += [face.points["nose_tip"] for face in result.faces if not scene.faces[0].visible[0]]
    assert np.median(scores) > 0.85
    assert len(noses) > 10
    assert not any(noses)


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
    assert 0 < sum(map(len, [*shipped().values(), *first_generation.networks().values()])) < 10e6


@pytest.mark.parametrize("name", cameras.LABELLED)
def test_real_cameras_are_segmented_without_labels(data, name):
    examples = cameras.examples(data, name)
    results = [segment(each.frame) for each in examples]
    scores = [iou(result.mask, each.mask) for result, each in zip(results, examples, strict=True)]
    assert np.mean(scores) >= 0.9
    assert min(scores) >= 0.5
    assert spearmanr(scores, [result.confidence for result in results]).statistic > 0.3


@pytest.mark.parametrize("name", ["upside down", "a quarter turn", "a mug below the chin", "cropped tightly"])
def test_real_faces_are_segmented_nearly_as_well_in_hard_frames(data, name):
    pairs = [(each.frame, each.mask) for set_ in ("kiosk", "driver") for each in cameras.examples(data, set_)]
    hard = [ALTERATIONS[name](*pair) for pair in pairs]
    assert np.mean([iou(thermoseg.segment(values), mask) for values, mask in hard]) > 0.89


@pytest.mark.parametrize("locate", [cameras.points_of, cameras.spots_of])
@pytest.mark.parametrize("name", ["kiosk", "driver"])
def test_real_points_lie_within_4_percent_of_the_width(data, name, locate):
    errors = cameras.point_errors(data, name, locate)
    assert np.nanmean(errors) < 0.04
    assert np.isnan(errors).mean() < 0.1


def test_strangers_pictures_have_the_faces_that_people_drew_and_no_others(data):
    for _, path, frame, labelled in cameras.outside_pictures(data):
        faces = segment(frame).faces
        assert len(faces) == len(labelled), path
        assert all(any(cameras.is_in_box(face, labels) for face in faces) for labels in labelled), path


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
