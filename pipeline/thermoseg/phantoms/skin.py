"""The relief and the heat of a face, painted on a head's grid.

The grid is the points in space, called nodes, that make up the head's skin. Lengths are millimetres, and heat
is a grey level, about 200 for skin.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from thermoseg.phantoms.surfaces import Field, coordinates, mottle, ramp


class FacialFeatures(NamedTuple):
    """Where one person's features lie, in millimetres."""

    canthus: float  # from the middle to the inner eye corners
    brow: float
    tip: float  # of the nose, below the eyes
    wings: float  # the nose's half width
    mouth: float
    lips: float  # the mouth's half width
    gape: float  # half the gap between the lips

    @classmethod
    def draw(cls, rng: Generator) -> "FacialFeatures":
        canthus, brow, tip, wings, lip, lips = rng.uniform(
            (14, -23, 31, 14, 27, 20), (19, -14, 44, 22, 35, 29)
        )
        gape = rng.uniform(2, 14) if rng.random() < 0.2 else 0
        return cls(*map(float, (canthus, brow, tip, wings, tip + lip + 0.5 * gape, lips, gape)))


STANDARD_FEATURES = FacialFeatures(canthus=16.5, brow=-18.5, tip=38, wings=18, mouth=69, lips=24.5, gape=0)
CHIN = 115.0  # on the standard face


class Canvas:
    """The front of a head, on which patches are placed symmetrically."""

    def __init__(self, points: Field, features: FacialFeatures) -> None:
        self.x, self.y, self.z = coordinates(points)
        self.features = features
        self.shape: tuple[int, int] = self.x.shape
        self.front = ramp(self.z - 30, 25)
        self.side = np.abs(self.x)

    def spot(self, across: float, down: float, width: float, height: float, arch: float = 0.0) -> Field:
        """Return a soft patch, from 0 to 1, on each side of the face.

        Its centre lies `across` from the midline, at y = `down`. `width` and `height` are its radii, and its
        ends droop by `arch`. All are millimetres.
        """
        u = np.square((self.side - float(across)) / float(width))
        v = np.square((self.y - float(down) - float(arch) * u) / float(height))
        return np.asarray(self.front * np.exp(-np.minimum(u + v, 30)))

    def along(self, heights: list[float], values: list[float]) -> Field:
        """Return a value for each row of the grid, interpolated between the `values` given at `heights`."""
        return np.asarray(np.interp(self.y[:, :1], heights, values), np.float32)

    def nose(self, start: float, softness: float) -> Field:
        """Return a wedge, from 0 to 1, that reaches from the height `start` down to the nostrils.

        `softness` is about the width of its edges, in millimetres.
        """
        tip, wings = self.features.tip, self.features.wings
        width = self.along([-5, tip - 16, tip + 2], [6, 0.6 * wings, wings])
        height = self.along([start, tip - 3], [0, 1]) * ramp(tip + 10 - 0.015 * self.x**2 - self.y, softness)
        return np.asarray(self.front * height * ramp(width - self.side, softness + 4))


def relief(rng: Generator, canvas: Canvas) -> Field:
    """How far each node stands forward of the bare skull."""
    spot, at = canvas.spot, canvas.features
    ridge = canvas.along([-12, 0, at.tip - 4, at.tip + 2, at.tip + 11], [0, 0.08, 0.95, 1, 0])
    breadth = canvas.along([0, at.tip], [8, 0.75 * at.wings])
    nose = canvas.front * ridge * np.exp(-np.minimum((canvas.x / breadth) ** 2, 30))
    parts = [
        (14, 27, nose),
        (4, 8, spot(at.wings - 5, at.tip + 3, 6, 7)),
        (-13, -6, spot(at.canthus + 13, 1, 22, 13)),
        (0, 5, spot(25, at.brow, 30, 9)),
        (0, 6, spot(45, 30, 18, 18)),
        (2, 9, spot(0, at.mouth, at.lips, 13)),
        (-7, -3, spot(0, at.mouth, at.lips, 2.5 + at.gape)),
        (-7, 7, spot(0, 106, 24, 13)),
    ]
    return _blend(rng, parts)


def warmth(rng: Generator, canvas: Canvas, detail: float) -> Field:
    """Return a random pattern of heat for the face, to be added to the skin's basic heat at each node.

    `detail` scales the parts that tell people apart: blotches and vessels.
    """
    spot, at, shape = canvas.spot, canvas.features, canvas.shape
    eye, smile = at.canthus + 15, rng.uniform(-5, 3)
    own = 0.7 * mottle(rng, shape, (9, 16))  # blood supply differs between people, less between sides
    lip = 5 + at.gape
    parts = [
        (-22, 28, spot(0, -45, *rng.uniform((35, 20), (70, 34)))),  # forehead
        (0, 22, spot(62, -15, 14, 26)),  # temples
        (10, 38, spot(at.canthus - 2, rng.uniform(-3, 2), *rng.uniform((5, 6), (10, 12)))),
        (4, 26, spot(eye - 3, -2, *rng.uniform((14, 9), (22, 15)))),  # eye sockets
        (-40, -4, spot(eye + 2, 1, 11, rng.uniform(2, 5), rng.uniform(-2, 3))),  # lashes
        (-55, 0, spot(eye + 1, at.brow, 19, rng.uniform(3, 6), rng.uniform(1, 6))),
        (-60, 14, spot(0.5 * at.wings, at.tip + 7, 6, 3.5)),  # nostrils, breathing in or out
        (0, 26, spot(at.wings + 4, at.tip + 2, 6, 22, 3)),
        (0, 20, spot(at.lips + 4, at.mouth - 2, 8, 16)),
        (-6, 22, spot(0, at.mouth, at.lips + 8, 16)),
        (-40 if at.gape else -12, 40, spot(0, at.mouth, at.lips, 2.2 + at.gape, smile) ** 0.8),
        (-32, 8, spot(0, at.mouth + lip + 1, at.lips - 4, 4, smile - 2)),
        (-28, 8, spot(0, at.mouth - lip, at.lips - 3, 3, smile + 2)),
        (-30, 12, spot(0, 107, 24, 13)),  # chin
        (0, 10, mottle(rng, shape, (5, 8))),
        (-14, 6, ramp(canvas.y - rng.uniform(5, 30), 20) * canvas.front),
        (0, 16 * detail, np.tanh(2.5 * mottle(rng, shape, (8, 12)))),
        (5 * detail, 11 * detail, mottle(rng, shape, (11, 18))),
        (5 * detail, 11 * detail, own + own[:, ::-1]),
        (2 * detail, 5 * detail, mottle(rng, shape, (36, 56))),
        (12 * detail, 25 * detail, _vessels(rng, shape) * (1 - canvas.nose(0, 6))),
    ]
    return _blend(rng, parts)


def cheeks(rng: Generator, canvas: Canvas) -> Field:
    """Return a random map of the cheeks, which fat keeps cool: about 1 on them, and 0 elsewhere."""
    forward, down, depth, height = rng.uniform((40, 32, 20, 18), (72, 62, 48, 48))
    distance = np.hypot((canvas.z - forward) / depth, (canvas.y - down) / height)
    distance += rng.uniform(0.05, 0.25) * mottle(rng, canvas.shape, (9, 14))
    beside_the_mouth = ramp(canvas.side - rng.uniform(12, 26) - rng.uniform(0, 0.25) * canvas.y, 14)
    return np.asarray(ramp(1 - distance, rng.uniform(0.2, 1.1)) * beside_the_mouth)


def beard(rng: Generator, canvas: Canvas) -> Field:
    """Return how much a random moustache, goatee or full beard covers each node, from 0 to about 1."""
    at, x, y = canvas.features, canvas.x, canvas.y
    moustache = np.minimum(
        1.5 * canvas.spot(0, at.mouth - 13 - at.gape, at.lips + 2, 7, rng.uniform(3, 14)), 1
    )
    cover = ramp(y - at.mouth - rng.uniform(6, 20) + rng.uniform(0.007, 0.016) * x**2, rng.uniform(10, 30))
    if rng.random() < 0.35:
        cover *= ramp(rng.uniform(-10, 45) - canvas.side, 12)
    lips = np.minimum(1.4 * canvas.spot(0, at.mouth + 2, at.lips, 7 + at.gape), 1)
    hair = np.maximum(rng.uniform(0.5, 1) * moustache, cover * ramp(canvas.z + 5, 25)) * (1 - lips)
    return np.asarray(
        hair * (1 + rng.uniform(0.05, 0.3) * mottle(rng, canvas.shape, rng.integers(25, 80, 2)))
    )


def regions(canvas: Canvas) -> Field:
    """Each node's region, or 0: 1 the forehead, 2 the nose, 3 the cheeks and 4 the inner eye corners."""
    at, side, y = canvas.features, canvas.side, canvas.y

    def oval(across: float, down: float, width: float, height: float) -> Field:
        return np.asarray(((side - across) / width) ** 2 + ((y - down) / height) ** 2 < 1)

    patches = [
        oval(0, at.brow - 25, 42, 16),
        oval(0, at.tip - 4, 11, 11),
        oval(44, 38, 15, 17),
        oval(at.canthus - 1, 0, 7.5, 8),
    ]
    return np.asarray(np.select(patches, np.arange(1, 5, dtype=np.float32)) * (canvas.z > 30))


def standard_places(canvas: Canvas) -> Field:
    """Each node's x and y on the standard face, on which everybody's features lie at the same places."""
    at, standard = canvas.features, STANDARD_FEATURES
    side = np.interp(canvas.side, [0, at.canthus, 45, 100], [0, standard.canthus, 45, 100])
    down = canvas.along([-200, 0, at.tip, at.mouth, 121], [-200, 0, standard.tip, standard.mouth, CHIN])
    return np.stack(np.broadcast_arrays(np.copysign(side, canvas.x), down), axis=-1).astype(np.float32)


def _blend(rng: Generator, parts: Sequence[tuple[float, float, Field]]) -> Field:
    """Return the sum of some maps, each times a random factor between the two numbers that come with it."""
    return np.asarray(sum(float(rng.uniform(least, most)) * part for least, most, part in parts))


def _vessels(rng: Generator, shape: tuple[int, int]) -> Field:
    """Return a random map of blood vessels: branching lines on the head's grid, with 0 between them."""
    canvas = np.zeros((2 * shape[0], 2 * shape[1]), np.uint8)
    roots = [(0.03, 0.44), (0.27, 0.5), (0.25, 0.42), (0.2, 0.76)]  # brow, temple and jaw
    for side in (-1, 1):
        for across, down in roots:
            start = np.array([0.5 + side * across, down]) * canvas.shape[::-1] + rng.normal(0, 4, 2)
            heading = -np.pi / 2 - side * rng.uniform(-0.2, 1) * across * 4
            for steps, strength in ((22, 255), (13, 170)):
                turns = heading + np.cumsum(rng.normal(0, 0.27, steps))
                path = start + 3 * np.cumsum(np.stack([np.cos(turns), np.sin(turns)], axis=-1), axis=0)
                cv2.polylines(canvas, [path.astype(np.int32)], False, (strength,), 2)
                start, heading = path[rng.integers(steps // 3, steps)], heading + rng.uniform(-1.2, 1.2)
    smooth = cv2.resize(cv2.GaussianBlur(canvas, (0, 0), 1.6), shape[::-1], interpolation=cv2.INTER_AREA)
    return smooth.astype(np.float32) / 160
