"""A small torch network as a method: it takes raw values in batches, and brings its own training."""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, interpolate

import thermoseg

SIZE = (48, 64)  # at which the network sees every frame
BATCH = 8


def new_network():
    layers = [nn.Conv2d(1, 12, 3, padding=1), nn.ReLU()]
    for reach in (2, 4, 8):
        layers += [nn.Conv2d(12, 12, 3, padding=reach, dilation=reach), nn.ReLU()]
    return nn.Sequential(*layers, nn.Conv2d(12, 1, 1))


def shrunk(stack):
    return interpolate(torch.from_numpy(stack.astype(np.float32))[:, None], SIZE, mode="area")


def standardised(frames):
    """Counts, degrees and grey levels then look alike. A dead pixel, which is NaN, becomes the mean."""
    small = shrunk(frames)
    centred = (small - small.nanmean((2, 3), keepdim=True)).nan_to_num(0)
    return centred / centred.std((2, 3), keepdim=True).clamp(min=1e-6)


def fit(frames, masks, steps=300):
    """Gets the training frames and their masks as lists, since their sizes may differ."""
    inputs = torch.cat([standardised(frame[None]) for frame in frames])
    targets = torch.cat([shrunk(mask[None]) for mask in masks])
    inputs, targets = (torch.cat([each, each.flip(3)]) for each in (inputs, targets))  # add mirror images
    torch.manual_seed(0)
    network = new_network()
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
    for _ in range(steps):
        chosen = torch.randint(len(inputs), (BATCH,))
        optimiser.zero_grad()
        binary_cross_entropy_with_logits(network(inputs[chosen]), targets[chosen]).backward()
        optimiser.step()
    return network.state_dict()


def load(weights):
    """Gets what `fit` returned, as numpy arrays, once on each worker."""
    network = new_network()
    network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    return network.eval()


@thermoseg.method(input="raw", batched=True, fit=fit, load=load)
def segment(frames, network, threshold=0.5):
    with torch.no_grad():
        logits = interpolate(network(standardised(frames)), frames.shape[1:], mode="bilinear")
    return (logits[:, 0].sigmoid() > threshold).numpy()
