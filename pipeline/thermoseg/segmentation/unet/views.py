"""The two views of a frame that the networks see, the same in training and in use."""

from typing import Any, NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

Picture = NDArray[Any]
Shape = tuple[int, int]

THUMBNAIL: Shape = (64, 80)
CLOSE_UP: Shape = (112, 96)
MARGIN = 1.28  # a close-up is this much larger than the face's bounding box


class Window(NamedTuple):
    """Where a view lies in a frame."""

    x: float  # of its centre
    y: float
    scale: float  # frame pixels to a pixel of the view

    @classmethod
    def around(cls, left: float, top: float, width: float, height: float) -> Self:
        """The close-up of a face with this bounding box."""
        scale = MARGIN * max(height / CLOSE_UP[0], width / CLOSE_UP[1])
        return cls(left + (width - 1) / 2, top + (height - 1) / 2, scale)

    def to_frame(self, shape: Shape, zoom: float = 1.0) -> Picture:
        """The affine map from the pixels of a view of `shape`, magnified by `zoom`, to the frame's."""
        step = self.scale / zoom
        left, top = self.x - step * (shape[1] * zoom - 1) / 2, self.y - step * (shape[0] * zoom - 1) / 2
        return np.array([[step, 0, left], [0, step, top]])

    def cut(self, picture: Picture, shape: Shape, zoom: int = 2) -> Picture:
        """The view, at twice its size unless told. Past the frame's edge, the edge is repeated."""
        return cv2.warpAffine(
            picture,
            self.to_frame(shape, zoom),
            (zoom * shape[1], zoom * shape[0]),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )


def halve(picture: Picture) -> Picture:
    return cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def standardise(view: Picture) -> Picture:
    """Remove the camera's gain and offset, without blowing an empty room's noise up into shapes."""
    mean, deviation = (value.item() for value in cv2.meanStdDev(view))
    return (view.astype(np.float32) - np.float32(mean)) / np.float32(deviation + 4)
