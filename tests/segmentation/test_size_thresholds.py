"""The branches that only large frames, crowds or many models reach, with their thresholds set low."""

import numpy as np
import pytest

from tests.segmentation.examples import iou, scene, segmenter
from thermoseg.phantoms import draw_phantom
from thermoseg.segmentation import scaling
from thermoseg.segmentation import scene as scenes
from thermoseg.segmentation.pretrained import inference, proposals, sessions
from thermoseg.segmentation.steps.sizing import shrink


@pytest.fixture(scope="module")
def pair():
    """Two people side by side."""
    return np.hstack([draw_phantom(subject, 0).frame for subject in (0, 1)])


@pytest.mark.parametrize("name", ["cho", "chan_vese", "method1", "method2"])
@pytest.mark.parametrize("working_size", [120, 80, 60])
def test_a_face_is_found_in_a_shrunken_frame(name, working_size):
    frame, face = scene(3, (241, 323))  # no factor divides it
    assert shrink(frame, working_size).shape[0] == pytest.approx(working_size, abs=1)
    mask = segmenter(name, working_size=working_size)(frame)
    assert mask[face].mean() > 0.85
    assert iou(mask, face) > (0.25 if name == "cho" else 0.65)  # cho keeps the shoulders


def test_a_coarse_grid_and_thumbnail_still_show_the_person_beside_a_mug(monkeypatch):
    frame, face = scene(3, (241, 323))
    celsius = 20 + frame / 14
    celsius[20:50, 20:50] = 80
    monkeypatch.setattr(scaling, "_GRID", 24)
    monkeypatch.setattr(scenes, "THUMBNAIL", 20)
    prepared = scenes.prepare(celsius)
    assert not prepared.no_face
    assert np.median(prepared.grey[face]) > 200


def test_in_a_crowd_only_the_likeliest_framings_get_a_look(pair, monkeypatch):
    finder = sessions.shipped()["finder"]
    every = proposals.propose_framings(pair, finder, 0)
    monkeypatch.setattr(proposals, "MOST_LOOKS", 1)
    assert len(every) > 1
    assert proposals.propose_framings(pair, finder, 0) == every[:1]


def test_a_frame_shrunk_further_for_the_finder_gives_the_same_faces(pair, monkeypatch):
    def boxes():
        return sorted(face.box for face in inference.find_faces(pair, sessions.shipped()))

    usual = boxes()
    monkeypatch.setattr(proposals, "FINDER_PIXELS", (30 * 80, 60 * 160))
    assert len(usual) == 2
    np.testing.assert_allclose(boxes(), usual, atol=6)


def test_networks_that_made_way_for_others_are_found_again(pair, monkeypatch):
    usual = inference.find_faces(pair, sessions.shipped())
    monkeypatch.setattr(sessions, "MOST_SESSIONS", 1)
    monkeypatch.setattr(sessions, "_recent", {})
    again = inference.find_faces(pair, sessions.shipped())
    assert [face.odds for face in again] == [face.odds for face in usual]
    assert len(sessions._recent) == 1
