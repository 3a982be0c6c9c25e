"""The commands that run a job, or some of its stages."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option, Typer

from thermoseg.cli import options as o
from thermoseg.errors import ThermosegError, UsageError

if TYPE_CHECKING:
    from thermoseg.job.options import Job
    from thermoseg.store.runs import Stage

app = Typer()


def _job(target: str | None, out: str | None, **overrides: Any) -> tuple["Job", bool]:
    """The job that TARGET and `--out` name, with the command line's options applied.

    The second result says whether the job was read from an earlier run's record in the same OUT.
    """
    from thermoseg.commands.session import job_at, store_at
    from thermoseg.job.files import with_overrides

    if target is None:
        if out is None:
            raise UsageError("give a dataset or a job file, as in: thermoseg run DATASET --out OUT")
        store_at(out)
    job, recorded = job_at(target or str(out))
    resolved = with_overrides(job, out, **overrides)
    return resolved, recorded and resolved.out == job.out


def _refuse_accept_alone(command: str, accept: bool, job: str | None) -> None:
    if accept and job is None:
        raise UsageError(f"give the job file or its OUT too, as in: thermoseg {command} JOB --accept")


def _compared_against(job: "Job", method: str) -> "Job":
    """The job, changed so that its report compares every other method's E1 with that of `method`."""
    from thermoseg.job.files import with_settings
    from thermoseg.settings import unknown

    if method not in job.method_names:
        raise UsageError(f"--against: {unknown('method', method, job.method_names)}")
    return with_settings(job, report=dict(job.report) | {"against": method})


def _execute(
    job: "Job",
    stage: "Stage",
    rehash: bool = False,
    from_store: bool = False,
    verifying: bool = False,
    accept: bool = False,
) -> None:
    """Run the job as far as `stage`, print the results, and exit with the run's status.

    `rehash` reads every file again. Without it, `from_store` starts from the frames of the OUT's latest run.
    `accept` clears the last run's findings. With `verifying`, the results are printed in full, and it is an
    error if nothing was verified.
    """
    from thermoseg.cli.printing import print_results
    from thermoseg.commands.pipeline import execute
    from thermoseg.commands.session import out_of

    results = execute(job, stage, rehash=rehash, from_store=from_store and not rehash, accept=accept)
    print_results(results, out_of(job), in_full=verifying)
    if verifying and not any(record.figures["verification"] for record in results.run.datasets.values()):
        raise ThermosegError("nothing was verified: it needs two subjects with two frames each")
    raise Exit(results.exit_status)


@app.command()
def demo(
    out: Annotated[str, Option("--out", metavar="OUT", help="The folder for the frames and the results.")],
    seed: Annotated[int, Option(min=0)] = 0,
    methods: o.Methods = None,
    workers: o.Workers = None,
) -> None:
    """Draw synthetic thermograms, and run everything on them."""
    from thermoseg.commands.demo import demo_job

    _execute(demo_job(out, seed, methods, workers), "report")


def _add_stage_command(name: str, stage: "Stage", summary: str) -> None:
    """Add the command `name`, which runs a job as far as `stage`. `summary` is the command's help text."""

    @app.command(name, help=summary)
    def command(
        target: o.Target = None,
        out: o.Out = None,
        methods: o.Methods = None,
        external: o.External = None,
        labels: o.Labels = None,
        folds: o.Folds = None,
        against: o.Against = None,
        frame_size: o.FrameSize = None,
        workers: o.Workers = None,
        scheduler: o.Scheduler = None,
        rehash: o.Rehash = False,
        accept: o.Accept = False,
    ) -> None:
        from thermoseg.commands.attempt import reading_a_job

        _refuse_accept_alone(name, accept, target or out)
        folders = o.named_folders(external)
        with reading_a_job(target, out, stage):
            job, recorded = _job(
                target,
                out,
                methods=methods,
                external=folders,
                labels=labels,
                folds=folds,
                frame_size=frame_size,
                workers=workers,
                scheduler=scheduler,
            )
        if against is not None:
            job = _compared_against(job, against)
        from_store = recorded and name != "run" and not (labels or frame_size)
        _execute(job, stage, rehash, from_store=from_store, accept=accept)


_add_stage_command("run", "report", "Ingest, fit, segment, evaluate and report, reusing all that stands.")


@app.command()
def measure(
    target: o.Target = None,
    out: o.Out = None,
    unit: Annotated[
        str | None, Option(help="Of files that do not say: celsius, fahrenheit, kelvin or centikelvin.")
    ] = None,
    fps: Annotated[float | None, Option(help="Frames a second, of files that carry no times.")] = None,
    events: Annotated[
        str | None, Option(metavar="FILE", help="A table of recording, onset, duration and trial_type.")
    ] = None,
    baseline: Annotated[str | None, Option(metavar="CONDITION", help="What changes are taken from.")] = None,
    one_person: Annotated[bool, Option("--one-person", help="Each recording shows one person.")] = False,
    frame_size: o.FrameSize = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    rehash: o.Rehash = False,
    accept: o.Accept = False,
) -> None:
    """Follow the people in recordings, and compare their faces' temperatures by condition."""
    from thermoseg.commands.attempt import reading_a_job
    from thermoseg.commands.measuring import measuring_job

    _refuse_accept_alone("measure", accept, target or out)
    with reading_a_job(target, out, "report"):
        job, _ = _job(target, out, frame_size=frame_size, workers=workers, scheduler=scheduler)
        job = measuring_job(
            job, unit=unit, fps=fps, events=events, baseline=baseline, one_person=one_person or None
        )
    _execute(job, "report", rehash, accept=accept)


@app.command()
def ingest(
    target: o.Target = None,
    out: o.Out = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Write nothing: say what is there and what it costs.")
    ] = False,
    labels: o.Labels = None,
    frame_size: o.FrameSize = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    rehash: o.Rehash = False,
) -> None:
    """Read frames and masks into the store."""
    job, _ = _job(target, out, labels=labels, frame_size=frame_size, workers=workers, scheduler=scheduler)
    if not dry_run:
        _execute(job, "ingest", rehash)
    from rich.filesize import decimal

    from thermoseg.cli.printing import print_dataset, say
    from thermoseg.commands.dry_run import estimate_run

    estimates = estimate_run(job)
    for each in estimates:
        print_dataset(each.view)
        without = f" (without {', '.join(each.left_out)})" if each.left_out else ""
        store = f"a store of {decimal(each.bytes)} in {each.files:,} files"
        hours = f"{each.core_hours:,.2f}" if each.core_hours >= 0.01 else "under 0.01"
        say(f"  estimate: {store}, {hours} core-hours{without}")
    say("\nNothing was written.")
    raise Exit(3 if any(each.view.skipped["fault"].any() for each in estimates) else 0)


_add_stage_command("segment", "segment", "Run as far as the masks.")
_add_stage_command("evaluate", "evaluate", "Run as far as the figures and the gates.")
_add_stage_command("report", "report", "Run as far as report.html.")


@app.command()
def verify(
    target: o.Target = None,
    out: o.Out = None,
    masks: Annotated[
        list[str] | None,
        Option(metavar="METHOD", help="Crop with a method's masks, or with 'reference'. Repeatable."),
    ] = None,
    precropped: Annotated[bool, Option("--precropped", help="Take the frames as they are.")] = False,
    repeats: Annotated[int | None, Option(min=1, help="Random half splits; 41 by default.")] = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Run the SIFT verification experiment."""
    from thermoseg.commands.verifying import verification_job

    job, _ = _job(target, out, workers=workers, scheduler=scheduler)
    sources = [name.strip() for names in masks or () for name in names.split(",")]
    _execute(verification_job(job, sources, precropped, repeats), "report", verifying=True)
