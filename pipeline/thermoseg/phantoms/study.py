"""A study with a known answer, in a room where things go wrong.

Each participant breathes steadily, rests, and then does a task in which the nose cools. Meanwhile a bystander
stands in the background, somebody walks through in front, the participant leans nearer and further, and the
camera drifts and jumps. A blackbody is in view.
"""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from thermoseg.phantoms.camera import Exposure, RenderedScene
from thermoseg.phantoms.people import Person, Pose
from thermoseg.phantoms.recordings import HEAT_A_DEGREE, NOISE, SKIN_CELSIUS
from thermoseg.phantoms.rooms import plain_wall
from thermoseg.phantoms.surfaces import SKIN, Field, rotation

SHAPE = (120, 160)
BLACKBODY = {"x": 146, "y": 100, "radius": 3, "celsius": 35.0}
FPS = 2.0
LENS_BLUR = 0.6  # pixels
BREATHS_A_MINUTE, BREATH_DEGREES = 16, 0.5
_PARTICIPANT = 2  # as the people are numbered
_NOSE = 2  # as the regions are numbered


class Session(NamedTuple):
    frames: Field  # (frame, y, x), in hundredths of a kelvin
    people: Field  # the same shape: 1 on the bystander's face, 2 on the participant's, 3 on the passer-by's
    jump: int  # the frame at which the camera jumps


def draw_session(participant: int, frames: int = 60, cooling: float = 0.5, seed: int = 0) -> Session:
    """Draw one participant's recording, in centikelvin, with the truth about who is where.

    In the second half, the mean of the nose is `cooling` degrees lower.
    """
    rng = np.random.default_rng([seed, participant, 23])
    bystander, rested, passer_by = (draw_person_without_a_fringe(rng) for _ in range(3))
    share_of_the_cold = rested.head.nose[np.asarray(rested.head.skin.region) == _NOSE].mean()
    stressed = rested.chilled(nose=cooling * HEAT_A_DEGREE / share_of_the_cold, cheeks=0)
    wall, phases = plain_wall(rng, SHAPE), rng.uniform(0, 2 * np.pi, 4)
    crossing, direction = rng.uniform(0.25, 0.75) * frames / FPS, rng.choice([-1, 1])
    jump = int(rng.integers(frames // 5, frames - frames // 5))
    camera_error = rng.uniform(-1, 1) + np.linspace(0, rng.uniform(-0.6, 0.6), frames)
    camera_error[jump:] += rng.choice([-1, 1]) * rng.uniform(0.5, 1)

    pictures, people = [], []
    for frame in range(frames):
        time = frame / FPS
        sway, nod, turn, lean = np.sin(2 * np.pi * time / np.array([13, 7, 9, 23]) + phases)
        exposure = Exposure(wall, mirroring=0.05)
        exposure.add(bystander, _pose(22 + 5 * nod, 28, 0.17, 20 * sway))
        near = _pose(80 + 6 * sway, 50, 0.42 * (1 + 0.15 * lean), 12 * turn, 5 * nod)
        exposure.add(stressed if frame >= frames // 2 else rested, near)
        if abs(across := direction * 55 * (time - crossing)) < 190:
            exposure.add(passer_by, _pose(80 + across, 48, 0.5, 35 * direction))
        scene = exposure.finish()
        celsius = SKIN_CELSIUS + (scene.heat - SKIN) / HEAT_A_DEGREE
        breath = BREATH_DEGREES * np.sin(2 * np.pi * time * BREATHS_A_MINUTE / 60)
        celsius += breath * _nostrils(scene, near.zoom)
        if abs(80 + across - BLACKBODY["x"]) > 50:  # or else the passer-by hides it
            centre = int(BLACKBODY["x"]), int(BLACKBODY["y"])
            cv2.circle(celsius, centre, 6, (BLACKBODY["celsius"],), cv2.FILLED)
        seen = (
            cv2.GaussianBlur(celsius, (0, 0), LENS_BLUR) + camera_error[frame] + rng.normal(0, NOISE, SHAPE)
        )
        pictures.append(np.round(100 * (seen + 273.15)).astype(np.uint16))
        people.append(scene.owner)
    return Session(np.array(pictures), np.array(people), jump)


def write_study(
    folder: Path, participants: int = 12, frames: int = 60, cooling: float = 0.5, seed: int = 0
) -> None:
    """Write recordings/p01.tif and so on, and events.csv."""
    import tifffile

    (folder / "recordings").mkdir(parents=True, exist_ok=True)
    lines, half = ["recording,onset,duration,trial_type"], frames // 2 / FPS
    for participant in range(1, participants + 1):
        name = f"p{participant:02}.tif"
        tifffile.imwrite(
            folder / "recordings" / name, draw_session(participant, frames, cooling, seed).frames
        )
        lines += [f"{name},0,{half:g},rest", f"{name},{half:g},{half:g},task"]
    (folder / "events.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")


def draw_person_without_a_fringe(rng: Generator) -> Person:
    person = Person.draw(rng)
    return replace(person, head=replace(person.head, attached=person.head.attached[:2]))  # just the ears


def _nostrils(scene: RenderedScene, zoom: float) -> Field:
    """Return a map that is 1 just below the participant's nose tip, and fades to 0 further off.

    `zoom` is the participant's size, in pixels to a millimetre.
    """
    x, y = scene.faces[_PARTICIPANT - 1].points[0]
    rows, columns = np.indices(SHAPE)
    patch = np.exp(-(((columns - x) / (14 * zoom)) ** 2) - ((rows - y - 8 * zoom) / (5 * zoom)) ** 2)
    return np.asarray(patch * (scene.owner == _PARTICIPANT))


def _pose(x: float, y: float, zoom: float, yaw: float, pitch: float = 0.0) -> Pose:
    return Pose(x, y, zoom, rotation(yaw, pitch), rotation(0.25 * yaw))
