"""Turn a dataset's stored scores into the figures of summary.json, and rank the methods over datasets."""

import re
from copy import deepcopy
from typing import Any

from thermoseg.job.options import REFERENCE, UNSEGMENTED
from thermoseg.measures import MEASURES
from thermoseg.measures.intervals import FEWEST_SUBJECTS
from thermoseg.measures.ranking import beats_chance, wins_and_rank
from thermoseg.stages.context import Context
from thermoseg.stages.evaluate.method_order import count_mask_gaps
from thermoseg.stages.evaluate.recognise import ALL, SUBSETS, recognise
from thermoseg.stages.evaluate.totals import TOTALS, Totals
from thermoseg.stages.reduction import reduce_shards
from thermoseg.stages.view import Additions, View
from thermoseg.store.schema import FLAGS, TRAINING

RECOGNITION_MEASURES = ("auc", "dec", "auc_interval", "dec_interval", "eer", "rank1", "probes", "failures")


def describe(context: Context, view: View) -> Additions:
    """Return the figures that need no pixels: the counts of a dataset's frames, and each method's errors."""
    group, table = reduce_shards(context, view, TOTALS, methods=view.methods)
    totals = Totals(table)
    sizes = totals.counts("sizes")
    figures = {
        "frames": view.frames,
        "synthetic": view.settings.synthetic,
        "sizes": {size: sizes[size] for size in sorted(sizes, key=_size_order)},
        "subjects": len(totals.by_subject("frames")),
        "labelled": totals.count("labelled"),
        "face_share": totals.mean("face_share"),
        "split": {side: totals.count(side) for side in ("train", "test")}
        | {"rule": view.record.split_rule, "on_both_sides": totals.count("leaked")}
        | {"folds": folds if (folds := len(totals.counts("folds"))) > 1 else None},
        "flags": {flag: totals.count(flag) for flag in FLAGS},
        "methods": {name: _method_figures(view, totals, name) for name in view.methods},
        REFERENCE: dict.fromkeys(RECOGNITION_MEASURES),
        UNSEGMENTED: dict.fromkeys(RECOGNITION_MEASURES),
        "verification": {},
    }
    return Additions(figures, reductions={TOTALS.name: group})


def evaluate(context: Context, view: View) -> Additions:
    """Run recognition on a dataset, and add the results to the methods' figures that `describe` made."""
    found = recognise(context, view, Totals(view.reduced(TOTALS.name)))
    figures = deepcopy(view.record.figures) | dict(found.figures)
    if figures_group := found.derived.get("recognition"):
        for subset, rows in context.store.attributes(figures_group)["subsets"].items():
            for name, row in rows.items():
                values = {measure: row[measure] for measure in RECOGNITION_MEASURES}
                figures_of_row(figures, name).update(values if subset == ALL else {subset: values})
        figures["recognition"] |= {"not_ranked": _why_not_ranked(figures)}
    return found._replace(figures=figures)


def _why_not_ranked(figures: dict[str, Any]) -> str | None:
    """Return the reason why recognition cannot rank the methods in a dataset, or None if it can."""
    gallery = figures_of_row(figures, figures["recognition"]["gallery"])
    if gallery["auc_interval"] is None:
        return f"it takes {FEWEST_SUBJECTS} subjects with genuine pairs to tell recognition from chance"
    if not beats_chance(gallery):
        return "recognition is too near chance, even with the gallery's own masks"
    if not any(map(beats_chance, figures["methods"].values())):
        return "recognition is too near chance with the masks of every method"
    return None


def is_ranked(figures: dict[str, Any], method: str, subset: str = ALL) -> bool:
    """Return whether a method's results in recognition count in the ranking, given a dataset's figures.

    Recognition must beat chance both with the method's masks and with the reference masks. `subset` is all
    frames, or those with or without artifacts.
    """
    rows = figures["methods"][method], figures[REFERENCE]
    return all(beats_chance(row if subset == ALL else row.get(subset, {})) for row in rows)


def figures_of_row(figures: dict[str, Any], name: str) -> dict[str, Any]:
    """Return the figures of one row of a dataset's tables, or an empty dict if there is no such row.

    `figures` are the dataset's. `name` is a method, "reference", "unsegmented", or a row of verification such
    as "head". The row is not copied, so changing it changes `figures`.
    """
    rows = (
        figures["verification"] | {row: figures[row] for row in (REFERENCE, UNSEGMENTED)} | figures["methods"]
    )
    row: dict[str, Any] = rows.get(name, {})
    return row


def rank(datasets: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Rank the methods by recognition over all datasets, as the published papers do.

    `datasets` has each dataset's figures. Under "auc" and under "dec", the result has each method's `wins`
    (the datasets on which it is best) and `rank` (its points: N for the best of N methods, down to 1). Under
    "auc_by_artifacts" and "dec_by_artifacts" it has the same, with a dataset's frames with artifacts and its
    frames without counted as two datasets.

    Only the datasets whose gallery was cut with reference masks count, and the result is empty if there are
    none. A result that could be chance earns nothing (see `is_ranked`).
    """
    judged = {
        name: figures
        for name, figures in datasets.items()
        if figures.get("recognition", {}).get("gallery") == REFERENCE
    }

    def values_by_method(figures: dict[str, Any], measure: str, subset: str) -> dict[str, float | None]:
        return {
            method: (row if subset == ALL else row[subset])[measure]
            if is_ranked(figures, method, subset)
            else None
            for method, row in figures["methods"].items()
        }

    ranking: dict[str, Any] = {}
    for measure in ("auc", "dec") if judged else ():
        overall = {name: values_by_method(figures, measure, ALL) for name, figures in judged.items()}
        by_artifacts = {
            f"{name}/{subset}": values_by_method(figures, measure, subset)
            for name, figures in judged.items()
            for subset in SUBSETS
            if subset in figures[REFERENCE]
        }
        ranking[measure] = wins_and_rank(overall)
        ranking[f"{measure}_by_artifacts"] = wins_and_rank(by_artifacts)
    return ranking


def _size_order(size: str) -> tuple[int, int, str]:
    width, height, dtype = re.split("[x ]", size, maxsplit=2)
    return int(width), int(height), dtype


def _method_figures(view: View, totals: Totals, method: str) -> dict[str, Any]:
    """Return one method's errors and counts, with the figures of recognition still empty."""
    record = view.record.methods[method]
    failed, missing = totals.count("failed", method), totals.count("missing", method)
    return {
        "scored": totals.count("scored"),
        **{name: totals.mean(name, method) for name in MEASURES},
        "seconds_per_frame": totals.mean("seconds", method),
        **dict.fromkeys(RECOGNITION_MEASURES),
        "computed": record.computed,
        "reused": view.frames - record.computed - failed - missing,
        "failed": failed,
        "missing": missing,
        "without_mask": sum(count_mask_gaps(totals, method).values()),
        "fitted_to": record.scored_fit or record.fitted_to,
        "training": _training_figures(totals, method),
        "sweep": record.sweep,
    }


def _training_figures(totals: Totals, method: str) -> dict[str, Any] | None:
    """Return a method's errors on the training frames, counting only those that its model did not see.

    The result is None if there are no such frames.
    """
    if not (scored := totals.count(TRAINING["e1"], method)):
        return None
    return {"scored": scored} | {name: totals.mean(column, method) for name, column in TRAINING.items()}
