"""From a frame's own values to the working scale, and what the scene holds."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from thermoseg.segmentation.method import Frame

Values = NDArray[Any]
Window = tuple[float, float]

TAIL = 0.001  # the share of pixels clipped at each end: it absorbs stuck pixels
THUMBNAIL = 60  # the shorter side on which scenes are judged
WARM_LEVEL = 0.6  # of the way from the background to the peak
MIN_EDGE_TO_NOISE = 4.0
MIN_EDGE_TO_RANGE = 0.18
SMALL_RADIUS = 0.135  # of the shorter side; a usual face has about 0.2
RIVAL_RADIUS = 0.6  # of the largest blob's radius
ROOM_PEAKS = ((10.0, 24.0), (283.15, 297.15))  # as Celsius or kelvin, colder than any skin

_SQUARE = np.ones((3, 3), np.uint8)


class Scene(NamedTuple):
    grey: Frame
    no_face: bool
    small_face: bool = False
    several_faces: bool = False
    black_hot: bool = False


def to_grey(values: Values, window: Window | None = None) -> Frame:
    """Map a frame to 0..255: 8 bits stay as they are, unless there is a window."""
    if window is None and values.dtype == np.uint8:
        return np.ascontiguousarray(values)
    return _stretch(values, window or _bulk(values))


def prepare(values: Values, window: Window | None = None) -> Scene:
    """Scale a frame and flag it."""
    grey = to_grey(values)
    thumbnail, noise = _shrink(grey), _noise(values, grey)
    radii = [] if _is_colder_than_skin(values, grey) else _warm_blob_radii(thumbnail, noise)
    return Scene(
        grey if window is None else to_grey(values, window),
        no_face=not radii,
        small_face=bool(radii) and radii[0] < SMALL_RADIUS * min(thumbnail.shape),
        several_faces=len(radii) > 1,
        black_hot=_dark_on_bright(thumbnail) and bool(_warm_blob_radii(~thumbnail, noise)),
    )


def holds_no_face(values: Values, grey: Frame) -> bool:
    """`prepare`'s `no_face` alone; `grey` is the frame scaled without a window."""
    return _is_colder_than_skin(values, grey) or not _warm_blob_radii(_shrink(grey), _noise(values, grey))


def _is_colder_than_skin(values: Values, grey: Frame) -> bool:
    if values.dtype.kind != "f" or not (hottest := values[grey == 255]).size:
        return False
    return any(start < np.fmin.reduce(hottest) < stop for start, stop in ROOM_PEAKS)


def _bulk(values: Values) -> Window:
    flat = values.astype(np.float32).ravel()
    if values.dtype.kind == "f":
        flat = flat[np.isfinite(flat)]
    if not flat.size:
        return 0.0, 0.0
    tail = int(TAIL * flat.size)
    flat.partition(tail)  # one rank at a time takes numpy's vectorised path
    low = float(flat[tail])
    flat.partition(flat.size - 1 - tail)
    return low, float(flat[-1 - tail])


def _stretch(values: Values, window: Window) -> Frame:
    low, high = window
    if high <= low:
        return np.zeros(values.shape, np.uint8)
    scaled = values.astype(np.float32, order="C")
    dead = ~np.isfinite(scaled) if values.dtype.kind == "f" else None
    if dead is not None:
        scaled[dead] = low
    np.clip(scaled, low, high, out=scaled)
    scaled -= low
    grey = np.asarray(cv2.convertScaleAbs(scaled, alpha=255 / (high - low)), np.uint8)
    if dead is not None and dead.any():
        grey[dead] = cv2.medianBlur(grey, 3)[dead]
    return grey


def _noise(values: Values, grey: Frame) -> float:
    """The noise in grey levels. Edges are weighed against it, so stretching cannot turn it into a face."""
    sample = slice(None, None, max(1, len(grey) // 16))
    rows = grey[sample]
    (median,) = _levels(np.asarray(cv2.absdiff(rows[:, 3:], rows[:, :-3])), 0.5)  # neighbours share noise
    one_count = 1.0
    if values.dtype != np.uint8 and values.dtype.kind != "f":  # a quiet camera's noise hides between counts
        one_count = max(1.0, 255 / max(1.0, float(values[sample].max()) - float(values[sample].min())))
    return max(1.05 * median, one_count)


def _histogram(picture: Frame) -> NDArray[Any]:
    return np.asarray(cv2.calcHist([picture], [0], None, [256], [0, 256])).ravel()


def _shrink(grey: Frame) -> Frame:
    factor = max(1, round(min(grey.shape) / THUMBNAIL))
    rows, columns = (side // factor for side in grey.shape)
    whole_cells = grey[: rows * factor, : columns * factor]
    return np.asarray(cv2.resize(whole_cells, (columns, rows), interpolation=cv2.INTER_AREA), np.uint8)


def _levels(picture: Frame, *shares: float) -> list[int]:
    counts = _histogram(picture).cumsum()
    return [int(counts.searchsorted(share * counts[-1])) for share in shares]


def _warm_blob_radii(thumbnail: Frame, noise: float) -> list[float]:
    """The inscribed radii of the sharp-edged warm blobs that stand side by side, largest first."""
    background, peak = _levels(thumbnail, 0.1, 0.999)
    warm = (thumbnail > background + WARM_LEVEL * (peak - background)).view(np.uint8)
    outlines, _ = cv2.findContours(
        cv2.morphologyEx(warm, cv2.MORPH_CLOSE, _SQUARE), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
    )
    edges = cv2.morphologyEx(thumbnail, cv2.MORPH_GRADIENT, _SQUARE, iterations=2)
    weakest_edge = max(MIN_EDGE_TO_NOISE * noise, MIN_EDGE_TO_RANGE * (peak - background))
    blobs = []
    for outline in sorted(outlines, key=len, reverse=True)[:8]:
        x, y = outline[:, 0].T
        in_view = (x > 0) & (y > 0) & (x < warm.shape[1] - 1) & (y < warm.shape[0] - 1)
        if in_view.any() and edges[y, x][in_view].mean() >= weakest_edge:
            left, _, width, height = cv2.boundingRect(outline)
            # The hull bridges what spectacles cut out; its area per length is a radius that bars lack.
            radius = (cv2.contourArea(cv2.convexHull(outline)) + len(outline) / 2) / (2 * max(width, height))
            blobs.append((radius * 4 / np.pi, left, left + width))
    if not blobs:
        return []
    (largest, start, stop), *others = sorted(blobs, reverse=True)
    beside = [radius for radius, left, right in others if right <= start or left >= stop]
    return [largest, *(radius for radius in beside if radius >= RIVAL_RADIUS * largest)]


def _dark_on_bright(thumbnail: Frame) -> bool:
    upper = thumbnail[: len(thumbnail) // 2]
    (border,) = _levels(np.concatenate([upper[0], upper[:, 0], upper[:, -1]]), 0.5)
    span = int(thumbnail.max()) - int(thumbnail.min())
    dark = np.count_nonzero(thumbnail < border - 0.4 * span)
    bright = np.count_nonzero(thumbnail > border + 0.15 * span)
    return bool(dark > 0.03 * thumbnail.size and bright < 0.2 * dark)
