"""Every call is made once, however the pool bundles them."""

from collections import deque
from heapq import heappop, heappush
from operator import neg

import numpy as np
import pytest

from thermoseg.cluster.bundles import Bundles
from thermoseg.cluster.options import Cluster
from thermoseg.cluster.pool import Pool


@pytest.mark.parametrize("count", [0, 1, 13, 500])
def test_bundles_lose_and_repeat_nothing(scheduler, count):
    with Pool(Cluster(address=scheduler), None) as pool:
        values = pool.map("negating", neg, ((number,) for number in range(count)), count)
        assert sorted(values) == list(range(1 - count, 1))
        assert (pool.tasks < count / 3) == (count == 500)


@pytest.mark.parametrize("seed", range(5))
def test_bundles_keep_many_workers_busy_with_few_tasks(seed):
    sizes = sorted(np.random.default_rng(seed).integers(0, 4000, 20_000).tolist(), reverse=True)
    workers, bundles, pace = 100, Bundles(sizes), 1e-4
    waiting, running, made, now = deque(), [], [], 0.0
    while True:
        waiting += bundles.take(len(waiting) + len(running), workers)
        while waiting and len(running) < workers:
            made.append(bundle := waiting.popleft())
            seconds = pace * sum(sizes[bundle.start : bundle.stop])
            heappush(running, (now + seconds, bundle.start, bundle.stop, seconds))
        if not running:
            break
        now, start, stop, seconds = heappop(running)
        bundles.record(range(start, stop), seconds)
    assert [place for bundle in made for place in bundle] == list(range(len(sizes)))
    assert len(made) < 10 * workers
    assert pace * sum(sizes) / workers > 0.94 * now
