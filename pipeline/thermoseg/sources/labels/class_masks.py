"""Tell a picture of class labels, found among the frames, from a thermogram."""

import numpy as np

from thermoseg.sources.formats.base import Pixels

_MOST_CLASSES = 20  # face parsing has 19
_MOST_EDGES = 8  # in a row, on average; noise frays the bands of a thermogram in few colours


def is_class_mask(pixels: Pixels) -> bool:
    """Whether a picture looks like a mask of several classes, because it consists of a few flat areas.

    The areas may be colours, small class numbers, or greys on black. A plain black and white mask gives
    False, since it is refused elsewhere with a message of its own.
    """
    if pixels.dtype.kind not in "iu":
        return False
    pixels = np.atleast_3d(pixels)
    pixels = pixels[..., : 1 if pixels.shape[2] < 3 else 3]  # without alpha
    middle = pixels[len(pixels) // 2]
    if (middle[1:] != middle[:-1]).any(axis=1).sum() > 5 * _MOST_EDGES:  # one row settles it for most
        return False
    edges = (pixels[:, 1:] != pixels[:, :-1]).any(axis=2)
    if not 0 < edges.sum() <= _MOST_EDGES * len(pixels):
        return False
    classes = np.unique(np.concatenate([pixels[:, 0], pixels[:, 1:][edges]]), axis=0)
    if len(classes) > _MOST_CLASSES:
        return False
    are_colours = (classes != classes[:, :1]).any()
    are_numbers = len(classes) > 2 and classes[classes != 255].max(initial=0) < _MOST_CLASSES  # 255 is void
    is_black_and_white = classes[:, 0].tolist() in ([0, 1], [0, 255])  # which has a message of its own
    return bool(are_colours or are_numbers or (classes[0, 0] == 0 and not is_black_and_white))
