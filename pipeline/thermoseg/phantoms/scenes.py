"""Whole scenes to learn from: nobody, one person or a crowd, in any pose and place."""

from collections import deque
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from thermoseg.phantoms.accessories import HEADWEAR, model_face_mask, model_glasses, model_headwear, pushed_up
from thermoseg.phantoms.camera import FACE_CENTRE, FACE_WIDTH, Exposure, Scene
from thermoseg.phantoms.people import Person, Pose, draw_build
from thermoseg.phantoms.rooms import add_lettering, add_prop, surroundings
from thermoseg.phantoms.surfaces import Field, log_uniform, rotation

CROWD_ODDS = (0.1, 0.38, 0.2, 0.12, 0.09, 0.06, 0.05)  # of no people, one, two and so on


class Studio:
    """Draws scene after scene from one seed. Modelling a person is slow, so each sits several times."""

    def __init__(self, rng: Generator, sittings: int, hard: bool = False) -> None:
        """`hard` favours what is most often got wrong: profiles, cold cheeks, and a jaw against a neck."""
        self._rng, self._sittings, self._hard = rng, sittings, hard
        self._cast: deque[Person] = deque(maxlen=48)
        self._called = 0

    def scene(self, shape: tuple[int, int], narrowest: float) -> Scene:
        """Up to six people, with faces from `narrowest` pixels wide to larger than the frame."""
        rng = self._rng
        count = rng.choice(len(CROWD_ODDS), p=CROWD_ODDS)
        widest = min(shape) * (1.5 if count < 2 and rng.random() < 0.6 else 0.9 / max(count, 1) ** 0.8)
        width = log_uniform(rng, narrowest, max(widest, narrowest))
        exposure = self._exposure(shape, width)
        size = np.array(shape[::-1])
        for each in sorted(width * np.exp(rng.normal(0, 0.3, count))):  # the smaller stand further back
            place = size * rng.uniform((0, 0), (1, 0.85))
            if each > 0.4 * min(shape):
                place = size * rng.normal(0.5, 0.16, 2)
            exposure.add(self._person(), self._pose(place, each, away=rng.random() < 0.1))
        return self._finish(exposure, shape, width)

    def portrait(self, shape: tuple[int, int], width: float) -> Scene:
        """One person in the middle, perhaps with others behind or in front."""
        rng, middle = self._rng, (np.array(shape[::-1]) - 1) / 2
        exposure = self._exposure(shape, width)
        if rng.random() < 0.15:
            beside = middle + width * np.array(
                [rng.choice([-1, 1]) * rng.uniform(0.7, 1.3), rng.normal(0, 0.5)]
            )
            exposure.add(self._person(), self._pose(beside, width * rng.uniform(0.5, 1.05), away=False))
        exposure.add(self._person(), self._pose(middle, width, away=rng.random() < 0.03, upright=True))
        if rng.random() < 0.05:  # and one in front
            beside = middle + width * np.array(
                [rng.choice([-1, 1]) * rng.uniform(0.8, 1.3), rng.normal(0.4, 0.4)]
            )
            exposure.add(self._person(), self._pose(beside, width * rng.uniform(1, 1.3), rng.random() < 0.3))
        return self._finish(exposure, shape, width)

    def _exposure(self, shape: tuple[int, int], width: float) -> Exposure:
        return Exposure(surroundings(self._rng, shape, width), mirroring=self._rng.uniform(0, 0.3))

    def _finish(self, exposure: Exposure, shape: tuple[int, int], width: float) -> Scene:
        rng = self._rng
        if rng.random() < 0.08:
            front = np.full(shape, np.nan, np.float32)
            add_prop(rng, front, rng.uniform(0, shape[::-1]), width * rng.uniform(0.2, 0.6))
            exposure.cover(front, ~np.isnan(front))
        scene = exposure.finish()
        if rng.random() < 0.07:
            add_lettering(rng, scene.heat, width)
        return scene

    def _person(self) -> Person:
        rng = self._rng
        if self._called % self._sittings == 0:
            self._cast.append(Person.draw(rng))
        self._called += 1
        person = replace(self._cast[rng.integers(len(self._cast))], build=draw_build(rng))
        if self._hard:
            person = person.with_a_slimmer_jaw(rng.uniform(0, 0.14))
        if self._hard and rng.random() < 0.35:
            person = person.weathered(rng)
        elif rng.random() < 0.4:
            cold = log_uniform(rng, 15, 135)
            person = person.chilled(cold, cold * rng.uniform(0, 0.65))
        if rng.random() < 0.35:
            glasses = model_glasses(rng, warmest=135 if rng.random() < 0.4 else 80)
            person = person.wearing(*(pushed_up(rng, glasses) if rng.random() < 0.07 else glasses))
        if rng.random() < 0.27:
            kind = str(rng.choice(HEADWEAR, p=[0.37, 0.25, 0.28, 0.1]))
            person = person.wearing(*model_headwear(rng, person.head, kind))
        if rng.random() < 0.11:
            person = person.wearing(*model_face_mask(rng, person.head))
        return person

    def _pose(self, place: Field, width: float, away: bool, upright: bool = False) -> Pose:
        """A face `width` pixels wide at `place`; with `away`, the back of a head."""
        rng = self._rng
        yaw = rng.normal(0, 20) if rng.random() < 0.62 else rng.choice([-1, 1]) * rng.uniform(25, 95)
        if self._hard and rng.random() < 0.15:
            yaw = rng.choice([-1, 1]) * rng.uniform(55, 90)
        if away:
            yaw = rng.uniform(125, 235)
        pitch, tilt = rng.normal(0, (9, 5) if rng.random() < 0.75 else (20, 16))
        lean = 0.0 if upright else rng.normal(0, 4) if rng.random() < 0.89 else rng.uniform(-105, 105)
        # The camera may look from above or below, which tips head and body alike.
        view = rotation(0, np.clip(rng.normal(0, 7), -20, 20), lean)
        head = rotation(yaw, np.clip(pitch, -48, 35), tilt) @ view
        shoulders = yaw - np.clip(yaw * rng.uniform(0, 1) + rng.normal(0, 10), -65, 65)
        body = rotation(shoulders, rng.normal(-3, 5), rng.normal(0, 3)) @ view
        distance = log_uniform(rng, 450, 4000)
        centre = np.array(FACE_CENTRE) @ head
        scale = width / FACE_WIDTH
        x, y = place - scale * centre[:2]
        return Pose(x, y, scale * (distance - centre[2]) / distance, head, body, distance)
