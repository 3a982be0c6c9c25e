"""Error curves of genuine against impostor scores. A higher score means more alike."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from thermoseg.array_types import Doubles


@dataclass(frozen=True)
class Curve:
    """The false accept and false reject rates as the threshold falls, from accepting nothing to all."""

    far: Doubles
    frr: Doubles

    @classmethod
    def from_counts(cls, genuine: NDArray[Any], impostor: NDArray[Any], missed: float = 0) -> Self | None:
        """The curve from histograms of genuine and impostor pairs by rising score, or None if one is empty.

        `missed` counts further genuine pairs that got no score, and so are rejected at every threshold.
        """
        accepted, intruders = np.zeros((2, len(genuine) + 1))
        np.cumsum(genuine[::-1], out=accepted[1:])
        np.cumsum(impostor[::-1], out=intruders[1:])
        claims = accepted[-1] + missed
        if not (claims and intruders[-1]):
            return None
        rejected = np.subtract(claims, accepted, out=accepted)  # in place: there may be millions of levels
        return cls(
            np.divide(intruders, intruders[-1], out=intruders), np.divide(rejected, claims, out=rejected)
        )

    @classmethod
    def from_scores(cls, genuine: ArrayLike, impostor: ArrayLike, missed: float = 0) -> Self | None:
        """The curve with a threshold at every distinct score, or None if one kind has no scores.

        `missed` counts further genuine pairs that got no score, and so are rejected at every threshold.
        """
        levels, pairs = np.unique(np.concatenate([genuine, impostor]), return_counts=True)
        genuine_pairs = np.bincount(np.searchsorted(levels, np.sort(genuine)), minlength=len(levels))
        return cls.from_counts(genuine_pairs, pairs - genuine_pairs, missed)

    @property
    def auc(self) -> float:
        """The chance that a genuine pair outscores an impostor pair, ties counting half."""
        return float(1 - np.diff(self.far) @ (self.frr[1:] + self.frr[:-1]) / 2)

    @property
    def eer(self) -> float:
        """The equal error rate: as in FVC2000, the mean of FAR and FRR at the threshold by their crossing.

        Of the two thresholds around the crossing, the one with the lower mean is taken.
        """
        last = int(np.count_nonzero(self.far <= self.frr)) - 1
        around = slice(last, last + (1 if self.far[last] == self.frr[last] else 2))
        return float((self.far[around] + self.frr[around]).min() / 2)

    def frr_at(self, far: ArrayLike) -> Doubles:
        """The lowest FRR of any threshold whose FAR is at most `far`."""
        return np.asarray(self.frr[np.searchsorted(self.far, far, side="right") - 1])

    def thinned(self, points: int = 200) -> Self:
        """This curve reduced to at most `points` evenly spaced points, which include both ends."""
        length = self.far - self.frr
        kept = np.searchsorted(length, np.linspace(length[0], length[-1], points))
        kept = np.unique(kept)
        return type(self)(self.far[kept], self.frr[kept])


class Moments(NamedTuple):
    """The number of some scores, their mean, and the sum of their squared deviations from that mean."""

    size: float = 0.0
    mean: float = 0.0
    squares: float = 0.0

    def joined_with(self, other: "Moments") -> "Moments":
        shift, share = other.mean - self.mean, other.size / (self.size + other.size)
        squares = self.squares + other.squares + shift**2 * self.size * share
        return Moments(self.size + other.size, self.mean + shift * share, squares)


class ScoreCollector:
    """Gathers genuine or impostor scores batch by batch: all the scores, or a histogram in fixed memory."""

    BINS = 1 << 18

    def __init__(self, scale: float | None = None) -> None:
        """Keep every score or, given `scale`, a histogram. `scale` is the magnitude of a typical score."""
        self.scale = scale
        self.batches: list[Doubles] = [np.empty(0)]
        self.histogram = np.zeros(self.BINS if scale else 0)
        self._moments_by_batch: list[Moments] = []

    def add(self, scores: Doubles, weights: Doubles | None = None) -> None:
        """Add scores. `weights` says how many pairs each sampled score stands for, and needs a histogram."""
        if not len(scores):
            return
        if self.scale:
            position = (1 + scores / (np.abs(scores) + self.scale)) * ((self.BINS - 1) / 2)
            np.add.at(self.histogram, position.astype(np.intp), 1.0 if weights is None else weights)
        elif weights is None:
            self.batches.append(scores)
        else:
            raise ValueError("weighted scores need a histogram")
        added = len(scores) if weights is None else float(weights.sum())
        mean = float(np.average(scores, weights=weights))
        squares = added * float(np.average((scores - mean) ** 2, weights=weights))
        self._moments_by_batch.append(Moments(added, mean, squares))

    def extend(self, later: Self) -> None:
        """Add the batches of another collector of the same `scale`, as if they had been added here."""
        self.batches += later.batches
        self.histogram += later.histogram
        self._moments_by_batch += later._moments_by_batch

    @property
    def count(self) -> float:
        return self._moments.size

    @property
    def mean(self) -> float:
        return self._moments.mean

    @property
    def variance(self) -> float:
        return self._moments.squares / self.count

    @property
    def _moments(self) -> Moments:
        return reduce(Moments.joined_with, self._moments_by_batch, Moments())


def curve_of(genuine: ScoreCollector, impostor: ScoreCollector, missed: float = 0) -> Curve | None:
    """The error curve of genuine against impostor scores, which must have been gathered with one `scale`.

    The result is None if either kind has no scores. `missed` counts further genuine pairs that got no score,
    and so are rejected at every threshold.
    """
    if genuine.scale:
        return Curve.from_counts(genuine.histogram, impostor.histogram, missed)
    return Curve.from_scores(np.concatenate(genuine.batches), np.concatenate(impostor.batches), missed)


def decidability(genuine: ScoreCollector, impostor: ScoreCollector) -> float | None:
    """DEC: the distance from the genuine to the impostor mean, in standard deviations.

    None if either kind has no scores, or if the scores do not vary.
    """
    if not (genuine.count and impostor.count):
        return None
    spread = ((genuine.variance + impostor.variance) / 2) ** 0.5
    gap = abs(genuine.mean - impostor.mean)
    return float(gap / spread) if spread > 1e-9 * gap else None
