"""Training: three small networks side by side, each on one thread, so that threads never change a model."""

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np
import torch

from thermoseg.errors import ThermosegError
from thermoseg.segmentation.method import Arrays, Progress
from thermoseg.segmentation.unet.augment import Augmenter, Sample
from thermoseg.segmentation.unet.muon import Muon
from thermoseg.segmentation.unet.network import Network, to_onnx
from thermoseg.segmentation.unet.params import UNet
from thermoseg.segmentation.unet.views import Picture

BATCH = 8
ROUNDS = 100  # after each, a network makes way for another, and progress is reported
SYNTHETIC_SHARE = (0.65, 0.1)  # of a batch, at the first step and at the last before the polish


class Role(NamedTuple):
    widths: tuple[int, ...]
    examples: str  # which array of the summary
    augment: Callable[[Augmenter, Picture], Sample]
    share_of_steps: float
    polish: float  # the share of its steps, at the end, on the user's own frames, hardly varied


ROLES = {
    "onnx": Role((8, 16, 32, 64), "faces", Augmenter.close_up, 1, polish=0.1),
    "onnx_mirrored": Role((8, 16, 32, 64), "faces", Augmenter.close_up, 1, polish=0.2),
    "onnx_locator": Role((8, 16, 32, 48), "scenes", Augmenter.thumbnail, 0.6, polish=0),
}


def train(summary: Arrays, params: UNet, progress: Progress) -> Arrays:
    if not summary["faces"][:, 1].any():
        raise ThermosegError("unet cannot be trained: no training mask shows a face")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(params.seed)
        networks = {name: Network(role.widths) for name, role in ROLES.items()}
    lessons = [
        _learn(networks[name], role, summary, params.steps, np.random.default_rng([params.seed, number]))
        for number, (name, role) in enumerate(ROLES.items())
    ]
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        _take_turns(lessons, params.threads, progress)
    finally:
        torch.set_num_threads(threads)
    return {name: np.frombuffer(to_onnx(network), np.uint8) for name, network in networks.items()}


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


def _learn(
    network: Network, role: Role, summary: Arrays, steps: int, rng: np.random.Generator
) -> Iterator[int]:
    """Train `network`, yielding the number of each round as it ends."""
    steps = round(steps * role.share_of_steps)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    _, *hidden, _ = (weight for weight in network.parameters() if weight.ndim == 4)
    others = [weight for weight in network.parameters() if all(weight is not other for other in hidden)]
    muon, adam = Muon(hidden), torch.optim.Adam(others, betas=(0.9, 0.99), fused=True)
    batches = _batches(role, summary, steps, rng)
    for number, chunk in enumerate(np.array_split(np.arange(steps), ROUNDS), start=1):
        for step in chunk.tolist():
            pictures, faces = torch.from_numpy(next(batches)).to(device).chunk(2, dim=1)
            network.zero_grad()
            logits = network(pictures.clone(memory_format=torch.channels_last))
            _loss(logits, faces).backward()  # type: ignore[no-untyped-call]
            pace = min((step + 1) / (0.03 * steps), 1, (1 - step / steps) / 0.7)
            adam.param_groups[0]["lr"] = 0.01 * pace
            adam.step()
            muon.step(0.02 * pace)
        yield number


def _loss(logits: torch.Tensor, faces: torch.Tensor) -> torch.Tensor:
    """Cross-entropy, and a Dice term under which a small face counts as much as a large one."""
    chance, pixels = logits.sigmoid(), (1, 2, 3)
    dice = (2 * (chance * faces).sum(pixels) + 4) / ((chance + faces).sum(pixels) + 4)
    return torch.nn.functional.binary_cross_entropy_with_logits(logits, faces) - 0.5 * dice.mean()


def _batches(role: Role, summary: Arrays, steps: int, rng: np.random.Generator) -> Iterator[Picture]:
    augmenter, real = Augmenter(rng), summary[role.examples]
    synthetic = summary.get(f"synthetic_{role.examples}", real)
    polish = round(role.polish * steps)
    for share in np.linspace(*SYNTHETIC_SHARE, steps - polish):
        sources = [synthetic if draw < share else real for draw in rng.random(BATCH)]
        yield np.array([role.augment(augmenter, source[rng.integers(len(source))]) for source in sources])
    for _ in range(polish):
        yield np.array([augmenter.gentle_close_up(real[row]) for row in rng.integers(len(real), size=BATCH)])
