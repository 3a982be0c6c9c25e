import cv2
import numpy as np
import pytest

from tests.recognition.accuracy import drivers, in_a_run, through_the_verifier
from tests.recognition.pictures import textured_face
from thermoseg.recognition.crops import crop, one_face
from thermoseg.recognition.geometry import agreement
from thermoseg.recognition.options import Sift
from thermoseg.recognition.sift import describe
from thermoseg.recognition.skin import NO_POINTS, Points

POINTS = np.array([(50, 68, 1), (42, 48, 1), (58, 48, 1)])


def posed(subject, degrees=0, zoom=1):
    """A frame, its mask and its points."""
    move = cv2.getRotationMatrix2D((50, 60), degrees, zoom) + np.array([[0, 0, 150], [0, 0, 140]])
    face = textured_face(subject, 0)
    frame, cover = (cv2.warpAffine(each, move, (400, 400)) for each in (face, np.uint8(255) * (face > 0)))
    return frame, cover > 127, Points(*map(tuple, POINTS @ move.T))


def features(frame, mask, points, **settings):
    return describe(crop(frame, mask, "skin", points), Sift(**settings), "skin")


@pytest.mark.parametrize(("degrees", "zoom"), [(30, 1), (-40, 0.8), (25, 2.5)])
def test_the_points_undo_a_roll_at_any_size(degrees, zoom):
    upright, (frame, mask, points) = features(*posed(0)), posed(0, degrees, zoom)
    aligned = agreement(features(frame, mask, points), upright)
    assert aligned > 0.8
    assert agreement(features(frame, mask, NO_POINTS), upright) < aligned / 2
    assert agreement(features(*posed(1, degrees, zoom)), upright) < aligned / 2


def test_nothing_outside_the_mask_takes_part():
    frame, mask, points = posed(0, 10)
    mask[180:195] = False  # as spectacles would
    other = np.where(mask, frame, np.random.default_rng(0).integers(256, size=mask.shape, dtype=np.uint8))
    np.testing.assert_equal(crop(other, mask, "skin", points), crop(frame, mask, "skin", points))


@pytest.mark.parametrize(
    "settings", [{"max_keypoints": 50}, {"size": 48}, {"size": None, "local_contrast": None}]
)
def test_the_grid_follows_the_settings(settings):
    count = len(features(*posed(0), **settings).descriptors)
    assert 0.8 < count / Sift(**settings).max_keypoints <= 1


@pytest.mark.parametrize("part", [np.s_[:0], np.s_[5, 5], np.s_[9], np.s_[::399, ::399], np.s_[:2], np.s_[:]])
def test_odd_masks_give_bounded_features(part):
    frame, mask = (
        np.random.default_rng(0).integers(256, size=(400, 400), dtype=np.uint8),
        np.zeros((400, 400), bool),
    )
    mask[part] = True
    assert len(features(frame, mask, NO_POINTS).descriptors) <= 400


def test_one_face_keeps_its_pieces_and_drops_a_neighbour_in_its_box():
    face, neighbour = np.zeros((2, 60, 60), bool)
    face[10:20, 10:30] = face[25:50, 10:40] = neighbour[:14, 35:] = True
    np.testing.assert_equal(one_face(face | neighbour, (10, 10, 30, 40)), face)


def test_real_drivers_are_known_across_sessions(data, scheduler):
    frames = drivers(data)
    face = in_a_run(frames, ["default"], repeats=5, address=scheduler)["face"]
    assert face["sessions"] == {"rule": "apart", "subjects_apart": 6, "subjects_mixed": 0}
    for success, eer in ((face["rank1"], face["eer_raw"]), through_the_verifier(frames, repeats=2)):
        assert success >= 0.95 and eer <= 0.055
