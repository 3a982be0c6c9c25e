"""The tables that `thermoseg compare` prints: what changed between two runs."""

from collections.abc import Iterator
from typing import Any

from thermoseg.report.health import gate_in_words, health_verdict
from thermoseg.report.result_tables import LABELS
from thermoseg.report.tables import Cell, Table
from thermoseg.results.compare import SharedFrames, frame_changes
from thermoseg.results.runs import Results
from thermoseg.stages.view import View
from thermoseg.store.runs import Run


def comparison_tables(before: Results, after: Results, top: int, training: bool = False) -> Iterator[Table]:
    """The tables of what changed between two runs: settings, verdicts, frames, and each method's figures.

    `top` is how many of the frames that moved most are listed. With `training`, the figures are those of the
    training frames, and none is of a test frame.
    """
    title = f"From run {before.run.number} to run {after.run.number}"
    old, new = _run_settings(before), _run_settings(after)
    changed: list[list[Cell]] = [
        [key, _text_or_none(old.get(key)), _text_or_none(new.get(key))]
        for key in old | new
        if old.get(key) != new.get(key)
    ]
    notes = [] if changed else ["No change."]
    if any(str(key).startswith("methods.") and str(key).endswith(".key") for key, *_ in changed):
        notes.append("A method's key changes with its code, version, parameters or model.")
    yield Table("settings", f"{title}: settings", ["setting", "before", "after"], changed, notes)
    yield _verdicts_table(before.run, after.run, title, training)
    for name in [name for name in after.views if name in before.views]:
        earlier, later = before.views[name], after.views[name]
        changes = frame_changes(earlier, later)
        yield Table("frames", f"{name}: frames", list(changes), [list(changes.values())])
        yield from _method_tables(earlier, later, top, training)


def _verdicts_table(before: Run, after: Run, title: str, training: bool) -> Table:
    """A table of each dataset's health and each gate, before and after.

    With `training`, the gates on methods are left out, since they judge test frames.
    """

    def verdicts_of(run: Run) -> dict[tuple[str, str], str]:
        found = {
            (name, "health"): health_verdict(run.health.about(name)) for name in run.datasets if run.health
        }
        for gate in (each for each in run.gates if not (training and each["method"])):
            found[gate["dataset"], f"gate: {gate_in_words(gate)}"] = "passed" if gate["passed"] else "FAILED"
        return found

    old, new = verdicts_of(before), verdicts_of(after)
    rows = [[*check, old.get(check), new.get(check)] for check in old | new]
    return Table("verdicts", f"{title}: verdicts", ["dataset", "check", "before", "after"], rows)


def _method_tables(before: View, after: View, top: int, training: bool) -> Iterator[Table]:
    """Two tables for one dataset: each method's figures before and after, and the frames that moved most.

    `top` is how many frames are listed. With `training`, the figures are those of the training frames.
    """
    measures, side = (("e1", "iou"), "training ") if training else (("e1", "iou", "auc"), "")
    rows: list[list[Cell]] = []
    moved: list[tuple[float, list[Cell]]] = []
    has_errors = any(view.record.figures["labelled"] for view in (before, after))
    frames = SharedFrames(before, after, training)
    for method in dict.fromkeys([*after.methods, *before.methods]):
        old, new = (view.record.figures["methods"].get(method, {}) for view in (before, after))
        if training:
            old, new = (each.get("training") or {} for each in (old, new))
        figures = [each.get(key) for key in measures for each in (old, new)]
        if not (method in before.methods and method in after.methods):
            rows.append([method, *figures, None, None])
            continue
        shared = frames.measure_movement(method, top)
        rows.append([method, *figures, shared.scored if has_errors else None, shared.e1_change])
        label = LABELS.get(shared.measure, shared.measure)
        moved += [
            (frame["by"], [frame["path"], frame["number"], method, label, frame["before"], frame["after"]])
            for frame in shared.most
        ]
    header = [
        "method",
        *(f"{LABELS[key]} {when}" for key in measures for when in ("before", "after")),
    ]
    header += ["shared frames", "E1 change on them"]
    notes = []
    if not has_errors:
        notes.append("There are no reference masks, so there is no E1 or IoU to compare.")
    elif training:
        notes.append("A fitted method has no figures here unless it is swept, which scores it half by half.")
    elif any(row.get("training") for row in after.record.figures["methods"].values()):
        notes.append("These are for the test frames. While you tune a method, compare with --training.")
    table = Table("methods", f"{after.name}: {side}figures", header, rows, notes, dict.fromkeys(header, 4))
    yield table if has_errors else table.without_empty_columns()
    most = [row for _, row in sorted(moved, key=lambda item: -item[0])[:top]]
    header = ["path", "frame", "method", "measure", "before", "after"]
    notes = [] if most else ["No frame that both runs share has moved."]
    yield Table(
        "moved", f"{after.name}: {side}frames that moved most", header, most, notes, dict.fromkeys(header, 4)
    )


def _run_settings(results: Results) -> dict[str, Any]:
    """A run's settings, its methods' parameters, models and keys, and its software's versions.

    They come as one flat dict with dotted names. For example, "methods.kiosk.cho.key" is the key of the
    method cho on the dataset kiosk.
    """
    methods = {
        name: {
            method: {"present": True, "model": each.model, "key": each.key} | each.params
            for method, each in record.methods.items()
        }
        for name, record in results.run.datasets.items()
    }
    job = {key: results.run.job[key] for key in ("datasets", "recognition", "verification")}
    return _flatten(job | {"methods": methods, "versions": results.run.versions})


def _flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turn nested dicts into one dict with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _text_or_none(value: Any) -> str | None:
    return None if value is None else str(value)
