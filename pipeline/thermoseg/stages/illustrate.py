"""Choose what the report shows of a dataset, and have the workers prepare it."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from thermoseg.cluster.pool import Arguments
from thermoseg.job.options import REFERENCE
from thermoseg.stages.context import Context, derived
from thermoseg.stages.recognise import order_within
from thermoseg.stages.tasks.illustrate import VERSION, Drawing, draw_sheet, measure_disagreement, resample
from thermoseg.stages.view import Positions, View
from thermoseg.store.keys import key_of_array, key_of_arrays

# Purposes among a dataset's derived groups. The last two are prefixes.
INTERVALS, DISAGREEMENT, GALLERY, DISPUTED = "intervals", "disagreement", "gallery", "disputed"
ADVISED, DOUBTFUL = "advised", "doubtful"
WORST, CROPS = "worst/", "crops/"
RESAMPLED = ("e1", "e2", "iou")
GALLERY_FRAMES, WORST_FRAMES, CROPPED_FRAMES, FRAMES_TO_LABEL = 5, 6, 8, 200
OUTLINED_FRAMES = 12


class Sheet(NamedTuple):
    """The frames of one group of thumbnails."""

    positions: Positions
    masks: list[str]
    drawing: Drawing


def illustrate(context: Context, view: View) -> None:
    if view.methods and view.catalogue["scored"].any():
        _resample(context, view)
    if len(view.methods) > 1 and (view.catalogue["reference"] == "").any():
        _find_disagreement(context, view)
    if not context.job.report.pictures:
        return

    def arguments(sheet: Sheet) -> Arguments:
        largest_face = sheet.drawing in ("head", "face")
        return view.picks(sheet.positions, sheet.masks, largest_face), sheet.drawing

    calls = {}
    for purpose, sheet in choose_sheets(view).items():
        group = derived("sheet", view.content_key(sheet.positions, sheet.masks), sheet.drawing, VERSION)
        view.record.derived[purpose], calls[group] = group, partial(arguments, sheet)
    context.derive(f"{view.name}: drawing pictures", draw_sheet, calls)


def choose_sheets(view: View) -> dict[str, Sheet]:
    """By purpose. The choice rests on content, never on paths, and the report repeats it for its captions."""
    catalogue, sheets = view.catalogue, {}
    if view.methods and catalogue["scored"].any():
        scored = _distinct(view, catalogue["scored"])
        sheets[GALLERY] = Sheet(_varied(view, scored, GALLERY_FRAMES), [REFERENCE, *view.methods], "errors")
        for method in view.methods:
            errors = view.measures(method)["e1"].where(view.scores(method)["result"] != "").iloc[scored]
            worst = errors[errors > 0].nlargest(WORST_FRAMES).index.to_numpy()
            sheets[WORST + method] = Sheet(worst, [REFERENCE, method], "errors")
    elif view.methods:
        everything = _distinct(view, catalogue["frame_key"] != "")
        sheets[GALLERY] = Sheet(_varied(view, everything, GALLERY_FRAMES), view.methods, "outlines")
        if advised := advised_method(view):
            sheets[ADVISED] = Sheet(_varied(view, everything, OUTLINED_FRAMES), [advised], "outlines")
            sheets[DOUBTFUL] = Sheet(
                least_confident(view).index.to_numpy()[:OUTLINED_FRAMES], [advised], "outlines"
            )
    sheets[DISPUTED] = Sheet(most_disputed(view).index.to_numpy()[:GALLERY_FRAMES], view.methods, "votes")

    if rows := view.record.figures["verification"]:
        sources = {row["masks"] for row in rows.values()}
        usable = (catalogue["subject"] != "") & ((catalogue["reference"] != "") | (REFERENCE not in sources))
        frames = _varied(view, _distinct(view, usable), CROPPED_FRAMES)
        for row in rows.values():
            masks = [row["masks"]] if row["masks"] else []
            sheets[CROPS + ", ".join([row["modality"], *masks])] = Sheet(frames, masks, row["modality"])
    return {purpose: sheet for purpose, sheet in sheets.items() if len(sheet.positions)}


def advised_method(view: View) -> str | None:
    """Whose masks to use when no frame is scored: a `unet` that has learnt from labels, or `pretrained`."""
    if view.catalogue["scored"].any():
        return None
    methods = view.record.methods.items()
    tuned = (
        name for name, each in methods if each.base == "unet" and each.fitted_to in (REFERENCE, "pinned")
    )
    return next(tuned, view.face_finder)


def least_confident(view: View) -> pd.Series:
    """The advised method's lowest confidences among the frames where it found a face, by their rows."""
    if (method := advised_method(view)) is None:
        return pd.Series()
    scores = view.scores(method)
    return scores["confidence"].iloc[_distinct(view, scores["area"] > 0)].nsmallest(FRAMES_TO_LABEL)


def most_disputed(view: View) -> pd.Series:
    """The disagreement on the unlabelled frames that have most, by their rows of the catalogue."""
    if DISAGREEMENT not in view.record.derived:
        return pd.Series()
    note = view.store.attributes(view.record.derived[DISAGREEMENT])
    return pd.Series(note["shares"], _unlabelled(view)[note["frames"]])


def _resample(context: Context, view: View) -> None:
    positions = view.where(view.catalogue["scored"])
    subjects = pd.factorize(view.catalogue["subject"].iloc[positions])[0]
    tables = [view.measures(method) for method in view.methods]
    values = {name: np.array([table[name].to_numpy()[positions] for table in tables]) for name in RESAMPLED}
    group = derived(INTERVALS, key_of_arrays(values), key_of_array(subjects), VERSION)
    context.derive(f"{view.name}: resampling subjects", resample, {group: lambda: (values, subjects)})
    view.record.derived[INTERVALS] = group


def _find_disagreement(context: Context, view: View) -> None:
    def masks(block: Positions) -> Arguments:
        return (list(view.picks(block, view.methods).masks.values()),)

    store, positions = context.store, _unlabelled(view)
    note = derived(DISPUTED, view.content_key(positions, view.methods), VERSION)
    if store.find(note) is None:
        blocks = view.by_block(positions)
        parts = [derived(DISAGREEMENT, view.content_key(block, view.methods), VERSION) for block in blocks]
        calls = {part: partial(masks, block) for part, block in zip(parts, blocks, strict=True)}
        context.derive(f"{view.name}: comparing masks", measure_disagreement, calls)
        found = np.concatenate(list(store.each(lambda part: store.read(part, "disagreement"), parts)))
        shares = pd.Series(found[order_within(blocks, positions)])
        most = shares[shares > 0].nlargest(FRAMES_TO_LABEL)
        store.write(note, attributes={"frames": most.index.tolist(), "shares": most.tolist(), "parts": parts})
    view.record.derived[DISAGREEMENT] = note


def _unlabelled(view: View) -> Positions:
    return _distinct(view, view.catalogue["reference"] == "")


def _distinct(view: View, chosen: pd.Series) -> Positions:
    """The chosen frames without their copies, in the order of their hashes."""
    positions = view.where(chosen)
    return np.asarray(positions[~view.catalogue["frame_key"].iloc[positions].duplicated().to_numpy()])


def _varied(view: View, positions: Positions, count: int) -> Positions:
    """The first few, preferring frames with a face, and taking the subjects in turn."""
    frames = view.flags.assign(subject=view.catalogue["subject"]).iloc[positions]
    turn = frames.groupby(["subject", "no_face"]).cumcount()
    return positions[np.lexsort((turn, frames["no_face"]))[:count]]
