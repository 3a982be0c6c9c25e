"""The code that runs on a worker around every task: the checks, the handling of errors, and batches."""

import hashlib
import pickle
import socket
import traceback
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from time import perf_counter
from typing import Any

import thermoseg
from thermoseg.cluster.threads import on_one_thread
from thermoseg.errors import ThermosegError

Arguments = tuple[Any, ...]  # of one call of a function
FAN_IN = 16  # the most values that a map and reduce combines at once
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
# The buffers of frames and blocks are then reused, where glibc would fault them in afresh each time.
WORKER_ENVIRONMENT = ONE_THREAD | {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    "MALLOC_ARENA_MAX": "1",  # a thread's own arena gives memory back whatever the threshold
}
_progress_topic: ContextVar[str] = ContextVar("progress_topic")


@cache
def describe_build() -> str:
    """Return thermoseg's version with a hash of its source, since two checkouts can share a version."""
    sources = sorted(Path(thermoseg.__file__).parent.rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return f"{thermoseg.__version__} (source {digest[:8]})"


@dataclass
class Failed:
    """What a task returns in place of raising, since dask would log the error, which may name a person."""

    error: Exception


def run_task(call: bytes, checks: bytes, earlier_values: Sequence[Any] = ()) -> Any:
    """Run the pickled `checks`, and then the pickled `call`, which is a function with its arguments.

    Returns the call's value, or `Failed` if anything raises. The checks test this worker, such as whether it
    sees the store. If the task depends on earlier tasks, the function gets `earlier_values` as its first
    argument. If one of those is `Failed`, it is returned, and nothing is run.
    """
    if failures := [value for value in earlier_values if isinstance(value, Failed)]:
        return failures[0]
    try:
        _run_checks(checks)
        function, arguments = pickle.loads(call)
        if earlier_values:
            arguments = list(earlier_values), *arguments
        with on_one_thread:
            return function(*arguments)
    except Exception as error:
        error.add_note(f"On the worker:\n{traceback.format_exc()}")
        return Failed(error)


@lru_cache(16)
def _run_checks(checks: bytes) -> None:
    """Run a command's checks before this worker's first task, so that a late worker is checked too."""
    _, functions = pickle.loads(checks)
    try:
        for check in functions:
            check()
    except ThermosegError as error:
        raise ThermosegError(f"a worker on {socket.gethostname()}: {error}") from None


def task_runner_for_build(expected: str) -> Callable[..., Any]:
    """Return a `run_task` that refuses to run on a worker whose `describe_build()` is not `expected`.

    The function is pickled with its code, so a scheduler needs no thermoseg, and a worker that has no
    thermoseg can say so.
    """

    def run_task_if_same_build(*arguments: Any) -> Any:
        try:
            from thermoseg.cluster.tasks import describe_build, run_task
        except ImportError as error:
            found = f"no working thermoseg ({error})"
        else:
            if describe_build() == expected:
                return run_task(*arguments)
            found = f"thermoseg {describe_build()}"
        raise ImportError(f"a worker on {socket.gethostname()} has {found}, but this is thermoseg {expected}")

    return run_task_if_same_build


def run_batch(function: Callable[..., Any], calls: Sequence[Arguments]) -> bytes:
    """Make the calls, and return the list of their values with the seconds that all the calls took.

    The pair is pickled, or dask would walk through every row of the values to estimate their size.
    """
    start = perf_counter()
    values = [function(*arguments) for arguments in calls]
    return pickle.dumps((values, perf_counter() - start))


def run_and_combine_batch(
    function: Callable[..., Any], combine: Callable[[list[Any]], Any], calls: Sequence[Arguments]
) -> Any:
    """Make the calls and combine their values into one, holding at most `FAN_IN` values at a time."""
    values: list[Any] = []
    for arguments in calls:
        if len(values) == FAN_IN:
            values = [combine(values)]
        values.append(function(*arguments))
    return values[0] if len(values) == 1 else combine(values)


def run_final_call(values: list[Any], topic: str, finalise: Callable[..., Any], *arguments: Any) -> Any:
    """Return `finalise(values, *arguments)`, which is the last step of a map and reduce.

    What that step tells `progress_reporter` reaches the client as dask events of `topic`.
    """
    _progress_topic.set(topic)
    return finalise(values, *arguments)


def progress_reporter() -> Callable[[int, int], None]:
    """Return a function `report(done, total)`, by which a long task moves the client's progress bar.

    Only the last step of a map and reduce can report so, and only on a worker. If the client makes the call
    itself, the function does nothing.
    """
    if (topic := _progress_topic.get(None)) is None:  # the client makes the call itself
        return lambda done, total: None
    from distributed import get_worker

    worker, last_percent = get_worker(), 0

    def report(done: int, total: int) -> None:
        nonlocal last_percent
        if (percent := 100 * done // total) != last_percent:
            worker.log_event(topic, percent - last_percent)
            last_percent = percent

    return report
