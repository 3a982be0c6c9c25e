"""`prune`: choose the old runs, or the damaged groups, that are to be deleted."""

from thermoseg.commands.removing import Confirm, carry_out_removal, runs_written_to
from thermoseg.job.options import Job
from thermoseg.maintenance.damage import add_damage
from thermoseg.stages.context import Context
from thermoseg.store.attempts import unfinished_names
from thermoseg.store.out import outs_of
from thermoseg.store.runs import Removal, read_runs


def prune(job: Job, keep: int, damaged: bool, confirm: Confirm) -> bool:
    """Drop all but the last `keep` runs, and delete what no kept run needs. Returns whether that was done.

    Also kept are the last run with masks, each OUT's last run with masks and its last finished one, and any
    run that the job or a kept run names as the baseline of its gates.

    With `damaged`, delete the damaged groups and the runs that are lost with them, and keep all other runs.
    Nothing is deleted unless `confirm` agrees.
    """

    def plan(context: Context, removal: Removal) -> None:
        if damaged:
            add_damage(context, removal)
            return
        runs = read_runs(context.store)
        kept = runs[-keep:] + [run for run in runs if run.stage != "ingest"][-1:]
        cut_short = unfinished_names(context.store)
        for out in outs_of(context.store):
            runs_of_out = runs_written_to(out, context.store, runs)
            # The next run is judged against the last that got to its end.
            kept += runs_of_out[-1:] + [run for run in runs_of_out if run.attempt not in cut_short][-1:]
        baselines = {job.gates.baseline, *(run.job["gates"]["baseline"] for run in kept)}
        needed = baselines.union(run.number for run in kept)
        removal.drop_runs = [run.number for run in runs if run.number not in needed]

    return carry_out_removal(job, plan, confirm, damaged)
