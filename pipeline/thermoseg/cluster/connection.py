"""Run a dask client, and perhaps a scheduler, on a private event loop that leaves a notebook's loop alone."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from inspect import isawaitable
from typing import Any

import dask
from distributed import Client, Scheduler
from distributed.utils import silence_logging_cmgr
from distributed.utils_comm import retry_operation

from thermoseg.cluster.tls import Security

SECONDS_TO_GREET = 5
SECONDS_TO_CLOSE = 2
QUIET = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    # Nobody watches these gauges, and they share the workers' cores.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.disk": False,
    "distributed.admin.large-graph-warning-threshold": "1GB",
}
# By default dask gives up a request at the first broken connection.
RETRIES = {
    "distributed.comm.retry.count": 3,
    "distributed.comm.retry.delay.min": "100ms",
    "distributed.comm.retry.delay.max": "1s",
}


class _PatientClient(Client):
    """A dask client that repeats `run` when the connection breaks."""

    def run(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Run a function on every worker, and retry as dask's `gather` does. `function` may run twice."""
        return retry_operation(super().run, function, *arguments, **options)


class Connection:
    """A dask client on an event loop in a thread of its own.

    The client, the loop and any scheduler end when `stack` closes, even if the other side no longer answers.
    """

    client: Client

    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack
        stack.enter_context(dask.config.set(QUIET | RETRIES))
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))  # faults are explained in our own words
        self.loop = asyncio.new_event_loop()
        stop = asyncio.Event()

        def run() -> None:
            with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
                runner.run(stop.wait())

        thread = threading.Thread(target=run, name="thermoseg cluster", daemon=True)
        thread.start()
        stack.callback(thread.join, SECONDS_TO_CLOSE)
        stack.callback(self.loop.call_soon_threadsafe, stop.set)

    def start(self, function: Callable[[], Any]) -> Future[Any]:
        """Call a plain or async function on the event loop, and return a future of its value."""

        async def call() -> Any:
            value = function()
            return await value if isawaitable(value) else value

        return asyncio.run_coroutine_threadsafe(call(), self.loop)

    def serve(self, security: Security, scratch: str, **place: str | None) -> Scheduler:
        """Start a scheduler on the host or interface that `place` names.

        A scheduler runs any code that it is sent, so only those who hold the TLS key in `security` may
        connect.
        """

        def create() -> Scheduler:
            with dask.config.set({"temporary-directory": scratch}):
                return Scheduler(
                    protocol="tls",
                    port=0,
                    security=security,
                    dashboard=False,
                    dashboard_address="127.0.0.1:0",
                    **place,  # type: ignore[arg-type]
                )

        scheduler: Scheduler = self.start(create).result()
        self.stack.callback(self._close, scheduler.close)
        return scheduler

    def connect(self, address: str, security: Security | None, timeout: float) -> None:
        """Connect `self.client` to a scheduler, or raise an error after `timeout` seconds."""

        def create() -> Client:
            self.client = _PatientClient(  # type: ignore[no-untyped-call]
                address, security=security, timeout=timeout, asynchronous=True, set_as_default=False
            )
            self.stack.callback(self._disconnect)
            return self.client

        # dask sets no limit on the greeting, which a frozen scheduler or another service never sends.
        self.start(create).result(timeout + SECONDS_TO_GREET)

    def _disconnect(self) -> None:
        self._close(self.client.close)
        self.client.status = "closed"  # or its finaliser would try again, on a loop that is gone

    def _close(self, close: Callable[[], Any]) -> None:
        with suppress(OSError):  # TimeoutError is one
            self.start(close).result(SECONDS_TO_CLOSE)
