import numpy as np
import pytest
import tifffile

from tests.measures.study.rooms import BLACKBODY, Person, draw, follow, walk
from thermoseg import measure

ADA = Person("ada", 100)
FRAMES = np.arange(160)
STILL = [[ADA]] * len(FRAMES)


@pytest.mark.parametrize("frames_to_settle", [1, 8])
def test_a_jump_is_found_where_it_begins(frames_to_settle):
    error = -0.8 * np.clip((FRAMES - 49) / frames_to_settle, 0, 1) + FRAMES / 400
    ((frame, size),) = follow(STILL, error=error)[0].jumps
    assert (frame, size) == (50, pytest.approx(-0.8, abs=0.05))


def test_drift_and_people_who_come_and_go_are_no_jump():
    script = [[]] * 20 + [[ADA._replace(length=110)]] * 20 + walk(ADA._replace(length=90), -50, 290, 120)
    assert follow(script, error=FRAMES / 100)[0].jumps == []


@pytest.mark.parametrize("hidden", [np.s_[40:100], np.s_[:30], np.s_[110:]])
@pytest.mark.parametrize(
    ("cover", "area"), [(22, np.s_[:40, 200:]), (35, np.s_[9:22, 219:232]), (33, np.s_[:15, 200:])]
)
def test_a_hidden_blackbody_is_bridged_even_over_a_jump(hidden, cover, area):
    error = 1.2 + FRAMES / 1000 + 0.7 * (FRAMES >= 70)
    pictures = draw(STILL)
    pictures[hidden, *area] = cover
    followed, _ = follow(STILL, pictures, error, BLACKBODY)
    np.testing.assert_allclose(followed.correction, -error, atol=0.06)
    assert (followed.blackbody_hidden, followed.jumps) == (len(FRAMES[hidden]), [])


def test_a_jump_behind_somebody_who_fills_the_view_is_found_and_corrected():
    error, pictures = 1.0 * (FRAMES >= 70), draw(STILL)
    pictures[64:76] = 30
    assert [round(size, 1) for _, size in follow(STILL, pictures, error)[0].jumps] == [1.0]
    corrections = follow(STILL, pictures, error, BLACKBODY)[0].correction
    np.testing.assert_allclose(np.delete(corrections + error, np.s_[64:76]), 0, atol=0.06)


def test_a_disc_on_the_bare_wall_corrects_nothing():
    followed, _ = follow(STILL, blackbody=BLACKBODY.model_copy(update={"x": 20}))
    assert followed.blackbody_hidden == len(FRAMES) and not followed.correction.any()


@pytest.mark.parametrize(
    ("x", "y"),
    [(20, 20), (100, 100), (62, 73), (100, 50), (231, 15)],
    ids=["wall", "coat", "shoulder", "face", "rim"],
)
def test_a_disc_that_misses_the_blackbody_in_a_warm_room_corrects_nothing(x, y):
    pictures = np.maximum(draw(STILL), 28.5)
    pictures[:, 70:, 60:140] = 31.5
    followed, _ = follow(STILL, pictures, blackbody=BLACKBODY.model_copy(update={"x": x, "y": y}))
    assert followed.blackbody_hidden == len(FRAMES) and not followed.correction.any()


def test_somebody_as_warm_who_touches_the_blackbody_does_not_hide_it():
    pictures = draw(STILL)
    pictures[40:, :30, 190:220] = 35
    followed, _ = follow(STILL, pictures, 1.0, BLACKBODY)
    assert followed.blackbody_hidden == 0
    np.testing.assert_allclose(followed.correction, -1, atol=0.06)


@pytest.mark.parametrize("frames", [np.s_[0], np.s_[:4]], ids=["still", "recording"])
def test_a_kiosks_warm_wall_does_not_pass_for_its_blackbody(data, frames, caplog):
    pictures = tifffile.imread(data / "recordings/looks-down.tif")[frames]

    def correction(x, y):
        raw, corrected = (
            measure(pictures, unit="centikelvin", blackbody=blackbody)["mean"]
            for blackbody in (None, {"x": x, "y": y, "radius": 3, "celsius": 35})
        )
        return (corrected - raw).mean()

    assert correction(153, 110) == pytest.approx(-2, abs=0.5) and "never seen" not in caplog.text
    assert correction(40, 90) == 0 and "Check its place and radius" in caplog.text
