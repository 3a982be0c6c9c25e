"""One network's whole training on phantoms, on one thread, so that the number of cores never changes it."""

from collections.abc import Callable, Iterator
from functools import partial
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

CHECKPOINT_STEPS = 500


class Term(NamedTuple):
    examples: Callable[[np.random.Generator], Iterator[Any]]
    batch: int
    steps: int
    rate: float
    stream: int  # of random numbers


COURSES: dict[str, tuple[Callable[[], Network], list[Term]]] = {
    "finder": (Finder, [Term(drawn.sheets, batch=16, steps=15_000, rate=0.015, stream=0)]),
    "outliner": (
        Outliner,
        [
            Term(drawn.close_ups, batch=24, steps=20_000, rate=0.015, stream=1),
            Term(partial(drawn.close_ups, hard=True), batch=24, steps=3000, rate=0.004, stream=2),
        ],
    ),
}


def pretrain(name: str, folder: Path, seed: int, length: float) -> None:
    """Write `folder/NAME.onnx` at every checkpoint, and at the end."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    cv2.setNumThreads(1)
    torch.manual_seed(seed)
    kind, terms = COURSES[name]
    network = kind()
    for term in terms:
        teach(network, term._replace(steps=max(1, round(length * term.steps))), seed, folder / f"{name}.onnx")


def teach(network: Network, term: Term, seed: int, checkpoint: Path) -> None:
    learner = Learner(network, term.steps, term.rate)
    examples = term.examples(np.random.default_rng([seed, term.stream]))
    while left := learner.steps - learner.done:
        losses = [
            learner.learn(list(islice(examples, term.batch))) for _ in range(min(left, CHECKPOINT_STEPS))
        ]
        checkpoint.write_bytes(to_onnx(network))
        print(
            f"{checkpoint.stem}: step {learner.done} of {term.steps}, loss {np.mean(losses):.4f}", flush=True
        )
