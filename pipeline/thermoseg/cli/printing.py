"""Results on a terminal, or in a log."""

import sys
from collections.abc import Iterable
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from thermoseg.progress import counted
from thermoseg.report.outputs import CSV_FILES, REPORT, SUMMARY
from thermoseg.report.tables import Table, dataset_tables, run_tables
from thermoseg.results.runs import Results
from thermoseg.stages.view import View

LISTED = 10


def say(line: str = "") -> None:
    print(_printable(line))


def print_tables(tables: Iterable[Table]) -> None:
    console = Console(width=None if sys.stdout.isatty() else 250, highlight=False)
    for table in tables:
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
    figures = view.record.figures
    split, share = figures["split"], figures["face_share"]
    sizes = ", ".join(f"{count:,} of {size}" for size, count in list(figures["sizes"].items())[:LISTED])
    if len(figures["sizes"]) > LISTED:
        sizes += ", and other sizes"
    say(f"\n{view.name}{' (synthetic)' if figures['synthetic'] else ''}")
    say(f"  {counted(figures['frames'], 'frame')}: {sizes}")
    masks = counted(figures["labelled"], "reference mask") + ("" if share is None else f", {share:.1%} face")
    say(f"  {counted(figures['subjects'], 'subject')}, {masks}")
    say(f"  split: {split['train']:,} train, {split['test']:,} test; rule: {split['rule']}")
    if flags := [f"{count:,} {flag}" for flag, count in figures["flags"].items() if count]:
        say(f"  flagged: {', '.join(flags)}")
    if figures["flags"]["no_face"] > figures["frames"] / 2:
        say("  most frames seem to hold no face: if a border or an overlay swamps them, set `crop`")
    for stage, reason in (
        ("recognition", figures.get("recognition", {}).get("skipped")),
        ("verification", figures.get("verification_skipped")),
    ):
        if reason:
            say(f"  {stage} skipped: {reason}")
    skipped = view.skipped.sort_values("fault", ascending=False, kind="stable")
    _list(
        [
            f"{'unreadable' if row.fault else 'left out'}: {row.path}: {row.reason}"
            for row in skipped.itertuples()
        ]
    )


def print_results(results: Results, out: Path | None) -> None:
    """With `out`, as the end of the run that made them."""
    run = results.run
    for name, view in results.views.items():
        print_dataset(view)
        _list(
            [
                f"failed: {each['path']}: {each['method']}: {each['reason']}"
                for each in results.summary["datasets"][name]["failed"]
            ]
        )
        print_tables(dataset_tables(name, view.record.figures))
    print_tables(run_tables(run))
    if out:
        rows = [row for record in run.datasets.values() for row in record.figures["methods"].values()]
        computed, reused = (sum(row[key] for row in rows) for key in ("computed", "reused"))
        work = f"computed {counted(computed, 'mask')} and reused {reused:,}" if rows else "done"
        say(f"\nRun {run.number}: {work if run.tasks else 'nothing to compute, everything is up to date'}.")
        names = [REPORT, SUMMARY] if run.stage == "report" else [SUMMARY]
        if run.stage != "ingest":
            names += [name for name in CSV_FILES if (out / name).exists()]
        say(f"In {out}: {', '.join(names)}")
        if REPORT not in names and (out / REPORT).exists():
            say(f"{REPORT} is from an earlier run: `thermoseg report {out}` renews it.")


def _list(lines: list[str]) -> None:
    for line in lines[:LISTED]:
        say(f"  {line}")
    if len(lines) > LISTED:
        say(f"  and {len(lines) - LISTED:,} more, which a run lists in {SUMMARY}")


def _printable(text: str) -> str:
    """A file's name must not steer the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else "?" for char in text)
