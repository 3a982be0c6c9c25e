"""FLIR's radiometric JPEGs, which embed the sensor's counts and their calibration beside a picture."""

import io
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from thermoseg.errors import UnreadableError
from thermoseg.sources.formats import flir
from thermoseg.sources.formats.alignment import turned_to_match
from thermoseg.sources.formats.base import Decoded, FrameFacts, Pixels
from thermoseg.sources.formats.calibration import Calibration, calibration_in, celsius


def decode(segments: list[bytes], orientation: int, picture: Callable[[], Pixels | None]) -> Decoded | None:
    """Open a JPEG's FLIR segments as degrees Celsius, or return None if they hold no thermal data.

    `picture` returns the JPEG's own RGB picture as it is stored, or None if that picture is damaged.
    """
    file = io.BytesIO(_join_segments(segments))
    records = flir.records_at(file, 0)
    if flir.RAW_DATA not in records:
        return None
    if flir.CAMERA_INFO not in records:
        raise UnreadableError("its radiometric data has no calibration")
    calibration = calibration_in(flir.camera_info(file, records))
    facts = FrameFacts.calibrated(unit="celsius", flir=calibration)

    def read(indices: Sequence[int]) -> Iterator[Pixels]:
        counts = flir.counts_in(file, records[flir.RAW_DATA])
        yield _checked_celsius(turned_to_match(counts, picture()), calibration)

    return Decoded(1, read, orientation, radiometric=True, facts=lambda _: facts)


def _join_segments(segments: list[bytes]) -> bytes:
    """Return FLIR's embedded FFF file, joined from a JPEG's numbered segments. Raise if one is missing."""
    segments = sorted(segments, key=lambda segment: segment[6])
    numbers, last = [segment[6] for segment in segments], segments[0][7]
    is_unnumbered = not any(numbers) and len(segments) > last  # some programs write zeros: file order holds
    if numbers != list(range(last + 1)) and not is_unnumbered:
        raise UnreadableError("part of its radiometric data is missing")
    return b"".join(segment[8:] for segment in segments)


def _checked_celsius(counts: Pixels, calibration: Calibration) -> Pixels:
    degrees = celsius(counts, calibration).astype(np.float32)
    if not np.isfinite(degrees).any():
        raise UnreadableError("its calibration gives no temperatures")
    return degrees
