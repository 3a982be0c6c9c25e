"""Reusable working images with a margin, so that compiled kernels neither allocate nor test for borders."""

from functools import lru_cache
from threading import get_ident
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thermoseg.array_types import Singles
from thermoseg.compiled import kernel
from thermoseg.segmentation.steps.simd import WIDTH, load, store

BufferShape = tuple[int, ...]
MARGIN = WIDTH  # pixel (y, x) lies at buffer[y + 1, x + MARGIN]
STRIDE = 4 * WIDTH  # the most pixels that a kernel takes at once
_ALIGNMENT = 64


@lru_cache(maxsize=64)
def _buffer(thread: int, name: str, shape: tuple[int, int], dtype: type) -> NDArray[Any]:
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


def scratch_buffer(name: str, shape: BufferShape, dtype: type = np.float32) -> NDArray[Any]:
    """This thread's reusable array called `name`, with room for an image of `shape` and a margin.

    The array still holds whatever was last written there, since fresh memory is slow to touch.
    """
    return _buffer(get_ident(), name, (shape[0] + 2, -(-shape[1] // STRIDE) * STRIDE + 2 * MARGIN), dtype)


def pixels(padded: NDArray[Any], shape: BufferShape) -> NDArray[Any]:
    """A view of the image in a scratch buffer, without the margin."""
    return padded[1:-1, MARGIN : MARGIN + shape[1]]


def read_only(image: NDArray[Any]) -> NDArray[Any]:
    """A read-only view of an array.

    numba compiles a kernel once for writable arrays and again for read-only ones, so frames are always passed
    to kernels as read-only views.
    """
    view = image.view()
    view.flags.writeable = False
    return view


@kernel
def repeat_border(padded: Singles, width: int) -> None:
    """Copy the outermost pixels of the image in a scratch buffer one step out into the margin."""
    height = len(padded) - 2
    for y in range(1, height + 1):
        padded[y, MARGIN - 1] = padded[y, MARGIN]
        padded[y, MARGIN + width] = padded[y, MARGIN + width - 1]
    for x in range(0, padded.shape[1], WIDTH):
        store(padded, 0, x, load(padded, 1, x))
        store(padded, height + 1, x, load(padded, height, x))
