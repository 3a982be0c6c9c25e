"""The separate process in which a user's function runs, so that a crash or a hang costs one frame.

The process reads a `PackedMethod` from its connection, and then answers each request with a value or with an
error's text.
"""

import faulthandler
import importlib.util
import os
import pickle
import sys
import threading
import traceback
from contextlib import suppress
from functools import cached_property
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from numpy.typing import NDArray

from thermoseg.cluster.processes import Connection, end_own_tree, lead_tree, take_standard_input
from thermoseg.console import escape_unprintable_output
from thermoseg.job.functions.calls import FunctionMasks, Keywords, call_fit, call_load, call_segment
from thermoseg.job.functions.declaration import Declaration
from thermoseg.segmentation.method import Arrays

IDLE_SECONDS = 120  # then the process ends, since a standing cluster's worker outlives the run
GRACE_SECONDS = 5  # after a request's timeout, the process ends itself
MOST_MODELS = 8  # kept loaded, for folds and sweeps
SEND_THE_MODEL = None  # a reply that the worker answers with the arrays


class PackedMethod(NamedTuple):
    """A user's method as bytes, with all that a process on another machine needs to run it."""

    method: bytes  # a pickled `Declaration`
    modules: dict[str, tuple[str, bytes]]  # by name: the path and source of each user's module imported late


class SegmentRequest(NamedTuple):
    """A request to call the user's segment function on a stack of frames, within `timeout` seconds."""

    frames: NDArray[Any]
    model: str | None  # the model's key; the arrays are sent only on request
    keywords: Keywords
    timeout: float


class FitRequest(NamedTuple):
    """A request to call the user's fit function on a sample of labelled frames, within `timeout` seconds."""

    sample: Arrays
    keywords: Keywords
    timeout: float


class _SentModules(SourceLoader):
    """An import hook that loads the user's modules from the source that the client sent, not from disk."""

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


def describe_error(error: BaseException) -> str:
    """Return an error's type and text as one short line that can be stored as UTF-8."""
    text = "".join(traceback.format_exception_only(error))  # which survives a __str__ that raises
    text = text.removeprefix(f"{type(error).__module__}.")
    return " ".join(text.encode(errors="backslashreplace").decode().split())[:300]


def _describe_failure(role: str, error: BaseException) -> str:
    """Return why the user's load or fit function failed, with the line of the user's code that raised."""
    frames = traceback.extract_tb(error.__traceback__)
    outside_thermoseg = [frame for frame in frames if Path(frame.filename).parent != Path(__file__).parent]
    in_users_file = [
        frame for frame in outside_thermoseg if frame.filename == outside_thermoseg[0].filename
    ]  # and not their libraries'
    place = f" at line {in_users_file[-1].lineno}, in {in_users_file[-1].name}" if in_users_file else ""
    return f"its {role} failed{place}: {describe_error(error)}"


class _RequestHandler:
    """Answers requests by calling the user's functions, and keeps the latest models loaded."""

    def __init__(self, packed: PackedMethod, connection: Connection) -> None:
        self.packed, self.connection = packed, connection
        self.loaded: dict[str, list[Any] | str] = {}  # or an error; the least recently used comes first

    @cached_property
    def method(self) -> Declaration:
        """The user's declaration, unpickled at first use, so that a missing import fails with a message."""
        method: Declaration = pickle.loads(self.packed.method)
        return method

    def fit(self, request: FitRequest) -> Arrays | str:
        try:
            return call_fit(self.method, request.sample, request.keywords)
        except BaseException as error:
            return _describe_failure("fit", error)

    def segment(self, request: SegmentRequest) -> FunctionMasks | str:
        try:
            if isinstance(loaded := self._loaded_for(request), str):
                return loaded
            keywords = self.method.keywords_of("segment", request.keywords)
            return call_segment(self.method, request.frames, loaded, keywords)
        except BaseException as error:
            return describe_error(error)

    def _loaded_for(self, request: SegmentRequest) -> list[Any] | str:
        """Return the arguments that the user's segment function gets after its frames, or an error's text.

        They come from `call_load`, with the request's model and keywords. The latest results are cached, and
        so are failures.
        """
        key = repr((request.model, self.method.keywords_of("load", request.keywords)))
        self.loaded[key] = loaded = self.loaded.pop(key) if key in self.loaded else self._load(request)
        if len(self.loaded) > MOST_MODELS:
            del self.loaded[next(iter(self.loaded))]
        return loaded

    def _load(self, request: SegmentRequest) -> list[Any] | str:
        model = None
        if request.model:
            self.connection.send(SEND_THE_MODEL)
            model = self.connection.recv()
        try:
            return call_load(self.method, model, request.keywords)
        except BaseException as error:
            return _describe_failure("load", error)


def _end_with_the_worker(from_worker: BinaryIO) -> None:
    os.read(from_worker.fileno(), 1)  # the pipe closes however the worker ends
    end_own_tree()


def serve(pipe: int) -> None:
    """Answer the worker's requests on the connection whose file number is `pipe`. This never returns.

    The process ends, with its subprocesses, when the worker ends or sends nothing for `IDLE_SECONDS`.
    """
    connection = lead_tree(pipe)
    threading.Thread(target=_end_with_the_worker, args=(take_standard_input(),), daemon=True).start()
    escape_unprintable_output()  # or a function's `print` could fail its frame
    sys.dont_write_bytecode = True
    nowhere = os.open(os.devnull, os.O_WRONLY)
    packed: PackedMethod = connection.recv()
    sys.meta_path.insert(0, _SentModules(packed.modules))
    handler = _RequestHandler(packed, connection)
    connection.send("ready")
    with suppress(EOFError, ConnectionError):  # the worker has gone
        while connection.poll(IDLE_SECONDS):
            request: SegmentRequest | FitRequest = connection.recv()
            # The worker keeps the time. This ends a hang that outlives the worker, and holds the interpreter.
            faulthandler.dump_traceback_later(request.timeout + GRACE_SECONDS, exit=True, file=nowhere)
            reply = handler.fit(request) if isinstance(request, FitRequest) else handler.segment(request)
            faulthandler.cancel_dump_traceback_later()
            connection.send(reply)
    end_own_tree()
