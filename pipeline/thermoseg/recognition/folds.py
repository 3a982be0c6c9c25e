"""Eigenface validation in linear time: k folds, and samples of the pairs.

A probe is still compared with gallery frames of every fold, as in leave-one-out. The probe's fold is left out
only when the eigenfaces are fitted. A probe's mates are the gallery frames of the same subject.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from thermoseg.array_types import Doubles, Indices
from thermoseg.recognition.components import (
    CHUNK,
    Vectors,
    leading_axes,
    moments,
    scatter_of,
    squared_distances,
)
from thermoseg.recognition.options import Eigenfaces
from thermoseg.recognition.sessions import Owners
from thermoseg.recognition.tally import Tally

_PROBES = 128  # that are compared at once, as one batch
# Eigenfaces to solve for: in the first fold, and later beyond those that the fold before kept.
_AXES, _SPARE_AXES = 128, 8
_MATES = 16  # drawn for each probe. Every probe of that subject in the batch is compared with all of them
_MOST_MATES = 256  # for one subject in one batch
_IMPOSTORS = 1024  # drawn for each batch


def tally_folds(
    gallery: Vectors,
    enrolled: Indices,
    owners: Owners,
    rows: Sequence[tuple[Vectors, Tally]],
    options: Eigenfaces,
) -> None:
    """Add sampled genuine and impostor distances to each tally, fold by fold.

    `rows` has the probes and the tally of each method, and `enrolled` lists the usable frames of `gallery`.
    About `options.ranked_probes` probes are also compared with all enrolled frames, to tally whether the
    nearest is a mate.
    """
    random, subjects = np.random.default_rng(0), owners.subjects
    by_subject = enrolled[np.argsort(subjects[enrolled], kind="stable")]
    frames_of = np.split(by_subject, np.searchsorted(subjects[by_subject], np.arange(subjects.max()) + 1))
    whole, expected = moments(gallery, enrolled), _AXES
    for frames in np.array_split(random.permutation(len(gallery)), min(options.folds, len(gallery))):
        mean, scatter = scatter_of(whole - moments(gallery, np.intersect1d(frames, enrolled)))
        axes = leading_axes(scatter, options.variance, expected)
        expected = axes.shape[1] + _SPARE_AXES
        fold = _Fold(gallery, owners, rows, mean.astype(np.float32), axes)
        ranked = frames[: -(-options.ranked_probes // options.folds)]
        for start in range(0, len(ranked), 2 * _PROBES):
            fold.rank(ranked[start : start + 2 * _PROBES], enrolled)

        frames = frames[np.argsort(subjects[frames], kind="stable")]
        for start in range(0, len(frames), _PROBES):
            batch = frames[start : start + _PROBES]
            present, probes = np.unique(subjects[batch], return_counts=True)
            pools = [frames_of[subject] for subject in present]
            drawn = [
                _draw(random, pool, min(_MATES * count, _MOST_MATES))
                for pool, count in zip(pools, probes, strict=True)
            ]
            sizes = np.array([len(each) for each in drawn])
            weights = np.repeat([len(pool) for pool in pools] / np.maximum(sizes, 1), sizes)
            fold.score(batch, np.concatenate(drawn), weights, _draw(random, enrolled, _IMPOSTORS))


def _draw(random: np.random.Generator, pool: Indices, count: int) -> Indices:
    """A random sample of `count` frames of `pool`, or the whole pool if that is no larger."""
    return pool if len(pool) <= count else random.choice(pool, count, replace=False)


@dataclass(frozen=True)
class _Fold:
    """The eigenfaces that were fitted without one fold's frames, and the methods to be scored with them."""

    gallery: Vectors
    owners: Owners
    rows: Sequence[tuple[Vectors, Tally]]
    mean: NDArray[np.float32]  # single precision halves the time, and errs far less than the sampling
    axes: NDArray[np.float32]

    def project(self, vectors: Vectors) -> Doubles:
        """The coordinates of face vectors on this fold's eigenfaces."""
        points: Doubles = (vectors - self.mean) @ self.axes
        return points

    def score(self, frames: Indices, mates: Indices, weights: Doubles, strangers: Indices) -> None:
        """Tally the distances from the probes `frames` to the gallery frames `mates` and `strangers`.

        `weights` says how many genuine pairs each sampled mate stands for. Only genuine pairs are taken from
        `mates`, and only impostor pairs from `strangers`.
        """
        points = self.project(self.gallery[np.concatenate([mates, strangers])])
        genuine, impostor = self.owners.pairs(frames, mates)[0], self.owners.pairs(frames, strangers)[1]
        for probes, tally in self.rows:
            squares = np.maximum(squared_distances(self.project(probes[frames]), points), 0)
            acquired = tally.acquired[frames, None]
            probe, mate = np.nonzero(genuine & acquired)
            tally.add_genuine(frames[probe], np.sqrt(squares[probe, mate], dtype=float), weights[mate])
            probe, other = np.nonzero(impostor & acquired)
            distances = np.sqrt(squares[probe, len(mates) + other], dtype=float)
            tally.add_impostors(frames[probe], strangers[other], distances)

    def rank(self, frames: Indices, enrolled: Indices) -> None:
        """Tally whether each of the probes `frames` is nearest to the right subject in the whole gallery."""
        queries = [self.project(probes[frames]) for probes, _ in self.rows]
        nearest = np.full((len(self.rows), 2, len(frames)), np.inf)
        for start in range(0, len(enrolled), CHUNK):
            others = enrolled[start : start + CHUNK]
            points, kinds = self.project(self.gallery[others]), self.owners.pairs(frames, others)
            for row, query in enumerate(queries):
                squares = squared_distances(query, points)
                found = [squares.min(axis=1, where=kind, initial=np.inf) for kind in kinds]
                nearest[row] = np.minimum(nearest[row], found)
        for (_, tally), (genuine, impostor) in zip(self.rows, nearest, strict=True):
            tally.rank(frames, genuine, impostor)
