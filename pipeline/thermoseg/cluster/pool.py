"""Send work to a dask cluster, by a map or by a map and reduce. The first task starts the cluster.

A small job starts none: the client makes the same calls itself.
"""

import asyncio
import math
import operator
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from enum import Enum, auto
from functools import partial
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias, TypeVar
from uuid import uuid4

import cloudpickle

from thermoseg.cluster.batches import TASKS_PER_WORKER, BatchPlanner, even_batch_length
from thermoseg.cluster.options import Cluster
from thermoseg.cluster.tasks import (
    FAN_IN,
    Arguments,
    Failed,
    describe_build,
    run_and_combine_batch,
    run_batch,
    run_final_call,
    run_task,
    task_runner_for_build,
)
from thermoseg.cluster.threads import on_one_thread
from thermoseg.errors import ThermosegError
from thermoseg.progress import progress

if TYPE_CHECKING:
    import distributed
    from distributed import Client

    from thermoseg.cluster.connection import Connection

__all__ = ["Arguments", "Effort", "MapReduce", "Pool"]

T = TypeVar("T")

DaskTask: TypeAlias = "distributed.Future[Any]"
SMALL_JOB = 128  # frames; one core is done with so many about as soon as workers that first have to start


class Effort(Enum):
    """How much work some calls are, which decides where and how the pool makes the calls."""

    TINY = auto()  # less than starting a cluster, so the client makes the calls itself
    LIGHT = auto()  # each call reads only names or tables, so every task gets many calls
    HEAVY = auto()  # the calls compute something, and only such tasks count in `Pool.tasks`


class MapReduce(NamedTuple):
    """Calls whose values stay on the workers, and the final calls that use those values.

    The workers run `function(*arguments)` for each of `calls`, and then `finalise(values, *arguments)` for
    each of `final_calls`. A long `finalise` may tell its progress to `tasks.progress_reporter()`.
    """

    function: Callable[..., Any]
    calls: Sequence[Arguments]
    finalise: Callable[..., Any]
    final_calls: Sequence[Arguments] = ((),)
    # Merges neighbouring values into one, so that `finalise` gets only a few.
    # Without `combine`, each call is a task of its own, and `finalise` gets every value.
    combine: Callable[[list[Any]], Any] | None = None


class Workers(Protocol):
    """What the pool needs from each kind of cluster."""

    connection: "Connection"
    capacity: int  # the most tasks that can run at once

    def expect(self, tasks: int) -> None:
        """Note that work has begun or moved on, and start workers for the number of tasks that are left."""

    def tend(self) -> None:
        """Replace lost workers, or raise an error if waiting for workers is of no use."""


class Pool(ExitStack):
    """The workers of one command. Closing the pool stops whatever the pool has started."""

    def __init__(
        self,
        options: Cluster,
        out: Path | None,
        checks: Sequence[Callable[[], Any]] = (),
        client: "Client | None" = None,
    ) -> None:
        """Prepare a pool on the cluster that `options` describe, or on a user's own `client`.

        No worker starts yet. Every remote worker must pass `checks` before its first task. Slurm's logs go
        under `out`.
        """
        super().__init__()
        self.options, self.out, self.client = options, out, client
        self.tasks = 0  # the number of tasks that computed something
        self.job_frames = math.inf  # a command sets this once it knows how many frames it works on
        self.while_waiting: Callable[[], None] = lambda: None  # called often; may raise to end the work
        is_remote = options.place != "local" or client is not None
        runner = task_runner_for_build(describe_build()) if is_remote else run_task
        self._task_runner: bytes = cloudpickle.dumps(runner)
        # The random part makes a worker that outlives this command run the next command's checks anew.
        self._checks: bytes = cloudpickle.dumps((uuid4(), list(checks) if is_remote else []))
        self._workers: Workers | None = None
        self._stage = "thermoseg"

    @property
    def capacity(self) -> int:
        """The most tasks that can run at once. Asking starts the cluster, unless the job is small."""
        return 1 if self._is_small_job else self.start().capacity

    @property
    def _is_small_job(self) -> bool:
        """Whether the job is so small that the client does all the work itself.

        Never if the user has named a cluster, or if one is running already.
        """
        is_named = self.options.kind is not None or self.options.place != "local" or self.client is not None
        return self.job_frames <= SMALL_JOB and not is_named and self._workers is None

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Name the tasks that start inside the `with` block. dask's dashboard groups tasks by that name."""
        outer, self._stage = self._stage, name
        try:
            yield
        finally:
            self._stage = outer

    def map(
        self,
        label: str,
        function: Callable[..., T],
        calls: Iterable[Arguments],
        effort: Effort = Effort.HEAVY,
        sizes: Sequence[int] | None = None,
    ) -> list[T]:
        """Return `function(*arguments)` for each of `calls`, in order, under a progress bar called `label`.

        `sizes` say how long the calls take, compared with each other. With `sizes`, `calls` may be a
        generator, which is advanced only as tasks are sent.
        """
        if effort is Effort.TINY:
            return [function(*arguments) for arguments in calls]
        if sizes is None:
            calls = list(calls)
            sizes = [1] * len(calls)
        if not sizes:
            return []
        if self._is_small_job:
            with self._working_on_client(label, len(sizes), effort) as call:
                return [call(function, *arguments) for arguments in calls]
        workers, unsent, done = self.start(), iter(calls), 0
        fewest_calls = even_batch_length(len(sizes), workers.capacity) if effort is Effort.LIGHT else 1
        planner, in_flight = BatchPlanner(sizes, fewest_calls), _InFlight(workers, self._wait_for_next)
        values: list[Any] = [None] * len(sizes)
        with progress(label, len(sizes)) as show_progress:
            while done < len(sizes):
                workers.expect(math.ceil((len(sizes) - done) / fewest_calls))
                if batches := planner.next_batches(len(in_flight), workers.capacity):
                    arguments = [(function, list(islice(unsent, len(batch)))) for batch in batches]
                    in_flight.add(self._submit(run_batch, arguments, effort=effort), batches)
                batch, pickled = in_flight.take_finished()
                values[batch.start : batch.stop], seconds = pickle.loads(pickled)
                planner.record_time(batch, seconds)
                done += len(batch)
                show_progress(done, len(sizes))
        return values

    def reduce(self, label: str, plans: Sequence[MapReduce], effort: Effort = Effort.HEAVY) -> list[Any]:
        """Carry out each `MapReduce` in `plans`, under a progress bar called `label`.

        Returns the values of all the plans' `final_calls` as one flat list, in order.
        """
        if effort is Effort.TINY:
            return _reduce_in_this_process(plans, operator.call)
        if self._is_small_job:
            count = sum(len(plan.calls) + len(plan.final_calls) for plan in plans)
            with self._working_on_client(label, count, effort) as call:
                return _reduce_in_this_process(plans, call)
        workers, topic, unsent = self.start(), uuid4().hex, deque(plans)
        in_flight = _InFlight(workers, self._wait_for_next)
        # A final call stands for its part of the tasks that lead up to it.
        weights = [
            max(1, len(self._batches_of(plan)) // len(plan.final_calls))
            for plan in plans
            for _ in plan.final_calls
        ]
        values: list[Any] = [None] * len(weights)
        finals_sent = weight_sent = weight_done = percent_reported = 0
        total_weight = sum(weights)
        with progress(label, total_weight) as show_progress:

            def show(event: tuple[float, int] = (0, 0)) -> None:
                nonlocal percent_reported
                percent_reported += event[1]
                weight_reported = total_weight * percent_reported // len(weights)
                show_progress(max(100 * weight_done, weight_reported), 100 * total_weight)

            workers.connection.client.subscribe_topic(topic, show)
            while weight_done < total_weight:
                workers.expect(total_weight - weight_done)
                # Twice what a map keeps in flight, or the workers would wait for each plan's last task.
                limit = 2 * TASKS_PER_WORKER * workers.capacity
                while unsent and (len(in_flight) < 2 or weight_sent - weight_done < limit):
                    plan = unsent.popleft()
                    positions = range(finals_sent, finals_sent + len(plan.final_calls))
                    in_flight.add(self._submit_plan(plan, topic, effort), positions)
                    finals_sent = positions.stop
                    weight_sent += sum(weights[position] for position in positions)
                position, value = in_flight.take_finished()
                values[position] = value
                weight_done += weights[position]
                show()
            workers.connection.client.unsubscribe_topic(topic)
        return values

    def expect(self, tasks: int) -> None:
        """Start workers now for a number of `tasks` that will be sent later. A small job starts none."""
        if not self._is_small_job:
            self.start().expect(tasks)

    def start(self) -> Workers:
        """Return the workers. The first call connects to the cluster and checks remote workers."""
        if self._workers is None:
            self._workers = workers = self._connect()
            self.callback(setattr, self, "_workers", None)
            if self.options.place != "local" and self.client is None:
                self._check_workers(workers)
        return self._workers

    @contextmanager
    def _working_on_client(self, label: str, count: int, effort: Effort) -> Iterator[Callable[..., Any]]:
        """Yield a function `call(function, *arguments)`, which makes one call in this process.

        The calls run on one thread, as on a worker. Each moves the progress bar `label`, which expects
        `count` calls.
        """
        done = 0
        if effort is Effort.HEAVY:
            self.tasks += count
        with progress(label, count) as show_progress, on_one_thread:

            def call(function: Callable[..., T], *arguments: Any) -> T:
                nonlocal done
                self.while_waiting()
                value, done = function(*arguments), done + 1
                show_progress(done, count)
                return value

            yield call

    def _batches_of(self, plan: MapReduce) -> list[Sequence[Arguments]]:
        """Cut the calls of a map and reduce into batches, one for each task of the map."""
        length = even_batch_length(len(plan.calls), self.capacity) if plan.combine else 1
        return [plan.calls[start : start + length] for start in range(0, len(plan.calls), length)]

    def _submit_plan(self, plan: MapReduce, topic: str, effort: Effort) -> list[DaskTask]:
        """Send all tasks of a map and reduce, and return only those of the final calls.

        dask keeps a value for as long as the client holds its task, so the other tasks are let go. The final
        calls report their progress as dask events of `topic`.
        """
        batches = [(plan.function, plan.combine, batch) for batch in self._batches_of(plan)]
        tasks = self._submit(run_and_combine_batch, batches, effort=effort)
        while plan.combine and len(tasks) > FAN_IN:
            branches = [tasks[start : start + FAN_IN] for start in range(0, len(tasks), FAN_IN)]
            tasks = self._submit(plan.combine, [()] * len(branches), branches, effort)
        final_calls = [(topic, plan.finalise, *arguments) for arguments in plan.final_calls]
        return self._submit(run_final_call, final_calls, [tasks] * len(final_calls), effort)

    def _submit(
        self,
        function: Callable[..., Any],
        calls: Sequence[Arguments],
        earlier_tasks: Sequence[list[DaskTask]] = (),
        effort: Effort = Effort.HEAVY,
    ) -> list[DaskTask]:
        """Send a dask task for each of `calls` of `function`, and return the tasks without waiting.

        The calls travel as bytes, which dask neither looks into nor prints. `earlier_tasks`, if given, has a
        list of tasks for each call. The call gets the list of those tasks' values as its first argument.
        """
        from dask import task_spec

        if effort is Effort.HEAVY:
            self.tasks += len(calls)
        workers, count = self.start(), len(calls)
        pickled_calls = [cloudpickle.dumps((function, arguments)) for arguments in calls]
        # The worker unpickles the runner, since the scheduler is slow to pass on a function with its code.
        runner = task_spec.Task(None, pickle.loads, self._task_runner)
        columns = [runner] * count, pickled_calls, [self._checks] * count, earlier_tasks or [[]] * count
        keys = [f"{self._stage}-{uuid4().hex}" for _ in calls]
        send = partial(workers.connection.client.map, operator.call, *columns, key=keys, pure=False)
        tasks: list[DaskTask] = self._call_on_loop(workers, send)
        return tasks

    def _connect(self) -> Workers:
        """Start or reach the kind of cluster that the options name. Only that kind's module is imported."""
        if self.client is not None:
            from thermoseg.cluster.given import GivenWorkers

            return GivenWorkers(self, self.client, self.options.timeout)
        if self.options.place == "local":
            from thermoseg.cluster.local import LocalWorkers

            return LocalWorkers(self, self.options)
        if self.options.place == "slurm":
            from thermoseg.cluster.slurm import SlurmWorkers

            return SlurmWorkers(self, self.options, self.out)
        from thermoseg.cluster.remote import SchedulerWorkers

        return SchedulerWorkers(self, self.options)

    def _check_workers(self, workers: Workers) -> None:
        """Wait for a worker, and have each one that has joined run the pool's checks. Raise if one fails.

        So a worker with another thermoseg, or without access to the files, shows before any work starts.
        """
        client, runner = workers.connection.client, pickle.loads(self._task_runner)
        empty_task = cloudpickle.dumps((tuple, ())), self._checks

        async def run_off_the_event_loop() -> Any:
            return await asyncio.to_thread(runner, *empty_task)

        async def run_on_every_worker() -> Any:
            while not (answers := await client.run(run_off_the_event_loop, on_error="return")):
                await asyncio.sleep(0.1)
            for answer in answers.values():  # the error of a worker that has just left is no fault
                if isinstance(answer, ImportError):
                    raise answer
            return next((answer for answer in answers.values() if isinstance(answer, Failed)), None)

        self._call_on_loop(workers, run_on_every_worker)

    def _call_on_loop(self, workers: Workers, function: Callable[[], Any]) -> Any:
        """Call a function on the dask client's event loop, and wait for its value."""
        finished: SimpleQueue[Future[Any]] = SimpleQueue()
        workers.connection.start(function).add_done_callback(finished.put)
        return _value_of(self._wait_for_next(workers, finished))

    def _wait_for_next(self, workers: Workers, finished: SimpleQueue[Future[Any]]) -> Future[Any]:
        """Wait for the next future to appear in `finished`, and look after the workers meanwhile."""
        while True:
            workers.tend()
            self.while_waiting()
            with suppress(Empty):
                return finished.get(timeout=0.2)


class _InFlight:
    """The tasks whose values the client waits for, each with the position that its value belongs at."""

    def __init__(
        self, workers: Workers, wait_for_next: Callable[[Workers, SimpleQueue[Future[Any]]], Future[Any]]
    ) -> None:
        self._workers, self._wait_for_next = workers, wait_for_next
        self._positions: dict[Future[Any], Any] = {}
        self._finished: SimpleQueue[Future[Any]] = SimpleQueue()

    def __len__(self) -> int:
        return len(self._positions)

    def add(self, tasks: Sequence[DaskTask], positions: Sequence[Any]) -> None:
        for task, position in zip(tasks, positions, strict=True):
            self._positions[self._watch(task)] = position

    def _watch(self, task: DaskTask) -> Future[Any]:
        future = self._workers.connection.start(lambda: task)  # the connection awaits the task
        future.add_done_callback(self._finished.put)
        return future

    def take_finished(self) -> tuple[Any, Any]:
        """Wait until any task has finished, and return that task's position and value."""
        future = self._wait_for_next(self._workers, self._finished)
        return self._positions.pop(future), _value_of(future)


def _reduce_in_this_process(plans: Sequence[MapReduce], call: Callable[..., Any]) -> list[Any]:
    """Return the values of the plans' final calls, making each call by `call(function, *arguments)`."""
    final_values = []
    for plan in plans:
        values = [call(plan.function, *arguments) for arguments in plan.calls]
        final_values += [call(plan.finalise, values, *arguments) for arguments in plan.final_calls]
    return final_values


def _value_of(future: Future[Any]) -> Any:
    """Return a finished task's value, or raise the task's error in words that a user can act on.

    The error for a worker that was killed, or for a scheduler that was lost, becomes a `ThermosegError`.
    """
    from distributed import KilledWorker

    try:
        value = future.result()
    except KilledWorker as error:
        raise ThermosegError(
            f"a task ({str(error.task).rpartition('-')[0]}) killed every worker that tried it: "
            "it crashed, or ran out of memory"
        ) from None
    except ImportError as error:  # from `task_runner_for_build`; a task's own errors come as values
        raise ThermosegError(str(error)) from None
    except (CancelledError, OSError):
        raise ThermosegError("the scheduler was lost; run again to carry on") from None
    if isinstance(value, Failed):
        raise value.error
    return value
