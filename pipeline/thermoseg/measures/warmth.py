"""How warm a face and its regions are, from the face's own pixels.

The regions' borders cut the standard face into tiles, so each region is a set of tiles. An `Atlas` knows
which tiles belong to which region. Pixels are summed by tile, and the tiles then by region.
"""

from math import isfinite

import cv2
import numpy as np
from numpy.typing import NDArray

from thermoseg.array_types import Bytes, Values
from thermoseg.compiled import kernel
from thermoseg.segmentation.method import FoundFace
from thermoseg.segmentation.standard_face import Atlas

SAMPLES = 72  # across a face's width, at least: a face of twice as many pixels is read on a grid
STUCK = 5.0  # a pixel is stuck if it is this many of the face's SDs from the median of its neighbours
MIXED = 0.02  # of the face's width, and at least a pixel: the rim in which skin mixes with its surroundings
# The columns of a table by tile: its pixels of skin, and the count, sum and highest of those that are pure.
SKIN, PURE, SUM, HIGHEST = range(4)


def measure_warmth(values: Values, face: FoundFace, atlas: Atlas) -> dict[str, float]:
    """Return a face's statistics and its regions' temperatures, by their columns' names in faces.csv.

    All are in the frame's own values. A hidden region is left out, and the result is empty if the face has no
    trustworthy pixel.
    """
    step = max(1, int(face.width / SAMPLES))
    patch = values[face.area][::step, ::step].astype(np.float32, order="C")
    skin = np.ascontiguousarray(face.mask[::step, ::step]).view(np.uint8)
    sound = _sound(patch, skin)
    rim = 2 * max(1, round(MIXED * face.width / step)) + 1
    inner = np.asarray(cv2.erode(skin, np.ones((rim, rim), np.uint8)), np.uint8)
    by_tile, under = np.empty((atlas.members.shape[1], 4)), np.empty(patch.size, np.float32)
    under = under[: _gather_skin(patch, skin, sound, inner, atlas.tiles_on(face, step), by_tile, under)]
    if not len(under):
        return {}
    mean, sd = (each.item() for each in cv2.meanStdDev(under))
    under.sort()
    median = (float(under[len(under) // 2]) + float(under[(len(under) - 1) // 2])) / 2
    warmth = {"mean": mean, "median": median, "sd": sd, "max": float(under[-1])}
    return warmth | _region_values(by_tile, atlas, atlas.seen_on(face, by_tile[:, SKIN], step))


def _region_values(by_tile: NDArray[np.float64], atlas: Atlas, seen: Values) -> dict[str, float]:
    """Return the mean of each region that is `seen`, and the warmest pixel of the inner eye corners.

    `by_tile` has the counts and sums from `_gather_skin`, for each tile of the standard face.
    """
    counts, sums = (atlas.members @ by_tile[:, PURE : SUM + 1]).T.tolist()
    means = {
        name: total / count
        for name, total, count, is_seen in zip(atlas.polygons, sums, counts, seen.tolist(), strict=True)
        if is_seen and count
    }
    if "canthus" in means:
        in_canthus = atlas.members[list(atlas.polygons).index("canthus")]
        means["canthus_max"] = float(by_tile[in_canthus, HIGHEST].max())
    return means


def _sound(patch: Values, skin: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return the mask of the skin's trustworthy pixels: those that are neither NaN nor stuck.

    The NaNs in `patch`, which is the frame round the face, are filled in.
    """
    if not isfinite(cv2.sumElems(patch)[0]):
        finite = np.isfinite(patch)
        skin = skin & finite
        patch[~finite] = np.median(patch[skin > 0]) if skin.any() else 0
    smooth = cv2.medianBlur(patch, 3)
    spread = cv2.meanStdDev(smooth, mask=skin)[1].item()
    return skin & (cv2.absdiff(patch, smooth) <= STUCK * spread)


@kernel
def _gather_skin(
    patch: NDArray[np.float32],
    skin: Bytes,
    sound: Bytes,
    inner: Bytes,
    tiles: NDArray[np.int32],
    by_tile: NDArray[np.float64],
    gathered: NDArray[np.float32],
) -> int:
    """Count and sum a face's pixels into `by_tile`, which has a row for each tile of the standard face.

    `sound` marks the skin's trustworthy pixels, and `inner` the pixels away from its rim. Only pixels that
    are both, called pure, are summed. The sound pixels are also copied to the start of `gathered`, and their
    number is returned.
    """
    for tile in range(len(by_tile)):
        by_tile[tile, SKIN] = by_tile[tile, PURE] = by_tile[tile, SUM] = 0.0
        by_tile[tile, HIGHEST] = -np.inf
    count, (height, width) = 0, patch.shape
    for y in range(height):
        x = 0
        while x < width:
            # Neighbours mostly share a tile, and are summed in registers first.
            tile, on_skin, pure, total, highest = tiles[y, x], 0, 0, 0.0, np.float32(-np.inf)
            while x < width and tiles[y, x] == tile:
                on_skin += skin[y, x]
                if sound[y, x]:
                    gathered[count] = value = patch[y, x]
                    count += 1
                    if inner[y, x]:
                        pure, total, highest = pure + 1, total + value, max(highest, value)
                x += 1
            by_tile[tile, SKIN] += on_skin
            by_tile[tile, PURE] += pure
            by_tile[tile, SUM] += total
            by_tile[tile, HIGHEST] = max(by_tile[tile, HIGHEST], highest)
    return count
