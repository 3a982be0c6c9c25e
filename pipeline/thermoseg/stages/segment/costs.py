"""Time a few frames from file to mask, for a dry run's estimate."""

from collections import defaultdict
from contextlib import suppress
from time import perf_counter
from typing import NamedTuple

import numpy as np

from thermoseg.job.methods import Variant
from thermoseg.job.options import Dataset
from thermoseg.segmentation import PUBLISHED
from thermoseg.segmentation.apply import Input, apply_method
from thermoseg.segmentation.scene import prepare
from thermoseg.sources.filesystems.location import Location
from thermoseg.sources.frames import open_frames
from thermoseg.stages.fit.models import teachers_mask
from thermoseg.store.groups import Kind
from thermoseg.store.in_memory import DryRunStore


class SampledFrame(NamedTuple):
    """One frame that a dry run times."""

    path: str
    number: int
    read_with: list[int]  # the frames that a task reads in one go, and that share the cost of seeking


class SampleCosts(NamedTuple):
    """What the sampled frames cost, all together."""

    seconds: float
    mask_bytes: int  # the stored size of one method's masks
    left_out: list[str]  # the methods that could not be timed


def sample_costs(dataset: Dataset, sampled: list[SampledFrame], variants: dict[str, Variant]) -> SampleCosts:
    """Time reading the sampled frames and running each method on them, and measure their masks' size.

    A method is left out of the time if it fails on the sample, or if it needs fitting and is not one of the
    published methods. The size is that of `pretrained`'s masks, which stand for any method's.
    """
    store = DryRunStore()

    def read(path: str, numbers: list[int]) -> list[Input]:
        with Location(dataset.path).open(path) as file:
            block = list(open_frames(file, path, dataset).read(numbers))
        store.write_stack(Kind.BLOCK.group("sample"), block)
        return [Input(values, prepare(values, dataset.window).grey) for values in block]

    # This first reading pays for imports and a video's index, which are no frame's cost.
    frames = [read(one.path, [one.number])[0] for one in sampled]
    seconds, left_out = 0.0, list(variants)
    for one in sampled:
        start = perf_counter()
        read(one.path, one.read_with)
        seconds += (perf_counter() - start) / len(one.read_with)
    masks = [teachers_mask(frame.grey) for frame in frames]
    stacks = defaultdict(list)
    for frame in frames:
        stacks[frame.values.shape, frame.values.dtype].append(frame)
    for name, variant in variants.items():
        method, params = variant.method, variant.params
        model = variant.pinned.arrays if variant.pinned else None
        with suppress(Exception):  # a method that cannot run on the sample stays left out
            if method.trainer and model is None:
                if method.name not in PUBLISHED:
                    continue
                summary = method.trainer.summarise(zip((frame.grey for frame in frames), masks, strict=True))
                model = method.trainer.finalise(summary, params, lambda done, total: None)
            apply_method(method, params, model, frames[:1])
            start = perf_counter()
            for stack in stacks.values():
                apply_method(method, params, model, stack)
            seconds += perf_counter() - start
            left_out.remove(name)
    of_one_size = np.stack([mask for mask in masks if mask.shape == masks[0].shape])
    return SampleCosts(
        seconds,
        store.write_stack(Kind.RESULT.group("sample"), of_one_size) * len(masks) // len(of_one_size),
        left_out,
    )
