"""What is worn on a head and must not be taken for face: spectacles, headwear and masks."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from thermoseg.phantoms.head import SKULL, Head
from thermoseg.phantoms.surfaces import (
    TOO_THIN,
    Surface,
    coordinates,
    fabric,
    mottle,
    nodes,
    ramp,
    ribbon,
    rings,
    rotation,
)

HEADWEAR = ("cap", "hat", "hood", "scarf")


def model_glasses(rng: Generator, warmest: float) -> list[Surface]:
    """Return random spectacles, whose lenses have a heat of up to about `warmest`.

    Glass is opaque to long-wave infrared, so lenses are cold patches.
    """
    width, height, squareness, droop, gap, level = rng.uniform(
        (22, 12, 0, 0, 4, 0), (32, 24, 0.2, 0.25, 9, 9)
    )
    heat, bend = rng.uniform((15, 0.002), (warmest, 0.008))
    radius, angle = np.meshgrid([0, 0.4, 0.7, 0.86, 0.9, 1], np.linspace(0, 2 * np.pi, 37))
    reach = radius * (1 + squareness * np.sin(2 * angle) ** 2)
    u, v = reach * np.cos(angle), reach * np.sin(angle)
    x = gap + width * (1 + u + 0.8 * droop * np.maximum(v, 0) ** 2 * (u < 0.3))
    y = level + height * (np.maximum(v, rng.uniform(-1.1, -0.7)) + rng.normal(0, 0.15) * u * (v > 0))
    glow = rng.uniform(0, 30) * radius**4 + rng.uniform(-15, 35) * (radius > 0.88)
    lens = nodes(x, y, 105 - bend * x**2)

    outer, top = gap + 2 * width, level - 0.5 * height
    thick = rng.random() < 0.4
    thickness, face = (rng.uniform(6, 13), -1.0) if thick else (rng.uniform(1.5, 4), TOO_THIN)
    wire_heat = heat + (rng.uniform(0, 30) if thick else rng.uniform(10, 75))
    hinge = 105 - bend * outer**2
    arm = [(outer - 5, top, hinge + 2), (max(outer + 2, 73), top, hinge - 9), (80, -4, 30), (82, -6, -10)]
    bridge = [(0, top, 105), (gap + 9, top + 1, 104)]
    right = [
        Surface(lens, heat + glow + rng.uniform(0, 5) * mottle(rng, x.shape, (4, 3))),
        ribbon(arm, thickness * np.array([1.2, 1.1, 0.6, 0.4]), wire_heat, face),
        ribbon(bridge, thickness * rng.uniform(0.8, 1.6), wire_heat, face),
    ]
    left = [replace(part, points=part.points * (-1, 1, 1)) for part in right]
    return right + left


def model_headphones(rng: Generator) -> list[Surface]:
    height, depth, heat = rng.uniform((30, 22, 35), (52, 42, 140))
    sections = [(-1, 0, 0, 0), (-0.7, 0.7, 0.7, -0.7), (0, 1, 1, -1), (0.7, 0.7, 0.7, -0.7), (1, 0, 0, 0)]
    cup = rings(np.array(sections) * (height, 24, depth, depth), (12, 17))
    angle, edge = np.meshgrid(np.linspace(0, np.pi, 20), [-25, 5])
    band = Surface(nodes(95 * np.cos(angle), -138 * np.sin(angle), edge), 0.7 * heat)
    return [band, *(Surface(cup + nodes(side * 86, 15, -16), heat) for side in (-1, 1))]


def pushed_up(rng: Generator, glasses: list[Surface]) -> list[Surface]:
    """Return the `glasses` moved up, so that they rest on the forehead or in the hair."""
    turn = 1.08 * rotation(0, rng.uniform(25, 55))
    return [part.turned(turn) for part in glasses]


def model_headwear(rng: Generator, head: Head, kind: str, plain: bool = False) -> list[Surface]:
    """Return random headwear that fits the head. `kind` is "cap", "hat", "hood" or "scarf".

    `plain` headwear is cool, and leaves the throat bare.
    """
    level, grow = rng.uniform(35, 85 if plain else 140), 1.07 + 1.2 * head.hair_depth
    if kind in ("hood", "scarf"):
        return [_hood(rng, level, grow, tight=kind == "scarf", plain=plain)]

    shape, brow = (36, 71), rng.uniform(-68, -24)
    crown = rings(
        [*SKULL[:6] * grow * (rng.uniform(1, 1.15), 1, 1, 1), (25, 76 * grow, 88, -100)], shape, 0.05
    )
    x, y, z = coordinates(crown)
    above_hem = np.interp(z, [-110, 100], [rng.uniform(-15, 24), brow]) - y
    heat = fabric(rng, shape, level) + rng.uniform(-15, 35) * np.exp(-(((above_hem - 14) / 14) ** 2))
    parts = [Surface(crown, heat, solid=above_hem)]
    all_round = kind == "hat" and rng.random() < 0.25
    if kind == "cap" or all_round:
        reach = np.pi if all_round else 1.25
        out, angle = np.meshgrid(np.linspace(0, 1, 8), np.linspace(-reach, reach, 31))
        x, z = 76 * grow * np.sin(angle), 95 * grow * np.cos(angle) - 5
        if all_round:
            wider = 1 + rng.uniform(0.25, 0.7) * out
            x, y, z = x * wider, brow - 4 + 0.15 * (95 - z) + rng.uniform(-5, 25) * out, z * wider
        else:
            peak = out * np.cos(angle * 1.2) ** 0.6
            y = brow - 6 + rng.uniform(12, 34) * np.sin(angle) ** 2 + rng.uniform(-20, 26) * peak
            z = z + rng.uniform(55, 80) * peak
        parts.append(Surface(nodes(x, y, z), level * (rng.uniform(0.6, 0.95) - 0.3 * out)))
    askew = rng.normal(0, (30, 2, 7) if rng.random() < 0.25 else (3, 2, 2))
    return [part.turned(rotation(*askew)) for part in parts]


def _hood(rng: Generator, level: float, grow: float, tight: bool, plain: bool) -> Surface:
    shape = (50, 81)
    if tight:
        sections = [*SKULL[:9] * grow, (118, 62, 90, -75), (150, 72, 60, -85), (215, 135, 95, -118)]
    else:
        peak, width, front = rng.uniform((-165, 98, 70), (-138, 135, 115))
        sections = [(peak, 0, -15, -15), (peak + 10, 45, 50, -75), (-95, 0.8 * width, front, -125)]
        sections += [(-20, width, front, -140), (70, width, front - 25, -130), (175, 96, 65, -110)]
    points = rings(np.array(sections), shape)
    x, y, z = coordinates(points)
    top, bottom, half = (
        rng.uniform((-85, 108, 58), (-45, 135, 74))
        if tight
        else rng.uniform((-120, 120, 66), (-60, 200, 100))
    )
    if plain:
        bottom, half = 230, 92
    hole = np.abs(x / half) ** 2.3 + np.abs((2 * y - top - bottom) / (bottom - top)) ** 2.3 - 1
    heat = fabric(rng, shape, level) + rng.uniform(-10, 35) * np.exp(-4 * np.abs(hole))
    return Surface(points, heat, solid=np.maximum(hole, -z / 30))


def model_face_mask(rng: Generator, head: Head) -> list[Surface]:
    """A surgical or cloth mask, warmed by breath, and at times pulled below the nose or the mouth."""
    shape, tip = (44, 61), head.features.tip
    top = rng.choice([rng.uniform(10, 24), tip + 13, rng.uniform(88, 100)], p=[0.82, 0.1, 0.08])
    tent = rng.uniform(116, 128) if top < tip else 104
    sections = [(0, 78, 97, -90), (tip, 77, tent, -76), (72, 73, tent - 6, -55), (100, 60, 103, -20)]
    points = rings([*sections, (120, 38, 93, 12), (131, 0, 62, 62)], shape, squareness=0.03)
    x, y, z = coordinates(points)
    hem = y - top - rng.uniform(4, 20) * (1 - np.exp(-((x / rng.uniform(22, 55)) ** 2)))
    solid = np.minimum(hem, z - rng.uniform(12, 45))
    level = rng.uniform(70, 150) if rng.random() < 0.45 else rng.uniform(140, 192)
    breath = np.exp(
        -((x / rng.uniform(20, 50)) ** 2) - ((y - rng.uniform(50, 80)) / rng.uniform(18, 40)) ** 2
    )
    pleats = rng.uniform(0, 11) * np.sin((y + 0.004 * x**2) / rng.uniform(2, 5))
    heat = level + (rng.uniform(level - 45, 228) - level) * breath + pleats
    touching = np.maximum(ramp(np.abs(x) - rng.uniform(40, 70), 20), ramp(y - rng.uniform(95, 125), 15))
    heat += rng.uniform(0, 0.7) * touching * (190 - heat)  # where the cloth lies on cheek and chin
    heat += rng.uniform(2, 14) * mottle(rng, shape, (7, 14))
    heat += rng.uniform(-50, 15) * ramp(7 - solid, 6)  # the seam, and the wire over the nose
    loops = [
        ribbon([(side * across, down, 40), (side * 78, ear, 2)], 2.5, level)
        for side in (-1, 1)
        for across, down, ear in ((71, top + 18, -4), (56, 95, 48))
    ]
    return [Surface(points, heat, solid=solid), *loops]
