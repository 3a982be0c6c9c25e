"""Warm surfaces in three dimensions, and the pieces that they are modelled from.

Lengths are millimetres. x runs right, y down and z towards the camera, from the middle of the head at
eye level. Heat is a grey level under the usual gain: about 20 for the room and 200 for skin.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

Field = NDArray[Any]  # one value at each node of a grid


@dataclass(frozen=True)
class Surface:
    """A grid of nodes."""

    points: Field  # (rows, columns, 3)
    heat: Field | float
    face: Field | float = -1.0  # positive on facial skin; NaN for wire too thin to count as hiding it

    @cached_property
    def normals(self) -> Field:
        normals = np.cross(*np.gradient(self.points, axis=(0, 1)))
        return np.asarray(normals / (np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-9))


def nodes(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> Field:
    return np.stack(np.broadcast_arrays(x, y, z), axis=-1).astype(np.float32)


def rings(sections: ArrayLike, shape: tuple[int, int], squareness: float = 0.0) -> Field:
    """A smooth upright solid through `sections`, each one y, half width, front z and back z."""
    heights, *outlines = np.transpose(sections)
    # Rows crowd at the ends, where the solid closes.
    along = np.linspace(0, 1, shape[0])
    y = np.interp(along - 0.1 * np.sin(2 * np.pi * along), [0, 1], heights[[0, -1]])
    table = np.stack([y, *(np.interp(y, heights, outline) for outline in outlines)], axis=-1)
    table[1:-1] = cv2.GaussianBlur(table, (1, 0), 0, sigmaY=shape[0] / 45)[1:-1]
    y, width, front, back = table.T[..., None]
    angle = np.linspace(-np.pi, np.pi, shape[1])
    bulge = 1 + squareness * np.sin(2 * angle) ** 2
    return nodes(
        width * bulge * np.sin(angle), y, (front + back + (front - back) * bulge * np.cos(angle)) / 2
    )


def open_front(solid: Field, heights: Sequence[float], openings: Sequence[float]) -> Field:
    """What is left of `rings` behind an opening, whose half angles are `openings` at `heights`."""
    x, y, z = np.moveaxis(solid, -1, 0)
    opening = np.interp(y, heights, openings)
    angle = opening + (2 * np.pi - 2 * opening) * np.linspace(0, 1, y.shape[1])
    width, front, back = x.max(axis=1)[:, None], z.max(axis=1)[:, None], z.min(axis=1)[:, None]
    return nodes(width * np.sin(angle), y, (front + back + (front - back) * np.cos(angle)) / 2)


def wire(path: Sequence[Sequence[float]], thickness: float, heat: float) -> Surface:
    points = np.array(path, np.float32)
    half = np.array([0, thickness / 2, 0], np.float32)
    return Surface(np.stack([points - half, points + half]), heat, np.nan)


def mottle(rng: np.random.Generator, shape: tuple[int, ...], cells: tuple[int, int]) -> Field:
    """Smooth noise of about unit strength, with `cells` blotches down and across."""
    return cv2.resize(
        rng.standard_normal(cells, np.float32), (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC
    )


def folds(rng: np.random.Generator, shape: tuple[int, ...], cells: tuple[int, int]) -> Field:
    """Cloth from 0 to 1: warm where it lies on the body, with cold creases."""
    return np.asarray(np.tanh(np.abs(mottle(rng, shape, cells) + 0.6 * mottle(rng, shape, (5, 7)))))


def ramp(distance: Field, width: float) -> Field:
    """From 0 to 1 as `distance` turns positive, over about `width`."""
    return np.asarray(0.5 + 0.5 * np.tanh(2 * distance / width))
