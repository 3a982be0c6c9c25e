"""Workers behind a dask client that the user has made, and that stays open afterwards."""

import asyncio
from contextlib import ExitStack

from distributed import Client

from thermoseg.cluster.connection import Connection
from thermoseg.errors import ThermosegError, UsageError

SECONDS_BETWEEN_LOOKS = 1


class _Borrowed(Connection):
    """On the client's own event loop, and with its own settings and logging."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.loop = client.loop.asyncio_loop  # type: ignore[union-attr]


class GivenWorkers:
    """Tasks wait for workers for as long as it takes: an adaptive cluster starts some only then."""

    def __init__(self, stack: ExitStack, client: Client) -> None:
        self.connection: Connection = _Borrowed(client)
        self.capacity = max(1, sum(client.nthreads().values()))
        stack.callback(self.connection.start(self._watch).cancel)

    def expect(self, tasks: int) -> None:
        pass

    def tend(self) -> None:
        if self.connection.client.status != "running":
            raise ThermosegError("the scheduler was lost; run again to carry on")

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
            self.capacity = max(self.capacity, sum((await self.connection.client.nthreads()).values()))


def check_client(client: object) -> None:
    if not isinstance(client, Client):
        raise UsageError(f"client: give a dask Client, as in Client(cluster), not a {type(client).__name__}")
    if client.status != "running" or client.asynchronous:
        raise UsageError("client: give one that is open, and not asynchronous")
