"""What recorded runs need from the store, and whether it is all there."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

import pandas as pd

from thermoseg.cluster.pool import Pool
from thermoseg.errors import ThermosegError
from thermoseg.stages.tasks.upkeep import check_groups
from thermoseg.store.groups import DamageError, Kind, Store
from thermoseg.store.runs import DatasetRecord, Removal, Run, find_run, read_removals, run_numbers
from thermoseg.store.schema import POINTERS
from thermoseg.store.tables import Known, read_table

GROUPS_PER_CHECK = 32


def tables_of(record: DatasetRecord) -> list[str]:
    return [record.catalogue, record.skipped, *(method.scores for method in record.methods.values())]


def whole_groups(store: Store, runs: Iterable[Run]) -> set[str]:
    """The groups that runs need all of."""
    groups, notes = set[str](), set[str]()
    for run in runs:
        groups.add(Kind.RUN.group(run.number))
        for record in run.datasets.values():
            groups.update(tables_of(record), (method.model or "" for method in record.methods.values()))
            notes.update(record.derived.values(), (method.fit or "" for method in record.methods.values()))
    for note in notes - {""}:
        with suppress(DamageError):
            groups.update((store.find(note) or {}).get("parts", ()))
    return (groups | notes) - {""}


def leaving(catalogue: pd.DataFrame, removal: Removal) -> pd.Series:
    return catalogue["frame_key"].isin(removal.frames)


def live_rows(store: Store, runs: Iterable[Run], removal: Removal | None = None) -> dict[str, set[int]]:
    """The rows of each block and group of masks that runs point to, less those that are being removed."""
    scores: dict[str, set[str]] = defaultdict(set)
    for record in (record for run in runs for record in run.datasets.values()):
        scores[record.catalogue].update(method.scores for method in record.methods.values())
    live: dict[str, set[int]] = defaultdict(set)
    for group, beside in scores.items():
        catalogue = read_table(store, group)
        staying = ~leaving(catalogue, removal) if removal else slice(None)
        for table in (catalogue, *(read_table(store, each, ["result", "result_row"]) for each in beside)):
            for pointed, rows in _pointers(table.loc[staying]):
                live[pointed].update(rows)
    return dict(live)


def _pointers(table: pd.DataFrame) -> Iterator[tuple[str, Collection[int]]]:
    for group, row in POINTERS.items():
        if group in table:
            rows = table[row].to_numpy()
            yield from (
                (name, rows[at].tolist()) for name, at in table.groupby(group).indices.items() if name
            )


def find_damage(store: Store, pool: Pool) -> dict[str, DamageError]:
    """Read everything, on the workers, against its checksum."""
    needed, given_up, numbers = set[str](), set[str](), run_numbers(store)
    with suppress(ThermosegError):  # the workers will name it
        given_up = {group for removal in read_removals(store) if removal.done for group in removal.damaged}
    for number in numbers:
        with suppress(DamageError):
            runs = list(filter(None, [find_run(store, number)]))
            needed |= whole_groups(store, runs)
            # Pixels may be made again under another name, and then no run can mend the earlier ones.
            needed |= live_rows(store, runs).keys() - (given_up if number != numbers[-1] else set())
    for ledger in ("ingest", "segment"):
        needed.update(
            group for table in Known(store, ledger).tables.values() for group, _ in _pointers(table)
        )
    groups = sorted(needed.union(*map(store.groups, Kind)))
    batches = (groups[at : at + GROUPS_PER_CHECK] for at in range(0, len(groups), GROUPS_PER_CHECK))
    calls = [(store, {group: group in needed for group in batch}) for batch in batches]
    return dict(sorted(item for found in pool.map("checking", check_groups, calls) for item in found.items()))
