"""Filipe and Alexandre's real-time method (2014): a threshold within the region of interest."""

import numpy as np
from pydantic import Field

from thermoseg.segmentation import statistics
from thermoseg.segmentation.method import Arrays, Frame, Method, Progress, Segmented, Step, Trainer
from thermoseg.segmentation.parameters import Region, Shrinking
from thermoseg.segmentation.sizing import is_flat, nothing, shrink


class Method1(Shrinking):
    threshold_factor: float = Field(0.5, gt=0, le=2)
    region: Region = Field(default_factory=Region)


def crossing(summary: Arrays) -> int:
    """The level that, as the last of the background, gives the least FPR + FNR.

    There the two normalised histograms cross. If a gap lies between them, this is its middle.
    """
    face, background = (counts.cumsum() / counts.sum() for counts in statistics.histograms(summary))
    errors = face - background
    best = np.flatnonzero(errors == errors.min())
    return int(best[len(best) // 2])


def finalise(summary: Arrays, params: Method1, progress: Progress) -> Arrays:
    return {"threshold": np.array(int(params.threshold_factor * crossing(summary)), np.int64)}


def segment(frame: Frame, params: Method1, model: Arrays | None, steps: list[Step] | None) -> Segmented:
    from thermoseg.segmentation.region import find_face_region

    threshold = statistics.required(model, "threshold", "method1").item()
    if is_flat(frame):
        return nothing(frame)
    small = shrink(frame, params.working_size)
    box = find_face_region(small, params.region, steps).box.stretched(small.shape, frame.shape)
    face = np.zeros(frame.shape, np.bool_)
    np.greater(frame[box.slices], threshold, out=face[box.slices])
    if steps is not None:
        steps.append(Step(f"Above {threshold} in the region", frame, face, {"region": box.outline()}))
    return Segmented(face)


TRAINER = Trainer(statistics.summarise, statistics.merge, finalise, reads=("threshold_factor",))
METHOD = Method("method1", "2", Method1, segment, TRAINER)
