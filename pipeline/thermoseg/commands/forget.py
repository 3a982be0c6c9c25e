"""`forget`: check the given names, and find the frames and models that are to be deleted."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import pandas as pd

from thermoseg.commands.listing import list_files
from thermoseg.commands.removing import Confirm, carry_out_removal
from thermoseg.commands.session import job_in, out_of
from thermoseg.errors import ThermosegError, UsageError
from thermoseg.forgetting.names import folded
from thermoseg.job.options import Job
from thermoseg.maintenance.fitted_models import add_fitted_models
from thermoseg.maintenance.identifying import (
    DatasetFiles,
    find_former_tops,
    identify_people,
    recorded_files,
    thin_tables,
)
from thermoseg.results.runs import Results
from thermoseg.settings import unknown
from thermoseg.stages.context import Context
from thermoseg.stages.view import View
from thermoseg.store.runs import Removal, read_runs, subject_key


def forget(job: Job, subjects: Sequence[str], confirm: Confirm, dataset: str | None = None) -> bool:
    """Remove people from every run and keep them out of later runs. Returns whether that was done.

    The people are forgotten in all datasets, or in `dataset` alone. Nothing is deleted unless `confirm`
    agrees.
    """

    def plan(context: Context, removal: Removal) -> None:
        def views() -> Iterator[View]:
            runs = read_runs(context.store)
            return (view for run in runs for view in Results(context.store, run).views.values())

        removal.subjects, removal.dataset = [subject_key(subject) for subject in subjects], dataset
        removal.former_tops, removal.is_complete = find_former_tops(context.store, context.history), True
        # Runs alone are not enough: frames may be stored by an unfinished run, or under another name.
        listed = list(_list_current_files(context, subjects))
        _check_names(context, subjects, dataset, listed, views())
        identify_people(context.pool, removal, views, listed)
        add_fitted_models(views, removal)

    return carry_out_removal(job, plan, confirm)


def _check_names(
    context: Context,
    subjects: Sequence[str],
    dataset: str | None,
    listed: Sequence[DatasetFiles],
    views: Iterator[View],
) -> None:
    """Raise a `UsageError` if the `dataset` or one of the `subjects` to forget is unknown.

    A name is known if it occurs in the files that are `listed` or in a recorded run. A subject is also known
    if an earlier `forget` removed them.
    """
    names: dict[str, set[str]] = defaultdict(set)
    for source in listed:
        names[source.dataset].update(source.table["subject"].unique())
    for view in views:
        names[view.name].update(recorded_files(view).table["subject"], view.skipped["subject"].unique())
    for health in filter(None, (run.health for run in read_runs(context.store))):
        for finding in health.findings:  # which may be the last to name a subject who went missing
            names[finding.dataset].update(finding.subjects)
    if dataset not in (None, *names):
        raise UsageError(unknown("dataset", str(dataset), sorted(names)))
    known = names[dataset] if dataset else set[str]().union(*names.values())
    earlier = {
        key for done in context.removals for key in (done.subjects_in(dataset) if dataset else done.subjects)
    }
    for subject in subjects:
        if not subject or (subject not in known and subject_key(subject) not in earlier):
            raise UsageError(unknown("subject", subject, sorted(known - {""})))


def _list_current_files(context: Context, subjects: Sequence[str]) -> Iterator[DatasetFiles]:
    """The files of the subjects, in any letter case, in each dataset that can still be listed."""
    alike = set(map(folded, subjects))

    def has_one_of_the_names(files: pd.DataFrame) -> pd.Series:
        return files["subject"].isin([name for name in files["subject"].unique() if folded(name) in alike])

    with suppress(ThermosegError):
        job = (
            context.job if context.job.datasets else job_in(out_of(context.job), Results.find(context.store))
        )
        for name, dataset in job.datasets.items():
            with suppress(ThermosegError, OSError):
                yield DatasetFiles(
                    name, dataset.path, thin_tables(list_files(job, name), has_one_of_the_names)
                )
