"""JPEG, through libjpeg-turbo in its strict mode: other decoders fill damaged parts in with grey."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from simplejpeg import decode_jpeg, decode_jpeg_header  # type: ignore[import-untyped, unused-ignore]

from thermoseg.errors import NotThermalError, UnreadableError
from thermoseg.sources.formats.base import (
    MAX_PIXELS,
    Decoded,
    FrameShape,
    Pixels,
    check_size,
    exif_orientation,
)

_APP1, _APP2, _APP3, _START_OF_SCAN, _FILL = 0xE1, 0xE2, 0xE3, 0xDA, 0xFF
_MAX_BYTES = 4 * MAX_PIXELS
# What libjpeg warns of in sound pictures from careless encoders.
_HARMLESS = re.compile(
    r"JFIF revision|Invalid SOS|: \d extraneous bytes|extraneous bytes before marker 0x(?!d[0-79])"
)


def decode(file: BinaryIO, frame_shape: FrameShape | None) -> Decoded:
    """Open a JPEG as the temperatures that FLIR's or InfiRay's cameras embed, or else as its picture."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    data = file.read(min(size, _MAX_BYTES))
    segments, scan = _application_segments(data)
    orientation = exif_orientation(
        next((part for part in segments[_APP1] if part.startswith(b"Exif\0")), b"")
    )
    if chunks := [part for part in segments[_APP1] if part.startswith(b"FLIR\0")]:
        from thermoseg.sources.formats import radiometric

        if temperatures := radiometric.decode(chunks, orientation, lambda: _preview(data)):
            return temperatures
    if segments[_APP3]:
        from thermoseg.sources.formats import infiray

        header = next((part for part in segments[_APP2] if part.startswith(b"IJPEG\0", 4)), None)
        embedded = b"".join(segments[_APP3])
        if temperatures := infiray.decode(header, embedded, orientation, lambda: _preview(data)):
            return temperatures
    height, width, colours, _ = decode_jpeg_header(data, strict=False)
    is_grey = colours == "Gray"
    check_size(height, width, UnreadableError if is_grey or height * width <= MAX_PIXELS else NotThermalError)

    def read(indices: Sequence[int]) -> Iterator[Pixels]:
        try:
            pixels = decode_jpeg(data, "GRAY" if is_grey else "RGB")
        except ValueError as error:
            if data.find(b"\xff\xd9", scan) < 0:
                raise UnreadableError("the file is truncated") from None
            is_padded = "extraneous" in str(error) and data.rstrip(b"\0").endswith(b"\0" * 8 + b"\xff\xd9")
            if not is_padded and not _HARMLESS.search(str(error)):
                raise
            pixels = decode_jpeg(data, "GRAY" if is_grey else "RGB", strict=False)
        yield pixels[..., 0] if is_grey else pixels

    return Decoded(1, read, orientation, lossy=True)


def _preview(data: bytes) -> Pixels | None:
    """Return a JPEG's picture at a fraction of its size, or None if the picture is damaged or huge."""
    try:
        height, width, *_ = decode_jpeg_header(data)
        if height * width > MAX_PIXELS:
            return None
        pixels: Pixels = decode_jpeg(data, "RGB", min_height=60, min_width=60)
    except ValueError:
        return None
    return pixels


def _application_segments(data: bytes) -> tuple[dict[int, list[bytes]], int]:
    """Return a JPEG's APP1 to APP3 segments by marker, and the byte at which its compressed picture starts.

    Those segments hold the EXIF and the thermal data.
    """
    segments: dict[int, list[bytes]] = {_APP1: [], _APP2: [], _APP3: []}
    start = 2
    while 0 <= (start := data.find(b"\xff", start)) < len(data) - 4:
        if (marker := data[start + 1]) == _START_OF_SCAN:
            return segments, start
        end = start + 1 if marker == _FILL else start + 2 + int.from_bytes(data[start + 2 : start + 4])
        if marker in segments:
            segments[marker].append(data[start + 4 : end])
        start = end
    raise UnreadableError("the file is truncated")
