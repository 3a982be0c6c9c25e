import re
import sys

import pytest

from tests.faults.runs import Command, outcome, succeed, write_job
from tests.servers import output_of, wait_for
from thermoseg.cluster import slurm as slurm_module
from thermoseg.cluster.options import Cluster
from thermoseg.cluster.pool import Pool

pytestmark = pytest.mark.usefixtures("slurm")


def jobs():
    return output_of("squeue", "--noheader", "--format=%i").split()


def assert_nothing_is_left(out):
    wait_for(lambda: not jobs(), "the queue to empty", 40)
    assert not list(out.glob(".slurm*"))


def test_slurm_gives_the_local_figures_and_passes_settings_on(tmp_path, dataset, clean):
    seen, folder = tmp_path / "seen", tmp_path / "my 100% results"
    prologue = [f'{{ scontrol show job "$SLURM_JOB_ID"; grep dask_worker "$0"; }} > {seen}']
    settings = {
        "account": "optics",
        "queue": "long",
        "walltime": "02:00:00",
        "cores": 2,
        "prologue": prologue,
    }
    settings |= {"interface": "lo", "directives": ["--comment=faces"]}
    succeed("evaluate", write_job(folder, dataset, cluster={"workers": 2, "slurm": settings}))
    assert outcome(folder / "out") == clean
    text = seen.read_text()
    for setting in (
        "Account=optics",
        "Partition=long",
        "TimeLimit=02:00:00",
        "Comment=faces",
        "--interface lo",
    ):
        assert setting in text
    assert "tls://127.0.0.1:" in text
    assert 3600 < sum(map(int, re.findall(r"--lifetime\S*=(\d+)s", text))) < 7200
    assert_nothing_is_left(folder / "out")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"queue": "none"}, "cannot start on Slurm: .*[Ii]nvalid partition"),
        ({"walltime": "02:00:00"}, "will never start .*Partition"),
        ({"python": "/no/python"}, "no worker reached .*/no/python: No such file"),
        ({"prologue": ["echo mounting", "sleep 600"]}, "no worker reached .*Its log ends: mounting"),
    ],
)
def test_jobs_that_cannot_work_are_explained(tmp_path, dataset, settings, cause):
    cluster = {"timeout": 4, "slurm": settings | {"interface": "lo"}}
    assert re.search(cause, Command("ingest", write_job(tmp_path, dataset, cluster=cluster)).failure())
    assert_nothing_is_left(tmp_path / "out")


def test_jobs_follow_the_backlog_and_ended_ones_are_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(slurm_module, "IDLE_SECONDS", 1)

    def meet(folder, count):
        import os
        import time

        (folder / os.environ["SLURM_JOB_ID"]).touch()
        while len(list(folder.glob("[0-9]*"))) < count:
            time.sleep(0.05)
        return os.environ["SLURM_JOB_ID"]

    def outlast_the_other():
        import subprocess
        import time

        while len(subprocess.check_output(["squeue", "--noheader"]).splitlines()) > 1:
            time.sleep(0.2)

    options = Cluster.parse({"workers": 2, "slurm": {"interface": "lo", "python": sys.executable}}, "")
    with Pool(options, tmp_path) as pool:
        first = set(pool.map("meeting", meet, [(tmp_path, 2)] * 6))
        assert len(first) == 2
        pool.call("idling", outlast_the_other)
        output_of("scancel", *jobs())
        wait_for(lambda: not jobs(), "the job to end")
        assert pool.call("going on", meet, tmp_path, 0) not in first
    assert_nothing_is_left(tmp_path)
