"""What the rule of a sign is given, and what the rule answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from thermoseg.progress import counted
from thermoseg.store.health import Range


class Oddity(NamedTuple):
    """Something unusual about the new frames, which becomes a finding."""

    sentence: str  # for the user; names no subject and no file
    frames: int  # how many frames are odd
    usual: list[Range]  # the odd frames are those whose values lie outside one of these ranges


class Judgement(NamedTuple):
    """The answer of one sign's rule for one dataset."""

    figure: float  # for summary.json and for gates, whether or not anything is odd
    oddities: list[Oddity]


class Histogram:
    """How many frames have each value of one sign, among the frames whose values have one source."""

    def __init__(self, profile: pd.DataFrame, sign: str, source: str) -> None:
        self.sign, self.source = sign, source
        rows = profile[(profile["sign"] == sign) & (profile["source"] == source)].sort_values("value")
        self.values, self.counts = rows["value"].to_numpy(), rows["count"].to_numpy()
        self.frames = int(self.counts.sum())

    def quantile(self, share: float) -> float:
        """Return the value that `share` of the frames do not exceed. The histogram must have frames."""
        return float(self.values[np.searchsorted(np.cumsum(self.counts), share * self.frames)])

    def usual_range(self, low: float | None = None, high: float | None = None) -> Range:
        """Return the range of usual values from `low` to `high`, for this histogram's sign and source."""
        return Range(sign=self.sign, source=self.source, low=low, high=high)

    def count_outside(self, usual: Range) -> int:
        """Count the frames whose values lie outside a range."""
        return int(self.counts[usual.excludes(self.values)].sum())

    def median_outside(self, usual: Range) -> float:
        """Return the median of the values that lie outside a range. There must be such a value."""
        is_odd = usual.excludes(self.values)
        running_counts = np.cumsum(self.counts[is_odd])
        return float(self.values[is_odd][np.searchsorted(running_counts, running_counts[-1] / 2)])


@dataclass(frozen=True)
class SignHistory:
    """One sign in one dataset: the values of the frames that have just arrived, and of the earlier frames."""

    sign: str  # as the profiles name the sign
    arrived: pd.DataFrame  # the profile of the new frames, with all signs
    before: pd.DataFrame  # the profile of the archive, which has no rows in a first run
    arrived_frames: int
    is_first_run: bool

    def histograms(self) -> Iterator[tuple[Histogram, Histogram]]:
        """Yield a pair of histograms, of the new frames and of the archive, for each source of new values."""
        for source in self.arrived.loc[self.arrived["sign"] == self.sign, "source"].unique():
            yield Histogram(self.arrived, self.sign, source), Histogram(self.before, self.sign, source)

    def out_of_all(self, count: int) -> str:
        """Return a text such as "3 of 40 new frames", in which `count` is the first number."""
        return f"{count:,} of {counted(self.arrived_frames, 'frame' if self.is_first_run else 'new frame')}"
