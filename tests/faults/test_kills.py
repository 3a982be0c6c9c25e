import os
import random
import signal
import sys

import pytest

from tests.faults.runs import Command, Kills, recover, write_held_job, write_job
from tests.servers import with_tmpfs


def test_kill_9_at_random_moments(tmp_path):
    kills, chance = Kills(tmp_path), random.Random(1)
    kept = [kills.trial(victim, chance.uniform(0.4, 0.8)) for victim in ("client", "worker", "client")]
    assert kept != [None] * 3


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_a_signal_does_not_wait_for_tasks(tmp_path, dataset, held_clean, number, status):
    job, scratch = write_held_job(tmp_path, dataset), tmp_path / "scratch"
    scratch.mkdir()
    with Command("evaluate", job, TMPDIR=str(scratch)) as command:
        command.reach(tmp_path / "begun")
        os.killpg(command.pid, number)
        assert not any(command.finish(status))
    assert not list(scratch.iterdir())
    (tmp_path / "go").touch()
    assert recover(job, tmp_path / "out/store.zarr", held_clean) >= 9


def test_a_full_disk_is_one_line(tmp_path, dataset, clean):
    job, out = write_job(tmp_path, dataset), tmp_path / "out"
    out.mkdir()
    # The small disk ends with the command, so what it holds is copied off it.
    script = f'"$@"; status=$?; cp -a {out} {tmp_path}/saved; exit $status'
    program = [*with_tmpfs(out, "400k"), "sh", "-c", script, "sh", sys.executable, "-m", "thermoseg"]
    assert "No space left on device" in Command("evaluate", job, program=program).failure()
    (tmp_path / "saved").replace(out)
    assert recover(job, out / "store.zarr", clean) > 0
