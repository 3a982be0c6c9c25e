"""Workers behind a scheduler that somebody else has started."""

import asyncio
import socket
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from ssl import SSLError
from typing import Any

from distributed.comm.addressing import get_address_host_port

from thermoseg.cluster.connection import Connection
from thermoseg.cluster.options import Cluster, Tls
from thermoseg.cluster.tls import Security
from thermoseg.errors import ThermosegError, UsageError
from thermoseg.progress import log

SECONDS_TO_CONNECT = 10  # a scheduler that is there answers at once
SECONDS_BETWEEN_LOOKS = 1
SECONDS_TO_DIAGNOSE = 2


class SchedulerWorkers:
    def __init__(self, stack: ExitStack, options: Cluster) -> None:
        self.address = str(options.address)
        self.timeout = options.timeout
        self.connection = Connection(stack)
        security = _security(options.tls) if options.tls else None
        try:
            self.connection.connect(self.address, security, min(self.timeout, SECONDS_TO_CONNECT))
        except (ValueError, ImportError) as error:
            raise UsageError(f"the scheduler's address '{self.address}': {error}") from None
        except (OSError, RuntimeError) as error:
            cause = _why(self.address, error)
            raise ThermosegError(f"cannot reach the scheduler {self.address}: {cause}") from None
        self.capacity = 1
        self.answered_at = self.staffed_at = time.monotonic()
        self.has_workers = True
        self.stalled_since: dict[str, float] = {}  # by worker
        stack.callback(self.connection.start(self._watch).cancel)

    def expect(self, tasks: int) -> None:
        pass

    def tend(self) -> None:
        if self.connection.client.status != "running" or time.monotonic() - self.answered_at > self.timeout:
            raise ThermosegError(f"the scheduler was lost ({self.address}); run again to carry on")
        if self.answered_at - self.staffed_at > self.timeout:
            raise ThermosegError(
                f"the scheduler has had no worker for {self.timeout:g} s: "
                f"start some with `dask worker {self.address}`"
            )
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
        threads = await self.connection.client.nthreads()
        stalled = await _stalled_workers(self.connection.client, set(threads))
        now = time.monotonic()
        self.capacity = max(self.capacity, sum(threads.values()))
        self.stalled_since = {worker: self.stalled_since.get(worker, now) for worker in stalled}
        if threads:
            self.staffed_at = now
        elif self.has_workers:
            log.info("Waiting for workers to join %s", self.address)
        self.has_workers = bool(threads)
        self.answered_at = now


async def _stalled_workers(client: Any, workers: set[str]) -> list[str]:
    """The paused workers that hold our tasks up, and run nothing whose end could free their memory."""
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


def _security(tls: Tls) -> Security:
    for file in filter(None, (tls.ca_file, tls.cert, tls.key)):
        if not Path(file).is_file():
            raise UsageError(f"cluster.tls: {file} is not a file")
    security = Security(
        tls_ca_file=tls.ca_file, tls_client_cert=tls.cert, tls_client_key=tls.key, require_encryption=True
    )
    try:
        security.get_connection_args("client")
    except SSLError as error:
        raise UsageError(
            f"cluster.tls: give an authority, a certificate and its key, as PEM files ({error.strerror})"
        ) from None
    return security


def _why(address: str, error: BaseException) -> str:
    """dask retries until its time is up, and may then blame the time, so the port is asked directly."""
    try:
        socket.create_connection(get_address_host_port(address), SECONDS_TO_DIAGNOSE).close()
    except ConnectionRefusedError:
        return "nothing listens there"
    except TimeoutError:
        return "it does not answer"
    except OSError as fault:
        return str(fault.strerror)
    detail = str(error.__cause__ or error) or "timed out"
    return (
        f"no scheduler answers on that open port; check tcp:// against tls://, and [cluster.tls] ({detail})"
    )
