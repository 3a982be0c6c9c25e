"""The one routine that deletes. `prune` and `forget` differ only in the `Removal` that they give it.

Each step can be repeated, and works from what the store holds then, so an interrupted removal resumes.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import pandas as pd

from thermoseg.stages.context import Context
from thermoseg.stages.evaluate import describe, rank
from thermoseg.stages.exclusions import without_forgotten
from thermoseg.stages.forgotten_names import ForgottenNames
from thermoseg.stages.needs import leaving, live_rows, whole_groups
from thermoseg.stages.relearn import rewrite_ledgers
from thermoseg.stages.results import Results
from thermoseg.stages.tasks.upkeep import copy_of, copy_rows
from thermoseg.stages.view import View
from thermoseg.store.groups import STACKS, Kind, Store
from thermoseg.store.runs import Removal, Run, find_run, run_numbers, save
from thermoseg.store.schema import POINTERS
from thermoseg.store.tables import write_table

SWEPT = [Kind.RUN, *(kind for kind in Kind if kind not in (Kind.RUN, Kind.LEDGER, Kind.REMOVAL))]


class Survey(NamedTuple):
    delete: list[str]
    copy: dict[str, list[int]]  # the rows to keep, of groups that hold others too


def kept_runs(store: Store, removal: Removal) -> list[Run]:
    numbers = [number for number in run_numbers(store) if number not in removal.drop_runs]
    return [run for number in numbers if (run := find_run(store, number))]


def survey(store: Store, removal: Removal) -> Survey:
    runs, doomed = kept_runs(store, removal), {*removal.damaged, *removal.models}
    live = {group: rows for group, rows in live_rows(store, runs, removal).items() if group not in doomed}
    needed = (whole_groups(store, runs) - doomed).union(live)
    copy = {}
    for (group, rows), attributes in zip(live.items(), store.each(store.find, live), strict=True):
        if attributes and len(rows) < len(attributes.get("frame_key") or attributes["reference_key"]):
            copy[group] = sorted(rows)
    return Survey([group for kind in SWEPT for group in store.groups(kind) if group not in needed], copy)


def remove(context: Context, removal: Removal) -> None:
    """Everything but marking the removal done, which waits until the outputs are rewritten too."""
    store = context.store
    save(store, removal)
    found = survey(store, removal)
    _delete(context, found.delete)  # first, for the sake of a full disk
    copies = {copy_of(group, rows): partial(tuple, (group, rows)) for group, rows in found.copy.items()}
    context.derive("copying what stays", copy_rows, copies)
    moves = pd.DataFrame(
        [
            (group, row, copy, new_row)
            for copy, (group, rows) in zip(copies, found.copy.items(), strict=True)
            for new_row, row in enumerate(rows)
        ],
        columns=["group", "row", "copy", "new_row"],
    ).set_index(["group", "row"])
    for run in kept_runs(store, removal):
        views = Results(store, run).views
        run.datasets = {name: view.record for name, view in views.items() if _rewrite(view, removal, moves)}
        run.ranking = rank({name: record.figures for name, record in run.datasets.items()})
        run.job = ForgottenNames([removal]).hidden_in(run.job)
        context.check_lock()
        save(store, run)
    _delete(context, survey(store, removal).delete)
    present = {group for kind in STACKS for group in store.groups(kind)}
    _delete(context, rewrite_ledgers(store, kept_runs(store, removal), present))


def _delete(context: Context, groups: Iterable[str]) -> None:
    context.check_lock()
    list(context.store.each(context.store.delete, groups))


def _rewrite(view: View, removal: Removal, moves: pd.DataFrame) -> bool:
    """Point a dataset's tables at the copies, without the rows that leave. False if none stays."""
    record, store, staying = view.record, view.store, ~leaving(view.catalogue, removal)

    def rewritten(kind: Kind, group: str, table: pd.DataFrame) -> str:
        after = _moved(table[staying].reset_index(drop=True), moves)
        return group if after.equals(table) else write_table(store, kind, after)

    if not staying.any():
        return False
    for name, method in record.methods.items():
        method.scores = rewritten(Kind.SCORES, method.scores, view.scores(name))
        if {method.model, method.fit} & {*removal.models, *removal.damaged}:
            method.model = method.fit = None
    record.catalogue = rewritten(Kind.CATALOGUE, record.catalogue, view.catalogue)
    names = ForgottenNames([removal], view.name if staying.all() else None)
    skipped = without_forgotten(view.skipped, names, view.catalogue[~staying], view.catalogue[staying])
    record.skipped = write_table(store, Kind.CATALOGUE, skipped)
    if removal.damaged or not staying.all():
        record.derived = {}  # eigenfaces, features and thumbnails all hold traces of the frames
    if not staying.all():
        for method in record.methods.values():
            method.computed = 0
        record.figures = describe(View(store, view.name, view.settings, record))
    return True


def _moved(table: pd.DataFrame, moves: pd.DataFrame) -> pd.DataFrame:
    for group, row in POINTERS.items():
        if group in table and len(moves):
            at = moves.index.get_indexer(pd.MultiIndex.from_frame(table[[group, row]]))
            table.loc[at >= 0, group] = moves["copy"].to_numpy()[at[at >= 0]]
            table.loc[at >= 0, row] = moves["new_row"].to_numpy()[at[at >= 0]]
    return table
