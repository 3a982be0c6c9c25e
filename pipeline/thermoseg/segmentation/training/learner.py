"""One network's training, step by step."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from thermoseg.segmentation.pretrained.views import Picture
from thermoseg.segmentation.training.lessons import CloseUp, Decoy, Mosaic, finder_loss, outliner_loss
from thermoseg.segmentation.training.muon import Muon
from thermoseg.segmentation.training.networks import Finder, Network

WARM_UP = 0.02  # of the steps


class Learner:
    def __init__(self, network: Network, steps: int, rate: float, cool_down: float = 0.8) -> None:
        """The learning rate rises to `rate`, and falls to 0 over the last share `cool_down` of `steps`."""
        self.network = network
        self.steps = steps
        self.done = 0
        self._rate = rate
        self._cool_down = cool_down
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        layers = [layer for layer in network.modules() if isinstance(layer, torch.nn.Conv2d)]
        # Muon suits hidden layers alone: those have no bias, since a normalisation follows them.
        hidden = [layer.weight for layer in layers[1:] if layer.bias is None]
        others = [weight for weight in network.parameters() if all(weight is not each for each in hidden)]
        self._muon, self._adam = Muon(hidden), torch.optim.Adam(others, betas=(0.9, 0.99), fused=True)
        self._loss: Callable[..., Any] = finder_loss if isinstance(network, Finder) else outliner_loss
        # Half precision nearly doubles the speed of processors that have it, and the others only emulate it.
        self._half = self._device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))

    def compile(self) -> None:
        """Make each step faster, at the cost of a minute or two. It needs a C++ compiler."""
        self._loss = torch.compile(self._loss, dynamic=False)

    def learn(self, examples: Sequence[CloseUp | Decoy] | Sequence[Mosaic]) -> tuple[float, Picture]:
        """Take one training step on a batch, and return the loss and the network's log-odds of a face.

        The outliner gives one number for each example, and the finder gives a map for each.
        """
        self.network.zero_grad()
        with torch.autocast("cpu", enabled=self._half):
            loss, odds = self._loss(self.network, self._stack(examples))
        loss.backward()
        share = self.done / self.steps
        rate = self._rate * min((share + 1 / self.steps) / WARM_UP, 1, (1 - share) / self._cool_down)
        self._adam.param_groups[0]["lr"] = 0.25 * rate
        self._adam.step()
        with torch.autocast("cpu", enabled=self._half):
            self._muon.step(rate)
        self.done += 1
        return loss.item(), odds.numpy(force=True)

    def state(self) -> dict[str, Any]:
        """All that `restore` needs in order to go on as if training had never stopped."""
        return {
            "network": self.network.state_dict(),
            "adam": self._adam.state_dict(),
            "muon": self._muon.momenta,
            "done": self.done,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self._adam.load_state_dict(state["adam"])
        self._muon.momenta = state["muon"]
        self.done = state["done"]

    def _stack(self, examples: Sequence[CloseUp | Decoy] | Sequence[Mosaic]) -> dict[str, torch.Tensor]:
        """A tensor for each field, from those examples that have the field."""
        fields = defaultdict(list)
        for example in examples:
            for name, value in example._asdict().items():
                fields[name].append(value)
        batch = {
            name: torch.from_numpy(np.array(values, np.float32)).to(self._device)
            for name, values in fields.items()
        }
        batch["picture"] = batch["picture"][:, None].clone(memory_format=torch.channels_last)
        return batch
