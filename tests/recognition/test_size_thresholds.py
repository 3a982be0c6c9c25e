"""The branches that only large datasets reach, with their thresholds set low."""

import numpy as np
import pytest

from tests.recognition.pictures import textured_face
from tests.recognition.test_eigenfaces import EXACT, FOLDS, assert_distances_agree, faces
from tests.recognition.validation import validate
from thermoseg.recognition import calibration, components, experiment, folds, gallery, leave_one_out
from thermoseg.recognition.geometry import agreement
from thermoseg.recognition.options import Eigenfaces, Matching, Sift
from thermoseg.recognition.sift import describe
from thermoseg.recognition.tree import VocabularyTree

SUBJECTS = np.repeat(np.arange(6), 4)


@pytest.fixture(scope="module")
def features():
    return [describe(textured_face(subject, frame), Sift()) for frame, subject in enumerate(SUBJECTS)]


def figures(options):
    enrolled, probes, subjects = faces(300, 6)
    row = validate(enrolled, {"row": probes}, subjects, options)["row"]
    return {name: row[name] for name in ("auc", "dec", "eer", "rank1")}


def test_leaving_one_out_in_small_chunks_and_batches_is_still_exact(monkeypatch):
    monkeypatch.setattr(components, "CHUNK", 7)
    monkeypatch.setattr(leave_one_out, "_PAIRS", 1)
    enrolled, probes, _ = faces(80, 5)
    assert_distances_agree(enrolled, [probes])


def test_folds_in_small_chunks_and_batches_give_the_same_figures(monkeypatch):
    monkeypatch.setattr(folds, "_MATES", 1000)  # all of them, so that nothing is left to chance
    whole = figures(FOLDS)
    monkeypatch.setattr(components, "CHUNK", 7)
    monkeypatch.setattr(folds, "CHUNK", 37)
    monkeypatch.setattr(folds, "_PROBES", 4)
    assert figures(FOLDS) == pytest.approx(whole, abs=1e-4)


def test_folds_that_sample_few_pairs_and_probes_stay_near_the_exact_figures(monkeypatch):
    monkeypatch.setattr(folds, "_PROBES", 4)
    monkeypatch.setattr(folds, "_MOST_MATES", 12)
    monkeypatch.setattr(folds, "_IMPOSTORS", 40)
    exact, sampled = figures(EXACT), figures(Eigenfaces(exact_limit=0, ranked_probes=200))
    assert sampled["auc"] == pytest.approx(exact["auc"], abs=0.02)
    assert sampled["rank1"] == pytest.approx(exact["rank1"], abs=0.06)


def test_claims_in_histograms_and_a_cut_ranking_give_the_same_figures(features, monkeypatch):
    names = np.roll(SUBJECTS, 1)  # a quarter are wrong, so that there are errors to count
    kept = experiment.run_repeat(features, names, 0, 0, Matching())
    monkeypatch.setattr(experiment, "_KEEP_SCORES_UP_TO", 0)
    monkeypatch.setattr(experiment, "_RANKS", 3)
    binned = experiment.run_repeat(features, names, 0, 0, Matching())
    assert kept.figures["eer_raw"] > 0
    for name in ("rank1", "eer", "eer_raw", "frr_at_far_1"):
        assert binned.figures[name] == pytest.approx(kept.figures[name], abs=0.005)
    np.testing.assert_equal(binned.curves["cmc"], kept.curves["cmc"][:3])


def test_a_tree_learnt_from_a_sample_still_finds_each_subject(features, monkeypatch):
    enrolled, sizes, build = features[::4], [], VocabularyTree.build
    limit = sum(len(each.descriptors) for each in enrolled) // 3
    monkeypatch.setattr(gallery, "_MOST_DESCRIPTORS", limit)
    monkeypatch.setattr(
        VocabularyTree, "build", lambda sample, *rest: sizes.append(len(sample)) or build(sample, *rest)
    )
    built = gallery.Gallery.build(enrolled, Matching(), np.random.default_rng(0))
    assert limit / 2 < sizes[0] <= limit
    assert [built.scores(probe).argmax() for probe in features[1::4]] == list(range(6))


def test_of_a_subjects_many_pictures_the_votes_pick_the_one_that_matches(features, monkeypatch):
    monkeypatch.setattr(gallery, "_FRAMES_A_CLAIM", 1)
    built = gallery.Gallery.build(features[::4], Matching(), np.random.default_rng(0))
    assert built.claim(features[13], np.arange(1, 6)) == agreement(features[13], features[12])


def test_false_claims_are_sampled_when_there_are_too_many(monkeypatch):
    owners = np.repeat(np.arange(20), 3)
    every = calibration.false_claims(owners, 0, np.random.default_rng(0))
    monkeypatch.setattr(calibration, "_CLAIMS", 200)
    sample = calibration.false_claims(owners, 0, np.random.default_rng(0))
    assert len(every) == 60 * 19
    assert 170 < len(set(sample)) == len(sample) <= 200
    assert set(sample) < set(every)
