import re
import shutil
import time

import pytest

import thermoseg
from tests.faults.runs import KILLED, Command, outcome, recover, write_held_job
from thermoseg.commands import pipeline
from thermoseg.errors import ThermosegError
from thermoseg.store import lease, lock
from thermoseg.store.objects import Objects


@pytest.mark.parametrize("place", ["disk", "s3"])
def test_a_busy_store_names_its_holder_and_a_dead_one_holds_nothing(
    tmp_path, dataset, held_clean, place, request
):
    url = tmp_path / "out/store.zarr"
    if place == "s3":
        request.getfixturevalue("minio")
        url = "s3://faces/busy"
    job = write_held_job(tmp_path, dataset, store=url)
    with Command("evaluate", job) as first:
        first.reach(tmp_path / "begun")
        assert f"locked by another writer: process {first.pid} on" in Command("evaluate", job).failure()
        first.kill()
        first.finish(KILLED)
    (tmp_path / "go").touch()
    assert recover(job, url, held_clean) >= 9


def test_a_brief_outage_is_waited_out(tmp_path, dataset, held_clean, minio):
    with Command("evaluate", write_held_job(tmp_path, dataset, store="s3://faces/brief")) as command:
        command.reach(tmp_path / "begun")
        minio.close()
        (tmp_path / "go").touch()
        time.sleep(3)
        minio.start()
        assert command.finish() == []
    assert outcome(tmp_path / "out") == held_clean


def test_a_long_outage_is_one_line(tmp_path, dataset, held_clean, minio):
    job = write_held_job(tmp_path, dataset, store="s3://faces/long")
    with Command("evaluate", job, THERMOSEG_S3_PATIENCE="1") as command:
        command.reach(tmp_path / "begun")
        minio.close()
        try:
            (tmp_path / "go").touch()
            assert "cannot write to s3://faces/long" in command.failure()
        finally:
            minio.start()
    assert recover(job, "s3://faces/long", held_clean) >= 9


def test_a_lease_is_renewed_and_then_released(minio, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 4)
    objects = Objects("s3://faces/renewed")
    objects.put(lease.LOCK, b"process 1 on a disk, from which this store was copied")
    with lock.writing(objects):
        time.sleep(4.5)
        with pytest.raises(ThermosegError, match="locked by another writer"), lock.writing(objects):
            pass
    with lock.writing(objects) as check:
        check()


def test_a_lost_lease_is_noticed_and_left_to_its_new_holder(minio, monkeypatch):
    objects = Objects("s3://faces/lost")
    with lock.writing(objects) as check:
        later = time.time() + lease.LEASE_SECONDS + 1
        monkeypatch.setattr(lease.time, "time", lambda: later)
        second = lock.writing(objects)
        check_second = second.__enter__()
        with pytest.raises(ThermosegError, match="ran out, and was taken by process"):
            check()
    with pytest.raises(ThermosegError, match="locked by another writer"), lock.writing(objects):
        pass
    check_second()
    second.__exit__(None, None, None)


def test_a_source_that_goes_after_it_was_listed_fails_the_run(tmp_path, dataset, monkeypatch):
    source, list_datasets = shutil.copytree(dataset, tmp_path / "share"), pipeline.list_datasets

    def list_and_unmount(*arguments):
        listings = list_datasets(*arguments)
        shutil.rmtree(source)
        return listings

    monkeypatch.setattr(pipeline, "list_datasets", list_and_unmount)
    with pytest.raises(ThermosegError, match=f"^{re.escape(str(source))}: cannot be read"):
        thermoseg.run(source, tmp_path / "out", workers=1)
