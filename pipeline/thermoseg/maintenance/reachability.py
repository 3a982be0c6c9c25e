"""What recorded runs need from the store, and whether it is all there."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd

from thermoseg.cluster.pool import Pool
from thermoseg.errors import ThermosegError
from thermoseg.store.groups import DamageError, Kind, Store
from thermoseg.store.runs import DatasetRecord, Removal, Run, find_run, read_removals, run_numbers
from thermoseg.store.schema import POINTERS
from thermoseg.store.shards import read_shards
from thermoseg.store.tables import read_table

GROUPS_PER_CHECK = 32
POINTING = [*POINTERS, *POINTERS.values()]


def tables_of(store: Store, record: DatasetRecord) -> set[str]:
    """The groups without which a dataset's run is lost."""
    tables = {record.shards, record.skipped}
    for shard in read_shards(store, record):
        tables.update([shard.catalogue, shard.split], (scores.group for scores in shard.scores.values()))
    return tables - {""}


def whole_groups(store: Store, runs: Iterable[Run]) -> set[str]:
    """The groups that runs need all of."""
    groups, notes = set[str](), set[str]()
    for run in runs:
        groups.add(Kind.RUN.group(run.number))
        for record in run.datasets.values():
            groups.update(tables_of(store, record), *(method.groups for method in record.methods.values()))
            notes.update(record.derived.values(), record.reductions.values())
    for note in notes - {""}:
        with suppress(DamageError):
            groups.update((store.find(note) or {}).get("parts", ()))
    return (groups | notes) - {""}


def leaving(catalogue: pd.DataFrame, removal: Removal) -> pd.Series:
    return catalogue["frame_key"].isin(removal.frames)


def live_rows(store: Store, runs: Iterable[Run], removal: Removal) -> dict[str, int]:
    """The rows of each block and group of masks that runs point to, less those that are being removed.

    Row n is bit n of the number.
    """
    beside: dict[str, set[str]] = defaultdict(set)
    for record in (record for run in runs for record in run.datasets.values()):
        for shard in read_shards(store, record):
            beside[shard.catalogue].update(scores.group for scores in shard.scores.values())
    live: dict[str, int] = defaultdict(int)
    for group, scores in beside.items():
        catalogue = read_table(store, group, ["frame_key", *POINTING])
        staying = ~leaving(catalogue, removal)
        for table in (catalogue, *store.each(lambda each: read_table(store, each, POINTING), scores)):
            for pointed, rows in pointers(table[staying]):
                live[pointed] |= sum(1 << row for row in rows)
    return dict(live)


def pointers(table: pd.DataFrame) -> Iterator[tuple[str, list[int]]]:
    """Each group of pictures that a table points to, and its rows."""
    for column, row in POINTERS.items():
        if column in table:
            codes, groups = pd.factorize(table[column])
            rows = table[row].to_numpy()
            order = np.argsort(codes, kind="stable")
            parts = np.split(rows[order], np.flatnonzero(np.diff(codes[order])) + 1) if len(rows) else []
            yield from (
                (name, list(set(part.tolist()))) for name, part in zip(groups, parts, strict=True) if name
            )


def find_damage(store: Store, pool: Pool) -> dict[str, DamageError]:
    """Read everything, on the workers, against its checksum."""
    needed, given_up, numbers = set[str](), set[str](), run_numbers(store)
    with suppress(ThermosegError):  # the workers will name it
        given_up = {group for removal in read_removals(store) if removal.done for group in removal.damaged}
    pointed_to = cache(lambda table: {group for group, _ in pointers(read_table(store, table, POINTING))})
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
    """`groups` says of each whether anything needs it. One that a crash left unfinished is no damage."""
    damaged = {}
    for group, needed in groups.items():
        try:
            if needed or store.find(group) is not None:
                store.read_all(group)
        except DamageError as error:
            damaged[group] = error
    return damaged
