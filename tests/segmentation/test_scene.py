import cv2
import numpy as np
import pytest

from thermoseg.phantoms import draw_phantom
from thermoseg.segmentation.scaling import to_grey
from thermoseg.segmentation.scene import prepare, prepare_quickly
from thermoseg.store.schema import FLAGS


def room(seed, noise, people=()):
    """Counts of a 16-bit camera, with a gradient, vignetting and column noise. People are (size, centre)."""
    random, (y, x) = np.random.default_rng(seed), np.mgrid[:240, :320]
    counts = (
        7000 + random.uniform(0, 60) * x / 320 - random.uniform(0, 40) * np.hypot(x - 160, y - 120) ** 2 / 4e4
    )
    for number, (size, centre) in enumerate(people):
        person = draw_phantom(seed + number, 0).frame.astype("f4")
        person = np.maximum(person - np.median(person[:, :20]) - 10, 0)
        placing = np.array([[size, 0, centre - 160 * size], [0, size, 240 - 240 * size]], float)
        counts += 3 * cv2.warpAffine(person, placing, (320, 240))
    return np.round(counts + random.normal(0, noise, x.shape) + random.normal(0, noise / 2, 320)).astype("u2")


def flags(values):
    scene = prepare(values)
    assert (scene.no_face, scene.black_hot) == (
        prepare_quickly(values).no_face,
        prepare_quickly(values).black_hot,
    )
    return {name for name in (*FLAGS, "black_hot") if getattr(scene, name)}


@pytest.mark.parametrize("noise", [0.3, 3, 15])
@pytest.mark.parametrize("seed", range(6))
def test_flags_on_noisy_16_bit_scenes(seed, noise):
    assert flags(room(seed, noise)) == {"no_face"}
    assert flags(room(seed, noise, [(1, 160)])) == set()
    assert flags(room(seed, noise, [(0.3, 100)])) == {"small_face"}
    assert "several_faces" in flags(room(seed, noise, [(0.6, 70), (0.6, 250)]))
    assert "black_hot" in flags(~room(seed, noise, [(1, 160)]))


@pytest.mark.parametrize(("offset", "span"), [(0, 1), (8, 4), (15, 22), (288, 22)])
def test_the_unit_does_not_matter(offset, span):
    assert flags(offset + span * (draw_phantom(0, 0).frame / 255)) == set()


@pytest.mark.parametrize("value", [0, 31.5, np.nan, np.inf])
def test_a_constant_frame_has_no_face(value):
    assert flags(np.full((32, 32), value)) == {"no_face"}


def test_a_blank_frame_is_not_shown_to_the_networks(monkeypatch):
    shown = []
    monkeypatch.setattr("thermoseg.segmentation.scene.find_faces", lambda frame, _: shown.append(frame) or [])
    shutter = np.random.default_rng(0).integers(200, 203, (240, 320), np.uint8)
    shutter[100:108, 100:104] = 199
    assert flags(shutter) == {"no_face"}
    assert not shown
    prepare(~draw_phantom(0, 0).frame)
    assert shown


@pytest.mark.parametrize("where", [np.s_[:3], np.s_[-2:], np.s_[:, 100], np.s_[120], np.s_[::9, ::11]])
@pytest.mark.parametrize("top", [1, 65536])
def test_telemetry_and_stuck_lines_do_not_move_the_scale(where, top):
    values = room(0, 3, [(1, 160)])
    clean, sound = to_grey(values), np.ones(values.shape, bool)
    values[where], sound[where] = np.random.default_rng(0).integers(top, size=values[where].shape), False
    assert np.abs(to_grey(values).astype(int) - clean)[sound].max() <= 3
    assert flags(values) == set()


def test_a_tiny_warm_thing_is_not_taken_for_stuck_pixels():
    values = room(0, 3)
    values[100:111, 200:208] += 900
    assert (to_grey(values)[100:111, 200:208] > 240).all()


def test_dead_and_stuck_pixels_do_not_move_the_scale():
    celsius = 20 + draw_phantom(0, 0).frame / 16
    harmed = celsius.copy()
    harmed[120, 160], harmed[::40, ::40], harmed[5, 5] = np.nan, np.nan, 650
    difference = np.abs(to_grey(harmed).astype(int) - to_grey(celsius))
    assert np.percentile(difference, 99.9) <= 1
    assert difference[120, 160] < 30


def test_a_window_is_fixed():
    assert to_grey(np.array([[10, 20, 30, 40, 50]], "f4"), (20, 40)).tolist() == [[0, 0, 128, 255, 255]]
