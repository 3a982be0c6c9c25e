"""NumPy's .npy files: one frame, a stack with the frames on its first axis, or a sensor's log.

A sensor's log is a 2-D array of many small frames, which lie one on each row or one below another.
"""

import math
import os
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from thermoseg.errors import NotThermalError, UnreadableError
from thermoseg.segmentation.method import SMALLEST_SIDE
from thermoseg.sources.formats.array_log import decode_array_log, doubt_about_array, is_log_of
from thermoseg.sources.formats.base import MAX_PIXELS, Decoded, FrameShape, Pixels, check_size

_SENSOR_SHAPES = {
    (60, 80),
    (120, 160),
    (192, 256),
    (240, 320),
    (256, 320),
    (288, 384),
    (480, 640),
    (512, 640),
}


def decode(file: BinaryIO, frame_shape: FrameShape | None) -> Decoded:
    """Open a .npy file. `frame_shape` is the user's setting `frame_size`, as a height and a width."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, fortran_order, dtype = read_header(file)
    start = file.tell()
    picture_shape = shape[-3:] if len(shape) > 2 and shape[-1] in (1, 3, 4) else shape[-2:]
    stack = shape[: len(shape) - len(picture_shape)]
    is_numeric = dtype.kind in "buif" and dtype.itemsize <= 8  # the store holds no long doubles
    if not is_numeric or len(shape) < 2 or sum(size != 1 for size in stack) > 1 or 0 in shape:
        raise NotThermalError(f"an array of {dtype} with shape {shape} is no frame or stack of frames")

    def load_whole() -> Pixels:
        file.seek(0)
        return npy.read_array(file)

    if frame_shape and is_log_of(frame_shape, shape):
        return decode_array_log(shape, load_whole, frame_shape)
    if len(shape) == 3 and len(picture_shape) == 2 and _has_frames_last(shape, frame_shape):
        raise UnreadableError(
            f"shape {shape} seems to have its frames last; save it as (frame, y, x), "
            f'or set frame_size = "{shape[2]}x{shape[1]}" if it is so already'
        )
    height, width = picture_shape[:2]
    check_size(height, width, NotThermalError if min(height, width) < SMALLEST_SIDE else UnreadableError)
    count, frame_bytes = math.prod(stack), math.prod(picture_shape) * dtype.itemsize
    if file.seek(0, os.SEEK_END) < start + count * frame_bytes:
        raise UnreadableError("the file is truncated")
    if fortran_order and count > 1 and math.prod(shape) > MAX_PIXELS:
        raise UnreadableError("a long stack in Fortran order; save it after numpy.ascontiguousarray")

    def read(indices: Sequence[int]) -> Iterator[Pixels]:
        if fortran_order:
            frames = load_whole().reshape(count, *picture_shape)
            yield from (frames[index] for index in indices)
            return
        for index in indices:
            file.seek(start + index * frame_bytes)
            yield np.frombuffer(file.read(frame_bytes), dtype).reshape(picture_shape)

    return Decoded(count, read, doubt=doubt_about_array(shape, frame_shape))


def _has_frames_last(shape: tuple[int, ...], frame_shape: FrameShape | None) -> bool:
    """Whether a 3-D array is (y, x, frame): by the user's setting, or else by the sizes of known sensors."""
    if frame_shape in (shape[1:], shape[:2]):
        return frame_shape != shape[1:]
    if shape[2] < SMALLEST_SIDE <= min(shape[:2]):
        return True
    return shape[:2] in _SENSOR_SHAPES and (min(shape[1:]), max(shape[1:])) not in _SENSOR_SHAPES
