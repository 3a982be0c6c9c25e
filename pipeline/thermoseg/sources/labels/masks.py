"""Read one frame's reference mask, from a picture of a mask or from a label, and fit the mask to the frame.

Every label becomes a mask in `drawn_mask`, whether its file lay beside the frame or `stages/labels` matched
it to the frame.
"""

from collections.abc import Mapping
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from thermoseg.errors import NoLabelError, UnreadableError, UsageError
from thermoseg.sources.formats.base import FrameShape, Pixels, errors_as_unreadable
from thermoseg.sources.formats.detect import decode
from thermoseg.sources.geometry import cropped, upright
from thermoseg.sources.labels.drafts import draft_tag
from thermoseg.sources.labels.labelme import Labelme
from thermoseg.sources.labels.pixel_classes import face_and_void
from thermoseg.sources.labels.reading import Drawing, draw_face_and_void, read_drawings, why_unused
from thermoseg.sources.names import suffix
from thermoseg.sources.options import Crop, FrameReading, MaskReading

_NOT_TURNED = 1  # the EXIF orientation of a picture that is stored upright


class FrameGeometry(NamedTuple):
    """All that must be known of a frame to fit a mask to that frame."""

    shape: FrameShape  # after rotation and crop
    orientation: int = _NOT_TURNED  # EXIF's, from 1 to 8
    is_8_bit: bool = True  # labelme shows a deeper TIFF as it is stored, and not upright

    @classmethod
    def from_catalogue(cls, frame: Mapping[str, Any]) -> "FrameGeometry":
        return cls((frame["height"], frame["width"]), frame["orientation"], frame.get("dtype") == "uint8")


def read_mask(
    file: BinaryIO, name: str, options: MaskReading, reading: FrameReading, frame: FrameGeometry
) -> NDArray[np.bool_]:
    """Return where the face is in a frame, from the frame's mask file: a picture, an array or a JSON label.

    If some pixels are void, the result is a NumPy masked array in which those pixels are masked and False. A
    bad file raises an UnreadableError, whose text does not name the file. A mask that needs a setting such as
    `face_labels` raises a UsageError, whose text begins with the file's `name`.
    """
    if suffix(name) == "json":
        return drawn_mask(_only_drawing(file.read()), options, reading, frame)
    with errors_as_unreadable():
        decoded = decode(file, name)
        if decoded.count > 1:
            raise UnreadableError(f"holds {decoded.count} pictures, but a mask must be one")
        pixels = next(decoded.read([0]))
        if decoded.orientation != _NOT_TURNED:
            orientations = [decoded.orientation]
        else:
            orientations = _possible_orientations(options, frame)
        orientations = _fitting_orientations(pixels, orientations, reading.crop, frame.shape)
        try:
            face, void = face_and_void(
                pixels, decoded.colours, decoded.lossy, options.face_labels, options.void_labels
            )
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None
    return _fit_to_frame(face, void, orientations, reading.crop, frame.shape)


def drawn_mask(
    drawing: Drawing, options: MaskReading, reading: FrameReading, frame: FrameGeometry
) -> NDArray[np.bool_]:
    """Return where the face is in a frame, from the frame's outlines. Void pixels are as for `read_mask`."""
    is_draft = draft_tag(drawing) is not None  # a draft's picture was upright and cropped already
    drawn_on = frame.shape if is_draft else _uncropped_shape(frame.shape, reading.crop)
    face, void = draw_face_and_void(drawing, options.face_classes, drawn_on)
    if is_draft:
        orientations = [_NOT_TURNED]
    elif isinstance(drawing, Labelme):
        orientations = [_NOT_TURNED if drawing.was_shown_upright(frame.is_8_bit) else frame.orientation]
    else:
        orientations = _possible_orientations(options, frame)
    orientations = _fitting_orientations(face, orientations, reading.crop, frame.shape)
    return _fit_to_frame(face, void, orientations, reading.crop, frame.shape)


def _only_drawing(content: bytes) -> Drawing:
    """Return the one drawing in the JSON file of a single frame.

    Raises UnreadableError if the file outlines several pictures, and NoLabelError if its drawing does not
    count as a label, as with an uncorrected draft.
    """
    drawing, *others = read_drawings(content)
    if others:
        raise UnreadableError(f"outlines {len(others) + 1} pictures, but is named like one frame; rename it")
    if reason := why_unused(drawing):
        raise NoLabelError(reason)
    return drawing


def _possible_orientations(options: MaskReading, frame: FrameGeometry) -> list[int]:
    """Return the EXIF orientations by which a mask may have to be turned to fit its frame.

    A mask that was drawn on the upright frame needs no turn, and one drawn on the stored frame needs the
    frame's orientation. Both are possible unless the setting `masks_drawn_on` says which.
    """
    if options.masks_drawn_on is None:
        return [_NOT_TURNED, frame.orientation]
    return [_NOT_TURNED if options.masks_drawn_on == "upright" else frame.orientation]


def _uncropped_shape(shape: FrameShape, crop: Crop | None) -> FrameShape:
    height, width = shape
    return (height + crop.top + crop.bottom, width + crop.left + crop.right) if crop else (height, width)


def _fit_to_frame(
    face: Pixels, void: Pixels, orientations: list[int], crop: Crop | None, shape: FrameShape
) -> NDArray[np.bool_]:
    """Turn and crop `face` as its frame was, and return it as a masked array if `void` has any pixels.

    If there are two possible `orientations` and they give different masks, an UnreadableError is raised.
    """

    def fit(picture: Pixels, orientation: int) -> Pixels:
        view = upright(picture, orientation)
        return np.ascontiguousarray(view if view.shape == tuple(shape) else cropped(view, crop))

    masks = [fit(face, orientation) for orientation in orientations]
    if len(masks) > 1 and not np.array_equal(masks[0], masks[1]):
        raise UnreadableError(
            f"its frame has EXIF orientation {max(orientations)}, and the mask fits it either way; "
            'set masks_drawn_on = "upright" or "stored"'
        )
    void = fit(void, orientations[0])
    return np.ma.MaskedArray(masks[0], void) if void.any() else masks[0]


def _fitting_orientations(
    mask: Pixels, orientations: list[int], crop: Crop | None, shape: FrameShape
) -> list[int]:
    """Return those of the `orientations` that give a mask the frame's size, before or after the crop.

    If none does, an UnreadableError is raised.
    """
    height, width = shape
    whole = _uncropped_shape(shape, crop)
    fitting = [way for way in set(orientations) if upright(mask, way).shape[:2] in (whole, (height, width))]
    if not fitting:
        mask_height, mask_width = upright(mask, orientations[0]).shape[:2]
        after = f" ({width}x{height} after crop)" if whole != (height, width) else ""
        raise UnreadableError(
            f"the mask is {mask_width}x{mask_height}, but its frame is {whole[1]}x{whole[0]}{after}"
        )
    return fitting
