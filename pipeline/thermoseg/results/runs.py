"""A recorded run, as users and the report see it."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import pandas as pd

from thermoseg.errors import UsageError
from thermoseg.job.options import Job
from thermoseg.settings import unknown
from thermoseg.stages.evaluate.per_frame import extra_columns, per_frame_rows, tags_of
from thermoseg.stages.health_signs.flagged import FLAGGED
from thermoseg.stages.measure.results import followed_faces
from thermoseg.stages.view import View
from thermoseg.store.groups import FORMAT, Store
from thermoseg.store.runs import Run, find_run, run_numbers
from thermoseg.store.tables import joined, rows_of


class Results:
    """The results of one run, as `thermoseg.run` returns them.

    Users need `summary`, `per_frame`, `faces` and `exit_status`. The other members serve thermoseg's own
    commands, and may change.

    Examples
    --------
    After the example of `thermoseg.run`, the same call reuses everything. The examples of the members go on
    from here.

    >>> import thermoseg
    >>> results = thermoseg.run("faces", "out", methods=["method2", "pretrained"], workers=1)
    >>> list(results.summary["datasets"])
    ['faces']
    """

    def __init__(self, store: Store, run: Run) -> None:
        self.store, self.run = store, run

    @classmethod
    def find(cls, store: Store, number: int | None = None, segmented: bool = False) -> "Results":
        """A run by its number, or else the latest; with `segmented`, the latest that has masks.

        Raises a `UsageError` if the store has no such run.
        """
        for candidate in reversed(run_numbers(store)) if number is None else [number]:
            run = find_run(store, candidate)
            if run and not (segmented and run.stage == "ingest"):
                return cls(store, run)
        wanted = "finished run" if number is None else f"run {number}"
        raise UsageError(
            f"{store.url} has no {wanted}{' with masks' if segmented else ''}; see `thermoseg history`"
        )

    @classmethod
    def current(cls, store: Store, number: int | None = None) -> "Results":
        """The run with this number, or else the run that the OUT's report and tables should show.

        That is the latest run. But if the latest run only ingested, and found the same frames as the latest
        run with masks, it is the run with masks.
        """
        latest = cls.find(store, number)
        if number is None and latest.run.stage == "ingest":
            with suppress(UsageError):
                earlier = cls.find(store, segmented=True)
                return earlier if _ingested_content(latest) == _ingested_content(earlier) else latest
        return latest

    def __repr__(self) -> str:
        return f"<Results of run {self.run.number} in {self.store.url}: {', '.join(self.run.datasets)}>"

    @cached_property
    def job(self) -> Job:
        """The job as the run recorded it."""
        return Job.parse(self.run.job, f"the job of run {self.run.number}")

    @cached_property
    def views(self) -> dict[str, View]:
        """A view of each of the run's datasets, by name."""
        return {
            name: View(self.store, name, self.job.datasets[name], record)
            for name, record in self.run.datasets.items()
        }

    def view(self, dataset: str | None) -> View:
        """The view of the named dataset, or with None of the only one. Otherwise raises a `UsageError`."""
        if not self.views:
            raise UsageError(f"run {self.run.number} has no frames left: all were forgotten")
        if dataset is None and len(self.views) > 1:
            raise UsageError(f"there are several datasets; choose one of {', '.join(self.views)}")
        if dataset is not None and dataset not in self.views:
            raise UsageError(unknown("dataset", dataset, list(self.views)))
        return self.views[dataset or next(iter(self.views))]

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The run's figures as nested dicts, which is what ``summary.json`` holds.

        The keys are ``datasets``, ``ranking``, ``gates``, ``health``, ``run`` and ``exit_status``. Each
        dataset has each method's mean errors under ``methods``.

        Examples
        --------
        >>> figures = results.summary["datasets"]["faces"]["methods"]["pretrained"]
        >>> figures["scored"], figures["e1"] < 0.05
        (2, True)
        """
        datasets = {
            name: view.record.figures
            | {
                "forgotten_files": view.record.forgotten_files,
                "skipped": view.skipped[["path", "reason", "fault"]].to_dict("records"),
                "failed": _failed_frames(view),
            }
            for name, view in self.views.items()
        }
        run = self.run.model_dump(include={"number", "started", "stage", "versions", "tasks"})
        facts: dict[str, Any] = {"run": run | {"store_format": FORMAT}, "exit_status": self.exit_status}
        facts["health"] = self.run.health and self.run.health.summary()
        return {"datasets": datasets, "ranking": self.run.ranking, "gates": self.run.gates} | facts

    @property
    def per_frame(self) -> pd.DataFrame:
        """A pandas DataFrame with a row for each frame and method, which is what ``per_frame.csv`` holds.

        Examples
        --------
        >>> table = results.per_frame
        >>> len(table)
        8
        >>> mean_iou = table.groupby("method")["iou"].mean()
        """
        views, tags = self.views.values(), extra_columns(self.views.values())
        return joined(
            per_frame_rows(view, method, tags, view.record.derived.get(FLAGGED, ""))
            for view in views
            for method in view.methods or [""]
        )

    @property
    def faces(self) -> pd.DataFrame:
        """A pandas DataFrame with a row for each face that ``pretrained`` found, as in ``faces.csv``.

        Examples
        --------
        >>> results.faces["unit"].tolist()
        ['levels', 'levels', 'levels', 'levels']
        """
        return joined(followed_faces(view, tags_of(self.views.values())) for view in self.views.values())

    @property
    def exit_status(self) -> int:
        """The number that ``thermoseg run`` would exit with.

        That is 4 if a gate failed, 3 if a file could not be read or a mask failed, and otherwise 0. With the
        job's ``gates.known_faults``, only faults that are new in this run give 3.

        Examples
        --------
        >>> results.exit_status
        0
        """
        if not all(gate["passed"] for gate in self.run.gates):
            return 4
        health = self.run.health
        if health and self.job.gates.known_faults:
            return 3 if any(figures["new_faults"] for figures in health.datasets.values()) else 0
        rows = [row for record in self.run.datasets.values() for row in record.figures["methods"].values()]
        unreadable = any(view.skipped["fault"].any() for view in self.views.values())
        return 3 if unreadable or any(row["failed"] for row in rows) else 0


def _ingested_content(results: Results) -> dict[str, Any]:
    """A value that is equal for two runs if they hold the same frames and skipped files."""
    return {
        name: ([shard.digest for shard in view.shards], view.record.skipped)
        for name, view in results.views.items()
    }


def _failed_frames(view: View) -> list[dict[str, Any]]:
    """The path, frame, method and reason of each failure of a method on a frame."""
    failures = []
    for method in (name for name, figures in view.record.figures["methods"].items() if figures["failed"]):
        for shard in (view.of_shards([each]) for each in view.filled if each.scores[method].failed):
            table = shard.catalogue[["path", "number"]].assign(
                method=method, reason=shard.scores(method)["error"]
            )
            failures += rows_of(table[table["reason"] != ""].rename(columns={"number": "frame"}))
    return failures
