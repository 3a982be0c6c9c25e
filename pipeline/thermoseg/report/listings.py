"""The tables that can be long: results by subject and by tag, frames to label, and what went wrong."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from thermoseg.progress import counted
from thermoseg.report.page_items import PageItem, ShownDataset
from thermoseg.report.table_files import slug
from thermoseg.report.tables import Cell, Table
from thermoseg.stages.evaluate.breakdown import BREAKDOWN, MOST_GROUPS, mean_errors
from thermoseg.stages.illustrate.highlights import ABSENT, DOUBTFUL, TO_LABEL
from thermoseg.stages.illustrate.stage import drafting_method

MOST_TAGS, MOST_FAULTS = 20, 1000


def breakdowns(shown: ShownDataset) -> Iterator[PageItem]:
    """A table of mean E1 by subject, by artifacts and by each tag that has more than one value."""
    if not shown.ranked:
        return
    groups = dict(iter(shown.view.reduced(BREAKDOWN.name).groupby("by")))
    columns = [("by-subject", "subject", "subject"), ("by-artifacts", "artifacts", "artifacts")]
    columns += [(f"by-tag-{slug(tag)}", tag, column) for tag, column in shown.view.tags.items()]
    varying = [(name, label, column) for name, label, column in columns if len(groups[column]) > 1]
    for name, label, column in varying[:MOST_TAGS]:
        yield _breakdown_table(shown, groups[column], name, label, column)
    if len(varying) > MOST_TAGS:
        yield f"{counted(len(varying) - MOST_TAGS, 'more tag')} can be grouped from per_frame.csv."


def to_check(shown: ShownDataset) -> Iterator[PageItem]:
    """The table of the frames on which the recommended method has the lowest confidence."""
    if len(frames := shown.chosen[DOUBTFUL]):
        rows = list(zip(shown.frame_names(frames), frames["rank"].tolist(), strict=True))
        notes = [
            "Confidence is the IoU that the method expects of its own mask. per_frame.csv has every frame's."
        ]
        title = f"{shown.title}: frames of lowest confidence"
        yield Table("to-check", title, ["frame", "confidence"], rows, notes, folded=not shown.anonymous)


def to_label(shown: ShownDataset) -> Iterator[PageItem]:
    """The table of the unlabelled frames that are most worth labelling."""
    if len(frames := shown.chosen[TO_LABEL]):
        rows = list(zip(shown.frame_names(frames), frames["doubt"].tolist(), strict=True))
        notes = [
            "Unlabelled faces, chosen for doubt and for being unlike those before them. "
            "`thermoseg label OUT --to DIR` writes them in this order. They are good to train on, but too "
            "hard for a fair test.",
            f"Doubt is one minus the confidence of {drafting_method(shown.view)}, or if it gives none, "
            "one minus the Dice overlap between the methods' masks.",
        ]
        title = f"{shown.title}: frames to label first"
        yield Table("to-label", title, ["frame", "doubt"], rows, notes, folded=not shown.anonymous)


def faults(shown: ShownDataset) -> Iterator[PageItem]:
    """The tables of skipped files and of failed or missing masks.

    An anonymous report, which may name no path, gets only their counts. The files of forgotten people are
    only counted in any report.
    """
    view = shown.view
    skipped = view.skipped.sort_values("fault", ascending=False, kind="stable")
    absent = sum(row["failed"] + row["missing"] for row in shown.figures["methods"].values())
    if forgotten := view.record.forgotten_files:
        yield f"Left out, and not listed: {counted(forgotten, 'file')} of forgotten people."
    if shown.anonymous:  # reasons can quote paths too
        if len(skipped) or absent:
            yield (
                f"Skipped files: {len(skipped):,}. Failed or missing masks: {absent:,}. "
                "They are not listed in a report for sharing."
            )
        return
    rows: list[list[Cell]] = [
        [row.path, "unreadable" if row.fault else "left out", row.reason]
        for row in skipped[:MOST_FAULTS].itertuples()
    ]
    if rows:
        notes = [f"{len(skipped):,} in all; summary.json lists every one."]
        yield Table("skipped", f"{shown.title}: skipped files", ["path", "status", "reason"], rows, notes)

    rows = []
    for method in view.methods:
        frames = shown.chosen[ABSENT + method]
        for name, rank, reason in zip(
            shown.frame_names(frames), frames["rank"], frames["reason"], strict=True
        ):
            rows.append([name, method, "no" if rank else "as empty", reason or "no mask was found for it"])
    if rows:
        notes = [f"{absent:,} in all; per_frame.csv marks every one."]
        title = f"{shown.title}: failed and missing masks"
        yield Table("failed", title, ["frame", "method", "scored", "reason"], rows, notes)


def _breakdown_table(shown: ShownDataset, groups: pd.DataFrame, name: str, label: str, column: str) -> Table:
    """The table of each method's mean E1 for each value of one column, with the hardest group first.

    `groups` has the summed errors for each value of the catalogue's `column`, such as "subject". `name` is
    the stem of the table's files, and `label` is what the page calls the column.
    """
    methods, hardest, total = shown.ranked, groups[:MOST_GROUPS], groups["groups"].iloc[0]
    names = [value or "(none)" for value in hardest["group"].tolist()]
    if shown.anonymous:  # a value may be as good as a name, unless several people are known to have it
        shared = (hardest["lowest"] < hardest["highest"]).tolist()
        noun = "subject" if column == "subject" else "value"
        names = [each if shared[at] else f"{noun} {at + 1}" for at, each in enumerate(names)]
    errors = mean_errors(hardest)[:, [shown.view.methods.index(method) for method in methods]]
    rows = [
        [value, count, *row]
        for value, count, row in zip(names, hardest["frames"].tolist(), errors.tolist(), strict=True)
    ]
    notes = ["Mean E1 over each group's test frames, hardest group first. The lowest of a row is bold."]
    if total > MOST_GROUPS:
        notes.append(f"Of {total:,} groups, only the hardest {MOST_GROUPS:,} are kept.")
    lowest = np.argwhere(errors == errors.min(axis=1, keepdims=True)).tolist() if len(methods) > 1 else []
    return Table(
        name,
        f"{shown.title}: E1 by {label}",
        [label, "frames", *methods],
        rows,
        notes,
        dict.fromkeys(methods, shown.digits),
        best=frozenset((row, at + 2) for row, at in lowest),
        folded=len(rows) > 8,
    )
