"""A body from the neck to the feet, dressed for any weather."""

import numpy as np
from numpy.random import Generator

from thermoseg.phantoms.surfaces import (
    Field,
    Surface,
    coordinates,
    fabric,
    log_uniform,
    mottle,
    nodes,
    ramp,
    rings,
    tube,
)


def model_body(rng: Generator, skin: float, plain: bool) -> list[Surface]:
    """Return the surfaces of a random body: neck, torso, clothes and limbs.

    `skin` is the neck's heat. A `plain` body is well covered, and keeps its hands down.
    """
    girth, span = rng.uniform((48, 165), (70, 230))
    cloth = rng.uniform(45, 110) if plain else rng.uniform(35, 180)
    bare = not plain and rng.random() < 0.07
    drop = rng.uniform(12, 24) if plain else rng.uniform(-18, 40)  # a long neck, or hunched shoulders
    parts = [_neck(rng, girth, skin), *_torso(rng, girth, span, drop, skin, cloth, bare)]
    if not bare and rng.random() < (0.25 if plain else 0.5):
        parts += _collar(rng, girth, drop, cloth)
    if not plain and rng.random() < 0.07:
        parts.append(_muffler(rng, girth))
    sleeve = 0.0 if bare else float(rng.choice([0.05, 0.3, 1.0], p=[0.1, 0.3, 0.6]))
    trousers = rng.uniform(50, 170)
    for side in (-1, 1):
        shoulder = np.array([side * (span - 25), 215 + drop, -25])
        parts += _arm(
            rng, shoulder, skin, cloth, 1.0 if plain else sleeve, raised=not plain and rng.random() < 0.1
        )
        foot = np.array([side * rng.uniform(70, 190), 1530, rng.normal(0, 110)])
        leg = tube(np.array([side * 85, 740, -15]), foot, [92, 74, 54, 56, 36], (24, 15))
        parts.append(Surface(leg, fabric(rng, leg.shape[:2], trousers)))
    return parts


def _neck(rng: Generator, girth: float, skin: float) -> Surface:
    shape, throat, jowl = (36, 51), rng.uniform(30, 56), rng.uniform(0, 1) ** 2
    sections = [
        (15, girth + 3, 50, -82),
        (85, girth + 5 * jowl, 60, -68),
        (116, girth + 3 * jowl, throat + 28 * jowl, -68),
        (140, girth, throat + 8 * jowl, -72),
        (215, girth + 10, throat - 6, -90),
    ]
    points = rings(sections, shape)
    points[..., 2] -= rng.uniform(0, 0.3) * np.maximum(points[..., 1] - 60, 0)  # the head is held forward
    x, y, _ = coordinates(points)
    heat = skin + rng.uniform(1, 8) * mottle(rng, shape, (4, 14))
    heat -= rng.uniform(-4, 16) * np.exp(-((x / 22) ** 2))  # the arteries run at the sides
    heat += rng.normal(0, 6) * np.exp(-(((y - rng.uniform(128, 160) + 0.008 * x**2) / 4) ** 2))  # a crease
    return Surface(points, heat)


def _torso(
    rng: Generator, girth: float, span: float, drop: float, skin: float, cloth: float, bare: bool
) -> list[Surface]:
    shape, belly = (80, 91), rng.uniform(-30, 15)
    sections = [
        (98 + drop, girth - 8, -10, -68),
        (122 + drop, girth + 20, 18, -86),
        (148 + drop, span - 62, 42, -100),
        (174 + drop, span - 22, 58, -108),
        (225 + drop, span - 5, 80, -115),
        (340, span - 18, 100, -118),
        (560, span - 25 + belly, 98 + belly, -105),
        (780, span - 15, 85, -120),
    ]
    points = rings(sections, shape, squareness=0.08)
    x, y, z = coordinates(points)
    front = ramp(z + 25, 30)
    scoop, breadth = (
        rng.uniform((25, 35), (70, 60)) if rng.random() < 0.6 else rng.uniform((50, 35), (150, 100))
    )
    neckline = 112 + drop + front * scoop * np.exp(-(np.abs(x / breadth) ** rng.uniform(1.2, 3.5)))
    dressed = ramp(y - (700 if bare else neckline), 7)
    clothes = fabric(rng, shape, cloth) + rng.uniform(0, 0.3) * (skin - cloth) * np.exp(
        -(((y - 165) / 40) ** 2)
    )
    if rng.random() < 0.3:  # a jacket, open over a shirt
        shirt = front * ramp(rng.uniform(20, 80) + rng.normal(0, 0.08) * (y - 200) - np.abs(x), 6)
        clothes += shirt * (fabric(rng, shape, rng.uniform(100, 180)) - clothes)
    chest = skin - rng.uniform(0, 25) * ramp(y - 200, 80) + rng.uniform(2, 8) * mottle(rng, shape, (14, 16))
    return [Surface(points, chest + dressed * (clothes - chest))]


def _collar(rng: Generator, girth: float, drop: float, cloth: float) -> list[Surface]:
    up, angle = np.meshgrid(np.linspace(0, 1, 8), np.linspace(max(rng.uniform(-0.5, 0.9), 0), np.pi, 24))
    flare, height, dip = rng.uniform((4, 18, 15), (45, 55, 45))
    radius = girth + 7 + flare * (1 - rng.uniform(0.3, 1) * up)
    y = 130 + 0.6 * drop - height * up + dip * (0.5 + 0.5 * np.cos(angle)) ** 2
    heat = fabric(rng, up.shape, cloth * rng.uniform(0.5, 1)) + rng.uniform(0, 45) * up**6
    return [
        Surface(nodes(side * radius * np.sin(angle), y, radius * np.cos(angle) - 13), heat)
        for side in (-1, 1)
    ]


def _muffler(rng: Generator, girth: float) -> Surface:
    shape, top = (20, 41), rng.uniform(85, 125)
    points = rings(
        [(top, girth + 10, 75, -80), (top + 30, girth + 32, 98, -100), (215, girth + 40, 92, -112)], shape
    )
    return Surface(points, fabric(rng, shape[::-1], rng.uniform(35, 120)).T)


def _arm(
    rng: Generator, shoulder: Field, skin: float, cloth: float, sleeve: float, raised: bool
) -> list[Surface]:
    """Return an arm with its hand, which hangs from the point `shoulder` unless it is `raised`.

    `skin` and `cloth` are levels of heat. `sleeve` is the share of the arm that is covered.
    """
    side = np.sign(shoulder[0])
    elbow = shoulder + np.array([side * rng.uniform(15, 80), 275, rng.normal(0, 40)])
    wrist = elbow + rng.uniform((-110, 60, 20), (30, 250, 190)) * (side, 1, 1)
    if raised:  # waving, or at the chin, the cheek or the ear
        wrist = rng.uniform((0, 60, 90), (300, 300, 190)) * (side, 1, 1)
        elbow = (shoulder + wrist) / 2 + np.array([side * rng.uniform(30, 130), 210, 50])
    bare_heat, parts = skin - rng.uniform(5, 40), []
    for start, end, radii, covered in (
        (shoulder, elbow, [56, 50, 42], 2 * sleeve),
        (elbow, wrist, [42, 40, 27], 2 * sleeve - 1),
    ):
        points = tube(start, end, radii, (18, 17))
        heat = bare_heat + 6 * mottle(rng, points.shape, (4, 5))
        dressed = np.linspace(0, 0.99, len(points))[:, None] < covered
        parts.append(Surface(points, np.where(dressed, fabric(rng, points.shape[:2], cloth), heat)))
    return parts + model_hand(rng, wrist, wrist - elbow, skin + 8 - log_uniform(rng, 8, 100))


def model_hand(rng: Generator, wrist: Field, direction: Field, heat: float) -> list[Surface]:
    forward = direction / np.linalg.norm(direction) + rng.normal(0, 0.2, 3)
    across = np.cross(forward, (rng.normal(0, 0.5), 0, 1))
    across /= np.linalg.norm(across)
    length, spread, chill = rng.uniform((15, 0, 0), (80, 0.3, 35))
    parts = [Surface(tube(wrist, wrist + 65 * forward, [26, 38, 34], (8, 11)), heat)]
    for finger in (-1.5, -0.5, 0.5, 1.5, 2.6):
        thumb = finger > 2
        knuckle = wrist + (35 if thumb else 85) * forward + 17 * finger * across
        points = tube(knuckle, knuckle + length * (forward + spread * finger * across), [10, 8], (6, 7))
        parts.append(Surface(points, heat - np.linspace(0, chill, len(points))[:, None]))
    return parts
