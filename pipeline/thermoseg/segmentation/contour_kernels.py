"""The compiled Chan-Vese iteration.

The data force is linear in the grey level, so the level set is kept as `phi = psi + gain * grey + offset`:
moving every pixel costs two additions, and `psi` holds just the start and the curvature's share. Pixels
are visited in 8x8 tiles, and only when a tile's bounds on phi come near zero. A cell is one row of a tile.
"""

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
    lowest_bit,
    root,
    smaller,
    smallest,
    spread,
    store,
    total,
)
from thermoseg.segmentation.method import Frame
from thermoseg.segmentation.planes import MARGIN, Floats, repeat_border

# tiles[tile row, field, tile column]: its range of grey, bounds on phi, and its inside's area and sum of grey
TILE_FIELDS = 6
_DARKEST, _BRIGHTEST, _LOWEST, _HIGHEST, _AREA, _WARMTH = range(TILE_FIELDS)
_FLAT = 1e-12  # added to the cubed gradient, so that a plateau has no curvature
Cells = NDArray[np.int32]  # positions in a flattened plane


@kernel
def survey(grey: Frame, width: int, tiles: Floats) -> tuple[float, float, float, float]:
    """Reset the tiles. Return the frame's least and greatest grey level, and its first two power sums."""
    height, darkest, brightest, summed, squared = len(grey) - 2, 255.0, 0.0, 0.0, 0.0
    for row in range(len(tiles)):
        for column in range(-(-width // WIDTH)):
            low, high, first, second = spread(255), spread(0), spread(0), spread(0)
            for y in range(row * WIDTH, min(row * WIDTH + WIDTH, height)):
                level = load(grey, y + 1, MARGIN + column * WIDTH)
                low, high = smaller(low, level), larger(high, level)
                first, second = first + level, second + level * level
            xs = counting_from(column * WIDTH)
            least, most = smallest(if_above(width, xs, low, 255)), largest(if_above(width, xs, high, 0))
            tiles[row, _DARKEST, column], tiles[row, _BRIGHTEST, column] = least, most
            darkest, brightest = min(darkest, least), max(brightest, most)
            summed += total(if_above(width, xs, first, 0))
            squared += total(if_above(width, xs, second, 0))
    return darkest, brightest, summed, squared


@kernel
def _visit_tiles(
    psi: Floats,
    grey: Frame,
    width: int,
    line: tuple[float, float],
    moved: tuple[float, float],
    band: float,
    tiles: Floats,
    inside: NDArray[np.uint8],
    cells: Cells,
) -> tuple[int, float, float]:
    """Bring `inside` up to date, given phi's (gain, offset) and how far they have moved since the last visit.

    List the cells that come within `band` of zero. Return their number, and what the inside gained in area
    and in summed grey.
    """
    gain, offset, near = spread(line[0]), spread(line[1]), spread(band)
    columns, count, area_gained, warmth_gained = -(-width // WIDTH), 0, 0.0, 0.0
    for row in range(len(tiles)):
        for first in range(0, columns, WIDTH):
            dark = moved[0] * load(tiles, row, _DARKEST, first) + moved[1]
            bright = moved[0] * load(tiles, row, _BRIGHTEST, first) + moved[1]
            was_low, was_high = load(tiles, row, _LOWEST, first), load(tiles, row, _HIGHEST, first)
            low, high = was_low + smaller(dark, bright), was_high + larger(dark, bright)
            store(tiles, row, _LOWEST, first, low)
            store(tiles, row, _HIGHEST, first, high)
            asleep = bits_above(smaller(low, was_low), near) | bits_above(0 - near, larger(high, was_high))
            awake = ~asleep & (1 << min(columns - first, WIDTH)) - 1
            while awake:
                column = first + lowest_bit(awake)
                awake &= awake - 1
                xs = counting_from(column * WIDTH)
                reach = if_above(width, xs, near, 0)
                low, high, area, warmth = spread(np.inf), spread(-np.inf), spread(0), spread(0)
                cell = (row * WIDTH + 1) * psi.shape[1] + MARGIN + column * WIDTH
                for y in range(row * WIDTH, min(row * WIDTH + WIDTH, len(inside))):
                    level = load(grey, 0, cell)
                    phi = load(psi, 0, cell) + (gain * level + offset)
                    low, high = smaller(low, phi), larger(high, phi)
                    area, warmth = area + if_above(phi, 0, 1, 0), warmth + if_above(phi, 0, level, 0)
                    inside[np.uint64(y), np.uint64(column)] = bits_above(phi, 0)
                    cells[np.uint64(count)] = cell
                    count += bits_above(reach, absolute(phi)) != 0
                    cell += psi.shape[1]
                at = np.uint64(column)
                tiles[row, _LOWEST, at] = smallest(if_above(width, xs, low, np.inf))
                tiles[row, _HIGHEST, at] = largest(if_above(width, xs, high, -np.inf))
                area_now, warmth_now = (
                    total(if_above(width, xs, area, 0)),
                    total(if_above(width, xs, warmth, 0)),
                )
                area_gained += area_now - tiles[row, _AREA, at]
                warmth_gained += warmth_now - tiles[row, _WARMTH, at]
                tiles[row, _AREA, at], tiles[row, _WARMTH, at] = area_now, warmth_now
    return count, area_gained, warmth_gained


@kernel
def _phi(psi: Floats, grey: Frame, gain: Lanes, at: int) -> Lanes:
    """The level set less its offset, which no derivative sees."""
    return load(psi, 0, at) + gain * load(grey, 0, at)


@kernel
def _bend(
    psi: Floats, grey: Frame, slope: float, weight: float, cells: Cells, count: int, changes: Floats
) -> None:
    """Add `weight` times the bounded curvature to the first `count` cells, all from the same level set."""
    gain, down = spread(slope), psi.shape[1]
    for cell in range(count):
        at = cells[cell]
        twice = 2 * _phi(psi, grey, gain, at)
        west, east = _phi(psi, grey, gain, at - 1), _phi(psi, grey, gain, at + 1)
        north, south = _phi(psi, grey, gain, at - down), _phi(psi, grey, gain, at + down)
        falling = _phi(psi, grey, gain, at - down - 1) + _phi(psi, grey, gain, at + down + 1)
        rising = _phi(psi, grey, gain, at - down + 1) + _phi(psi, grey, gain, at + down - 1)
        dx, dy = east - west, south - north  # twice the derivatives
        dx2, dy2 = dx * dx, dy * dy
        bent = (
            (east + west - twice) * dy2 + (south + north - twice) * dx2 - 0.5 * (falling - rising) * dx * dy
        )
        curvature = (bent + bent) / ((dx2 + dy2) * root(dx2 + dy2) + _FLAT)
        store(changes, cell * WIDTH, weight * larger(smaller(curvature, 1), -1))
    for cell in range(count):
        at = cells[cell]
        store(psi, 0, at, load(psi, 0, at) + load(changes, cell * WIDTH))


@kernel
def evolve(
    psi: Floats,
    grey: Frame,
    width: int,
    levels: tuple[float, float, float, float],
    iterations: int,
    merged: int,
    step: float,
    mu: float,
    band: float,
    tolerance: float,
    tiles: Floats,
    inside: NDArray[np.uint8],
    cells: Cells,
    changes: Floats,
) -> float:
    """Iterate, `merged` steps at a time. Return how much warmer the inside is than the outside, or 0."""
    darkest, brightest, summed, squared = levels
    size = len(inside) * width
    gain = offset = area = warmth = last_middle = 0.0
    moved, done, taken = (0.0, 0.0), 0, 0
    while True:
        count, area_gained, warmth_gained = _visit_tiles(
            psi, grey, width, (gain, offset), moved, band, tiles, inside, cells
        )
        area, warmth = area + area_gained, warmth + warmth_gained
        if area == 0 or area == size:
            return 0.0
        within, without = warmth / area, (summed - warmth) / (size - area)
        if done == iterations or within == without:
            return within - without
        # (I - c2)^2 - (I - c1)^2 is 2 (c1 - c2) (I - middle), and scaling leaves only the sign of c1 - c2.
        middle = (within + without) / 2
        trend = (middle - last_middle) / taken if taken else 0.0
        last_middle, taken = middle, min(merged, iterations - done, 2 * taken + 1)
        middle += trend * (taken - 1) / 2  # its mean over the merged steps
        speed = step / max(brightest - middle, middle - darkest) * (1 if within > without else -1)
        if speed * speed * ((squared - 2 * middle * summed) / size + middle * middle) < tolerance * tolerance:
            return within - without
        moved = (taken * speed, -taken * speed * middle)
        if mu:
            repeat_border(psi, width)
            _bend(psi, grey, gain, taken * step * mu, cells, count, changes)
        gain, offset, done = gain + moved[0], offset + moved[1], done + taken
