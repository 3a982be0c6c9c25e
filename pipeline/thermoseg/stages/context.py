"""What the stages of one run share: the job, the store, and the workers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import Any, TypeVar

from thermoseg.cluster.pool import Effort, MapReduce, Pool
from thermoseg.forgetting.exclusions import Exclusions
from thermoseg.job.options import Job
from thermoseg.stages.history import History
from thermoseg.store.groups import Store
from thermoseg.store.runs import Removal

T = TypeVar("T")
# Up to this many files, the client itself lists a dataset and looks through its tables.
# So a small job that has nothing to compute starts no cluster.
SMALL_DATASET = 50_000
BATCHES_PER_WORKER = 8  # shards are cut into batches if there would otherwise be fewer tasks than this
BLOCKS_IN_A_SLOW_BATCH = 4


@dataclass
class Context:
    """What every stage of a run is given."""

    job: Job
    store: Store
    pool: Pool
    removals: list[Removal] = field(default_factory=list)  # every `forget` and `prune` of this store so far
    rehash: bool = False  # whether to read every file again, even if the file seems unchanged
    check_lock: Callable[[], None] = lambda: None  # raises an error if this run has lost the store's lock

    @cached_property
    def history(self) -> History:
        """The shards that the latest runs left in the store."""
        return History(self.store)

    def exclusions(self, dataset: str | None = None) -> Exclusions:
        """What must be left out of a dataset, or of all datasets, because people were forgotten."""
        return Exclusions.from_removals(self.removals, dataset)

    def is_small(self, frames: int) -> bool:
        """Whether a dataset has so few frames that the client lists it and reads its tables itself."""
        return frames <= SMALL_DATASET

    def effort_to_read_tables(self, frames: int) -> Effort:
        """Return the `Effort` of calls that read only the names or tables of `frames` frames."""
        return Effort.TINY if self.is_small(frames) else Effort.LIGHT

    def effort_to_compute(self, shards: int, reads_pixels: bool) -> Effort:
        """Return the `Effort` of calls that compute something from `shards` shards.

        The client does the work itself only for the tables of a single shard, which take less time than
        starting a task. Work that `reads_pixels` always goes to the workers.
        """
        return Effort.TINY if shards == 1 and not reads_pixels else Effort.HEAVY

    def map_shards(
        self,
        label: str,
        work_on_batch: Callable[..., Any],
        join_batches: Callable[..., T],
        tasks: Sequence[Any],
        frames: Sequence[int],
        is_slow: bool = False,
        least_batches: Sequence[int] = (),
    ) -> list[T]:
        """Work on the pixels of some shards, and return a value for each shard, in order.

        `tasks` say what to do with each shard, and `frames` how large each shard is. A shard is cut into
        `count` batches if there are too few shards for the workers, if the work `is_slow`, or if its entry
        in `least_batches` asks for that. The workers run `work_on_batch(store, task, index, count)` for each
        batch of a shard, and then `join_batches(values, store, task)`.
        """
        if not tasks:
            return []
        largest_first = sorted(range(len(tasks)), key=lambda shard: -frames[shard])  # so that none ends last
        batch_frames = self._frames_in_a_batch(frames, is_slow)
        counts = [
            max(least, math.ceil(size / batch_frames))
            for size, least in zip_longest(frames, least_batches, fillvalue=1)
        ]
        if max(counts) == 1:
            calls = [(work_on_batch, join_batches, self.store, tasks[shard]) for shard in largest_first]
            values = self.pool.map(label, run_as_one_batch, calls, sizes=sorted(frames, reverse=True))
        else:
            plans = []
            for shard in largest_first:
                batches = [(self.store, tasks[shard], index, counts[shard]) for index in range(counts[shard])]
                plans.append(MapReduce(work_on_batch, batches, join_batches, [(self.store, tasks[shard])]))
            values = self.pool.reduce(label, plans)
        by_shard = dict(zip(largest_first, values, strict=True))
        return [by_shard[shard] for shard in range(len(tasks))]

    def _frames_in_a_batch(self, frames: Sequence[int], is_slow: bool) -> int:
        """Return the most frames of one shard that one task should get.

        If the work `is_slow`, that is at most `BLOCKS_IN_A_SLOW_BATCH` blocks.
        """
        block_frames, workers = self.job.block_frames, self.pool.capacity
        balanced = max(block_frames, sum(frames) // (BATCHES_PER_WORKER * workers))
        if is_slow:
            return min(balanced, BLOCKS_IN_A_SLOW_BATCH * block_frames)
        return max(1, *frames) if workers == 1 else balanced


def run_as_one_batch(
    work_on_batch: Callable[..., Any], join_batches: Callable[..., T], store: Store, task: Any
) -> T:
    """Do the work of `Context.map_shards` for a shard that is not cut into several batches."""
    return join_batches([work_on_batch(store, task, 0, 1)], store, task)
