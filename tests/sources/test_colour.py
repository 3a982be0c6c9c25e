import cv2
import numpy as np
import pytest
from matplotlib import colormaps
from PIL import Image, ImageDraw
from skimage import data as photographs

from tests.sources.files import FACE, GREY, X, correlation, frame, saved, written
from thermoseg.errors import NotThermalError, UnreadableError
from thermoseg.sources.formats.palettes import RECOGNISED, palette_tables
from thermoseg.sources.options import PALETTE_NAMES

RGB = np.dstack([GREY] * 3)
PORTRAIT = cv2.resize(photographs.astronaut()[:256, 100:356], (160, 160), interpolation=cv2.INTER_AREA)


def painted(name, levels=GREY):
    return colormaps[name](levels, bytes=True)[..., :3]


def with_overlays(rgb, name):
    picture = Image.fromarray(rgb)
    pen = ImageDraw.Draw(picture)
    pen.rectangle((4, 102, 34, 115), fill=(0, 130, 90))
    pen.text((4, 2), "36.6", fill="white")
    rgb = np.array(picture)
    rgb[10:110, 150:156] = painted(name, np.linspace(1, 0, 100)[:, None])
    return rgb


@pytest.mark.parametrize("name", ["jet", "hot", "inferno", "magma", "plasma", "viridis", "turbo", "rainbow"])
def test_palettes_are_inverted(name):
    assert np.abs(frame(saved(painted(name))) - GREY.astype(int)).max() <= 3
    assert correlation(frame(saved(painted(name), "JPEG", quality=75)), GREY) > 0.99
    overlaid = frame(saved(with_overlays(painted(name), name), "JPEG", quality=85))
    assert correlation(overlaid[15:, :145], GREY[15:, :145]) > 0.99


@pytest.mark.parametrize("name", ["JET", "HOT", "RAINBOW", "PARULA", "INFERNO"])
def test_opencv_palettes_are_inverted(name):
    rgb = cv2.applyColorMap(GREY, getattr(cv2, f"COLORMAP_{name}"))[..., ::-1]
    assert correlation(frame(saved(rgb)), GREY) > 0.999


@pytest.mark.parametrize("name", [name for name in PALETTE_NAMES if name not in ("auto", "grey")])
def test_every_named_table_is_inverted(name):
    for table in palette_tables(name):
        assert (
            correlation(frame(saved(table[GREY]), palette="auto" if name in RECOGNISED else name), GREY)
            > 0.999
        )


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_ironblack_is_read_whether_the_face_is_near_or_far(format):
    (table,) = palette_tables("ironblack")
    stock = {
        1: (253, 253, 253),
        135: (14, 0, 60),
        159: (111, 1, 135),
        199: (231, 81, 32),
        231: (251, 199, 22),
    }
    assert np.abs(table[list(stock)] - np.array(list(stock.values()))).max() <= 4
    far = GREY // 4
    far[45:60, 70:90] = GREY[::8, ::8]
    for levels in (GREY, far):
        read = frame(saved(table[levels], format, quality=90), palette="ironblack")
        assert np.abs(read - levels.astype(int)).mean() < 2 and abs(int(read[55, 78]) - levels[55, 78]) < 20


def test_another_makers_iron_is_recognised():
    knots = np.array([(0, 0, 0), (32, 0, 140), (204, 0, 119), (255, 165, 0), (255, 215, 0), (255, 255, 255)])
    rgb = np.dstack([np.interp(GREY, np.linspace(0, 255, 6), channel) for channel in knots.T])
    assert correlation(frame(saved(rgb.astype(np.uint8), "JPEG")), GREY) > 0.98


@pytest.mark.parametrize("gain", [0.8, 0.9, 1.1, 1.3])
def test_duller_and_more_vivid_irons_are_recognised(gain):
    rgb = (palette_tables("iron")[0] * gain).clip(0, 255).astype(np.uint8)[GREY]
    assert correlation(frame(saved(rgb, "JPEG")), GREY) > 0.99


def test_a_real_face_in_a_vivid_iron_is_recognised(data):
    levels = frame((data / "cases/iron-face.jpg").read_bytes())
    neck, cheek, background = levels[190, 70], levels[125, 75], levels[100, 200]
    assert neck > cheek > 80 and background < 10


@pytest.mark.parametrize("name", ["inferno", "jet"])
@pytest.mark.parametrize("format", ["PNG", "JPEG"])
@pytest.mark.parametrize("turns", range(4))
def test_a_scale_bar_is_filled_in(name, format, turns):
    picture = np.rot90(with_overlays(painted(name), name), turns)
    levels = np.rot90(frame(saved(picture, format)), -turns)
    assert np.abs(levels - GREY.astype(int))[10:110, 150:156].max() < 40


def test_no_part_of_a_real_scene_is_taken_for_a_scale_bar(data):
    for path in sorted((data / "terravic-unlabelled").rglob("*.jpg"))[::20]:
        levels = np.asarray(Image.open(path).convert("L"))
        assert np.abs(frame(saved(painted("jet", levels))) - levels.astype(int)).max() <= 3, path


def test_indexed_and_float_pictures_are_inverted_too():
    indexed = Image.fromarray(255 - GREY).convert("P")
    indexed.putpalette(painted("inferno", np.arange(256)[::-1]).tobytes())
    np.testing.assert_array_equal(frame(saved(indexed)), GREY)
    np.testing.assert_array_equal(frame(written(np.save, painted("inferno") / 255)), GREY)


def test_an_unknown_palette_asks_and_ones_own_is_used():
    data = saved(painted("cool"))
    with pytest.raises(NotThermalError, match="set palette"):
        frame(data)
    assert np.abs(frame(data, palette=["#00FFFF", [255, 0, 255]]) - GREY.astype(int)).max() <= 1
    with pytest.raises(NotThermalError, match="not in the palette"):
        frame(data, palette="jet")


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_a_circle_of_hues_is_no_rainbow(format):
    levels = (255 * (GREY / 255) ** 1.5).astype(np.uint8)
    for each in (GREY, levels):
        with pytest.raises(NotThermalError, match="set palette"):
            frame(saved(painted("hsv", each), format))
        assert correlation(frame(saved(painted("gist_rainbow_r", each), format)), each) > 0.99


def test_colours_that_could_run_either_way_ask():
    data = saved(painted("autumn"))
    with pytest.raises(UnreadableError, match="opposite ways"):
        frame(data)
    assert correlation(frame(data, palette="hot"), GREY) > 0.99


def test_a_palette_that_fits_only_in_part_is_not_patched_up():
    rgb = painted("inferno").astype(int)
    rgb[..., 1] += (X - 120).clip(0) * 4
    with pytest.raises(NotThermalError):
        frame(saved(rgb.clip(0, 255).astype(np.uint8)), palette="inferno")


def test_tinted_grey_is_grey():
    tinted = RGB + np.array([2, 0, -3]) + np.random.default_rng(0).integers(-2, 3, RGB.shape)
    for format in ("PNG", "JPEG"):
        assert correlation(frame(saved(tinted.clip(0, 255).astype(np.uint8), format)), GREY) > 0.998


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_a_coloured_logo_on_grey_is_filled_in(format):
    levels = frame(saved(with_overlays(RGB, "gray"), format))
    assert np.abs(levels - GREY.astype(int))[102:116, 4:35].mean() < 6
    assert correlation(levels[15:, :145], GREY[15:, :145]) > 0.998


def on_backdrop(colour):
    rgb = np.full((*GREY.shape, 3), colour, np.uint8)
    rgb[FACE] = PORTRAIT[50:170, :][np.nonzero(FACE)]
    return rgb


PHOTOGRAPHS = {
    "plain": PORTRAIT,
    "dark": PORTRAIT // 10,
    "nearly grey": 0.2 * PORTRAIT + 0.8 * PORTRAIT.mean(axis=2, keepdims=True),
    "lamplit": PORTRAIT * [1, 0.7, 0.4],
    "on black": on_backdrop(0),
    "on white": on_backdrop(255),
    "on blue": on_backdrop((0, 0, 255)),
    "cat": photographs.chelsea(),
}


@pytest.mark.parametrize("kind", PHOTOGRAPHS)
@pytest.mark.parametrize("palette", ["auto", "iron"])
def test_photographs_are_not_thermal(kind, palette):
    for format in ("BMP", "JPEG"):
        with pytest.raises(NotThermalError, match="colour"):
            frame(saved(PHOTOGRAPHS[kind].astype(np.uint8), format), palette=palette)


def test_palette_grey_takes_any_picture_by_its_brightness():
    luminance = np.asarray(Image.fromarray(PORTRAIT).convert("L")).astype(int)
    assert np.abs(frame(saved(PORTRAIT), palette="gray") - luminance).max() <= 1
