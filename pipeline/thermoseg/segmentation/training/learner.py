"""One network's training, step by step."""

from collections.abc import Sequence

import numpy as np
import torch

from thermoseg.segmentation.training.lessons import CloseUp, Sheet, finder_loss, outliner_loss
from thermoseg.segmentation.training.muon import Muon
from thermoseg.segmentation.training.networks import Finder, Network


class Learner:
    def __init__(self, network: Network, steps: int, rate: float) -> None:
        """The rate rises to `rate` at first, and falls to 0 by the last of the `steps`."""
        self.network, self.steps, self.rate, self.done = network, steps, rate, 0
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        layers = [layer for layer in network.modules() if isinstance(layer, torch.nn.Conv2d)]
        # Muon suits hidden layers alone: those have no bias, since a normalisation follows them.
        hidden = [layer.weight for layer in layers[1:] if layer.bias is None]
        others = [weight for weight in network.parameters() if all(weight is not each for each in hidden)]
        self._muon, self._adam = Muon(hidden), torch.optim.Adam(others, betas=(0.9, 0.99), fused=True)
        self._loss = finder_loss if isinstance(network, Finder) else outliner_loss
        # Half precision nearly doubles the speed of processors that have it, and the others only emulate it.
        self._half = self._device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))

    def learn(self, examples: Sequence[CloseUp] | Sequence[Sheet]) -> float:
        """Take one step on a batch, and return its loss."""
        batch = {
            name: torch.from_numpy(np.array(values, np.float32)).to(self._device)
            for name, values in zip(examples[0]._fields, zip(*examples, strict=True), strict=True)
        }
        self.network.zero_grad()
        with torch.autocast("cpu", enabled=self._half):
            outputs = self.network(batch["picture"][:, None].clone(memory_format=torch.channels_last))
        loss = self._loss([output.float().contiguous() for output in outputs], batch)
        loss.backward()  # type: ignore[no-untyped-call]
        pace = min((self.done + 1) / (0.03 * self.steps), 1, (1 - self.done / self.steps) / 0.8)
        self._adam.param_groups[0]["lr"] = 0.25 * self.rate * pace
        self._adam.step()
        with torch.autocast("cpu", enabled=self._half):
            self._muon.step(self.rate * pace)
        self.done += 1
        return loss.item()
