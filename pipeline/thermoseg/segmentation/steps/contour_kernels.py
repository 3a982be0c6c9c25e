"""The compiled Chan-Vese iteration.

The level set phi has a number for each pixel, which is positive inside the contour. The data force moves each
pixel towards the side whose mean grey is nearer, and the curvature smooths the contour.

The data force is linear in the grey level, so the level set is kept as `phi = psi + gain * grey + offset`:
moving every pixel costs two additions, and `psi` holds just the start and the curvature's share. Pixels are
visited in 8x8 tiles, and only when a tile's bounds on phi come near zero. A cell is one row of a tile.
"""

import numpy as np
from numpy.typing import NDArray

from thermoseg.array_types import Singles
from thermoseg.compiled import kernel
from thermoseg.segmentation.method import Frame
from thermoseg.segmentation.steps.scratch_buffers import MARGIN, repeat_border
from thermoseg.segmentation.steps.simd import (
    WIDTH,
    Vector,
    absolute,
    bits_above,
    broadcast,
    counting_from,
    if_above,
    load,
    lowest_bit,
    maximum,
    minimum,
    reduce_max,
    reduce_min,
    reduce_sum,
    sqrt,
    store,
)

# tiles[tile row, field, tile column]: its range of grey, bounds on phi, and its inside's area and sum of grey
TILE_FIELDS = 6
_DARKEST, _BRIGHTEST, _LOWEST, _HIGHEST, _AREA, _WARMTH = range(TILE_FIELDS)
_FLAT = 1e-12  # added to the cubed gradient, so that a plateau has no curvature
Cells = NDArray[np.int32]  # positions in a flattened scratch buffer


@kernel
def survey(grey: Frame, width: int, tiles: Singles) -> tuple[float, float, float, float]:
    """Store each tile's least and greatest grey level in `tiles`, and return four figures of the frame.

    Those are the least level, the greatest level, the sum of the levels, and the sum of their squares.
    """
    height = len(grey) - 2
    darkest = 255.0
    brightest = 0.0
    summed = 0.0
    squared = 0.0
    for row in range(len(tiles)):
        for column in range(-(-width // WIDTH)):
            low = broadcast(255)
            high = broadcast(0)
            first = broadcast(0)
            second = broadcast(0)
            for y in range(row * WIDTH, min(row * WIDTH + WIDTH, height)):
                level = load(grey, y + 1, MARGIN + column * WIDTH)
                low, high = minimum(low, level), maximum(high, level)
                first, second = first + level, second + level * level
            xs = counting_from(column * WIDTH)
            least = reduce_min(if_above(width, xs, low, 255))
            most = reduce_max(if_above(width, xs, high, 0))
            tiles[row, _DARKEST, column] = least
            tiles[row, _BRIGHTEST, column] = most
            darkest = min(darkest, least)
            brightest = max(brightest, most)
            summed += reduce_sum(if_above(width, xs, first, 0))
            squared += reduce_sum(if_above(width, xs, second, 0))
    return darkest, brightest, summed, squared


@kernel
def _visit_tiles(
    psi: Singles,
    grey: Frame,
    width: int,
    line: tuple[float, float],
    moved: tuple[float, float],
    band: float,
    tiles: Singles,
    inside: NDArray[np.uint8],
    cells: Cells,
) -> tuple[int, float, float]:
    """Update the packed mask `inside` in the tiles where the level set phi may have crossed zero.

    `line` is phi's (gain, offset), and `moved` is how far both have changed since the last visit. The cells
    where phi is within `band` of zero are listed in `cells`. Returns the number of those cells, and what the
    inside gained in area and in summed grey.
    """
    gain = broadcast(line[0])
    offset = broadcast(line[1])
    near = broadcast(band)
    columns = -(-width // WIDTH)
    count = 0
    area_gained = 0.0
    warmth_gained = 0.0
    for row in range(len(tiles)):
        for first in range(0, columns, WIDTH):
            dark = moved[0] * load(tiles, row, _DARKEST, first) + moved[1]
            bright = moved[0] * load(tiles, row, _BRIGHTEST, first) + moved[1]
            was_low = load(tiles, row, _LOWEST, first)
            was_high = load(tiles, row, _HIGHEST, first)
            low = was_low + minimum(dark, bright)
            high = was_high + maximum(dark, bright)
            store(tiles, row, _LOWEST, first, low)
            store(tiles, row, _HIGHEST, first, high)
            asleep = bits_above(minimum(low, was_low), near) | bits_above(0 - near, maximum(high, was_high))
            awake = ~asleep & (1 << min(columns - first, WIDTH)) - 1
            while awake:
                column = first + lowest_bit(awake)
                awake &= awake - 1
                xs = counting_from(column * WIDTH)
                reach = if_above(width, xs, near, 0)
                low = broadcast(np.inf)
                high = broadcast(-np.inf)
                area = broadcast(0)
                warmth = broadcast(0)
                cell = (row * WIDTH + 1) * psi.shape[1] + MARGIN + column * WIDTH
                for y in range(row * WIDTH, min(row * WIDTH + WIDTH, len(inside))):
                    level = load(grey, 0, cell)
                    phi = load(psi, 0, cell) + (gain * level + offset)
                    low, high = minimum(low, phi), maximum(high, phi)
                    area = area + if_above(phi, 0, 1, 0)
                    warmth = warmth + if_above(phi, 0, level, 0)
                    inside[np.uint64(y), np.uint64(column)] = bits_above(phi, 0)
                    cells[np.uint64(count)] = cell
                    count += bits_above(reach, absolute(phi)) != 0
                    cell += psi.shape[1]
                at = np.uint64(column)
                tiles[row, _LOWEST, at] = reduce_min(if_above(width, xs, low, np.inf))
                tiles[row, _HIGHEST, at] = reduce_max(if_above(width, xs, high, -np.inf))
                area_now = reduce_sum(if_above(width, xs, area, 0))
                warmth_now = reduce_sum(if_above(width, xs, warmth, 0))
                area_gained += area_now - tiles[row, _AREA, at]
                warmth_gained += warmth_now - tiles[row, _WARMTH, at]
                tiles[row, _AREA, at] = area_now
                tiles[row, _WARMTH, at] = warmth_now
    return count, area_gained, warmth_gained


@kernel
def _phi(psi: Singles, grey: Frame, gain: Vector, at: int) -> Vector:
    """The level set at eight pixels from position `at`, less the offset, which no derivative depends on."""
    return load(psi, 0, at) + gain * load(grey, 0, at)


@kernel
def _bend(
    psi: Singles, grey: Frame, slope: float, weight: float, cells: Cells, count: int, changes: Singles
) -> None:
    """Add `weight` times the clipped curvature to `psi` in the first `count` cells.

    All curvatures are taken before any is added. `slope` is phi's gain, and `changes` is working space.
    """
    gain = broadcast(slope)
    down = psi.shape[1]
    for cell in range(count):
        at = cells[cell]
        twice = 2 * _phi(psi, grey, gain, at)
        west = _phi(psi, grey, gain, at - 1)
        east = _phi(psi, grey, gain, at + 1)
        north = _phi(psi, grey, gain, at - down)
        south = _phi(psi, grey, gain, at + down)
        falling = _phi(psi, grey, gain, at - down - 1) + _phi(psi, grey, gain, at + down + 1)
        rising = _phi(psi, grey, gain, at - down + 1) + _phi(psi, grey, gain, at + down - 1)
        dx, dy = east - west, south - north  # twice the derivatives
        dx2, dy2 = dx * dx, dy * dy
        bent = (
            (east + west - twice) * dy2 + (south + north - twice) * dx2 - 0.5 * (falling - rising) * dx * dy
        )
        curvature = (bent + bent) / ((dx2 + dy2) * sqrt(dx2 + dy2) + _FLAT)
        store(changes, cell * WIDTH, weight * maximum(minimum(curvature, 1), -1))
    for cell in range(count):
        at = cells[cell]
        store(psi, 0, at, load(psi, 0, at) + load(changes, cell * WIDTH))


@kernel
def evolve(
    psi: Singles,
    grey: Frame,
    width: int,
    levels: tuple[float, float, float, float],
    iterations: int,
    merged: int,
    step: float,
    mu: float,
    band: float,
    tolerance: float,
    tiles: Singles,
    inside: NDArray[np.uint8],
    cells: Cells,
    changes: Singles,
) -> float:
    """Run the Chan-Vese iteration, up to `merged` steps at a time, and leave the result in `inside`.

    `inside` is a mask with one bit for each pixel. `psi` has the starting level set, and is changed. `levels`
    is the result of `survey`. Returns the mean grey inside less the mean grey outside, or 0 if either side is
    empty.
    """
    darkest, brightest, summed, squared = levels
    size = len(inside) * width
    gain = offset = area = warmth = last_middle = 0.0
    moved = (0.0, 0.0)
    done = 0
    taken = 0
    while True:
        count, area_gained, warmth_gained = _visit_tiles(
            psi, grey, width, (gain, offset), moved, band, tiles, inside, cells
        )
        area = area + area_gained
        warmth = warmth + warmth_gained
        if area == 0 or area == size:
            return 0.0
        mean_inside = warmth / area
        mean_outside = (summed - warmth) / (size - area)
        if done == iterations or mean_inside == mean_outside:
            return mean_inside - mean_outside
        # (I - c2)^2 - (I - c1)^2 is 2 (c1 - c2) (I - middle), and scaling leaves only the sign of c1 - c2.
        middle = (mean_inside + mean_outside) / 2
        trend = (middle - last_middle) / taken if taken else 0.0
        last_middle = middle
        taken = min(merged, iterations - done, 2 * taken + 1)
        middle += trend * (taken - 1) / 2  # its mean over the merged steps
        speed = step / max(brightest - middle, middle - darkest) * (1 if mean_inside > mean_outside else -1)
        if speed * speed * ((squared - 2 * middle * summed) / size + middle * middle) < tolerance * tolerance:
            return mean_inside - mean_outside
        moved = (taken * speed, -taken * speed * middle)
        if mu:
            repeat_border(psi, width)
            _bend(psi, grey, gain, taken * step * mu, cells, count, changes)
        gain = gain + moved[0]
        offset = offset + moved[1]
        done = done + taken
