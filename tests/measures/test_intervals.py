import json

import numpy as np
import pytest

from thermoseg.measures.intervals import bootstrap


def test_intervals_cover_the_truth_though_a_subjects_frames_are_alike():
    random = np.random.default_rng(0)
    subjects = np.repeat(np.arange(8), 20)
    covered = []
    for _ in range(30):
        trials = {str(i): random.normal(size=8)[subjects] + random.normal(0, 0.2, 160) for i in range(10)}
        covered += [low < 0 < high for low, high in bootstrap(trials, subjects)["intervals"].values()]
    assert 0.91 < np.mean(covered) < 0.99


def test_differences_are_paired_on_shared_frames():
    a = np.random.default_rng(0).normal(size=60)
    b = np.where(a > 1, np.nan, a + 0.01)
    values, subjects = {"a": a, "b": b, "none": a * np.nan}, np.arange(60) // 5
    found = bootstrap(values, subjects)
    assert found["differences"]["a"]["b"]["interval"] == pytest.approx([-0.01, -0.01])
    assert found["differences"]["b"]["a"]["mean"] == pytest.approx(0.01)
    assert found["differences"]["a"]["none"] == {"mean": None, "interval": None}
    assert list(found["intervals"]) == ["a", "b"]
    assert json.loads(json.dumps(found, allow_nan=False)) == bootstrap(values, subjects)


def test_too_few_subjects_give_means_and_a_reason():
    found = bootstrap({"a": np.ones(8), "b": np.zeros(8)}, list("wwxxyyzz"))
    assert (found["subjects"], found["intervals"]) == (4, {})
    assert "at least 5" in found["reason"]
    assert found["differences"]["a"]["b"] == {"mean": 1, "interval": None}
