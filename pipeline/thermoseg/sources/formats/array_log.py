"""A sensor's log in a NumPy or MATLAB file: many small frames in one 2-D array.

As in a log of text, the frames lie one below another, or one on each row after any counter or time.
"""

import math
from collections.abc import Callable

from thermoseg.errors import UnreadableError
from thermoseg.sources.formats.base import Decoded, FrameFacts, FrameShape, Pixels, check_size
from thermoseg.sources.formats.sensor_log import (
    MOST_LEADING_CELLS,
    SET_FRAME_SIZE,
    check_and_time_lines,
    may_be_log,
)

MOST_LOG_VALUES = 1 << 25  # since a log is loaded whole


def is_log_of(frame_shape: FrameShape, array_shape: tuple[int, ...]) -> bool:
    """Whether a 2-D array holds frames of `frame_shape`: one on each row, or stacked one below another."""
    if len(array_shape) != 2:
        return False
    (rows, columns), (height, width) = array_shape, frame_shape
    return 0 <= columns - height * width <= MOST_LEADING_CELLS or (columns == width and rows > height)


def decode_array_log(array_shape: tuple[int, ...], load: Callable[[], Pixels], shape: FrameShape) -> Decoded:
    """Return the frames of an array for which `is_log_of` holds. `load` reads the whole array."""
    (rows, columns), (height, width) = array_shape, shape
    check_size(height, width)
    if rows * columns > MOST_LOG_VALUES:
        raise UnreadableError(
            f"a log above the limit of {MOST_LOG_VALUES:,} values; save it with the shape (frame, y, x)"
        )
    if columns == width and rows % height:
        raise UnreadableError(
            f"its {rows} rows make no whole number of frames of {height}; "
            "remove the incomplete frame, or correct frame_size"
        )
    log, times = load(), dict[int, float]()
    if columns != width:
        leading = columns - math.prod(shape)
        times = check_and_time_lines(dict(enumerate(log[:, : leading + 1].astype(str).tolist())), shape)
        log = log[:, leading:]
    if log.dtype.kind == "f" and log.itemsize < 8:  # such a type rounds a Unix time to minutes
        times = {}
    frames = log.reshape(-1, height, width)
    return Decoded(
        len(frames),
        lambda indices: (frames[index] for index in indices),
        facts=lambda index: FrameFacts(times.get(index)),
    )


def doubt_about_array(array_shape: tuple[int, ...], frame_shape: FrameShape | None) -> str:
    """Return a message that refuses a 2-D array which may be either one frame or a sensor's log, or "".

    There is no doubt if the user's `frame_shape` is the array's own shape.
    """
    if len(array_shape) != 2 or array_shape == frame_shape or not may_be_log(*array_shape):
        return ""
    rows, columns = array_shape
    return (
        f"{rows} rows of {columns} values are no usual frame: {SET_FRAME_SIZE}, "
        f'and if it is one frame, to "{columns}x{rows}"'
    )
