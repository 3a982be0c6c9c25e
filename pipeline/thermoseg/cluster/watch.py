"""Watch a scheduler that somebody else has started, so that no run hangs in silence."""

import asyncio
import time
import warnings
from contextlib import ExitStack, suppress
from typing import Any

from thermoseg.cluster.connection import Connection
from thermoseg.errors import ThermosegError
from thermoseg.progress import log

SECONDS_BETWEEN_LOOKS = 1


class WatchedWorkers:
    """Workers that thermoseg does not control. A run ends if the scheduler is lost, or a worker stalls.

    Tasks wait for workers for as long as it takes, since an adaptive cluster starts workers only for tasks.
    """

    def __init__(self, stack: ExitStack, connection: Connection, address: str, timeout: float) -> None:
        self.connection, self.address, self.timeout = connection, address, timeout
        self.capacity = 1
        self.answered_at = time.monotonic()  # when the scheduler last answered
        self.staffed_at = self.answered_at  # when the scheduler last had a worker
        self.has_workers, self.has_looked = True, False
        self.stalled_since: dict[str, float] = {}  # by worker
        # The workers may be threads of this process, in which libraries muddle each other's warning filters.
        stack.enter_context(warnings.catch_warnings())
        stack.callback(connection.start(self._watch).cancel)

    def expect(self, tasks: int) -> None:
        pass

    def tend(self) -> None:
        if self.connection.client.status != "running" or time.monotonic() - self.answered_at > self.timeout:
            raise ThermosegError(f"the scheduler was lost ({self.address}); run again to carry on")
        for worker, since in self.stalled_since.items():
            if self.answered_at - since > self.timeout:
                raise ThermosegError(
                    f"dask has kept the worker {worker} paused for {self.timeout:g} s, as its memory is "
                    "nearly full: start it with a higher --memory-limit"
                )

    async def _watch(self) -> None:
        while True:
            with suppress(OSError):  # `tend` ends the run if this goes on
                await self._look()
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS)

    async def _look(self) -> None:
        """Ask the scheduler for its workers, and note the times that `tend` checks."""
        threads = await self.connection.client.nthreads()
        stalled = await _stalled_workers(self.connection.client, set(threads))
        now = time.monotonic()
        self.capacity = max(self.capacity, sum(threads.values()))
        self.stalled_since = {worker: self.stalled_since.get(worker, now) for worker in stalled}
        if threads:
            self.staffed_at = now
        elif self.has_workers:
            log.info("Waiting for workers to join %s", self.address)
        self.has_workers, self.has_looked = bool(threads), True
        self.answered_at = now


async def _stalled_workers(client: Any, workers: set[str]) -> list[str]:
    """Return the addresses of the workers that dask has paused for lack of memory, and that block our tasks.

    A worker that still runs a task is left out, since the end of that task may free its memory.
    """
    running = await client.scheduler.ncores_running()
    if workers <= running.keys():
        return []  # the usual case, which spares the scheduler the larger questions below
    facts = (await client.scheduler.identity())["workers"]
    assigned = await client.processing()
    return [
        worker
        for worker, fact in facts.items()
        if fact["status"] == "paused"
        and not fact["metrics"].get("task_counts", {}).get("executing")
        and (not running or any(key in client.futures for key in assigned.get(worker, ())))
    ]
