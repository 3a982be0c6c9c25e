import sys
from contextlib import suppress

import psutil
import pytest

from tests.faults.runs import Command, write_held_job, write_job
from tests.servers import wait_for

SCRIPT = """
import asyncio, sys, threading
import psutil, thermoseg

async def cell():
    return thermoseg.run(sys.argv[1], "second")

for results in (thermoseg.run(sys.argv[1], "first"), asyncio.run(cell())):
    print(results.summary["datasets"]["faces"]["methods"]["method2"]["computed"])
print(psutil.Process().children(), psutil.Process().net_connections())
# dask keeps one idle thread for the whole process.
print([each.name for each in threading.enumerate() if not each.name.startswith("Dask-Offload")])
"""
# A method runs in a child of its worker.
KILLS_ITS_WORKER = """
import os

def crash(frame):
    os.kill(os.getppid(), 9)
    os._exit(9)
"""


@pytest.mark.posix  # Wine does not tell which process owns a socket
def test_nothing_listens_beyond_loopback(tmp_path, dataset):
    with Command("segment", write_held_job(tmp_path, dataset, cluster={"workers": 2})) as command:
        command.reach(tmp_path / "begun")

        def addresses():
            """Of each process that listens at all: the method's own processes do not."""
            found = []
            for process in command.family():
                with suppress(psutil.NoSuchProcess):
                    sockets = process.net_connections()
                    found.append({each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN})
            return list(filter(None, found))

        wait_for(lambda: len(addresses()) >= 3, "both workers to listen")
        assert addresses() == [{"127.0.0.1"}] * 3
        (tmp_path / "go").touch()
        assert command.finish() == []


def test_a_script_needs_no_guard_and_a_notebook_no_care(tmp_path, dataset, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "script.py").write_text(SCRIPT)
    (scratch := tmp_path / "scratch").mkdir()
    job = write_job(tmp_path, dataset, select=["method2"])
    command = Command(job, program=[sys.executable, "-W", "error", "script.py"], TMPDIR=str(scratch))
    with command:
        assert command.communicate(timeout=240) == ("12\n12\n[] []\n['MainThread']\n", "")
    assert not list(scratch.iterdir())


def test_a_method_that_kills_its_worker_ends_the_run(tmp_path, dataset):
    (tmp_path / "crashing.py").write_text(KILLS_ITS_WORKER)
    methods = {"select": ["crash"], "methods": {"crash": {"function": "crashing:crash"}}}
    job = write_job(tmp_path, dataset, block_frames=64, **methods)
    assert "killed every worker that tried it" in Command("segment", job).failure()
