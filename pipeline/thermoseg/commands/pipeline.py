"""A run from start to end: the stages in order, then the gates, the run's record and the outputs."""

import math
import platform
import time
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING

import thermoseg
from thermoseg.commands.additions import add_to_datasets, tabulate_flagged_frames
from thermoseg.commands.attempt import attempting, in_progress
from thermoseg.commands.experiment import split_and_segment
from thermoseg.commands.listing import list_datasets, list_files
from thermoseg.commands.session import out_of, writing_session
from thermoseg.commands.small_jobs import frames_listed, is_slow_on_few_frames
from thermoseg.errors import ThermosegError
from thermoseg.forgetting.names import ForgottenNames
from thermoseg.job.methods import resolve_methods
from thermoseg.job.options import FROM_PYTHON, Job
from thermoseg.maintenance.older_removals import complete_older_removals
from thermoseg.report.outputs import write_outputs
from thermoseg.results.gates import check_gates, check_health
from thermoseg.results.runs import Results
from thermoseg.sources.filesystems.location import Location
from thermoseg.stages.health.stage import judge_health
from thermoseg.stages.ingest.stage import ingest
from thermoseg.stages.labels.stage import with_labels
from thermoseg.stages.measure.events import check_events
from thermoseg.stages.view import View
from thermoseg.store.attempts import Attempt
from thermoseg.store.groups import Store
from thermoseg.store.out import check_claim
from thermoseg.store.runs import Run, Stage, run_numbers, save_record

if TYPE_CHECKING:
    from distributed import Client

LIBRARIES = ("numpy", "numba", "opencv-python-headless", "distributed")


def execute(
    job: Job,
    stage: Stage = "report",
    *,
    rehash: bool = False,
    from_store: bool = False,
    accept: bool = False,
    client: "Client | None" = None,
) -> Results:
    """Run a job as far as `stage`, and return the results.

    `rehash` reads every file again, even one that seems unchanged. `from_store` starts from the frames of the
    OUT's latest run, and reads no frame's file. `accept` clears the findings that the last run said need
    attention. `client` is a dask client to use in place of the job's cluster.
    """
    store = check_claim(out_of(job), job.store)
    with attempting(store, stage, shared=job.permissions == "group") as attempt:
        return _run_stages(job, store, attempt, rehash, from_store, accept, client)


def _run_stages(
    job: Job,
    store: Store,
    attempt: Attempt,
    rehash: bool,
    from_store: bool,
    accept: bool,
    client: "Client | None",
) -> Results:
    start, started, stage = time.monotonic(), attempt.started, attempt.stage
    kept = _methods_passed_from_python(Results.find(store), job) if from_store else []
    methods = {} if stage == "ingest" else resolve_methods(job, except_for=kept)
    listings = {} if from_store else list_datasets(job, methods)
    if not from_store:
        check_events(job)
    checks = [Location(job.datasets[name].path).check for name in listings]

    with writing_session(job, checks, rehash, client) as context, in_progress(store, attempt):
        if not all(removal.done for removal in context.removals):
            raise ThermosegError(
                f"a prune or forget was cut short: finish it with `thermoseg prune {job.out}`"
            )
        is_slow = is_slow_on_few_frames(job, methods)
        if from_store:
            views = _views_to_continue(Results.find(context.store), job, kept)
        else:
            context.pool.job_frames = math.inf if is_slow else frames_listed(listings.values())
            with context.pool.stage("ingest"):
                for removal in complete_older_removals(context, partial(list_files, job)):
                    save_record(context.store, removal)
                views = ingest(context, listings, with_labels)
            listings.clear()
        context.pool.job_frames = math.inf if is_slow else sum(view.frames for view in views.values())
        views, fitted = split_and_segment(context, views, methods, from_store)
        # A number is never used twice, since a job may name that run as its baseline.
        dropped = [number for removal in context.removals for number in removal.drop_runs]
        number = max([0, *run_numbers(context.store), *dropped]) + 1
        record = ForgottenNames(context.removals).hide_in_job(job.for_the_record())
        run = Run(number=number, started=started, stage=stage, job=record, versions=_versions())
        results = add_to_datasets(context, run, views)
        with context.pool.stage("health"):
            run.health, run.attempt = judge_health(context, run, results.views, accept), attempt.name
            if stage != "ingest":
                tabulate_flagged_frames(context, results.views)
        if stage in ("evaluate", "report"):
            with context.pool.stage("gates"):
                run.gates = check_gates(context, results.views, fitted) + check_health(job, run.health)
        run.seconds, run.tasks = round(time.monotonic() - start, 2), context.pool.tasks
        context.pool.close()  # a cluster's time is not spent on waiting for the report
        context.check_lock()
        save_record(context.store, run)
        if stage != "ingest" or Results.current(context.store).run.number == number:
            write_outputs(results, out_of(job))
    return results


def _methods_passed_from_python(latest: Results, job: Job) -> list[str]:
    """Name the job's methods whose stored masks must be kept as they are.

    These were passed as Python functions, and so cannot be loaded again. A method is named only if the job
    selects it and the `latest` run has it for every dataset.
    """
    return [
        name
        for name, table in job.methods.items()
        if str(table.function).startswith(FROM_PYTHON) and name in job.method_names
        if all(name in view.methods for view in latest.views.values())
    ]


def _views_to_continue(latest: Results, job: Job, kept: list[str]) -> dict[str, View]:
    """The latest run's datasets as the start of a new run, which keeps their frames.

    Only the `kept` methods keep their masks, and what later stages added is dropped. The setting `folds` is
    taken from `job`.
    """
    views = {}
    for name, view in latest.views.items():
        methods = {each: view.record.methods[each].model_copy(update={"computed": 0}) for each in kept}
        shards = [
            replace(shard, scores={each: scores for each, scores in shard.scores.items() if each in kept})
            for shard in view.shards
        ]
        views[name] = view.changed(shards, methods=methods, derived={}, reductions={})
        views[name].settings = view.settings.model_copy(update={"folds": job.datasets[name].folds})
    return views


def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in LIBRARIES}
    return {"thermoseg": thermoseg.__version__, "python": platform.python_version()} | libraries
