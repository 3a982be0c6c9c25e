"""What the examples of both networks share: scenes that are shown again and again, a little differently."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np
from numpy.random import Generator

from thermoseg.phantoms.camera import RenderedScene, TrueFace
from thermoseg.phantoms.surfaces import mottle
from thermoseg.segmentation.pretrained.views import FACE_WIDTH, Framing, Picture

SHOWINGS = 16  # of each scene, in another crop and through another camera: drawing costs more than learning
KEPT = 3000  # scenes to choose from
LEAST_SEEN = 0.18  # of a face's width squared, for it to count as one; all of it is about 1


def revisited(rng: Generator, draw: Callable[[], RenderedScene]) -> Iterator[RenderedScene]:
    """Yield scenes without end. Each new one from `draw` is followed by a random few of those so far."""
    kept: list[RenderedScene] = []
    while True:
        kept = [*kept[1 - KEPT :], draw()]
        yield kept[-1]
        yield from (kept[at] for at in rng.integers(len(kept), size=min(SHOWINGS - 1, len(kept) // 25)))


def framing_on(face: TrueFace) -> Framing:
    return Framing(face.x, face.y, face.width / FACE_WIDTH, face.angle)


def middle_face(scene: RenderedScene) -> int:
    """Return the index of the face that lies nearest to a scene's middle column: a portrait's sitter."""
    return int(np.argmin([abs(face.x - scene.heat.shape[1] / 2) for face in scene.faces]))


def is_clear(face: TrueFace) -> bool:
    return face.facing > -0.15 and face.area > LEAST_SEEN * face.width**2


def is_absent(face: TrueFace) -> bool:
    return face.facing < -0.5 or face.area < 0.01 * face.width**2


def blotched(rng: Generator, heat: Picture) -> Picture:
    """Return `heat` with warmer and colder patches that follow no outline.

    The patches teach a network to go by shapes, and not by levels of heat.
    """
    patches = np.tanh(1.5 * mottle(rng, heat.shape, rng.integers(3, 22, 2)))
    return np.asarray(heat * (1 + 0.12 * rng.random() ** 2 * patches), np.float32)


def cut_out(rng: Generator, picture: Picture, share: Picture) -> Picture:
    """Return the picture with all but the face blacked out, at times leaving a margin round the face.

    `share` is how much of each pixel is face, from 0 to 1.
    """
    kept: Picture = (share > 0.5).astype(np.uint8)
    if rng.random() < 0.6 and kept.any():
        skin_level = np.percentile(picture[kept > 0], 30)
        reach = 1 + int(np.sqrt(kept.sum()) * rng.uniform(0.02, 0.2))
        margin = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2)
        closed = cv2.morphologyEx(kept, cv2.MORPH_CLOSE, np.ones((15, 15), np.uint8))
        # As by a threshold, which keeps ears, scalp and some neck.
        kept = closed | cv2.dilate(closed, margin) & (picture > rng.uniform(0.2, 0.8) * skin_level)
    softened = cv2.GaussianBlur(kept.astype(np.float32), (0, 0), rng.uniform(0.3, 0.9))
    return np.asarray(picture * softened, np.uint8)


def restretched(rng: Generator, crop: Picture) -> Picture:
    """Return a crop unchanged or, half of the time, stretched to a grey scale of its own.

    On such a scale a cool cheek may be as black as a room.
    """
    if rng.random() < 0.5:
        return crop
    if rng.random() < 0.3:
        return cv2.equalizeHist(crop)
    low, high = np.percentile(crop[::2, ::2], (rng.uniform(0, 15), 99.5))
    return np.asarray(np.clip((crop - low) * (255 / max(high - low, 20)), 0, 255), np.uint8)


def tight_box(rng: Generator, share: Picture) -> tuple[slice, slice]:
    """Return the rows and columns of a box round the face, give or take a little, as people crop it.

    `share` is how much of each pixel is face, from 0 to 1.
    """
    left, top, width, height = cv2.boundingRect((share > 0.5).view(np.uint8))
    margins = (rng.uniform(-0.08, 0.14) + rng.normal(0, 0.03, 4)) * (height, height, width, width)
    above, below, before, after = margins.round().astype(int).tolist()
    return np.s_[max(top - above, 0) : top + height + below, max(left - before, 0) : left + width + after]
