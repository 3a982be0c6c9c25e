"""The table that `thermoseg history` prints: every run with its main result and verdict."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from thermoseg.report.health import attempt_outcome, gate_in_words, health_verdict
from thermoseg.report.result_tables import share_with_a_mask
from thermoseg.report.tables import Cell, Table
from thermoseg.store.attempts import Attempt
from thermoseg.store.runs import Run


def history_table(runs: list[Run], attempts: Sequence[Attempt] = ()) -> Table:
    """A row for each run and dataset, and one for each run that failed before it got a number.

    The `attempts` are the records of runs that have not finished. They fill the column "outcome".
    """
    header = [
        "run",
        "started (UTC)",
        "stage",
        "dataset",
        "frames",
        "computed",
        "best",
        "its E1",
        "gates",
        "health",
        "outcome",
    ]
    unnumbered = {attempt.name: attempt for attempt in attempts}
    entries: list[tuple[float, Run | Attempt, dict[str, Cell]]] = []
    for run in runs:
        cut_short = unnumbered.pop(run.attempt, None)
        for name in run.datasets:
            outcome = {"outcome": attempt_outcome(cut_short)} if cut_short else {}
            entries.append((run.number, run, _dataset_cells(run, name) | outcome))
    for attempt in unnumbered.values():  # each is sorted in between the two runs around it
        entries.append((attempt.after + 0.5, attempt, {"outcome": attempt_outcome(attempt)}))
    rows = [
        cells
        | {"started (UTC)": run_or_attempt.started[:16].replace("T", " "), "stage": run_or_attempt.stage}
        for _, run_or_attempt, cells in sorted(entries, key=itemgetter(0))
    ]
    table = Table("history", "Runs", header, [[row.get(name) for name in header] for row in rows])
    return table.without_empty_columns()


def _dataset_cells(run: Run, name: str) -> dict[str, Cell]:
    """The cells, by column, of the history's row for the dataset `name` in one run."""
    figures = run.datasets[name].figures
    # A dataset whose subjects were all forgotten has no row, but its gates still fail the run.
    gates = [gate for gate in run.gates if gate["dataset"] == name or gate["dataset"] not in run.datasets]
    errors = {method: row["e1"] for method, row in figures["methods"].items() if share_with_a_mask(row)}
    best = min(errors, key=errors.__getitem__, default=None)
    return {
        "run": run.number,
        "dataset": name,
        "frames": figures["frames"],
        "computed": sum(row["computed"] for row in figures["methods"].values()),
        "best": best,
        "its E1": errors.get(best),
        "gates": _gates_cell(gates),
        "health": health_verdict(run.health.about(name)) if run.health else None,
    }


def _gates_cell(gates: list[dict[str, Any]]) -> str | None:
    """The gates' verdict: "passed", or the failures, as in "FAILED: cho e1 at most 0.1".

    None if there are no gates.
    """
    if failed := [gate_in_words(gate) for gate in gates if not gate["passed"]]:
        return f"FAILED: {'; '.join(failed)}"
    return "passed" if gates else None
