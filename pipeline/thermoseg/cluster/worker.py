"""A local worker's process, which reads the scheduler's address from standard input.

The process ends when standard input closes.
"""

import asyncio
import gc
import json
import logging
import os
import shutil
import sys
import threading
from importlib import import_module
from queue import SimpleQueue
from typing import Any, BinaryIO

from thermoseg.cluster.processes import take_standard_input


def follow_the_client(pipe: BinaryIO, invitations: SimpleQueue[dict[str, Any]], scratch: str) -> None:
    """Put each line of JSON that the client writes to `pipe` into the queue `invitations`.

    A line holds the scheduler's address, the TLS keys and dask's settings. When the pipe closes, delete the
    folder `scratch` and end the process.
    """
    for line in pipe:  # the pipe closes however the client ends, kill -9 included
        invitations.put(json.loads(line))
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


async def serve(invitation: dict[str, Any]) -> None:
    """Run a dask worker with the address, keys and settings that the client has sent."""
    import dask
    from distributed import Worker

    from thermoseg.cluster.tls import Security

    dask.config.set(invitation["config"])
    worker = await Worker(
        invitation["address"],
        security=Security(**invitation["security"]),
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        nthreads=1,
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )
    await worker.finished()
    os._exit(1)  # without waiting for a task that still runs; the client starts another worker


def main() -> None:
    invitations: SimpleQueue[dict[str, Any]] = SimpleQueue()
    threading.Thread(
        target=follow_the_client, args=(take_standard_input(), invitations, sys.argv[1]), daemon=True
    ).start()
    gc.disable()  # imports leave no garbage worth looking for
    import_module("thermoseg.stages.segment.stage")  # while the client is still starting its scheduler
    gc.freeze()
    gc.enable()
    asyncio.run(serve(invitations.get()))


if __name__ == "__main__":
    main()
