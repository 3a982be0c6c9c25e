"""Warm things that are easily taken for a face: hands, soles, animals and their heads, and plain patches.

Each is painted flat on a small square, in coordinates from -1 to 1, and then pasted into a scene.
"""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from thermoseg.phantoms.surfaces import SKIN, Field, log_uniform, mottle, slanted

_SIDE = 128
_SHAPE = (_SIDE, _SIDE)


class _Figure:
    """A silhouette made of rounded parts, with the heat of each."""

    def __init__(self, level: float) -> None:
        self.level = level
        self.heat: Field = np.full(_SHAPE, level, np.float32)
        self.cover: Field = np.zeros(_SHAPE, np.float32)

    def limb(self, start: ArrayLike, end: ArrayLike, radius: float, warmer: float = 0.0) -> None:
        thickness = max(1, round(radius * _SIDE))
        for layer, value in ((self.heat, self.level + warmer), (self.cover, 1.0)):
            cv2.line(layer, _pixel(start), _pixel(end), (float(value),), thickness)

    def oval(self, middle: ArrayLike, radii: ArrayLike, warmer: float = 0.0, angle: float = 0.0) -> None:
        box = _pixel(middle), (np.asarray(radii) * _SIDE).tolist(), float(angle)
        for layer, value in ((self.heat, self.level + warmer), (self.cover, 1.0)):
            cv2.ellipse(layer, box, (float(value),), cv2.FILLED)

    def soften(self, pixels: float) -> None:
        """Blur the heat of the parts that have been painted so far, with a sigma of `pixels`."""
        self.heat = cv2.GaussianBlur(self.heat, (0, 0), pixels)


def add_lookalike(rng: Generator, picture: Field, place: Field, size: float) -> None:
    """Paint a random warm thing that may be taken for a face, such as a hand or an animal, into `picture`.

    The thing's most face-like part is about `size` pixels wide, and lies at `place` (x, y).
    """
    painters: list[Callable[[Generator], _Figure]] = [
        _hand,
        _sole,
        _animal,
        _animal_head,
        _animal_profile,
        _patch,
    ]
    figure = painters[rng.choice(len(painters), p=[0.17, 0.13, 0.24, 0.19, 0.12, 0.15])](rng)
    blotches = log_uniform(rng, 1.5, 18) * mottle(rng, _SHAPE, rng.integers(4, 18, 2))
    fur = 12 * rng.random() ** 2 * slanted(rng, mottle(rng, _SHAPE, rng.integers(12, 60, 2)), 0.05)
    inner = cv2.blur(figure.cover, (2 * int(rng.integers(1, 6)) + 1,) * 2)
    heat: Field = (figure.heat + blotches + fur) * (
        1 - rng.uniform(0, 0.5) * (1 - inner)
    )  # cooler at the rim

    angle = rng.normal(0, 15) if rng.random() < 0.6 else rng.uniform(0, 360)
    to_picture: Field = cv2.getRotationMatrix2D((_SIDE / 2, _SIDE / 2), angle, 2.4 * size / _SIDE)
    to_picture[:, 2] += place - _SIDE / 2
    heat, cover = (cv2.warpAffine(layer, to_picture, picture.shape[::-1]) for layer in (heat, figure.cover))
    picture += cover * (heat - picture)


def _pixel(point: ArrayLike) -> list[int]:
    return [round((axis + 1) * _SIDE / 2) for axis in np.asarray(point).tolist()]


def _hand(rng: Generator) -> _Figure:
    """Return a random hand, open or as a fist."""
    figure = _Figure(SKIN - rng.uniform(-10, 50))
    length, spread, chill = rng.uniform((0.05, 0, -15), (0.65, 0.3, 70))
    figure.limb((0, 0.3), (rng.normal(0, 0.2), 1.2), rng.uniform(0.2, 0.28), -log_uniform(rng, 3, 120))
    figure.oval((0, 0), rng.uniform((0.33, 0.38), (0.42, 0.48)))
    for finger in (-1.5, -0.5, 0.5, 1.5):
        knuckle = np.array([0.18 * finger, -0.3 + 0.03 * finger**2])
        tip = knuckle + length * rng.uniform(0.8, 1.1) * np.array([spread * finger, -1])
        figure.limb(knuckle, tip, 0.075, -chill * rng.uniform(0.5, 1))
    side = rng.choice([-1, 1])
    figure.limb((0.25 * side, 0.2), rng.uniform((0.3, -0.25), (0.75, 0.1)) * (side, 1), 0.09, -0.6 * chill)
    figure.oval(rng.normal(0, 0.06, 2), rng.uniform(0.1, 0.25, 2), rng.uniform(-10, 25))
    figure.soften(rng.uniform(1, 4))
    return figure


def _sole(rng: Generator) -> _Figure:
    """Return a random foot as seen from below, or a pair of feet."""
    figure = _Figure(SKIN - rng.uniform(-5, 60))
    chill, arch = rng.uniform((-15, 0), (70, 40))
    for side, x in ((1, 0.0), (-1, -rng.uniform(0.68, 0.8)))[: rng.integers(1, 3)]:
        figure.limb((x, -0.2), (x + 0.05 * side, 0.65), rng.uniform(0.2, 0.27), rng.normal(-8, 10))
        figure.oval((x, -0.25), rng.uniform((0.3, 0.3), (0.37, 0.45)), rng.normal(0, 8))
        figure.oval((x - 0.1 * side, 0.15), (0.13, 0.28), arch)
        for toe in range(5):
            place = x + side * (0.125 * toe - 0.22), -0.72 + 0.014 * toe**2
            figure.oval(place, np.array([0.06, 0.1]) * (1.5 if toe == 0 else 1), -chill * rng.uniform(0.5, 1))
    figure.soften(rng.uniform(1, 4))
    return figure


def _animal(rng: Generator) -> _Figure:
    """A beast or a bird, from the side or from an end."""
    figure = _Figure(rng.uniform(90, 215))
    length, girth, legs, stoutness, bare = rng.uniform(
        (0.2, 0.2, 0.1, 0.025, -20), (0.65, 0.42, 0.7, 0.09, 70)
    )
    for x in rng.uniform(0.5, 0.85, 4) * (-length, -length, length, length):
        figure.limb((x, 0), (x + rng.normal(0, 0.1), girth + legs), stoutness, bare * rng.normal(0.5, 0.5))
    figure.oval((0, 0), (length, girth), angle=rng.normal(0, 10))
    for _ in range(rng.integers(5)):  # markings
        middle = rng.uniform(-0.5, 0.5, 2) * (length, girth)
        figure.oval(middle, rng.uniform(0.04, 0.18, 2), rng.normal(0, 30), rng.uniform(0, 180))
    head = np.array([rng.choice([-1, 1]) * length * rng.uniform(0.2, 1.2), rng.uniform(-0.65, 0.25)])
    figure.limb((0.6 * head[0], 0), head, rng.uniform(0.06, 0.22), 0.3 * bare)
    figure.limb(head, head + rng.normal((0.2 * head[0], 0.1), 0.06), rng.uniform(0.06, 0.14), bare)
    for side in (-1, 1):
        figure.limb(head, head + rng.uniform((0.05, -0.25), (0.22, -0.05)) * (side, 1), 0.035, 0.7 * bare)
    figure.soften(rng.uniform(0.7, 3.5))
    figure.oval(head, (0.025, 0.025), bare + 40)
    return figure


def _animal_head(rng: Generator) -> _Figure:
    """A cat, a dog or a cow: hot eyes far apart in cool fur, ears on top, and a muzzle."""
    figure = _Figure(rng.uniform(85, 185))
    width, height, snout, turn = rng.uniform((0.3, 0.33, 0.1, -0.25), (0.52, 0.5, 0.6, 0.25))
    hot = SKIN + rng.uniform(0, 40) - figure.level
    figure.oval((rng.normal(0, 0.3), rng.uniform(0.4, 0.8)), rng.uniform(0.4, 0.8, 2), -rng.uniform(0, 50))
    figure.oval((0, 0), (width, height))
    ear, ear_width = rng.uniform((0.8, -1.8), (2, -0.4)) * (width, height), rng.uniform(0.06, 0.15)
    root, ear_heat = np.array([0.7 * width, -0.65 * height]), rng.uniform(-50, 30)
    eye = rng.uniform((0.4, -0.35), (0.85, 0.05)) * (width, height)
    for side in (-1, 1):
        figure.limb(root * (side, 1), ear * (side, 1), ear_width, ear_heat)
        figure.oval((0.7 * root + 0.3 * ear) * (side, 1), (0.6 * ear_width, ear_width), hot * rng.random())
        figure.oval(eye * (side, 1) + (0.3 * turn, 0), rng.uniform(0.07, 0.14, 2), 0.6 * hot)
    nose = np.array([1.5 * turn, snout])
    figure.limb((0.5 * turn, 0.1), nose, rng.uniform(0.12, 0.24), rng.uniform(-25, 30))
    figure.soften(rng.uniform(1.5, 4))
    eye_size = rng.uniform((0.04, 0.03), (0.08, 0.07))
    for side in (-1, 1):
        figure.oval(eye * (side, 1) + (0.3 * turn, 0), eye_size, hot, -20 * side)
    figure.oval(nose, rng.uniform((0.05, 0.04), (0.16, 0.1)), rng.uniform(-80, 40))
    figure.oval(nose + np.array([0, 0.15]), rng.uniform((0.06, 0.01), (0.16, 0.06)), hot * rng.random())
    figure.soften(rng.uniform(0.5, 1.2))
    return figure


def _animal_profile(rng: Generator) -> _Figure:
    """The head of a bird or a beast from the side: one eye in a warm patch, and a beak or a snout."""
    figure, side = _Figure(rng.uniform(100, 210)), rng.choice([-1, 1])
    radii, tip = rng.uniform((0.33, 0.28), (0.5, 0.45)), rng.uniform((0.55, -0.1), (1, 0.5)) * (side, 1)
    figure.limb(
        (-0.1 * side, 0.1), (rng.normal(-0.2 * side, 0.3), 1.2), rng.uniform(0.15, 0.4), rng.normal(-15, 20)
    )
    figure.limb((0.1 * side, 0.05), tip, log_uniform(rng, 0.05, 0.22), rng.uniform(-120, 10))
    figure.oval((0, 0), radii)
    eye = rng.normal((0.1 * side, -0.08), 0.06)
    figure.oval(eye, rng.uniform(0.1, 0.27, 2), rng.uniform(10, 70))
    figure.soften(rng.uniform(1, 4))
    figure.oval(eye, rng.uniform(0.03, 0.07, 2), rng.uniform(-50, 90))
    return figure


def _patch(rng: Generator) -> _Figure:
    """Return a random warm oval, like a plate or a knee. It may have spots, which form no eyes or nose."""
    figure = _Figure(rng.uniform(110, 240))
    radii = rng.uniform((0.3, 0.35), (0.5, 0.65))
    figure.oval((0, 0), radii)
    if rng.random() < 0.3:
        figure.oval(rng.normal(0, 0.03, 2), radii * rng.uniform(0.4, 0.8), rng.normal(0, 50))
    for _ in range(rng.poisson(1.5)):
        middle = rng.uniform(-0.6, 0.6, 2) * radii
        figure.oval(middle, rng.uniform(0.03, 0.17, 2), rng.normal(0, 45), rng.uniform(0, 180))
    figure.soften(rng.uniform(0.7, 4))
    figure.cover = cv2.GaussianBlur(figure.cover, (0, 0), log_uniform(rng, 0.5, 9))
    return figure
