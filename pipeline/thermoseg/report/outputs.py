"""The files that a run leaves in OUT."""

import json
from collections.abc import Callable
from pathlib import Path
from shutil import rmtree
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
from pyarrow import csv

import thermoseg
from thermoseg.errors import ThermosegError
from thermoseg.stages.results import Results
from thermoseg.store.keys import key_of
from thermoseg.store.out import replacing

SUMMARY, PER_FRAME, REPORT, REPORT_FOLDER = "summary.json", "per_frame.csv", "report.html", "report"
FORMULA = r"^(?:\s*[=+\-@]|[\t\r])"


def write_outputs(results: Results, out: Path) -> None:
    run = results.run
    with replacing(out / SUMMARY) as file:
        file.write(json.dumps(results.summary, indent=1, ensure_ascii=False, allow_nan=False).encode())
    tables = [
        (name, record.catalogue, [(method, each.scores) for method, each in record.methods.items()])
        for name, record in run.datasets.items()
    ]
    if run.stage != "ingest":
        _renew(out / PER_FRAME, tables, lambda file: _write_per_frame(results, file))
    if run.stage == "report" and run.datasets:
        if not (out / REPORT_FOLDER).exists():
            (out / REPORT).unlink(missing_ok=True)
        shown = [
            (record.skipped, record.derived, record.figures["synthetic"]) for record in run.datasets.values()
        ]
        _renew(
            out / REPORT,
            (tables, shown, run.gates, [run.job[key] for key in ("report", "recognition", "verification")]),
            lambda file: _write_report(results, out, file),
        )


def discard_outputs(out: Path) -> None:
    for name in (SUMMARY, PER_FRAME, REPORT):
        (out / name).unlink(missing_ok=True)
        (out / f".{name}.partial").unlink(missing_ok=True)
    discard_folder(out / REPORT_FOLDER)


def discard_folder(folder: Path) -> None:
    """A link goes, and what it points to stays."""
    try:
        if folder.is_dir() and not folder.is_symlink():
            rmtree(folder)
        folder.unlink(missing_ok=True)
    except OSError as error:
        raise ThermosegError(f"cannot replace {folder}: {error.strerror or error}") from None


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Quote what a spreadsheet would run as a formula."""

    def quoted(text: pd.Series) -> pd.Series:
        risky = text.str.contains(FORMULA)
        return text.mask(risky, "'" + text[risky]) if risky.any() else text

    guarded = table.assign(**{name: quoted(table[name]) for name in table.select_dtypes("str")})
    return guarded.set_axis(quoted(pd.Series(table.columns, dtype=str)), axis=1)


def _renew(path: Path, inputs: object, write: Callable[[BinaryIO], None]) -> None:
    """Write a file again only if its inputs changed or it was touched: that is most of an idle run's time."""
    stamp = path.with_name(f".{path.name}.key")

    def key() -> bytes:
        return key_of(inputs, thermoseg.__version__, path.stat().st_mtime_ns, path.stat().st_size).encode()

    if not (path.exists() and stamp.exists() and stamp.read_bytes() == key()):
        with replacing(path) as file:
            write(file)
        with replacing(stamp) as file:
            file.write(key())


def _write_per_frame(results: Results, file: BinaryIO) -> None:
    for view in results.views.values():
        for method in view.methods or [""]:
            table = pa.Table.from_pandas(as_text(results.rows_of(view, method)), preserve_index=False)
            csv.write_csv(table, file, csv.WriteOptions(include_header=not file.tell()))


def _write_report(results: Results, out: Path, file: BinaryIO) -> None:
    from thermoseg.report.page import write_report

    write_report(results, file, out / REPORT_FOLDER)
