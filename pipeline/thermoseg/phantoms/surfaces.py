"""Warm surfaces in three dimensions, and the pieces that they are modelled from.

Lengths are millimetres. x runs right, y down and z towards the camera, from the middle of the head at
eye level. Heat is a grey level under the usual gain: about 20 for the room and 200 for skin.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, cast

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

Field = NDArray[Any]  # one value at each node of a grid
Frame = NDArray[np.uint8]

ROOM, SKIN = 20.0, 200.0
TOO_THIN = float("nan")  # as `face`: wire or a stray hair, which does not count as hiding the face


@dataclass(frozen=True)
class Surface:
    """A piece of a person or of what they wear: a grid of points in space, each with its heat."""

    points: Field  # (rows, columns, 3)
    heat: Field | float
    face: Field | float = -1.0  # positive on facial skin
    solid: Field | float = 1.0  # negative where the surface is cut away
    region: Field | float = 0.0  # of the face, counted from 1
    places: Field | float = 0.0  # x and y on the standard face
    recess: Field | float = 0.0  # it gives way to other surfaces that lie up to so far behind it

    def turned(self, turn: Field) -> "Surface":
        return replace(self, points=self.points @ turn)


def rotation(yaw: float, pitch: float = 0.0, roll: float = 0.0) -> Field:
    """The matrix that turns rows of points, by angles in degrees. A positive pitch looks up."""
    turns = [cv2.Rodrigues(axis)[0] for axis in np.diag(np.radians([pitch, yaw, roll]))]
    return np.asarray((turns[2] @ turns[1] @ turns[0]).T, np.float32)


def nodes(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> Field:
    return np.stack(np.broadcast_arrays(x, y, z), axis=-1).astype(np.float32)


def coordinates(points: Field) -> Field:
    """A copy of `points` that unpacks as x, y and z."""
    return np.moveaxis(points, -1, 0).copy()


def rings(sections: ArrayLike, shape: tuple[int, int], squareness: float = 0.0) -> Field:
    """Return the points of a smooth upright solid, as a grid of `shape` with a ring in each row.

    Each of `sections` is a level cut through the solid: y, half width, front z and back z. `squareness` makes
    the oval rings more like boxes.
    """
    heights, *outlines = np.transpose(sections)
    # Rows crowd at the ends, where the solid closes, and columns at the front, where the detail is.
    along = np.linspace(0, 1, shape[0])
    y = np.interp(along - 0.05 * np.sin(2 * np.pi * along), [0, 1], heights[[0, -1]])
    table = np.stack([y, *(np.interp(y, heights, outline) for outline in outlines)], axis=-1)
    table[1:-1] = cv2.GaussianBlur(table, (1, 0), 0, sigmaY=shape[0] / 60)[1:-1]
    y, width, front, back = table.T[..., None]
    angle = np.linspace(-np.pi, np.pi, shape[1])
    angle -= 0.4 * np.sin(angle)
    bulge = 1 + squareness * np.sin(2 * angle) ** 2
    return nodes(
        width * bulge * np.sin(angle), y, (front + back + (front - back) * bulge * np.cos(angle)) / 2
    )


def tube(start: Field, end: Field, radii: ArrayLike, shape: tuple[int, int] = (14, 13)) -> Field:
    """Return the points of a limb from `start` to `end`, as a grid of `shape` with a ring in each row.

    The limb has rounded ends, and its `radii` are spread evenly along it.
    """
    length = float(np.linalg.norm(end - start)) + 1e-6
    axis = (end - start) / length
    _, across, depth = np.linalg.svd(axis[None])[2]
    along = np.linspace(0, 1, shape[0] - 4)
    radius = np.interp(along, np.linspace(0, 1, np.size(radii)), np.ravel(radii))
    cap = np.array([1, 0.7])
    distance = np.concatenate([-cap * radius[0], along * length, length + cap[::-1] * radius[-1]])
    radius = np.concatenate([[0, 0.7 * radius[0]], radius, [0.7 * radius[-1], 0]])
    angle = np.linspace(0, 2 * np.pi, shape[1])[:, None]
    circle = np.cos(angle) * across + np.sin(angle) * depth
    return np.asarray(start + distance[:, None, None] * axis + radius[:, None, None] * circle, np.float32)


def ribbon(path: ArrayLike, thickness: ArrayLike, heat: float, face: float = TOO_THIN) -> Surface:
    """Return a flat strip along a `path` of points that runs roughly level.

    `thickness` is the strip's height at each point. `heat` and `face` become those fields of the `Surface`.
    """
    points = np.array(path, np.float32)
    half = np.reshape(thickness, (-1, 1)) * (0, 0.5, 0)
    return Surface(np.stack([points - half, points + half]), heat, face)


def mottle(rng: Generator, shape: tuple[int, ...], cells: Iterable[Any]) -> Field:
    """Smooth noise of about unit strength, with `cells` blotches down and across."""
    noise = rng.standard_normal(tuple(cells), np.float32)
    return cv2.resize(noise, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


def slanted(rng: Generator, field: Field, amount: float) -> Field:
    """Return `field` with its columns bent sideways at random, like strands of hair or folds of cloth.

    `amount` is the typical shift, as a share of the field's width.
    """
    rows, columns = cast(Field, np.indices(field.shape, np.float32))
    sweep = amount * field.shape[1] * mottle(rng, field.shape, (3, 5))
    return np.asarray(cv2.remap(field, columns + sweep, rows, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT))


def fabric(rng: Generator, shape: tuple[int, ...], level: float) -> Field:
    """The heat of cloth, about `level`: warm where it lies on the body, with cold creases."""
    cells = rng.integers((3, 6), (12, max(8, shape[1] // 3)))
    creases = slanted(rng, mottle(rng, shape, cells) + 0.6 * mottle(rng, shape, (5, 7)), 0.04)
    pattern = np.tanh(np.abs(creases)) - 0.55 + rng.uniform(0, 0.3) * mottle(rng, shape, (6, 9))
    pattern += 0.3 * rng.random() ** 3 * mottle(rng, shape, np.maximum(np.array(shape[:2]) // 2, 2))
    return np.asarray(level + rng.uniform(0.15, 0.9) * min(level - 5, 235 - level, 90) * pattern)


def ramp(distance: Field, width: float) -> Field:
    """Return a smooth step: near 0 where `distance` is negative, and near 1 where it is positive.

    Most of the rise lies within a span of `width` round 0.
    """
    return np.asarray(0.5 + 0.5 * np.tanh(distance * np.float32(2 / width)))


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
