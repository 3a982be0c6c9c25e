"""What a measure is, and what it is given."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from thermoseg.measures.pixels import confusion, rates
from thermoseg.measures.scales import Scale


class Comparison:
    """One mask and its reference, both False in the void. What measures share is worked out once."""

    def __init__(
        self,
        mask: NDArray[np.bool_],
        reference: NDArray[np.bool_],
        values: Callable[[], NDArray[Any]],
        scale: Scale,
    ) -> None:
        """A `reference` that is a masked array hides its void. `values` loads the frame."""
        self.scale = scale  # from its values to the dataset's unit
        self.mask, self.reference, self._values = mask, np.asarray(reference), values
        self.pixels = mask.size  # that are scored
        if np.ma.is_masked(reference):
            scored = ~np.ma.getmaskarray(reference)
            self.mask, self.pixels = mask & scored, int(np.count_nonzero(scored))

    @property
    def values(self) -> NDArray[Any]:
        """The frame in its own values. It is read from the store only if a measure asks for it."""
        return self._values()

    @property
    def diagonal(self) -> float:
        return math.hypot(*self.mask.shape)

    @cached_property
    def rates(self) -> dict[str, float]:
        found = rates(*confusion(self.mask, self.reference), self.pixels)
        return {name: float(rate) for name, rate in found.items()}


@dataclass(frozen=True)
class Measure:
    name: str  # its column in tables, and its key in summary.json and in gates
    version: int  # change it whenever values may change: the stored masks are then scored again
    compute: Callable[[Comparison], float]  # NaN where it has no value, which leaves it out of the mean
    label: str
    unit: str = ""  # none for a share between 0 and 1
    better: Literal["lower", "higher"] = "lower"
    decimals: int | None = None  # in tables; by default as many as E1 needs
