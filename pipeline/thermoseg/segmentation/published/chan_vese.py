"""Chan and Vese's active contour, grown from a centred rectangle."""

import numpy as np
from pydantic import Field

from thermoseg.segmentation.method import Arrays, Frame, Method, Progress, Segmented, Step, Trainer
from thermoseg.segmentation.steps import statistics
from thermoseg.segmentation.steps.box import Box
from thermoseg.segmentation.steps.parameters import Contour, Shrinking, Side
from thermoseg.segmentation.steps.sizing import enlarge, length_scale, shrink

_BOX_PARTS = 256  # the model is rounded to about a pixel, so that one more training frame rarely changes it


class ChanVese(Shrinking):
    """The parameters of `chan_vese`. The starting rectangle's size is used only where there is no model."""

    start_width: Side = 90
    start_height: Side = 140
    contour: Contour = Field(default_factory=Contour)


def finalise(summary: Arrays, params: ChanVese, progress: Progress) -> Arrays:
    """Turn the summary of the training frames into a model with one array, `box`.

    `box` has the faces' mean height and width, as shares of the frame's.
    """
    return {"box": np.round(statistics.mean_box(summary) * _BOX_PARTS) / _BOX_PARTS}


def starting_box(shape: tuple[int, ...], params: ChanVese, model: Arrays | None) -> Box:
    """The centred rectangle in a frame of this shape: of the model's size, or else of that in `params`."""
    if model is None:
        size = [params.start_height * length_scale(shape), params.start_width * length_scale(shape)]
    else:
        size = np.multiply(statistics.model_array(model, "box", "chan_vese"), shape).tolist()
    # Some pixels must stay outside, or the outside would have no mean.
    height, width = (min(max(round(side), 1), limit - 2) for side, limit in zip(size, shape, strict=True))
    top = (shape[0] - height) // 2
    left = (shape[1] - width) // 2
    return Box(top, top + height, left, left + width)


def segment(frame: Frame, params: ChanVese, model: Arrays | None, steps: list[Step] | None) -> Segmented:
    """Grow an active contour from the frame's centre, and keep its warmer side.

    Takes a 2-D uint8 `frame`, hotter brighter, and returns a boolean mask of the same shape. If `steps` is a
    list, a picture of each step is appended to it. `model` comes from `finalise`, and may be None.

    This is Chan and Vese's contour without edges (2001), as it is run in Filipe and Alexandre, "Algorithms
    for invariant long-wave infrared face segmentation: evaluation and comparison", Pattern Analysis and
    Applications 17(4), 2014. With a model we depart from that paper's starting rectangle, and take the
    training faces' mean size. `evolve_contour` says where the iteration departs.
    """
    from thermoseg.segmentation.steps.contour import evolve_contour

    small = shrink(frame, params.working_size)
    warm = evolve_contour(small, starting_box(small.shape, params, model), params.contour, steps)
    return Segmented(enlarge(warm.to_mask(), frame.shape))


TRAINER = Trainer(statistics.summarise, statistics.merge, finalise, optional=True)
METHOD = Method("chan_vese", "1", ChanVese, segment, TRAINER)
