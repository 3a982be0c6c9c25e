"""Recordings of discs in a room, whose faces are known, so that following is tested without a network."""

from typing import NamedTuple

import cv2
import numpy as np

from thermoseg.measures.scales import Scale
from thermoseg.measures.study.glances import glance_at_frames
from thermoseg.measures.study.options import Blackbody
from thermoseg.measures.study.recording import TRACKED_BY, Footage, RecordedFrames, follow_recording
from thermoseg.segmentation.standard_face import POINTS

FPS, SHAPE = 8, (120, 240)
BLACKBODY = Blackbody(x=225, y=15, radius=3, celsius=36)


class Person(NamedTuple):
    name: str
    x: float
    length: float = 40
    warmth: float = 34
    shows_face: bool = True


def walk(person, start, end, frames):
    return [[person._replace(x=x)] for x in np.linspace(start, end, frames)]


def together(*scripts):
    return [[person for people in frame for person in people] for frame in zip(*scripts, strict=True)]


def draw(script, seed=0):
    """A script lists the people of each frame, the nearest last."""
    pictures = np.random.default_rng(seed).normal(22, 0.05, (len(script), *SHAPE))
    for picture, people in zip(pictures, script, strict=True):
        cv2.circle(picture, (225, 15), 6, BLACKBODY.celsius, cv2.FILLED)
        for person in people:
            x, half = round(person.x), round(person.length / 2)
            cv2.rectangle(picture, (x - 2 * half, 50 + half), (x + 2 * half, 120), 28, cv2.FILLED)
            cv2.circle(picture, (x, 50), half, person.warmth, cv2.FILLED)
    return pictures


def follow(script, pictures=None, error=0.0, blackbody=None, one_person=False):
    """The result of `follow_recording`, and the name of each face. `error` is the camera's, by frame."""
    error = np.broadcast_to(error, len(script))
    pictures = (draw(script) if pictures is None else pictures) + error[:, None, None]
    seen = [
        (frame, number, person)
        for frame, people in enumerate(script)
        for number, person in enumerate(each for each in people[::-1] if each.shows_face)
    ]
    owners, numbers = (np.array([each[at] for each in seen], int) for at in (0, 1))
    names, x, length, warmth, _ = map(np.array, zip(*(each[2] for each in seen), strict=True))
    faces = {"face": numbers, "x": x - 0.35 * length, "y": 50 - length / 2, "width": 0.7 * length}
    faces |= {"height": length, "confidence": np.ones(len(x)), "unit": np.full(len(x), "C")}
    faces |= dict.fromkeys(("yaw", "pitch"), np.zeros(len(x)))
    faces |= dict.fromkeys(TRACKED_BY, warmth + error[owners])
    faces |= {f"{point}_{axis}": place for point in POINTS for axis, place in (("x", x), ("y", 50 + 0 * x))}
    glances = glance_at_frames(((picture, Scale("C")) for picture in pictures), blackbody)
    frames = np.arange(len(script))
    recorded = RecordedFrames(frames, frames / FPS, np.tile(SHAPE[::-1], (len(script), 1)), glances)
    return follow_recording(Footage(faces, owners, recorded, blackbody, one_person)), names


def people_by_track(script, **settings):
    followed, names = follow(script, **settings)
    return [set(names[followed.track == track]) for track in range(1, followed.track.max() + 1)]
