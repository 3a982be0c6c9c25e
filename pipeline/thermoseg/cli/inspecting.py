"""The commands that only read the store."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

from thermoseg.cli import options as o
from thermoseg.errors import UsageError

app = Typer()
RunNumber = Annotated[int | None, Option("--run", min=1, metavar="N", help="By default the latest.")]


@app.command()
def status(
    out: o.Stored,
    check: Annotated[bool, Option("--check", help="Read everything against its checksum.")] = False,
    run: RunNumber = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Show the latest figures and verdict. Exits with 1 if the last run failed."""
    from thermoseg.cli.printing import print_results, say
    from thermoseg.commands.session import cluster_at, pool_for, store_at
    from thermoseg.commands.small_jobs import frames_stored
    from thermoseg.maintenance.damage import find_damage
    from thermoseg.progress import counted
    from thermoseg.report.health import attempt_outcome
    from thermoseg.results.runs import Results
    from thermoseg.store.attempts import read_attempts
    from thermoseg.store.groups import Kind
    from thermoseg.store.runs import read_removals, read_runs

    store = store_at(out)
    if check:
        with pool_for(store, cluster_at(out, workers, scheduler), None) as pool:
            pool.job_frames = frames_stored(store)
            damage = find_damage(store, pool)
        for error in damage.values():
            say("damaged: {}: {}".format(*error.args))
        remedy = f"`thermoseg prune {out} --damaged` lets the next run make these again."
        say(remedy if damage else "No damage found.")
        raise Exit(1 if damage else 0)
    attempts, runs = read_attempts(store), read_runs(store)
    blocks = counted(len(store.groups(Kind.BLOCK)), "block")
    say(f"{store.url}: {blocks}, {counted(len(runs), 'finished run')}")
    if not all(removal.done for removal in read_removals(store)):
        say("A prune or forget was cut short: `thermoseg prune` finishes it.")
    if runs:
        results = Results.find(store, run)
        shown = results.run
        say(f"Run {shown.number} started at {shown.started}, and went as far as {shown.stage}.")
        print_results(results, in_full=True)
    if run is None and attempts and (not runs or attempts[-1].follows(runs[-1])):
        last = attempts[-1]
        if last.outcome == "running":
            say(f"A run has been under way since {last.started}.")
        else:
            say(f"The last run failed. {last.started}, {attempt_outcome(last)}")
            raise Exit(1)


@app.command()
def history(out: o.Stored) -> None:
    """List the runs with their verdicts, and those that failed."""
    from thermoseg.cli.printing import print_tables
    from thermoseg.commands.session import store_at
    from thermoseg.report.history import history_table
    from thermoseg.store.attempts import read_attempts
    from thermoseg.store.runs import read_runs

    store = store_at(out)
    attempts = read_attempts(store)  # first, or a run that ends meanwhile would be in neither
    print_tables([history_table(read_runs(store), attempts)])


@app.command()
def compare(
    out: o.Stored,
    before: Annotated[int | None, Argument(min=1, help="By default the run before AFTER.")] = None,
    after: Annotated[int | None, Argument(min=1, help="By default the latest.")] = None,
    top: Annotated[int, Option(min=1, help="How many frames to list.")] = 10,
    training: Annotated[
        bool, Option("--training", help="Show the training frames' errors, and not the test frames'.")
    ] = False,
) -> None:
    """Show what changed between two runs."""
    from thermoseg.cli.printing import print_tables
    from thermoseg.commands.session import store_at
    from thermoseg.report.comparison import comparison_tables
    from thermoseg.results.runs import Results
    from thermoseg.store.runs import run_numbers

    store = store_at(out)
    later = Results.find(store, after)
    before = before or max(
        (number for number in run_numbers(store) if number < later.run.number), default=None
    )
    if before is None:
        raise UsageError(f"{out} has no run before run {later.run.number} to compare it with")
    print_tables(comparison_tables(Results.find(store, before), later, top, training))


@app.command()
def export(
    out: o.Stored,
    to: Annotated[str, Option(metavar="DIR", help="A folder or an S3 URL; for a model, a file.")],
    method: Annotated[str | None, Option(help="Whose masks or model; 'reference' is one too.")] = None,
    what: Annotated[Literal["masks", "crops", "overlays"], Option(help="What the pictures show.")] = "masks",
    form: Annotated[
        Literal["png", "zip", "zarr", "model", "video"],
        Option("--format", help="Pictures, zips of them, one Dataset, the fitted model, or MP4 videos."),
    ] = "png",
    dataset: o.Dataset = None,
    shape: Annotated[
        tuple[int, int] | None, Option(metavar="Y X", help="For zarr: one size of several.")
    ] = None,
    run: RunNumber = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Write masks, crops, overlays, a zarr Dataset or a model. Pictures resume where they stopped."""
    from thermoseg.cli.printing import say
    from thermoseg.commands import exporting
    from thermoseg.commands.session import cluster_at, store_at

    if method is None and form != "zarr":
        raise UsageError("say whose masks or model to export, as in --method pretrained")
    if form == "model" and "://" in to:
        raise UsageError(f"{to}: a model is exported to a local file")
    results = exporting.find_run_with_method(store_at(out), method, run)
    if form == "model":
        exporting.export_model(results, dataset, str(method), Path(to).expanduser())
        say(f"Run {results.run.number}: the model of {method} is in {to}")
        return
    counts = exporting.export(
        results, cluster_at(out, workers, scheduler), to, form, what, method, dataset, shape
    )
    outcome = ", ".join(f"{count:,} {how}" for how, count in counts.items() if count)
    exported = "the frames and masks" if form == "zarr" else f"the {what} of {method}"
    say(f"Exported {exported} from run {results.run.number} to {to}: {outcome}.")
    say(_describe_files(form, what))


def _describe_files(form: str, what: str) -> str:
    """A sentence on what an export's files hold, and how they are named or opened."""
    if form == "zarr":
        return "xarray.open_zarr opens it, with the variables of thermoseg.open."
    if form == "video":
        return "Each recording has an MP4 file, under the recording's own path."
    place = "in zip archives" if form == "zip" else "under the frame's own path"
    content = {
        "masks": "in which the face is 255 and the rest is 0",
        "crops": "of the face alone",
        "overlays": "with the mask drawn on the frame",
    }
    return f"Each frame has a PNG file {content[what]}, {place}."


@app.command()
def explain(
    frame: Annotated[Path, Argument(help="A thermogram's file.")],
    method: Annotated[str, Option()] = "pretrained",
    out: Annotated[
        Path | None,
        Option("--out", "--to", help="A .png, .svg or .pdf file; by default FRAME-METHOD.png, here."),
    ] = None,
    model: Annotated[Path | None, Option(help="An exported model, for a method that is fitted.")] = None,
    index: Annotated[int, Option(min=0, help="Which frame of a recording.")] = 0,
    polarity: Annotated[Literal["white-hot", "black-hot"] | None, Option()] = None,
    frame_size: o.FrameSize = None,
) -> None:
    """Draw each step of a method on one frame."""
    import thermoseg
    from thermoseg.api.explaining import explain_steps, stand_in_model
    from thermoseg.report.explain import draw_steps

    picture = out or Path(f"{frame.stem}-{method}.png")
    if picture.resolve() == frame.resolve():
        raise UsageError(f"{picture} is the frame itself: choose another --out")
    values = thermoseg.read_frame(frame, index, polarity=polarity, frame_size=frame_size)
    title, fitted = f"{method} on {frame.name}", model or stand_in_model(values, method)
    if fitted is not model:
        title += ", fitted to pretrained's mask of it"
    draw_steps(title, *explain_steps(values, method, fitted, polarity), picture)
    print(picture)
