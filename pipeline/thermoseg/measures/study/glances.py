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
STANDS_OUT_BY = 2.0  # degrees between a blackbody and all that surrounds it
_NO_DISC = (np.nan, np.nan, np.nan)
_LARGEST_HALF = float(np.finfo(np.float16).max)


class Glances(NamedTuple):
    """Coarse copies of frames, with a row for each frame, in degrees Celsius where the unit is known."""

    room: NDArray[np.float64]  # how warm the cold part of the view is
    cells: NDArray[np.float16]  # (frame, GRID, GRID): how much warmer than the room each cell is
    disc: NDArray[np.float64]  # the blackbody's median, its SD, and the cold quartile of the ring round it
    stands_out: NDArray[np.bool_]  # whether the disc lies on a small patch of its own, as a blackbody is

    @classmethod
    def joined(cls, parts: Sequence["Glances"]) -> Self:
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def of_frames(self, frames: NDArray[np.intp]) -> "Glances":
        return Glances(self.room[frames], self.cells[frames], self.disc[frames], self.stands_out[frames])


def glance_at_frames(frames: Iterable[tuple[NDArray[Any], Scale]], blackbody: Blackbody | None) -> Glances:
    """Make a coarse copy of each frame, and read the blackbody in the frame if there is one.

    Each frame comes in its own values, with the scale that converts them.
    """
    rooms, grids, discs, stands_out = [], [], [], []
    for values, scale in frames:
        cells = scale.convert(_cell_means(values))
        rooms.append(room := np.partition(cells.ravel(), ROOM_RANK)[ROOM_RANK])
        grids.append(np.clip(cells - room, -_LARGEST_HALF, _LARGEST_HALF).astype(np.float16))
        disc, is_apart = _read_blackbody(values, scale, blackbody) if blackbody else (_NO_DISC, False)
        discs.append(disc)
        stands_out.append(is_apart)
    return Glances(
        np.array(rooms, np.float64),
        np.array(grids, np.float16).reshape(-1, GRID, GRID),
        np.array(discs, np.float64).reshape(-1, 3),
        np.array(stands_out, bool),
    )


def _cell_means(values: NDArray[Any]) -> NDArray[np.float64]:
    from thermoseg.measures.study.glance_kernels import average_bands  # a client needs no numba

    picture = values if values.dtype in (np.uint8, np.uint16) else values.astype(np.float32)
    if values.dtype.kind == "f" and not (is_finite := np.isfinite(picture)).all():
        picture[~is_finite] = np.median(picture[is_finite]) if is_finite.any() else 0
    bands = np.zeros((GRID, values.shape[1]), np.float32)
    average_bands(np.ascontiguousarray(picture), bands)
    return cv2.resize(bands, (GRID, GRID), interpolation=cv2.INTER_AREA).astype(np.float64)


def _read_blackbody(
    values: NDArray[Any], scale: Scale, blackbody: Blackbody
) -> tuple[tuple[float, float, float], bool]:
    """Read the blackbody in one frame, for `Glances.disc` and `Glances.stands_out`.

    Returns three numbers in Celsius: the disc's median, its SD, and the cold quartile of the ring round it.
    With them comes whether the disc stands out from its surroundings.
    """
    if scale.unit != "C":
        raise UsageError(f"blackbody: needs frames in degrees, and these are in {scale.unit}; set `unit`")
    window, radii = _surroundings(values.shape, blackbody)
    celsius = scale.convert(values[window].astype(np.float64))
    disc, ring = celsius[radii <= 1], celsius[(radii > SURROUND[0]) & (radii <= SURROUND[1])]
    disc, ring = np.sort(disc[np.isfinite(disc)]), ring[np.isfinite(ring)]
    if not len(disc):
        return _NO_DISC, False
    trimmed = disc[len(disc) // 10 : len(disc) - len(disc) // 10]  # so that a stuck pixel does not count
    reading, cold_ring = float(np.median(disc)), float(np.quantile(ring, 0.25)) if len(ring) else np.nan
    return (reading, float(trimmed.std()), cold_ring), _stands_out(celsius, radii, reading)


def _stands_out(celsius: NDArray[np.float64], radii: NDArray[np.float64], reading: float) -> bool:
    """Whether the blackbody's disc lies on a small patch whose temperature differs from all round it.

    The patch is the pixels that are connected to the disc and lie within `STANDS_OUT_BY` degrees of
    `reading`, the disc's temperature. It must end within `SURROUND[1]` radii, whereas a wall, a coat or a
    face reaches further. `radii` has each pixel's distance from the disc's centre, in radii of the disc.
    """
    is_alike = np.abs(celsius - reading) <= STANDS_OUT_BY
    _, patches = cv2.connectedComponents(is_alike.view(np.uint8))
    under_disc = patches[is_alike & (radii <= 1)]
    return len(under_disc) > 0 and not np.isin(patches[radii > SURROUND[1]], under_disc).any()


@lru_cache(maxsize=8)
def _surroundings(
    shape: tuple[int, int], blackbody: Blackbody
) -> tuple[tuple[slice, slice], NDArray[np.float64]]:
    """Return the rows and columns round the blackbody in a frame of `shape`, and a distance for each pixel.

    The distance is from the disc's centre, in radii of the disc.
    """
    height, width = shape
    if blackbody.x > width - 1 or blackbody.y > height - 1:
        raise UsageError(
            f"blackbody: x {blackbody.x:g}, y {blackbody.y:g} lies outside a frame that is "
            f"{width} pixels wide and {height} high"
        )
    reach = SURROUND[1] * blackbody.radius + 2
    down, across = (
        slice(max(int(centre - reach), 0), min(int(centre + reach) + 1, side))
        for centre, side in ((blackbody.y, height), (blackbody.x, width))
    )
    rows, columns = np.ogrid[down, across]
    return (down, across), np.hypot(columns - blackbody.x, rows - blackbody.y) / blackbody.radius
