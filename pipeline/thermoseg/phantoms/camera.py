"""People and things projected into a frame, with the exact truth about each face."""

from typing import NamedTuple

import cv2
import numpy as np

from thermoseg.compiled import kernel
from thermoseg.phantoms.people import Person, Pose
from thermoseg.phantoms.surfaces import ROOM, SKIN, Field, Surface

FACE_CENTRE = (0.0, 18.0, 55.0)
FACE_WIDTH = 140.0  # on average
_NECK = np.array([0, 70, -20], np.float32)  # about which a head turns
_DEPTH, _HEAT, _FACE, _OWNER, _REGION, _PLACE_X, _PLACE_Y = range(7)
_HOLLOW = 13.0  # millimetres across a hollow that keeps its warmth


class TrueFace(NamedTuple):
    x: float  # of its middle, whether that is seen or not
    y: float
    width: float  # in pixels, were it turned to the camera
    angle: float  # clockwise, in radians
    facing: float  # 1 for a face that looks at the camera, 0 for a profile and -1 for the back of a head
    yaw: float  # in degrees, towards the picture's right
    pitch: float  # in degrees, upwards
    points: Field  # x and y of the nose's tip and the inner eye corners
    visible: tuple[bool, ...] = ()  # for each point
    area: int = 0  # the pixels of it that are seen


class RenderedScene(NamedTuple):
    heat: Field  # before any lens or sensor
    owner: Field  # on facial skin, the person's number from 1; elsewhere 0
    region: Field  # numbered from 1, or 0
    places: Field  # on facial skin, x and y on the standard face
    faces: list[TrueFace]  # one for each person, seen or not


class Exposure:
    """A scene that is being drawn: `add` people to it, and then `finish` it.

    Each person covers those who were added before. Within one person, the nearest surface at each pixel wins.
    """

    def __init__(self, background: Field, mirroring: float, glow: float = 0.0) -> None:
        """`mirroring` is the share of a surface's heat that is lost at a grazing angle.

        `glow` is how far a hollow, such as that under the jaw, warms towards the heat of the body's core.
        """
        self._mirroring = mirroring
        self._glow = glow
        self._layers = np.zeros((*background.shape, 7), np.float32)
        self._layers[..., _DEPTH] = -np.inf
        self._layers[..., _HEAT] = background
        self._people: list[TrueFace] = []

    def add(self, person: Person, pose: Pose) -> None:
        """Put a person in front of all that was added before."""
        self._layers[..., _DEPTH] = -np.inf
        head, body = np.diag(person.build) @ pose.head, np.diag(person.build) @ pose.body
        for surface in (person.head.skin, *person.head.attached, *person.worn):
            self._paint(surface, surface.points @ head, pose)
        for surface in person.body:
            self._paint(surface, surface.points @ body + _NECK @ (head - body), pose)
        if self._glow:
            self._warm_hollows(pose.zoom)

        landmarks = np.array([*person.head.landmarks, FACE_CENTRE]) @ head
        scale = pose.zoom * pose.distance / (pose.distance - landmarks[:, 2])
        places = (pose.x, pose.y) + scale[:, None] * landmarks[:, :2]
        x, y = places[-1].tolist()
        width = float(scale[-1] * FACE_WIDTH * np.sqrt(person.build[0] * person.build[1]))
        angle = float(np.arctan2(-pose.head[1, 0], pose.head[1, 1]))
        sideways, upwards, facing = pose.head[:, 2].tolist()
        yaw, pitch = np.degrees([np.arctan2(-sideways, facing), np.arcsin(upwards)]).tolist()
        self._people.append(TrueFace(x, y, width, angle, facing, yaw, pitch, places[:-1]))

    def cover(self, heat: Field, where: Field) -> None:
        """Put something flat in front of everyone: the pixels in the mask `where` take their `heat`."""
        self._layers[where, _HEAT] = heat[where]
        self._layers[where, _FACE] = -1

    def finish(self) -> RenderedScene:
        layers = self._layers
        on_face = layers[..., _FACE] > 0
        owner, region = ((layers[..., layer] * on_face).astype(np.uint8) for layer in (_OWNER, _REGION))
        faces = []
        for number, face in enumerate(self._people, start=1):
            # A point is seen where its own region is: the nose, or the eye corners.
            reach = max(1, round(face.width / 50))
            visible = []
            for (x, y), wanted in zip(face.points.round().astype(int), (2, 4, 4), strict=True):
                near = np.s_[
                    max(y - reach, 0) : max(y + reach + 1, 0), max(x - reach, 0) : max(x + reach + 1, 0)
                ]
                seen = (owner[near] == number) & (region[near] == wanted)
                visible.append(bool(seen.sum() > 0.25 * (2 * reach + 1) ** 2))
            faces.append(face._replace(visible=tuple(visible), area=int(np.count_nonzero(owner == number))))
        return RenderedScene(layers[..., _HEAT].copy(), owner, region, layers[..., _PLACE_X:].copy(), faces)

    def _warm_hollows(self, zoom: float) -> None:
        """Warm those parts of the last person that lie behind their surroundings."""
        on_person = np.isfinite(self._layers[..., _DEPTH])
        depth = np.where(on_person, self._layers[..., _DEPTH], np.float32(0))
        reach = (2 * max(1, round(_HOLLOW * zoom / 2)) + 1,) * 2
        around = cv2.blur(depth, reach) / (cv2.blur(on_person.astype(np.float32), reach) + 1e-6)
        hollowness = np.tanh(np.maximum(around - depth, 0) / 5) * on_person
        heat = self._layers[..., _HEAT]
        heat += self._glow * hollowness * np.clip(SKIN + 30 - heat, 0, 50)

    def _paint(self, surface: Surface, points: Field, pose: Pose) -> None:
        grid = np.empty((*points.shape[:2], 9), np.float32)
        grid[..., :3] = points
        for column, values in enumerate((surface.heat, surface.face, surface.solid, surface.region), start=3):
            grid[..., column] = values
        grid[..., 7:] = surface.places
        _shade(grid, self._mirroring)
        _project(grid, float(pose.x), float(pose.y), float(pose.zoom), float(pose.distance))
        grid[..., 2] -= surface.recess
        _rasterise(grid, self._layers, len(self._people) + 1)


@kernel
def _shade(grid: Field, mirroring: float) -> None:
    """Move the heat of a grid's nodes towards the room's, in place, where the camera sees them aslant.

    Emissivity falls at grazing angles, where a surface mirrors the room. `mirroring` is the share of the
    difference that is lost when the surface is seen edge on.
    """
    rows, columns, _ = grid.shape
    for row in range(rows):
        above, below = max(row - 1, 0), min(row + 1, rows - 1)
        for column in range(columns):
            left, right = max(column - 1, 0), min(column + 1, columns - 1)
            ux, vx = grid[below, column, 0] - grid[above, column, 0], grid[row, right, 0] - grid[row, left, 0]
            uy, vy = grid[below, column, 1] - grid[above, column, 1], grid[row, right, 1] - grid[row, left, 1]
            uz, vz = grid[below, column, 2] - grid[above, column, 2], grid[row, right, 2] - grid[row, left, 2]
            towards = ux * vy - uy * vx
            length = np.sqrt(towards**2 + (uy * vz - uz * vy) ** 2 + (uz * vx - ux * vz) ** 2) + 1e-9
            grid[row, column, 3] += (
                mirroring * (1 - abs(towards) / length) ** 3 * (ROOM - grid[row, column, 3])
            )


@kernel
def _project(grid: Field, x: float, y: float, zoom: float, distance: float) -> None:
    for row in range(grid.shape[0]):
        for column in range(grid.shape[1]):
            scale = zoom * distance / max(distance - grid[row, column, 2], 0.3 * distance)
            grid[row, column, 0] = x + scale * grid[row, column, 0]
            grid[row, column, 1] = y + scale * grid[row, column, 1]


@kernel
def _rasterise(grid: Field, layers: Field, owner: int) -> None:
    """Paint a surface into `layers` as triangles, where it is solid and nearer than what is there.

    `grid` is a surface's nodes, projected into the frame. `layers` has each pixel's depth, heat and facts
    about the face, and `owner` is the number of the person who is painted.
    """
    for row in range(grid.shape[0] - 1):
        for column in range(grid.shape[1] - 1):
            for half in range(2):
                a, b, c = grid[row + half, column + half], grid[row + 1, column], grid[row, column + 1]
                top, bottom = int(np.ceil(min(a[1], b[1], c[1]))), int(max(a[1], b[1], c[1]))
                left, right = int(np.ceil(min(a[0], b[0], c[0]))), int(max(a[0], b[0], c[0]))
                area = (b[0] - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (b[1] - a[1])
                if abs(area) < 1e-6:
                    continue
                for y in range(max(top, 0), min(bottom + 1, layers.shape[0])):
                    for x in range(max(left, 0), min(right + 1, layers.shape[1])):
                        u = ((x - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (y - a[1])) / area
                        v = ((b[0] - a[0]) * (y - a[1]) - (x - a[0]) * (b[1] - a[1])) / area
                        w = 1 - u - v
                        depth = w * a[2] + u * b[2] + v * c[2]
                        if min(u, v, w) < -1e-4 or depth <= layers[y, x, _DEPTH]:
                            continue
                        if w * a[5] + u * b[5] + v * c[5] < 0:
                            continue
                        layers[y, x, _DEPTH] = depth
                        layers[y, x, _HEAT] = w * a[3] + u * b[3] + v * c[3]
                        if not np.isnan(a[4]):
                            layers[y, x, _FACE] = w * a[4] + u * b[4] + v * c[4]
                            layers[y, x, _OWNER] = owner
                            layers[y, x, _REGION] = a[6] if w >= max(u, v) else b[6] if u > v else c[6]
                            layers[y, x, _PLACE_X] = w * a[7] + u * b[7] + v * c[7]
                            layers[y, x, _PLACE_Y] = w * a[8] + u * b[8] + v * c[8]
