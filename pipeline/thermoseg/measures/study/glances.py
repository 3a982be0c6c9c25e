"""A coarse copy of each frame of a recording: enough to see the camera jump, and a person leave."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from thermoseg.errors import UsageError
from thermoseg.measures.scales import Scale
from thermoseg.measures.study.options import Blackbody

GRID = 16  # cells along each side of the frame
ROOM_RANK = GRID * GRID // 5  # the cell that stands for the room, counted from the coldest
SURROUND = (3, 5)  # the ring round a blackbody, in radii of its disc
_LARGEST_HALF = float(np.finfo(np.float16).max)


class Glances(NamedTuple):
    """Coarse copies of frames, with a row for each frame, in degrees Celsius where the unit is known."""

    room: NDArray[np.float64]  # how warm the cold part of the view is
    cells: NDArray[np.float16]  # (frame, GRID, GRID): how much warmer than the room each cell is
    disc: NDArray[np.float64]  # the blackbody's median, its SD, and the cold quartile of the ring round it

    @classmethod
    def joined(cls, parts: Sequence["Glances"]) -> Self:
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def of_frames(self, frames: NDArray[np.intp]) -> "Glances":
        return Glances(self.room[frames], self.cells[frames], self.disc[frames])


def glance_at_frames(frames: Iterable[tuple[NDArray[Any], Scale]], blackbody: Blackbody | None) -> Glances:
    """Make a coarse copy of each frame, and read the blackbody in the frame if there is one.

    Each frame comes in its own values, with the scale that converts them.
    """
    rooms, grids, discs = [], [], []
    for values, scale in frames:
        cells = scale.convert(_cell_means(values))
        rooms.append(room := np.partition(cells.ravel(), ROOM_RANK)[ROOM_RANK])
        grids.append(np.clip(cells - room, -_LARGEST_HALF, _LARGEST_HALF).astype(np.float16))
        discs.append(_read_disc(values, scale, blackbody) if blackbody else (np.nan,) * 3)
    return Glances(
        np.array(rooms, np.float64),
        np.array(grids, np.float16).reshape(-1, GRID, GRID),
        np.array(discs, np.float64).reshape(-1, 3),
    )


def _cell_means(values: NDArray[Any]) -> NDArray[np.float64]:
    from thermoseg.measures.study.glance_kernels import average_bands  # a client needs no numba

    picture = values if values.dtype in (np.uint8, np.uint16) else values.astype(np.float32)
    if values.dtype.kind == "f" and not (is_finite := np.isfinite(picture)).all():
        picture[~is_finite] = np.median(picture[is_finite]) if is_finite.any() else 0
    bands = np.zeros((GRID, values.shape[1]), np.float32)
    average_bands(np.ascontiguousarray(picture), bands)
    return cv2.resize(bands, (GRID, GRID), interpolation=cv2.INTER_AREA).astype(np.float64)


def _read_disc(values: NDArray[Any], scale: Scale, blackbody: Blackbody) -> tuple[float, float, float]:
    if scale.unit != "C":
        raise UsageError(f"blackbody: needs frames in degrees, and these are in {scale.unit}; set `unit`")
    places = _disc_and_ring(values.shape, blackbody)
    disc, ring = (scale.convert(values[place].astype(np.float64)) for place in places)
    disc, ring = np.sort(disc[np.isfinite(disc)]), ring[np.isfinite(ring)]
    if not len(disc):
        return np.nan, np.nan, np.nan
    trimmed = disc[len(disc) // 10 : len(disc) - len(disc) // 10]  # so that a stuck pixel does not count
    return (
        float(np.median(disc)),
        float(trimmed.std()),
        float(np.quantile(ring, 0.25)) if len(ring) else np.nan,
    )


@lru_cache(maxsize=8)
def _disc_and_ring(shape: tuple[int, int], blackbody: Blackbody) -> list[tuple[NDArray[np.intp], ...]]:
    height, width = shape
    if blackbody.x > width - 1 or blackbody.y > height - 1:
        raise UsageError(
            f"blackbody: x {blackbody.x:g}, y {blackbody.y:g} lies outside a frame that is "
            f"{width} pixels wide and {height} high"
        )
    rows, columns = np.ogrid[:height, :width]
    radii = np.hypot(columns - blackbody.x, rows - blackbody.y) / blackbody.radius
    return [np.nonzero(radii <= 1), np.nonzero((radii > SURROUND[0]) & (radii <= SURROUND[1]))]
