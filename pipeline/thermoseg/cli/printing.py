"""Prints results to a terminal or a log."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from thermoseg.progress import counted
from thermoseg.report.answer import answer_in_a_line
from thermoseg.report.experiments import cross_dataset_table, experiment_tables
from thermoseg.report.health import MOST_FINDINGS, gates_verdict, health_remarks, health_verdict
from thermoseg.report.outputs import CSV_FILES, REPORT, SUMMARY
from thermoseg.report.result_tables import Figures, dataset_tables, dataset_title, gates_table, run_tables
from thermoseg.report.study_answer import headline_of, is_study, points_of
from thermoseg.report.tables import Table
from thermoseg.results.runs import Results
from thermoseg.sources.events import HOLDS_EVENTS
from thermoseg.stages.view import View
from thermoseg.store.groups import DamageError
from thermoseg.store.runs import Run, find_run

LISTED = 5  # the most entries of a list that are printed


def say(line: str = "") -> None:
    """Print a line, with control characters replaced."""
    print(_printable(line))


def print_tables(tables: Iterable[Table]) -> None:
    """Print each table with its title and notes."""
    for table in tables:
        _print_table(table)


def _print_table(table: Table) -> None:
    from rich import box  # late, since many runs print no table
    from rich.console import Console
    from rich.table import Table as Grid
    from rich.text import Text

    console = Console(width=None if sys.stdout.isatty() else 250, highlight=False)
    console.print(Text("\n" + _printable(table.title), "bold"))
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, name in enumerate(table.header):
        words = any(isinstance(row[position], str) for row in table.rows)
        grid.add_column(Text(_printable(name)), justify="left" if words else "right", overflow="fold")
    for row in table.texts():
        grid.add_row(*(Text(_printable(cell)) for cell in row))
    if table.rows:
        console.print(grid)
    for note in table.notes:
        console.print(Text(_printable(note), "dim"))


def print_dataset(view: View) -> None:
    """Print a dataset's name and what it holds: frames, subjects, references, split and skipped files."""
    say(f"\n{dataset_title(view.name, view.record.figures)}")
    _print_facts(view)


def print_results(results: Results, out: Path | None = None, in_full: bool = False) -> None:
    """Print each dataset's main result and tables, and then the run's health and gates.

    With `out`, which is given at the end of a run, also print how many masks were computed and which files
    are in that folder. Unless `in_full`, minor tables are left out, and a run with the same results as the
    run before gets only its main lines.
    """
    run, is_brief = results.run, not in_full and _repeats_the_run_before(results)
    for name, view in results.views.items():
        figures = view.record.figures
        if results.job.only_measures and is_study(results.job, view):
            _print_study(view)
            continue
        say(f"{dataset_title(name, figures)}: {answer_in_a_line(view)}")
        if is_brief:
            continue
        _print_facts(view)
        failed = results.summary["datasets"][name]["failed"]
        _print_first([f"failed: {each['path']}: {each['method']}: {each['reason']}" for each in failed])
        skipped = {"verification": figures.get("verification_skipped")}
        if in_full:
            skipped["recognition"] = figures.get("recognition", {}).get("skipped")
        _print_first([f"{stage} skipped: {reason}" for stage, reason in skipped.items() if reason])
        print_tables(
            table for table in dataset_tables(name, figures) if in_full or _is_wanted(table, figures, run)
        )
        print_tables(experiment_tables(name, figures))
        say()
    tables = [table for table in run_tables(run) if in_full or not (is_brief or table.name == "gates")]
    if not is_brief:
        tables[:0] = cross_dataset_table(run)
    # The findings say more than the gate on their number.
    failed = [gate for gate in run.gates if not gate["passed"] and gate["measure"] != "health"]
    if failed and not in_full:
        tables.append(gates_table(failed))
    if tables:
        print_tables(tables)
        say()
    if out:
        _print_work(run, out)
    _print_verdict(run)


def _print_study(view: View) -> None:
    figures, settings = view.record.figures, view.settings
    say(f"{dataset_title(view.name, figures)}: {headline_of(figures, settings)}")
    for label, text in points_of(figures, settings).items():
        say(f"  {label}: {text}")
    _print_skipped(view)
    say()


def _repeats_the_run_before(results: Results) -> bool:
    """Whether the previous run stopped at the same stage and recorded the same stored results."""

    def state(run: Run) -> object:
        return run.stage, {
            name: (each.shards, each.skipped, each.derived) for name, each in run.datasets.items()
        }

    with suppress(DamageError):
        before = find_run(results.store, results.run.number - 1)
        return before is not None and state(before) == state(results.run)
    return False


def _is_wanted(table: Table, figures: Figures, run: Run) -> bool:
    """Whether one of a dataset's tables is printed at the end of a run. `status` prints all tables.

    Errors need a scored frame, and recognition is printed only by a run that ends at the stage `evaluate`.
    """
    if table.name == "errors":
        return any(row["scored"] for row in figures["methods"].values())
    return run.stage == "evaluate" or table.name not in ("recognition", "artifacts")


def _print_facts(view: View) -> None:
    """Print a dataset's counts of frames, subjects and references, its split, flags and skipped files."""
    figures = view.record.figures
    split, share = figures["split"], figures["face_share"]
    sizes = ", ".join(f"{count:,} of {size}" for size, count in list(figures["sizes"].items())[:LISTED])
    if len(figures["sizes"]) > LISTED:
        sizes += ", and other sizes"
    masks = counted(figures["labelled"], "reference mask") + ("" if share is None else f", {share:.1%} face")
    subjects = counted(figures["subjects"], "subject")
    say(f"  {counted(figures['frames'], 'frame')}: {sizes}; {subjects}, {masks}")
    if split["train"] or split["test"]:
        say(f"  split: {split['train']:,} train, {split['test']:,} test; rule: {split['rule']}")
    if flags := [f"{count:,} {flag}" for flag, count in figures["flags"].items() if count]:
        say(f"  flagged: {', '.join(flags)}")
    if figures["flags"]["no_face"] > figures["frames"] / 2:
        say("  most frames seem to hold no face: if a border or an overlay swamps them, set `crop`")
    _print_skipped(view)


def _print_skipped(view: View) -> None:
    files = view.skipped[view.skipped["reason"] != HOLDS_EVENTS]
    skipped = files.sort_values("fault", ascending=False, kind="stable").itertuples()
    _print_first(
        [f"{'unreadable' if row.fault else 'left out'}: {row.path}: {row.reason}" for row in skipped]
    )


def _print_work(run: Run, out: Path) -> None:
    """Print how many masks the run computed and reused, and which files are in `out`."""
    rows = [row for record in run.datasets.values() for row in record.figures["methods"].values()]
    computed, reused = (sum(row[key] for row in rows) for key in ("computed", "reused"))
    computed += sum(row["sweep"]["computed"] for row in rows if row.get("sweep"))
    work = f"computed {counted(computed, 'mask')} and reused {reused:,}" if rows else "done"
    say(f"Run {run.number}: {work if run.tasks else 'nothing to compute, everything is up to date'}.")
    names = [REPORT, SUMMARY] if run.stage == "report" else [SUMMARY]
    if run.stage != "ingest":
        names += [name for name in CSV_FILES if (out / name).exists()]
    say(f"In {out}: {', '.join(names)}")
    if REPORT not in names and (out / REPORT).exists():
        say(f"{REPORT} is from an earlier run: `thermoseg report {out}` renews it.")


def _print_verdict(run: Run) -> None:
    """Print the run's health findings, and one line on its health and gates."""
    parts = []
    if run.health:
        for finding in run.health.findings[:MOST_FINDINGS]:
            example = f" See {finding.examples[0]}" if finding.examples else ""
            say(f"! {finding.dataset}: {finding.told()}{example}".replace("\n", "?"))
        parts.append(f"Health: {health_verdict(run.health.findings)} ({'; '.join(health_remarks(run))}).")
    if run.gates:
        parts.append(f"{gates_verdict(run)}.")
    if parts:
        say(" ".join(parts))


def _print_first(lines: list[str]) -> None:
    """Print the first `LISTED` lines, and how many more there are."""
    for line in lines[:LISTED]:
        say(f"  {line}")
    if len(lines) > LISTED:
        say(f"  and {len(lines) - LISTED:,} more, which a run lists in {SUMMARY}")


def _printable(text: str) -> str:
    """The text with "?" for each control character, so that a file's name cannot steer the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else "?" for char in text)
