"""FLIR's CameraInfo record, which says how a frame's counts become degrees and when the frame was taken."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thermoseg.errors import UnreadableError

Calibration = dict[str, float]
ZERO_CELSIUS = 273.15

# Where the CameraInfo record keeps each value, as ExifTool documents it, under flyr's names.
_CALIBRATION = {
    "emissivity": (0x20, "f"),
    "object_distance": (0x24, "f"),
    "reflected_apparent_temperature": (0x28, "f"),
    "atmospheric_temperature": (0x2C, "f"),
    "ir_window_temperature": (0x30, "f"),
    "ir_window_transmission": (0x34, "f"),
    "relative_humidity": (0x3C, "f"),
    "planck_r1": (0x58, "f"),
    "planck_b": (0x5C, "f"),
    "planck_f": (0x60, "f"),
    "atmospheric_trans_alpha1": (0x70, "f"),
    "atmospheric_trans_alpha2": (0x74, "f"),
    "atmospheric_trans_beta1": (0x78, "f"),
    "atmospheric_trans_beta2": (0x7C, "f"),
    "atmospheric_trans_x": (0x80, "f"),
    "planck_o": (0x308, "i"),
    "planck_r2": (0x30C, "f"),
}
_CALIBRATION_BYTES = 0x310
_CLOCK = 0x384  # seconds, and then milliseconds in the lower half of four bytes


def byte_order(record: bytes) -> str:
    """Return a record's byte order, as `struct` spells it. The number 2 that opens the record shows it."""
    return ">" if record[1] else "<"


def calibration_in(record: bytes) -> Calibration:
    """Return the camera's constants in a CameraInfo record, under the names that the library flyr uses."""
    if len(record) < _CALIBRATION_BYTES:
        raise UnreadableError("its calibration is damaged")
    calibration = {
        name: struct.unpack_from(byte_order(record) + kind, record, offset)[0]
        for name, (offset, kind) in _CALIBRATION.items()
    }
    if calibration["relative_humidity"] > 2:  # a percentage, where most cameras store a fraction
        calibration["relative_humidity"] /= 100
    return calibration


def clock_in(record: bytes) -> int | None:
    """Return the time in a CameraInfo record, in milliseconds since 1970, or None if it has none."""
    if len(record) < _CLOCK + 8:
        return None
    seconds, fraction = struct.unpack_from(f"{byte_order(record)}II", record, _CLOCK)
    return 1000 * seconds + (fraction & 0xFFFF) or None


def celsius(counts: NDArray[Any], calibration: Calibration) -> NDArray[np.float64]:
    """Return a FLIR sensor's counts as degrees Celsius, with NaN for counts below the sensor's range."""
    from flyr import FlyrThermogram

    try:
        with np.errstate(all="ignore"):  # counts below the sensor's range have no temperature
            return np.asarray(FlyrThermogram(counts.astype(np.float64), calibration).celsius)
    except (ValueError, ArithmeticError):
        raise UnreadableError("its calibration is damaged") from None
