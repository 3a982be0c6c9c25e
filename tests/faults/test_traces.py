"""What `status` and `history` say of runs that were stopped."""

import signal

import pytest

from tests.faults.runs import Command, succeed, write_held_job
from thermoseg.store.out import claim


def status(job, code):
    command = Command("status", job)
    assert command.finish(code) == []
    return command.printed.splitlines()[-1]


@pytest.mark.parametrize("place", ["disk", "s3"])
def test_a_stopped_run_shows_until_one_finishes(tmp_path, dataset, place, request):
    stops = {signal.SIGKILL: "killed"}
    if place == "s3":
        request.getfixturevalue("minio")
        job = write_held_job(tmp_path, dataset, store="s3://faces/traces")
    else:
        job = write_held_job(tmp_path, dataset)
        stops = {signal.SIGINT: "interrupted: Ctrl-C", signal.SIGTERM: "interrupted: SIGTERM"} | stops
    for stop, outcome in stops.items():
        (tmp_path / "begun").unlink(missing_ok=True)
        with Command("segment", job) as command:
            command.reach(tmp_path / "begun")
            if stop == signal.SIGKILL:
                assert "under way" in status(job, 0)
            command.send_signal(stop)
            command.finish(None)
        if stop == signal.SIGKILL:
            assert status(job, 1).endswith(outcome)
    (tmp_path / "go").touch()
    succeed("segment", job)
    assert status(job, 0).startswith("Health: ok")
    rows = succeed("history", job).splitlines()[-1 - len(stops) :]
    assert all(outcome in row for row, outcome in zip(rows, [*stops.values(), "ok"], strict=True))


def test_a_job_file_that_has_gone_bad_shows(tmp_path):
    with claim(tmp_path / "out", None, shared=False):
        (job := tmp_path / "job.toml").write_text("[datasets")
    Command("run", job, "--out", tmp_path / "out").failure(2)
    assert "job.toml" in status(tmp_path / "out", 1)
