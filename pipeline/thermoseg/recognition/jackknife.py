"""95% intervals of AUC and DEC, from how much each moves when one subject is left out.

A pair of frames is left out with either of its two subjects. Only coarse histograms of the distances are
kept, and many subjects are left out in groups, so the memory is the same for any dataset.
"""

import numpy as np
from numpy.typing import NDArray

from thermoseg.array_types import Doubles, Indices
from thermoseg.measures.curves import Curve
from thermoseg.measures.intervals import FEWEST_SUBJECTS

GROUPS, BINS = 64, 1024
_ALL = GROUPS  # the histograms' last row counts every pair


class Jackknife:
    """Histograms of one method's genuine and impostor distances, for each group of subjects and in all."""

    def __init__(self, subjects: Indices, typical_distance: float) -> None:
        """`subjects` has the number of each frame's subject. `typical_distance` scales the histograms."""
        self.groups, self.scale = subjects % GROUPS, typical_distance
        self.genuine, self.impostor = np.zeros((2, GROUPS + 1, BINS))

    def add_genuine(self, probes: Indices, distances: Doubles, weights: Doubles | None) -> None:
        """Count genuine pairs, each given by its probe's frame and its distance.

        If the pairs are a sample, `weights` says how many pairs each stands for.
        """
        cells = self.groups[probes] * BINS + self._bins(distances)
        counts = np.bincount(cells, weights, GROUPS * BINS).reshape(GROUPS, BINS)
        self.genuine[:_ALL] += counts
        self.genuine[_ALL] += counts.sum(axis=0)

    def add_impostors(self, probes: Indices, others: Indices, distances: Doubles) -> None:
        """Count impostor pairs in the groups of both frames, or once if those groups are the same."""
        from thermoseg.recognition.kernels import count_impostors  # late: the client needs no numba

        count_impostors(self.groups[probes], self.groups[others], self._bins(distances), self.impostor)

    def extend(self, other: "Jackknife") -> None:
        """Count the pairs of another jackknife of the same frames too."""
        self.genuine += other.genuine
        self.impostor += other.impostor

    def margins(self, acquired: NDArray[np.bool_], mates: Indices) -> dict[str, float]:
        """The half widths of the 95% intervals, by "auc" and "dec". Empty with too few subjects.

        `acquired` says which probes have a face, and `mates` counts each probe's genuine pairs.
        """
        informative = np.count_nonzero(self.genuine[:_ALL].any(axis=1))
        if informative < FEWEST_SUBJECTS:
            return {}
        from scipy.special import stdtrit  # late: that takes longer than validating a few frames

        figures = []
        for group in np.unique(self.groups):
            genuine, impostor = (each[_ALL] - each[group] for each in (self.genuine, self.impostor))
            staying = self.groups != group
            curve = Curve.from_counts(genuine[::-1], impostor[::-1], mates[staying & ~acquired].sum())
            if curve is None:
                return {}
            figures.append((curve.auc, self._signed_dec(genuine, impostor) * acquired[staying].mean()))
        errors = np.sqrt((len(figures) - 1) * np.var(figures, axis=0))
        return dict(zip(("auc", "dec"), (stdtrit(informative - 1, 0.975) * errors).tolist(), strict=True))

    def _bins(self, distances: Doubles) -> Indices:
        return np.asarray(distances / (distances + self.scale) * BINS, np.intp)

    def _signed_dec(self, genuine: Doubles, impostor: Doubles) -> float:
        """DEC from two histograms of distances. Negative if genuine pairs are the further apart."""
        middles = (np.arange(BINS) + 0.5) / BINS
        distances, counts = middles / (1 - middles), (genuine, impostor)
        means = [np.average(distances, weights=each) for each in counts]
        variances = [np.average((distances - m) ** 2, weights=n) for m, n in zip(means, counts, strict=True)]
        spread = np.sqrt(np.mean(variances))
        return float((means[1] - means[0]) / spread) if spread > 0 else 0.0
