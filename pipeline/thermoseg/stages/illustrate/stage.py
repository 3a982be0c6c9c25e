"""Choose what the report shows of a dataset, and have the workers prepare those tables and pictures."""

from collections import defaultdict

import numpy as np
import pandas as pd

from thermoseg.job.options import REFERENCE
from thermoseg.stages.context import Context
from thermoseg.stages.evaluate.breakdown import BREAKDOWN, INTERVALS, WINS, resample
from thermoseg.stages.evaluate.method_order import method_to_compare_with, methods_by_error
from thermoseg.stages.evaluate.totals import TOTALS, Totals
from thermoseg.stages.illustrate import highlights
from thermoseg.stages.illustrate.highlights import DOUBTFUL, HIGHLIGHTS, TO_LABEL, WORST
from thermoseg.stages.illustrate.sheets import ThumbnailSheet, draw_sheets
from thermoseg.stages.illustrate.thumbnails import VERSION
from thermoseg.stages.labels.choice import Drafting
from thermoseg.stages.reduction import Request, groups_of, reduce_together
from thermoseg.stages.reuse import compute_missing, group_name
from thermoseg.stages.view import Additions, View
from thermoseg.store.keys import key_of_array

# The purposes of the sheets, which name them among a dataset's derived groups. `highlights` has two more.
EXAMPLES = "gallery"  # a few varied frames, with every method's mask; users rely on this name of the file
ADVISED = "advised"  # more such frames, with the masks of `advised_method`
REGIONS = "regions"  # close-ups of faces, with the regions that are measured
DISPUTED = "disputed"  # frames to label next, with where the methods disagree
CROPS = "crops/"  # a prefix: the crops that verification works on
SHOWN_FRAMES, CROPPED_FRAMES, OUTLINED_FRAMES, REGION_FRAMES = 5, 8, 12, 6


def illustrate(context: Context, view: View) -> Additions:
    """Compute and store what the report shows of a dataset, and return the groups for its record.

    That is the highlights, the errors by subject and tag, their confidence intervals, and the thumbnails.
    """
    methods, derived = view.methods, {}
    drafting = Drafting.for_dataset(view, drafting_method(view)) if methods else None
    requests = [Request(HIGHLIGHTS, (advised_method(view), drafting), methods)]
    if ranked := methods_by_error(view, Totals(view.reduced(TOTALS.name))):
        against = method_to_compare_with(context.job.report.against, ranked)
        requests += [Request(BREAKDOWN, (), methods), Request(WINS, (against,), methods)]
    reduced = reduce_together(context, view, requests)
    reductions = groups_of(reduced)
    if ranked:
        derived[INTERVALS] = _store_intervals(context, view, reduced[BREAKDOWN.name].table)
    if context.job.report.pictures:
        sheets = choose_sheets(view.including(Additions(reductions=reductions)))
        derived |= draw_sheets(context, view, sheets, "drawing pictures")
    return Additions(derived=derived, reductions=reductions)


def _store_intervals(context: Context, view: View, breakdown: pd.DataFrame) -> str:
    """Have a worker compute confidence intervals from the errors by subject, and return their group."""
    sums_by_subject = breakdown[breakdown["by"] == "subject"].sort_values("group").filter(regex=r" \d+ ")
    group = group_name(INTERVALS, key_of_array(sums_by_subject.to_numpy()), VERSION)
    compute_missing(context, f"{view.name}: resampling subjects", resample, {group: (sums_by_subject,)})
    return group


def chosen_frames(view: View) -> dict[str, pd.DataFrame]:
    """Return a dataset's highlights by purpose, with the best first. An unknown purpose has no rows.

    Each table is indexed by the frames' positions in the whole dataset.
    """
    table = highlights.with_frames_to_label(view.reduced(HIGHLIGHTS.name))  # runs of 0.2.0 lack those rows
    starts = np.cumsum([0, *(shard.frames for shard in view.filled)])
    table = table.set_axis(starts[table["shard"]] + table["row"].to_numpy())
    return defaultdict(lambda: table[:0], iter(table.groupby("purpose")))


def choose_sheets(view: View) -> dict[str, ThumbnailSheet]:
    """Decide which frames and masks each sheet of thumbnails shows, and return the sheets by purpose.

    The report calls this function again, to write the captions.
    """
    chosen, methods, sheets = chosen_frames(view), view.methods, {}
    if methods and len(chosen[highlights.SCORED]):
        sheets[EXAMPLES] = ThumbnailSheet(
            chosen[highlights.SCORED][:SHOWN_FRAMES], [REFERENCE, *methods], "errors"
        )
        for method in methods:
            sheets[WORST + method] = ThumbnailSheet(chosen[WORST + method], [REFERENCE, method], "errors")
    elif methods:
        sheets[EXAMPLES] = ThumbnailSheet(chosen[highlights.ANY][:SHOWN_FRAMES], methods, "outlines")
        if advised := advised_method(view):
            sheets[ADVISED] = ThumbnailSheet(chosen[highlights.ANY][:OUTLINED_FRAMES], [advised], "outlines")
            sheets[DOUBTFUL] = ThumbnailSheet(chosen[DOUBTFUL][:OUTLINED_FRAMES], [advised], "outlines")
    if view.face_finder:
        with_faces = chosen[highlights.ANY].query("not no_face")
        sheets[REGIONS] = ThumbnailSheet(with_faces[:REGION_FRAMES], [view.face_finder], "regions")
    if len(methods) > 1:
        sheets[DISPUTED] = ThumbnailSheet(chosen[TO_LABEL][:SHOWN_FRAMES], methods, "votes")

    rows = view.record.figures["verification"].values()
    labelled = REFERENCE in {row["masks"] for row in rows}
    frames = chosen[highlights.NAMED_AND_LABELLED if labelled else highlights.NAMED][:CROPPED_FRAMES]
    for row in rows:
        masks = [row["masks"]] if row["masks"] else []
        crop = row.get("crop") or row["modality"].replace("face", "box")  # as earlier versions had it
        sheets[CROPS + ", ".join([crop, *masks])] = ThumbnailSheet(frames, masks, crop)
    return {purpose: sheet for purpose, sheet in sheets.items() if len(sheet.frames)}


def advised_method(view: View) -> str | None:
    """Return the method that the report recommends for a dataset without scored frames, or else None.

    That method is a `unet` that has learnt from labels, or else `pretrained` if the run has it. The result is
    None for a dataset with scored frames, and if the run has neither method.
    """
    if any(row["scored"] for row in view.record.figures["methods"].values()):
        return None
    methods = view.record.methods.items()
    tuned = (
        name
        for name, method in methods
        if method.base == "unet" and method.fitted_to in (REFERENCE, "pinned")
    )
    return next(tuned, view.face_finder)


def drafting_method(view: View) -> str:
    """Return the method whose masks are the best drafts for labelling: the one with the lowest E1.

    A method with missing masks is passed over, since another program may have made masks for the test frames
    alone. Without scores, the result is the `advised_method`, or else `View.stand_in`.
    """
    rows = view.record.figures["methods"]
    errors = {name: row["e1"] for name, row in rows.items() if row["scored"] and not row["missing"]}
    return min(errors, key=errors.__getitem__) if errors else advised_method(view) or view.stand_in
