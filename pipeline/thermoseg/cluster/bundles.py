"""How many calls go into each task: few tasks spare the scheduler, and small ones keep all workers busy."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

TASKS_PER_WORKER = 3  # in flight: enough to hide the round trip, and few enough to keep the client quick
TASK_SECONDS = 20  # about the most, at the pace so far
SHARES = 2  # a bundle is at most this fraction of a worker's part of what is left,
FINEST = 14  # but need not be smaller than this fraction of its part of the whole


class Bundles:
    """Ranges of calls, in order. They shrink towards the end, so that the workers finish together."""

    def __init__(self, sizes: Sequence[int]) -> None:
        """`sizes` say how long the calls take, compared with each other."""
        self.before = [0, *accumulate(max(1, size) for size in sizes)]
        self.middles = [(start + stop) / 2 for start, stop in pairwise(self.before)]
        self.taken = 0
        self.size_done, self.seconds = 0, 0.0

    def take(self, in_flight: int, workers: int) -> list[range]:
        """The bundles to send now. They come in batches, which dask takes for little more than one task."""
        # Until the pace is known, each worker gets one call, and two more wait.
        in_time = TASK_SECONDS * self.size_done / self.seconds if self.seconds else 0
        room = (TASKS_PER_WORKER * workers if in_time else workers + 2) - in_flight
        total, bundles = self.before[-1], list[range]()
        while room >= workers / 2 and len(bundles) < room and self.taken < len(self.middles):
            sent = self.before[self.taken]
            size = min(in_time, max((total - sent) / SHARES, total / FINEST) / workers)
            stop = max(self.taken + 1, bisect_right(self.middles, sent + size))
            bundles.append(range(self.taken, stop))
            self.taken = stop
        return bundles

    def record(self, bundle: range, seconds: float) -> None:
        self.size_done += self.before[bundle.stop] - self.before[bundle.start]
        self.seconds += seconds
