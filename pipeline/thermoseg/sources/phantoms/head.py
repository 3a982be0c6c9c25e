"""A subject's head: its shape, the heat of its skin and hair, and where the face ends."""

from dataclasses import dataclass

import cv2
import numpy as np

from thermoseg.sources.phantoms.surfaces import Field, Surface, mottle, nodes, open_front, ramp, rings

GRID = (120, 220)
SKULL = np.array(  # y, half width, front, back
    [
        (-116, 0, -8, -8),
        (-112, 24, 24, -40),
        (-100, 46, 54, -68),
        (-80, 63, 75, -88),
        (-50, 74, 87, -99),
        (-18, 76, 91, -100),
        (10, 74, 88, -92),
        (40, 70, 90, -72),
        (68, 63, 92, -40),
        (88, 54, 88, -8),
        (104, 41, 89, 18),
        (115, 26, 86, 44),
        (121, 0, 70, 70),
    ]
)
# Where scalp, ear and neck begin, seen from the side: y, z
FACE_EDGE = np.array(
    [(-62, 52), (-40, 48), (-22, 43), (-8, 30), (15, 19), (45, 8), (70, 6), (90, 12), (121, 25)]
)


@dataclass(frozen=True)
class Head:
    skin: Surface
    attached: list[Surface]  # ears, and hair that hangs
    nose: Field  # how much of the cold each node of the skin takes
    cheeks: Field
    size: Field  # against the average head, along x, y and z
    neck_heat: float


def model_head(rng: np.random.Generator) -> Head:
    sections = SKULL.astype(float)
    sections[:, 1] *= 1 + rng.uniform(-0.16, 0.2) * np.clip(sections[:, 0] / 90, 0, 1)  # the jaw
    points = rings(sections, GRID, squareness=rng.uniform(0.01, 0.06))
    x, y, z = np.moveaxis(points.copy(), -1, 0)
    front = ramp(z - 35, 25)

    def spot(across: float, down: float, width: float, height: float, arch: float = 0.0) -> Field:
        """A patch on each side of the face, whose ends droop by `arch`."""
        u = (np.abs(x) - across) / width
        return np.asarray(front * np.exp(-np.minimum(u**2 + ((y - down - arch * u**2) / height) ** 2, 30)))

    eye, tip, mouth, lips = rng.uniform((29, 36, 66, 20), (35, 45, 76, 27))
    bridge = np.interp(y, [-14, 0, tip - 6, tip, tip + 10], [0, 0.1, 0.95, 1, 0])
    nose = (
        front * bridge * np.exp(-np.minimum((x / np.interp(y, [0, tip], [8, rng.uniform(13, 18)])) ** 2, 30))
    )
    points[..., 2] += (
        rng.uniform(17, 25) * nose
        - 9 * spot(eye - 4, 2, 20, 12)
        + 6 * spot(0, mouth, lips, 12)
        - 5 * spot(0, mouth, lips, 2.5)
        + rng.uniform(0, 7) * spot(0, 104, 22, 12)
    )

    warmth = rng.uniform(178, 208)
    cheeks = spot(*rng.uniform((38, 30, 16, 16), (52, 48, 25, 28)))
    own = 0.7 * mottle(rng, GRID, (9, 20))  # blood supply differs between people, less between sides
    marks = [  # the least and most heat that each adds
        (8, 26, spot(0, -45, 55, 28)),  # forehead
        (28, 48, spot(eye - 17, 3, 8, 10)),  # inner corners of the eyes
        (8, 22, spot(eye, -2, 18, 11)),
        (-42, -22, spot(eye + 1, 1, 13, 3.2, 2)),  # lashes
        (-62, -24, spot(eye + 2, -rng.uniform(16, 22), 19, rng.uniform(3, 5.5), 4)),  # brows
        (-62, -30, spot(9, tip + 6, 6, 3.5)),  # nostrils
        (6, 24, spot(lips + 2, tip + 12, 7, 20)),
        (6, 22, spot(0, mouth, lips + 8, 16)),
        (14, 32, spot(0, mouth, lips, 2.2, rng.uniform(-2, 3))),
        (-34, -14, spot(0, mouth + 7, lips - 4, 4, -2) + spot(0, mouth - 6, lips - 3, 3, 2)),
        (-28, 0, spot(0, 105, 22, 13)),  # chin
        (-48, -16, cheeks),
        (-40, -5, nose),
        (7, 11, mottle(rng, GRID, (11, 22))),
        (7, 11, own + own[:, ::-1]),
        (3, 5, mottle(rng, GRID, (36, 80))),
        (17, 25, _vessels(rng) * (1 - nose)),
    ]
    heat = warmth + sum(rng.uniform(least, most) * mark for least, most, mark in marks)
    if rng.random() < 0.25:
        beard = ramp(y - 88 + 0.012 * x**2, 16) + spot(0, mouth - 12, lips + 4, 6, 7)
        heat -= beard * ramp(z, 20) * (rng.uniform(25, 55) + 11 * mottle(rng, GRID, (45, 130)))

    hairline = rng.uniform(-92, -58) + rng.uniform(-0.004, 0.007) * x**2 + rng.normal(0, 0.14) * x
    hairline += rng.uniform(0.5, 3) * mottle(rng, GRID, (3, 50))
    face = np.minimum(y - hairline, z - np.interp(y, *FACE_EDGE.T) + rng.uniform(-4, 4))
    # Heat runs smoothly from jaw to neck, so that no edge gives the outline away.
    neck_heat = warmth + rng.uniform(-8, 26)
    below_jaw = np.maximum(ramp(8 - face, 36), rng.uniform(0.2, 1) * ramp(y - 92 - 0.25 * z, 24))
    heat += below_jaw * ramp(y - 10, 40) * (neck_heat - heat)
    nape = np.interp(z, [-70, -35, -12, 8, 20], [62, 30, -14, -8, rng.uniform(-8, 22)])
    hair = ramp(-face - 2, rng.uniform(5, 14)) * ramp(nape - y, 14)
    depth = rng.uniform(0.15, 1)  # thin hair lets the scalp's heat through
    strands = 10 * mottle(rng, GRID, (14, 120)) + 12 * mottle(rng, GRID, (12, 24))
    heat += hair * (158 - 100 * depth + strands + 35 * np.exp(-np.abs(face) / 12) - heat)
    points *= 1 + (0.1 * depth * ramp(-face - 16, 26) * ramp(nape - y - 10, 30))[..., None]

    size = rng.uniform((0.91, 0.93, 0.94), (1.08, 1.06, 1.05)).astype(np.float32)
    parts = _ears(rng, warmth)
    if rng.random() < 0.2:
        parts.append(_long_hair(rng, 150 - 95 * depth))
    attached = [Surface(points * size, heat) for points, heat in parts]
    return Head(Surface(points * size, heat, face), attached, nose, cheeks, size, neck_heat)


def _vessels(rng: np.random.Generator) -> Field:
    """Branching warm lines, drawn on the skin's own grid so that they turn with it."""
    zoom = 3
    canvas = np.zeros((GRID[0] * zoom, GRID[1] * zoom), np.uint8)
    roots = [(0.02, 0.44), (0.21, 0.5), (0.19, 0.42), (0.15, 0.76)]  # brow, temple and jaw
    for side in (-1, 1):
        for across, down in roots:
            start = np.array([0.5 + side * across, down]) * canvas.shape[::-1] + rng.normal(0, 7, 2)
            heading = -np.pi / 2 - side * rng.uniform(-0.2, 1) * across * 5
            for steps, strength in ((22, 255), (13, 190), (9, 150)):
                turns = heading + np.cumsum(rng.normal(0, 0.27, steps))
                path = start + 4 * np.cumsum(np.stack([np.cos(turns), np.sin(turns)], axis=-1), axis=0)
                cv2.polylines(canvas, [path.astype(np.int32)], False, (strength,), 3)
                start, heading = path[rng.integers(steps // 3, steps)], heading + rng.choice([-0.9, 0.9])
    return cv2.resize(cv2.GaussianBlur(canvas, (0, 0), 2.2), GRID[::-1], interpolation=cv2.INTER_AREA) / 140


def _ears(rng: np.random.Generator, warmth: float) -> list[tuple[Field, Field]]:
    radius, angle = np.meshgrid(np.linspace(0, 1, 10), np.linspace(0, 2 * np.pi, 28))
    height, flare, chill = rng.uniform((25, 0.15, 25), (31, 0.45, 85))
    down = height * radius * np.sin(angle)
    back = 17 * radius * np.cos(angle) * (1 - 0.008 * down) - 0.2 * down + 15
    rim = radius**2 * ramp(back - 6, 14)
    heat = warmth + 10 - chill * rim - 42 * np.exp(-(((radius - 0.55) / 0.14) ** 2)) * ramp(back - 10, 10)
    return [(nodes(side * (73 + flare * back - 0.08 * down), 16 + down, 3 - back), heat) for side in (-1, 1)]


def _long_hair(rng: np.random.Generator, heat: float) -> tuple[Field, Field]:
    shape, length = (40, 110), rng.uniform(70, 150)
    sections = [(-129, 0, -8, -8), (-114, 50, 54, -72), (-70, 81, 88, -108), (0, 88, 84, -110)]
    hair = rings([*sections, (length, 90, 60, -100)], shape)
    hair = open_front(hair, [-100, -60, 0, length], [0, 0.9, *rng.uniform(1.1, 1.5, 2)])
    return hair, heat + 10 * mottle(rng, shape, (5, 70)) + 9 * mottle(rng, shape, (6, 14))
