"""Compiled smoothing, Sobel gradients and thinning, on the padded images of `planes`."""

import numpy as np
from numpy.typing import NDArray

from thermoseg.compiled import kernel
from thermoseg.segmentation.lanes import (
    WIDTH,
    Lanes,
    absolute,
    bits_above,
    counting_from,
    if_above,
    larger,
    largest,
    load,
    root,
    smaller,
    spread,
    store,
    total,
)
from thermoseg.segmentation.planes import MARGIN, STRIDE, Floats, repeat_border


@kernel
def smooth(image: Floats, width: int, weights: Floats, zero_padded: bool, line: Floats, out: Floats) -> None:
    """Convolve down, then across. Four sums run side by side, to hide the latency of addition."""
    height, radius = len(image) - 2, len(weights) // 2
    start = -(-radius // WIDTH) * WIDTH  # of the pixels in `line`
    for y in range(height):
        first = max(radius - y, 0) if zero_padded else 0
        last = min(height + radius - y, len(weights)) if zero_padded else len(weights)
        for x in range(0, width, STRIDE):
            a = b = c = d = spread(0)
            for tap in range(first, last):
                row, weight = min(max(y + tap - radius, 0), height - 1) + 1, weights[np.uint64(tap)]
                a += weight * load(image, row, MARGIN + x)
                b += weight * load(image, row, MARGIN + x + WIDTH)
                c += weight * load(image, row, MARGIN + x + 2 * WIDTH)
                d += weight * load(image, row, MARGIN + x + 3 * WIDTH)
            store(line, start + x, a)
            store(line, start + x + WIDTH, b)
            store(line, start + x + 2 * WIDTH, c)
            store(line, start + x + 3 * WIDTH, d)
        for x in range(0, radius, WIDTH):
            store(line, x, 0.0 if zero_padded else line[start])
            store(line, start + width + x, 0.0 if zero_padded else line[start + width - 1])
        for x in range(0, width, STRIDE):
            a = b = c = d = spread(0)
            for tap in range(len(weights)):
                at, weight = start + x + tap - radius, weights[tap]
                a += weight * load(line, at)
                b += weight * load(line, at + WIDTH)
                c += weight * load(line, at + 2 * WIDTH)
                d += weight * load(line, at + 3 * WIDTH)
            store(out, y + 1, MARGIN + x, a)
            store(out, y + 1, MARGIN + x + WIDTH, b)
            store(out, y + 1, MARGIN + x + 2 * WIDTH, c)
            store(out, y + 1, MARGIN + x + 3 * WIDTH, d)
    repeat_border(out, width)


@kernel
def _sobel(image: Floats, y: int, x: int) -> tuple[Lanes, Lanes]:
    falling = load(image, y + 1, x + 1) - load(image, y - 1, x - 1)
    rising = load(image, y - 1, x + 1) - load(image, y + 1, x - 1)
    down = falling - rising + 2 * (load(image, y + 1, x) - load(image, y - 1, x))
    across = falling + rising + 2 * (load(image, y, x + 1) - load(image, y, x - 1))
    return down, across


@kernel
def measure_gradient(image: Floats, width: int, magnitude: Floats) -> tuple[float, float]:
    """Store the gradient's magnitude, and return its root mean square and its maximum."""
    height, energy, strongest = len(image) - 2, 0.0, spread(0)
    for y in range(1, height + 1):
        in_row = spread(0)
        for x in range(0, width, WIDTH):
            down, across = _sobel(image, y, MARGIN + x)
            squared = down * down + across * across
            if x + WIDTH > width:
                squared = if_above(width, counting_from(x), squared, 0)
            store(magnitude, y, MARGIN + x, root(squared))
            in_row += squared
            strongest = larger(strongest, squared)
        energy += total(in_row)
    return (energy / (height * width)) ** 0.5, largest(strongest) ** 0.5


@kernel
def mark_above(magnitude: Floats, width: int, threshold: float, marks: NDArray[np.uint8]) -> None:
    for y in range(len(marks)):
        for cell in range(-(-width // WIDTH)):
            marks[y, cell] = bits_above(load(magnitude, y + 1, MARGIN + cell * WIDTH), threshold)


@kernel
def keep_ridges(image: Floats, magnitude: Floats, width: int, marks: NDArray[np.uint8]) -> None:
    """Unmark each pixel whose magnitude is exceeded one step along or against its gradient."""
    for y in range(2, len(marks)):
        for cell in range(-(-width // WIDTH)):
            if not marks[y - 1, cell]:
                continue
            x = MARGIN + cell * WIDTH
            down, across = _sobel(image, y, x)
            steep, flat, falls = absolute(down), absolute(across), down * across
            slant = smaller(steep, flat) / larger(steep, flat)
            rival = spread(0)
            for s in range(-1, 2, 2):
                straight = if_above(steep, flat, load(magnitude, y + s, x), load(magnitude, y, x + s))
                sideways = if_above(steep, flat, load(magnitude, y + s, x - s), load(magnitude, y - s, x + s))
                diagonal = if_above(falls, 0, load(magnitude, y + s, x + s), sideways)
                rival = larger(rival, straight + slant * (diagonal - straight))
            marks[y - 1, cell] &= ~bits_above(rival, load(magnitude, y, x))
