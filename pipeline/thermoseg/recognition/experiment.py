"""The verification experiment of Crespo et al. (2012): repeated random halves of each subject's frames.

The paper probes one subject for each split; here every probe claims every subject. A frame without keypoints
is a failure to acquire: its genuine claim is rejected at every threshold, and its other claims are dropped.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from thermoseg.array_types import Doubles, Indices
from thermoseg.measures.curves import ScoreCollector, curve_of
from thermoseg.recognition.gallery import Gallery
from thermoseg.recognition.geometry import agreement
from thermoseg.recognition.options import Matching
from thermoseg.recognition.sift import Features

FIGURES = ("rank1", "eer", "eer_raw", "frr_at_far_1", "frr_at_far_01", "build_seconds", "verify_seconds")
_THRESHOLDS = np.linspace(-1, 1, 101)
_DET_FARS = np.logspace(-4, 0, 81)
_RANKS = 200
_KEEP_SCORES_UP_TO = 1_000_000  # claims; more go into histograms
_MOST_KNOWN_PAIRS = 200_000  # which take about 40 MB

# The geometric score of a pair of pictures and the seconds that it took, by the ids of their `Features`.
KnownPairs = dict[tuple[int, int], tuple[float, float]]


@dataclass
class Repeat:
    """The result of one random split into gallery and probes."""

    failures_to_acquire: int  # frames without keypoints
    single_frame_subjects: int
    # By the names in FIGURES; empty if no claim could be made.
    figures: dict[str, float] = field(default_factory=dict)
    curves: dict[str, Doubles] = field(default_factory=dict)  # on fixed grids, so that their size is bounded


@dataclass
class _RememberingCheck:
    """The geometric check, made once for each pair, since the repeats meet the same pairs again and again."""

    known: KnownPairs
    seconds_spared: float = 0.0  # which still count in the time to verify a probe

    def __call__(self, probe: Features, enrolled: Features) -> float:
        if (pair := (id(probe), id(enrolled))) in self.known:
            score, seconds = self.known[pair]
            self.seconds_spared += seconds
            return score
        began = perf_counter()
        score = agreement(probe, enrolled)
        if len(self.known) < _MOST_KNOWN_PAIRS:
            self.known[pair] = score, perf_counter() - began
        return score


def split_halves(
    subjects: Indices, random: np.random.Generator, sessions: Indices | None = None
) -> NDArray[np.bool_]:
    """Draw which frames go into the gallery: half of each subject's sessions, or else of the frames.

    `sessions` comes from `number_sessions`. Of an odd number the gallery gets the larger half, so a subject's
    only frame is never a probe.
    """
    if sessions is not None:
        _, first, session_of = np.unique(sessions, return_index=True, return_inverse=True)
        return split_halves(subjects[first], random)[session_of]
    order = np.lexsort((random.random(len(subjects)), subjects))
    position = np.arange(len(order)) - np.searchsorted(subjects[order], subjects[order])
    in_gallery = np.empty(len(order), bool)
    in_gallery[order] = position % 2 == 0
    return in_gallery


def run_repeat(
    features: Sequence[Features],
    subjects: ArrayLike,
    seed: int,
    repeat: int,
    matching: Matching,
    sessions: Indices | None = None,
    known: KnownPairs | None = None,
) -> Repeat:
    """Enrol a random half of the frames, and let each of the other frames claim every subject.

    Returns the figures and curves of this one split. They are empty if no genuine or no impostor claim could
    be made. The split follows from `seed` and `repeat`, and not from the features, so all methods get the
    same split. Repeats on the very same `features` may share a dict `known`, which makes the later ones
    quicker.
    """
    _, owner, frames_each = np.unique(subjects, return_inverse=True, return_counts=True)
    acquired = np.array([len(each.descriptors) > 0 for each in features], bool)
    result = Repeat(int(np.count_nonzero(~acquired)), int(np.count_nonzero(frames_each == 1)))
    random = np.random.default_rng([seed, repeat])
    in_gallery = split_halves(owner, random, sessions)
    members, probes = np.flatnonzero(in_gallery & acquired), np.flatnonzero(~in_gallery)
    members = members[np.argsort(owner[members], kind="stable")]
    enrolled, starts = np.unique(owner[members], return_index=True)
    if len(enrolled) < 2 or not acquired[probes].any():
        return result

    trial = [features[int(members[0])]]
    Gallery.build(trial, matching, np.random.default_rng(0)).scores(trial[0])  # compile before timing
    began = perf_counter()
    gallery = Gallery.build([features[frame] for frame in members.tolist()], matching, random)
    build_seconds, verify_seconds = perf_counter() - began, 0.0

    scale = None if len(probes) * len(enrolled) <= _KEEP_SCORES_UP_TO else 0.1
    raw, scaled = (
        (ScoreCollector(scale), ScoreCollector(scale)),
        (ScoreCollector(scale), ScoreCollector(scale)),
    )
    accepted, ranks = np.zeros((2, len(_THRESHOLDS))), np.zeros(len(enrolled))
    check = _RememberingCheck({} if known is None else known)
    for probe in probes[acquired[probes]]:
        began = perf_counter()
        by_picture = gallery.scores(features[probe], check)
        scores = np.maximum.reduceat(by_picture, starts)
        verify_seconds += perf_counter() - began
        stretched = 2 * (scores - by_picture.min()) / (np.ptp(by_picture) or 1) - 1
        own = enrolled == owner[probe]
        for kind, claims in enumerate((own, ~own)):
            raw[kind].add(scores[claims])
            scaled[kind].add(stretched[claims])
            accepted[kind] += claims.sum() - np.searchsorted(np.sort(stretched[claims]), _THRESHOLDS)
        if own.any():
            ranks[np.count_nonzero(scores[~own] >= scores[own])] += 1  # a tie is a miss

    missed = len(probes) - raw[0].count
    raw_curve, scaled_curve = curve_of(*raw, missed), curve_of(*scaled, missed)
    if raw_curve and scaled_curve:
        cmc = np.cumsum(ranks[:_RANKS]) / len(probes)
        rates = cmc[0], scaled_curve.eer, raw_curve.eer, *raw_curve.frr_at([0.01, 0.001])
        times = build_seconds, (verify_seconds + check.seconds_spared) / acquired[probes].sum()
        result.figures = dict(zip(FIGURES, map(float, (*rates, *times)), strict=True))
        result.curves = {
            "far": accepted[1] / raw[1].count,
            "frr": 1 - accepted[0] / len(probes),
            "cmc": np.pad(cmc, (0, min(len(frames_each), _RANKS) - len(cmc)), mode="edge"),
            "det": raw_curve.frr_at(_DET_FARS),
        }
    return result


def summarise(repeats: Sequence[Repeat]) -> dict[str, Any]:
    """The means and standard deviations of the figures over the repeats, and the mean curves.

    Repeats without claims are left out. If no repeat had claims, the figures are None and the curves empty.
    """
    scored = [each for each in repeats if each.figures]
    figures = {name: [each.figures[name] for each in scored] for name in FIGURES}

    def mean_curve(name: str) -> Any:
        return np.mean([each.curves[name] for each in scored], axis=0).tolist() if scored else []

    return {
        **{name: float(np.mean(values)) if scored else None for name, values in figures.items()},
        "spread": {
            name: float(np.std(values, ddof=1)) if len(scored) > 1 else None
            for name, values in figures.items()
        },
        "repeats": len(scored),
        "failures_to_acquire": repeats[0].failures_to_acquire if repeats else 0,
        "single_frame_subjects": repeats[0].single_frame_subjects if repeats else 0,
        "curves": {
            "threshold": _THRESHOLDS.tolist() if scored else [],
            "far": mean_curve("far"),
            "frr": mean_curve("frr"),
            "cmc": mean_curve("cmc"),
            "det": {"far": _DET_FARS.tolist() if scored else [], "frr": mean_curve("det")},
        },
    }
