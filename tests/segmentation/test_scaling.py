"""Values that are not the scene must not set the scale, and a face must never be taken for one of them."""

import cv2
import numpy as np
import pytest

import thermoseg
from thermoseg.phantoms import draw_phantom
from thermoseg.segmentation import scaling
from thermoseg.segmentation.scaling import noted_window, scale_by_scene, to_grey

UNITS = {
    "celsius": lambda celsius: celsius.astype("f4"),
    "fahrenheit": lambda celsius: celsius * 1.8 + 32,
    "counts": lambda celsius: np.round(6400 + 30 * celsius).astype("u2"),
}
NOISE = np.random.default_rng(0).normal(0, 0.04, (240, 320))
PORTRAIT = 22 + draw_phantom(0, 0).frame / 255 * 13 + NOISE


def assert_same_scale(harmed, clean, where):
    sound = np.ones(clean.shape, np.uint8)
    sound[where] = 0
    sound = cv2.erode(sound, np.ones((9, 9), np.uint8)).astype(bool)
    assert np.abs(to_grey(harmed).astype(int) - to_grey(clean))[sound].max() <= 12
    masks = [thermoseg.segment(values)[sound] for values in (harmed, clean)]
    assert (masks[0] & masks[1]).sum() / (masks[0] | masks[1]).sum() > 0.95


def with_thing(celsius, where, degrees):
    cover = np.zeros(celsius.shape)
    cover[where] = 1
    cover = cv2.GaussianBlur(cover, (0, 0), 0.8)
    return (1 - cover) * celsius + cover * (degrees + 10 * NOISE)


def plain_stretch(values):
    low, high = np.percentile(values, [0.1, 99.9])
    return (255 * (values - low) / (high - low)).clip(0, 255)


@pytest.mark.parametrize("where", [np.s_[:, :6], np.s_[:12, :12], np.s_[:, -60:], np.s_[20:40, 20:40]])
@pytest.mark.parametrize(
    ("unit", "fill"),
    [
        ("counts", 0),
        ("counts", 65535),
        ("celsius", 0),
        ("celsius", -9999),
        ("celsius", 9999),
        ("fahrenheit", -459.67),
        ("fahrenheit", np.finfo("f8").min),
    ],
)
def test_padding_and_sentinels(unit, fill, where):
    clean = UNITS[unit](PORTRAIT)
    harmed = clean.copy()
    harmed[where] = fill
    assert_same_scale(harmed, clean, where)
    assert np.count_nonzero(harmed == fill) == harmed[where].size  # the caller's frame is left alone


def test_two_sentinels_and_padding_that_outweighs_the_picture():
    padded = np.pad(PORTRAIT, 100)
    padded[:12, :12] = -9999
    assert np.abs(to_grey(padded)[100:-100, 100:-100].astype(int) - to_grey(PORTRAIT)).max() <= 3


def test_the_blended_corners_of_a_turned_frame():
    counts, turn = UNITS["counts"](PORTRAIT), cv2.getRotationMatrix2D((160, 120), 8, 1)
    turned = to_grey(cv2.warpAffine(counts, turn, (320, 240))).astype(int)
    assert np.abs(turned - cv2.warpAffine(to_grey(counts), turn, (320, 240)))[40:-40, 40:-40].max() <= 12


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(
    ("where", "degrees"),
    [
        pytest.param(np.s_[150:180, 15:40], 80, id="mug"),
        pytest.param(np.s_[205:235, 150:175], 65, id="mug at the chest"),
        pytest.param(np.s_[5:17, 280:300], 250, id="lamp"),
        pytest.param(np.s_[:120, :60], -25, id="sky in a window"),
        pytest.param(np.s_[190:225, 15:35], 1, id="cold can"),
    ],
)
def test_things_far_hotter_or_colder_than_the_person(unit, where, degrees):
    assert_same_scale(UNITS[unit](with_thing(PORTRAIT, where, degrees)), UNITS[unit](PORTRAIT), where)


@pytest.mark.parametrize("unit", UNITS)
def test_a_lamp_does_not_hide_a_mug(unit):
    where = np.zeros(PORTRAIT.shape, bool)
    where[150:180, 15:40] = where[5:17, 280:300] = True
    harmed = with_thing(with_thing(PORTRAIT, np.s_[150:180, 15:40], 80), np.s_[5:17, 280:300], 300)
    assert_same_scale(UNITS[unit](harmed), UNITS[unit](PORTRAIT), where)


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("clothes", [None, 15, 22])
@pytest.mark.parametrize("has_door", [False, True])
def test_a_distant_face_in_a_cool_room_keeps_its_contrast(unit, clothes, has_door):
    room = np.full(NOISE.shape, 12.0)
    if has_door:
        room[40:, 30:100] = 15
    if clothes:
        cv2.ellipse(room, (200, 165), (20, 58), 0, 0, 360, clothes, -1)
    cv2.ellipse(room, (200, 100), (8, 11), 0, 0, 360, 34, -1)
    values = UNITS[unit](cv2.GaussianBlur(room, (0, 0), 1) + NOISE)
    assert np.abs(to_grey(values) - plain_stretch(values)).max() < 2


def test_a_cut_out_face_stays_bright_on_its_blank_ground():
    phantom = draw_phantom(0, 0)
    assert to_grey(PORTRAIT * phantom.mask)[phantom.mask].min() > 150


@pytest.mark.parametrize(("gain", "offset"), [(1, 273.15), (100, 27315), (30, 6400)])
def test_a_cut_out_face_keeps_its_features_far_above_the_blank(gain, offset):
    mask = draw_phantom(0, 0).mask
    values = (gain * PORTRAIT + offset) * mask
    grey = to_grey(values)
    assert np.ptp(grey[mask]) > 50
    assert np.percentile(grey[mask], 1) > 150
    assert not grey[~mask].any()


def test_a_face_that_saturates_the_sensor_is_no_sentinel():
    counts = np.minimum(3000 + 200 * (PORTRAIT - 22), 4095).astype("u2")
    assert (to_grey(counts)[counts == 4095] == 255).all()


def test_real_kiosk_frames_keep_their_contrast(data):
    paths = sorted((data / "cameras/kiosk/images").iterdir())
    assert paths
    for path in paths:
        centikelvin = thermoseg.read_frame(path)
        for values in (centikelvin, centikelvin - 20_000):
            assert np.abs(to_grey(values) - plain_stretch(values)).mean() < 2, path


@pytest.mark.parametrize("shape", [(60, 80), (251, 333), (480, 640)])
@pytest.mark.parametrize("kind", ["u2", "f4"])
def test_a_thousandth_is_clipped_at_each_end_wherever_it_lies(shape, kind):
    levels = np.sort(np.random.default_rng(0).integers(7000, 9000, shape[0] * shape[1]))
    tail = len(levels) // 1000
    levels[:tail], levels[-tail:] = np.arange(6900 - tail, 6900), np.arange(9100, 9100 + tail)
    levels[tail], levels[-1 - tail] = 6950, 9050  # so a rank that is off by one shows
    for values in (levels.reshape(shape), levels.reshape(shape[::-1]).T, levels[::-1].reshape(shape)):
        expected = (255 * (values - 6950) / 2100).clip(0, 255)
        assert np.abs(to_grey(values.astype(kind)) - expected).max() < 0.501


@pytest.mark.parametrize("window", [None, (7100, 7400), (7100.5, 7400.25), (-3, 70_000)])
def test_counts_scale_as_the_same_numbers_in_floats_do(window):
    counts = UNITS["counts"](with_thing(PORTRAIT, np.s_[150:180, 15:40], 80))
    for values in (counts, np.pad(counts, 9), counts[::-1, ::2]):
        assert np.array_equal(to_grey(values, window), to_grey(values.astype("f4"), window))


@pytest.mark.parametrize("unit", UNITS)
def test_a_noted_window_gives_the_same_frame(unit):
    clean, with_a_mug = UNITS[unit](PORTRAIT), UNITS[unit](with_thing(PORTRAIT, np.s_[200:, :30], 80))
    padded, flat = clean.copy(), np.full_like(clean, 30)
    padded[:, -60:] = 65535
    for values in (clean, with_a_mug, flat, padded):
        grey, note = scale_by_scene(values)
        assert (noted_window(note) is None) == (values is padded)
        assert np.array_equal(to_grey(values, noted_window(note)), grey)


def test_a_window_that_another_version_noted_is_not_used(monkeypatch):
    _, note = scale_by_scene(PORTRAIT)
    monkeypatch.setattr(scaling, "SCENE_VERSION", "later")
    assert noted_window(note) is None
