"""The files that a run leaves in OUT."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

import thermoseg
from thermoseg.progress import log
from thermoseg.report.experiments import sweeps_of
from thermoseg.report.own_files import OwnFiles, new_version_path
from thermoseg.report.page import write_report
from thermoseg.results.runs import Results
from thermoseg.stages.evaluate import per_frame
from thermoseg.stages.measure.results import STUDY, conditions_csv, faces_csv
from thermoseg.stages.view import View
from thermoseg.store.keys import key_of
from thermoseg.store.out import replacing

SUMMARY, PER_FRAME, REPORT, REPORT_FOLDER = "summary.json", "per_frame.csv", "report.html", "report"
CsvParts = Callable[[Iterable[View]], Iterable[bytes | memoryview]]
# Each file with the reduction that holds its rows, and what joins those of all datasets.
CSV_FILES: dict[str, tuple[str, CsvParts]] = {
    PER_FRAME: (per_frame.PER_FRAME.name, per_frame.read_csv_bytes),
    "faces.csv": (STUDY, faces_csv),
    "conditions.csv": (STUDY, conditions_csv),
}
OUTPUTS = (SUMMARY, *CSV_FILES, REPORT, REPORT_FOLDER)


def write_outputs(results: Results, out: Path) -> None:
    """Write summary.json, the CSV files and the report into `out`, as far as the run's last stage allows.

    A CSV file or report whose inputs have not changed is left alone. So is any file that the user edited, and
    the new one is written beside it, as in report.new.html. An earlier CSV file for which this run has no
    rows is deleted, unless this run only ingested.
    """
    run = results.run
    _adopt_unjournalled(out)
    _write(out / SUMMARY, lambda file: file.write(_as_json(results.summary)))
    tables = []
    for name, (reduction, csv_parts) in CSV_FILES.items():
        parts = [(dataset, record.reductions.get(reduction)) for dataset, record in run.datasets.items()]
        tables.append(parts)
        if all(group for _, group in parts):
            _renew(out / name, parts, partial(_write_csv, results, csv_parts))
        elif run.stage != "ingest":  # it would be an earlier run's
            OwnFiles(out / name).sweep()
    if run.stage == "report" and run.datasets:
        if not OwnFiles(out / REPORT_FOLDER).is_complete():
            _stamp_of(out / REPORT).unlink(missing_ok=True)
        shown = [
            (record.skipped, record.forgotten_files, record.derived, record.figures["synthetic"])
            for record in run.datasets.values()
        ]
        settings = [run.job[key] for key in ("report", "recognition", "verification")]
        for record in run.datasets.values():
            settings += [
                record.split_rule,
                [each["candidates"] for each in sweeps_of(record.figures).values()],
            ]
        _renew(
            out / REPORT,
            (tables, shown, run.gates, run.health and run.health.findings, settings),
            lambda file: write_report(results, file, out / REPORT_FOLDER),
        )
    for name in OUTPUTS:
        for path in OwnFiles(out / name).displaced():
            log.warning(
                "%s is yours, and stays as it is: the current one is %s", path, new_version_path(path).name
            )


def discard_outputs(out: Path) -> list[Path]:
    """Delete the outputs that thermoseg wrote in `out`, and return the files that stay as the user's work."""
    _adopt_unjournalled(out)
    staying = set[Path]()
    for name in OUTPUTS:
        own = OwnFiles(out / name)
        own.sweep()
        staying.update(own.hashes, [out / name], (out / name).rglob("*"))
    return sorted(filter(Path.is_file, staying))


def _adopt_unjournalled(out: Path) -> None:
    """Record the outputs of version 0.1 as thermoseg's own files, so that a run may replace them.

    `OwnFiles` tells thermoseg's files from the user's by a journal of checksums, and 0.1 kept none. But 0.1
    wrote a hidden file after each output. An output that is newer than its hidden file was edited, and stays
    the user's.
    """
    for name in OUTPUTS:
        own, stamp = OwnFiles(out / name), _stamp_of(out / (REPORT if name == REPORT_FOLDER else name))
        if own.journal.exists():
            continue
        if name == SUMMARY:  # which had no stamp
            with suppress(OSError, ValueError):
                if _as_json(json.loads(content := own.output.read_bytes())) == content:
                    own.adopt(own.output)
        elif stamp.exists():
            inside = (path for path in own.output.rglob("*") if path.suffix in (".csv", ".tex", ".svg"))
            for path in filter(Path.is_file, [own.output, *inside]):
                if path.stat().st_mtime_ns <= stamp.stat().st_mtime_ns:
                    own.adopt(path)
        own.journal.touch()


def _write_csv(results: Results, csv_parts: CsvParts, file: BinaryIO) -> None:
    file.writelines(csv_parts(results.views.values()))


def _as_json(summary: object) -> bytes:
    return json.dumps(summary, indent=1, ensure_ascii=False, allow_nan=False).encode()


def _write(path: Path, write: Callable[[BinaryIO], object]) -> None:
    own = OwnFiles(path)
    with own.writing(path) as file:
        write(file)
    own.sweep()


def _stamp_of(path: Path) -> Path:
    """The hidden file beside an output that holds the key of the inputs from which the output was written."""
    return path.with_name(f".{path.name}.key")


def _renew(path: Path, inputs: object, write: Callable[[BinaryIO], None]) -> None:
    """Have `write` make the output at `path`, unless the file is untouched and came from the same `inputs`.

    Skipping saves most of the time of a run that has nothing to compute.
    """
    stamp = _stamp_of(path)

    def key() -> bytes:
        return key_of(inputs, thermoseg.__version__, path.lstat().st_mtime_ns, path.lstat().st_size).encode()

    if not (OwnFiles(path).is_complete() and stamp.exists() and stamp.read_bytes() == key()):
        stamp.unlink(missing_ok=True)  # or an interruption would leave new files under the old stamp
        _write(path, write)
        with replacing(stamp) as file:
            file.write(key())
