"""Ten million frames on a real scheduler, whose 256 workers only wait out the times of a real, small run.

That run has the five published methods, which are the quickest and so the hardest to keep workers busy with.

The passes over the shards go through the real `Pool`, with orders and results of their real size. What the
client does between the passes, and what does not grow with the dataset, is measured and added.
"""

import asyncio
import logging
import os
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from inspect import signature
from typing import NamedTuple

import cloudpickle
import dask
import numpy as np

from tests.benchmarks.scale import write
from thermoseg.cluster.pool import Effort, MapReduce, Pool
from thermoseg.segmentation import PUBLISHED

WORKERS, FRAMES, MEASURED_FRAMES = 256, 10_000_000, 10_000
SAMPLED_FROM = 5001  # frames; with fewer, recognition would take all pairs, as it never does at full size
WORKER_PROCESSES = 2
ON_A_SAMPLE = ("fitting", "validating")  # in the labels of the reductions that do not grow with the dataset


class Pass(NamedTuple):
    """One use of the pool in the real run."""

    stage: str
    how: str  # the method that was called: "map", "reduce" or "map_shards"
    effort: Effort
    calls: int
    seconds: float  # of its tasks
    argument_bytes: int  # of one call, as are the next
    result_bytes: int
    grows: bool


def wait(seconds, result_bytes, arguments):
    time.sleep(seconds)
    return bytes(result_bytes)


def first(values, *arguments):
    return values[0]


def measured_run(folder, out, report=True):
    """The passes of a real run on one worker, its number of shards, and the client's time outside them."""
    import pytest
    from distributed import Client, LocalCluster

    import thermoseg
    from thermoseg.sources.listing import pages
    from thermoseg.stages import context
    from thermoseg.stages.labels import choice as label_choice

    passes, depth, inside = [], 0, 0.0

    def recorded(how, function):
        def call(owner, label, *arguments, **options):
            nonlocal depth, inside
            depth, start, own = depth + 1, time.monotonic(), time.thread_time()
            value = function(owner, label, *arguments, **options)
            depth -= 1
            given = signature(function).bind(owner, label, *arguments, **options).arguments
            calls = given["plans"][0].calls if how == "reduce" else given.get("calls", given.get("tasks"))
            effort, stage = given.get("effort", Effort.HEAVY), getattr(owner, "pool", owner)._stage
            if not depth and len(calls) and effort is not Effort.TINY:
                sizes = [len(cloudpickle.dumps(each)) // len(calls) for each in (calls, value)]
                is_on_a_sample = (how, effort) == ("map", Effort.HEAVY) or any(map(label.count, ON_A_SAMPLE))
                seconds = time.monotonic() - start
                passes.append(Pass(stage, how, effort, len(calls), seconds, *sizes, not is_on_a_sample))
                inside += time.thread_time() - own
            return value

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(context, "SMALL_DATASET", 100)
        patch.setattr(
            context.Context, "effort_to_compute", lambda *_, **__: Effort.HEAVY
        )  # even on one shard
        patch.setattr(pages, "PAGE_FILES", 4096)
        # The share of a shard's frames that is weighed for labelling is that of the full size.
        patch.setattr(label_choice, "OVERSAMPLING", label_choice.OVERSAMPLING * MEASURED_FRAMES / FRAMES)
        if not report:
            patch.setattr("thermoseg.report.outputs.write_report", lambda *arguments: None)
        for owner, how in ((Pool, "map"), (Pool, "reduce"), (context.Context, "map_shards")):
            patch.setattr(owner, how, recorded(how, getattr(owner, how)))
        options = {
            "n_workers": 1,
            "threads_per_worker": 1,
            "dashboard_address": "127.0.0.1:0",
            "host": "127.0.0.1",
        }
        with LocalCluster(silence_logs=logging.CRITICAL, **options) as cluster, Client(cluster) as client:
            warm_up = write(out.with_suffix(".frames"), range(64), side=240, faces=1)
            thermoseg.run(warm_up, out.with_suffix(".warm"), methods=PUBLISHED, client=client)
            passes.clear()
            inside, start = 0.0, time.thread_time()
            results = thermoseg.run(folder, out, methods=PUBLISHED, client=client)
            return passes, len(results.view(None).shards), time.thread_time() - start - inside


def clients_own_time(scratch, size):
    """Seconds for each frame outside the passes, from two runs on tiny frames.

    Drawing the report takes the same at any size, and is left out here since its noise would drown the rest.
    """
    counts, seconds = (int(10_000 * max(size, 0.3)), int(200_000 * max(size, 0.3))), []
    for count in counts:
        folder = write(scratch / f"tiny-{count}", range(count))
        seconds.append(measured_run(folder, scratch / f"out-{count}", report=False)[2])
    assert seconds[1] > seconds[0], f"the machine is too noisy: {seconds}"
    return (seconds[1] - seconds[0]) / (counts[1] - counts[0])


@contextmanager
def waiting_workers(count):
    """A pool with a scheduler of its own, as in a local or a Slurm run."""
    from distributed import Client, LocalCluster

    from thermoseg.cluster.connection import QUIET
    from thermoseg.cluster.options import Cluster

    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set(QUIET),
        LocalCluster(n_workers=0, silence_logs=logging.CRITICAL, **options) as cluster,
        Client(cluster) as client,
    ):
        command = [sys.executable, "-m", __name__, cluster.scheduler_address, str(count // WORKER_PROCESSES)]
        processes = [subprocess.Popen(command) for _ in range(WORKER_PROCESSES)]
        try:
            client.wait_for_workers(count, 300)
            with Pool(Cluster(), None, client=client) as pool:
                pool.map("warming up", wait, [(0.5, 0, b"")] * 2 * count, Effort.LIGHT)
                yield pool
        finally:
            for process in processes:
                process.kill()
                process.wait()


def replay(pool, each, growth):
    """One pass at full size. Shards differ in size as they do when cut by hash."""
    count = round(each.calls * growth) if each.grows else each.calls
    weights = (
        np.sort(np.random.default_rng(0).uniform(0.1, 1.9, count))[::-1] if each.grows else np.ones(count)
    )
    if each.how != "map_shards":  # which alone starts with the largest
        np.random.default_rng(0).shuffle(weights)
    seconds = (each.seconds / each.calls * weights).tolist()
    calls = [(one, each.result_bytes, bytes(each.argument_bytes)) for one in seconds]
    if each.how == "map_shards":
        sizes = np.ceil(1000 * weights).astype(int).tolist()
        pool.map("", wait, calls, sizes=sizes)
    elif each.how == "reduce":
        calls = [(one, 20_000, payload) for one, _, payload in calls]
        pool.reduce("", [MapReduce(wait, calls, finalise=first, combine=first)])
    else:
        pool.map("", wait, calls, each.effort)
    return sum(seconds)


def simulate(scratch, size):
    frames, measured, workers = int(FRAMES * size), max(SAMPLED_FROM, int(MEASURED_FRAMES * size)), WORKERS
    folder = write(scratch / "real", range(measured), side=240, faces=1)
    passes, shards, fixed = measured_run(folder, scratch / "out")
    yield f"{frames:,} frames of 320x240", f"{round(shards * frames / measured):,} shards", ""
    own = fixed + clients_own_time(scratch, size) * frames
    yield "the client between passes", f"{own:.1f} s", ""
    # At full size, recognition's sample takes hardly any of a shard's frames: reading its tables remains.
    (tables,) = (each.seconds for each in passes if each.stage == "describe")
    passes = [
        each._replace(seconds=tables) if each.stage == "recognise" and each.grows else each for each in passes
    ]
    os.sync()  # or the disk would still be writing those runs' files
    work, elapsed = 0.0, defaultdict(float)
    with waiting_workers(workers) as pool:
        cpu = time.process_time()
        for each in passes:
            start = time.monotonic()
            work += replay(pool, each, frames / measured)
            elapsed[each.stage] += time.monotonic() - start
        cpu = time.process_time() - cpu
    total = sum(elapsed.values()) + own
    yield "a worker's time a frame", f"{work / frames * 1e3:.2f} ms", ""
    yield from ((stage, f"{seconds:.1f} s", "") for stage, seconds in elapsed.items())
    yield "client and scheduler, CPU a frame", f"1/{work / (cpu + own):,.0f} of a worker's", "1/1,000"
    yield f"{workers} workers", f"{total:.0f} s, {work / workers / total:.0%} of ideal", "80%"


async def serve(address, count):
    from distributed import Worker

    options = {"nthreads": 1, "memory_limit": 0, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    workers = [await Worker(address, silence_logs=logging.CRITICAL, **options) for _ in range(count)]
    await asyncio.gather(*(worker.finished() for worker in workers))


if __name__ == "__main__":
    from thermoseg.cluster.connection import QUIET

    # These workers share two processes, so the gauges that each keeps would crowd out its tasks.
    dask.config.set(QUIET | {"distributed.admin.system-monitor.interval": "60s"})
    asyncio.run(serve(sys.argv[1], int(sys.argv[2])))
