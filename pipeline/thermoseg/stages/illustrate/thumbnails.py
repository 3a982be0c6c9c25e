"""Draw the thumbnails of the report. The workers run this code."""

from base64 import b64encode
from functools import cache
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from thermoseg.job.options import REFERENCE
from thermoseg.recognition.options import CropKind
from thermoseg.segmentation.method import Frame, Mask
from thermoseg.stages.evaluate.face_crops import face_crops
from thermoseg.stages.illustrate.face_drawing import close_up
from thermoseg.stages.view import FramePlace, View
from thermoseg.store.groups import Store
from thermoseg.store.tables import rows_of

VERSION = "3"  # change it whenever a thumbnail or an interval may come out differently
# How a sheet shows masks: each with its "errors" against the first mask, or against the majority of "votes",
# or as "outlines". Instead of masks, a sheet may show the face's "regions", or one kind of crop.
ThumbnailStyle = Literal["errors", "votes", "outlines", "regions"] | CropKind
EXTRA, MISSED, OUTLINE = (255, 140, 26), (41, 160, 255), (230, 159, 0)  # colours, as red, green and blue
TILE = 200  # pixels on the longer side


def draw_sheet(
    store: Store,
    group: str,
    shards: View,
    places: list[FramePlace],
    masks: list[str],
    style: ThumbnailStyle,
) -> None:
    """Draw one sheet, and store it as `group`.

    `places` says where the frames are in the view `shards`, and `masks` names the methods or the reference.
    The group's array `tiles` has a row of thumbnails for each frame, as data URLs. Its attributes are the
    thumbnails' usual `aspect` (height over width), and the `scores` that the captions need.
    """
    view = shards.rows(places)
    picks = view.picks(np.arange(len(places)), masks)
    if style in ("errors", "votes", "outlines"):
        frames = picks.load(store, hide_void=style == "errors")
        rows = [_draw_row(frame, list(found.values()), style) for frame, found in frames]
    elif style == "regions":
        rows = [[close_up(frame, TILE)] for frame, _ in picks.load(store)]
    else:
        crops = face_crops(view, np.arange(len(places)), masks[0] if masks else None, style)
        rows = [[_shrink(cut) if cut.size else np.zeros((1, 1), np.uint8)] for cut in crops]
    aspect = float(np.median([row[0].shape[0] / row[0].shape[1] for row in rows]))
    tiles = np.array([[as_data_url(tile) for tile in row] for row in rows], object)
    scores = [None if name == REFERENCE else _caption_scores(view, name) for name in masks]
    store.write(group, {"tiles": tiles}, {"aspect": aspect, "scores": scores})


def _caption_scores(view: View, method: str) -> list[dict[str, Any]]:
    """Return a dict for each frame, with a method's `e1` and `confidence`. NaN values are left out.

    `absent` says that the frame has no mask, and `missing` that another program gave no file for it.
    """
    table = view.scores(method)
    rows = rows_of(table[["e1", "confidence", "missing"]].assign(absent=table["result"] == ""))
    return [{name: value for name, value in row.items() if value == value} for row in rows]  # JSON has no NaN


def as_data_url(picture: NDArray[Any]) -> str:
    """Return a grey or RGB picture as a JPEG in a data URL."""
    pixels = picture if picture.ndim == 2 else picture[..., ::-1]
    _, content = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 88])
    return "data:image/jpeg;base64," + b64encode(content.tobytes()).decode()


def colour_errors(frame: Frame, mask: Mask, reference: Mask) -> NDArray[Any]:
    """Return an RGB picture of a grey frame in which a mask's errors against a reference are coloured.

    Pixels in the mask alone are `EXTRA`, pixels in the reference alone are `MISSED`, and pixels in neither
    are dim.
    """
    case = mask.view(np.uint8) + 2 * reference.view(np.uint8)
    return _error_colours().take(case * np.uint16(256) + frame, axis=0)


@cache
def _error_colours() -> NDArray[np.uint8]:
    """Return the RGB colours for `colour_errors`: four sets of 256 rows, with a row for each grey level.

    The sets are for pixels in neither mask, in the mask alone, in the reference alone, and in both.
    """
    light = np.arange(256)[:, None] / 255
    shades = [
        light * (110, 110, 110),
        (0.55 + 0.45 * light) * EXTRA,
        (0.55 + 0.45 * light) * MISSED,
        40 + light * (215, 215, 215),
    ]
    return np.concatenate(shades).astype(np.uint8)


def draw_outline(picture: NDArray[Any], mask: Mask) -> NDArray[Any]:
    """Draw a mask's outline on an RGB picture, in place, and return the picture."""
    outlines, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    return np.asarray(cv2.drawContours(picture, outlines, -1, OUTLINE, 1 + min(mask.shape) // 200))


def _draw_row(frame: Frame, masks: list[Mask], style: ThumbnailStyle) -> list[NDArray[Any]]:
    """Return the thumbnails of one frame: the frame in false colour, and then one for each mask.

    With "errors", each mask is coloured where it differs from the first mask. With "votes", it is coloured
    where it differs from the majority of the masks. With "outlines", its outline is drawn.
    """
    scored = ~np.ma.getmaskarray(masks[0]) if masks else True  # what lies in the void is no error
    masks = [np.asarray(mask) & scored for mask in masks]
    grey, masks = _shrink(frame), [_shrink(mask * np.uint8(255)) > 127 for mask in masks]
    heat = cv2.applyColorMap(grey, cv2.COLORMAP_INFERNO)[..., ::-1]
    if style == "outlines":
        return [heat, *(draw_outline(colour_errors(grey, mask, mask), mask) for mask in masks)]
    voters = sum(mask.any() for mask in masks)  # so that an absent mask has no say
    truth = masks[0] if style == "errors" else 2 * np.sum(masks, axis=0) > voters
    return [heat, *(colour_errors(grey, mask, truth) for mask in masks)]


def _shrink(picture: NDArray[Any]) -> NDArray[Any]:
    scale = min(1, TILE / max(picture.shape))
    size = [max(1, round(side * scale)) for side in picture.shape[::-1]]
    return np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA))
