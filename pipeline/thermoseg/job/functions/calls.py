"""Call a user's segment, load and fit functions in this process, and check what they return."""

import re
from collections.abc import Mapping
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from thermoseg.errors import UsageError
from thermoseg.job.functions.declaration import Declaration
from thermoseg.job.functions.example_sample import examples_in
from thermoseg.segmentation.method import Arrays

Keywords = Mapping[str, Any]
# An array's name becomes a folder in the store, and an argument of np.savez.
_ARRAY_NAME = re.compile(r"(?!thermoseg_|__|(zarr\.json|file|allow_pickle)$)\w[\w.-]{0,199}", re.ASCII)


class FunctionMasks(NamedTuple):
    """What one call of a user's segment function gave, with one mask and confidence for each frame."""

    masks: NDArray[np.bool_]  # (frame, y, x)
    confidences: list[float | None]
    seconds: float  # for each frame


def call_fit(method: Declaration, sample: Arrays, keywords: Keywords) -> Arrays:
    """Call the user's fit function on a sample of labelled frames, and return the model's arrays.

    Raises a `UsageError` unless the function returns a dict of numeric arrays with plain names.
    """
    assert method.fit is not None
    model = method.fit(*examples_in(sample), **method.keywords_of("fit", keywords))
    if not isinstance(model, Mapping) or not model:
        found = "an empty one" if isinstance(model, Mapping) else f"a {type(model).__name__}"
        raise UsageError(f"fit must return a dict of arrays, such as a state_dict(), not {found}")
    arrays = {name: np.asarray(value) for name, value in model.items()}
    for name, array in arrays.items():
        if not isinstance(name, str) or not _ARRAY_NAME.fullmatch(name):
            raise UsageError(f"fit returned an array named {name!r}: choose a name like 'layer_1.weight'")
        if array.dtype.kind not in "biuf" or array.itemsize > 8:
            raise UsageError(f"fit returned {array.dtype} for {name!r}: a model holds arrays of real numbers")
    return arrays


def call_load(method: Declaration, model: Arrays | None, keywords: Keywords) -> list[Any]:
    """Call the user's load function, if any, and return the further arguments for the segment function.

    The list holds what the load function returned, or else the model. It is empty if the method has neither.
    """
    given = [] if model is None else [{name: array.copy() for name, array in model.items()}]
    return [method.load(*given, **method.keywords_of("load", keywords))] if method.load else given


def call_segment(
    method: Declaration, frames: NDArray[Any], loaded: list[Any], keywords: Keywords
) -> FunctionMasks:
    """Call the user's segment function on a stack, which has one frame unless the method is batched.

    `loaded` is from `call_load`. Raises ValueError if the function returns no mask of the right shape.
    """
    writable = np.array(frames if method.batched else frames[0], order="C")  # a copy, for the user's function
    start = perf_counter()
    value = method.segment(writable, *loaded, **keywords)
    masks, confidence = value if isinstance(value, tuple) else (value, None)
    masks = np.asarray(masks)
    seconds = (perf_counter() - start) / len(frames)
    if masks.shape != (shape := frames.shape if method.batched else frames.shape[1:]):
        given = "a stack" if method.batched else "a frame"
        raise ValueError(f"it returned the shape {masks.shape} for {given} of {shape}")
    if masks.dtype != bool and not np.isin(masks, (0, 1, 255)).all():
        raise ValueError("it returned other values than 0, 1 and 255: return a boolean mask")
    confidences: list[float | None] = [None] * len(frames)
    if confidence is not None:
        if method.batched and np.shape(confidence) != (len(frames),):
            raise ValueError(f"it returned confidences of shape {np.shape(confidence)}: return one a frame")
        confidences = [float(number) for number in (confidence if method.batched else [confidence])]
    return FunctionMasks(masks.astype(bool).reshape(frames.shape), confidences, seconds)
