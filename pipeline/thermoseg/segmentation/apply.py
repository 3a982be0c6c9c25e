"""Calls a method on frames. Jobs, Python calls and dry runs all do that through this file."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from thermoseg.segmentation.method import Applied, Arrays, Frame, Method, Segmented, Step
from thermoseg.settings import Settings


class Input(NamedTuple):
    """A frame in each form that a method may ask for."""

    values: NDArray[Any]
    grey: Frame
    no_face: bool = False


def skips_faceless_frame(method: Method[Any], no_face: bool) -> bool:
    """Whether a frame gets an empty mask without a call of the method.

    That is so if the frame is flagged `no_face`, unless the method finds faces by itself.
    """
    return no_face and not method.finds_faces


def apply_method(
    method: Method[Any],
    params: Settings,
    model: Arrays | None,
    frames: Sequence[Input],
    steps: list[Step] | None = None,
) -> list[Applied]:
    """Segment the frames with a method, and return each frame's result with the seconds that it took.

    The frames must have one size, since a batched method gets them as one stack. `model` is the method's
    fitted model, if it has one. If `steps` is a list, the method may append a picture of each step to it. A
    frame that `skips_faceless_frame` passes over gets an empty mask, and None for its seconds.
    """
    given = [
        frame.values if method.input == "raw" else frame.grey
        for frame in frames
        if not skips_faceless_frame(method, frame.no_face)
    ]
    if method.batched and given:
        results = iter(_as_a_batch(method, params, model, given, steps))
    else:
        results = (_alone(method, params, model, frame, steps) for frame in given)
    return [
        Applied(Segmented(np.zeros(frame.grey.shape, bool)), None)
        if skips_faceless_frame(method, frame.no_face)
        else next(results)
        for frame in frames
    ]


def _alone(
    method: Method[Any], params: Settings, model: Arrays | None, frame: NDArray[Any], steps: list[Step] | None
) -> Applied:
    if method.timed:
        return method.timed(frame[None], params, model)[0]
    start = perf_counter()
    result = method.segment(frame, params, model, steps)
    return Applied(result, perf_counter() - start)


def _as_a_batch(
    method: Method[Any],
    params: Settings,
    model: Arrays | None,
    frames: list[NDArray[Any]],
    steps: list[Step] | None,
) -> list[Applied]:
    if method.timed:
        return method.timed(np.stack(frames), params, model)
    start = perf_counter()
    results = method.segment(np.stack(frames), params, model, steps)
    seconds = (perf_counter() - start) / len(frames)
    return [Applied(result, seconds) for result, _ in zip(results, frames, strict=True)]
