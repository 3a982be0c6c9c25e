"""PNG, BMP, PGM, GIF and WebP, through Pillow."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from thermoseg.errors import UnreadableError
from thermoseg.sources.formats.base import (
    MAX_PIXELS,
    Decoded,
    FrameShape,
    Pixels,
    check_size,
    exif_orientation,
)


def decode(file: BinaryIO, frame_shape: FrameShape | None) -> Decoded:
    """Open a picture as one frame, or an animation as several."""
    try:
        image = Image.open(file, formats=("PNG", "BMP", "PPM", "GIF", "WEBP"))
    except UnidentifiedImageError:
        raise UnreadableError("not a picture in any supported format, or its header is damaged") from None
    except Image.DecompressionBombError:
        raise UnreadableError(f"its size is above the limit of {MAX_PIXELS:,} pixels a frame") from None
    check_size(image.height, image.width)
    count = getattr(image, "n_frames", 1)
    if count > 1:
        is_cut_short = image.format == "GIF" and not _has_gif_trailer(file)
        return Decoded(count, lambda indices: _read_animation(image, indices), is_cut_short=is_cut_short)
    pixels = _read_pixels(image, file)
    colours = _palette_colours(image) if image.mode == "P" else None
    orientation = exif_orientation(image.info.get("exif", b""))
    return Decoded(1, lambda _: iter([pixels]), orientation, colours, lossy=image.format == "WEBP")


def _has_gif_trailer(file: BinaryIO) -> bool:
    """Whether a GIF has its closing bytes. Pillow does not say if a file stops before its end."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - 64))  # some programs pad the file
    return b"\0;" in file.read()


def _read_animation(image: Image.Image, indices: Sequence[int]) -> Iterator[Pixels]:
    for index in indices:
        image.seek(index)
        yield np.asarray(image.convert("RGB") if image.mode == "P" else image)


def _palette_colours(image: Image.Image) -> Pixels:
    """Return an indexed picture's palette as 256 rows of RGBA."""
    image.apply_transparency()
    known = np.array(image.getpalette("RGBA"), np.uint8).reshape(-1, 4)
    return np.pad(known, ((0, 256 - len(known)), (0, 0)), mode="edge")


def _read_pixels(image: ImageFile.ImageFile, file: BinaryIO) -> Pixels:
    """Return the file's own values, even where Pillow would cut them to 8 bits or stretch them."""
    codec, _, offset, layout = image.tile[0] if image.tile else ("", None, 0, None)
    if layout in ("RGB;16B", "RGBA;16B", "LA;16B"):
        from imagecodecs import png_decode

        file.seek(0)
        return png_decode(file.read())
    if image.format == "PPM" and image.mode in ("L", "I", "RGB"):
        return _read_netpbm(image, file, codec, offset, layout)
    return np.asarray(image.convert("L") if image.mode == "1" else image)


def _read_netpbm(image: Image.Image, file: BinaryIO, codec: str, offset: int, layout: Any) -> Pixels:
    """Return the values of a PGM or PPM file as they are stored, where Pillow would stretch them.

    The last three arguments are from Pillow's `image.tile`: the decoder's name, the byte at which the pixels
    start, and the decoder's arguments, which end in the file's value for white.
    """
    white = layout[-1] if codec != "raw" else 65535 if image.mode == "I" else 255
    dtype = np.dtype(">u2" if white > 255 else "u1")
    shape = (image.height, image.width, 3) if image.mode == "RGB" else (image.height, image.width)
    count = int(np.prod(shape))
    file.seek(offset)
    if codec == "ppm_plain":
        values = np.array(file.read().split()[:count], dtype)
    else:
        values = np.frombuffer(data := file.read(count * dtype.itemsize), dtype, len(data) // dtype.itemsize)
    if len(values) < count:
        raise UnreadableError("the file is truncated")
    return values.reshape(shape)
