"""How a frame's values become degrees, where the frame's file or the job says how. Nothing is guessed."""

import json
from functools import lru_cache
from typing import Any

import numpy as np

from thermoseg.errors import UsageError
from thermoseg.measures.scales import Scale
from thermoseg.sources.formats.calibration import ZERO_CELSIUS, Calibration, celsius
from thermoseg.sources.options import Linear, Measuring

NAMED_UNITS = {
    "celsius": Linear(gain=1, offset=0),
    "fahrenheit": Linear(gain=5 / 9, offset=-160 / 9),
    "kelvin": Linear(gain=1, offset=-ZERO_CELSIUS),
    "centikelvin": Linear(gain=0.01, offset=-ZERO_CELSIUS),
}
_COUNTS = np.arange(0, 65536 + 1, 16, dtype=np.float64)


@lru_cache(maxsize=256)
def scale_of(calibration: str, dtype: str, settings: Measuring) -> Scale:
    """Return the unit that a frame is measured in, and how to convert the frame's values to that unit.

    `calibration` is the JSON in the frame's `FrameFacts`. What the file says outranks the job's unit.
    """
    from_file = json.loads(calibration or "{}")
    if "flir" in from_file:
        return _flir_scale(from_file["flir"], from_file["unit"] == "celsius", settings)
    for setting in ("emissivity", "reflected"):
        if getattr(settings, setting) is not None:
            raise UsageError(
                f"{setting} needs the calibration in FLIR's radiometric JPEG, SEQ or CSQ, "
                f"and a frame has none: remove {setting}, or give FLIR's files a dataset of their own"
            )
    unit = from_file.get("unit") or settings.unit
    if unit is None:
        return Scale("levels" if dtype == "uint8" else "counts", "no unit is given")
    linear = NAMED_UNITS[unit] if isinstance(unit, str) else unit
    name = unit if isinstance(unit, str) else f"gain {unit.gain:g} and offset {unit.offset:g}"
    origin = f"{name}, from the {'file' if from_file else 'job'}"
    return Scale("C", origin, lambda values: linear.gain * values + linear.offset)


def _flir_scale(file_constants: Calibration, is_converted: bool, settings: Measuring) -> Scale:
    """Return the `Scale` that converts a FLIR frame's values to degrees Celsius.

    The job's emissivity and reflected temperature, if it has any, replace those among the `file_constants`.
    `is_converted` says that the frame holds degrees already, and not counts.
    """
    changes: dict[str, Any] = {}
    if settings.emissivity is not None:
        changes["emissivity"] = settings.emissivity
    if settings.reflected is not None:
        changes["reflected_apparent_temperature"] = settings.reflected + ZERO_CELSIUS
    constants = file_constants | changes
    source_of = {name: "job" if name in changes else "file" for name in constants}
    origin = (
        f"FLIR's calibration, with emissivity {constants['emissivity']:.3g} "
        f"(from the {source_of['emissivity']}) "
        f"and a reflected temperature of {constants['reflected_apparent_temperature'] - ZERO_CELSIUS:.1f} C "
        f"(from the {source_of['reflected_apparent_temperature']})"
    )
    if not is_converted:
        return Scale("C", origin, lambda counts: celsius(counts, constants))
    if not changes:
        return Scale("C", origin)
    # The frame holds degrees by the file's settings, so it goes back to counts first.
    degrees = celsius(_COUNTS, file_constants)
    known = degrees > -ZERO_CELSIUS
    return Scale(
        "C", origin, lambda values: celsius(np.interp(values, degrees[known], _COUNTS[known]), constants)
    )
