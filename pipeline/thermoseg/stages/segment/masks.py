"""Run a method on the frames of one block, and store the masks."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thermoseg.job.functions.isolation import FunctionError
from thermoseg.job.functions.process import describe_error
from thermoseg.job.model_file import check_units
from thermoseg.measures.faces import measure_faces
from thermoseg.segmentation.apply import Input, apply_method, skips_faceless_frame
from thermoseg.segmentation.method import Applied, Arrays, Frame, Mask, Window
from thermoseg.segmentation.scaling import noted_window, to_grey
from thermoseg.segmentation.standard_face import atlas_with
from thermoseg.stages.fit.models import Fitted
from thermoseg.stages.reuse import group_name, look_up
from thermoseg.stages.view import View
from thermoseg.store.groups import Kind, Store
from thermoseg.store.schema import FACE_BOX, FROM_THE_METHOD, Row

TIMED_FRAMES = 32
_warmed_up: set[str] = set()  # the keys of the methods that have run in this process


class BlockPixels:
    """The frames of one stored block. They are read on first use, and all methods and measures share them."""

    def __init__(self, store: Store, group: str, window: Window | None) -> None:
        self.store, self.group, self.window = store, group, window
        self._greys: dict[tuple[int, Window | None], Frame] = {}

    @cached_property
    def values(self) -> NDArray[Any]:
        return self.store.stack(self.group)

    def input_for(self, method: Fitted, frame: Row) -> Input:
        """Return one frame as `method` takes it. `frame` is a row of the catalogue."""
        values, place = self.values[frame["row"]], (frame["row"], method.window)
        if (
            method.window
            and not self.window
            and not skips_faceless_frame(method.variant.method, frame["no_face"])
        ):
            check_units(values, method.window)  # this window came with a pinned model
        if place not in self._greys:
            self._greys[place] = to_grey(values, method.window or noted_window(frame["window_note"]))
        return Input(values, self._greys[place], frame["no_face"])


def find_masks(
    block: BlockPixels, method: Fitted, frames: Sequence[Row]
) -> dict[str, tuple[Mask | None, Row]]:
    """Segment some frames of a block and store the masks, unless an interrupted run has done so.

    Returns a pair for each frame key: the mask, and a row of scores that has no measures yet. If the method
    failed on the frame, the mask is None and the row holds only the `error`.
    """
    # Sorted by key, so that a user's function is not given up because one subject's frames come first.
    distinct = dict(sorted({frame["frame_key"]: frame for frame in frames}.items()))
    found: dict[str, tuple[Mask | None, Row]] = {}
    group, is_stored, columns = look_up(block.store, Kind.RESULT, method.key, *distinct)
    if is_stored:
        masks = block.store.stack(group)
    else:
        masks, columns, errors = _compute_masks(block, method, distinct)
        found |= {key: (None, {"error": error}) for key, error in errors.items()}
        group = group_name(Kind.RESULT, method.key, *columns["frame_key"])
        if len(masks) and not (errors and block.store.has(group)):  # the same frames may have failed before
            block.store.write_stack(group, masks, **columns)
    given = [name for name in FROM_THE_METHOD if name in columns]
    for row, key in enumerate(columns["frame_key"]):
        facts = {name: columns[name][row] for name in given if columns[name][row] is not None}
        pointer = {"method_key": method.key, "result": group, "result_row": row}
        found[key] = masks[row], facts | pointer | {"area": int(np.count_nonzero(masks[row]))}
    return found


def _compute_masks(
    block: BlockPixels, method: Fitted, frames: dict[str, Row]
) -> tuple[NDArray[np.bool_], dict[str, Any], dict[str, str]]:
    """Run a method on some frames of a block, which are given by frame key. Nothing is stored.

    Returns the stack of the masks that succeeded, a dict of columns with a value for each of those masks, and
    the other frames' errors by frame key.
    """
    columns: dict[str, Any] = {name: [] for name in ("frame_key", *FROM_THE_METHOD)}
    masks = np.empty((len(frames), *block.values.shape[1:]), bool)
    errors = {}
    for key, outcome in zip(frames, _results_or_errors(block, method, list(frames.values())), strict=True):
        if isinstance(outcome, str):
            errors[key] = outcome
            continue
        masks[len(columns["frame_key"])] = outcome.result.mask
        facts = _describe_result(outcome, block.values[frames[key]["row"]], method) | {"frame_key": key}
        for name, values in columns.items():
            values.append(facts.get(name))
    return masks[: len(columns["frame_key"])], columns, errors


def time_afresh(view: View, method: Fitted) -> float | None:
    """Time a method on the first frames of a shard that show a face, without reusing stored masks.

    Returns the mean seconds for a frame, or None if no frame could be timed.
    """
    positions = np.flatnonzero(~view.catalogue["no_face"])[:TIMED_FRAMES]
    seconds = []
    for values, _ in view.picks(positions).own_values(view.store):
        with suppress(Exception):  # the run has listed such frames as failed
            seconds.append(
                _run_method(view.store, method, [Input(values, to_grey(values, method.window))])[0].seconds
            )
    return float(np.mean(np.array(seconds))) if seconds else None


def _results_or_errors(block: BlockPixels, method: Fitted, frames: list[Row]) -> Iterator[Applied | str]:
    """Yield each frame's result, or the text of its error.

    A method that fails on all the frames together is tried again frame by frame.
    """
    if method.model:
        _read_model(block.store.url, method.model)  # a damaged model ends the run, and fails no frame
    if method.variant.method.batched:
        with suppress(Exception):
            yield from _run_method(block.store, method, [block.input_for(method, frame) for frame in frames])
            return
    for frame in frames:
        try:
            yield from _run_method(block.store, method, [block.input_for(method, frame)])
        except Exception as error:
            yield str(error) if isinstance(error, FunctionError) else describe_error(error)


def _run_method(store: Store, fitted: Fitted, frames: list[Input]) -> list[Applied]:
    """Run a method with its model, and return each frame's result with the seconds that it took.

    A method's first run in a process may be made twice, so that compiling does not count in its time.
    """
    model = _read_model(store.url, fitted.model) if fitted.model else None
    method, params = fitted.variant.method, fitted.variant.params
    applied = apply_method(method, params, model, frames)
    if method.timed or fitted.key in _warmed_up or all(each.seconds is None for each in applied):
        return applied
    _warmed_up.add(fitted.key)
    return apply_method(method, params, model, frames)  # compiling is not the method's time


def _describe_result(applied: Applied, values: NDArray[Any], method: Fitted) -> Row:
    """Return what a method gave for one frame besides the mask, as columns of the table of scores.

    Those are the time and, if the method gives any, the confidence and the faces. The faces are measured in
    `values`, the frame's own values.
    """
    _, confidence, faces = applied.result
    facts: Row = {"seconds": applied.seconds}
    if confidence is not None and not np.isnan(confidence):  # JSON has no NaN
        facts["confidence"] = confidence
    if faces is not None:
        facts["faces"] = len(faces)
    if faces:
        facts |= dict(zip(FACE_BOX, faces[0].box, strict=True))
        measured = measure_faces(values, faces, atlas_with(method.variant.regions))
        facts["face_values"] = json.dumps(measured.round(4).tolist())
    return facts


@lru_cache(16)
def _read_model(url: str, group: str) -> Arrays:
    return Store(url).read_all(group)
