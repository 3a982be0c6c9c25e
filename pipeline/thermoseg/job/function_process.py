"""The process in which a user's function runs, so that a crash or a hang costs one frame.

It reads a `Parcel` from its connection, and then answers each frame with an `Answer` or an error's text.
"""

import importlib.util
import math
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from functools import cache
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec
from multiprocessing.connection import Connection
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

IDLE_SECONDS = 120  # then it ends, since a standing cluster's worker outlives the run
GRACE_SECONDS = 5


class Parcel(NamedTuple):
    function: bytes  # pickled
    keywords: dict[str, Any]
    modules: dict[str, tuple[str, bytes]]  # the path and source of each that it imports while it runs
    timeout: float


class Answer(NamedTuple):
    mask: NDArray[np.bool_]
    confidence: float | None
    seconds: float


class _SentModules(SourceLoader):
    """Imports the user's modules as they were sent, whatever this machine's files and bytecode hold."""

    def __init__(self, modules: dict[str, tuple[str, bytes]]) -> None:
        self.paths = {name: path for name, (path, _) in modules.items()}
        self.sources = dict(modules.values())

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.paths:
            return None
        return importlib.util.spec_from_file_location(name, self.paths[name], loader=self)

    def get_filename(self, fullname: str) -> str:
        return self.paths[fullname]

    def get_data(self, path: str) -> bytes:
        return self.sources[path]


def described(error: BaseException) -> str:
    """One short line that can be stored as UTF-8."""
    text = "".join(traceback.format_exception_only(error))  # which survives a __str__ that raises
    text = text.removeprefix(f"{type(error).__module__}.")
    return " ".join(text.encode(errors="backslashreplace").decode().split())[:300]


def _answer(function: Callable[..., Any], frame: NDArray[np.uint8], keywords: dict[str, Any]) -> Answer:
    own = frame.copy()
    start = perf_counter()
    value = function(own, **keywords)
    mask, confidence = value if isinstance(value, tuple) else (value, None)
    mask = np.asarray(mask)
    seconds = perf_counter() - start
    if mask.shape != frame.shape:
        raise ValueError(f"it returned the shape {mask.shape} for a frame of {frame.shape}")
    if mask.dtype != bool and not np.isin(mask, (0, 1, 255)).all():
        raise ValueError("it returned other values than 0, 1 and 255: return a boolean mask")
    return Answer(mask.astype(bool), None if confidence is None else float(confidence), seconds)


def _follow_the_worker() -> None:
    os.read(0, 1)  # the pipe closes however the worker ends
    os.killpg(0, signal.SIGKILL)


def serve(descriptor: int) -> None:
    threading.Thread(target=_follow_the_worker, daemon=True).start()
    os.set_inheritable(descriptor, False)
    sys.stdin = open(os.devnull)  # noqa: PTH123, SIM115 (input() then fails, where it would wait)
    sys.dont_write_bytecode = True
    connection = Connection(descriptor)
    parcel: Parcel = connection.recv()
    sys.meta_path.insert(0, _SentModules(parcel.modules))
    function = cache(lambda: pickle.loads(parcel.function))  # a missing import then fails with a message
    connection.send("ready")
    while connection.poll(IDLE_SECONDS):
        try:
            frame = connection.recv()
        except (EOFError, ConnectionResetError):  # the worker has gone
            break
        # The worker keeps the time. This ends a hang that outlives the worker, and holds the interpreter.
        signal.alarm(math.ceil(parcel.timeout) + GRACE_SECONDS)
        try:
            reply: Answer | str = _answer(function(), frame, parcel.keywords)
        except BaseException as error:
            reply = described(error)
        signal.alarm(0)
        connection.send(reply)
    os.killpg(0, signal.SIGKILL)  # with any threads and processes that the function has left running
