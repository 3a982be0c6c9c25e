"""What every decoder gives, and the limits that all of them apply."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from thermoseg.errors import ThermosegError, UnreadableError

MAX_PIXELS = 4096 * 4096
MIN_SIDE = 16

Pixels = NDArray[Any]  # (y, x), or (y, x, channel) with grey and alpha, RGB or RGBA


@dataclass(frozen=True)
class Decoded:
    """An opened file, whose pixels are decoded only when they are asked for."""

    count: int
    read: Callable[[Sequence[int]], Iterator[Pixels]]
    orientation: int = 1
    colours: Pixels | None = None  # if given, the pixels are indices into these RGB or RGBA rows
    lossy: bool = False
    radiometric: bool = False  # higher is hotter, whatever the camera displayed


def check_size(height: int, width: int, error: type[UnreadableError] = UnreadableError) -> None:
    if height * width > MAX_PIXELS:
        raise error(f"{width}x{height} pixels is above the limit of {MAX_PIXELS:,} pixels a frame")
    if min(height, width) < MIN_SIDE:
        raise error(f"{width}x{height} pixels is below the limit of {MIN_SIDE} a side")


@contextmanager
def decoding() -> Iterator[None]:
    """Turn whatever a decoding library raises into UnreadableError, and keep its warnings in."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (ThermosegError, MemoryError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0] or type(error).__name__
        raise UnreadableError(f"cannot be decoded: {cause}") from error
