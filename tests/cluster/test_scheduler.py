import re
import shutil
import signal
import socket
import zipfile
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import thermoseg
from tests.faults.runs import Command, finished_groups, outcome, succeed, write_held_job, write_job
from tests.servers import Dask, free_ports, with_tmpfs
from thermoseg.cluster.options import Cluster
from thermoseg.cluster.pool import Pool
from thermoseg.commands.session import pool_for
from thermoseg.errors import ThermosegError
from thermoseg.results.lazy import METHOD
from thermoseg.sources.filesystems.buckets import open_bucket
from thermoseg.store.groups import Store


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """The client's folder, which the workers cannot see."""
    return tmp_path_factory.mktemp("client")


@pytest.fixture(scope="module")
def source(minio, dataset):
    for file in filter(Path.is_file, dataset.rglob("*")):
        open_bucket("s3://faces").put(f"frames/{file.relative_to(dataset).as_posix()}", file)
    return "s3://faces/frames"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, client, minio):
    with Dask(tmp_path_factory.mktemp("dask")) as dask:
        for _ in range(2):
            dask.add_worker(with_tmpfs(client))
        yield dask.table


@pytest.fixture(scope="module")
def job(client, source, cluster):
    job = write_job(client / "main", source, store="s3://faces/main", cluster=cluster)
    succeed("evaluate", job)
    return job


def test_workers_that_share_no_folder_give_the_local_results(job, clean):
    assert outcome(job.parent / "out") == clean


def test_export_runs_on_the_workers_and_resumes(job, bucket):
    export = ["export", job, "--method", "method2", "--to"]
    assert "12 written" in succeed(*export, "s3://faces/png")
    names = [item["path"] for item in bucket.list("png").collect()]
    bucket.delete(names[:2])
    assert "2 written, 10 already there" in succeed(*export, "s3://faces/png")
    assert "12 written" in succeed(*export, "s3://faces/zip", "--format", "zip")
    assert "12 already there" in succeed(*export, "s3://faces/zip", "--format", "zip")
    files = [bytes(bucket.get(name).bytes()) for name in names]
    with zipfile.ZipFile(BytesIO(bucket.get("zip/masks-00001.zip").bytes())) as archive:
        assert [archive.read(name.removeprefix("png/")) for name in names] == files
    stored = thermoseg.open(job)["mask"].sel({METHOD: "method2"}).compute(scheduler="sync")
    assert np.array_equal([np.asarray(Image.open(BytesIO(file))) == 255 for file in files], stored)
    for _ in range(2):
        assert "12 written" in succeed(*export, "s3://faces/zarr", "--format", "zarr")
    assert "cannot see" in Command(*export, job.parent / "masks").failure()


def test_own_function_and_upkeep_on_s3(client, source, cluster, bucket):
    methods = {"select": ["warm"], "methods": {"warm": {"function": "mine:warm"}}}
    job = write_job(client / "own", source, store="s3://faces/own", cluster=cluster, **methods)
    for level in (100, 128):
        (job.parent / "mine.py").write_text(f"def warm(frame):\n    return frame > {level}\n")
        assert "computed 12 masks" in succeed("segment", job)

    def results():
        return [item["path"] for item in bucket.list("own/results").collect() if "/c" in item["path"][-9:]]

    before = len(results())
    succeed("prune", job, "--keep", 1, "--yes")
    assert len(results()) == before / 2
    succeed("forget", job, "--subject", "synthetic-02", "--yes")
    data = thermoseg.open(job).compute(scheduler="sync")
    assert data.sizes["frame"] == 8
    assert np.array_equal(data["mask"].sel({METHOD: "warm"}), data["thermogram"] > 128)
    bucket.put(damaged := results()[0], b"junk")
    check = Command("status", job, "--check")
    check.finish(1)
    assert re.findall(r"damaged: s3://faces/(\S+):", check.printed) == [damaged]


def test_what_workers_cannot_reach_is_named_before_any_work(client, source, cluster, dataset):
    job = write_job(client / "store", source, cluster=cluster)
    assert re.search("a worker on .*cannot see the store", Command("run", job).failure())
    local = shutil.copytree(dataset, client / "frames")
    job = write_job(client / "source", local, store="s3://faces/unused", cluster=cluster)
    assert re.search(f"a worker on .*{local}: cannot be read", Command("run", job).failure())
    assert not finished_groups("s3://faces/unused")


def test_a_scheduler_out_of_reach_is_one_line(tmp_path, dataset, cluster):
    def failure(table):
        return Command("run", write_job(tmp_path, dataset, cluster=table | {"timeout": 2})).failure()

    assert "nothing listens there" in failure({"address": f"tcp://127.0.0.1:{free_ports(1)[0]}"})
    assert "check tcp:// against tls://" in failure({"address": cluster["address"].replace("tls", "tcp")})
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "no scheduler answers" in failure({"address": f"tcp://127.0.0.1:{silent.getsockname()[1]}"})


def test_the_cause_does_not_depend_on_when_time_runs_out():
    address = f"tcp://127.0.0.1:{free_ports(1)[0]}"
    for seconds in np.geomspace(0.0001, 0.05, 30):
        with (
            Pool(Cluster(address=address, timeout=seconds), None) as pool,
            pytest.raises(ThermosegError, match="nothing listens there"),
        ):
            pool.start()


@pytest.mark.posix
def test_absent_or_different_workers_and_a_lost_scheduler(tmp_path, dataset):
    other = tmp_path / "other/thermoseg"
    shutil.copytree(Path(thermoseg.__file__).parent, other, ignore=shutil.ignore_patterns("__pycache__"))
    with Dask(tmp_path) as dask:
        job = write_held_job(tmp_path / "job", dataset, cluster=dask.table | {"timeout": 6})
        assert "has had no worker for 6 s" in Command("run", job).failure()
        for text, cause in {
            "__version__ = '0.0.1'": r"has thermoseg 0\.0\.1 .*, but this is thermoseg",
            "raise ImportError('not installed')": "has no working thermoseg",
        }.items():
            (other / "__init__.py").write_text(text)
            worker = dask.add_worker(PYTHONPATH=str(other.parent))
            assert re.search(cause, Command("run", job).failure())
            worker.kill()

        dask.add_worker()
        with Command("run", job) as frozen:
            frozen.reach(job.parent / "begun")
            dask.scheduler.send_signal(signal.SIGSTOP)
            assert "the scheduler was lost" in frozen.failure()
        dask.scheduler.send_signal(signal.SIGCONT)
        (job.parent / "begun").unlink()
        dask.add_worker()  # the other is still held
        with Command("run", write_held_job(job.parent, dataset, cluster=dask.table)) as killed:
            killed.reach(job.parent / "begun")
            dask.scheduler.kill()
            assert "the scheduler was lost" in killed.failure()


def test_a_worker_that_joins_late_is_checked_too(tmp_path, minio):
    (store := Store("s3://faces/late")).create()
    with Dask(tmp_path) as dask, pool_for(store, Cluster.parse(dask.table, ""), None) as pool:
        first = dask.add_worker()
        assert pool.map("adding", sum, [([1, 2],)])[0] == 3
        first.kill()
        dask.add_worker(AWS_SECRET_ACCESS_KEY="mistyped")
        with pytest.raises(thermoseg.ThermosegError, match=r"^a worker on .*cannot read s3://faces/late"):
            pool.map("adding", sum, [([1, 2],)])
