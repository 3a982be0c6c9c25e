"""What every decoder returns, and the limits and helpers that all decoders share."""

import json
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from thermoseg.errors import ThermosegError, UnreadableError
from thermoseg.segmentation.method import SMALLEST_SIDE
from thermoseg.sources.formats.silence import warnings_ignored

MAX_PIXELS = 4096 * 4096

# An orientation tag, in either byte order, whose value is not 1.
_MAY_BE_TURNED = (rb"\x01\x12\0(?!\x03\0\0\0\x01\0\x01)", rb"\x12\x01(?!\x03\0\x01\0\0\0\x01\0)")

Pixels = NDArray[Any]  # (y, x), or (y, x, channel) with grey and alpha, RGB or RGBA
FrameShape = tuple[int, int]  # height, width


class FrameFacts(NamedTuple):
    """What a file says about one frame, apart from the pixels."""

    time: float | None = None  # seconds into the recording
    calibration: str = ""  # JSON: the values' `unit`, and `flir` with that camera's constants

    @classmethod
    def calibrated(cls, time: float | None = None, **calibration: Any) -> "FrameFacts":
        """Return facts whose calibration holds the keywords, such as `unit="celsius"`."""
        return cls(time, json.dumps(calibration))


@dataclass(frozen=True)
class Decoded:
    """An opened file of frames. A frame's pixels are decoded only when `read` is asked for that frame."""

    count: int  # of frames
    read: Callable[[Sequence[int]], Iterator[Pixels]]  # yields the frames at some ascending indices
    orientation: int = 1  # EXIF's, from 1 to 8
    colours: Pixels | None = None  # if given, the pixels are indices into these RGB or RGBA rows
    calibrate: Callable[[Pixels], Pixels] | None = None  # from stored to meant values; outranks `colours`
    lossy: bool = False  # whether compression has changed the values
    radiometric: bool = False  # higher is hotter, whatever the camera displayed
    is_cut_short: bool = False  # whether the file ends early, which `every` might otherwise step over
    facts: Callable[[int], FrameFacts] = lambda index: FrameFacts()  # by a frame's index
    doubt: str = ""  # why the file is refused as frames, though it would do as a mask


def check_size(height: int, width: int, error: type[UnreadableError] = UnreadableError) -> None:
    """Raise `error` if a frame would have more than `MAX_PIXELS` pixels, or a side below `SMALLEST_SIDE`."""
    if height * width > MAX_PIXELS:
        raise error(f"{width}x{height} pixels is above the limit of {MAX_PIXELS:,} pixels a frame")
    if min(height, width) < SMALLEST_SIDE:
        raise error(f"{width}x{height} pixels is below the limit of {SMALLEST_SIDE} a side")


def exif_orientation(exif: bytes) -> int:
    """Return the orientation, 1 to 8, in EXIF data. Damaged data gives 1, as in a viewer."""
    if not any(re.search(tag, exif) for tag in _MAY_BE_TURNED):  # spares most pictures the parsing
        return 1
    from PIL import ExifTags, Image

    tags = Image.Exif()
    try:
        tags.load(exif)
        orientation = tags.get(ExifTags.Base.Orientation)
    except (SyntaxError, struct.error):
        return 1
    return next((known for known in range(1, 9) if known == orientation), 1)


@contextmanager
def errors_as_unreadable() -> Iterator[None]:
    """Turn whatever a decoding library raises into UnreadableError, and hide the library's warnings."""
    try:
        with warnings_ignored():
            yield
    except ThermosegError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0] or type(error).__name__
        raise UnreadableError(f"cannot be decoded: {cause}") from error
