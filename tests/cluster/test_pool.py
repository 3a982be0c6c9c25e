"""Every call is made once, however the pool bundles them."""

from operator import neg

import pytest

from thermoseg.cluster.options import Cluster
from thermoseg.cluster.pool import Pool


@pytest.mark.parametrize("count", [0, 1, 13, 500])
def test_bundles_lose_and_repeat_nothing(scheduler, count):
    with Pool(Cluster(address=scheduler), None) as pool:
        values = pool.map("negating", neg, ((number,) for number in range(count)), count)
        assert sorted(values) == list(range(1 - count, 1))
        assert (pool.tasks < count / 3) == (count == 500)
