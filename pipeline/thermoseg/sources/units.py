"""From a frame's own values to degrees Celsius, where its file or the job says how. Nothing is guessed."""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from thermoseg.sources.formats.calibration import ZERO_CELSIUS, Calibration, celsius
from thermoseg.sources.options import Linear, Measuring

Values = NDArray[np.float64]

NAMED = {
    "celsius": Linear(gain=1, offset=0),
    "fahrenheit": Linear(gain=5 / 9, offset=-160 / 9),
    "kelvin": Linear(gain=1, offset=-ZERO_CELSIUS),
    "centikelvin": Linear(gain=0.01, offset=-ZERO_CELSIUS),
}
_COUNTS = np.arange(0, 65536 + 1, 16, dtype=np.float64)


class Scale(NamedTuple):
    unit: str  # C, counts or levels
    origin: str  # where the conversion comes from, in words
    convert: Callable[[Values], Values] = np.asarray

    def mean_and_sd(self, mean: Values, sd: Values) -> tuple[Values, Values]:
        """Those of the converted values: exact for a linear scale, and to the second order for Planck's law."""
        low, high = self.convert(mean - sd), self.convert(mean + sd)
        return (low + high) / 2, (high - low) / 2


@lru_cache(maxsize=256)
def scale_of(calibration: str, dtype: str, settings: Measuring) -> Scale:
    """`calibration` is a frame's, as `FrameFile.facts` gives it. What the file says outranks the job's unit."""
    told = json.loads(calibration or "{}")
    if "flir" in told:
        return _radiometric(told["flir"], told["unit"] == "celsius", settings)
    unit = told.get("unit") or settings.unit
    if unit is None:
        return Scale("levels" if dtype == "uint8" else "counts", "no unit is given")
    linear = NAMED[unit] if isinstance(unit, str) else unit
    name = unit if isinstance(unit, str) else f"gain {unit.gain:g} and offset {unit.offset:g}"
    origin = f"{name}, from the {'file' if told else 'job'}"
    return Scale("C", origin, lambda values: linear.gain * values + linear.offset)


def _radiometric(own: Calibration, is_converted: bool, settings: Measuring) -> Scale:
    changes: dict[str, Any] = {}
    if settings.emissivity is not None:
        changes["emissivity"] = settings.emissivity
    if settings.reflected is not None:
        changes["reflected_apparent_temperature"] = settings.reflected + ZERO_CELSIUS
    used = own | changes
    whose = {name: "job" if name in changes else "file" for name in used}
    origin = (
        f"FLIR's calibration, with emissivity {used['emissivity']:.3g} (from the {whose['emissivity']}) and a "
        f"reflected temperature of {used['reflected_apparent_temperature'] - ZERO_CELSIUS:.1f} C "
        f"(from the {whose['reflected_apparent_temperature']})"
    )
    if not is_converted:
        return Scale("C", origin, lambda counts: celsius(counts, used))
    if not changes:
        return Scale("C", origin)
    # The frame holds degrees by the file's settings, so it goes back to counts first.
    degrees = celsius(_COUNTS, own)
    known = degrees > -ZERO_CELSIUS
    return Scale("C", origin, lambda values: celsius(np.interp(values, degrees[known], _COUNTS[known]), used))
