"""Endless examples from phantoms for the outliner, the network that masks one face.

Each is a close-up, a small picture that a framing cuts from a scene. It shows either an upright face or a
decoy. A decoy is what the network must not take for an upright face, such as a hand or a face upside down.
"""

from collections import deque
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from thermoseg.phantoms.camera import RenderedScene
from thermoseg.phantoms.scenes import Studio
from thermoseg.phantoms.screens import with_screen_marks
from thermoseg.phantoms.sensor import any_camera
from thermoseg.phantoms.surfaces import log_uniform, mottle
from thermoseg.segmentation.pretrained.views import (
    CLOSE_UP,
    FACE_WIDTH,
    PLACE_UNIT,
    POSE_UNIT,
    STEP_UNITS,
    Facts,
    Framing,
    Picture,
    sample,
    standardise_close_up,
)
from thermoseg.segmentation.training import showings
from thermoseg.segmentation.training.lessons import HALF_CLOSE_UP, CloseUp, Decoy, facts_of

PORTRAIT = (160, 148)  # a close-up, with room to turn and shift it
FOOLED_ODDS = -2.5  # a decoy that gets higher log-odds of a face is shown again
_SIZE = CLOSE_UP[::-1]


class _Sight(NamedTuple):
    """What a decoy shows: a scene's heat and a framing on it, before a camera's flaws are added."""

    heat: Picture
    framing: Framing
    quarters: int = 0  # by which a face in it is turned, clockwise
    black_hot: bool = False
    skin: Picture | None = None  # of a face that is turned
    roams: bool = False  # no face is near, so the framing may wander to wherever it fools the network most


class CloseUps:
    """Deals out batches, and shows again those decoys that have fooled the network."""

    def __init__(self, rng: Generator, faces: int, decoys: int) -> None:
        """Each batch has so many `faces`, and then so many `decoys`."""
        self._rng = rng
        self._faces = faces
        self._decoys = decoys
        studio = Studio(rng, sittings=4)
        portraits = showings.revisited(rng, lambda: studio.portrait(PORTRAIT, 1.08 * FACE_WIDTH))
        self._portraits = (scene for scene in portraits if _shows_its_sitter(scene))
        self._lookalikes = showings.revisited(rng, lambda: studio.lookalike(PORTRAIT, FACE_WIDTH))
        self._fooled_by: deque[_Sight] = deque(maxlen=200)
        self._last_sights: list[_Sight] = []

    def batch(self) -> list[CloseUp | Decoy]:
        rng = self._rng
        again = min(len(self._fooled_by) // 8, self._decoys // 2)
        self._last_sights = [self._fooled_by.popleft() for _ in range(again)]
        self._last_sights += [self._new_sight() for _ in range(self._decoys - again)]
        self._last_sights = [_shifted(rng, sight) for sight in self._last_sights]
        faces = [_close_up(rng, next(self._portraits)) for _ in range(self._faces)]
        return [*faces, *(_decoy(rng, sight) for sight in self._last_sights)]

    def review(self, odds: Picture) -> None:
        """Keep most of the last batch's decoys that fooled the network, to show them again later.

        `odds` has the network's log-odds of a face for each example of that batch.
        """
        for sight, own_odds in zip(self._last_sights, odds[self._faces :], strict=True):
            if own_odds > FOOLED_ODDS and self._rng.random() < 0.8:  # some cannot be told from a face at all
                self._fooled_by += [sight] * int(self._rng.choice([1, 2], p=[0.7, 0.3]))

    def _new_sight(self) -> _Sight:
        rng = self._rng
        kind = rng.choice(["lookalike", "anything", "turned", "black-hot"], p=[0.55, 0.18, 0.23, 0.04])
        if kind in ("turned", "black-hot"):
            scene = next(self._portraits)
            framing = showings.framing_on(scene.faces[showings.middle_face(scene)])
            if kind == "black-hot":
                return _Sight(scene.heat, framing, black_hot=True)
            quarters = int(rng.choice([1, 2, 3], p=[0.28, 0.44, 0.28]))
            framing = framing._replace(angle=framing.angle - quarters * np.pi / 2)
            return _Sight(scene.heat, framing, quarters, skin=scene.owner > 0)
        while True:
            scene = next(self._portraits if kind == "anything" and rng.random() < 0.4 else self._lookalikes)
            angle = rng.normal(0, 0.2) if rng.random() < 0.55 else rng.uniform(-np.pi, np.pi)
            framing = Framing(PORTRAIT[1] / 2, PORTRAIT[0] / 2, log_uniform(rng, 0.6, 1.3), angle)
            if kind == "anything":  # also an ear, a neck or a cheek
                y, x = rng.uniform(0.1, 0.9, 2) * PORTRAIT
                framing = Framing(x, y, log_uniform(rng, 0.25, 1.2), angle)
            faces = [showings.framing_on(face) for face in scene.faces if not showings.is_absent(face)]
            if not any(_overlaps(framing, face) for face in faces):
                return _Sight(scene.heat, framing, roams=not faces)


def stray_framing(
    rng: Generator, true: Framing, amount: float, widening: float = 1.0
) -> tuple[Picture, Picture]:
    """Move the framing `true` at random and distort it a little, as if a face had been framed badly.

    Returns the affine map from the new close-up's pixels to the frame's, and the step that leads back to
    `true`, in `STEP_UNITS`. Half of the close-ups are mirrored. `amount` is the typical error in those units,
    and `widening` stretches the close-up's content sideways.
    """
    astray = amount * rng.standard_normal(4)
    if amount > 1:  # the finder may be far out in the angle
        astray[3] = rng.uniform(-1, 1) * np.pi / 4 / STEP_UNITS[3]
    framing = true.moved(astray)
    mirrored = rng.random() < 0.5
    step = framing.step_to(true) * ((-1, 1, 1, -1) if mirrored else 1)
    to_frame, middle = framing.to_frame(mirrored=mirrored), (np.array(_SIZE) - 1) / 2
    linear = to_frame[:, :2] @ (np.diag([1 / widening, 1]) + rng.normal(0, [[0.04, 0.02], [0.02, 0.02]]))
    return np.column_stack([linear, (framing.x, framing.y) - linear @ middle]), step


def _shifted(rng: Generator, sight: _Sight) -> _Sight:
    return sight._replace(framing=sight.framing.moved(0.8 * rng.standard_normal(4))) if sight.roams else sight


def _shows_its_sitter(scene: RenderedScene) -> bool:
    return not showings.is_absent(scene.faces[showings.middle_face(scene)])


def _overlaps(framing: Framing, face: Framing) -> bool:
    near = np.hypot(framing.x - face.x, framing.y - face.y) < 0.7 * FACE_WIDTH * max(
        framing.scale, face.scale
    )
    return bool(near and 0.45 < framing.scale / face.scale < 2.5)


def _close_up(rng: Generator, scene: RenderedScene) -> CloseUp:
    number = showings.middle_face(scene)
    face = scene.faces[number]
    amount = rng.choice([0.3, 0.7, 1.2], p=[0.58, 0.3, 0.12])
    is_whole = face.area > 0.55 * face.width**2
    treatment = _draw_treatment(rng) if is_whole else "none"
    is_resized = treatment == "cropped" and rng.random() < 0.4  # crops are often resized to one shape
    widening = rng.uniform(0.95, 1.3) if is_resized else 1.0
    to_scene, step = stray_framing(rng, showings.framing_on(face), amount, widening)
    is_mirrored = np.linalg.det(to_scene[:, :2]) < 0
    side = -1 if is_mirrored else 1
    order = [0, 2, 1] if is_mirrored else [0, 1, 2]  # a mirror swaps the eyes

    own = (scene.owner == number + 1).astype(np.float32)
    share = sample(own, to_scene, _SIZE)
    # A small part of a face cannot be told from other things through a coarse camera.
    coarsest = 4.5 if is_whole else 2.5
    picture, counted = _photograph(rng, sample(scene.heat, to_scene, _SIZE), share, treatment, coarsest)
    half_to_scene = to_scene @ np.array([(2, 0, 0.5), (0, 2, 0.5), (0, 0, 1)])
    places = np.moveaxis(sample(scene.places, half_to_scene, HALF_CLOSE_UP[::-1]), -1, 0) / PLACE_UNIT
    places[0] *= side
    is_skin = sample(own, half_to_scene, HALF_CLOSE_UP[::-1]) * counted[::2, ::2] > 0.99
    points = cv2.transform(face.points[None], cv2.invertAffineTransform(to_scene))[0]

    is_clear = showings.is_clear(face) and (share * counted).sum() > showings.LEAST_SEEN * FACE_WIDTH**2
    facts = facts_of(1.0 if is_clear else np.nan)
    facts[Facts.SEEN] = np.array(face.visible)[order]
    facts[Facts.STEP] = step
    facts[Facts.POSE] = side * face.yaw / POSE_UNIT, face.pitch / POSE_UNIT
    places = np.where(is_skin, places, np.nan)
    return CloseUp(standardise_close_up(picture), facts, share, counted, places, points[order])


def _decoy(rng: Generator, sight: _Sight) -> Decoy:
    to_scene, _ = stray_framing(rng, sight.framing, 0.1 if sight.roams else 0.7)
    heat = sample(sight.heat, to_scene, _SIZE)
    if sight.roams and rng.random() < 0.25:  # most false faces are far away
        heat = cv2.GaussianBlur(heat, (0, 0), rng.uniform(1.2, 2.5))
    # Were only faces cropped and cut out, the network would learn to go by that.
    warm = np.zeros(CLOSE_UP, np.float32)
    middle = np.s_[12:-12, 14:-14]
    warm[middle] = heat[middle] >= np.median(heat[middle][::4, ::4])
    if sight.skin is not None:
        warm = sample(sight.skin.astype(np.float32), to_scene, _SIZE)
    # A face without its body is the hardest to tell from one that is upside down.
    treatment = (
        str(rng.choice(["cut out", "cropped"]))
        if sight.quarters and rng.random() < 0.25
        else _draw_treatment(rng)
    )
    picture, _ = _photograph(rng, heat, warm, treatment, coarsest=6)
    facts = facts_of(0.0)
    if sight.quarters:
        is_mirrored = np.linalg.det(to_scene[:, :2]) < 0
        facts[Facts.TURNED][(4 - sight.quarters if is_mirrored else sight.quarters) - 1] = 1
    return Decoy(standardise_close_up(~picture if sight.black_hot else picture), facts)


def _draw_treatment(rng: Generator) -> str:
    return str(rng.choice(["none", "cut out", "cropped"], p=[0.79, 0.07, 0.14]))


def _photograph(
    rng: Generator, heat: Picture, share: Picture, treatment: str, coarsest: float
) -> tuple[Picture, Picture]:
    """Return a close-up's `heat` as a random camera shows it, and a map that is 1 within the frame.

    `treatment` is what a user then did to the picture, such as "cut out" or "cropped". `share` is how much of
    each pixel is face, and `coarsest` is as for `any_camera`.
    """
    if rng.random() < 0.25:  # a good camera shows the small cues that the others drown
        picture = any_camera(rng, heat, coarsest=1.3, noisiest=1.5)
    else:
        picture = any_camera(rng, showings.blotched(rng, heat), coarsest if treatment == "none" else 2.5)
    if rng.random() < 0.07:
        aim = np.array(_SIZE) / 2 + rng.normal(0, 14, 2)
        picture = with_screen_marks(rng, picture, aim, log_uniform(rng, 10, 70))
    is_large = share.sum() > 0.3 * FACE_WIDTH**2
    if treatment == "cut out" and is_large:
        return showings.cut_out(rng, picture, share), np.ones(CLOSE_UP, np.float32)
    if treatment == "cropped" and is_large:
        box = showings.tight_box(rng, share)
        picture[box] = showings.restretched(rng, picture[box])
        return _framed(picture, box)
    cuts = (rng.random(4) < (0.05, 0.13, 0.04, 0.04)) * rng.uniform(0, 0.4, 4) * np.repeat(CLOSE_UP, 2)
    top, bottom, left, right = cuts.astype(int).tolist()
    if bottom and rng.random() < 0.2:  # some cameras leave rubbish in the last row
        rubbish = rng.normal(120, 60) + 60 * mottle(rng, (1, CLOSE_UP[1]), (1, 12))[0]
        picture[-bottom - 1] = np.clip(rubbish, 0, 255)
    picture, counted = _framed(picture, np.s_[top : CLOSE_UP[0] - bottom, left : CLOSE_UP[1] - right])
    if rng.random() < 0.15:  # a frame that was turned or padded goes on in one level
        picture[counted == 0] = rng.choice([0, picture.min()])
    return picture, counted


def _framed(picture: Picture, frame: tuple[slice, slice]) -> tuple[Picture, Picture]:
    """Return a close-up cut off at the rows and columns `frame`, and a map that is 1 inside them.

    Beyond them, the pixels at their edge are repeated.
    """
    counted = np.zeros(CLOSE_UP, np.float32)
    counted[frame] = 1
    inside, top, left = picture[frame], frame[0].start, frame[1].start
    bottom, right = CLOSE_UP[0] - top - inside.shape[0], CLOSE_UP[1] - left - inside.shape[1]
    return cv2.copyMakeBorder(inside, top, bottom, left, right, cv2.BORDER_REPLICATE), counted
