"""One network's whole training on phantoms, on one thread, so that the number of cores never changes it."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, cast

import cv2
import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from thermoseg.segmentation.training.close_ups import CloseUps
from thermoseg.segmentation.training.learner import Learner
from thermoseg.segmentation.training.mosaics import Mosaics
from thermoseg.segmentation.training.networks import Finder, Network, Outliner
from thermoseg.segmentation.training.onnx_files import from_onnx, to_onnx

CHECKPOINT_STEPS = 1000
ECHO_DELAY = 100  # each batch is learnt a second time, so many batches later: drawing a new one is slow
COOL_DOWN = 0.5  # the share of the steps over which the rate falls
AVERAGE_EVERY, AVERAGE_KEEPS = 10, 0.96  # the weights that are saved are a running average


class Course(NamedTuple):
    network: type[Network]
    examples: Callable[[np.random.Generator], CloseUps | Mosaics]
    steps: int
    rate: float


COURSES = {
    "finder": Course(Finder, partial(Mosaics, count=16), steps=47_000, rate=0.01),
    "outliner": Course(Outliner, partial(CloseUps, faces=20, decoys=14), steps=48_000, rate=0.008),
}


def pretrain(name: str, folder: Path, seed: int, steps: int, start: Path | None, compiled: bool) -> None:
    """Train the network `name`, "finder" or "outliner", on phantoms until it has taken `steps` steps.

    Every `CHECKPOINT_STEPS` steps and at the end, this writes `NAME.onnx` and `NAME.checkpoint` in `folder`,
    and prints the loss. Training goes on from that checkpoint if it is already there. `start` is a folder
    with weights to begin from, in place of random ones. torch and OpenCV are left set to one thread.
    """
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    cv2.setNumThreads(1)
    torch.manual_seed(seed)
    course = COURSES[name]
    network = from_onnx(course.network, (start / f"{name}.onnx").read_bytes()) if start else course.network()
    learner = Learner(network, steps, course.rate, COOL_DOWN)
    blend = get_ema_multi_avg_fn(AVERAGE_KEEPS)  # type: ignore[no-untyped-call]
    average = AveragedModel(network, multi_avg_fn=blend, use_buffers=True)
    checkpoint = folder / f"{name}.checkpoint"
    if checkpoint.exists():
        state = torch.load(checkpoint)
        learner.restore(state["learner"])
        average.load_state_dict(state["average"])
    if compiled:
        learner.compile()

    losses = _teach(learner, course.examples(np.random.default_rng([seed, learner.done])), average)
    while learner.done < steps:
        loss = np.mean(list(islice(losses, min(CHECKPOINT_STEPS, steps - learner.done))))
        (folder / f"{name}.onnx").write_bytes(to_onnx(cast(Network, average.module)))
        unfinished = checkpoint.with_suffix(".partial")
        torch.save({"learner": learner.state(), "average": average.state_dict()}, unfinished)
        unfinished.replace(checkpoint)
        print(f"{name}: step {learner.done} of {steps}, loss {loss:.4f}", flush=True)


def _teach(learner: Learner, examples: CloseUps | Mosaics, average: AveragedModel) -> Iterator[float]:
    """Train without end, and yield each step's loss. `average` is kept as a running mean of the weights.

    Each batch is learnt twice, the second time about `ECHO_DELAY` batches later.
    """
    echoes: deque[Any] = deque()
    while True:
        if len(echoes) > ECHO_DELAY:
            loss, _ = learner.learn(echoes.popleft())
        else:
            echoes.append(examples.batch())
            loss, odds = learner.learn(echoes[-1])
            examples.review(odds)
        if learner.done % AVERAGE_EVERY == 1:
            average.update_parameters(learner.network)
        yield loss
