"""TIFF, through tifffile: every page is a frame, except previews."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile

from thermoseg.errors import UnreadableError
from thermoseg.sources.formats import imagej
from thermoseg.sources.formats.base import Decoded, FrameFacts, FrameShape, Pixels, check_size

_THUMBNAIL_SIDE = 160

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # faults are raised below, not printed


def decode(file: BinaryIO, frame_shape: FrameShape | None) -> Decoded:
    """Open a TIFF, with the times and the calibration that ImageJ may have noted in it."""
    tiff = TiffFile(file, name="frame.tif")
    numbers = _frame_pages(tiff)
    first: Any = tiff.pages[numbers[0]]
    check_size(first.imagelength, first.imagewidth)
    orientation = int(first.tags.valueof("Orientation", 1))
    # Unless told otherwise, tifffile saves a stack of three or four frames as the planes of one RGB page.
    is_stack = first.is_shaped and first.axes.startswith("S") and not _is_colour(first, tiff.filehandle.size)
    planes = first.samplesperpixel if is_stack else 1
    description = tiff.imagej_metadata or {}
    is_grey_integers = first.samplesperpixel == 1 and first.dtype in (np.uint8, np.uint16)
    calibrate = imagej.calibration_function(description) if is_grey_integers else None
    unit = imagej.temperature_unit(description) if calibrate or first.dtype == np.float32 else None
    # A calibration, like the table from `_palette_colours`, starts from the values as they are stored.
    wants_stored = _has_inverting_table(first) or (calibrate and first.photometric == PHOTOMETRIC.MINISWHITE)

    def read(indices: Sequence[int]) -> Iterator[Pixels]:
        for index in indices:
            pixels = _read_page(tiff.pages[numbers[index // planes]], tiff.filehandle.size)
            if wants_stored:
                pixels = ~pixels
            yield pixels[..., index % planes] if is_stack else pixels

    def facts(index: int) -> FrameFacts:
        time = imagej.page_time(description, index)
        return FrameFacts.calibrated(time, unit=unit) if unit else FrameFacts(time)

    return Decoded(
        len(numbers) * planes,
        read,
        orientation if orientation in range(1, 9) else 1,
        _palette_colours(first),
        calibrate,
        radiometric=bool(unit),
        lossy=first.compression == COMPRESSION.JPEG,
        is_cut_short=len(numbers) > 1
        and not _is_page_complete(tiff.pages[numbers[-1]], tiff.filehandle.size),
        facts=facts,
    )


def _is_colour(page: Any, file_size: int) -> bool:
    from thermoseg.sources.formats.colour import is_one_picture

    return bool(page.bitspersample <= 8 and is_one_picture(_read_page(page, file_size)))


def _is_page_complete(page: Any, file_size: int) -> bool:
    strips = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    return bool(strips) and all(size and offset + size <= file_size for offset, size in strips)


def _frame_pages(tiff: TiffFile) -> Sequence[int]:
    """Return the numbers of the pages that are frames, and not thumbnails, previews or masks."""
    count = len(tiff.pages)
    if count:
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if not count or any(tiff.filehandle.read(tiff.tiff.offsetsize)):
        raise UnreadableError(f"the file is truncated or damaged after {count} pages")
    if count == 1:
        is_imagej_stack = (tiff.imagej_metadata or {}).get("images", 1) > 1
        if is_imagej_stack or '"truncated": true' in tiff.pages.first.description:
            raise UnreadableError("a stack stored as one page; save it as BigTIFF or an image sequence")
        return [0]
    probes: list[Any] = [tiff.pages[number] for number in {0, 1, count - 1}]
    if len({(page.shape, page.dtype, page.is_reduced) for page in probes}) == 1:
        return range(count)  # a long stack is not parsed page by page
    pages: dict[int, Any] = dict(enumerate(tiff.pages))
    pages = {n: page for n, page in pages.items() if not (page.is_reduced or page.is_mask)} or pages
    pages = {n: page for n, page in pages.items() if page.bitspersample > 8} or pages  # the rest show these
    sides = {n: max(page.imagelength, page.imagewidth) for n, page in pages.items()}
    largest = max(sides.values())
    return [n for n, side in sides.items() if side > min(_THUMBNAIL_SIDE, largest // 2)]


def _has_inverting_table(page: Any) -> bool:
    """Whether a page has ImageJ's inverting look-up table, which ImageJ saves as 'white is zero'."""
    return bool(page.is_imagej and page.photometric == PHOTOMETRIC.MINISWHITE and page.bitspersample == 8)


def _palette_colours(page: Any) -> Pixels | None:
    """Return the RGB colour of each stored value, or None if the page has no table of colours.

    A page has one if it is indexed, or if it has ImageJ's inverting look-up table.
    """
    if _has_inverting_table(page):
        return np.repeat(np.arange(255, -1, -1, dtype=np.uint8)[:, None], 3, axis=1)
    if page.photometric != PHOTOMETRIC.PALETTE or page.bitspersample > 8:
        return None
    colours: Pixels = page.colormap.T
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)


def _read_page(page: Any, file_size: int) -> Pixels:
    """Return a page's pixels, with channels last and with white as the highest value."""
    check_size(page.imagelength, page.imagewidth)
    readable = (
        "MINISBLACK",
        "MINISWHITE",
        "RGB",
        "PALETTE",
        "YCBCR" if page.compression == COMPRESSION.JPEG else "",
    )
    if page.imagedepth > 1 or page.samplesperpixel > 4 or PHOTOMETRIC(page.photometric).name not in readable:
        raise UnreadableError(f"a page of shape {page.shape} that is neither grey nor RGB")
    if not _is_page_complete(page, file_size):
        raise UnreadableError("the file is truncated")
    pixels: Pixels = page.asarray(maxworkers=1)
    if page.axes.startswith("S"):
        pixels = np.moveaxis(pixels, 0, -1)
    if pixels.dtype == bool:
        pixels = pixels.astype(np.uint8)
        if page.is_shaped:  # tifffile marks every boolean array as white-is-zero
            return pixels
    if page.tags.valueof("PhotometricInterpretation") == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind == "u":
        pixels = (2 ** int(page.bitspersample) - 1) - pixels
    return pixels
