"""Segment one block by every method that it lacks, and measure the masks."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, lru_cache
from time import perf_counter
from typing import NamedTuple

import numpy as np

from thermoseg.job.function_process import described
from thermoseg.job.isolation import FunctionError, Isolated
from thermoseg.job.methods import Variant, check_units
from thermoseg.measures.pixels import confusion, hd95
from thermoseg.segmentation.method import Arrays, Frame, Mask, Window
from thermoseg.segmentation.scaling import to_grey
from thermoseg.stages.tasks.picks import Picks
from thermoseg.store.groups import Kind, Store
from thermoseg.store.keys import key_of
from thermoseg.store.ledger import Ledger, Part, Row
from thermoseg.store.schema import FACE_BOX, FACES

FROM_THE_METHOD = ("seconds", "confidence", *FACES)

_warmed_up: set[str] = set()


class Fitted(NamedTuple):
    """A variant with its model: all that decides a frame's mask."""

    key: str
    variant: Variant
    model: str | None
    window: Window | None

    def run(self, store: Store, frame: Frame) -> tuple[Mask, Row]:
        """The mask; and the method's own seconds, its confidence and its faces, as far as it has them."""
        model = _read_model(store.url, self.model) if self.model else None
        segment, params = self.variant.method.segment, self.variant.params
        if isinstance(segment, Isolated):
            mask, confidence, seconds = segment.answer(frame)
            return mask, {"seconds": seconds, "confidence": confidence}
        if self.key not in _warmed_up:  # compiling is not the method's time
            segment(frame, params, model, None)
            _warmed_up.add(self.key)
        start = perf_counter()
        mask, confidence, faces = segment(frame, params, model, None)
        facts: Row = {"seconds": perf_counter() - start, "confidence": confidence}
        if faces is not None:
            facts["faces"] = len(faces)
        if faces:
            facts |= dict(zip(FACE_BOX, faces[0].box, strict=True))
        return mask, facts


class Wanted(NamedTuple):
    """A frame of the block, and the reference that it is scored against, if any."""

    frame_key: str
    row: int
    no_face: bool
    reference_key: str
    reference: str
    reference_row: int


class Work(NamedTuple):
    method: Fitted | None  # None for masks from another program
    compute: list[int]  # positions among the wanted frames
    rescore: list[tuple[int, Row]]  # and those whose mask is stored already


Errors = dict[tuple[str, str], str]  # by method key and frame key


@lru_cache(16)
def _read_model(url: str, group: str) -> Arrays:
    return Store(url).read_all(group)


def segment_block(
    ledger: Ledger, block: str, window: Window | None, wanted: list[Wanted], works: list[Work]
) -> tuple[Part, Errors]:
    store, rows, errors = ledger.store, list[Row](), Errors()
    stack = cache(lambda: store.stack(block))
    grey = cache(lambda row, scale: to_grey(stack()[row], scale))
    references = list(
        store.pictures((w.reference for w in wanted), (w.reference_row for w in wanted), hide_void=True)
    )

    def frame_for(method: Fitted, row: int) -> Frame:
        if method.window and not window:  # a pinned model has brought it
            check_units(stack()[row], method.window)
        return grey(row, method.window)

    def measure(position: int, mask: Mask | None, facts: Row) -> None:
        frame, reference = wanted[position], references[position]
        row = facts | {"frame_key": frame.frame_key, "reference_key": frame.reference_key}
        if reference is not None and mask is not None:
            if np.ma.is_masked(reference):
                void = np.ma.getmaskarray(reference)
                row["in_void"] = np.count_nonzero(mask & void)
                mask = mask & ~void
            reference = np.asarray(reference)
            row |= {"tp": confusion(mask, reference)[0], "hd95": hd95(mask, reference)}
        rows.append(row)

    for method, compute, rescore in works:
        if method and compute:
            # By key, so that a function is not given up for one subject's frames that come first.
            frames = dict(sorted((wanted[at].frame_key, wanted[at]) for at in compute))
            results, failures = _results(store, method, frames, stack().shape[1:], frame_for)
            errors |= {(method.key, key): message for key, message in failures.items()}
            for at in compute:
                if result := results.get(wanted[at].frame_key):
                    measure(at, *result)
        stored = store.pictures((f["result"] for _, f in rescore), (f["result_row"] for _, f in rescore))
        for (at, facts), mask in zip(rescore, stored, strict=True):
            measure(at, mask, facts)
    return ledger.append({"measured": rows}), errors


def _results(
    store: Store,
    method: Fitted,
    frames: dict[str, Wanted],
    shape: tuple[int, ...],
    frame_for: Callable[[Fitted, int], Frame],
) -> tuple[dict[str, tuple[Mask, Row]], dict[str, str]]:
    """Each frame's mask and what is known of it; and the errors of the frames that failed."""

    def group_of(keys: Iterable[str]) -> str:
        return Kind.RESULT.group(key_of(method.key, *keys))

    errors = {}
    if columns := store.find(group := group_of(frames)):  # an interrupted run got this far
        masks = store.stack(group)
    else:
        columns = {name: [] for name in ("frame_key", *FROM_THE_METHOD)}
        masks = np.zeros((len(frames), *shape), bool)
        if method.model:
            _read_model(store.url, method.model)  # its damage is no frame's fault
        for key, wanted in frames.items():
            facts: Row = {}
            try:
                if method.variant.method.finds_faces or not wanted.no_face:
                    frame = frame_for(method, wanted.row)
                    masks[len(columns["frame_key"])], facts = method.run(store, frame)
            except Exception as error:
                errors[key] = str(error) if isinstance(error, FunctionError) else described(error)
                continue
            columns["frame_key"].append(key)
            for name in FROM_THE_METHOD:
                value = facts.get(name)
                columns[name].append(value if value == value else None)  # JSON has no NaN
        if keys := columns["frame_key"]:
            store.write_stack(group := group_of(keys), masks[: len(keys)], **columns)
    results = {}
    for row, key in enumerate(columns["frame_key"]):
        given = (name for name in FROM_THE_METHOD if name in columns and columns[name][row] is not None)
        facts = {name: columns[name][row] for name in given}
        place = {"method_key": method.key, "result": group, "result_row": row}
        results[key] = masks[row], facts | place | {"area": np.count_nonzero(masks[row])}
    return results, errors


def time_afresh(store: Store, method: Fitted, picks: Picks) -> float | None:
    """Mean seconds a frame, measured now."""
    seconds = []
    for frame, _ in picks._replace(window=method.window).load(store):
        with suppress(Exception):  # the run has listed such frames as failed
            seconds.append(method.run(store, frame)[1]["seconds"])
    return float(np.mean(seconds)) if seconds else None
