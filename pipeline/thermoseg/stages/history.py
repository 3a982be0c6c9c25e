"""The shards and scores of the latest runs, among which a run looks for work that is done already."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from thermoseg.sources.filesystems.urls import without_secrets
from thermoseg.store.groups import DamageError, Store
from thermoseg.store.runs import find_run, run_numbers
from thermoseg.store.shards import Scores, Shard, read_shards

STATES = 8  # the most lists of shards that are remembered for each dataset
RUNS = 60  # the number of latest runs in which those lists are looked for


class DatasetState(NamedTuple):
    """A dataset as one run left it."""

    name: str
    path: str  # as the job gave it, without secrets
    split_rule: str  # how the frames were split, in words
    shards: list[Shard]
    filled: list[Shard]  # the shards that have frames, in the order of their paths


def overlapping(shards: list[Shard], first: str, last: str) -> list[Shard]:
    """Return the shards that may hold a path from `first` to `last`. `shards` must be sorted by path."""
    start = bisect_left(shards, first, key=lambda shard: shard.last)
    return shards[start : bisect_right(shards, last, key=lambda shard: shard.first)]


class History:
    """An index of the shards and scores in the latest runs of one store. It reads no table of frames."""

    def __init__(self, store: Store) -> None:
        self.states = list(_read_states(store))  # the newest first
        self._shards_by_key: dict[str, list[Shard]] = {}
        self._scores_by_key: dict[str, Scores] = {}
        self._shards_by_catalogue: dict[str, list[Shard]] = defaultdict(list)
        for state in reversed(self.states):
            by_key = defaultdict(list)
            for shard in state.shards:
                by_key[shard.key].append(shard)
                self._shards_by_catalogue[shard.catalogue].append(shard)
                self._scores_by_key.update((scores.key, scores) for scores in shard.scores.values())
            for key, shards in by_key.items():
                if key and len(shards) == shards[0].ranges:  # a recording with a shard missing is read again
                    self._shards_by_key[key] = shards

    @property
    def keys(self) -> Collection[str]:
        """The keys of all shards in the latest runs. A shard's key is a hash of its files and settings."""
        return self._shards_by_key.keys()

    def shards_for(self, key: str) -> list[Shard] | None:
        """Return the earlier shards that were made from the files and settings with this key.

        That is one shard, or several if the files were one long recording. The result is None if no run has
        such a shard, or if one of a recording's shards is missing.
        """
        return self._shards_by_key.get(key)

    def scores_for(self, key: str) -> Scores | None:
        """Return the table of scores that was made from the inputs with this key, if a run has one."""
        return self._scores_by_key.get(key)

    def states_of(self, name: str, path: str) -> list[DatasetState]:
        """Return the earlier states of the dataset that has this name or this path, the newest first."""
        path = without_secrets(path)
        return [state for state in self.states if name == state.name or path == state.path]

    def near(self, name: str, path: str, first: str, last: str, origins: Iterable[str] = ()) -> list[Shard]:
        """Return the earlier shards that may hold the frames from path `first` to `last`, the newest first.

        `name` and `path` identify the dataset. `origins` names the catalogues of further shards, in which
        some of the files lay before they were moved. Those shards come last.
        """
        found = [
            shard for state in self.states_of(name, path) for shard in overlapping(state.filled, first, last)
        ]
        return found + [
            shard for origin in origins for shard in reversed(self._shards_by_catalogue.get(origin, ()))
        ]

    def replaced(self, keys: Collection[str]) -> list[Shard]:
        """Return the shards of the last run that this run does not reuse, given this run's shard `keys`.

        A file that has moved since the last run was in one of the returned shards.
        """
        latest = {state.name: state for state in reversed(self.states)}
        return [shard for state in latest.values() for shard in state.filled if shard.key not in keys]


def _read_states(store: Store) -> Iterator[DatasetState]:
    """Yield each dataset as each of the latest runs left it, the newest first.

    A dataset is yielded once for each distinct list of shards, and at most `STATES` times. Damaged runs are
    passed over.
    """
    seen: dict[str, set[str]] = defaultdict(set)
    has_masks: set[str] = set()
    for number in reversed(run_numbers(store)[-RUNS:]):
        with suppress(DamageError):  # the work of a damaged run is done again
            run = find_run(store, number)
            for name, record in run.datasets.items() if run else ():
                # An inline shard holds a whole dataset, and so is read only until ordinary shards replace it.
                is_replaced = bool(record.inline_shards) and name in has_masks
                if run is None or is_replaced or record.shards in seen[name] or len(seen[name]) == STATES:
                    continue
                seen[name].add(record.shards or str(number))
                if record.methods and record.shards:
                    has_masks.add(name)
                shards = read_shards(store, record)
                filled = [shard for shard in shards if shard.frames]
                yield DatasetState(name, run.job["datasets"][name]["path"], record.split_rule, shards, filled)
