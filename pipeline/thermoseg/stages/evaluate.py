"""Reduce the stored scores to the figures of the summary."""

from typing import Any

import numpy as np
import pandas as pd

from thermoseg.job.options import PIXEL_MEASURES, REFERENCE, UNSEGMENTED
from thermoseg.measures.ranking import wins_and_rank
from thermoseg.stages.context import Context
from thermoseg.stages.recognise import ALL, SUBSETS, recognise
from thermoseg.stages.view import View

RECOGNITION_MEASURES = ("auc", "dec", "eer", "rank1", "probes", "failures")


def mean(values: pd.Series) -> float | None:
    """Taken once, in catalogue order, so that neither workers nor blocks affect it."""
    present = values.dropna().to_numpy()
    return float(present.mean()) if len(present) else None


def describe(view: View) -> dict[str, Any]:
    """The figures that need no worker: those of the catalogue, and each method's errors."""
    catalogue = view.catalogue
    labelled = catalogue[catalogue["reference"] != ""]
    sizes = catalogue.groupby(["width", "height", "dtype"]).size()
    return {
        "frames": len(catalogue),
        "synthetic": view.settings.synthetic,
        "sizes": {f"{width}x{height} {dtype}": int(count) for (width, height, dtype), count in sizes.items()},
        "subjects": int(catalogue.loc[catalogue["subject"] != "", "subject"].nunique()),
        "labelled": len(labelled),
        "face_share": mean(labelled["reference_area"] / (labelled["height"] * labelled["width"])),
        "split": {side: int((catalogue["split"] == side).sum()) for side in ("train", "test")}
        | {"rule": view.record.split_rule, "on_both_sides": int(catalogue["leaked"].sum())},
        "flags": {flag: int(frames.sum()) for flag, frames in view.flags.items()},
        "methods": {name: _errors(view, name) for name in view.methods},
        REFERENCE: dict.fromkeys(RECOGNITION_MEASURES),
        UNSEGMENTED: dict.fromkeys(RECOGNITION_MEASURES),
        "verification": {},
    }


def evaluate(context: Context, view: View) -> dict[str, Any]:
    figures = describe(view) | {"recognition": recognise(context, view)}
    if note := view.record.derived.get("recognition"):
        for subset, rows in context.store.attributes(note)["subsets"].items():
            for name, row in rows.items():
                values = {measure: row[measure] for measure in RECOGNITION_MEASURES}
                row_of(figures, name).update(values if subset == ALL else {subset: values})
    if context.job.verification:
        from thermoseg.stages.verify import verify

        figures |= verify(context, view, context.job.verification)
    return figures


def row_of(figures: dict[str, Any], name: str) -> dict[str, Any]:
    """The figures of a method, of a row of recognition or of one of verification; empty if there are none."""
    rows = (
        figures["verification"] | {row: figures[row] for row in (REFERENCE, UNSEGMENTED)} | figures["methods"]
    )
    row: dict[str, Any] = rows.get(name, {})
    return row


def rank(datasets: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Wins and Rank, over the datasets whose gallery was cut with reference masks."""
    judged = {
        name: figures["methods"]
        for name, figures in datasets.items()
        if figures.get("recognition", {}).get("gallery") == REFERENCE
    }
    ranking: dict[str, Any] = {}
    for measure in ("auc", "dec") if judged else ():
        overall = {name: {m: row.get(measure) for m, row in rows.items()} for name, rows in judged.items()}
        by_artifacts = {
            f"{name}/{subset}": {m: row.get(subset, {}).get(measure) for m, row in rows.items()}
            for name, rows in judged.items()
            for subset in SUBSETS
            if any(subset in row for row in rows.values())
        }
        ranking[measure] = wins_and_rank(overall)
        ranking[f"{measure}_by_artifacts"] = wins_and_rank(by_artifacts)
    return ranking


def _errors(view: View, method: str) -> dict[str, Any]:
    record, scores, measures = view.record.methods[method], view.scores(method), view.measures(method)
    failed, missing = int(np.count_nonzero(scores["error"] != "")), int(scores["missing"].sum())
    return {
        "scored": int(view.catalogue["scored"].sum()),
        **{name: mean(measures[name]) for name in PIXEL_MEASURES},
        "seconds_per_frame": mean(scores["seconds"]),
        **dict.fromkeys(RECOGNITION_MEASURES),
        "computed": record.computed,
        "reused": len(scores) - record.computed - failed - missing,
        "failed": failed,
        "missing": missing,
        "fitted_to": record.fitted_to,
    }
