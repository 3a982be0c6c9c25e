"""Reference masks, as annotation tools and other programs save them."""

from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from thermoseg.errors import UnreadableError, UsageError
from thermoseg.sources.formats.base import Pixels, decoding
from thermoseg.sources.formats.detect import decode
from thermoseg.sources.geometry import cropped, upright
from thermoseg.sources.labels import face_and_void
from thermoseg.sources.options import Crop, MaskReading, Reading


def read_mask(
    file: BinaryIO,
    name: str,
    options: MaskReading,
    reading: Reading,
    shape: tuple[int, int],
    orientation: int,
) -> NDArray[np.bool_]:
    """The face in a frame of this `shape` (after rotation and crop) and EXIF `orientation`.

    If it has void pixels, it is a masked array that hides them, with False beneath.
    An UnreadableError gives the cause alone. A UsageError asks for a setting, and begins with `name`.
    """
    with decoding():
        decoded = decode(file, name)
        if decoded.count > 1:
            raise UnreadableError(f"holds {decoded.count} pictures, but a mask must be one")
        pixels = next(decoded.read([0]))
        if decoded.orientation != 1:
            turns = [decoded.orientation]
        else:
            turns = {None: [1, orientation], "upright": [1], "stored": [orientation]}[options.masks_drawn_on]
        turns = _fitting_turns(pixels, turns, reading.crop, shape)
        try:
            face, void = face_and_void(
                pixels, decoded.colours, decoded.lossy, options.face_labels, options.void_labels
            )
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None

    def placed(picture: Pixels, turn: int) -> Pixels:
        view = upright(picture, turn)
        return np.ascontiguousarray(view if view.shape == tuple(shape) else cropped(view, reading.crop))

    masks = [placed(face, turn) for turn in turns]
    if len(masks) > 1 and not np.array_equal(masks[0], masks[1]):
        raise UnreadableError(
            f"its frame has EXIF orientation {orientation}, and the mask fits it either way; "
            'set masks_drawn_on = "upright" or "stored"'
        )
    void = placed(void, turns[0])
    return np.ma.MaskedArray(masks[0], void) if void.any() else masks[0]


def _fitting_turns(pixels: Pixels, turns: list[int], crop: Crop | None, shape: tuple[int, int]) -> list[int]:
    """The orientations that give the mask the frame's size, before or after its crop."""
    height, width = shape
    whole = (height + crop.top + crop.bottom, width + crop.left + crop.right) if crop else (height, width)
    fitting = [turn for turn in set(turns) if upright(pixels, turn).shape[:2] in (whole, (height, width))]
    if not fitting:
        mask_height, mask_width = upright(pixels, turns[0]).shape[:2]
        after = f" ({width}x{height} after crop)" if whole != (height, width) else ""
        raise UnreadableError(
            f"the mask is {mask_width}x{mask_height}, but its frame is {whole[1]}x{whole[0]}{after}"
        )
    return fitting
