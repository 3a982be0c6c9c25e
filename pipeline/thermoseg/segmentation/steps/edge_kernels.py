"""Compiled smoothing, Sobel gradients and thinning.

The images are scratch buffers: working arrays with a margin, in which pixel (y, x) lies at [y + 1, x +
MARGIN]. A packed mask has one bit for each pixel.
"""

import numpy as np

from thermoseg.array_types import Singles
from thermoseg.compiled import kernel
from thermoseg.segmentation.method import Frame
from thermoseg.segmentation.steps.bitmap_kernels import Words
from thermoseg.segmentation.steps.scratch_buffers import MARGIN, STRIDE, repeat_border
from thermoseg.segmentation.steps.simd import (
    WIDTH,
    Vector,
    absolute,
    bits_above,
    broadcast,
    counting_from,
    if_above,
    load,
    maximum,
    minimum,
    reduce_max,
    reduce_sum,
    sqrt,
    store,
)


@kernel
def quantise(picture: Frame, levels: int, out: Singles) -> None:
    """Reduce a picture to `levels` bins of grey, and write the bins into `out` as 1, 3, 5 and so on."""
    for y in range(picture.shape[0]):
        for x in range(picture.shape[1]):
            out[y + 1, x + MARGIN] = np.int32(picture[y, x] * levels) >> 7 | 1


@kernel
def _convolve_pixels(
    source: Singles, at: int, step: int, room: tuple[int, int], weights: Singles, out: Singles, to: int
) -> None:
    """Convolve `STRIDE` pixels of `source` from position `at`, and write the result to `out` from `to`.

    Neighbours lie `step` positions apart, and `room` is how many exist before and after. Four sums run side
    by side, to hide the latency of addition.
    """
    radius = len(weights) // 2
    a = b = c = d = broadcast(0)
    for tap in range(radius + 1):
        back = at - step * min(radius - tap, room[0])
        forth = at + step * min(radius - tap, room[1])
        weight = broadcast(weights[tap] if tap < radius else weights[tap] * np.float32(0.5))
        a += weight * (load(source, 0, back) + load(source, 0, forth))
        b += weight * (load(source, 0, back + WIDTH) + load(source, 0, forth + WIDTH))
        c += weight * (load(source, 0, back + 2 * WIDTH) + load(source, 0, forth + 2 * WIDTH))
        d += weight * (load(source, 0, back + 3 * WIDTH) + load(source, 0, forth + 3 * WIDTH))
    store(out, 0, to, a)
    store(out, 0, to + WIDTH, b)
    store(out, 0, to + 2 * WIDTH, c)
    store(out, 0, to + 3 * WIDTH, d)


@kernel
def smooth(
    image: Singles, width: int, weights: Singles, zero_padded: bool, line: Singles, out: Singles
) -> None:
    """Convolve with symmetric weights, a row at a time: down into `line`, then across into `out`.

    Beyond the image the border is repeated, or with `zero_padded` taken as zero.
    """
    height = len(image) - 2
    stride = image.shape[1]
    radius = len(weights) // 2
    start = -(-radius // WIDTH) * WIDTH
    kept = np.float32(not zero_padded)
    for x in range(0, stride, WIDTH):
        store(image, 0, x, if_above(kept, 0, load(image, 1, x), 0))
        store(image, height + 1, x, if_above(kept, 0, load(image, height, x), 0))
    for y in range(1, height + 1):
        row = y * stride + MARGIN
        for x in range(0, width, STRIDE):
            _convolve_pixels(image, row + x, stride, (y, height + 1 - y), weights, line, start + x)
        for x in range(0, radius, WIDTH):
            store(line, 0, x, kept * line[0, start])
            store(line, 0, start + width + x, kept * line[0, start + width - 1])
        for x in range(0, width, STRIDE):
            _convolve_pixels(line, start + x, 1, (radius, radius), weights, out, row + x)
    repeat_border(out, width)


@kernel
def _sobel(image: Singles, y: int, x: int) -> tuple[Vector, Vector]:
    """The Sobel gradient (down, across) of the eight pixels from (y, x) on."""
    falling = load(image, y + 1, x + 1) - load(image, y - 1, x - 1)
    rising = load(image, y - 1, x + 1) - load(image, y + 1, x - 1)
    down = falling - rising + 2 * (load(image, y + 1, x) - load(image, y - 1, x))
    across = falling + rising + 2 * (load(image, y, x + 1) - load(image, y, x - 1))
    return down, across


@kernel
def measure_gradient(image: Singles, width: int, magnitude: Singles) -> tuple[float, float]:
    """Write the gradient's magnitude into `magnitude`, and return its root mean square and maximum."""
    height = len(image) - 2
    energy = 0.0
    strongest = broadcast(0)
    for y in range(1, height + 1):
        in_row = broadcast(0)
        for x in range(0, width, WIDTH):
            down, across = _sobel(image, y, MARGIN + x)
            squared = down * down + across * across
            if x + WIDTH > width:
                squared = if_above(width, counting_from(x), squared, 0)
            store(magnitude, y, MARGIN + x, sqrt(squared))
            in_row += squared
            strongest = maximum(strongest, squared)
        energy += reduce_sum(in_row)
    return (energy / (height * width)) ** 0.5, reduce_max(strongest) ** 0.5


@kernel
def mark_above(magnitude: Singles, width: int, threshold: float, marks: Words) -> None:
    """Fill the packed mask `marks` with the pixels whose `magnitude` exceeds `threshold`."""
    for y in range(marks.shape[1]):
        for k in range(len(marks)):
            word = 0
            for x in range(0, min(width - 64 * k, 64), WIDTH):
                word |= bits_above(load(magnitude, y + 1, MARGIN + 64 * k + x), threshold) << x
            marks[k, y] = word


@kernel
def keep_ridges(image: Singles, magnitude: Singles, width: int, marks: Words) -> None:
    """Thin the edges in `marks`: unmark each pixel that a neighbour along its gradient exceeds."""
    for y in range(2, marks.shape[1]):
        for column in range(0, width, WIDTH):
            word = np.int64(marks[column >> 6, y - 1])
            shift = column & 63
            x = MARGIN + column
            if not word >> shift & 255:
                continue
            down, across = _sobel(image, y, x)
            steep = absolute(down)
            flat = absolute(across)
            falls = down * across
            slant = minimum(steep, flat) / maximum(steep, flat)
            rival = broadcast(0)
            for s in range(-1, 2, 2):
                straight = if_above(steep, flat, load(magnitude, y + s, x), load(magnitude, y, x + s))
                sideways = if_above(steep, flat, load(magnitude, y + s, x - s), load(magnitude, y - s, x + s))
                diagonal = if_above(falls, 0, load(magnitude, y + s, x + s), sideways)
                rival = maximum(rival, straight + slant * (diagonal - straight))
            marks[column >> 6, y - 1] = word & ~(bits_above(rival, load(magnitude, y, x)) << shift)
