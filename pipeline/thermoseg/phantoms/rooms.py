"""What else a camera sees: walls, streets and hot things."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from thermoseg.phantoms.surfaces import ROOM, Field, log_uniform, mottle, slanted

Prop = Callable[[Generator, Field, Field, float], None]  # paints on a picture, at a place and of a size


def plain_wall(rng: Generator, shape: tuple[int, int]) -> Field:
    """An uneven wall with a few things, out of focus, that are a little warmer or colder."""
    wall = rng.uniform(6, 30) + 2.5 * mottle(rng, shape, (3, 4))
    return _cluttered(rng, wall, count=int(rng.integers(4)), contrast=8, blur=min(shape) / 120)


def surroundings(rng: Generator, shape: tuple[int, int], face_width: float) -> Field:
    """Return the heat of a random background with things in it: a cool room, a warm one, or a sunny street.

    The street may be as hot as skin. Lamps, mugs and the like are sized to suit a face of `face_width`
    pixels.
    """
    kind = rng.choice(["cool", "warm", "street"], p=[0.6, 0.22, 0.18])
    level, contrast = {
        "cool": (ROOM + rng.uniform(-15, 25), log_uniform(rng, 2, 30)),
        "warm": (rng.uniform(50, 135), log_uniform(rng, 4, 45)),
        "street": (rng.uniform(90, 245), rng.uniform(15, 70)),
    }[str(kind)]
    picture = level + 0.5 * contrast * mottle(rng, shape, rng.integers(2, 6, 2))
    if kind == "street":  # ground, kerbs and lawns recede in bands
        bands = np.tanh(3 * mottle(rng, shape, (rng.integers(3, 12), 2)))
        picture += 0.7 * contrast * bands + rng.uniform(0, 9) * mottle(rng, shape, np.array(shape) // 3)
    count = int(log_uniform(rng, 1, 70 if kind == "street" else 30))
    picture = _cluttered(rng, picture, count, contrast, blur=log_uniform(rng, 0.3, 2))
    if rng.random() < 0.2:
        picture += max(contrast, 20) * _texture(rng, shape)
    for _ in range(rng.poisson(min(0.35 * max(shape) / face_width, 2))):
        add_prop(rng, picture, rng.uniform(0, shape[::-1]), face_width * log_uniform(rng, 0.25, 2))
    return np.maximum(picture, 0)


def add_prop(rng: Generator, picture: Field, place: Field, size: float) -> None:
    props: list[Prop] = [_reference_disc, _reference_disc, _lamp, add_mug, _radiator, _blob, _blob]
    props[rng.integers(len(props))](rng, picture, place, size)


def _texture(rng: Generator, shape: tuple[int, int]) -> Field:
    """Return a random pattern like foliage, stone, pipes or rows of windows, with an SD of about 1."""
    if rng.random() < 0.3:
        tile: Field = np.zeros(rng.integers(6, 50, 2), np.float32)
        tile[: int(len(tile) * rng.uniform(0.3, 0.9)), : int(tile.shape[1] * rng.uniform(0.3, 1))] = 2
        tiled = np.tile(tile, np.array(shape) // tile.shape + 1)[: shape[0], : shape[1]]
        return np.asarray(slanted(rng, tiled, 0.03) * mottle(rng, shape, (3, 3)))
    cells, roughness = rng.integers(3, 9, 2), rng.uniform(0.45, 0.85)
    octaves = np.sum([roughness**octave * mottle(rng, shape, cells << octave) for octave in range(4)], axis=0)
    if rng.random() < 0.4:  # ridges
        octaves = 1.5 * np.abs(octaves) - 1
    return np.asarray(1.5 * np.tanh(log_uniform(rng, 0.5, 4) * octaves))


def _cluttered(rng: Generator, picture: Field, count: int, contrast: float, blur: float) -> Field:
    """Return the picture with `count` boxes, poles and round things of all sizes heaped on it.

    `contrast` is the standard deviation of their heat, and `blur` the sigma of their blur in pixels.
    """
    things = np.zeros(picture.shape, np.float32)
    for _ in range(count):
        size = max(picture.shape) * log_uniform(rng, 0.03, 0.7) * np.exp(rng.normal(0, 0.7, 2))
        angle = rng.uniform(0, 180) if rng.random() < 0.3 else rng.normal(0, 3)
        paint = _oval if rng.random() < 0.25 else _box
        paint(things, rng.uniform(0, picture.shape[::-1]), size, rng.normal(0, contrast), angle)
    return np.asarray(picture + cv2.GaussianBlur(things, (0, 0), blur), np.float32)


def _box(picture: Field, place: Field, size: Field, heat: float, angle: float = 0) -> None:
    corners = cv2.boxPoints((place.tolist(), size.tolist(), float(angle)))
    cv2.fillConvexPoly(picture, corners.astype(np.int32), (float(heat),))


def _oval(picture: Field, place: Field, size: Field, heat: float, angle: float = 0) -> None:
    cv2.ellipse(picture, (place.tolist(), size.tolist(), float(angle)), (float(heat),), cv2.FILLED)


def _reference_disc(rng: Generator, picture: Field, place: Field, size: float) -> None:
    case = place + size * rng.uniform(-0.4, 0.4, 2)
    _box(picture, case, size * rng.uniform((1.5, 1.5), (2.5, 3.5)), rng.uniform(25, 110))
    paint = _oval if rng.random() < 0.7 else _box
    paint(picture, place, size * rng.uniform(0.8, 1, 2), rng.uniform(170, 300))


def _lamp(rng: Generator, picture: Field, place: Field, size: float) -> None:
    extent, angle, heat = size * rng.uniform((0.5, 0.15), (4, 0.8)), rng.normal(0, 40), rng.uniform(120, 330)
    for grow, share in ((1.6, 0.4), (1.3, 0.65), (1, 1)):
        _oval(picture, place, grow * extent, share * heat, angle)


def add_mug(rng: Generator, picture: Field, place: Field, size: float) -> None:
    heat, body = log_uniform(rng, 150, 1000), size * rng.uniform((0.7, 0.8), (1, 1.5))
    handle = (place + body * (rng.choice([-0.55, 0.55]), 0)).astype(int).tolist()
    cv2.circle(picture, handle, int(0.3 * size), (0.6 * heat,), max(1, int(0.1 * size)))
    _box(picture, place, body, heat)
    _oval(picture, place + body * (0, 0.5), body[0] * np.array([1, 0.3]), heat)
    _oval(picture, place - body * (0, 0.5), body[0] * np.array([1, 0.3]), heat * rng.uniform(0.6, 1.1))


def _radiator(rng: Generator, picture: Field, place: Field, size: float) -> None:
    heat, pitch, height = rng.uniform(140, 320), size * rng.uniform(0.2, 0.5), size * rng.uniform(1, 3.5)
    for rib in range(-int(rng.integers(2, 7)), 4):
        _box(
            picture,
            place + np.array([rib * pitch, 0]),
            np.array([0.7 * pitch, height]),
            heat + rng.normal(0, 6),
        )


def _blob(rng: Generator, picture: Field, place: Field, size: float) -> None:
    """Paint a thing of about `size` pixels at `place`, such as a kettle, a pet or a warm seat.

    The thing is as large and as warm as a head may be, with blotches but no features.
    """
    inside = np.zeros(picture.shape, np.float32)
    for _ in range(rng.integers(1, 4)):
        _oval(
            inside,
            place + rng.normal(0, 0.3 * size, 2),
            size * rng.uniform(0.6, 1.6, 2),
            1,
            rng.uniform(0, 180),
        )
    cells = np.clip(np.array(picture.shape) / size * rng.uniform(1, 5), 2, 80).astype(int)
    heat = rng.uniform(60, 230) + rng.uniform(0, 35) * mottle(rng, picture.shape, cells)
    np.copyto(picture, heat, where=inside > 0)
