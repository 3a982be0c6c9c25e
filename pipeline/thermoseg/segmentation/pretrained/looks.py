"""What the outliner network says of one close-up, a small upright picture of a face cut from a frame."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from thermoseg.array_types import Bytes
from thermoseg.segmentation.method import Frame
from thermoseg.segmentation.pretrained.sessions import predict
from thermoseg.segmentation.pretrained.views import (
    CLOSE_UP,
    Facts,
    Framing,
    Picture,
    sample,
    standardise_close_up,
)

# A mirror swaps the eye corners and the ways of turning, and reverses all that runs across.
_MIRRORED_FACTS = np.array([0, 1, 3, 2, 4, 5, 6, 7, 8, 9, 12, 11, 10])
_MIRRORED_SIGNS = np.array([1, 1, 1, 1, -1, 1, 1, -1, -1, 1, 1, 1, 1], np.float32)


class Look(NamedTuple):
    """What the outliner network says of the face in one close-up, which `framing` cuts from a frame.

    `face` is a map of the face's mask. `points` has a map for the nose and for each of two eye corners.
    `places` has two maps, of x and y on the standard face. `facts` holds the numbers that `Facts` lists.
    The network is `Outliner`, in `segmentation/training/networks.py`.
    """

    framing: Framing
    face: Picture
    points: Sequence[Picture]
    places: Sequence[Picture]
    facts: Picture

    @classmethod
    def at(cls, frame: Frame, framing: Framing, outliner: Bytes, mirrored: bool = False) -> "Look":
        """Run the `outliner` network on the close-up that `framing` cuts from a frame.

        With `mirrored`, the network sees a mirror image, and so makes other errors. Its answer is mirrored
        back.
        """
        (face,), points, places, facts = predict(
            outliner, standardise_close_up(framing.cut(frame, mirrored=mirrored))
        )
        look = cls(framing, face, tuple(points), tuple(places), facts.ravel())
        return look.unmirrored() if mirrored else look

    def unmirrored(self) -> "Look":
        nose, right, left, x, y = (plane[:, ::-1] for plane in (*self.points, *self.places))
        facts = self.facts[_MIRRORED_FACTS] * _MIRRORED_SIGNS
        return Look(self.framing, cv2.flip(self.face, 1), (nose, left, right), (-x, y), facts)

    @property
    def odds(self) -> float:
        """The log-odds that an upright face lies in the middle of the close-up."""
        return float(self.facts[Facts.FACE])

    @property
    def better_framing(self) -> Framing:
        return self.framing.moved(self.facts[Facts.STEP])


def reframed(plane: Picture, old: Framing, new: Framing) -> Picture:
    """Resample `plane`, a map of the close-up at the framing `old`, to the close-up at the framing `new`.

    The map may have any resolution, and the result has the same.
    """
    zoom = len(plane) / CLOSE_UP[0]
    from_frame, to_frame = cv2.invertAffineTransform(old.to_frame(zoom=zoom)), new.to_frame(zoom=zoom)
    to_old: Picture = from_frame[:, :2] @ to_frame
    to_old[:, 2] += from_frame[:, 2]
    return sample(plane, to_old, (plane.shape[1], plane.shape[0]))
