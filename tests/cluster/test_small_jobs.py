"""The client does a small job by itself, with the results and the manners of a run on workers."""

import sys

import numpy as np
import pytest

from tests.faults.runs import Command, outcome, recover, write_job
from thermoseg.cluster.options import Cluster
from thermoseg.cluster.pool import SMALL_JOB, Pool
from thermoseg.commands.pipeline import execute
from thermoseg.job.files import load_job

WITHOUT_DASK = """
import sys, thermoseg
thermoseg.run(sys.argv[1])
print([name for name in ("dask", "distributed", "scipy.linalg") if name in sys.modules])
"""
# Ctrl-C comes while the client segments.
INTERRUPTED = """
import signal
from thermoseg.cli import main
from thermoseg.stages.segment import stage
stage.write_scores = lambda *_: signal.raise_signal(signal.SIGINT)
main()
"""


class StartedWorkers(Exception):
    pass


@pytest.fixture
def starts_workers(monkeypatch):
    def refuse(pool):
        raise StartedWorkers

    def starts(job):
        try:
            execute(load_job(job), "segment")
        except StartedWorkers:
            return True
        return False

    monkeypatch.setattr(Pool, "start", refuse)
    return starts


def test_a_small_job_gives_the_workers_results_without_importing_dask(tmp_path, dataset, clean):
    """Nor SciPy's linear algebra, which numba imports to compile: the run `clean` has done that."""
    job = write_job(tmp_path, dataset, cluster={"workers": 2})
    with Command(job, program=[sys.executable, "-c", WITHOUT_DASK]) as command:
        assert command.communicate(timeout=240) == ("[]\n", "")
    masks, per_frame, figures = outcome(tmp_path / "out")
    assert (masks, per_frame) == clean[:2]
    assert figures["faces"]["recognition"] == clean[2]["faces"]["recognition"]


def test_ctrl_c_ends_a_small_job_whose_work_is_kept(tmp_path, dataset, clean):
    job = write_job(tmp_path, dataset, cluster={})
    assert not any(Command("evaluate", job, program=[sys.executable, "-c", INTERRUPTED]).finish(130))
    assert recover(job, tmp_path / "out/store.zarr", clean) > 0


@pytest.mark.parametrize("frames", [SMALL_JOB, SMALL_JOB + 1])
def test_the_frames_decide_even_if_their_file_is_small(tmp_path, starts_workers, frames):
    (folder := tmp_path / "faces").mkdir()
    np.save(folder / "stack.npy", np.random.default_rng(0).integers(0, 255, (frames, 24, 32), np.uint8))
    assert starts_workers(write_job(tmp_path, folder, cluster={}, select=["cho"])) == (frames > SMALL_JOB)


@pytest.mark.parametrize(
    "keys",
    [
        {"cluster": {"kind": "local"}},
        {"verification": {"repeats": 1}},
        {"select": ["mine"], "methods": {"mine": {"function": "numpy:isfinite"}}},
    ],
)
def test_some_jobs_start_workers_for_any_frames(tmp_path, dataset, starts_workers, keys):
    assert starts_workers(write_job(tmp_path, dataset, **{"cluster": {}} | keys))


def test_a_named_scheduler_gets_even_a_small_job(scheduler):
    from distributed import get_worker

    with Pool(Cluster(address=scheduler), None) as pool:
        pool.job_frames = 1
        assert pool.map("asking", lambda: get_worker().address, [()])[0].startswith("tcp://127.0.0.1")
