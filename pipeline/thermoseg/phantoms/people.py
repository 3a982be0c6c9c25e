"""Whole people, what they wear on one occasion, and how they stand."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from thermoseg.phantoms.body import model_body
from thermoseg.phantoms.head import Head, model_head
from thermoseg.phantoms.surfaces import Field, Surface, coordinates, mottle, ramp


class Pose(NamedTuple):
    x: float  # of the head's middle, in the frame's pixels
    y: float
    zoom: float  # pixels a millimetre
    head: Field  # rotations
    body: Field
    distance: float = 1100.0  # from the lens, in millimetres


@dataclass(frozen=True)
class Person:
    head: Head
    body: list[Surface]
    build: Field  # against the average, along x, y and z
    worn: tuple[Surface, ...] = ()  # on the head

    @classmethod
    def draw(cls, rng: Generator, plain: bool = False) -> "Person":
        head = model_head(rng, plain)
        return cls(head, model_body(rng, head.neck_heat, plain), draw_build(rng))

    def wearing(self, *surfaces: Surface) -> "Person":
        return replace(self, worn=(*self.worn, *surfaces))

    def chilled(self, nose: float, cheeks: float) -> "Person":
        """The same person with this much less heat in the nose and in the cheeks."""
        head = self.head
        heat = head.skin.heat - float(nose) * head.nose - float(cheeks) * head.cheeks
        return replace(self, head=replace(head, skin=replace(head.skin, heat=heat)))

    def weathered(self, rng: Generator) -> "Person":
        """As after a walk in the cold, when a cheek is one cool patch from the mouth's fold to the jaw."""
        skin = self.head.skin
        x, y, z = coordinates(skin.points)
        top, fold, back, softness = rng.uniform((8, 58, -5, 5), (30, 82, 30, 22))
        ragged = rng.uniform(1, 6) * mottle(rng, x.shape, (12, 18))
        inside = np.minimum(np.minimum(y - top, fold - z), np.minimum(z - back, rng.uniform(85, 130) - y))
        patch = ramp(inside + ragged, softness) * (1 + 0.15 * mottle(rng, x.shape, (20, 30)))
        temples = rng.uniform(0, 25) * ramp(top - y, 12) * (np.asarray(skin.face) > 0)
        heat = skin.heat - rng.uniform(12, 55) * patch + temples * ramp(y + 60, 30)
        return replace(self, head=replace(self.head, skin=replace(skin, heat=heat)))

    def with_a_slimmer_jaw(self, share: float) -> "Person":
        """Narrower by this share, so that the neck shows beside it."""
        skin = self.head.skin
        points = skin.points.copy()
        points[..., 0] *= 1 - share * ramp(points[..., 1] - 45, 60)
        return replace(self, head=replace(self.head, skin=replace(skin, points=points)))


def draw_build(rng: Generator) -> Field:
    return rng.uniform((0.88, 0.94, 0.94), (1.07, 1.06, 1.16)).astype(np.float32)
