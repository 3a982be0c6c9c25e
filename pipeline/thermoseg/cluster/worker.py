"""A local worker's process. It reads where to connect from its input, and ends when that closes."""

import asyncio
import json
import logging
import os
import shutil
import sys
import threading
from importlib import import_module
from typing import Any

import dask
from distributed import Security, Worker


async def serve(invitation: dict[str, Any]) -> None:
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


def end_with_the_client(scratch: str) -> None:
    sys.stdin.read()  # the pipe closes however the client ends, kill -9 included
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def main() -> None:
    if line := sys.stdin.readline():
        invitation = json.loads(line)
        dask.config.set(invitation["config"])
        threading.Thread(target=end_with_the_client, args=(invitation["scratch"],), daemon=True).start()
        asyncio.run(serve(invitation))


if __name__ == "__main__":
    import_module("thermoseg.stages.tasks.segment")  # while the client is still starting its scheduler
    main()
