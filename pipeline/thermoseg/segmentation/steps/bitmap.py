"""Masks packed as 64 pixels to a word, on which morphology, filling and components take microseconds."""

from dataclasses import dataclass
from functools import lru_cache
from math import isqrt

import numpy as np
from numpy.typing import NDArray

from thermoseg.segmentation.method import Mask
from thermoseg.segmentation.steps import bitmap_kernels as kernels
from thermoseg.segmentation.steps.bitmap_kernels import LABEL, ROW, START, STOP, Runs, Words
from thermoseg.segmentation.steps.scratch_buffers import BufferShape, scratch_buffer

# A structuring element, with a row (down, left, right) for each of its lines, narrowest first.
Footprint = NDArray[np.int64]
PackedMask = NDArray[np.uint8]  # a mask as `np.packbits(bitorder="little")` packs it, padded to whole words


@lru_cache(maxsize=64)
def disk(radius: float) -> Footprint:
    """The footprint of all pixels within `radius` of the centre."""
    limit = int(radius * radius + 1e-9)
    rows = sorted(range(-isqrt(limit), isqrt(limit) + 1), key=abs, reverse=True)
    return np.array([(y, isqrt(limit - y * y), isqrt(limit - y * y)) for y in rows], np.int64)


@lru_cache(maxsize=64)
def square(before: int, after: int) -> Footprint:
    """The footprint of a square that reaches `before` pixels up and left, and `after` down and right."""
    return np.array([(y, before, after) for y in range(-before, after + 1)], np.int64)


def blank_bytes(shape: BufferShape) -> PackedMask:
    """An empty mask of this shape, for a kernel to fill and `Bitmap.from_bytes` to take."""
    return np.zeros((shape[0], -(-shape[1] // 64) * 8), np.uint8)


@dataclass(slots=True)
class Bitmap:
    """A mask packed as 64 pixels to a word. Every operation returns a new bitmap.

    What lies beyond the frame neither dilates into the mask nor erodes the mask. `a - b` is the pixels of `a`
    that are not in `b`, and `(y, x) in a` tests one pixel.
    """

    words: Words  # bit i of words[k, y] is the pixel (y, 64 k + i)
    width: int  # in pixels

    @classmethod
    def blank(cls, shape: BufferShape) -> "Bitmap":
        return cls(np.zeros((-(-shape[1] // 64), shape[0]), np.uint64), shape[1])

    @classmethod
    def from_bytes(cls, packed: PackedMask, width: int) -> "Bitmap":
        """The bitmap of a filled `blank_bytes` array. Bits beyond `width` are dropped."""
        return cls(np.bitwise_and(packed.view("<u8").T, _valid_bits(width), order="C"), width)

    @classmethod
    def from_mask(cls, mask: Mask) -> "Bitmap":
        packed = blank_bytes(mask.shape)
        packed[:, : -(-mask.shape[1] // 8)] = np.packbits(mask, axis=1, bitorder="little")
        return cls.from_bytes(packed, mask.shape[1])

    def to_mask(self) -> Mask:
        packed = np.ascontiguousarray(self.words.T, "<u8").view(np.uint8)
        return np.unpackbits(packed, axis=1, count=self.width, bitorder="little").view(np.bool_)

    def __invert__(self) -> "Bitmap":
        return Bitmap(self.words ^ _valid_bits(self.width), self.width)

    def __sub__(self, other: "Bitmap") -> "Bitmap":
        return Bitmap(self.words & ~other.words, self.width)

    def __contains__(self, point: tuple[int, int]) -> bool:
        y, x = point
        return bool(self.words.item(x // 64, y) >> x % 64 & 1)

    def _blank(self) -> "Bitmap":
        return Bitmap(np.zeros(self.words.shape, np.uint64), self.width)

    def dilate(self, footprint: Footprint, *, background: bool = False) -> "Bitmap":
        """The mask grown by `footprint`. With `background`, the background grows, which erodes the mask."""
        out = self._blank()
        kernels.dilate(self.words, self.width, footprint, background, np.empty_like(self.words), out.words)
        return out

    def erode(self, footprint: Footprint) -> "Bitmap":
        return self.dilate(footprint, background=True)

    def open(self, footprint: Footprint) -> "Bitmap":
        return self.erode(footprint).dilate(footprint)

    def close(self, footprint: Footprint) -> "Bitmap":
        return self.dilate(footprint).erode(footprint)

    def border(self, *, bottom: bool = True) -> "Bitmap":
        """A bitmap of the frame's outermost pixels, with the lowest row only if `bottom`."""
        return _border(self.words.shape[1], self.width, bottom)

    def runs(self, *, diagonal: bool = True) -> Runs:
        """The horizontal runs of set pixels, each labelled with its component: 8-connected if `diagonal`.

        Each run is a row with the columns `ROW`, `START`, `STOP` and `LABEL`. A component's label is the
        position of its first run.
        """
        room = scratch_buffer("runs", (self.words.shape[1], 2 * self.width), np.int32).reshape(-1, 4)
        return room[: kernels.find_runs(self.words, self.width, diagonal, room)].copy()

    def _paint(self, runs: Runs, chosen: NDArray[np.bool_]) -> "Bitmap":
        """A bitmap of the runs whose component's label is True in `chosen`."""
        out = self._blank()
        kernels.paint(runs, chosen, out.words)
        return out

    def connected_to(self, seeds: "Bitmap", *, diagonal: bool = True) -> "Bitmap":
        """The connected components of this mask that contain a pixel of `seeds`.

        With `diagonal`, pixels that touch only at a corner are connected too.
        """
        runs = self.runs(diagonal=diagonal)
        chosen = np.zeros(len(runs), np.bool_)
        kernels.mark_touching(runs, seeds.words, chosen)
        return self._paint(runs, chosen)

    def component_at(self, point: tuple[int, int]) -> "Bitmap":
        """The connected component that contains the pixel `point` (y, x)."""
        y, x = point
        seed = self._blank()
        seed.words[x // 64, y] = 1 << x % 64
        return self.connected_to(seed)

    def fill(self, *, bottom_closes: bool = False) -> "Bitmap":
        """The mask with its holes filled.

        With `bottom_closes`, the frame's lower border closes a hole too.
        """
        return ~(~self).connected_to(self.border(bottom=not bottom_closes), diagonal=False)

    def largest(self) -> "Bitmap":
        """The connected component with the most pixels. A tie goes to the first in reading order."""
        runs = self.runs()
        return self._paint(runs, np.arange(len(runs)) == _areas(runs).argmax())

    def nearest(self, point: tuple[int, int], least_share: float) -> "Bitmap":
        """The connected component that is nearest to `point` (y, x). An empty mask stays empty.

        Only components with at least `least_share` of the largest one's area are considered.
        """
        y, x = point
        runs = self.runs()
        if not len(runs):
            return self
        areas = _areas(runs)
        distances = np.hypot(runs[:, ROW] - y, np.clip(x, runs[:, START], runs[:, STOP] - 1) - x)
        distances[areas[runs[:, LABEL]] < least_share * areas.max()] = np.inf
        return self._paint(runs, np.arange(len(runs)) == runs[distances.argmin(), LABEL])


def _areas(runs: Runs) -> NDArray[np.intp]:
    """The number of pixels of each component, by label."""
    return np.bincount(runs[:, LABEL], runs[:, STOP] - runs[:, START], minlength=1)


@lru_cache(maxsize=16)
def _valid_bits(width: int) -> Words:
    """For each word of a row, the bits that stand for pixels within `width`."""
    return np.array([[2 ** min(width - x, 64) - 1] for x in range(0, width, 64)], np.uint64)


@lru_cache(maxsize=16)
def _border(height: int, width: int, bottom: bool) -> Bitmap:
    mask = np.ones((height, width), np.bool_)
    mask[1 : height - bottom, 1:-1] = False
    return Bitmap.from_mask(mask)
