"""Finding the groups of a store that are missing or altered, and the runs that are lost with those groups."""

from contextlib import suppress
from functools import cache

from thermoseg.cluster.pool import Pool
from thermoseg.errors import ThermosegError
from thermoseg.maintenance.reachability import POINTER_COLUMNS, pointers, tables_of, whole_groups
from thermoseg.stages.context import Context
from thermoseg.store.groups import DamageError, Kind, Store
from thermoseg.store.runs import Removal, find_run, read_removals, run_numbers
from thermoseg.store.tables import read_table

GROUPS_PER_CHECK = 32


def find_damage(store: Store, pool: Pool) -> dict[str, DamageError]:
    """Read every group on the workers, and return the error of each damaged or missing group."""
    needed, given_up, numbers = set[str](), set[str](), run_numbers(store)
    with suppress(ThermosegError):  # the workers will report a damaged removal
        given_up = {group for removal in read_removals(store) if removal.done for group in removal.damaged}
    pointed_to = cache(
        lambda table: {group for group, _ in pointers(read_table(store, table, POINTER_COLUMNS))}
    )
    for number in numbers:
        with suppress(DamageError):
            if run := find_run(store, number):
                needed.update(record.shards for record in run.datasets.values() if record.shards)
                needed |= whole_groups(store, [run])
                for record in run.datasets.values():
                    for table in tables_of(store, record) - {record.shards}:
                        # Lost pixels may be made again under another name, which mends no earlier run.
                        needed |= pointed_to(table) - (given_up if number != numbers[-1] else set())
    groups = sorted(needed.union(*map(store.groups, Kind)))
    batches = (groups[at : at + GROUPS_PER_CHECK] for at in range(0, len(groups), GROUPS_PER_CHECK))
    calls = [(store, {group: group in needed for group in batch}) for batch in batches]
    return dict(
        sorted(item for found in pool.map("checking", _check_groups, calls) for item in found.items())
    )


def _check_groups(store: Store, groups: dict[str, bool]) -> dict[str, DamageError]:
    """The error of each damaged group. `groups` says of each group whether a run needs it.

    A group that a crash left unfinished is no damage, unless a run needs the group.
    """
    damaged = {}
    for group, needed in groups.items():
        try:
            if needed or store.find(group) is not None:
                store.read_all(group)
        except DamageError as error:
            damaged[group] = error
    return damaged


def add_damage(context: Context, removal: Removal) -> None:
    """Add the store's damaged groups to a removal, with the runs that are lost with those groups."""
    store = context.store
    removal.damaged = sorted({*removal.damaged, *find_damage(store, context.pool)})
    removal.drop_runs = [
        n for n in run_numbers(store) if n in removal.drop_runs or _is_lost(store, n, removal)
    ]


def _is_lost(store: Store, number: int, removal: Removal) -> bool:
    """Whether the record of run `number`, or one of its tables, is unreadable or in `removal.damaged`."""
    with suppress(DamageError):
        run = find_run(store, number)
        records = run.datasets.values() if run else ()
        tables = [table for record in records for table in tables_of(store, record)]
        return bool({Kind.RUN.group(number), *tables} & set(removal.damaged))
    return True
