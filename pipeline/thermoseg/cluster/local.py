"""A dask LocalCluster that only this user can reach, and whose workers cannot outlive the client.

Its workers are plain subprocesses: dask's own re-import `__main__`, which breaks scripts without a guard.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from typing import IO, cast

from thermoseg.cluster.tasks import WORKER_ENVIRONMENT
from thermoseg.errors import ThermosegError

MAX_RESTARTS = 20
QUIET = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.large-graph-warning-threshold": "1GB",
}


class LocalWorkers:
    def __init__(self, stack: ExitStack, most: int | None) -> None:
        self.processes = [_spawn()]  # first, so that it imports while this process does
        stack.callback(self._stop)

        import dask
        from dask.system import CPU_COUNT
        from distributed import Client, LocalCluster, Security

        self.capacity = most or CPU_COUNT
        self.restarts = 0
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="thermoseg-"))
        config = QUIET | {"temporary-directory": scratch}
        stack.enter_context(dask.config.set(config))
        # A scheduler runs any code sent to it, and other users of this machine can reach 127.0.0.1.
        security = Security.temporary()
        cluster = LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            protocol="tls://",
            security=security,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        self.client = stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))
        stack.callback(self._stop)  # before the scheduler, which would wait for them
        keys = {
            name: getattr(security, name) for name in ("tls_ca_file", "tls_worker_cert", "tls_worker_key")
        }
        self.invitation = {
            "address": cluster.scheduler_address,
            "security": keys | {"require_encryption": True},
            "config": config,
            "scratch": scratch,
        }
        self._invite(self.processes[0])

    def expect(self, tasks: int) -> None:
        while len(self.processes) < min(tasks, self.capacity):
            self.processes.append(self._invite(_spawn()))

    def tend(self) -> None:
        for position, process in enumerate(self.processes):
            if process.poll() is not None:
                self.restarts += 1
                if self.restarts > MAX_RESTARTS:
                    raise ThermosegError(f"workers keep dying; the last ended with {process.returncode}")
                _end(process)
                self.processes[position] = self._invite(_spawn())

    def _invite(self, process: subprocess.Popen[bytes]) -> subprocess.Popen[bytes]:
        with suppress(BrokenPipeError):  # `tend` will replace it
            cast(IO[bytes], process.stdin).write(json.dumps(self.invitation).encode() + b"\n")
        return process

    def _stop(self) -> None:
        for process in self.processes:
            _end(process)


def _spawn() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "thermoseg.cluster.worker"],
        stdin=subprocess.PIPE,
        bufsize=0,
        env=os.environ | WORKER_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        start_new_session=True,  # Ctrl-C is for the client to handle
    )


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()
    cast(IO[bytes], process.stdin).close()
