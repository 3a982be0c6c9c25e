"""From a frame's own values to the working scale."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from thermoseg.array_types import Singles, Values
from thermoseg.segmentation.extremes import extremes
from thermoseg.segmentation.method import SCENE_VERSION, Frame, Mask, Window

Readings = NDArray[Any]  # floats, or 16-bit counts, which give the same results sooner

# In a Dataset whose frames have several types: each one's own, by which it is scaled.
STORED_AS = "stored_as"
TAIL = 0.001  # the share of pixels clipped at each end: it absorbs stuck pixels
_GRID = 48  # samples along the shorter side
_RIM = 4  # the most rows of telemetry
_MOST_FILLS = 3  # different values that stand for "no reading" in one frame
_GROUND_DEPTH = 4  # black lies at most so many times a cut-out face's own range below the face
_PILE, _FEW_READINGS = 32, 1 << 15  # see `_ends`, which saves no time on so few readings
_HIGH_SENTINELS = (999, 9999, 99999, 4095, 16383, 32767, 65535)


def to_grey(values: Values, window: Window | None = None) -> Frame:
    """Map a frame to 0..255: 8 bits stay as they are, unless there is a window.

    Without a window, the scene sets the scale. Padding, sentinels and telemetry count as NaN, and things far
    hotter or colder than a person in view are clipped.
    """
    return _stretch(_readings(values), window) if window else scale_by_scene(values)[0]


def scale_by_scene(values: Values) -> tuple[Frame, str]:
    """Return the frame as `to_grey(values)` gives it, and a text that notes the window which was used.

    `noted_window` reads that note, so that the window need not be found again. The note is empty for an 8-bit
    frame, and if the window alone would give another frame, as where padding is blanked.
    """
    if values.dtype == np.uint8:
        return np.ascontiguousarray(values), ""
    readings = _readings(values)
    kept, (low, high) = _scene(readings)
    return _stretch(kept, (low, high)), f"{SCENE_VERSION} {low} {high}" if kept is readings else ""


def noted_window(note: str) -> Window | None:
    """Return the window in a `note` from `scale_by_scene`. With it, `to_grey` gives the same frame sooner.

    The result is None if the note is empty, or was written under another `SCENE_VERSION`.
    """
    version, *ends = note.split(" ")
    return (float(ends[0]), float(ends[1])) if version == SCENE_VERSION else None


def _readings(values: Values) -> Readings:
    if values.dtype == np.uint16:
        return np.ascontiguousarray(values)
    with np.errstate(over="ignore"):  # the largest double is a common sentinel, and becomes infinite
        return values.astype(np.float32, order="C")


def as_stored(values: Values, kind: str) -> Values:
    """Return a frame in the number type called `kind`, unless that would change a value or `kind` is "".

    `thermoseg.open` widens frames of several types to one, and this undoes that.
    """
    if not kind:
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        narrow = values.astype(kind)
    return narrow if np.array_equal(narrow, values, equal_nan=True) else values


def _scene(readings: Readings) -> tuple[Readings, Window]:
    """Find the range of values that the scene spans, which will become 0 to 255.

    Returns the readings, with NaN for padding and other pixels that are no readings, and that range.
    """
    bulk = _bulk(readings)
    if window := _cut_out_window(readings, bulk):
        return readings, window
    for _ in range(_MOST_FILLS):
        if (fill := _fill(readings, bulk)) is None:
            break
        readings = _without(readings, fill)
        bulk = _bulk(readings)
    if min(readings.shape) < 2 * _RIM + 3 or bulk[0] == bulk[1]:
        return readings, bulk
    step = max(1, min(readings.shape) // _GRID)
    grid = readings[_RIM:-_RIM:step, _RIM:-_RIM:step].astype(np.float32)
    valid = np.isfinite(grid)
    if not valid.any():
        return readings, bulk
    grid[~valid] = grid[valid].min()
    grid = np.asarray(cv2.medianBlur(grid, 3), np.float32)
    if (wild := _wild_lines(readings, grid, bulk)) is not None:
        readings = _without(readings, wild)
        bulk = _bulk(readings)
    if (aside := extremes(grid, valid)) is None:
        return readings, bulk
    rows, columns = (
        ((np.arange(size) - _RIM + step // 2) // step).clip(0, samples - 1)
        for size, samples in zip(readings.shape, grid.shape, strict=True)
    )
    scene = readings[~aside[rows][:, columns]]
    # Parts too thin for the grid, such as a handle or sky between branches, are known by their values.
    least, most = _widened(grid[valid & ~aside], 0.25)
    return readings, _bulk(scene[(scene >= least) & (scene <= most)])


def _cut_out_window(readings: Readings, bulk: Window) -> Window | None:
    """Return the range of values for a face that was cut out and put on a blank background, or None.

    Such a range is needed if the blank is so cold that the face would otherwise come out all white.
    """
    face = readings > readings.dtype.type(bulk[0])
    if 2 * np.count_nonzero(face) >= face.size or not _is_cut_out(face):
        return None
    inner = cv2.erode(face.view(np.uint8), np.ones((5, 5), np.uint8))  # the rim may be blended with the blank
    low, high = _bulk(readings[inner.view(bool)])
    ground = low - _GROUND_DEPTH * (high - low)
    return (ground, high) if bulk[0] < ground < high else None


def _without(readings: Readings, unread: Mask) -> Singles:
    floats = readings.astype(np.float32)
    floats[unread] = np.nan
    return floats


def _bulk(readings: Readings) -> Window:
    """The range of the finite readings, without the share `TAIL` at each end."""
    flat = readings.ravel()
    if flat.dtype.kind == "f" and not (finite := np.isfinite(flat)).all():
        flat = flat[finite]
    if not flat.size:
        return 0.0, 0.0
    tail = int(TAIL * flat.size)
    ends = _ends(flat, tail) if flat.size > _FEW_READINGS else (flat, flat)
    coldest, hottest = (end.astype(np.float32) for end in ends)  # few processors partition 16 bits quickly
    return float(np.partition(coldest, tail)[tail]), float(np.partition(hottest, -1 - tail)[-1 - tail])


def _ends(flat: Readings, tail: int) -> tuple[Readings, Readings]:
    """Return two short arrays, which hold among others the `tail + 1` lowest and highest readings.

    That spares sorting all readings. They are dealt into piles, and the lowest readings must all lie in the
    `tail + 1` piles with the lowest minima. The same goes for the highest.
    """
    dealt = flat.size - flat.size % _PILE
    piles, rest = flat[:dealt].reshape(_PILE, -1), flat[dealt:]
    coldest = piles.min(axis=0).astype(np.float32).argpartition(tail)[: tail + 1]
    hottest = piles.max(axis=0).astype(np.float32).argpartition(-1 - tail)[-1 - tail :]
    return np.append(piles.take(coldest, axis=1), rest), np.append(piles.take(hottest, axis=1), rest)


def _widened(samples: Singles, share: float) -> tuple[np.float64, np.float64]:
    """The samples' range, with this share of it added at each end."""
    low = np.float64(samples.min())
    high = np.float64(samples.max())
    return low - share * (high - low), high + share * (high - low)


def _fill(readings: Readings, bulk: Window) -> Mask | None:
    """Return the mask of a frame's padding, or of pixels with a code for "no reading", or None.

    Such pixels share one value, which is an end of the range `bulk` and lies far from all other values.
    """
    for value in bulk:
        fill: Mask = readings == readings.dtype.type(value)
        if np.count_nonzero(fill) <= TAIL * readings.size:
            continue
        if value == bulk[0]:  # turning or resizing a frame blends its padding into the next pixels
            fill = cv2.dilate(fill.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
        elif not (value in _HIGH_SENTINELS or value > 1e9 or _lines_an_edge(fill)):
            continue  # a face may saturate the sensor
        low, high = _bulk(readings[::3, ::3][~fill[::3, ::3]])
        margin = (high - low) / 4
        if margin and not low - margin <= value <= high + margin and not _is_cut_out(~fill):
            return fill & (readings < low - margin / 4) if value < low else fill
    return None


def _lines_an_edge(mask: Mask) -> bool:
    return any(edge.all() for edge in (mask[0], mask[-1], mask[:, 0], mask[:, -1]))


def _is_cut_out(rest: Mask) -> bool:
    """Whether `rest`, the mask of the pixels that are not blank, is a cut-out face and no padded picture."""
    *_, width, height = cv2.boundingRect(rest.view(np.uint8))
    return bool(np.count_nonzero(rest) < min(rest.size / 2, 0.9 * width * height))


def _wild_lines(readings: Readings, grid: Singles, bulk: Window) -> Mask | None:
    """Return the mask of telemetry rows, stuck lines and specks, or None if they do not distort the scale.

    They do if there are so many, with values so extreme, that they set an end of the range `bulk`.
    """
    least, most = _widened(grid[1:-1, 1:-1], 1)
    if min(readings.shape) < _GRID or least == most or least <= bulk[0] <= bulk[1] <= most:
        return None
    wild = (readings < least) | (readings > most)
    solid = cv2.erode(wild[_RIM:-_RIM].astype(np.uint8), np.ones((3, 3), np.uint8), borderValue=(0,))
    return None if solid.any() else wild  # a distant face is solid


def _stretch(readings: Readings, window: Window) -> Frame:
    """Map the range `window` to 0..255. An array of float32 `readings` is overwritten on the way."""
    low, high = window
    if high <= low:
        return np.zeros(readings.shape, np.uint8)
    gain = 255 / (high - low)
    if readings.dtype == np.uint16 and all(end % 1 == 0 and 0 <= end <= 65535 for end in window):
        rise = cv2.subtract(readings, np.full(4, low, float))  # OpenCV clips what does not fit the type
        return np.asarray(cv2.convertScaleAbs(rise, alpha=gain), np.uint8)
    floats = readings.astype(np.float32, copy=False)
    dead = ~np.isfinite(floats)
    if is_any_dead := dead.any():
        floats[dead] = low
    np.clip(floats, low, high, out=floats)
    floats -= low
    grey = np.asarray(cv2.convertScaleAbs(floats, alpha=gain), np.uint8)
    if is_any_dead:
        grey[dead] = cv2.medianBlur(grey, 3)[dead]
    return grey
