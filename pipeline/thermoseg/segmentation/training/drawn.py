"""Endless examples from phantoms."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np
from numpy.random import Generator

from thermoseg.phantoms.camera import Scene, TrueFace
from thermoseg.phantoms.scenes import Studio
from thermoseg.phantoms.sensor import any_camera
from thermoseg.phantoms.surfaces import log_uniform, mottle
from thermoseg.segmentation.pretrained.views import CLOSE_UP, FACE_WIDTH, Picture, Window, sample, standardise
from thermoseg.segmentation.training.lessons import CloseUp, Sheet, sheet_of

FINDER_VIEW = (96, 128)
PORTRAIT = (168, 156)  # a close-up, with room to turn and shift it
SHOWINGS = 12  # of each scene, in another crop and through another camera: drawing costs more than learning
KEPT = 2500  # scenes to choose from
LEAST_SEEN = 0.08  # of a face's width squared, for it to count as one; all of it is about 1


def close_ups(rng: Generator, hard: bool = False) -> Iterator[CloseUp]:
    studio = Studio(rng, sittings=4, hard=hard)
    portraits = _revisited(rng, lambda: studio.portrait(PORTRAIT, 1.08 * FACE_WIDTH))
    scenes = _revisited(rng, lambda: studio.scene((160, 192), 14))
    while True:
        yield _close_up(rng, next(portraits)) if rng.random() < 0.87 else _no_face(rng, next(scenes))


def sheets(rng: Generator) -> Iterator[Sheet]:
    studio = Studio(rng, sittings=16)
    for scene in _revisited(rng, lambda: studio.scene((176, 234), 12)):
        yield _sheet(rng, scene)


def stray_window(rng: Generator, true: Window, amount: float) -> tuple[Picture, Picture]:
    """A close-up that is off and a little distorted: its map to the frame, and the step back to `true`."""
    window = true.moved(amount * rng.standard_normal(4))
    mirrored = rng.random() < 0.5
    step = window.step_to(true) * ((-1, 1, 1, -1) if mirrored else 1)
    to_frame, middle = window.to_frame(mirrored=mirrored), (np.array(CLOSE_UP[::-1]) - 1) / 2
    linear = to_frame[:, :2] @ (np.eye(2) + rng.normal(0, [[0.04, 0.02], [0.02, 0.02]]))
    return np.column_stack([linear, (window.x, window.y) - linear @ middle]), step


def blotched(rng: Generator, heat: Picture) -> Picture:
    """Warmer and colder patches that follow no outline, so that a network learns to trust shapes."""
    patches = np.tanh(1.5 * mottle(rng, heat.shape, rng.integers(3, 22, 2)))
    return np.asarray(heat * (1 + 0.12 * rng.random() ** 2 * patches), np.float32)


def _revisited(rng: Generator, draw: Callable[[], Scene]) -> Iterator[Scene]:
    kept: list[Scene] = []
    while True:
        kept = [*kept[1 - KEPT :], draw()]
        yield kept[-1]
        yield from (kept[at] for at in rng.integers(len(kept), size=min(SHOWINGS - 1, len(kept) // 25)))


def _window(face: TrueFace) -> Window:
    return Window(face.x, face.y, face.width / FACE_WIDTH, face.angle)


def _is_clear(face: TrueFace) -> bool:
    return face.facing > -0.15 and face.area > LEAST_SEEN * face.width**2


def _is_absent(face: TrueFace) -> bool:
    return face.facing < -0.5 or face.area < 0.01 * face.width**2


def _close_up(rng: Generator, scene: Scene) -> CloseUp:
    number = int(np.argmin([abs(face.x - PORTRAIT[1] / 2) for face in scene.faces]))
    face, size = scene.faces[number], CLOSE_UP[::-1]
    to_scene, step = stray_window(rng, _window(face), rng.choice([0.3, 0.8, 1.3], p=[0.6, 0.3, 0.1]))
    picture = any_camera(rng, blotched(rng, sample(scene.heat, to_scene, size)), coarsest=4)
    if rng.random() < 0.015:  # black-hot
        return _nothing(~picture)
    if _is_absent(face):
        return _nothing(picture)

    own = scene.owner == number + 1
    share = sample(own.astype(np.float32), to_scene, size)
    regions = cv2.warpAffine(
        scene.region * own, to_scene, size, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    )
    points = cv2.transform(face.points[None], cv2.invertAffineTransform(to_scene))[0]
    order = [0, 2, 1] if np.linalg.det(to_scene[:, :2]) < 0 else [0, 1, 2]  # a mirror swaps the eyes
    picture, counted = _cut_by_the_frame(rng, picture)
    is_face = 1.0 if _is_clear(face) and (share * counted).sum() > LEAST_SEEN * FACE_WIDTH**2 else np.nan
    chances = np.array([is_face, *np.array(face.visible)[order]])
    return CloseUp(standardise(picture), share, counted, regions, points[order], chances, step)


def _cut_by_the_frame(rng: Generator, picture: Picture) -> tuple[Picture, Picture]:
    """Now and then the frame ends within a close-up. Also gives 1 for each pixel that is in the frame."""
    odds = (0.05, 0.14, 0.04, 0.04) if rng.random() < 0.95 else (0.8,) * 4
    cuts = (rng.random(4) < odds) * rng.uniform(0, 0.42, 4) * np.repeat(CLOSE_UP, 2)
    top, bottom, left, right = cuts.astype(int).tolist()
    inside = np.s_[top : CLOSE_UP[0] - bottom, left : CLOSE_UP[1] - right]
    counted = np.zeros(CLOSE_UP, np.float32)
    counted[inside] = 1
    if bottom and rng.random() < 0.2:  # some cameras leave rubbish in the last row
        picture[-bottom - 1] = np.clip(
            rng.normal(120, 60) + 60 * mottle(rng, picture.shape, (1, 12))[0], 0, 255
        )
    return cv2.copyMakeBorder(picture[inside], top, bottom, left, right, cv2.BORDER_REPLICATE), counted


def _no_face(rng: Generator, scene: Scene) -> CloseUp:
    """Something that stands out and is no face: a hand, a torso, a lamp, or only a part of a face."""
    warm = scene.heat > rng.uniform(0.55, 0.95) * min(scene.heat.max(), 230)
    _, _, boxes, centres = cv2.connectedComponentsWithStats(warm.view(np.uint8))
    blobs = [
        (*centre, max(box[2:4])) for box, centre in zip(boxes[1:], centres[1:], strict=True) if box[4] > 20
    ]
    for attempt in range(20):
        if blobs and attempt < 4 and rng.random() < 0.6:
            x, y, size = blobs[rng.integers(len(blobs))]
            scale = max(size / FACE_WIDTH * log_uniform(rng, 0.6, 1.8), 0.15)
        else:
            (y, x), scale = rng.uniform(0, scene.heat.shape), log_uniform(rng, 0.22, 3)
        window = Window(x, y, scale, rng.normal(0, 0.3))
        if not any(_overlaps(window, _window(face)) for face in scene.faces if not _is_absent(face)):
            view = sample(scene.heat, window.to_frame(), CLOSE_UP[::-1])
            return _nothing(_cut_by_the_frame(rng, any_camera(rng, view, coarsest=3))[0])
    return _nothing(np.zeros(CLOSE_UP, np.uint8))


def _overlaps(window: Window, face: Window) -> bool:
    near = np.hypot(window.x - face.x, window.y - face.y) < 0.7 * FACE_WIDTH * max(window.scale, face.scale)
    return bool(near and 0.45 < window.scale / face.scale < 2.5)


def _nothing(picture: Picture) -> CloseUp:
    empty = np.zeros(CLOSE_UP, np.float32)
    return CloseUp(standardise(picture), empty, empty, chances=np.array([0, np.nan, np.nan, np.nan]))


def _sheet(rng: Generator, scene: Scene) -> Sheet:
    rows, columns = (np.array(scene.heat.shape) * rng.uniform(0.7, 1) * rng.uniform(0.93, 1, 2)).astype(int)
    top, left = rng.integers(0, np.subtract(scene.heat.shape, (rows, columns)) + 1)
    part = np.s_[top : top + rows, left : left + columns]
    picture = any_camera(rng, blotched(rng, scene.heat[part]), coarsest=2)
    if rng.random() < 0.02:  # black-hot
        return shrunk_sheet(rng, ~picture, [], [])
    areas = np.bincount(scene.owner[part].ravel(), minlength=len(scene.faces) + 1)[1:]
    faces = [
        face._replace(x=face.x - left, y=face.y - top, area=area)
        for face, area in zip(scene.faces, areas, strict=True)
    ]
    clear = [_window(face) for face in faces if _is_clear(face)]
    doubtful = [_window(face) for face in faces if not _is_clear(face) and not _is_absent(face)]
    return shrunk_sheet(rng, picture, clear, doubtful)


def shrunk_sheet(rng: Generator, picture: Picture, faces: list[Window], doubtful: list[Window]) -> Sheet:
    """`sheet_of` a picture of about the proportions of `FINDER_VIEW`, mirrored half of the time."""
    down, across = np.divide(FINDER_VIEW, picture.shape)
    flip = -1 if rng.random() < 0.5 else 1

    def moved(face: Window) -> Window:
        x, y = (face.x + 0.5) * across - 0.5, (face.y + 0.5) * down - 0.5
        x = x if flip > 0 else FINDER_VIEW[1] - 1 - x
        return Window(x, y, face.scale * np.sqrt(down * across), flip * face.angle)

    view = cv2.resize(picture, FINDER_VIEW[::-1], interpolation=cv2.INTER_AREA)[:, ::flip]
    return sheet_of(np.ascontiguousarray(view), list(map(moved, faces)), list(map(moved, doubtful)))
