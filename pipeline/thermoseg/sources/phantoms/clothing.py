"""What surrounds a face and must not be taken for it: neck, clothes, glasses and headwear."""

import numpy as np

from thermoseg.sources.phantoms.head import SKULL, Head
from thermoseg.sources.phantoms.surfaces import Surface, folds, mottle, nodes, open_front, ramp, rings, wire


def model_body(rng: np.random.Generator, head: Head) -> list[Surface]:
    girth, neckline, scoop, cloth = rng.uniform((52, 95, 30, 45), (65, 114, 65, 125))
    shape = (40, 70)
    throat = rng.uniform(40, 66)
    neck = rings([(20, girth, 60, -78), (112, girth, throat, -68), (150, girth + 6, 38, -80)], shape)
    neck_heat = head.neck_heat + 7 * mottle(rng, shape, (4, 16))

    shape, span = (90, 160), rng.uniform(185, 225)
    sections = [
        (92, girth - 4, 10, -72),
        (114, girth + 26, 28, -88),
        (138, span - 55, 48, -100),
        (164, span - 12, 62, -108),
        (215, span + 8, 82, -115),
        (330, span + 20, 98, -118),
        (620, span + 20, 98, -110),
    ]
    chest = rings(sections, shape)
    x, y, z = np.moveaxis(chest, -1, 0)
    below_neckline = y - neckline - 12 - scoop * np.exp(-((x / 48) ** 2)) * ramp(z + 20, 30)
    clothes = cloth * (0.55 + 0.7 * folds(rng, shape, (7, 44))) + 4 * mottle(rng, shape, (35, 90))
    clothes += 30 * np.exp(-(((y - 150) / 30) ** 2))  # cloth lies close on the shoulders
    chest_heat = clothes + ramp(-below_neckline, 11) * (head.neck_heat - clothes)
    surfaces = [Surface(neck * head.size, neck_heat), Surface(chest * head.size, chest_heat)]

    if rng.random() < 0.65:
        up, angle = np.meshgrid(np.linspace(0, 1, 8), np.linspace(max(rng.uniform(-0.2, 0.8), 0), np.pi, 30))
        radius = girth + 30 - 20 * up
        y = neckline + 22 - rng.uniform(20, 38) * up + 38 * (0.5 + 0.5 * np.cos(angle)) ** 2
        heat = cloth * (0.4 + 0.35 * folds(rng, up.shape, (6, 4))) + 45 * up**6
        for side in (-1, 1):
            collar = nodes(side * radius * np.sin(angle), y, radius * np.cos(angle) - 16)
            surfaces.append(Surface(collar * head.size, heat))
    return surfaces


def model_glasses(rng: np.random.Generator, head: Head) -> list[Surface]:
    """Glass is opaque to long-wave infrared, so lenses are cold patches."""
    width, height, squareness, heat = rng.uniform((22, 13, 0, 20), (29, 22, 0.14, 75))
    radius, angle = np.meshgrid(np.linspace(0, 1, 6), np.linspace(0, 2 * np.pi, 36))
    reach = radius * (1 + squareness * np.sin(2 * angle) ** 2)
    x, y = 7 + width + width * reach * np.cos(angle), 4 + height * reach * np.sin(angle)
    lenses, wires = [], []
    for side in (-1, 1):
        lenses.append(Surface(nodes(side * x, y, 103 - 0.004 * x**2) * head.size, heat + 28 * radius**4))
        arm = np.array([(7 + 2 * width, -2, 89), (74, -3, 72), (80, -4, 30), (80, -6, -8)])
        bridge = np.array([(0, -5, 104), (9, -3, 103)])
        wires += [wire((path * (side, 1, 1) * head.size).tolist(), 2.6, heat + 55) for path in (arm, bridge)]
    return lenses + wires


def model_headwear(rng: np.random.Generator, head: Head, kind: str) -> list[Surface]:
    shape, cloth = (50, 110), rng.uniform(45, 85)
    heat = cloth * (0.75 + 0.4 * folds(rng, shape, (5, 14)))
    if kind == "hood":
        sections = [(-142, 0, -15, -15), (-132, 45, 50, -75), (-95, 92, 90, -120), (-20, 118, 90, -135)]
        hood = rings([*sections, (70, 116, 60, -125), (165, 96, 55, -105)], shape)
        hood = open_front(hood, [-118, -100, -40, 70, 135, 165], [0, 0.75, 1.25, 1.3, 0.9, 0.15])
        return [Surface(hood * head.size, 0.9 * heat)]

    crown = rings(SKULL[:6] * (1.13, 1.15, 1.1, 1.17), shape, squareness=0.05)
    _, y, z = np.moveaxis(crown, -1, 0)
    low = np.clip((y + 131) / 111, 0, 1)
    brow = rng.uniform(-56, -28)
    crown[..., 1] += low**2 * np.interp(z, [-110, 100], [22, brow + 21])
    crown[..., 2] += 4
    surfaces = [Surface(crown * head.size, heat + 22 * np.sin(np.pi * low**2))]
    if kind == "cap":
        out, angle = np.meshgrid(np.linspace(0, 1, 8), np.linspace(-1.25, 1.25, 30))
        peak = out * np.cos(angle * 1.2) ** 0.6
        y = brow - 8 + rng.uniform(16, 28) * np.sin(angle) ** 2 + rng.uniform(-20, 14) * peak
        brim = nodes(86 * np.sin(angle), y, 104 * np.cos(angle) + 68 * peak)
        surfaces.append(Surface(brim * head.size, cloth * (0.85 - 0.3 * out)))
    return surfaces
