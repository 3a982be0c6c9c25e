"""Runs a method on one frame and records each step, for `thermoseg explain`."""

import numpy as np
from numpy.typing import ArrayLike

from thermoseg.api.arrays import as_frames
from thermoseg.api.fitting import fit
from thermoseg.api.segmenting import AnyModel, prepare_method, scale_by_window, segment
from thermoseg.errors import UsageError
from thermoseg.job.model_file import Model
from thermoseg.segmentation import PUBLISHED, get_method
from thermoseg.segmentation.apply import Input, apply_method, skips_faceless_frame
from thermoseg.segmentation.method import Frame, Mask, Step
from thermoseg.segmentation.scene import prepare_quickly


def explain_steps(
    frame: ArrayLike, method: str, model: AnyModel = None, polarity: str | None = None
) -> tuple[Frame, Mask, list[Step]]:
    """The frame on the working scale, the method's mask, and the steps that the method recorded.

    The mask and the steps are empty if the method skips the frame for showing no face. Raises a `UsageError`
    if the frame looks black-hot and no `polarity` is given.
    """
    values = as_frames(frame)
    scene, steps = prepare_quickly(values), list[Step]()
    if polarity is None and scene.black_hot:
        raise UsageError(
            "the frame shows a dark face on a bright ground: give --polarity black-hot or white-hot"
        )
    if skips_faceless_frame(get_method(method), scene.no_face):  # no model is needed, nor could one stand in
        return scene.grey, np.zeros(scene.grey.shape, bool), steps
    chosen, params, fitted = prepare_method(method, model, {})
    grey = scale_by_window(values, fitted.window, fitted) if fitted and fitted.window else scene.grey
    (applied,) = apply_method(chosen, params, fitted.arrays if fitted else None, [Input(values, grey)], steps)
    return grey, applied.result.mask, steps


def stand_in_model(frame: ArrayLike, method: str) -> Model | None:
    """A model for `method`, fitted to `pretrained`'s mask of this frame.

    The result is None unless `method` is a published method that needs a model, and the frame has a face. A
    run without reference masks fits such methods in the same way.
    """
    trainer = get_method(method).trainer
    if method in PUBLISHED and trainer and not trainer.optional and (mask := segment(frame)).any():
        return fit([frame], [mask], method)
    return None
