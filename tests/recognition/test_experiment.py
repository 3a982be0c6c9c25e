import json

import numpy as np
import pytest
from PIL import Image

from tests.recognition.pictures import textured_face
from thermoseg.recognition.experiment import run_repeat, split_halves, summarise
from thermoseg.recognition.options import CONFIGURATIONS, Matching, Sift
from thermoseg.recognition.sift import NO_FEATURES, describe

SUBJECTS = np.repeat(np.arange(6), 4)
DEFAULT = Matching()


@pytest.fixture(scope="module")
def features():
    return [describe(textured_face(subject, frame), Sift()) for frame, subject in enumerate(SUBJECTS)]


def experiment(features, subjects, matching=DEFAULT, repeats=3):
    found = summarise([run_repeat(features, subjects, 0, repeat, matching) for repeat in range(repeats)])
    return json.loads(json.dumps(found, allow_nan=False))


def test_halves_are_equal_and_random_and_the_gallery_takes_the_odd_frame():
    subjects = np.random.default_rng(0).permutation(np.repeat(np.arange(4), [1, 2, 5, 8]))
    splits = [split_halves(subjects, np.random.default_rng(seed)) for seed in range(5)]
    assert all(np.bincount(subjects[each]).tolist() == [1, 1, 3, 4] for each in splits)
    assert len({each.tobytes() for each in splits}) == 5


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_distinct_people_are_told_apart(features, name):
    found = experiment(features, SUBJECTS, CONFIGURATIONS[name].matching)
    assert (found["rank1"], found["eer"], found["eer_raw"], found["repeats"]) == (1, 0, 0, 3)
    curves = found["curves"]
    assert curves["cmc"] == [1] * 6
    assert (curves["threshold"][0], curves["far"][0], curves["far"][-1], curves["frr"][-1]) == (-1, 1, 0, 0)


def test_shuffled_names_score_as_chance_and_repeatably(features):
    names = np.random.default_rng(0).permutation(SUBJECTS)
    found = experiment(features, names)
    assert found["rank1"] < 0.4 and found["eer_raw"] > 0.3 and found["spread"]["rank1"] > 0
    assert experiment(features, names)["curves"] == found["curves"]


def test_repeats_that_share_their_pairs_give_the_same_figures_and_still_count_the_time(features):
    names, known = np.random.default_rng(0).permutation(SUBJECTS), {}
    shared = summarise([run_repeat(features, names, 0, repeat, DEFAULT, None, known) for repeat in range(3)])
    assert shared["curves"] == experiment(features, names)["curves"]
    assert 0 < len(known) < 3 * 12 * 12
    slow = {pair: (score, 100.0) for pair, (score, _) in known.items()}
    assert run_repeat(features, names, 0, 0, DEFAULT, None, slow).figures["verify_seconds"] >= 12 * 100


def test_frames_without_keypoints_are_counted_misses(features):
    found = experiment([NO_FEATURES] * 4 + features[4:], SUBJECTS)
    assert found["failures_to_acquire"] == 4
    assert (found["rank1"], found["frr_at_far_1"]) == pytest.approx((5 / 6, 1 / 6))
    assert found["curves"]["frr"][0] == pytest.approx(1 / 6)


def test_a_subject_with_one_frame_is_reported_and_never_probed(features):
    found = experiment(features[3:], SUBJECTS[3:])
    assert (found["single_frame_subjects"], found["rank1"]) == (1, 1)


def test_identical_pictures_are_no_success(features):
    assert experiment(features[:1] * 4, [0, 0, 1, 1], Matching(rerank=0))["rank1"] == 0


@pytest.mark.parametrize("subjects", [[], [0, 0, 0, 0], [0, 1, 2, 3]])
def test_without_claims_of_both_kinds_figures_are_missing(features, subjects):
    found = experiment(features[: len(subjects)], subjects)
    assert (found["rank1"], found["eer"], found["repeats"], found["curves"]["cmc"]) == (None, None, 0, [])


def test_real_faces(data):
    files = sorted((data / "puj-t360").glob("*/*.tiff"))
    features = [describe(np.asarray(Image.open(file)), Sift()) for file in files]
    found = experiment(features, [file.parent.name for file in files], repeats=5)
    assert found["rank1"] >= 0.988
    assert found["eer_raw"] <= 0.006
