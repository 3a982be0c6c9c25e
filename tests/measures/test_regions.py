"""Regions as polygons on the standard face: the built-in ones, and the user's."""

import json

import cv2
import numpy as np
import pytest
from matplotlib.path import Path

import thermoseg
from tests.segmentation.test_pretrained import segment, sitter
from thermoseg.errors import UsageError
from thermoseg.measures.face_table import stored_faces
from thermoseg.measures.faces import COLUMNS
from thermoseg.segmentation.standard_face import REGIONS, Atlas, atlas_with

TEMPLE = [[48, -30], [66, -30], [66, -8], [48, -8]]


@pytest.fixture(scope="module")
def frame():
    return sitter(shape=(180, 240)).frame


def test_masks_hold_the_pixels_whose_places_lie_in_the_polygons(frame):
    (face,) = segment(frame).faces
    rng = np.random.default_rng(0)
    stars = {}
    for number in range(70):  # they overlap, and are more than the bits of a number
        angles, radii = np.linspace(0, 2 * np.pi, 7, endpoint=False), rng.uniform(8, 25, (7, 1))
        corners = rng.uniform((-35, -30), (35, 70)) + radii * np.column_stack(
            [np.cos(angles), np.sin(angles)]
        )
        stars[f"star{number}"] = (tuple(map(tuple, corners)),)
    places = face.places().reshape(-1, 2)
    for name, mask in Atlas(stars).masks_on(face).items():
        expected = Path(stars[name][0]).contains_points(places).reshape(mask.shape) & face.mask
        assert np.count_nonzero(mask != expected) < 0.1 * np.count_nonzero(expected)


def test_each_value_is_the_mean_under_the_mask_of_its_region(frame):
    (face,) = segment(frame).faces
    row = thermoseg.measure(frame, regions={"temple": TEMPLE}).iloc[0]
    inner = cv2.erode(face.mask.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
    masks = atlas_with({"temple": tuple(map(tuple, TEMPLE))}).masks_on(face)
    expected = {name: frame[face.area][mask & inner].mean() for name, mask in masks.items()}
    assert list(expected) == [*REGIONS, "temple"]
    assert row[list(expected)].to_dict() == pytest.approx(expected, abs=0.01)
    assert row["canthus_max"] == frame[face.area][masks["canthus"]].max()


@pytest.mark.parametrize("quarters", range(4))
def test_left_is_the_persons_own_left_any_way_up(frame, quarters):
    left, _, width, _ = segment(frame).faces[0].box
    warmer = frame + np.where(np.arange(frame.shape[1]) > left + width / 2, 10.0, 0)  # on the picture's right
    before, after = (thermoseg.measure(np.rot90(each, quarters)).iloc[0] for each in (frame, warmer))
    names = ["cheek_left", "eye_left", "cheek_right", "eye_right"]
    assert (after[names] - before[names]).tolist() == pytest.approx([10, 10, 0, 0], abs=2)


def test_the_far_side_of_a_profile_is_empty():
    row = thermoseg.measure(sitter(pose="profile", artifacts="no").frame).iloc[0]
    near, far = ("right", "left") if row["yaw"] > 0 else ("left", "right")
    assert abs(row["yaw"]) > 45
    assert row[[f"cheek_{near}", f"cheek_{far}", f"eye_{far}"]].isna().tolist() == [False, True, True]


def test_a_unit_converts_regions_and_leaves_the_pose_alone(frame):
    plain, scaled = (
        thermoseg.measure(frame, regions={"temple": np.array(TEMPLE)}, **unit).iloc[0]
        for unit in ({}, {"unit": {"gain": 0.1, "offset": 15}})
    )
    warmth, pose = ["chin", "canthus_max", "temple"], ["yaw", "pitch", "roll"]
    assert scaled[warmth].tolist() == pytest.approx((0.1 * plain[warmth] + 15).tolist())
    assert scaled[pose].tolist() == plain[pose].tolist()


@pytest.mark.parametrize(
    ("regions", "message"),
    [
        ([TEMPLE], "a polygon for each name"),
        ({"nose": TEMPLE}, "nose: faces.csv has a column of that name"),
        ({"=temple": TEMPLE}, "cannot name a column"),
        ({"temple": TEMPLE[:2]}, "temple: give 3 to"),
        ({"temple": [48, -30, 66, -8]}, "temple: give 3 to"),
        ({"temple": [[48, -30], [66], [66, -8]]}, "temple: give 3 to"),
        ({"temple": np.add(TEMPLE, 150)}, "must lie on the standard face"),  # as in pixels
        ({"temple": np.divide(TEMPLE, 140)}, "must lie on the standard face"),  # as shares
        ({"temple": [[0, 0], [20, 20], [40, 40]]}, "must lie on the standard face"),
        ({"temple": [[0, 0], [np.nan, 20], [40, 0]]}, "must lie on the standard face"),
    ],
)
def test_a_region_that_cannot_be_meant_is_refused(frame, regions, message):
    with pytest.raises(UsageError, match=message):
        thermoseg.measure(frame, regions=regions)


def test_a_stored_row_of_the_second_release_lacks_only_the_new_columns():
    (row,) = stored_faces(json.dumps([list(range(21))]))
    values = dict(zip(COLUMNS, row, strict=True))
    assert (values["confidence"], values["mean"], values["canthus"]) == (6, 13, 20)
    assert np.isnan(row[21:]).all()


@pytest.mark.parametrize("lacking", [0, 1, 3])
def test_stored_values_of_the_users_regions_keep_their_names_when_columns_are_added(lacking):
    built_in = list(range(len(COLUMNS) - lacking))
    (row,) = stored_faces(json.dumps([[*built_in, 36.5, 31.5]]), ["temple", "ear"])
    np.testing.assert_array_equal(row, [*built_in, *[np.nan] * lacking, 36.5, 31.5])
