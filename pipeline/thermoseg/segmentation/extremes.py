"""Finds things that are far hotter or colder than a person and the room, such as mugs, lamps and sky.

Such things must not set a frame's window. A distant face is also small and far hotter than all else, and
counts have no unit that tells the two apart. So a thing is set aside only if what remains shows a head.
Everything here works on a coarse grid of samples.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from thermoseg.segmentation.method import Mask

Grid = NDArray[np.float32]

_MOST_HEAT_LEVELS = 3  # a lamp, a kettle and a mug may each dwarf the next
_LARGEST_HOT_THING = 0.08  # of the frame
_SMALLEST_HEAD = 12  # samples
_GAP = 0.4  # a head rises less than this share of a hot thing's height; more, and the thing may be its brow
_LEAST_CONTRAST = 30  # of a head, in usual steps between samples: noise makes blobs too
_COLD_DEPTH = 1.5  # how far below the ground a cold thing lies, in units of the head's height above it
# In Celsius, Fahrenheit, kelvin and hundredths of a kelvin: the lowest ground, and the range of bare skin.
_SKIN = ((-40, 28, 42), (45, 82, 108), (233, 301, 315), (23300, 30100, 31500))

_SQUARE = np.ones((3, 3), np.uint8)


class _Level(NamedTuple):
    """A scene's median value (`ground`), its highest value (`peak`), and the samples nearer to the peak."""

    ground: float
    peak: float
    warm: Mask  # nearer to the peak than to the ground

    def step(self) -> float:
        """Return the least difference in value that counts: a quarter of the rise from ground to peak."""
        return (self.peak - self.ground) / 4

    def is_skin(self) -> bool:
        return any(self.ground > coldest and low <= self.peak <= high for coldest, low, high in _SKIN)


def extremes(grid: Grid, valid: Mask) -> Mask | None:
    """Return a mask of the samples that show very hot or cold things, or None if there are no such things.

    `grid` has a frame's own values at evenly spaced pixels, and `valid` marks those that are real readings.
    """
    if not valid.any():
        return None
    scene = _without_cold(grid, _without_hot(grid, valid))
    return None if scene is valid else valid & ~scene


def _without_hot(grid: Grid, valid: Mask) -> Mask:
    scene = valid
    level = _warmest(grid, valid)
    if level.is_skin() or np.count_nonzero(level.warm) > _LARGEST_HOT_THING * grid.size:
        return valid
    best = valid
    things = []
    for _ in range(_MOST_HEAT_LEVELS):
        things.append(_largest_blob(level.warm))
        scene = scene & ~_with_halo(level.warm)
        if not things[-1].any() or not scene.any():
            break
        hotter = level
        level = _warmest(grid, scene)
        head = _head(grid, scene, level)
        is_apart = level.peak - level.ground < _GAP * (hotter.peak - level.ground)
        if head is not None and level.is_skin() and (is_apart or len(things) == 1):
            return scene
        if any(_stands_on_a_body(grid, thing, level) for thing in things):
            break
        if head is not None and is_apart and head.sum() > max(thing.sum() for thing in things):
            best = scene
    return best


def _without_cold(grid: Grid, valid: Mask) -> Mask:
    coldest, peak, *_ = cv2.minMaxLoc(grid, valid.view(np.uint8))
    cold = valid & (grid < (coldest + peak) / 2)
    scene = valid & ~_with_halo(cold)
    if np.count_nonzero(scene) < grid.size // 4:
        return valid
    level = _warmest(grid, scene)
    if level.ground - coldest < _COLD_DEPTH * (level.peak - level.ground):
        return valid
    if (head := _head(grid, scene, level)) is None:
        return valid
    thing = _largest_blob(cold)
    may_be_black_hot = _is_domed(thing) and not thing[0].any() and 4 * thing.sum() > head.sum()
    return valid if may_be_black_hot and not level.is_skin() else scene


def _warmest(grid: Grid, scene: Mask) -> _Level:
    samples = grid[scene]
    samples.partition(middle := samples.size // 2)
    ground = float(samples[middle])
    peak = float(samples.max())
    return _Level(ground, peak, scene & (grid > (ground + peak) / 2))


def _with_halo(thing: Mask) -> Mask:
    """Return the mask `thing` widened by two samples, since optics blur a thing into its surroundings."""
    return cv2.dilate(thing.view(np.uint8), _SQUARE, iterations=2).view(bool)


def _largest_blob(mask: Mask) -> Mask:
    count, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return mask if count < 3 else np.asarray(labels == 1 + stats[1:, cv2.CC_STAT_AREA].argmax())


def _head(grid: Grid, scene: Mask, level: _Level) -> Mask | None:
    """Return the largest warm blob if it looks like a head, and else None.

    A head stands out sharply from the scene. It is as warm as skin, or else it is domed and clear of the
    frame's sides, which a door or a screen is not.
    """
    # Closing joins what spectacles cut in two.
    closed = cv2.morphologyEx(level.warm.view(np.uint8), cv2.MORPH_CLOSE, _SQUARE, iterations=2)
    blob = _largest_blob(closed.view(bool))
    if not _SMALLEST_HEAD <= blob.sum() <= 3 * np.count_nonzero(blob & level.warm):
        return None
    if level.peak - level.ground < _LEAST_CONTRAST * np.median(np.abs(np.diff(grid[scene]))):
        return None
    around = _with_halo(blob) & ~blob
    at_ground = scene & (grid < level.ground + level.step())
    stands_out = np.count_nonzero(around & at_ground) > 0.25 * np.count_nonzero(around)
    return blob if stands_out and (level.is_skin() or (_is_domed(blob) and not _meets_a_side(blob))) else None


def _is_domed(blob: Mask) -> bool:
    widths = np.count_nonzero(blob[blob.any(axis=1)], axis=1)
    return bool(widths.size and widths[:2].mean() <= 0.8 * widths.max())


def _meets_a_side(blob: Mask) -> bool:
    """Whether the blob's upper half reaches the side of the frame, as a patch of wall does."""
    rows = blob[blob.any(axis=1)]
    return bool(rows[: len(rows) // 2, [0, -1]].any())


def _stands_on_a_body(grid: Grid, thing: Mask, level: _Level) -> bool:
    """Return whether the samples below `thing` are clearly warmer than the ground and those above `thing`.

    A face over clothes looks like that, so such a hot thing may be a face rather than a mug or a lamp.
    """
    left, top, width, height = cv2.boundingRect(thing.view(np.uint8))
    columns = grid[:, left : left + width]
    below = columns[top + height :][1 : 2 + width]
    above = columns[:top][::-1][1 : 2 + width]
    if len(below) < min(width, len(grid) // 8) or not below.size:
        return False
    behind = max(level.ground, float(np.median(above))) if above.size else level.ground
    return bool(np.median(below) > behind + level.step())
