"""Run tasks on a cluster that starts with the first of them."""

import asyncio
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, Protocol, TypeVar
from uuid import uuid4

import cloudpickle

from thermoseg.cluster.options import Cluster
from thermoseg.cluster.tasks import Failed, build, each, perform, performer
from thermoseg.errors import ThermosegError
from thermoseg.progress import progress

if TYPE_CHECKING:
    from thermoseg.cluster.connection import Connection

T = TypeVar("T")
Arguments = tuple[Any, ...]
TASKS_PER_WORKER = 3  # in flight: enough to hide the round trip, and few enough to keep the client quick
MOST_IN_A_BUNDLE = 8  # calls in one task
SHARES = 6  # a bundle is at most this fraction of a worker's part of what is left
FAN_IN = 8


class Workers(Protocol):
    connection: "Connection"
    capacity: int

    def expect(self, tasks: int) -> None:
        """Work has begun or moved on, and this many tasks are left."""

    def tend(self) -> None:
        """Replace lost workers, or raise if waiting is of no use."""


class Pool(ExitStack):
    """`checks` must pass on every remote worker before it does any task."""

    def __init__(self, options: Cluster, out: Path | None, checks: Sequence[Callable[[], Any]] = ()) -> None:
        super().__init__()
        self.options, self.out, self.tasks = options, out, 0
        remote = options.place != "local"
        self._perform: Callable[..., Any] = performer(build()) if remote else perform
        self._checks: bytes = cloudpickle.dumps((uuid4(), list(checks) if remote else []))
        self._workers: Workers | None = None

    def map(
        self, label: str, function: Callable[..., T], calls: Iterable[Arguments], count: int | None = None
    ) -> Iterator[T]:
        """The values of `function(*arguments)`, as they come. With `count`, `calls` is consumed lazily."""
        if count is None:
            calls = list(calls)
            count = len(calls)
        if not count:
            return
        workers, waiting = self.start(), iter(calls)
        sent = done = in_flight = 0
        finished: SimpleQueue[Future[Any]] = SimpleQueue()
        with progress(label, count) as advance:
            while done < count:
                workers.expect(count - done)
                while sent < count and in_flight < TASKS_PER_WORKER * workers.capacity:
                    # Bundles spare the scheduler, and shrink towards the end so that no worker is left idle.
                    size = min(MOST_IN_A_BUNDLE, 1 + (count - sent) // (SHARES * workers.capacity))
                    task = self._task(each, (function, list(islice(waiting, size))), function.__name__)
                    workers.connection.start(task).add_done_callback(finished.put)
                    sent, in_flight = sent + size, in_flight + 1
                values = pickle.loads(_next_value(workers, finished))
                done, in_flight = done + len(values), in_flight - 1
                yield from values
                advance(done, count)

    def call(self, label: str, function: Callable[..., T], *arguments: Any) -> T:
        (value,) = self.map(label, function, [arguments])
        return value

    def reduce(
        self,
        label: str,
        chunk: Callable[..., T],
        calls: Sequence[Arguments],
        combine: Callable[[list[T]], T],
        finalise: Callable[..., Any],
        *arguments: Any,
    ) -> Any:
        """`finalise(parts, topic, *arguments)`, with the parts staying on the workers.

        `finalise` may tell its progress to `tasks.reporter(topic)`.
        """
        workers, topic = self.start(), uuid4().hex
        workers.expect(len(calls))
        parts = [self._task(chunk, call)() for call in calls]
        while len(parts) > FAN_IN:
            parts = [self._task(combine, ())(*parts[n : n + FAN_IN]) for n in range(0, len(parts), FAN_IN)]
        with progress(label, 1) as advance:
            workers.connection.client.subscribe_topic(topic, lambda event: advance(*event[1]))
            last = self._task(finalise, (topic, *arguments))(*parts)
            del parts  # dask keeps a value for as long as its future is held
            value = _value(workers, lambda: last)
            advance(1, 1)
        return value

    def start(self) -> Workers:
        """Connect and run the checks, unless that is done."""
        if self._workers is None:
            self._workers = workers = self._connect()
            self.callback(setattr, self, "_workers", None)
            if self.options.place != "local":
                self._examine(workers)
        return self._workers

    def _task(self, function: Callable[..., Any], arguments: Arguments, name: str = "") -> Callable[..., Any]:
        """A function that submits the call, as bytes that dask neither looks into nor prints."""
        self.tasks += 1
        client, call = self.start().connection.client, cloudpickle.dumps((function, arguments))
        key = f"{name or function.__name__}-{uuid4().hex}"
        return lambda *parts: client.submit(self._perform, call, self._checks, *parts, key=key)

    def _connect(self) -> Workers:
        if self.options.place == "local":
            from thermoseg.cluster.local import LocalWorkers

            return LocalWorkers(self, self.options)
        if self.options.place == "slurm":
            from thermoseg.cluster.slurm import SlurmWorkers

            return SlurmWorkers(self, self.options, self.out)
        from thermoseg.cluster.remote import SchedulerWorkers

        return SchedulerWorkers(self, self.options)

    def _examine(self, workers: Workers) -> None:
        """Give every worker a task that does nothing, so that a fault shows before any work starts."""
        client, attempt = workers.connection.client, self._perform
        nothing = cloudpickle.dumps((tuple, ())), self._checks

        async def off_the_event_loop() -> Any:
            return await asyncio.to_thread(attempt, *nothing)

        async def on_every_worker() -> Any:
            while not (answers := await client.run(off_the_event_loop, on_error="return")):
                await asyncio.sleep(0.1)
            for answer in answers.values():  # one that has just left is no fault
                if isinstance(answer, ImportError):
                    raise answer
            return next((answer for answer in answers.values() if isinstance(answer, Failed)), None)

        _value(workers, on_every_worker)


def _value(workers: Workers, function: Callable[[], Any]) -> Any:
    finished: SimpleQueue[Future[Any]] = SimpleQueue()
    workers.connection.start(function).add_done_callback(finished.put)
    return _next_value(workers, finished)


def _next_value(workers: Workers, finished: SimpleQueue[Future[Any]]) -> Any:
    from distributed import KilledWorker

    future = None
    while future is None:
        workers.tend()
        with suppress(Empty):
            future = finished.get(timeout=0.2)
    try:
        value = future.result()
    except KilledWorker as error:
        raise ThermosegError(
            f"a task ({str(error.task).rpartition('-')[0]}) killed every worker that tried it: "
            "it crashed, or ran out of memory"
        ) from None
    except ImportError as error:  # from `performer`; a task's own errors come as values
        raise ThermosegError(str(error)) from None
    except (CancelledError, OSError):
        raise ThermosegError("the scheduler was lost; run again to carry on") from None
    if isinstance(value, Failed):
        raise value.error
    return value
