"""Turn a colour picture into one level for each pixel, if it is grey or false colour and no photograph.

A table is one version of a palette: 256 colours from cold to hot. A foreign pixel has a colour that is not
the palette's, as in a logo or in text.
"""

from functools import lru_cache

import cv2
import numpy as np

from thermoseg.errors import NotThermalError, UnreadableError
from thermoseg.sources.formats.base import Pixels
from thermoseg.sources.formats.palettes import palette_tables
from thermoseg.sources.formats.scale_bar import scale_bars

_JUDGED_SIDE = 320  # larger pictures are judged on every nth pixel
_SAMPLES, _COLOURS = 3000, 250
_OFF_PALETTE = 40  # RGB distance beyond which a pixel is not the palette's, compression allowed for
_MAX_OVERLAY = 0.25  # of the whole picture
_MAX_CENTRAL_OVERLAY = 0.03  # of its middle, thin lines aside


def to_levels(pixels: Pixels, palette: str | tuple[str, ...]) -> Pixels:
    """Return a grey or false-colour picture as one value for each pixel.

    `palette` is the dataset's setting. An exactly grey picture keeps its values, unless the palette is
    "ironblack". Any other gets levels from 0 to 255, with coloured scale bars, logos and text painted over
    unless the palette is "grey". A picture that is neither grey nor in that palette raises NotThermalError.
    """
    first = pixels[..., 0]
    may_be_grey = palette != "ironblack"  # whose cold half is grey, and runs from white to black
    if pixels.shape[2] < 3 or (may_be_grey and _is_exactly_grey(pixels)):
        return first
    rgb = np.ascontiguousarray(_to_eight_bits(pixels[..., :3]))
    if palette == "grey":
        return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    small = _subsampled(rgb)
    is_whole = small.shape == rgb.shape
    if may_be_grey and _is_overlay(_vivid_pixels(small)) and _is_overlay(coloured := _coloured_pixels(small)):
        return _inpaint(
            cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), coloured if is_whole else _coloured_pixels(rgb)
        )
    if (table := _best_table(small, palette)) is not None:
        inverse = _inverse_palette(table.tobytes())
        levels, foreign = inverse(small)
        is_cyclic = palette == "auto" and _wraps_round(table, levels, small)
        if _is_overlay(foreign) and not is_cyclic and not _fades_into(foreign, small):
            if not is_whole:
                levels, foreign = inverse(rgb)
            return _inpaint(levels, foreign | scale_bars(levels))
    if palette == "auto":
        raise NotThermalError("a colour photograph, or false colour in an unknown palette (then set palette)")
    raise NotThermalError("a colour picture that is not in the palette given")


def is_one_picture(planes: Pixels) -> bool:
    """Whether an array with three or four planes on its last axis is one grey or false-colour picture.

    Otherwise the planes are taken to be three or four frames.
    """
    if planes.shape[2] < 3 or _is_exactly_grey(planes):
        return True
    if planes.dtype != np.uint8:
        return False
    rgb = _subsampled(planes[..., :3])
    colours = rgb.reshape(-1, 3)
    differ_by_noise = np.percentile(np.ptp(colours, axis=1), 99) < _OFF_PALETTE
    if differ_by_noise or (np.ptp(colours, axis=0).all() and np.corrcoef(colours.T).min() > 0.98):
        return False
    return len(np.unique(colours @ [1 << 16, 1 << 8, 1])) <= 256 or _best_table(rgb, "auto") is not None


def _subsampled(rgb: Pixels) -> Pixels:
    """Return every nth pixel of a large picture, which is enough to tell its palette."""
    step = -(-max(rgb.shape) // _JUDGED_SIDE)
    if step == 1:
        return np.ascontiguousarray(rgb)
    return cv2.merge([rgb[::step, ::step, channel] for channel in range(3)])  # NumPy copies triples slowly


def _is_exactly_grey(pixels: Pixels) -> bool:
    if pixels.dtype == np.uint8:
        if (pixels[len(pixels) // 2, :, 0] != pixels[len(pixels) // 2, :, 2]).any():  # one row settles most
            return False
        red, green, blue, *_ = cv2.split(pixels)
        return np.array_equal(red, green) and np.array_equal(red, blue)
    return all(np.array_equal(pixels[..., 0], pixels[..., other], equal_nan=True) for other in (1, 2))


def _to_eight_bits(rgb: Pixels) -> Pixels:
    if rgb.dtype == np.uint8:
        return rgb
    top = np.nanmax(rgb)
    white = 1 if top <= 1 else 255 if top <= 255 else 65535
    if top - np.nanmin(rgb) < white / 4:  # eight bits would leave a handful of levels
        raise UnreadableError(
            "its channels seem to hold counts or degrees, not colours; save each as a frame"
        )
    return np.nan_to_num(rgb * np.float32(255 / white)).clip(0, 255).round().astype(np.uint8)


def _vivid_pixels(rgb: Pixels) -> Pixels:
    """Return a mask of the pixels that are clearly not grey. `_coloured_pixels` finds more, but is slower."""
    smooth = cv2.blur(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb), (3, 3))
    _, red, blue = cv2.split(smooth)
    return np.asarray((cv2.min(red, blue) < 121) | (cv2.max(red, blue) > 135))


def _coloured_pixels(rgb: Pixels) -> Pixels:
    """Return where the picture departs from grey, beyond the slight cast and noise that encoders add."""
    luma, *chroma = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb))
    # A dark photograph has faint colours, so the allowance shrinks with the brightness.
    allowance = max(0.7, float(np.percentile(luma[::4, ::4], 99)) / 80)
    coloured = np.zeros(luma.shape, bool)
    for plane in chroma:
        cast = np.clip(np.median(plane[::4, ::4]), 128 - allowance, 128 + allowance)
        coloured |= np.abs(cv2.boxFilter(plane, cv2.CV_32F, (3, 3)) - np.float32(cast)) > allowance
    return coloured


def _is_overlay(foreign: Pixels) -> bool:
    """Whether the foreign pixels are few, and thin or in the margins, as logos, scales and text are."""
    height, width = foreign.shape
    middle = foreign[height // 5 : -(height // 5) or None, width // 4 : -(width // 4) or None]
    if _marked_share(foreign) > _MAX_OVERLAY:
        return False
    return (
        _marked_share(cv2.erode(middle.astype(np.uint8), np.ones((7, 7), np.uint8))) <= _MAX_CENTRAL_OVERLAY
    )


def _marked_share(marks: Pixels) -> float:
    return np.count_nonzero(marks) / marks.size


def _inpaint(levels: Pixels, foreign: Pixels) -> Pixels:
    """Paint over the foreign pixels of `levels` in place, from their neighbours, and return `levels`."""
    left, top, width, height = cv2.boundingRect(foreign.view(np.uint8))
    if width:
        near = np.s_[max(0, top - 8) : top + height + 8, max(0, left - 8) : left + width + 8]
        levels[near] = cv2.inpaint(levels[near], foreign[near].view(np.uint8), 2, cv2.INPAINT_TELEA)
    return levels


def _squared_distances(colours: Pixels, others: Pixels) -> Pixels:
    """Return the squared RGB distance from each of `colours` to each of `others`.

    The result has the axes (..., colour, other). It comes from one matrix product, which is exact in float32
    since every term is an integer below 2**24.
    """
    near, far = (_with_length(side) for side in (colours, others))
    far[:, :3] *= -2
    distances: Pixels = near.reshape(-1, 5) @ far.T[[0, 1, 2, 4, 3]]
    return distances.reshape(*near.shape[:-1], len(far))


def _with_length(colours: Pixels) -> Pixels:
    """Return five terms for each colour: red, green, blue, the sum of their squares, and 1.

    With those terms, one matrix product gives the squared distances between colours.
    """
    terms = np.ones((*colours.shape[:-1], 5), np.float32)
    terms[..., :3] = colours
    terms[..., 3] = terms[..., :3] ** 2 @ np.ones(3, np.float32)
    return terms


def _commonest_colours(rgb: Pixels) -> tuple[Pixels, Pixels]:
    """Return a picture's commonest colours as RGB rows, and a weight for each colour.

    The weight is the square root of the colour's count, so that a plain background does not dominate.
    """
    around = rgb.reshape(-1, 3).take(_sample_positions(*rgb.shape[:2]), axis=0)
    colours = around[4]
    channels = np.ascontiguousarray(colours.T)
    # Compression mixes the colours at edges, and black and white belong to many palettes.
    is_flat = np.ptp(around, axis=0).T.copy().max(axis=0) < 40
    is_distinctive = is_flat & (channels.max(axis=0) > 24) & (channels.min(axis=0) < 240)
    colours = colours.compress(is_distinctive, axis=0) if is_distinctive.sum() > 20 else colours
    red, green, blue = (colours >> 3).astype(np.uint16).T  # NumPy sorts 16 bits fastest
    _, first, counts = np.unique(red << 10 | green << 5 | blue, return_index=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_COLOURS]
    return colours[first[commonest]], np.sqrt(counts[commonest])


@lru_cache(maxsize=8)
def _sample_positions(height: int, width: int) -> Pixels:
    """Choose some pixels at random, the same each time, and return each one's 3x3 neighbourhood.

    The result holds flat indices, with a column for each chosen pixel. Row 4 is the pixel itself.
    """
    rows, columns = np.divmod(np.random.default_rng(0).integers(height * width, size=_SAMPLES), width)
    down, right = np.mgrid[-1:2, -1:2].reshape(2, 9, 1)
    return np.asarray(np.ravel_multi_index((rows + down, columns + right), (height, width), mode="clip"))


def _local_contrast(rgb: Pixels) -> Pixels:
    """Return the largest range of any channel among each pixel's neighbours."""
    red, green, blue = cv2.split(cv2.morphologyEx(rgb, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))
    return cv2.max(red, cv2.max(green, blue))


def _best_table(rgb: Pixels, palette: str | tuple[str, ...]) -> Pixels | None:
    """Return the table of a palette that best fits a picture's colours, or None if no table fits.

    Two tables that run opposite ways may fit about equally well. The first is then taken, but for the palette
    "auto" an UnreadableError asks the user to name the palette.
    """
    colours, weights = _commonest_colours(rgb)
    tables = _likely_tables(palette, colours, weights)
    distances = _nearest_distances(tables, colours)
    scores = _mean_distances(distances, weights)
    best = int(scores.argmin())
    saturation = float(np.average(np.ptp(colours, axis=1), weights=weights))
    allowed = min(0.15 * saturation, 25) if palette == "auto" else max(6, min(0.25 * saturation, 30))
    if np.average(distances[best] <= allowed, weights=weights) < 0.6:
        return None
    rivals = tables[scores <= _rival_limit(scores[best])]
    if len(rivals) > 1 and _run_opposite_ways(rivals, colours):
        if palette == "auto":
            raise UnreadableError("its colours fit two palettes that run opposite ways; set palette")
        return np.asarray(rivals[0])
    return np.asarray(tables[best])


def _nearest_distances(tables: Pixels, colours: Pixels) -> Pixels:
    """Return how far each colour lies from each table's nearest entry, with the axes (..., colour)."""
    return np.asarray(np.sqrt(_squared_distances(np.moveaxis(tables, -2, 0), colours).min(axis=0)))


def _mean_distances(distances: Pixels, weights: Pixels) -> Pixels:
    """Return each table's weighted mean distance from the colours, with long distances capped."""
    return np.asarray(np.minimum(distances, 2 * _OFF_PALETTE) @ weights / weights.sum())


def _rival_limit(best_score: float) -> float:
    """Return the largest mean distance at which a table fits about as well as the best table does."""
    return 1.2 * best_score + 1.5


def _likely_tables(palette: str | tuple[str, ...], colours: Pixels, weights: Pixels) -> Pixels:
    """Return the versions of a palette that may fit the colours best.

    The others are ruled out quickly, by comparing the colours with only a few of each version's 256 entries.
    """
    rows, slack = _sparse_rows(palette)
    tables, at_most = palette_tables(palette), _nearest_distances(rows, colours)
    likeliest = tables[_mean_distances(at_most, weights).argmin()]
    limit = _rival_limit(float(_mean_distances(_nearest_distances(likeliest, colours), weights)))
    return np.asarray(tables[_mean_distances(at_most - slack[:, None], weights) <= limit])


@lru_cache(maxsize=8)
def _sparse_rows(palette: str | tuple[str, ...]) -> tuple[Pixels, Pixels]:
    """Return every twelfth colour of each version of a palette, and for each version a distance.

    No colour of the version lies further than that distance from the nearest of the returned colours.
    """
    tables = palette_tables(palette)
    rows = tables[:, 6::12]
    gaps = [_squared_distances(table, table[6::12]).min(axis=1).max() for table in tables]
    return rows, np.sqrt(gaps) + 0.01


def _run_opposite_ways(tables: Pixels, colours: Pixels) -> bool:
    """Whether one of the palettes in `tables` would make the `colours` hot that another would make cold."""
    levels = _squared_distances(tables, colours).argmin(axis=1)
    return bool(np.ptp(levels, axis=1).min() > 8 and np.corrcoef(levels).min() < -0.5)


def _fades_into(foreign: Pixels, rgb: Pixels) -> bool:
    """Whether the picture runs smoothly into areas of `foreign` pixels, which suggests a wrong palette.

    A logo or a text would have sharp edges.
    """
    if _marked_share(foreign) <= 0.01:
        return False
    square = np.ones((3, 3), np.uint8)
    areas = cv2.morphologyEx(foreign.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    borders = (cv2.dilate(areas, square) > 0) & ~foreign
    return bool(
        _marked_share(areas) > 0.01 and borders.any() and np.median(_local_contrast(rgb)[borders]) < 24
    )


def _wraps_round(table: Pixels, levels: Pixels, rgb: Pixels) -> bool:
    """Whether neighbouring pixels of like colour get levels from opposite ends of the palette's `table`.

    That happens where a palette's two ends have similar colours, as in a circle of hues.
    """
    if min(table[0, 0], table[-1, 0]) < 255:  # only a table that is red at both ends comes that close
        return False
    leaps = cv2.morphologyEx(levels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 200
    return bool((leaps & (_local_contrast(rgb) < 80)).mean() > 0.002)


class _InversePalette:
    """Finds the level, 0 to 255, that a colour stands for in one palette. Each colour is worked out once."""

    _KNOWN, _FOREIGN = 0x100, 0x200

    def __init__(self, table: bytes) -> None:
        self._table = np.frombuffer(table, np.uint8).reshape(256, 3)
        self._entries = np.zeros(1 << 24, np.uint16)

    def __call__(self, rgb: Pixels) -> tuple[Pixels, Pixels]:
        """Return a picture's levels, and where the picture's colours are foreign."""
        codes = cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA).view("<u4")[..., 0] & 0xFFFFFF
        entries = self._entries.take(codes)
        if not entries.all():
            new = np.unique(codes[entries == 0]).astype("<u4")
            for some_codes in np.array_split(new, len(new) // 4096 + 1):
                distances = _squared_distances(some_codes.view(np.uint8).reshape(-1, 4)[:, :3], self._table)
                foreign = distances.min(axis=1) > _OFF_PALETTE**2
                self._entries[some_codes] = distances.argmin(axis=1) + self._KNOWN + foreign * self._FOREIGN
            entries = self._entries.take(codes)
        return entries.astype(np.uint8), entries >= self._FOREIGN


_inverse_palette = lru_cache(maxsize=2)(_InversePalette)
