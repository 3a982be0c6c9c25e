"""Tuning the networks side by side, each on one thread, so that threads never change a model."""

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
from thermoseg.segmentation.pretrained.sessions import shipped
from thermoseg.segmentation.pretrained.views import CLOSE_UP, Picture, Window, sample, standardise
from thermoseg.segmentation.training import drawn
from thermoseg.segmentation.training.learner import Learner
from thermoseg.segmentation.training.lessons import CloseUp, Sheet
from thermoseg.segmentation.training.networks import Finder, Outliner
from thermoseg.segmentation.training.onnx_files import from_onnx, to_onnx
from thermoseg.segmentation.unet.examples import DETAIL, SURROUNDINGS
from thermoseg.segmentation.unet.params import UNet

OWN, DRAWN = 8, 6  # in a batch; the phantoms keep a network from forgetting the people that the labels lack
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
        lessons.append(_learn(learners[name], _own_close_ups(rng, faces), drawn.close_ups(rng)))
    if summary["mistakes"].any():  # else the finder has nothing to learn
        steps = max(1, round(FINDER_SHARE * params.steps))
        learners["finder"] = Learner(from_onnx(Finder, shipped()["finder"].tobytes()), steps, RATE)
        lessons.append(_learn(learners["finder"], _own_sheets(seeds[2], summary), drawn.sheets(seeds[2])))

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        _take_turns(lessons, params.threads, progress)
    finally:
        torch.set_num_threads(threads)
    return shipped() | {
        name: np.frombuffer(to_onnx(each.network), np.uint8) for name, each in learners.items()
    }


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


def _learn(learner: Learner, own: Iterator[Any], phantoms: Iterator[Any]) -> Iterator[int]:
    """Train, yielding the number of each round as it ends."""
    for number in range(1, ROUNDS + 1):
        while learner.done < learner.steps * number / ROUNDS:
            learner.learn([*islice(own, OWN), *islice(phantoms, DRAWN)])
        yield number


def _own_close_ups(rng: Generator, faces: Picture) -> Iterator[CloseUp]:
    middle = Window((SURROUNDINGS[1] - 1) / 2, (SURROUNDINGS[0] - 1) / 2, DETAIL)
    counted, is_face = np.ones(CLOSE_UP), np.array([1, np.nan, np.nan, np.nan])
    while True:
        to_example, step = drawn.stray_window(rng, middle, 0.4)
        picture, face = (sample(each, to_example, CLOSE_UP[::-1]) for each in faces[rng.integers(len(faces))])
        yield CloseUp(standardise(_varied(rng, picture)), face / 255, counted, chances=is_face, step=step)


def _own_sheets(rng: Generator, summary: Arrays) -> Iterator[Sheet]:
    while True:
        row = rng.integers(len(summary["scenes"]))
        scene, windows = summary["scenes"][row], summary["windows"][row]
        zoom = np.exp(rng.normal(0, 0.15))
        shift = (1 - zoom) * np.array(scene.shape[::-1]) / 2 + rng.normal(0, 10, 2)
        view = sample(scene, np.column_stack([np.eye(2), -shift]) / zoom, scene.shape[::-1])
        faces = [
            Window(zoom * x + shift[0], zoom * y + shift[1], zoom * scale, angle)
            for x, y, scale, angle in windows[np.isfinite(windows[:, 0])]
        ]
        yield drawn.shrunk_sheet(rng, _varied(rng, view), faces, [])


def _varied(rng: Generator, picture: Picture) -> Picture:
    """As on another day or, at times, through another camera."""
    heat = drawn.blotched(rng, picture)
    if rng.random() < 0.4:
        return any_camera(rng, heat * np.float32(0.85), coarsest=2)
    return np.asarray(255 * (np.maximum(heat, 0) / 255) ** np.exp(rng.normal(0, 0.15)))
