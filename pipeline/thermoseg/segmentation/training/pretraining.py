"""One network's whole training on phantoms, on one thread, so that the number of cores never changes it."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

from thermoseg.segmentation.training import drawn
from thermoseg.segmentation.training.learner import Learner
from thermoseg.segmentation.training.networks import Finder, Network, Outliner
from thermoseg.segmentation.training.onnx_files import to_onnx

RATE = 0.015
CHECKPOINT_STEPS = 500


class Course(NamedTuple):
    network: Callable[[], Network]
    examples: Callable[[np.random.Generator], Iterator[Any]]
    batch: int
    steps: int


COURSES = {
    "finder": Course(Finder, drawn.sheets, batch=16, steps=15_000),
    "outliner": Course(Outliner, drawn.close_ups, batch=24, steps=20_000),
}


def pretrain(name: str, folder: Path, seed: int, length: float) -> None:
    """Write `folder/NAME.onnx` at every checkpoint, and at the end."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    cv2.setNumThreads(1)
    torch.manual_seed(seed)
    course = COURSES[name]
    learner = Learner(course.network(), max(1, round(length * course.steps)), RATE)
    examples = course.examples(np.random.default_rng([seed, list(COURSES).index(name)]))
    while left := learner.steps - learner.done:
        losses = [
            learner.learn(list(islice(examples, course.batch))) for _ in range(min(left, CHECKPOINT_STEPS))
        ]
        (folder / f"{name}.onnx").write_bytes(to_onnx(learner.network))
        print(f"{name}: step {learner.done} of {learner.steps}, loss {np.mean(losses):.4f}", flush=True)
