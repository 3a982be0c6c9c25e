"""The one pass over training frames from which every published method's model follows.

All sums are integers, so neither the order of the frames nor their batches can change a model.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from thermoseg.errors import ThermosegError, UsageError
from thermoseg.segmentation.method import Arrays, Frame, Mask

LEVELS = 256
_WHOLE_SIDE = 2**24  # a box's share of the frame is counted in parts of this


def summarise(examples: Iterable[tuple[Frame, Mask]]) -> Arrays:
    """Sum up pairs of frame and mask, as the arrays `face`, `background`, `faces` and `box`.

    Those are the two histograms of grey levels, the number of masks that are not empty, and the summed height
    and width of the masks' bounding boxes. The sizes are shares of the frame's sides, counted in steps of 1 /
    `_WHOLE_SIDE`. Void pixels are in neither histogram.
    """
    from thermoseg.segmentation.steps.scratch_buffers import read_only
    from thermoseg.segmentation.steps.statistics_kernels import count_levels

    counts = np.zeros((4, 2, LEVELS), np.int64)
    box = np.zeros(2, np.int64)
    faces = np.zeros(1, np.int64)
    for frame, mask in examples:
        if frame.shape != mask.shape:
            raise UsageError(f"a training frame has shape {frame.shape}, but its mask has {mask.shape}")
        # The kernel indexes by these values, so their types must be exact.
        levels = frame.astype(np.uint8, order="C", casting="safe", copy=False)
        count_levels(read_only(levels), read_only(np.ascontiguousarray(mask, np.bool_)), counts)
        if np.ma.is_masked(mask):  # void pixels hold False, so they were counted as background
            counts[0, 0] -= np.bincount(levels[np.ma.getmaskarray(mask)], minlength=LEVELS)
        mask = np.asarray(mask)
        rows = np.flatnonzero(mask.any(axis=1))
        columns = np.flatnonzero(mask.any(axis=0))
        if rows.size:
            box += (
                np.array([rows[-1] - rows[0] + 1, columns[-1] - columns[0] + 1]) * _WHOLE_SIDE // mask.shape
            )
            faces += 1
    background, face = counts.sum(axis=0)
    return {"face": face, "background": background, "box": box, "faces": faces}


def merge(summaries: Sequence[Arrays]) -> Arrays:
    """Add up results of `summarise`."""
    if not summaries:
        return summarise([])
    return {name: np.sum([summary[name] for summary in summaries], axis=0) for name in summaries[0]}


def histograms(summary: Arrays) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The histograms of face and background in a summary. Raises if either is empty."""
    for name in ("face", "background"):
        if not summary[name].any():
            raise ThermosegError(f"the training masks mark no pixel as {name}, so nothing can be fitted")
    return summary["face"], summary["background"]


def mean_box(summary: Arrays) -> NDArray[np.float64]:
    """The mean height and width of a face, as shares of the frame's."""
    histograms(summary)
    return np.asarray(summary["box"] / (summary["faces"] * _WHOLE_SIDE))


def model_array(model: Arrays | None, name: str, method: str) -> NDArray[np.generic]:
    """The array `name` of a fitted model. Raises a UsageError that names `method` if there is none."""
    if model is None or name not in model:
        raise UsageError(
            f"{method} needs a model fitted for it: pass model=thermoseg.fit(frames, masks, '{method}')"
        )
    return model[name]
