"""A subject's head: its shape, its skin and hair, and where the face ends."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from thermoseg.phantoms import skin
from thermoseg.phantoms.skin import Canvas, FacialFeatures
from thermoseg.phantoms.surfaces import (
    SKIN,
    TOO_THIN,
    Field,
    Surface,
    coordinates,
    log_uniform,
    mottle,
    nodes,
    ramp,
    rings,
    slanted,
)

GRID = (116, 141)
SKULL = np.array(  # y, half width, front, back
    [
        (-116, 0, -8, -8),
        (-112, 24, 24, -40),
        (-100, 46, 54, -68),
        (-80, 63, 75, -88),
        (-50, 74, 87, -99),
        (-18, 76, 91, -100),
        (10, 74, 88, -92),
        (40, 71, 90, -76),
        (68, 64, 92, -48),
        (88, 55, 88, -18),
        (104, 42, 88, 10),
        (115, 27, 85, 40),
        (121, 0, 70, 70),
    ],
    float,
)
# Where scalp, ear and neck begin, seen from the side: y, z
FACE_EDGE = np.array(
    [(-62, 49), (-40, 46), (-22, 42), (-8, 31), (15, 21), (45, 10), (70, 8), (90, 15), (121, 42)], float
)
BALD_LINE = -75.0  # a bald head's face ends about a nose's length above the brows


class Anatomy(NamedTuple):
    """The basic shape of a head: the skull's cross-sections, and where the face ends."""

    skull: Field = SKULL
    face_edge: Field = FACE_EDGE
    hairline_arch: float = 0.0  # how fast the hairline falls towards the temples, beyond its own curve

    @classmethod
    def draw(cls, rng: Generator) -> "Anatomy":
        """Return a random anatomy, whose jaw is slimmer and deeper than the default's.

        Its face is oval, and reaches the ear.
        """
        skull = SKULL.copy()
        skull[7:12, 1] *= 1 - rng.uniform(0.0, 0.12) * np.array([0.25, 0.7, 1, 1, 1])
        skull[8:12, 3] -= rng.uniform(0.6, 1.2) * np.array([12, 20, 18, 12])
        temple = FACE_EDGE[:5].copy()
        temple[:, 1] -= rng.uniform(0, 1.6) * np.array([2, 6, 8, 9, 9])
        jawline = [(45, 0), (70, 0), (90, 8), (104, 20), (112, 42), (118, 72), (121, 86)]
        return cls(skull, np.vstack([temple, jawline]), hairline_arch=0.0024)


PLAIN_ANATOMY = Anatomy()


@dataclass(frozen=True)
class Head:
    skin: Surface
    attached: list[Surface]  # ears, and hair that hangs
    features: FacialFeatures
    landmarks: Field  # the nose's tip, and the inner eye corners from left to right
    nose: Field  # how much of the cold each node of the skin takes
    cheeks: Field
    neck_heat: float
    hair_depth: float  # as a share of the skull's size
    edge: Field  # how far each node lies in front of where scalp, ear and neck begin


def model_head(rng: Generator, plain: bool, anatomy: Anatomy) -> Head:
    """Return a random head of this `anatomy`, with its shape, heat, hair and ears.

    A `plain` head has well-marked skin and short hair, as a sitter for recognition might.
    """
    sections = anatomy.skull.copy()
    heights = sections[:, 0]
    sections[:, 1] *= 1 + rng.uniform(-0.2, 0.15) * np.clip(heights / 90, 0, 1)  # the jaw
    sections[:, 1] *= 1 + rng.uniform(-0.05, 0.06) * np.exp(-(((heights - 40) / 35) ** 2))  # the cheeks
    sections[1:-1, 2] += rng.uniform(-10, 4) * np.clip(np.abs(heights[1:-1]) / 100, 0, 1) ** 2
    points = rings(sections, GRID, squareness=rng.uniform(0.01, 0.07))
    at = FacialFeatures.draw(rng)
    canvas = Canvas(points, at)
    points[..., 2] += skin.relief(rng, canvas)
    chin = rng.uniform(106, 122) + at.gape
    points[..., 1] = canvas.along([-200, 0, at.mouth, 121], [-200, 0, min(at.mouth, chin - 36), chin])
    landmarks = _landmarks(points, canvas)

    base = SKIN + rng.uniform(-14, 6)
    contrast = rng.uniform(0.9, 1.15) if plain else 0.25 + 1.45 * rng.random() ** 1.5
    nose = canvas.nose(rng.uniform(-18, 18), rng.uniform(3, 10))
    cheeks = skin.cheeks(rng, canvas) * (1 - nose)
    pattern = skin.warmth(rng, canvas, 1.3 if plain else rng.uniform(0, 1) ** 1.5)
    heat = base + contrast * (pattern - rng.uniform(5, 48) * cheeks - rng.uniform(-5, 35) * nose)

    edge = canvas.z - canvas.along(*anatomy.face_edge.T.tolist()) + rng.uniform(-3, 3)
    # Often heat runs smoothly from jaw to neck, so that no edge gives the outline away.
    neck_heat = base + contrast * rng.uniform(-12, 30)
    under_jaw = ramp(rng.uniform(-4, 10) - edge, rng.uniform(12, 45))
    under_jaw = np.maximum(under_jaw, rng.random() * ramp(canvas.y - 92 - 0.25 * canvas.z, 24))
    heat += under_jaw * ramp(canvas.y - 10, 40) * (neck_heat - heat)

    attached = _ears(rng, base, contrast)
    if rng.random() < 0.3:
        chill = rng.uniform(15, 50) if plain else 12 + 160 * rng.random() ** 1.7
        heat -= chill * skin.beard(rng, canvas)
        if chill > 70 and rng.random() < 0.35:
            attached.append(_long_beard(rng, max(base - chill - 10, 35)))

    hair = _Hair(rng, canvas, edge, plain, anatomy.hairline_arch)
    heat += hair.cover * (hair.heat - heat)
    points *= 1 + (hair.depth * hair.bulk)[..., None]
    if not plain:
        attached += hair.loose(rng, points)
    surface = Surface(
        points, heat, hair.face, region=skin.regions(canvas), places=skin.standard_places(canvas)
    )
    return Head(surface, attached, at, landmarks, nose, cheeks, neck_heat, hair.depth, edge)


class _Hair:
    """The hair on the scalp, which also decides where the face ends."""

    def __init__(self, rng: Generator, canvas: Canvas, edge: Field, plain: bool, arch: float) -> None:
        x, y, z = canvas.x, canvas.y, canvas.z
        self.canvas = canvas
        self.bald = not plain and rng.random() < 0.14
        thickness = rng.uniform(0.3, 1) if plain else rng.uniform(0, 1)
        self.level = 182 - 135 * thickness  # thin hair lets the scalp's heat through
        self.depth = 0.0 if self.bald else rng.uniform(0.01, 0.06) + rng.uniform(0, 0.13) * thickness

        hairline = rng.uniform(-88, -56) + rng.uniform(-0.002, 0.011) * x**2 + rng.normal(0, 0.1) * x
        hairline += rng.uniform(0.3, 2.5) * mottle(rng, GRID, (3, 40))
        if rng.random() < 0.3:  # receding at the temples
            hairline -= rng.uniform(4, 20) * np.exp(-(((canvas.side - 40) / 20) ** 2))
        if self.bald:
            hairline = BALD_LINE + 0.002 * x**2
        self.face = np.minimum(y - hairline - arch * np.minimum(canvas.side, 50) ** 2, edge)

        nape = np.interp(z, [-70, -35, -12, 8, 20], [62, 30, -14, -8, rng.uniform(-8, 25)]).astype(np.float32)
        scalp = ramp(nape - y, 14)
        self.cover = ramp(-self.face - 1.5, log_uniform(rng, 3, 16)) * scalp
        tufts = np.tanh(mottle(rng, GRID, rng.integers((14, 20), (34, 50))))
        self.cover *= 1 - rng.random() * (0.5 + 0.5 * tufts) * ramp(y + 45, 40)  # skin shows round the ears
        self.bulk = ramp(-self.face - 14, 24) * ramp(nape - y - 10, 30)
        self.bulk *= 1 + rng.uniform(0.1, 0.45) * mottle(rng, GRID, rng.integers((4, 8), (16, 50)))
        if self.bald:  # stubble, or a fringe round the back
            crown = ramp(y + rng.uniform(45, 75), 30) * ramp(-edge - 10, 25)
            self.cover = scalp * np.maximum(rng.random() ** 2 * crown, 0.15 * rng.random() * self.cover)
        roots = rng.uniform(0.1, 0.7) * np.exp(-np.abs(self.face) / rng.uniform(5, 25))
        temples = rng.uniform(0, 0.6) * ramp(y + 55, 40)  # cut shorter there
        self.heat = self._strands(rng, GRID)
        self.heat += np.maximum(roots, temples) * (190 - self.heat)

    def loose(self, rng: Generator, scalp: Field) -> list[Surface]:
        """Return random surfaces of hair that leaves the scalp: a fringe, long hair down the sides, or a bun.

        The list may be empty. `scalp` has the points of the head's skin.
        """
        if self.bald:
            return []
        parts = []
        if rng.random() < 0.25:
            parts.append(self._fringe(rng, scalp))
        if rng.random() < 0.33:
            parts.append(self._curtain(rng))
        elif rng.random() < 0.15:
            bun = rings(
                [(-40, 0, 0, 0), (-28, 28, 28, -28), (0, 40, 40, -40), (28, 28, 28, -28), (40, 0, 0, 0)],
                (14, 21),
            )
            place = rng.uniform((-10, -135, -110), (10, -40, -50)).astype(np.float32)
            parts.append(Surface(bun + place, self._strands(rng, bun.shape[:2]) * 0.8))
        return parts

    def _strands(self, rng: Generator, shape: tuple[int, ...]) -> Field:
        streaks = mottle(rng, shape, (rng.integers(3, 20), rng.integers(shape[1] // 5, shape[1] * 2 // 3)))
        pattern = rng.uniform(0.2, 1) * slanted(rng, streaks, 0.05) + rng.random() * mottle(
            rng, shape, rng.integers((5, 8), (22, 36))
        )
        return np.asarray(self.level + log_uniform(rng, 0.08, 0.55) * min(205 - self.level, 85) * pattern)

    def _fringe(self, rng: Generator, scalp: Field) -> Surface:
        rows = GRID[0] // 2
        x, y = self.canvas.x[:rows], self.canvas.y[:rows]
        locks = slanted(rng, mottle(rng, x.shape, (2, rng.integers(12, 60))), 0.03)
        ends = rng.uniform(-65, -20) + rng.normal(0, 0.35) * x + rng.uniform(1, 13) * locks - y
        ends = np.minimum(np.minimum(ends, -6 - y), self.canvas.z[:rows] - 5)
        heat = self._strands(rng, x.shape)
        heat += rng.uniform(0.2, 0.8) * np.exp(-np.abs(ends) / 8) * (190 - heat)
        wisps = rng.random() < 0.12
        if wisps:
            ends = np.minimum(ends, 10 * (locks - 1.2))
        return Surface(scalp[:rows] * 1.035, heat, TOO_THIN if wisps else -1.0, solid=ends)

    def _curtain(self, rng: Generator) -> Surface:
        shape, length, grow = (50, 91), rng.uniform(50, 270), 1.04 + self.depth
        flare, forward = rng.uniform((66, 20), (105, 85))
        top = SKULL[:6] * grow
        points = rings(
            [*top, (length / 2, (top[-1, 1] + flare) / 2, 85, -105), (length, flare, forward, -115)], shape
        )
        x, y, z = coordinates(points)
        angle = np.abs(np.arctan2(x - rng.normal(0, 14) * ramp(-y - 20, 60), z + 8))
        cheek, neck = rng.uniform((0.85, 0.8), (1.6, 1.6))
        opening = np.interp(y, [rng.uniform(-112, -82), -62, -10, 110], [-0.1, 0.7 * cheek, cheek, neck])
        ragged = mottle(rng, shape, (4, 40))
        solid = np.minimum(80 * (angle - opening) + 2 * ragged, length - 25 + 14 * ragged - y)
        heat = self._strands(rng, shape) * (1 - rng.uniform(0, 0.5) * ramp(y - 40, 130))
        heat += rng.uniform(0, 0.6) * np.exp(-np.abs(solid) / 10) * ramp(90 - y, 40) * (185 - heat)
        return Surface(points, heat, solid=solid)


def _landmarks(points: Field, canvas: Canvas) -> Field:
    at = canvas.features
    places = np.array([(0, at.tip, 0), (-at.canthus, 0, 0), (at.canthus, 0, 0)], np.float32)
    for place in places:
        distance = (canvas.x - place[0]) ** 2 + (canvas.y - place[1]) ** 2 + 1e4 * (canvas.z < 0)
        place[1:] = points.reshape(-1, 3)[distance.argmin(), 1:]
    return places


def _ears(rng: Generator, warmth: float, contrast: float) -> list[Surface]:
    """Return two ears, each a cold rim and ridge round a hot canal.

    `warmth` is their basic heat, and `contrast` strengthens that pattern.
    """
    radius, angle = np.meshgrid(np.linspace(0, 1, 14), np.linspace(0, 2 * np.pi, 28))
    height, breadth, flare, chill, drop = rng.uniform((26, 16, 0.12, 10, 8), (37, 23, 0.6, 135, 22))
    down = height * radius * np.sin(angle)
    back = breadth * radius * np.cos(angle) * (1 - 0.008 * down) - 0.2 * down + breadth - 2
    rim = radius**3 * ramp(back - rng.uniform(-4, 8), 14)
    ridge = np.exp(-(((radius - rng.uniform(0.4, 0.65)) / 0.14) ** 2)) * ramp(back - rng.uniform(-5, 12), 10)
    canal = np.exp(-((back - 8) ** 2 + (down - 3) ** 2) / 70)
    pattern = 8 - chill * rim - rng.uniform(10, 90) * ridge + rng.uniform(0, 35) * canal
    pattern += rng.uniform(0.1, 0.6) * chill * radius * mottle(rng, radius.shape, (9, 4))
    heat = np.maximum(warmth + contrast**0.5 * pattern, 40)
    across = 75 + flare * back - 0.08 * down
    return [Surface(nodes(side * across, drop + down, 3 - back), heat) for side in (-1, 1)]


def _long_beard(rng: Generator, heat: float) -> Surface:
    """Return the part of a beard that hangs below the jawline, and so does not count as face."""
    shape, length = (20, 41), rng.uniform(145, 260)
    points = rings([(60, 58, 70, 0), (120, 55, 68, 20), (length, rng.uniform(15, 55), 105, 60)], shape)
    streaks = mottle(rng, shape, (4, 25))
    return Surface(
        points, 0.8 * heat + 8 * streaks, solid=length - 12 + 10 * streaks - points[..., 1], recess=15
    )
