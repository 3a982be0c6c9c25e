"""Whole scenes to learn from: nobody, one person or a crowd, in any pose and place."""

from collections import deque
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from thermoseg.phantoms.accessories import (
    HEADWEAR,
    model_face_mask,
    model_glasses,
    model_headphones,
    model_headwear,
    pushed_up,
)
from thermoseg.phantoms.body import model_hand
from thermoseg.phantoms.camera import FACE_CENTRE, FACE_WIDTH, Exposure, RenderedScene
from thermoseg.phantoms.lookalikes import add_lookalike
from thermoseg.phantoms.people import Person, Pose, draw_build
from thermoseg.phantoms.rooms import add_mug, add_prop, surroundings
from thermoseg.phantoms.surfaces import SKIN, Field, Surface, log_uniform, mottle, rotation, tube
from thermoseg.phantoms.variety import (
    as_outlined_from,
    close_cropped,
    draw_varied_person,
    flushed,
    reshaped,
    weathered,
)

CROWD_ODDS = (0.07, 0.25, 0.17, 0.15, 0.13, 0.12, 0.11)  # of no people, one, two and so on


class Studio:
    """Draws random scenes, one after another, from one random generator.

    Modelling a person is slow, so people are reused. A new one is modelled only once in every `sittings`
    times that a scene needs somebody.
    """

    def __init__(self, rng: Generator, sittings: int) -> None:
        self._rng = rng
        self._sittings = sittings
        self._cast: deque[Person] = deque(maxlen=48)
        self._called = 0

    def scene(self, shape: tuple[int, int], narrowest: float) -> RenderedScene:
        """Draw a scene of up to six people, whose faces are about `narrowest` pixels wide or wider.

        The faces' widths scatter round one random width, so a face may be narrower than that, or fill the
        frame.
        """
        rng = self._rng
        count = rng.choice(len(CROWD_ODDS), p=CROWD_ODDS)
        widest = min(shape) * (0.85 if count < 2 else 0.62 / count**0.7)
        width = log_uniform(rng, narrowest, max(widest, narrowest))
        size = np.array(shape[::-1])
        background = surroundings(rng, shape, width)
        for _ in range(rng.poisson(0.6 if count else 3)):
            add_lookalike(rng, background, size * rng.random(2), width * log_uniform(rng, 0.6, 1.8))
        exposure = self._exposure(background)
        for each in sorted(width * np.exp(rng.normal(0, 0.3, count))):  # the smaller stand further back
            place = size * rng.uniform((0.1, 0.1), (0.9, 0.8))
            if each > 0.3 * min(shape):
                place = size * rng.normal(0.5, 0.1, 2)
            lean = rng.normal(0, 4) if rng.random() < 0.9 else rng.uniform(-105, 105)
            self._seat(exposure, self._pose(place, each, away=rng.random() < 0.17, lean=lean))
            self._hold_a_mug(exposure, shape, place, each)
        return self._finish(exposure, shape, width)

    def portrait(self, shape: tuple[int, int], width: float, away: bool = False) -> RenderedScene:
        """Draw a scene with one face `width` pixels wide in the middle, and perhaps other people nearby.

        With `away`, the person in the middle is seen from behind.
        """
        rng, middle = self._rng, (np.array(shape[::-1]) - 1) / 2
        exposure = self._exposure(surroundings(rng, shape, width))
        if rng.random() < 0.12:
            beside = middle + width * np.array(
                [rng.choice([-1, 1]) * rng.uniform(0.7, 1.3), rng.normal(0, 0.5)]
            )
            self._seat(exposure, self._pose(beside, width * rng.uniform(0.5, 1.05), away=False))
        self._seat(exposure, self._pose(middle, width, away))
        if rng.random() < 0.04:  # and one in front
            beside = middle + width * np.array(
                [rng.choice([-1, 1]) * rng.uniform(0.8, 1.3), rng.normal(0.4, 0.4)]
            )
            self._seat(exposure, self._pose(beside, width * rng.uniform(1, 1.3), rng.random() < 0.3))
        self._hold_a_mug(exposure, shape, middle, width)
        return self._finish(exposure, shape, width)

    def lookalike(self, shape: tuple[int, int], width: float) -> RenderedScene:
        """Draw a scene whose middle shows no face, but something `width` pixels wide that may pass for one.

        That is the back of a head, a part of a body, or a warm thing. A face may show elsewhere in the scene.
        """
        rng, middle = self._rng, (np.array(shape[::-1]) - 1) / 2
        kind = rng.choice(["back of a head", "body", "thing", "prop"], p=[0.35, 0.2, 0.39, 0.06])
        if kind == "back of a head":
            return self.portrait(shape, width, away=True)
        background = surroundings(rng, shape, width)
        if rng.random() < 0.25:  # as at night, or on a plain cloth
            background = 15 + 0.15 * (background - background.mean())
        if kind != "body":
            (add_lookalike if kind == "thing" else add_prop)(rng, background, middle, width)
        if rng.random() < 0.1:  # something faint, on a scale so narrow that the ground's own blotches show
            background = (
                0.7 * background + 30 + rng.uniform(8, 22) * mottle(rng, shape, rng.integers(12, 40, 2))
            )
        exposure = self._exposure(background)
        if kind == "body":  # a shoulder, a chest, an arm or all of a person
            head_width = width * log_uniform(rng, 0.16, 1.1)
            head = middle - head_width * rng.uniform((-1.3, 1.6), (1.3, 3.8))
            self._seat(exposure, self._pose(head, head_width, away=rng.random() < 0.6))
        return exposure.finish()

    def _exposure(self, background: Field) -> Exposure:
        rng = self._rng
        if rng.random() < 0.35:  # nothing but heat shows the shapes
            return Exposure(background, mirroring=rng.uniform(0, 0.06))
        return Exposure(background, mirroring=rng.uniform(0, 0.35), glow=max(rng.uniform(-0.1, 0.5), 0))

    def _seat(self, exposure: Exposure, pose: Pose) -> None:
        person, view = self._person(), pose.head[:, 2]
        if view[2] < -0.5 and self._rng.random() < 0.6:
            person = close_cropped(self._rng, person)
        exposure.add(as_outlined_from(person, view), pose)

    def _hold_a_mug(self, exposure: Exposure, shape: tuple[int, int], face: Field, width: float) -> None:
        rng = self._rng
        if rng.random() < 0.05:
            front = np.full(shape, np.nan, np.float32)
            place = face + width * rng.uniform((-0.7, 0.7), (0.7, 1.4))
            add_mug(rng, front, place, width * rng.uniform(0.4, 0.75))
            exposure.cover(front, ~np.isnan(front))

    def _finish(self, exposure: Exposure, shape: tuple[int, int], width: float) -> RenderedScene:
        rng = self._rng
        if rng.random() < 0.06:
            front = np.full(shape, np.nan, np.float32)
            add_prop(rng, front, rng.uniform(0, shape[::-1]), width * rng.uniform(0.2, 0.6))
            exposure.cover(front, ~np.isnan(front))
        return exposure.finish()

    def _person(self) -> Person:
        rng = self._rng
        if self._called % self._sittings == 0:
            self._cast.append(draw_varied_person(rng))
        self._called += 1
        build = draw_build(rng) * np.array([1, 1, rng.uniform(1, 1.1)], np.float32)
        person = replace(self._cast[rng.integers(len(self._cast))], build=build)
        weather = rng.choice(["usual", "outdoors", "cold", "warm"], p=[0.33, 0.24, 0.25, 0.18])
        if weather == "outdoors":
            person = weathered(rng, person).chilled(nose=110 * rng.random() ** 2, cheeks=0)
        elif weather == "warm":
            person = flushed(rng, person)
        elif weather == "cold":
            cold = log_uniform(rng, 15, 135)
            person = person.chilled(cold, cold * rng.uniform(0, 0.65))
        return reshaped(rng, person.wearing(*self._accessories(person)))

    def _accessories(self, person: Person) -> list[Surface]:
        rng, worn = self._rng, []
        if rng.random() < 0.37:
            glasses = model_glasses(rng, warmest=150 if rng.random() < 0.4 else 80)
            worn += pushed_up(rng, glasses) if rng.random() < 0.07 else glasses
        if rng.random() < 0.24:
            kind = str(rng.choice(HEADWEAR, p=[0.37, 0.25, 0.28, 0.1]))
            worn += model_headwear(rng, person.head, kind)
        elif rng.random() < 0.04:
            worn += model_headphones(rng)
        if rng.random() < 0.14:
            worn += model_face_mask(rng, person.head)
        if rng.random() < 0.03:  # a hand at the chin, the mouth or the cheek
            wrist = rng.uniform((-90, 130, 110), (90, 220, 150))
            elbow = wrist + rng.normal((wrist[0], 230, 0), 50)
            heat = SKIN - log_uniform(rng, 20, 80)
            worn += [
                Surface(tube(elbow, wrist, [42, 27]), heat),
                *model_hand(rng, wrist, wrist - elbow, heat),
            ]
        return worn

    def _pose(self, place: Field, width: float, away: bool, lean: float = 0.0) -> Pose:
        """Return a random pose that puts a face `width` pixels wide at `place`.

        With `away`, the back of the head shows. `lean` is the camera's roll, in degrees.
        """
        rng = self._rng
        yaw = rng.normal(0, 20) if rng.random() < 0.6 else rng.choice([-1, 1]) * rng.uniform(25, 95)
        if rng.random() < 0.07:  # full profiles are the hardest to outline
            yaw = rng.choice([-1, 1]) * rng.uniform(65, 95)
        if away:
            yaw = rng.uniform(125, 235)
        pitch, tilt = rng.normal(0, (9, 5) if rng.random() < 0.75 else (20, 16))
        # The camera may look from above or below, which tips head and body alike.
        view = rotation(0, np.clip(rng.normal(0, 8), -22, 22), lean)
        head = rotation(yaw, np.clip(pitch, -48, 35), tilt) @ view
        shoulders = yaw - np.clip(yaw * rng.uniform(0, 1) + rng.normal(0, 10), -65, 65)
        body = rotation(shoulders, rng.normal(-3, 5), rng.normal(0, 3)) @ view
        distance = log_uniform(rng, 380, 4000)
        centre = np.array(FACE_CENTRE) @ head
        scale = width / FACE_WIDTH
        x, y = place - scale * centre[:2]
        return Pose(x, y, scale * (distance - centre[2]) / distance, head, body, distance)
