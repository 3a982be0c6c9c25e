"""The tables of folds, sweeps and training frames, and the one of all methods against all datasets."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from thermoseg.measures.intervals import FEWEST_SUBJECTS
from thermoseg.progress import counted
from thermoseg.report.result_tables import LABELS, Figures, dataset_title
from thermoseg.report.table_files import slug
from thermoseg.report.tables import Cell, Table, decimals_needed
from thermoseg.store.runs import Run
from thermoseg.store.schema import TRAINING


def experiment_tables(name: str, figures: Figures) -> Iterator[Table]:
    """A dataset's tables of folds, training frames and sweeps, in the order that the terminal prints."""
    title = dataset_title(name, figures)
    yield from pooled_table(title, figures)
    yield from training_table(title, figures)
    yield from (sweep_table(title, method, sweep) for method, sweep in sweeps_of(figures).items())


def sweeps_of(figures: Figures) -> dict[str, Figures]:
    """The figures of each sweep in a dataset's figures, by the name of the swept method."""
    return {name: row["sweep"] for name, row in figures["methods"].items() if row.get("sweep")}


def format_setting(value: Any) -> str:
    """A parameter's value as a user would type it, such as `0.5`, `true` or `[3, 5]`."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def settings_text(values: dict[str, Any]) -> str:
    """Parameters and their values as text, such as "radius = 3, fill = true"."""
    return ", ".join(f"{name} = {format_setting(value)}" for name, value in values.items())


def pooled_table(title: str, figures: Figures) -> Iterator[Table]:
    """The table of each method's errors over all folds together. Nothing for a run without folds."""
    methods = {name: row for name, row in figures["methods"].items() if row.get("pooled")}
    if not methods:
        return
    first = next(iter(methods.values()))
    best, has_intervals = first["pooled"]["best"], bool(first["pooled"]["intervals"]["e1"])
    against = first["pooled"].get("against", best)
    header: list[str] = ["method"]
    for label in ("E1", "IoU", "E1 gap"):
        header += [label, f"{label} from", f"{label} to"] if has_intervals else [label]
    rows: list[list[Cell]] = []
    for name, row in sorted(methods.items(), key=lambda item: (item[0] != best, item[1]["e1"])):
        gap = row["pooled"]["e1_differences"].get(against, {})
        means_and_intervals = [
            (row[measure], row["pooled"]["intervals"][measure]) for measure in ("e1", "iou")
        ]
        rows.append([name])
        for mean, interval in (*means_and_intervals, (gap.get("mean"), gap.get("interval"))):
            rows[-1] += [mean, *(interval or (None, None))] if has_intervals else [mean]
    notes = [
        f"The gap is a method's E1 less that of {against}, on the same frames.",
        "From and to bound 95% intervals, which resample whole subjects. They leave out that the folds' "
        "models share training frames."
        if has_intervals
        else f"Intervals need frames of {FEWEST_SUBJECTS} subjects or more.",
    ]
    heading = f"{title}: {counted(first['scored'], 'frame')} in {figures['split']['folds']} folds, pooled"
    digits = dict.fromkeys(header, decimals_needed(row["e1"] for row in methods.values()))
    yield Table("folds", heading, header, rows, notes, digits)


def training_table(title: str, figures: Figures) -> Iterator[Table]:
    """The table of each method's errors on the training frames. Nothing if no method was scored there."""
    methods = {name: row["training"] for name, row in figures["methods"].items() if row.get("training")}
    if not methods:
        return
    header = ["method", "frames", *(f"training {LABELS[measure]}" for measure in TRAINING)]
    rows = [[name, row["scored"], *(row[measure] for measure in TRAINING)] for name, row in methods.items()]
    notes = ["Tune by these figures, and report those of the test frames."]
    if fitted := [
        name for name, row in figures["methods"].items() if row["fitted_to"] and name not in methods
    ]:
        notes.append(f"Not scored on the frames that they were fitted to: {', '.join(fitted)}.")
    digits = dict.fromkeys(header, decimals_needed(row["e1"] for row in methods.values()))
    yield Table("training", f"{title}: segmentation of the training frames", header, rows, notes, digits)


def sweep_table(title: str, method: str, sweep: Figures) -> Table:
    """The table of the values that a sweep tried, with their training errors and the one chosen."""
    candidates, by_fold = sweep["candidates"], Counter(map(settings_text, sweep["by_fold"].values()))
    has_failures = any(candidate["failed"] for candidate in candidates)
    header = [*sweep["chosen"], *(f"training {LABELS[measure]}" for measure in TRAINING)]
    header += ["failed masks"] if has_failures else []
    header += ["chosen by folds", "for export"] if by_fold else ["chosen"]
    rows: list[list[Cell]] = []
    for candidate in candidates:
        rows.append(
            [
                *map(format_setting, candidate["values"].values()),
                *(candidate[measure] for measure in TRAINING),
            ]
        )
        rows[-1] += [candidate["failed"]] if has_failures else []
        rows[-1] += [by_fold[settings_text(candidate["values"])]] if by_fold else []
        rows[-1].append("yes" if candidate["values"] == sweep["chosen"] else "")
    frames = counted(candidates[0]["scored"], "labelled frame" if by_fold else "training frame")
    notes = [
        "Each fold is scored with the value of lowest E1 on the other folds. These figures, for all "
        f"{frames}, choose the value for unlabelled frames and exports; they are not test figures."
        if by_fold
        else f"The test figures are those of {settings_text(sweep['chosen'])}: the lowest E1 on {frames}."
    ]
    if sweep["cross_validated"]:
        notes.append("Each half of those frames was scored by a model fitted to the other half.")
    notes += _notes_on_ends(sweep)
    digits = dict.fromkeys(header, decimals_needed(candidate["e1"] for candidate in candidates) + 1)
    return Table(f"sweep-{slug(method)}", f"{title}: sweep of {method}", header, rows, notes, digits)


def _notes_on_ends(sweep: Figures) -> Iterator[str]:
    """A note for each swept parameter whose chosen number is the lowest or the highest of three or more.

    A better value may lie beyond those that were tried.
    """
    for name, chosen in sweep["chosen"].items():
        tried = [candidate["values"][name] for candidate in sweep["candidates"]]
        are_numbers = all(isinstance(value, int | float) for value in tried)
        if are_numbers and len(set(tried)) > 2 and chosen in (min(tried), max(tried)):
            beyond = "lower" if chosen == min(tried) else "higher"
            yield f"No {beyond} value of {name} was tried, and one may be better still."


def cross_dataset_table(run: Run) -> Iterator[Table]:
    """The table of E1 and IoU of every method on every scored dataset. Nothing with fewer than two."""
    datasets = {
        name: record.figures["methods"]
        for name, record in run.datasets.items()
        if any(row["scored"] for row in record.figures["methods"].values())
    }
    if len(datasets) < 2:
        return
    columns = [(name, measure) for name in datasets for measure in ("e1", "iou")]
    methods = list(dict.fromkeys(method for rows in datasets.values() for method in rows))
    cells = [
        [_mean_if_any_mask(datasets[name].get(method), measure) for name, measure in columns]
        for method in methods
    ]
    best = set()
    for column, (_, measure) in enumerate(columns):
        values = {at: value for at, row in enumerate(cells) if (value := row[column]) is not None}
        if len(set(values.values())) > 1:
            top = (min if measure == "e1" else max)(values.values())
            best |= {(at, column + 1) for at, value in values.items() if value == top}
    notes = []
    for name, rows in datasets.items():
        source = run.job["datasets"][name].get("train_on")
        folds = run.datasets[name].figures["split"].get("folds")
        how = f"trained on {source}" if source else f"in {folds} folds" if folds else "its own split"
        notes.append(f"{name}: {counted(next(iter(rows.values()))['scored'], 'test frame')}, {how}.")
    header = ["method", *(f"{name} {LABELS[measure]}" for name, measure in columns)]
    digits = dict.fromkeys(
        header, decimals_needed(row["e1"] for rows in datasets.values() for row in rows.values())
    )
    table = [[method, *row] for method, row in zip(methods, cells, strict=True)]
    yield Table("datasets", "Segmentation of each dataset", header, table, notes, digits, frozenset(best))


def _mean_if_any_mask(row: Figures | None, measure: str) -> float | None:
    """A method's mean of one measure on a dataset, or None if the method gave no mask there.

    `row` is the method's entry in the dataset's figures, or None if it did not run there. Without this rule,
    another program that has no masks for the dataset would be scored on empty ones, and might win.
    """
    if row is None or not row["computed"] + row["reused"]:
        return None
    value: float | None = row[measure]
    return value
