import numpy as np
import pytest

from tests.measures.study.rooms import FPS, Person, draw, follow, people_by_track, together, walk
from thermoseg.measures.study.participants import NOBODY

ADA, BEN = Person("ada", 100), Person("ben", 100, warmth=33.8)  # alike in all that a track goes by
AWAY = ADA._replace(shows_face=False)


@pytest.mark.parametrize("seconds", [0.5, 5, 60])
def test_a_track_survives_a_face_that_is_turned_away(seconds):
    back = ADA._replace(x=112, warmth=34.4)
    assert people_by_track([[ADA]] * 8 + [[AWAY]] * int(seconds * FPS) + [[back]] * 8) == [{"ada"}]


@pytest.mark.parametrize(("area", "seconds"), [(np.s_[25:75, 75:125], 8), (np.s_[:, :], 3)])
def test_a_track_survives_something_cold_before_the_face_or_the_lens(area, seconds):
    script = [[ADA]] * 8 + [[AWAY]] * (seconds * FPS) + [[ADA]] * 8
    pictures = draw(script)
    pictures[8:-8, *area] = 22
    assert people_by_track(script, pictures=pictures) == [{"ada"}]


def test_a_track_ends_when_its_place_is_empty_even_if_the_next_person_takes_it_unseen():
    assert people_by_track([[ADA]] * 8 + [[]] * (5 * FPS) + [[BEN]] * 8) == [{"ada"}, {"ben"}]


def test_somebody_who_comes_in_by_the_door_that_another_left_by_is_new():
    script = walk(ADA, 100, 5, 10) + [[]] * (2 * FPS) + walk(BEN, 25, 100, 10)
    assert people_by_track(script) == [{"ada"}, {"ben"}]


@pytest.mark.parametrize("frames_between", [0, 2, 8])
def test_the_next_in_a_queue_who_is_revealed_as_the_first_steps_aside_is_new(frames_between):
    near, behind = ADA._replace(length=70), BEN._replace(length=44)
    hidden = behind._replace(shows_face=False)
    script = [[hidden, near]] * 8 + [[hidden, *people] for people in walk(near, 100, 160, 6)]
    leaving = walk(near._replace(shows_face=False), 172, 340, 15)
    script += [[hidden if at < frames_between else behind, *people] for at, people in enumerate(leaving)]
    assert people_by_track(script) == [{"ada"}, {"ben"}]


def test_five_people_who_queue_are_five_tracks_and_none_is_the_participant():
    script = []
    for turn in range(5):
        first, second = (Person(str(turn + place), 100, warmth=34) for place in (0, 1))
        waiting = [second._replace(x=150, length=20)] if turn < 4 else []
        script += [[*waiting, first]] * 16
        leaving = walk(first._replace(shows_face=False), 100, -40, 8)
        steps = np.linspace((150, 20), (100, 40), 8)
        script += together([[second._replace(x=x, length=size)] * len(waiting) for x, size in steps], leaving)
    assert people_by_track(script) == [{name} for name in "01234"]
    assert follow(script)[0].participant == NOBODY


def test_a_neighbour_who_looks_up_as_the_participant_looks_away_is_another_track():
    neighbour = BEN._replace(x=155)
    script = (
        [[ADA, neighbour._replace(shows_face=False)]] * 8 + [[AWAY, neighbour]] * 8 + [[ADA, neighbour]] * 8
    )
    assert people_by_track(script) == [{"ada"}, {"ben"}]


@pytest.mark.parametrize("first_seen_at", [20, 100])
def test_a_passer_by_does_not_carry_the_track_off(first_seen_at):
    script = [[ADA]] * 16
    for x in range(20, 221, 10):
        passer_by = BEN._replace(x=x, length=52, warmth=33.4, shows_face=x >= first_seen_at)
        script.append([AWAY if abs(x - 100) < 30 else ADA, passer_by])
    script += [[ADA]] * 60
    assert people_by_track(script) == [{"ada"}, {"ben"}]
    followed, names = follow(script)
    assert followed.participant == 1
    assert "ok" not in followed.quality[names == "ben"]


def test_a_passer_by_who_is_seen_only_while_the_participant_is_not_is_another_track():
    passing = [[AWAY, BEN._replace(x=x, length=46, warmth=33.4)] for x in (90, 100, 110, 120, 130)]
    assert people_by_track([[ADA]] * 16 + passing + [[ADA]] * 16) == [{"ada"}, {"ben"}]


@pytest.mark.parametrize(("warmth", "last_seen_at"), [(33.75, 130), (33.4, 112)])
def test_a_passer_by_of_like_warmth_or_who_is_soon_lost_is_another_track(warmth, last_seen_at):
    places = range(94, last_seen_at + 1, 3)
    passing = [[AWAY, BEN._replace(x=x, length=50, warmth=warmth)] for x in places]
    assert people_by_track([[ADA]] * 16 + passing + [[ADA]] * 16) == [{"ada"}, {"ben"}]


def test_a_much_nearer_passer_by_is_another_track_even_with_the_same_warmth():
    passing = [[AWAY, BEN._replace(x=x, length=56, warmth=ADA.warmth)] for x in range(94, 140, 5)]
    assert people_by_track([[ADA]] * 16 + passing + [[ADA]] * 16) == [{"ada"}, {"ben"}]


def test_somebody_who_sways_to_and_fro_is_one_track():
    swaying = [[ADA._replace(x=x, length=50)] for x in range(94, 140, 5)]
    assert people_by_track([[ADA]] * 16 + swaying + [[ADA]] * 16) == [{"ada"}]


def test_two_walkers_who_cross_keep_their_tracks():
    script = together(walk(ADA, 30, 210, 24), walk(BEN._replace(length=44), 210, 30, 24))
    script = [[first._replace(shows_face=abs(first.x - second.x) > 25), second] for first, second in script]
    assert sorted(map(sorted, people_by_track(script))) == [["ada"], ["ben"]]


def test_neither_a_jump_of_the_camera_nor_a_sudden_change_of_the_skin_splits_a_track():
    script = [[ADA]] * 8 + [[AWAY]] * 16 + [[ADA]] * 8 + [[ADA._replace(warmth=32)]] * 8
    assert people_by_track(script, error=np.where(np.arange(40) >= 15, 2.0, 0)) == [{"ada"}]


def test_the_user_can_say_that_a_recording_shows_one_person():
    poster = Person("poster", 200, length=26)
    script = [[poster, ADA]] * 80 + [[poster]] * (6 * FPS) + [[poster, ADA]] * 80
    assert follow(script)[0].participant == NOBODY
    followed, names = follow(script, one_person=True)
    assert set(zip(names, followed.track, followed.quality, strict=True)) == {
        ("ada", 1, "ok"),
        ("poster", 2, "bystander"),
    }


def test_people_in_the_background_do_not_keep_the_participant_from_dominating():
    others = [Person(name, x, length=25) for name, x in (("ben", 20), ("cy", 170), ("di", 210))]
    followed, names = follow([[*others, ADA]] * 16)
    assert set(names[followed.quality == "ok"]) == {"ada"}
