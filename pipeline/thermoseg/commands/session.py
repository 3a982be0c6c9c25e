"""What a command holds while it works: the store, its lock, and a cluster."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from thermoseg.cluster.options import Cluster
from thermoseg.cluster.pool import Pool
from thermoseg.errors import ThermosegError, UsageError
from thermoseg.job.files import PathArgument, load_job, with_moved_paths, with_settings
from thermoseg.job.options import Job
from thermoseg.results.runs import Results
from thermoseg.stages.context import Context
from thermoseg.store import lease
from thermoseg.store.groups import Store
from thermoseg.store.objects import is_remote
from thermoseg.store.out import claim, is_out, open_store, outs_of
from thermoseg.store.runs import read_removals

if TYPE_CHECKING:
    from distributed import Client

Check = Callable[[], Any]


def out_of(job: Job) -> Path:
    """The absolute path of a job's output folder. Raises if the job names none."""
    if job.out is None:
        raise UsageError("say where the results go: --out FOLDER, or `out` in the job file")
    return Path(job.out).resolve()


def store_at(target: PathArgument) -> Store:
    """The store of a job file or an OUT, or the store at a URL."""
    if os.fspath(target).lower().endswith(".toml"):
        job = load_job(target)
        return open_store(job.store or out_of(job))
    return open_store(target)


def cluster_at(target: PathArgument, workers: int | None, scheduler: str | None) -> Cluster:
    """The cluster for a command that only reads a store: that of a job file, or else a local one."""
    cluster = load_job(target).cluster if os.fspath(target).lower().endswith(".toml") else Cluster()
    return cluster.overridden(workers, scheduler)


def job_at(target: PathArgument | Mapping[str, Any]) -> tuple[Job, bool]:
    """The job that a job file, dataset or OUT stands for, and whether the target is an OUT.

    An OUT stands for the job of its latest run.
    """
    if isinstance(target, Mapping) or not is_out(Path(target).expanduser()):
        return load_job(target), False
    out = Path(target).expanduser().resolve()
    job = job_in(out, Results.find(open_store(out)))
    # The cluster of that run may be long gone.
    return with_settings(job, out=str(out), store=None, cluster=Cluster()), True


def job_in(out: Path, results: Results) -> Job:
    """The job that the run `results` recorded, with its paths adjusted if its OUT has moved to `out`.

    A copy of the OUT counts as a move.
    """
    job = results.job
    return job if out_of(job) in outs_of(results.store) else with_moved_paths(job, out)


def reach_store(store: Store) -> None:
    """Raise unless this process can see the store. Each worker runs this check before it gets a task."""
    if not ((is_remote(store.url) or Path(store.url).is_dir()) and store.is_created()):
        raise ThermosegError(f"cannot see the store {store.url}: put it on a shared disk, or on S3")


def pool_for(
    store: Store,
    cluster: Cluster,
    out: Path | None,
    checks: Sequence[Check] = (),
    client: "Client | None" = None,
) -> Pool:
    """A pool whose workers must each see the store, and pass the further `checks`."""
    return Pool(cluster, out, [partial(reach_store, store), *checks], client)


def _throttle_lock_check(check_lock: Callable[[], None]) -> Callable[[], None]:
    """Wrap `check_lock`, which raises if the store's lock is lost, so that it runs only now and then.

    The lock runs out after `LEASE_SECONDS` unless it is renewed, and is checked at most six times in that
    span. A client that is cut off from its store must stop its workers before the lock runs out. The workers
    may still reach the store, and would go on writing while another writer prunes the store.
    """
    checked_at = time.monotonic()

    def check_if_due() -> None:
        nonlocal checked_at
        if time.monotonic() - checked_at > lease.LEASE_SECONDS / 6:
            check_lock()
            checked_at = time.monotonic()

    return check_if_due


@contextmanager
def writing_session(
    job: Job, checks: Sequence[Check] = (), rehash: bool = False, client: "Client | None" = None
) -> Iterator[Context]:
    """Lock a job's store, and yield the `Context` with which the stages work on the store.

    Each remote worker must pass `checks` before its first task. With `rehash`, the stages read every file
    again, even one that seems unchanged. `client` is a dask client to use in place of the job's cluster.
    """
    out = out_of(job)
    with (
        claim(out, job.store, shared=job.permissions == "group") as (store, check_lock),
        pool_for(store, job.cluster, out, checks, client) as pool,
    ):
        pool.while_waiting = _throttle_lock_check(check_lock)
        yield Context(job, store, pool, read_removals(store), rehash, check_lock)
