"""A recording with known temperatures: the head turns and drifts while its nose cools."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from thermoseg.phantoms.camera import Exposure
from thermoseg.phantoms.people import Person, Pose
from thermoseg.phantoms.rooms import plain_wall
from thermoseg.phantoms.surfaces import SKIN, Field, rotation

SKIN_CELSIUS, HEAT_A_DEGREE = 34.5, 15.0
NOISE = 0.05  # degrees
_FOREHEAD, _NOSE = 1, 2  # as the regions are numbered


class Recording(NamedTuple):
    frames: Field  # (frame, y, x), in hundredths of a kelvin
    nose: Field  # the true mean of the region in each frame, in degrees Celsius
    forehead: Field


def draw_recording(frames: int = 90, seed: int = 0, shape: tuple[int, int] = (240, 320)) -> Recording:
    """Draw one person whose head turns and drifts, and return the frames with the true temperatures.

    The nose's tip cools by 2 degrees over the middle half of the frames.
    """
    rng = np.random.default_rng([seed, 14])
    person, wall = Person.draw(rng), plain_wall(rng, shape)
    ears = person.head.attached[:2]  # and no fringe, which would hide the forehead
    person = replace(person, head=replace(person.head, attached=ears))
    tip = person.head.nose[np.asarray(person.head.skin.region) == _NOSE].mean()
    unit, pictures, truths = min(shape) / 240, [], []
    for share in np.linspace(0, 1, frames):
        cooling = 2 * np.clip(2 * share - 0.5, 0, 1)
        yaw, pitch = 25 * np.sin(3 * np.pi * share), 6 * np.sin(5 * np.pi * share)
        x, y = np.array(shape[::-1]) / 2 + unit * np.array([70 * share - 35, 10 * np.sin(7 * share) - 15])
        exposure = Exposure(wall, mirroring=0.05)
        pose = Pose(x, y, 0.7 * unit, rotation(yaw, pitch), rotation(0.25 * yaw))
        exposure.add(person.chilled(nose=cooling * HEAT_A_DEGREE / tip, cheeks=0), pose)
        scene = exposure.finish()
        celsius = SKIN_CELSIUS + (scene.heat - SKIN) / HEAT_A_DEGREE
        truths.append([celsius[scene.region == region].mean() for region in (_NOSE, _FOREHEAD)])
        seen = cv2.GaussianBlur(celsius, (0, 0), 0.8 * unit) + rng.normal(0, NOISE, shape)
        pictures.append(np.round(100 * (seen + 273.15)).astype(np.uint16))
    return Recording(np.array(pictures), *np.transpose(truths))
