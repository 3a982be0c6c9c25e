"""Which groups, and which rows of groups, the recorded runs need from the store."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from thermoseg.store.groups import DamageError, Kind, Store
from thermoseg.store.runs import DatasetRecord, Removal, Run
from thermoseg.store.schema import POINTERS
from thermoseg.store.shards import read_shards
from thermoseg.store.tables import read_table

POINTER_COLUMNS = [*POINTERS, *POINTERS.values()]


def tables_of(store: Store, record: DatasetRecord) -> set[str]:
    """The groups that hold the tables of one dataset of one run. Without any of them the run is unusable."""
    tables = {record.shards, record.skipped}
    for shard in read_shards(store, record):
        tables.update([shard.catalogue, shard.split], (scores.group for scores in shard.scores.values()))
    return tables - {""}


def whole_groups(store: Store, runs: Iterable[Run]) -> set[str]:
    """The groups that the runs need in full, such as their records, tables and models.

    Blocks and groups of masks are not among them, since a run may need only some of their rows. See
    `live_rows`.
    """
    groups, derived_groups = set[str](), set[str]()
    for run in runs:
        groups.add(Kind.RUN.group(run.number))
        for record in run.datasets.values():
            groups.update(tables_of(store, record), *(method.groups for method in record.methods.values()))
            derived_groups.update(record.derived.values(), record.reductions.values())
    for derived_group in derived_groups - {""}:
        with suppress(DamageError):
            groups.update((store.find(derived_group) or {}).get("parts", ()))
    return (groups | derived_groups) - {""}


def is_leaving(catalogue: pd.DataFrame, removal: Removal) -> pd.Series:
    """Whether each frame of a catalogue is one that the removal deletes."""
    return catalogue["frame_key"].isin(removal.frames)


def live_rows(store: Store, runs: Iterable[Run], removal: Removal) -> dict[str, int]:
    """The rows of each block and group of masks that the runs still point to after the removal.

    Each group's rows are given as one number, in which bit n stands for row n.
    """
    scores_by_catalogue: dict[str, set[str]] = defaultdict(set)
    for record in (record for run in runs for record in run.datasets.values()):
        for shard in read_shards(store, record):
            scores_by_catalogue[shard.catalogue].update(scores.group for scores in shard.scores.values())
    live: dict[str, int] = defaultdict(int)
    for group, scores in scores_by_catalogue.items():
        catalogue = read_table(store, group, ["frame_key", *POINTER_COLUMNS])
        staying = ~is_leaving(catalogue, removal)
        for table in (
            catalogue,
            *store.map_requests(lambda group: read_table(store, group, POINTER_COLUMNS), scores),
        ):
            for pointed, rows in pointers(table[staying]):
                live[pointed] |= sum(1 << row for row in rows)
    return dict(live)


def pointers(table: pd.DataFrame) -> Iterator[tuple[str, list[int]]]:
    """Yield each block or group of masks that a table points to, with the rows of that group that it uses."""
    for column, row in POINTERS.items():
        if column in table:
            codes, groups = pd.factorize(table[column])
            rows = table[row].to_numpy()
            order = np.argsort(codes, kind="stable")
            parts = np.split(rows[order], np.flatnonzero(np.diff(codes[order])) + 1) if len(rows) else []
            yield from (
                (name, list(set(part.tolist()))) for name, part in zip(groups, parts, strict=True) if name
            )
