"""Decide how many calls go into each task. A batch is the calls that one task makes.

Few, large batches spare the scheduler, and small batches keep all workers busy until the end.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

TASKS_PER_WORKER = 3  # in flight: enough to hide the round trip, and few enough to keep the client quick
TASK_SECONDS = 20  # about the longest that a batch should take, at the pace so far
LARGEST_FRACTION = 1 / 2  # a batch holds at most this much of one worker's part of the work that is left
SMALLEST_FRACTION = 1 / 14  # a batch need not hold less than this much of one worker's part of all the work

EVEN_BATCHES_PER_WORKER = 8
MOST_EVEN_BATCHES = 128  # unless there are more workers than this, or the batches would be too long
MOST_CALLS_IN_AN_EVEN_BATCH = 64


def even_batch_length(calls: int, workers: int) -> int:
    """Return the number of calls in each batch, for batches that are cut before any call has been timed.

    Each worker gets several batches, which evens out the workers' times.
    """
    batches = max(workers, min(EVEN_BATCHES_PER_WORKER * workers, MOST_EVEN_BATCHES))
    return min(MOST_CALLS_IN_AN_EVEN_BATCH, math.ceil(calls / batches))


class BatchPlanner:
    """Cuts a list of calls into batches, in order, by the time that the finished batches took.

    A batch is a range of positions in the list. Batches shrink towards the end of the list, so that the
    workers finish together.
    """

    def __init__(self, sizes: Sequence[int], fewest_calls: int = 1) -> None:
        """Plan for one call for each of `sizes`, which say how long the calls take compared with each other.

        Every batch but the last has at least `fewest_calls` calls.
        """
        self._size_before = [0, *accumulate(max(1, size) for size in sizes)]
        self._midpoints = [(start + stop) / 2 for start, stop in pairwise(self._size_before)]
        self._fewest_calls = fewest_calls
        self._next_call = 0
        self._size_done, self._seconds_spent = 0, 0.0

    def next_batches(self, in_flight: int, workers: int) -> list[range]:
        """Return the batches to send now, while `in_flight` earlier batches have not finished."""
        if self._seconds_spent:
            size_in_time = TASK_SECONDS * self._size_done / self._seconds_spent
            room = TASKS_PER_WORKER * workers - in_flight
        else:  # the pace is not known yet, so each worker gets the shortest batch, and two more batches wait
            size_in_time, room = 0, workers + 2 - in_flight
        if room < workers / 2:  # wait for more room: dask takes many tasks almost as quickly as one
            return []
        calls, total_size = len(self._midpoints), self._size_before[-1]
        batches: list[range] = []
        while len(batches) < room and self._next_call < calls:
            start = self._next_call
            size_sent = self._size_before[start]
            fair_size = max((total_size - size_sent) * LARGEST_FRACTION, total_size * SMALLEST_FRACTION)
            stop = bisect_right(self._midpoints, size_sent + min(size_in_time, fair_size / workers))
            self._next_call = min(calls, max(stop, start + self._fewest_calls))
            batches.append(range(start, self._next_call))
        return batches

    def record_time(self, batch: range, seconds: float) -> None:
        """Note how long a finished batch took, which decides the length of later batches."""
        self._size_done += self._size_before[batch.stop] - self._size_before[batch.start]
        self._seconds_spent += seconds
