"""Workers behind a scheduler that somebody else has started."""

import asyncio
import socket
import time
from contextlib import ExitStack
from pathlib import Path
from ssl import SSLError

from distributed import Security
from distributed.comm.addressing import get_address_host_port

from thermoseg.cluster.connection import Connection
from thermoseg.cluster.options import Cluster, Tls
from thermoseg.errors import ThermosegError, UsageError
from thermoseg.progress import log

SECONDS_TO_CONNECT = 10  # a scheduler that is there answers at once
SECONDS_BETWEEN_LOOKS = 1
SECONDS_TO_DIAGNOSE = 2


class SchedulerWorkers:
    def __init__(self, stack: ExitStack, options: Cluster) -> None:
        self.address, self.timeout = str(options.address), options.timeout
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
        self.answered = self.staffed = time.monotonic()
        stack.callback(self.connection.start(self._watch).cancel)

    def expect(self, tasks: int) -> None:
        pass

    def tend(self) -> None:
        if self.connection.client.status != "running" or time.monotonic() - self.answered > self.timeout:
            raise ThermosegError(f"the scheduler was lost ({self.address}); run again to carry on")
        if self.answered - self.staffed > self.timeout:
            raise ThermosegError(
                f"the scheduler has had no worker for {self.timeout:g} s: "
                f"start some with `dask worker {self.address}`"
            )

    async def _watch(self) -> None:
        before = 1
        while True:
            threads = sum((await self.connection.client.nthreads()).values())
            self.answered, self.capacity = time.monotonic(), max(self.capacity, threads)
            if threads:
                self.staffed = self.answered
            elif before:
                log.info("Waiting for workers to join %s", self.address)
            before = threads
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS)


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
