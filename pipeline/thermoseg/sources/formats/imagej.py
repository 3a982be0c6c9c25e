"""What ImageJ notes in a TIFF's description: the time between frames, and what the values stand for."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from thermoseg.errors import UnreadableError
from thermoseg.sources.formats.base import Pixels

Description = dict[str, Any]
Meaning = TypeVar("Meaning")

_MICRO = "(?:u|\u00b5|\u03bc|micro)"
_SECONDS_IN = {
    f"{_MICRO}s(?:ec(?:ond)?s?)?": 1e-6,
    "m(?:illi)?s(?:ec(?:ond)?s?)?": 1e-3,
    "s(?:ec(?:ond)?s?)?": 1,
    "min(?:ute)?s?": 60,
    "h(?:(?:ou)?rs?)?": 3600,
}
_DEGREES = r"(?:[°º]|deg(?:rees?)?)? ?"
_TEMPERATURE_UNITS = {
    f"{_DEGREES}c(?:elsius)?": "celsius",
    f"{_DEGREES}f(?:ahrenheit)?": "fahrenheit",
    f"{_DEGREES}k(?:elvin)?": "kelvin",
}
_POLYNOMIALS = range(4)  # ImageJ's numbers for its calibration functions of degree 1 to 4
_SIGNED = [-32768, 1]  # ImageJ has no signed type, and keeps such values under this calibration


def page_time(description: Description, page: int) -> float | None:
    """Return a page's seconds since the first page, or None if the description gives no time between frames.

    The description's `fps` is not used, since that is only the speed at which ImageJ plays the pages.
    """
    interval = description.get("finterval")
    unit = _look_up(description.get("tunit", "sec"), _SECONDS_IN)
    if not unit or not isinstance(interval, int | float) or interval <= 0:
        return None
    # An ordinary stack calls its frames slices. Only a hyperstack has both.
    slices = description.get("slices", 1) if description.get("frames", 1) > 1 else 1
    return float(page // (description.get("channels", 1) * slices) * interval * unit)


def temperature_unit(description: Description) -> str | None:
    """Return the unit of temperature that ImageJ's description names for the values, or None."""
    return _look_up(description.get("vunit", ""), _TEMPERATURE_UNITS)


def calibration_function(description: Description) -> Callable[[Pixels], Pixels] | None:
    """Return the function from stored integers to the values that ImageJ shows, or None if the file has none.

    A function that is no straight line or polynomial raises UnreadableError.
    """
    if "cf" not in description:
        return None
    coefficients = [description[f"c{power}"] for power in range(5) if f"c{power}" in description]
    if description["cf"] not in _POLYNOMIALS or len(coefficients) < 2:
        raise UnreadableError(
            "its ImageJ calibration is no straight line or polynomial; "
            "apply the calibration in ImageJ with Image > Type > 32-bit, and save the result"
        )
    if coefficients == _SIGNED:
        return lambda stored: (stored.astype(np.int32) + _SIGNED[0]).astype(np.int16)
    return lambda stored: np.polyval(coefficients[::-1], stored.astype(np.float64)).astype(np.float32)


def _look_up(unit: object, meanings: dict[str, Meaning]) -> Meaning | None:
    """Return the meaning of the first pattern that a unit's text matches, or None.

    ImageJ takes any text as a unit, and writes letters beyond ASCII as Java's escapes.
    """
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), str(unit)).strip().lower()
    return next((meaning for spelling, meaning in meanings.items() if re.fullmatch(spelling, text)), None)
