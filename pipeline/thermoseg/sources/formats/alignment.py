"""Turn the temperatures that a JPEG embeds, so that they stand the same way as the JPEG's picture."""

import cv2
import numpy as np

from thermoseg.errors import UnreadableError
from thermoseg.sources.formats.base import Pixels

_COMPARED_SIDE = 48


def turned_to_match(values: Pixels, picture: Pixels | None) -> Pixels:
    """Return a JPEG's embedded `values` after the quarter turns that best match the JPEG's own RGB `picture`.

    Without a picture, the values stay as they are. If they need a turn and it is unclear which way, an
    UnreadableError is raised.
    """
    return values if picture is None else np.rot90(values, _quarter_turns(values, picture))


def _quarter_turns(values: Pixels, picture: Pixels) -> int:
    """Return how often to turn the values anticlockwise to match the picture.

    A viewer that turns a JPEG turns the picture alone, and does not record having done so.
    """
    elongation = (values.shape[0] - values.shape[1]) * (picture.shape[0] - picture.shape[1])
    turns = [0, 2] if elongation > 0 else [1, 3] if elongation < 0 else [0, 1, 2, 3]
    size = (_COMPARED_SIDE, _COMPARED_SIDE)
    small = cv2.resize(values.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    ranks = np.searchsorted(np.sort(small, axis=None), small)  # so that one hot spot does not decide
    colours = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
    misfits = {turn: _misfit(np.rot90(ranks, turn), colours) for turn in turns}
    best, second, *_ = sorted(turns, key=misfits.__getitem__)
    if misfits[best] < min(0.3, misfits[second] / 2):
        return best
    if 0 in turns:  # the picture may be a photograph, or a part of the scene
        return 0
    raise UnreadableError(
        "its picture was turned, as in a viewer, and its temperatures were not, and it is unclear "
        "which way; use the camera's original file"
    )


def _misfit(ranks: Pixels, colours: Pixels) -> float:
    """Measure how badly a JPEG's colours match its temperatures, from 0 to 1, whatever the palette.

    `ranks` has each pixel's rank by temperature. The result is the share of the ranks' variance that is left
    among pixels of the same colour.
    """
    _, bins = np.unique((colours.reshape(-1, 3) >> 5) @ [64, 8, 1], return_inverse=True)
    means = np.bincount(bins, ranks.ravel()) / np.bincount(bins)
    return float(np.var(ranks.ravel() - means[bins]) / max(float(np.var(ranks)), 1))
