"""Endless examples for the finder, the network that searches for faces. The phantoms lie any way up.

Each example is a mosaic: a picture laid out at several sizes, with the answers that the finder should give.
The finder must report a *clear* face, of which enough is in view. A *doubtful* face is mostly but not wholly
hidden or turned away, and the finder may report it or not.
"""

import cv2
import numpy as np
from numpy.random import Generator

from thermoseg.phantoms.camera import RenderedScene
from thermoseg.phantoms.scenes import Studio
from thermoseg.phantoms.screens import with_screen_marks
from thermoseg.phantoms.sensor import any_camera
from thermoseg.phantoms.surfaces import log_uniform
from thermoseg.segmentation.pretrained.views import FACE_WIDTH, Framing, Picture, Shape, pyramid, sample
from thermoseg.segmentation.training import showings
from thermoseg.segmentation.training.lessons import Mosaic, mosaic_of

FINDER_VIEW = (80, 112)
SCENE = (170, 170)  # square, so that it can be turned
PORTRAIT, PORTRAIT_WIDTH = (112, 112), 44.0
CROPS_SHARE = 0.14  # of the mosaics
_SLOT = 40  # the side of the square that each crop gets on a mosaic
_MOSAIC = pyramid(np.zeros(FINDER_VIEW, np.uint8))[0].shape


class Mosaics:
    """Deals out batches of `count` examples for the finder, drawn from phantoms."""

    def __init__(self, rng: Generator, count: int) -> None:
        self._rng = rng
        self._count = count
        studio = Studio(rng, sittings=16)
        self._scenes = showings.revisited(rng, lambda: studio.scene(SCENE, 11))
        self._portraits = showings.revisited(rng, lambda: _portrait_or_lookalike(rng, studio))

    def batch(self) -> list[Mosaic]:
        rng = self._rng
        return [
            self._crops() if rng.random() < CROPS_SHARE else _scene_mosaic(rng, next(self._scenes))
            for _ in range(self._count)
        ]

    def review(self, odds: Picture) -> None:
        """Do nothing. The finder's loss already stresses its mistakes, so no example is shown again."""

    def _crops(self) -> Mosaic:
        """Return one mosaic that holds several small crops, most of which a face fills."""
        whole = Mosaic(*map(np.zeros_like, mosaic_of(np.zeros(FINDER_VIEW, np.uint8), [], [])))
        for top in range(0, _MOSAIC[0], _SLOT):
            for left in range(0, _MOSAIC[1] - _SLOT + 1, _SLOT):
                part = _crop_mosaic(self._rng, next(self._portraits))
                for plane, content in zip(whole, part, strict=True):
                    cell = _MOSAIC[0] // plane.shape[-2]
                    content = content[..., : _SLOT // cell, : _SLOT // cell]
                    slot = plane[..., top // cell :, left // cell :]
                    slot[..., : content.shape[-2], : content.shape[-1]] = content
        return whole


def shrunk_mosaic(
    rng: Generator,
    picture: Picture,
    faces: list[Framing],
    doubtful: list[Framing],
    shape: Shape = FINDER_VIEW,
) -> Mosaic:
    """Resize a picture to `shape`, mirror it half of the time, and return it as an example for the finder.

    The picture should have about the proportions of `shape`. `faces` and `doubtful` give the faces' places in
    the original picture.
    """
    down, across = np.divide(shape, picture.shape)
    flip = -1 if rng.random() < 0.5 else 1

    def moved(face: Framing) -> Framing:
        x, y = (face.x + 0.5) * across - 0.5, (face.y + 0.5) * down - 0.5
        x = x if flip > 0 else shape[1] - 1 - x
        return Framing(x, y, face.scale * np.sqrt(down * across), flip * face.angle)

    view = cv2.resize(picture, shape[::-1], interpolation=cv2.INTER_AREA)[:, ::flip]
    return mosaic_of(np.ascontiguousarray(view), list(map(moved, faces)), list(map(moved, doubtful)))


def _portrait_or_lookalike(rng: Generator, studio: Studio) -> RenderedScene:
    draw = studio.portrait if rng.random() < 0.75 else studio.lookalike
    return draw(PORTRAIT, PORTRAIT_WIDTH)


def _any_angle(rng: Generator) -> float:
    """Return a random roll for the camera, in radians: none, some quarter turns, or any angle."""
    kind = rng.choice(["upright", "quarter", "any"], p=[0.38, 0.27, 0.35])
    if kind == "any":
        return rng.uniform(-np.pi, np.pi)
    return float(rng.integers(1, 4) * np.pi / 2) if kind == "quarter" else 0.0


def _viewed(
    scene: RenderedScene, view: Framing, shape: Shape
) -> tuple[Picture, Picture, list[Framing], list[Framing]]:
    """Cut the framing `view` out of a scene, as a picture of `shape`.

    Returns the picture's heat, its mask of facial skin, the framings on its clear faces, and those on its
    doubtful faces.
    """
    to_scene = view.to_frame(shape)
    to_view = cv2.invertAffineTransform(to_scene)
    owner = cv2.warpAffine(scene.owner, to_view, shape[::-1], flags=cv2.INTER_NEAREST)
    faces = []
    for number, face in enumerate(scene.faces, start=1):
        x, y = to_view @ (face.x, face.y, 1)
        width, area = face.width / view.scale, int(np.count_nonzero(owner == number))
        faces.append(face._replace(x=x, y=y, width=width, angle=face.angle - view.angle, area=area))
    clear = [face for face in faces if showings.is_clear(face)]
    doubtful = [face for face in faces if not showings.is_clear(face) and not showings.is_absent(face)]
    heat = sample(scene.heat, to_scene, shape[::-1])
    return heat, owner > 0, list(map(showings.framing_on, clear)), list(map(showings.framing_on, doubtful))


def _scene_mosaic(rng: Generator, scene: RenderedScene) -> Mosaic:
    rows, columns = (1.4 * np.array(FINDER_VIEW) * rng.uniform(0.93, 1.07, 2)).astype(int).tolist()
    scale = rng.uniform(0.9, 1.25)
    x, y = np.array(SCENE) / 2 + rng.uniform(-1, 1, 2) * (SCENE[0] - 0.9 * scale * columns) / 2
    heat, skin, clear, doubtful = _viewed(scene, Framing(x, y, scale, _any_angle(rng)), (rows, columns))
    picture = any_camera(rng, showings.blotched(rng, heat), coarsest=2)
    if rng.random() < 0.02:  # black-hot
        return shrunk_mosaic(rng, ~picture, [], [])
    if rng.random() < 0.1:
        aim = np.array(clear[0][:2] if clear else (columns / 2, rows / 2)) + rng.normal(0, 4, 2)
        picture = with_screen_marks(rng, picture, aim, log_uniform(rng, 8, 30))
    if clear and min(face.scale for face in clear) * FACE_WIDTH > 22 and rng.random() < 0.12:
        picture = showings.cut_out(rng, picture, skin)
    elif clear and rng.random() < 0.15:
        return shrunk_mosaic(rng, _alone(rng, picture, clear[0]), clear[:1], clear[1:] + doubtful)
    return shrunk_mosaic(rng, picture, clear, doubtful)


def _alone(rng: Generator, picture: Picture, face: Framing) -> Picture:
    """Return a copy of the picture in which all but a box round `face` is one cold level.

    That leaves a head and shoulders, as in a padded picture or before a cold sky.
    """
    reach = face.scale * FACE_WIDTH * rng.uniform(0.9, 1.9, 4) * (-1, 1, -1, 1)
    top, bottom, left, right = np.maximum(reach + np.repeat([face.y, face.x], 2), 0).astype(int).tolist()
    alone = np.full_like(picture, np.percentile(picture[::4, ::4], rng.uniform(0, 15)))
    alone[top:bottom, left:right] = picture[top:bottom, left:right]
    return alone


def _crop_mosaic(rng: Generator, scene: RenderedScene) -> Mosaic:
    middle = Framing(PORTRAIT[1] / 2, PORTRAIT[0] / 2, 1.0, _any_angle(rng) if rng.random() < 0.6 else 0.0)
    heat, skin, clear, doubtful = _viewed(scene, middle, (88, 88))
    picture = any_camera(rng, showings.blotched(rng, heat), coarsest=1.2)
    rows, columns = np.s_[14:74, 20:68]
    shorter_side = log_uniform(rng, 10, 19)  # as on the last level of a mosaic
    is_whole = clear and skin.sum() > 0.5 * PORTRAIT_WIDTH**2
    is_cut_out = is_whole and rng.random() < 0.5
    if is_cut_out:
        picture = showings.cut_out(rng, picture, skin)
    if is_whole and rng.random() < (0.3 if is_cut_out else 0.7):
        rows, columns = showings.tight_box(rng, skin)
    elif rng.random() < 0.75:  # with a margin
        top, left = rng.integers(0, 14, 2).tolist()
        rows, columns, shorter_side = slice(top, 88 - top), slice(left, 88 - left), log_uniform(rng, 15, 32)
    picture = picture[rows, columns] if is_cut_out else showings.restretched(rng, picture[rows, columns])
    clear, doubtful = (
        [face._replace(x=face.x - columns.start, y=face.y - rows.start) for face in faces]
        for faces in (clear, doubtful)
    )
    zoom = min(shorter_side / min(picture.shape), (_SLOT - 8) / max(picture.shape))
    widening = rng.uniform(0.95, 1.3) if rng.random() < 0.4 else 1  # crops are often resized to one shape
    shape = round(zoom * picture.shape[0] / widening**0.5), round(zoom * picture.shape[1] * widening**0.5)
    return shrunk_mosaic(rng, picture, clear, doubtful, shape)
