"""A thermal camera: surfaces in, a frame and its exact mask out."""

import cv2
import numpy as np

from thermoseg.compiled import kernel
from thermoseg.segmentation.method import Frame, Mask
from thermoseg.sources.phantoms.surfaces import Field, Surface, mottle

DISTANCE = 1100.0  # from lens to head, in millimetres


def rotation(yaw: float, pitch: float = 0.0, roll: float = 0.0) -> Field:
    """The matrix that turns rows of points, by angles in degrees."""
    turns = [cv2.Rodrigues(axis)[0] for axis in np.diag(np.radians([pitch, yaw, roll]))]
    return np.asarray((turns[2] @ turns[1] @ turns[0]).T, np.float32)


class Exposure:
    """One frame in the making: the nearest surface at each pixel wins."""

    def __init__(self, rng: np.random.Generator, shape: tuple[int, int]) -> None:
        self._rng = rng
        self._unit = min(shape) / 240
        self._zoom = self._unit * rng.uniform(0.76, 0.88)  # pixels a millimetre
        self._centre = np.array(shape[::-1]) * (0.5, 0.5) + self._unit * rng.normal((0, -15), (12, 4))
        self._room = rng.uniform(6, 30)
        self._mirroring = rng.uniform(0.02, 0.28)
        self._layers = np.empty((*shape, 3), np.float32)  # depth, heat, face
        self._layers[:] = -np.inf, 0, -1
        self._layers[..., 1] = self._room + _furnish(rng, shape)

    def add(self, surface: Surface, turn: Field, extra_heat: Field | float = 0.0) -> None:
        points = surface.points @ turn
        # Emissivity falls at grazing angles, where a surface mirrors the room.
        grazing = np.square(np.square(1 - np.abs(surface.normals @ turn[:, 2])))
        heat = surface.heat + extra_heat
        scale = self._zoom * DISTANCE / (DISTANCE - points[..., 2])
        nodes = np.empty((*scale.shape, 5), np.float32)
        nodes[..., 0] = self._centre[0] + scale * points[..., 0]
        nodes[..., 1] = self._centre[1] + scale * points[..., 1]
        nodes[..., 2] = points[..., 2]
        nodes[..., 3] = heat + self._mirroring * grazing * (self._room - heat)
        nodes[..., 4] = surface.face
        _rasterise(nodes, self._layers)

    def develop(self) -> tuple[Frame, Mask]:
        """Add what optics and sensor do: blur, glow, gain, noise and column stripes."""
        rng, heat = self._rng, np.ascontiguousarray(self._layers[..., 1])
        glow = cv2.blur(heat, (round(14 * self._unit) | 1,) * 2)
        heat = 0.92 * cv2.GaussianBlur(heat, (0, 0), self._unit * rng.uniform(0.8, 1.3)) + 0.08 * glow
        noise = rng.uniform(1.2, 2.6) * rng.standard_normal(heat.shape, np.float32)
        grey = rng.uniform(0.93, 1.08) * heat + noise + rng.normal(0, 0.7, heat.shape[1])
        return np.clip(grey.round(), 0, 255).astype(np.uint8), self._layers[..., 2] > 0


def _furnish(rng: np.random.Generator, shape: tuple[int, int]) -> Field:
    """An uneven wall with a few things, out of focus, that are a little warmer or colder."""
    things = np.zeros((48, 64), np.float32)
    for _ in range(rng.integers(4)):
        left, top, width, height = rng.integers((-8, 0, 3, 6), (60, 40, 20, 40)).tolist()
        cv2.rectangle(things, (left, top, width, height), (rng.uniform(-6, 24),), cv2.FILLED)
    return cv2.resize(cv2.blur(things, (2, 2)), shape[::-1]) + 2.5 * mottle(rng, shape, (3, 4))


@kernel
def _rasterise(nodes: Field, layers: Field) -> None:
    """Paint each grid cell as two triangles, where they are nearer than what `layers` holds."""
    for row in range(nodes.shape[0] - 1):
        for column in range(nodes.shape[1] - 1):
            for half in range(2):
                a, b, c = nodes[row + half, column + half], nodes[row + 1, column], nodes[row, column + 1]
                area = (b[0] - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (b[1] - a[1])
                if abs(area) < 1e-6:
                    continue
                top, bottom = int(np.ceil(min(a[1], b[1], c[1]))), int(max(a[1], b[1], c[1]))
                left, right = int(np.ceil(min(a[0], b[0], c[0]))), int(max(a[0], b[0], c[0]))
                for y in range(max(top, 0), min(bottom + 1, layers.shape[0])):
                    for x in range(max(left, 0), min(right + 1, layers.shape[1])):
                        u = ((x - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (y - a[1])) / area
                        v = ((b[0] - a[0]) * (y - a[1]) - (x - a[0]) * (b[1] - a[1])) / area
                        w = 1 - u - v
                        if min(u, v, w) >= -1e-4 and w * a[2] + u * b[2] + v * c[2] > layers[y, x, 0]:
                            for k in range(2, 4 if np.isnan(a[4]) else 5):
                                layers[y, x, k - 2] = w * a[k] + u * b[k] + v * c[k]
