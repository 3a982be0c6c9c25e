"""The rectangular region of interest (RROI) of Filipe and Alexandre's methods 1 and 2."""

from math import isfinite
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from thermoseg.array_types import Doubles, Singles
from thermoseg.segmentation.method import Frame, Step
from thermoseg.segmentation.steps import region_kernels as kernels
from thermoseg.segmentation.steps.box import Box
from thermoseg.segmentation.steps.edges import Edges, gaussian
from thermoseg.segmentation.steps.parameters import Region
from thermoseg.segmentation.steps.region_kernels import Sums
from thermoseg.segmentation.steps.scratch_buffers import read_only
from thermoseg.segmentation.steps.sizing import length_scale


class FaceRegion(NamedTuple):
    """The rectangle around a face, and the parabola along the chin or the shoulders."""

    box: Box
    parabola: Doubles  # the row at each column; below the frame if no parabola was found

    def without_shoulders(self, frame: Frame) -> Frame:
        """A copy of the frame that is zero below the box, and beside the box below the parabola."""
        first_cut = np.clip(np.floor(self.parabola) + 1, 0, len(frame)).astype(np.int32)
        first_cut[self.box.left : self.box.right] = self.box.bottom
        cleared = frame.copy()
        kernels.clear_below(cleared, first_cut)
        return cleared


def find_face_region(frame: Frame, params: Region, steps: list[Step] | None = None) -> FaceRegion:
    """Find the rectangle around the face in a uint8 frame, and the parabola along its chin or shoulders.

    The sides lie at the steepest rise and fall of the column sums, the top at the steepest rise of the row
    sums, and the bottom on the parabola. If `steps` is a list, a picture of each step is appended to it.

    Beyond the paper, the face may run out of the frame's side, and the top must lie in the frame's upper
    part. The least size, Canny's thresholds and the blur's zero padding follow the authors' program.
    """
    height, width = frame.shape
    scale = length_scale(frame.shape)
    left, right = _find_sides(frame, params, steps)
    top = _find_top(frame, left, right, params, steps)
    parabola, opens_downwards = _fit_lower_outline(frame, params, steps)
    lowest = (parabola[left] + parabola[right - 1]) / 2 if opens_downwards else parabola[left:right].max()
    bottom = min(max(round(lowest), top + 1), height)
    box = Box(
        *_grow(top, bottom, round(params.min_height * scale), height),
        *_grow(left, right, round(params.min_width * scale), width),
    )
    if steps is not None:
        steps.append(Step("Region of interest", frame, curves={"region": box.outline()}))
    return FaceRegion(box, parabola)


def _slope(signature: Sums, weights: Singles) -> Doubles:
    """The rise from each position to the next of the row or column sums, smoothed with `weights`."""
    slope = np.zeros(len(signature) + len(weights))
    kernels.smoothed_slope(signature, weights, slope)
    return slope[len(weights) // 2 :][: len(signature) - 1]


def _find_sides(frame: Frame, params: Region, steps: list[Step] | None) -> tuple[int, int]:
    """The face's left and right column, from the steepest rise and fall of the column sums."""
    sums = np.zeros(frame.shape[1], np.int32)
    kernels.sum_columns(read_only(frame), sums)
    slope = _slope(sums, gaussian(params.column_sigma * len(sums)))
    right = int(slope.argmin()) + 1
    left = int(slope[: right - 1].argmax()) + 1 if right > 1 else 0
    rise = int(slope.argmax())
    if rise >= right - 1 and -slope[right - 1] < params.least_fall * slope[rise]:
        # The face runs out of the frame, so the fall was only noise.
        left = rise + 1
        right = len(sums)
    if steps is not None:
        steps.append(_plot_signature("Column signature", sums, slope, {"left": left, "right": right}))
    return left, right


def _find_top(frame: Frame, left: int, right: int, params: Region, steps: list[Step] | None) -> int:
    """The face's top row, from the steepest rise of the row sums between `left` and `right`."""
    sums = np.empty(len(frame), np.int32)
    kernels.sum_rows(read_only(frame), left, right, sums)
    box_width = max(round(params.row_box * len(sums)), 1)
    slope = _slope(sums, np.ones(box_width, np.float32))
    top = int(slope[: max(round(params.top_search * len(sums)), 1)].argmax()) + 1
    if steps is not None:
        steps.append(_plot_signature("Row signature", sums, slope, {"top": top}))
    return top


def _fit_lower_outline(frame: Frame, params: Region, steps: list[Step] | None) -> tuple[Doubles, bool]:
    """Fit a parabola to the edges in the frame's lower part.

    Returns the parabola's row at each column, and whether it opens downwards, as shoulders do.
    """
    height, width = frame.shape
    scale = length_scale(frame.shape)
    start = height - max(round(params.lower_part * height), 1)
    edges = (
        Edges(frame[start:], params.grey_levels)
        .smooth(gaussian(params.blur_sigma * scale, round(params.blur_radius * scale)), zero_padded=True)
        .smooth(gaussian(params.canny_sigma * scale))
        .canny(params.canny_low, params.canny_high)
    )
    a, b, c = kernels.fit_parabola(edges.words, width // 2, params.min_edge_pixels)
    u = np.arange(-(width // 2), width - width // 2, dtype=np.float64)
    parabola = (a * u + b) * u + (c + start) if isfinite(a) else np.full(width, float(height))
    if steps is not None:
        marked = np.pad(edges.to_mask(), ((start, 0), (0, 0)))
        visible = _points(parabola)[(parabola >= 0) & (parabola <= height - 1)]
        steps.append(Step("Lower edges and parabola", frame, marked, {"parabola": visible}))
    return parabola, a > 0


def _grow(start: int, stop: int, least: int, limit: int) -> tuple[int, int]:
    """Widen the range start..stop evenly to the length `least`, and then slide it to lie within 0..limit."""
    length = min(max(stop - start, least), limit)
    start = min(max(start - (length - (stop - start)) // 2, 0), limit - length)
    return start, start + length


def _points(values: NDArray[Any]) -> Doubles:
    return np.column_stack([np.arange(len(values), dtype=np.float64), values])


def _plot_signature(title: str, sums: Sums, slope: Doubles, marks: dict[str, int]) -> Step:
    """A step that plots row or column sums and their slope, each scaled to 1, with `marks` as lines."""
    named: dict[str, NDArray[Any]] = {"sum": sums, "smoothed slope": slope}
    curves = {name: _points(values / (np.abs(values).max() or 1)) for name, values in named.items()}
    return Step(title, curves=curves | {name: np.array([(x, -1.0), (x, 1.0)]) for name, x in marks.items()})
