"""The only code that deletes runs and frames.

`prune` and `forget` differ only in the `Removal` that they pass. Each step works from what the store holds at
that moment, and can be repeated. So an interrupted removal can resume.
"""

import errno
import os
from collections.abc import Iterable
from typing import NamedTuple

from thermoseg.errors import ThermosegError
from thermoseg.forgetting.names import ForgottenNames
from thermoseg.maintenance.reachability import live_rows, whole_groups
from thermoseg.maintenance.rewriting import ShardRewriter, name_of_copy, rewrite_view
from thermoseg.progress import log
from thermoseg.results.runs import Results
from thermoseg.stages.context import Context
from thermoseg.stages.evaluate.stage import rank
from thermoseg.stages.reuse import compute_missing
from thermoseg.store.attempts import stored_attempts
from thermoseg.store.groups import Kind, Store, kind_of
from thermoseg.store.runs import Removal, Run, find_run, run_numbers, save_record

DELETABLE_KINDS = [Kind.RUN, *(kind for kind in Kind if kind not in (Kind.RUN, Kind.REMOVAL))]
_POINTING_FIRST = [Kind.RUN, Kind.SHARDS, Kind.SCORES, Kind.CATALOGUE, Kind.DERIVED, *DELETABLE_KINDS]


class RemovalPlan(NamedTuple):
    """What a removal does to the store's groups."""

    delete: list[str]  # the groups that no kept run needs
    copy: dict[str, list[int]]  # the rows to keep, of each group that is only partly needed


def kept_runs(store: Store, removal: Removal) -> list[Run]:
    """The runs that the removal does not drop, the oldest first."""
    numbers = [number for number in run_numbers(store) if number not in removal.drop_runs]
    return [run for number in numbers if (run := find_run(store, number))]


def plan_removal(store: Store, removal: Removal) -> RemovalPlan:
    """Work out which groups a removal deletes, and which groups it replaces by smaller copies."""
    unneeded, live = _sort_groups(store, removal)
    copy = {}
    for (group, rows), attributes in zip(live.items(), store.map_requests(store.find, live), strict=True):
        if attributes and rows.bit_count() < len(attributes.get("frame_key") or attributes["reference_key"]):
            copy[group] = [row for row in range(rows.bit_length()) if rows >> row & 1]
    return RemovalPlan(unneeded, copy)


def _sort_groups(store: Store, removal: Removal) -> tuple[list[str], dict[str, int]]:
    """Return the groups that nothing needs after a removal, and the rows that stay of the other groups.

    The second is as from `live_rows`: a number for each block or group of masks, in which bit n is row n.
    """
    runs, unwanted = kept_runs(store, removal), {*removal.damaged, *removal.models}
    live = {group: rows for group, rows in live_rows(store, runs, removal).items() if group not in unwanted}
    needed = whole_groups(store, runs).union(live, _kept_attempts(store, runs, removal)) - unwanted
    return [group for kind in DELETABLE_KINDS for group in store.groups(kind) if group not in needed], live


def _unneeded_groups(store: Store, removal: Removal) -> list[str]:
    """The groups that no run needs after a removal.

    This is quicker than `plan_removal`, which makes a request for each block and group of masks.
    """
    return _sort_groups(store, removal)[0]


def _kept_attempts(store: Store, runs: list[Run], removal: Removal) -> set[str]:
    """The groups of the attempts that a removal keeps. `runs` are the runs that stay.

    An attempt is deleted together with the run before it, or with run 1 if no run came before. But it stays
    if one of `runs` names it as its own `attempt`.
    """
    named = {run.attempt for run in runs}
    attempts = stored_attempts(store)
    return {
        each.group for each in attempts if each.name in named or max(each.after, 1) not in removal.drop_runs
    }


def apply_removal(context: Context, removal: Removal, plan: RemovalPlan) -> None:
    """Save a removal's record, delete what the removal names, and rewrite the runs that stay.

    The caller must have held the store's lock since before it made `plan`. Afterwards the caller rewrites the
    files in OUT, and marks the removal as done. If the disk has no room for the plan's smaller copies, a
    `prune` goes on without them, and a `forget` raises.
    """
    store = context.store
    _save_even_if_full(context, removal)
    _delete(context, plan.delete)  # first, for the sake of a full disk
    copies = {name_of_copy(group, rows): (group, rows) for group, rows in plan.copy.items()}
    try:
        compute_missing(context, "copying what stays", _copy_rows, copies)
    except ThermosegError as error:
        if removal.subjects or not _is_full_disk(error):
            raise
        log.warning("there is no room for smaller copies of the groups that are still partly needed")
        plan = plan._replace(copy={})
        _delete(context, _unneeded_groups(store, removal))
    rewriter = ShardRewriter(store, removal, plan.copy)
    for run in kept_runs(store, removal):
        views = (rewrite_view(context, view, rewriter) for view in Results(store, run).views.values())
        run.datasets = {view.name: view.stored() for view in views if view}
        run.ranking = rank({name: record.figures for name, record in run.datasets.items()})
        run.job = ForgottenNames([removal]).hide_in_job(run.job)
        if removal.subjects and run.health:
            run.health = run.health.without(ForgottenNames([removal]).is_forgotten)
        context.check_lock()
        save_record(store, run)
    for attempt in stored_attempts(store) if removal.subjects else ():
        attempt.model_copy(update={"reason": ""}).save(store)  # a reason may quote a forgotten path
    _delete(context, _unneeded_groups(store, removal))


def _save_even_if_full(context: Context, removal: Removal) -> None:
    """Save the removal's record. On a full disk, first delete groups that no kept run needs."""
    store, spare = context.store, None
    if store.find(Kind.REMOVAL.group(removal.number)) == removal.model_dump(mode="json"):
        return
    while True:
        try:
            return save_record(store, removal)
        except ThermosegError as error:
            if not _is_full_disk(error):
                raise
            if spare is None:
                unneeded = _unneeded_groups(
                    store, Removal(number=removal.number, drop_runs=removal.drop_runs)
                )
                # No record asks to resume yet, so delete each group before the groups that it points to.
                spare = sorted(unneeded, key=lambda group: _POINTING_FIRST.index(kind_of(group)))
            if not spare:
                raise
            _delete(context, [spare.pop(0)])


def _is_full_disk(error: ThermosegError) -> bool:
    """Whether an error reports a full disk. Only its text tells, since it may come from a worker."""
    return any(os.strerror(number) in str(error) for number in (errno.ENOSPC, errno.EDQUOT))


def _delete(context: Context, groups: Iterable[str]) -> None:
    context.check_lock()
    list(context.store.map_requests(context.store.delete, groups))


def _copy_rows(store: Store, copy: str, group: str, rows: list[int]) -> None:
    """Write the group `copy`, with only the given rows of a block or of a group of masks."""
    columns = {name: values for name, values in store.attributes(group).items() if name != "variables"}
    kept = {name: [values[row] for row in rows] for name, values in columns.items()}
    store.write_stack(copy, store.stack(group)[rows], **kept)
