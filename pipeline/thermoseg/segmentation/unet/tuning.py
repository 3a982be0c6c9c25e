"""Tune the networks of `pretrained` on the user's examples, mixed with phantoms.

The networks train in parallel, but each uses one thread at a time, so the model does not depend on the
setting `threads`.
"""

from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.random import Generator

from thermoseg.errors import ThermosegError
from thermoseg.phantoms.sensor import any_camera
from thermoseg.segmentation.method import Arrays, Progress
from thermoseg.segmentation.pretrained import GENERATION
from thermoseg.segmentation.pretrained.sessions import shipped
from thermoseg.segmentation.pretrained.views import (
    CLOSE_UP,
    Facts,
    Framing,
    Picture,
    sample,
    standardise_close_up,
)
from thermoseg.segmentation.training.close_ups import CloseUps, stray_framing
from thermoseg.segmentation.training.learner import Learner
from thermoseg.segmentation.training.lessons import CloseUp, Mosaic, facts_of
from thermoseg.segmentation.training.mosaics import Mosaics, shrunk_mosaic
from thermoseg.segmentation.training.networks import Finder, Outliner
from thermoseg.segmentation.training.onnx_files import from_onnx, to_onnx
from thermoseg.segmentation.training.showings import blotched
from thermoseg.segmentation.unet.examples import DETAIL, SURROUNDINGS
from thermoseg.segmentation.unet.params import UNet

OWN, DRAWN = 8, 5  # in a batch; the phantoms keep a network from forgetting the people that the labels lack
DECOYS = 3  # in an outliner's batch
RATE = 0.002
FINDER_SHARE = 0.4  # of the steps
ROUNDS = 50  # after each, a network makes way for another, and progress is reported


def tune(summary: Arrays, params: UNet, progress: Progress) -> Arrays:
    faces = summary["faces"][summary["faces"][:, 1].any(axis=(1, 2))]
    if not len(faces):
        raise ThermosegError("unet cannot be trained: no training mask shows a face")
    seeds = np.random.default_rng(params.seed).spawn(3)
    learners, lessons = {}, []
    for name, rng in zip(("outliner", "second_outliner"), seeds, strict=False):
        learners[name] = Learner(from_onnx(Outliner, shipped()["outliner"].tobytes()), params.steps, RATE)
        lessons.append(_learn(learners[name], _own_close_ups(rng, faces), CloseUps(rng, DRAWN, DECOYS)))
    if summary["mistakes"].any():  # else the finder has nothing to learn
        steps = max(1, round(FINDER_SHARE * params.steps))
        learners["finder"] = Learner(from_onnx(Finder, shipped()["finder"].tobytes()), steps, RATE)
        lessons.append(_learn(learners["finder"], _own_mosaics(seeds[2], summary), Mosaics(seeds[2], DRAWN)))

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        _take_turns(lessons, params.threads, progress)
    finally:
        torch.set_num_threads(threads)
    tuned = {name: np.frombuffer(to_onnx(each.network), np.uint8) for name, each in learners.items()}
    return shipped() | tuned | {GENERATION: np.array([2])}


def _take_turns(lessons: list[Iterator[int]], threads: int, progress: Progress) -> None:
    done, total = 0, ROUNDS * len(lessons)
    progress(done, total)
    with ThreadPoolExecutor(threads, initializer=torch.set_flush_denormal, initargs=(True,)) as pool:
        running = {pool.submit(next, lesson): lesson for lesson in lessons}
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                lesson = running.pop(future)
                if future.result() < ROUNDS:
                    running[pool.submit(next, lesson)] = lesson
                done += 1
                progress(done, total)


def _learn(learner: Learner, own: Iterator[Any], phantoms: CloseUps | Mosaics) -> Iterator[int]:
    """Train on batches that mix the user's `own` examples with phantoms, in `ROUNDS` equal rounds.

    Each round's number is yielded as it ends, so that several networks can take turns.
    """
    for number in range(1, ROUNDS + 1):
        while learner.done < learner.steps * number / ROUNDS:
            learner.learn([*islice(own, OWN), *phantoms.batch()])
        yield number


def _own_close_ups(rng: Generator, faces: Picture) -> Iterator[CloseUp]:
    middle = Framing((SURROUNDINGS[1] - 1) / 2, (SURROUNDINGS[0] - 1) / 2, DETAIL)
    counted = np.ones(CLOSE_UP)
    while True:
        facts = facts_of(is_face=1)
        to_example, facts[Facts.STEP] = stray_framing(rng, middle, 0.4)
        picture, face = (sample(each, to_example, CLOSE_UP[::-1]) for each in faces[rng.integers(len(faces))])
        yield CloseUp(standardise_close_up(_varied(rng, picture)), facts, face / 255, counted)


def _own_mosaics(rng: Generator, summary: Arrays) -> Iterator[Mosaic]:
    while True:
        row = rng.integers(len(summary["scenes"]))
        scene, framings = summary["scenes"][row], summary["windows"][row]
        zoom = np.exp(rng.normal(0, 0.15))
        shift = (1 - zoom) * np.array(scene.shape[::-1]) / 2 + rng.normal(0, 10, 2)
        view = sample(scene, np.column_stack([np.eye(2), -shift]) / zoom, scene.shape[::-1])
        faces = [
            Framing(zoom * x + shift[0], zoom * y + shift[1], zoom * scale, angle)
            for x, y, scale, angle in framings[np.isfinite(framings[:, 0])]
        ]
        yield shrunk_mosaic(rng, _varied(rng, view), faces, [])


def _varied(rng: Generator, picture: Picture) -> Picture:
    """Return a randomly altered copy of a training picture.

    The copy gets warmer and colder patches, and then either a simulated camera's flaws or another gamma.
    """
    heat = blotched(rng, picture)
    if rng.random() < 0.4:
        return any_camera(rng, heat * np.float32(0.85), coarsest=2)
    return np.asarray(255 * (np.maximum(heat, 0) / 255) ** np.exp(rng.normal(0, 0.15)))
