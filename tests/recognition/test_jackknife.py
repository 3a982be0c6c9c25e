import numpy as np
import pytest
from scipy.stats import mannwhitneyu, t

from tests.recognition.validation import validate
from thermoseg.recognition.jackknife import Jackknife
from thermoseg.recognition.options import Eigenfaces


def test_margins_match_a_plain_jackknife():
    random, subjects = np.random.default_rng(0), np.repeat(np.arange(8), 5)
    points = random.normal(size=(8, 6))[subjects] * 0.7 + random.normal(size=(40, 6))
    probes, others = np.nonzero(~np.eye(40, dtype=bool))
    distances = np.linalg.norm(points[probes] - points[others], axis=1)
    same = subjects[probes] == subjects[others]
    jackknife = Jackknife(subjects, 4)
    jackknife.add_genuine(probes[same], distances[same], None)
    jackknife.add_impostors(probes[~same], others[~same], distances[~same])

    figures = []
    for subject in range(8):
        staying = (subjects[probes] != subject) & (subjects[others] != subject)
        near, far = distances[staying & same], distances[staying & ~same]
        dec = (far.mean() - near.mean()) / np.sqrt((far.var() + near.var()) / 2)
        figures.append((mannwhitneyu(far, near).statistic / far.size / near.size, dec))
    expected = t.ppf(0.975, 7) * np.sqrt(7 * np.var(figures, axis=0))
    margins = jackknife.margins(np.ones(40, bool), np.full(40, 4))
    assert [margins["auc"], margins["dec"]] == pytest.approx(expected, rel=0.02)


def auc_interval(seed, likeness, people=10, **options):
    random, subjects = np.random.default_rng(seed), np.repeat(np.arange(people), 4)
    faces = random.normal(0, likeness, (people, 1024))[subjects] + random.normal(128, 20, (4 * people, 1024))
    vectors = faces.clip(1, 255).astype(np.uint8)
    return validate(vectors, {"row": vectors}, subjects, Eigenfaces(**options))["row"]["auc_interval"]


def test_noise_seldom_beats_chance_and_real_likeness_does():
    assert sum(auc_interval(seed, 0)[0] > 0.5 for seed in range(40)) <= 3
    assert auc_interval(0, 15)[0] > 0.5
    assert auc_interval(0, 15, people=70, exact_limit=0, folds=2)[0] > 0.5
    assert auc_interval(0, 15, people=4) is None
