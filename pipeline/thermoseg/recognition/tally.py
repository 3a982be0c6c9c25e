"""Turns the eigenface distances of one method's faces into AUC, DEC, EER and rank 1."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from thermoseg.array_types import Doubles, Indices
from thermoseg.measures.curves import ScoreCollector, curve_of, decidability
from thermoseg.recognition.jackknife import Jackknife


class Tally:
    """The genuine and impostor distances of one method's probes, gathered batch by batch."""

    def __init__(
        self,
        protocol: str,
        acquired: NDArray[np.bool_],
        mates: NDArray[np.intp],
        scale: float | None,
        jackknife: Jackknife,
    ) -> None:
        """`acquired` says which probes have a face, and `mates` counts each probe's genuine pairs.

        With a `scale`, which is a typical distance, the distances go into histograms and are not all kept.
        """
        self.protocol, self.acquired, self.mates, self.jackknife = protocol, acquired, mates, jackknife
        self.genuine, self.impostor = ScoreCollector(scale), ScoreCollector(scale)
        self.hits = self.ranked = 0

    def add_genuine(self, probes: Indices, distances: Doubles, weights: Doubles | None = None) -> None:
        """Add genuine pairs, each given by its probe's frame and its distance.

        If the pairs are a sample, `weights` says how many pairs each stands for.
        """
        self.genuine.add(-distances, weights)
        self.jackknife.add_genuine(probes, distances, weights)

    def add_impostors(self, probes: Indices, others: Indices, distances: Doubles) -> None:
        """Add impostor pairs, each given by its probe's frame, its gallery frame and its distance."""
        self.impostor.add(-distances)
        self.jackknife.add_impostors(probes, others, distances)

    def rank(self, frames: slice | NDArray[np.intp], genuine: Doubles, impostor: Doubles) -> None:
        """Count the probes at `frames` whose nearest genuine match is nearer than any impostor.

        `genuine` and `impostor` are each probe's least distance of that kind. A tie is a miss.
        """
        counted = self.acquired[frames] & (self.mates[frames] > 0)
        self.hits += int(np.count_nonzero(counted & (genuine < impostor)))
        self.ranked += int(np.count_nonzero(counted))

    def extend(self, later: "Tally") -> None:
        """Add the pairs that another tally of the same method has gathered from later probes."""
        self.genuine.extend(later.genuine)
        self.impostor.extend(later.impostor)
        self.jackknife.extend(later.jackknife)
        self.hits, self.ranked = self.hits + later.hits, self.ranked + later.ranked

    def figures(self) -> dict[str, Any]:
        """The method's row of recognition figures. A figure is None where no pairs support it."""
        curve = curve_of(self.genuine, self.impostor, missed=int(self.mates[~self.acquired].sum()))
        drawn = curve and curve.thinned()
        rank1 = None
        if curve and self.ranked:
            rank1 = self.hits / self.ranked * float(self.acquired[self.mates > 0].mean())
        dec = decidability(self.genuine, self.impostor)
        dec = dec and dec * float(self.acquired.mean())  # giving up on hard frames must not pay
        margins = self.jackknife.margins(self.acquired, self.mates)
        return {
            "auc": curve and curve.auc,
            "dec": dec,
            "auc_interval": _interval(curve.auc if curve else None, margins.get("auc"), highest=1.0),
            "dec_interval": _interval(dec, margins.get("dec"), highest=np.inf),
            "eer": curve and curve.eer,
            "rank1": rank1,
            "probes": len(self.acquired),
            "failures": int(np.count_nonzero(~self.acquired)),
            "protocol": self.protocol,
            "roc": {
                "far": drawn.far.tolist() if drawn else [],
                "tar": (1 - drawn.frr).tolist() if drawn else [],
            },
        }


def _interval(value: float | None, margin: float | None, highest: float) -> list[float] | None:
    if value is None or margin is None:
        return None
    return [max(0.0, value - margin), min(highest, value + margin)]
