"""Find, for each dataset, the earlier run that health compares the dataset with."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from thermoseg.job.options import Dataset
from thermoseg.stages.history import RUNS
from thermoseg.stages.measure.findings import STUDY_CHECKS
from thermoseg.stages.view import View
from thermoseg.store.attempts import unfinished_names
from thermoseg.store.groups import DamageError, Store
from thermoseg.store.health import Finding
from thermoseg.store.out import outs_of
from thermoseg.store.runs import Run, find_run, run_numbers


class EarlierDataset(NamedTuple):
    """A dataset as the last finished run left it."""

    run: Run
    view: View

    @property
    def findings(self) -> list[Finding]:
        """That run's findings about the dataset's frames and faults, without those of the measuring stage."""
        return [finding for finding in self.all_findings if finding.kind not in STUDY_CHECKS]

    @property
    def all_findings(self) -> list[Finding]:
        """All that the run found to need attention in the dataset."""
        return self.run.health.about(self.view.name) if self.run.health else []


def find_earlier_datasets(store: Store, run: Run, names: list[str]) -> dict[str, EarlierDataset]:
    """Return each named dataset as the latest finished run left it, if any run had the dataset.

    A dataset that was renamed is recognised by its path. Jobs may share a store, so runs into this job's OUT
    come first. A run into another OUT counts only if no job uses that OUT any more, since that may be this
    job's own OUT from before a move.
    """
    same_out, moved_out = dict[str, EarlierDataset](), dict[str, EarlierDataset]()
    cut_short, out = unfinished_names(store), run.job["out"]
    other_jobs_outs = cache(lambda: set(outs_of(store)) - {Path(out).resolve()})
    for number in reversed(run_numbers(store)):
        if len(same_out) == len(names) or (number < run.number - RUNS and (same_out or moved_out)):
            break
        with suppress(DamageError):
            old = find_run(store, number)
            if old is None or old.stage == "ingest" or old.attempt in cut_short:
                continue
            if old.job["out"] != out and Path(old.job["out"]).resolve() in other_jobs_outs():
                continue
            found = same_out if old.job["out"] == out else moved_out
            by_path = {old.job["datasets"][name]["path"]: name for name in old.datasets}
            for name in names:
                old_name = name if name in old.datasets else by_path.get(run.job["datasets"][name]["path"])
                if old_name is not None:
                    settings = Dataset.parse(old.job["datasets"][old_name], f"the job of run {number}")
                    view = View(store, old_name, settings, old.datasets[old_name])
                    found.setdefault(name, EarlierDataset(old, view))
    return moved_out | same_out
