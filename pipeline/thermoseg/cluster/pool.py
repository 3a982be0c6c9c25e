"""Run tasks on a cluster that starts with the first of them."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, Protocol, TypeVar
from uuid import uuid4

from thermoseg.cluster.options import Cluster
from thermoseg.cluster.tasks import Failed, Task, build, perform
from thermoseg.errors import ThermosegError
from thermoseg.progress import progress

if TYPE_CHECKING:
    from distributed import Client, Future

T = TypeVar("T")
Arguments = tuple[Any, ...]
TASKS_PER_WORKER = 3  # in flight: enough to hide the round trip, and few enough to keep the client quick
FAN_IN = 8


class Workers(Protocol):
    client: "Client"
    capacity: int

    def expect(self, tasks: int) -> None: ...
    def tend(self) -> None: ...


class Pool(ExitStack):
    """`checks` must pass on every remote worker before any task is sent."""

    def __init__(self, options: Cluster, out: Path | None, checks: Sequence[Callable[[], Any]] = ()) -> None:
        super().__init__()
        self.options, self.out, self.checks = options, out, list(checks)
        self.build = None if options.place == "local" else build()
        self.tasks = 0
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
        workers, waiting = self._start(count), iter(calls)
        finished: SimpleQueue[Future[Any]] = SimpleQueue()
        in_flight: set[Future[Any]] = set()  # dask cancels a future that nobody holds
        with progress(label, count) as advance:
            for done in range(1, count + 1):
                room = max(0, TASKS_PER_WORKER * workers.capacity - len(in_flight))
                for arguments in islice(waiting, room):
                    in_flight.add(future := self._submit(function, arguments))
                    future.add_done_callback(finished.put)
                in_flight.remove(future := self._next(finished))
                yield _value(future)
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
        client, topic = self._start(len(calls)).client, uuid4().hex
        parts = [self._submit(chunk, call) for call in calls]
        while len(parts) > FAN_IN:
            parts = [self._submit(combine, (), *parts[n : n + FAN_IN]) for n in range(0, len(parts), FAN_IN)]
        finished: SimpleQueue[Future[Any]] = SimpleQueue()
        with progress(label, 1) as advance:
            client.subscribe_topic(topic, lambda event: advance(*event[1]))
            future = self._submit(finalise, (topic, *arguments), *parts)
            future.add_done_callback(finished.put)
            value = _value(self._next(finished))
            advance(1, 1)
        return value

    def start(self) -> None:
        """Connect and run the checks now, rather than with the first task."""
        self._start(1)

    def _submit(self, function: Callable[..., Any], arguments: Arguments, *parts: Any) -> "Future[Any]":
        self.tasks += 1
        key = f"{function.__name__.strip('_')}-{uuid4().hex}"
        return self._start(1).client.submit(perform, Task(function, arguments, self.build), *parts, key=key)

    def _next(self, finished: "SimpleQueue[Future[Any]]") -> "Future[Any]":
        while True:
            self._start(1).tend()
            try:
                return finished.get(timeout=0.5)
            except Empty:
                continue

    def _start(self, tasks: int) -> Workers:
        if self._workers is None:
            self._workers = self._connect()
        self._workers.expect(tasks)
        return self._workers

    def _connect(self) -> Workers:
        if self.options.place == "local":
            from thermoseg.cluster.local import LocalWorkers

            return LocalWorkers(self, self.options.workers)
        from thermoseg.cluster.remote import SchedulerWorkers, SlurmWorkers

        slurm = self.options.place == "slurm"
        workers = (
            SlurmWorkers(self, self.options, self.out) if slurm else SchedulerWorkers(self, self.options)
        )
        while not workers.client.nthreads():
            workers.tend()
            time.sleep(0.2)
        _examine(workers.client, self.checks)
        return workers


def _examine(client: "Client", checks: Sequence[Callable[[], Any]]) -> None:
    def installed() -> str:  # nested, so that it travels whole to a worker without thermoseg
        try:
            from thermoseg.cluster.tasks import build
        except ImportError as error:
            return f"no working thermoseg ({error})"
        return f"thermoseg {build()}"

    for address, found in client.run(installed).items():
        if found != installed():
            raise ThermosegError(f"the worker {address} has {found}, but this is {installed()}")
    for check in checks:
        for address, value in client.run(_off_the_event_loop, Task(check, (), None)).items():
            if isinstance(value, Failed):
                raise ThermosegError(f"the worker {address}: {value.error}")


async def _off_the_event_loop(task: Task) -> Any:
    from asyncio import to_thread

    return await to_thread(task)


def _value(future: "Future[Any]") -> Any:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    try:
        value = future.result()
    except KilledWorker as error:
        raise ThermosegError(
            f"a task ({str(error.task).rpartition('-')[0]}) killed every worker that tried it: "
            "it crashed, or ran out of memory"
        ) from None
    except (CancelledError, OSError) as error:
        raise ThermosegError(f"the scheduler was lost ({error}); run again to carry on") from None
    if isinstance(value, Failed):
        raise value.error
    return value
