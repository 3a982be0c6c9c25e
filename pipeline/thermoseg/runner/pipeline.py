"""The stages in order, then the gates."""

import platform
import time
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import thermoseg
from thermoseg.errors import ThermosegError
from thermoseg.job.methods import External, Variant, resolve_methods
from thermoseg.job.options import FROM_PYTHON, Job
from thermoseg.report.outputs import write_outputs
from thermoseg.runner.session import out_of, writing_session
from thermoseg.sources.listing import Listing, list_dataset
from thermoseg.sources.location import Location
from thermoseg.stages.context import Context
from thermoseg.stages.evaluate import describe, evaluate, rank
from thermoseg.stages.exclusions import Files, complete_old_removals
from thermoseg.stages.forgotten_names import ForgottenNames, with_names_restored
from thermoseg.stages.gates import check_gates
from thermoseg.stages.illustrate import illustrate
from thermoseg.stages.ingest import ingest
from thermoseg.stages.results import Results
from thermoseg.stages.segment import segment
from thermoseg.stages.view import View
from thermoseg.store.out import check_claim
from thermoseg.store.runs import Run, Stage, run_numbers, save

LIBRARIES = ("numpy", "numba", "opencv-python-headless", "distributed")


def execute(job: Job, stage: Stage = "report", *, rehash: bool = False, from_store: bool = False) -> Results:
    """Run a job as far as `stage`. `from_store` goes on from OUT's latest run, and reads no frame's file."""
    start, started = time.monotonic(), f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    store = check_claim(out_of(job), job.store)
    kept = _passed_from_python(Results.find(store), job) if from_store else []
    methods = {} if stage == "ingest" else resolve_methods(job, except_for=kept)
    listings = {} if from_store else list_datasets(job, methods)
    checks = [Location(job.datasets[name].path).check for name in listings]

    with writing_session(job, checks, rehash) as context:
        if not all(removal.done for removal in context.removals):
            raise ThermosegError(
                f"a prune or forget was cut short: finish it with `thermoseg prune {job.out}`"
            )
        if from_store:
            views = _carried_over(Results.find(context.store), kept)
        else:
            complete_old_removals(
                context, [Files(name, job.datasets[name].path, listings[name].files) for name in listings]
            )
            views = {name: ingest(context, name, listings.pop(name)) for name in job.datasets}
        fitted = {name: segment(context, view, methods) for name, view in views.items() if methods}
        # A number is never used twice, since a job may pin it as its baseline.
        dropped = [number for removal in context.removals for number in removal.drop_runs]
        number = max([0, *run_numbers(context.store), *dropped]) + 1
        record = ForgottenNames(context.removals).hidden_in(job.for_the_record())
        run = Run(number=number, started=started, stage=stage, job=record, versions=_versions())
        results = conclude(context, run, views)
        if stage in ("evaluate", "report"):
            run.gates = check_gates(context, views, fitted)
        run.seconds, run.tasks = round(time.monotonic() - start, 2), context.pool.tasks
        context.pool.close()  # a cluster's time is not spent on waiting for the report
        context.check_lock()
        save(context.store, run)
        if stage != "ingest" or Results.current(context.store).run.number == number:
            write_outputs(results, out_of(job))
    return results


def conclude(context: Context, run: Run, views: dict[str, View]) -> Results:
    """Fill in the figures, and the pictures, that the run's stage calls for."""
    for name, view in views.items():
        view.record.figures = (
            evaluate(context, view) if run.stage in ("evaluate", "report") else describe(view)
        )
        if run.stage == "report":
            illustrate(context, view)
        run.datasets[name] = view.record
    run.ranking = rank({name: view.record.figures for name, view in views.items()})
    results = Results(context.store, run)
    results.views = views
    return results


def list_datasets(job: Job, methods: dict[str, Variant | External]) -> dict[str, Listing]:
    """Before anything is written, so that a source that has vanished stops the run."""
    external = [
        folder for how in methods.values() if isinstance(how, External) for folder in how.folders.values()
    ]
    for folder in external:
        Location(folder).check()
    # Users score the references against themselves, as a check. Those must still be found.
    references = {"masks", *(Path(each.masks).name.lower() for each in job.datasets.values() if each.masks)}
    external = [folder for folder in external if Path(folder).name.lower() not in references]
    not_frames = [folder for folder in (job.out, job.store, *external) if folder]
    return {
        name: list_dataset(Location(each.path), with_names_restored(each), not_frames)
        for name, each in job.datasets.items()
    }


def _passed_from_python(latest: Results, job: Job) -> list[str]:
    """The methods that cannot be loaded again, so that their masks stand as they are."""
    return [
        name
        for name, table in job.methods.items()
        if str(table.function).startswith(FROM_PYTHON) and name in job.method_names
        if all(name in view.methods for view in latest.views.values())
    ]


def _carried_over(latest: Results, kept: list[str]) -> dict[str, View]:
    for record in latest.run.datasets.values():
        record.methods = {name: record.methods[name].model_copy(update={"computed": 0}) for name in kept}
        record.derived = {}
    return latest.views


def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in LIBRARIES}
    return {"thermoseg": thermoseg.__version__, "python": platform.python_version()} | libraries
