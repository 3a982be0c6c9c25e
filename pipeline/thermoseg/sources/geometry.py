"""EXIF rotation and cropping, which frames and masks share."""

from thermoseg.errors import UnreadableError
from thermoseg.segmentation.method import SMALLEST_SIDE
from thermoseg.sources.formats.base import Pixels
from thermoseg.sources.options import Crop


def upright(pixels: Pixels, orientation: int) -> Pixels:
    """Return a picture turned and mirrored as an EXIF orientation, 1 to 8, says. No pixel is copied."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def cropped(pixels: Pixels, crop: Crop | None) -> Pixels:
    """Return a picture without the margins in `crop`, uncopied. Refuse a crop that leaves too little."""
    if crop is None:
        return pixels
    height, width = pixels.shape[:2]
    if min(height - crop.top - crop.bottom, width - crop.left - crop.right) < SMALLEST_SIDE:
        raise UnreadableError(f"crop leaves under {SMALLEST_SIDE} pixels a side of its {width}x{height}")
    return pixels[crop.top : height - crop.bottom, crop.left : width - crop.right]
