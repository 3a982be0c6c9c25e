import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.recognition.pictures import textured_face
from tests.recognition.test_eigenfaces import EXACT, FOLDS, faces
from tests.recognition.validation import validate
from tests.reference import eigenfaces as reference
from thermoseg.recognition.experiment import run_repeat, split_halves
from thermoseg.recognition.options import Matching, Sift
from thermoseg.recognition.sessions import number_sessions, subjects_with_several_sessions
from thermoseg.recognition.sift import describe


def numbered(subjects, days):
    return number_sessions(
        subjects.tolist(), days.tolist(), subjects_with_several_sessions(subjects.tolist(), days.tolist())
    )


def sittings(count, people):
    """Faces that are most alike within a day. All share the days' names, and subject 0 came only once."""
    gallery, probes, subjects = faces(count, people)
    random = np.random.default_rng(1)
    days = random.integers(3, size=count) * (subjects > 0)
    mood = random.normal(0, 20, (people, 3, gallery.shape[1]))[subjects, days]
    gallery, probes = ((each + mood).clip(1, 255).astype(np.uint8) for each in (gallery, probes))
    return gallery, probes, subjects, days


def test_eigenface_figures_follow_from_the_plain_pairs_across_sessions():
    gallery, probes, subjects, days = sittings(70, 12)
    probes[:4] = gallery[9] = 0
    row = validate(gallery, {"row": probes}, subjects, EXACT, numbered(subjects, days))["row"]

    distances = reference.distances(gallery, [probes])[0]
    kinds = reference.kinds_of_pairs(subjects, days)
    kinds[:, 9] = ""
    acquired = probes.any(axis=1)[:, None]
    genuine = np.where(acquired, distances, 1e9)[kinds == "genuine"]
    impostor = distances[(kinds == "impostor") & acquired]
    truth = [True] * len(genuine) + [False] * len(impostor)
    assert row["auc"] == pytest.approx(roc_auc_score(truth, -np.concatenate([genuine, impostor])), abs=1e-12)
    nearest = np.where(kinds == "", np.inf, distances).argmin(axis=1)
    hits = (subjects[nearest] == subjects) & acquired[:, 0]
    assert row["rank1"] == pytest.approx(hits[(kinds == "genuine").any(axis=1)].mean())
    assert row["rank1"] < validate(gallery, {"row": probes}, subjects, EXACT)["row"]["rank1"] - 0.1


def test_folds_keep_sessions_apart_as_leave_one_out_does():
    gallery, probes, subjects, days = sittings(1200, 40)
    exact, folded = (
        validate(gallery, {"row": probes}, subjects, options, numbered(subjects, days))["row"]
        for options in (EXACT, FOLDS)
    )
    assert folded["auc"] == pytest.approx(exact["auc"], abs=0.005)
    assert folded["rank1"] == pytest.approx(exact["rank1"], abs=0.02)
    assert exact["rank1"] < validate(gallery, {"row": probes}, subjects, FOLDS)["row"]["rank1"] - 0.1


@pytest.mark.parametrize("seed", range(20))
def test_a_split_halves_each_subjects_sessions_or_else_the_frames(seed):
    random = np.random.default_rng(seed)
    subjects = random.integers(8, size=50)
    days = random.integers(1 + subjects % 4)
    in_gallery = split_halves(subjects, random, numbered(subjects, days))
    for subject in set(subjects):
        sides = [days[(subjects == subject) & side] for side in (in_gallery, ~in_gallery)]
        if len(set(days[subjects == subject])) > 1:
            sides = [set(side) for side in sides]
            assert not sides[0] & sides[1]
        assert len(sides[0]) - len(sides[1]) in (0, 1)


def test_without_sessions_the_split_is_the_papers():
    subjects = np.random.default_rng(0).integers(8, size=50)
    splits = [
        split_halves(subjects, np.random.default_rng(1), each)
        for each in (None, numbered(subjects, subjects))
    ]
    np.testing.assert_equal(*splits)


def test_faces_that_are_alike_only_within_a_session_score_as_chance():
    sessions = np.arange(48) // 4
    features = [describe(textured_face(session, frame), Sift()) for frame, session in enumerate(sessions)]
    mixed, apart = (
        np.mean(
            [
                run_repeat(features, sessions // 2, 0, repeat, Matching(), each).figures["rank1"]
                for repeat in range(3)
            ]
        )
        for each in (None, sessions)
    )
    assert mixed > 0.85 and apart < 0.4
