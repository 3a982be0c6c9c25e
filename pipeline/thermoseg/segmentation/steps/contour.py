"""Chan and Vese's active contour without edges (2001), in the scheme of Filipe and Alexandre's program."""

import numpy as np

from thermoseg.segmentation.method import Frame, Step
from thermoseg.segmentation.steps import contour_kernels as kernels
from thermoseg.segmentation.steps import distance_kernels
from thermoseg.segmentation.steps.bitmap import Bitmap, blank_bytes
from thermoseg.segmentation.steps.box import Box
from thermoseg.segmentation.steps.parameters import Contour
from thermoseg.segmentation.steps.scratch_buffers import MARGIN, pixels, scratch_buffer
from thermoseg.segmentation.steps.simd import WIDTH
from thermoseg.segmentation.steps.sizing import length_scale

# Iterations are merged only as far as the level set moves by at most this much at once: by the data force,
# and by the curvature.
_LONGEST_MOVE, _LONGEST_BEND = 13.0, 1.3


def evolve_contour(
    frame: Frame, start: Box, params: Contour, steps: list[Step] | None = None, *, ellipse: bool = False
) -> Bitmap:
    """Grow a contour in a uint8 frame, from `start` or the ellipse in it, and return its warmer side.

    The result is empty if both sides are equally warm. If `steps` is a list, pictures of the start and the
    result are appended to it.

    The level set is a number for each pixel, which is positive inside the contour. As in Filipe and
    Alexandre's program, it starts as a signed distance and is never reset. We depart from that program in
    clipping the curvature to [-1, 1], and in two shortcuts: up to `merged_steps` iterations are taken as one,
    and the curvature acts only within `band` of the contour.
    """
    height, width = frame.shape
    step = params.step * length_scale(frame.shape)
    psi = scratch_buffer("first", frame.shape)
    grey = scratch_buffer("grey", frame.shape, np.uint8)
    (distance_kernels.to_ellipse if ellipse else distance_kernels.to_rectangle)(*start, psi)
    pixels(grey, frame.shape)[:] = frame
    grey[1:-1, MARGIN - 1] = frame[:, 0]
    grey[1:-1, MARGIN + width] = frame[:, -1]
    grey[0], grey[-1] = grey[1], grey[-2]

    inside = blank_bytes(frame.shape)
    tiles = np.zeros((-(-height // WIDTH), kernels.TILE_FIELDS, inside.shape[1]), np.float32)
    cells = scratch_buffer("cells", frame.shape, np.int32).reshape(-1)
    allowed = _LONGEST_MOVE / step / max(params.mu * _LONGEST_MOVE / _LONGEST_BEND, 1)
    merged = max(int(min(params.merged_steps, allowed)), 1)
    band = params.band * max(3 * params.mu, 1) if params.mu else 0.0  # strong curvature reaches further
    contrast = kernels.evolve(
        psi, grey, width, kernels.survey(grey, width, tiles),
        params.iterations, merged, step, params.mu, band, params.tolerance,
        tiles, inside, cells, scratch_buffer("second", frame.shape).reshape(-1),
    )  # fmt: skip
    if contrast <= 0:
        inside = ~inside if contrast else blank_bytes(frame.shape)
    warm = Bitmap.from_bytes(inside, width)
    if steps is not None:
        name = "ellipse" if ellipse else "rectangle"
        steps.append(Step(f"Starting {name}", frame, curves={name: start.outline(ellipse=ellipse)}))
        steps.append(Step("Contour", frame, warm.to_mask()))
    return warm
