"""What `prune` and `forget` share: asking the user, applying a removal, and rewriting the outputs."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from thermoseg.commands.additions import add_to_datasets
from thermoseg.commands.session import out_of, writing_session
from thermoseg.commands.small_jobs import frames_stored
from thermoseg.disk import GROUP
from thermoseg.errors import ThermosegError, UsageError
from thermoseg.job.files import load_job
from thermoseg.job.options import Job
from thermoseg.maintenance.damage import add_damage
from thermoseg.maintenance.removal import RemovalPlan, apply_removal, kept_runs, plan_removal
from thermoseg.progress import log
from thermoseg.report.outputs import discard_outputs, write_outputs
from thermoseg.results.runs import Results
from thermoseg.stages.context import Context
from thermoseg.store.groups import DamageError, Store
from thermoseg.store.links import canonical_place, links_of
from thermoseg.store.out import is_out, open_store, outs_of
from thermoseg.store.runs import Removal, Run, save_record


class Proposal(NamedTuple):
    """A removal as it is shown to the user, who is asked whether to go ahead."""

    removal: Removal
    plan: RemovalPlan
    bytes: int  # the size of the groups that are deleted whole
    resumed: bool  # whether this is an earlier removal that was interrupted
    store: str  # the store's path or URL


Confirm = Callable[[Proposal], bool]


def job_for_removal(target: str, workers: int | None, scheduler: str | None) -> Job:
    """Return the job for a `prune` or `forget` of `target`, which is a job file or an OUT.

    An OUT gives a job with no datasets. That job needs no recorded run, so it works even if every run is
    damaged.
    """
    if target.lower().endswith(".toml"):
        job = load_job(target)
    else:
        folder = Path(target).expanduser().resolve()
        store = open_store(target)
        if not is_out(folder):
            raise UsageError(
                f"{store.url} is a store: give its OUT or its job file, since outputs change too"
            )
        permissions = "group" if folder.stat().st_mode & 0o7777 == GROUP else "private"
        job = Job.model_construct(datasets={}, out=str(folder), permissions=permissions)  # type: ignore[arg-type]
    return job.model_copy(update={"cluster": job.cluster.overridden(workers, scheduler)})


def runs_written_to(out: Path, store: Store, runs: list[Run]) -> list[Run]:
    """Those of `runs` that have masks and were written to the OUT `out`, even before it was moved there."""
    places = {
        str(out),
        *(link.out for link in links_of(store) if link.out_beside(canonical_place(store.url)) == str(out)),
    }
    return [run for run in runs if canonical_place(run.job["out"]) in places and run.stage != "ingest"]


def carry_out_removal(
    job: Job, plan: Callable[[Context, Removal], None], confirm: Confirm, damaged: bool = False
) -> bool:
    """Finish any interrupted removal, and then apply the new removal that `plan` fills in.

    Each needs the consent of `confirm`. Returns whether the new removal was applied. With `damaged`, the
    interrupted removal also takes in whatever is damaged in the store.
    """
    open_store(job.store or out_of(job))  # so that a mistyped OUT is not made
    with writing_session(job) as context, context.pool.stage("remove"):
        context.pool.job_frames = frames_stored(context.store)
        if unfinished := [removal for removal in context.removals if not removal.done]:
            if damaged:  # damage may be what stopped that removal
                add_damage(context, unfinished[0])
            if not confirm(proposal := _proposal(context.store, unfinished[0], resumed=True)):
                return False
            _finish(context, unfinished[0], proposal.plan)
        removal = Removal(number=max((done.number for done in context.removals), default=0) + 1)
        plan(context, removal)
        if confirmed := confirm(proposal := _proposal(context.store, removal, resumed=False)):
            context.removals.append(removal)
            _finish(context, removal, proposal.plan)
        return confirmed


def _proposal(store: Store, removal: Removal, resumed: bool) -> Proposal:
    found, sizes = plan_removal(store, removal), store.bytes_by_group()
    return Proposal(
        removal, found, sum(sizes[group] for group in found.delete), resumed, canonical_place(store.url)
    )


def _finish(context: Context, removal: Removal, plan: RemovalPlan) -> None:
    """Apply a removal, rewrite the outputs if it forgets people, and mark the removal as done."""
    apply_removal(context, removal, plan)
    if removal.subjects:
        own = out_of(context.job)
        runs = kept_runs(context.store, removal)
        _rewrite_outputs(context, own, [Results.current(context.store).run] if runs else [])
        for out in set(outs_of(context.store)) - {own}:
            try:
                _rewrite_outputs(context, out, runs_written_to(out, context.store, runs))
            except (OSError, ThermosegError) as error:  # which must not hold up the store's other users
                log.warning("%s may still show them: repeat `thermoseg forget` there (%s)", out, error)
    removal.frames, removal.done = [], True
    save_record(context.store, removal)


def _rewrite_outputs(context: Context, out: Path, runs: list[Run]) -> None:
    """Delete an OUT's output files, and write those of the last of `runs` anew, without forgotten people.

    That run's figures are computed and stored again. A file that the user has edited stays, with a warning.
    Nothing is written if `runs` is empty, or if the run's pixels are damaged.
    """
    for path in discard_outputs(out):
        log.warning("%s is yours, and may still show them: check it, or delete it", path)
    if runs:
        recorded = Results(context.store, runs[-1])
        again = Context(recorded.job, context.store, context.pool, context.removals)
        with suppress(DamageError):  # if pixels were lost, the outputs wait for the next run
            results = add_to_datasets(again, recorded.run, recorded.views)
            save_record(context.store, recorded.run)
            write_outputs(results, out)
