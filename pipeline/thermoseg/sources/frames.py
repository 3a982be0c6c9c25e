"""Read a file's frames as 2-D arrays of the file's own values, in which higher is hotter."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np

from thermoseg.errors import NotThermalError, UnreadableError
from thermoseg.sources.formats.base import MAX_PIXELS, Decoded, FrameFacts, Pixels, errors_as_unreadable
from thermoseg.sources.formats.detect import decode
from thermoseg.sources.geometry import cropped, upright
from thermoseg.sources.labels.class_masks import is_class_mask
from thermoseg.sources.options import FrameReading, as_white_hot

__all__ = ["MAX_PIXELS", "READER_VERSION", "FrameFile", "open_frames"]

# Raise this whenever a file or a label may give another frame or mask, so that no stored one is reused.
READER_VERSION = "6"


class FrameFile:
    """The frames of one open file. The file must stay open while frames are read."""

    def __init__(self, decoded: Decoded, reading: FrameReading) -> None:
        self._decoded, self._reading = decoded, reading
        self.count = decoded.count
        self.orientation = decoded.orientation
        self.is_cut_short = decoded.is_cut_short

    def read(self, indices: Sequence[int]) -> Iterator[Pixels]:
        """Decode the frames at these ascending indices, and no others."""
        for outcome in self.attempt(indices):
            if isinstance(outcome, UnreadableError):
                raise outcome
            yield outcome

    def attempt(self, indices: Sequence[int]) -> Iterator[Pixels | UnreadableError]:
        """Like `read`, but yield the error in the place of each bad frame, and go on with the next."""
        pictures: Iterator[Pixels] | None = None
        for position, index in enumerate(indices):
            pixels = None
            try:
                if not 0 <= index < self.count:
                    raise UnreadableError(f"has no frame {index}: it holds {self.count}")
                with errors_as_unreadable():
                    pictures = pictures or self._decoded.read(indices[position:])
                    pixels = next(pictures)
                    outcome: Pixels | UnreadableError = self._to_frame(pixels)
            except UnreadableError as error:
                outcome = error
            if pixels is None:  # a decoder that has raised is spent
                pictures = None
            yield outcome

    def facts(self, index: int) -> FrameFacts:
        """Return the time and calibration of a frame that could be read.

        A frame whose values were inverted for `polarity = "black-hot"` has no calibration, since the file's
        would not fit those values.
        """
        with errors_as_unreadable():
            facts = self._decoded.facts(index)
        is_turned = self._reading.polarity == "black-hot" and not self._decoded.radiometric
        return facts._replace(calibration="") if is_turned else facts

    def _to_frame(self, pixels: Pixels) -> Pixels:
        """Turn a decoded picture into a frame: upright, cropped, one value a pixel, and white-hot."""
        pixels = cropped(upright(pixels, self.orientation), self._reading.crop)
        if self._decoded.calibrate:
            pixels = self._decoded.calibrate(pixels)
        elif self._decoded.colours is not None:
            pixels = self._decoded.colours.take(pixels, axis=0)
        if self._reading.palette == "auto" and not self._decoded.lossy and is_class_mask(pixels):
            raise NotThermalError("a few flat colours: a mask, not a thermogram (if it is one, set palette)")
        if pixels.ndim == 3:
            from thermoseg.sources.formats.colour import to_levels

            pixels = to_levels(pixels, self._reading.palette)
        if not self._decoded.lossy and _is_black_and_white(pixels):
            raise NotThermalError("only black and white: a mask, not a thermogram")
        if self._reading.polarity == "black-hot" and not self._decoded.radiometric:
            pixels = as_white_hot(pixels)
        return np.require(pixels, pixels.dtype.newbyteorder("="), ["C", "W"])


def open_frames(file: BinaryIO, name: str, reading: FrameReading) -> FrameFile:
    """Open a seekable file for reading frames. `name` is used only for its suffix.

    Any fault in the file raises an UnreadableError, here or from `read`, whose text does not name the file.
    """
    with errors_as_unreadable():
        size = reading.frame_size
        decoded = decode(file, name, (size.height, size.width) if size else None)
    if decoded.doubt:
        raise UnreadableError(decoded.doubt)
    return FrameFile(decoded, reading)


def _is_black_and_white(pixels: Pixels) -> bool:
    if pixels.dtype != np.uint8:
        return bool(pixels.dtype == bool)
    if not set(pixels[len(pixels) // 2].tobytes()) <= {0, 1, 255}:  # one row settles it for a thermogram
        return False
    return np.flatnonzero(np.bincount(pixels.ravel())).tolist() in ([0, 1], [0, 255])
