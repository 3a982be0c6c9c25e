"""Call a user's function in a process of its own, and turn its crashes and hangs into errors."""

import logging
import threading
import weakref
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from time import monotonic
from typing import Any
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from thermoseg.cluster.processes import Connection, Process, cause_of_end, kill_tree, start_python
from thermoseg.cluster.tasks import ONE_THREAD
from thermoseg.errors import ThermosegError
from thermoseg.job.functions.calls import FunctionMasks, Keywords
from thermoseg.job.functions.process import (
    IDLE_SECONDS,
    SEND_THE_MODEL,
    FitRequest,
    PackedMethod,
    SegmentRequest,
)
from thermoseg.segmentation.method import FIT_ERROR, Arrays
from thermoseg.store.keys import key_of_arrays

TIMEOUTS_BEFORE_GIVING_UP = 5  # on a function that has not yet given this worker one mask
SLOWDOWN = 4  # how many times slower than the first frame the frames of a stack may be
SECONDS_TO_START = 120  # for Python and numpy, on a crowded machine
_ENVIRONMENT = ONE_THREAD | {"OPENCV_FOR_THREADS_NUM": "1"}  # as on the worker itself
_SERVE = "from thermoseg.job.functions.process import serve; serve({})"


class FunctionError(ThermosegError):
    """Raised when a user's function gives no mask for a frame. The text says why."""


@dataclass(frozen=True)
class IsolatedMethod:
    """A user's method whose functions are called in separate processes, each call with a time limit."""

    name: str
    packed: PackedMethod
    frame_timeout: float
    fit_timeout: float
    # Each run gets new processes, so that nothing which the function has loaded or cached is stale.
    # The candidates of a sweep share their processes, and so whatever the function has loaded.
    run_id: UUID

    def segment(self, frames: NDArray[Any], model: Arrays | None, keywords: Keywords) -> FunctionMasks:
        """Return the masks and confidences of a stack of frames, with the seconds that each frame took.

        Each thread keeps a process of its own for the method. Raises `FunctionError` if the user's function
        fails, crashes or times out, or if `model` comes from a failed fit.
        """
        if model and FIT_ERROR in model:
            raise FunctionError(model[FIT_ERROR].tobytes().decode())
        thread_and_method = threading.get_ident(), self.name
        if (
            thread_and_method not in _supervisors
            or _supervisors[thread_and_method].function.run_id != self.run_id
        ):
            _supervisors[thread_and_method] = _Supervisor(self)
        return _supervisors[thread_and_method].segment(frames, model, keywords)

    def fit(self, sample: Arrays, keywords: Keywords) -> Arrays:
        """Call the user's fit function on a sample of labelled frames, and return the model's arrays.

        Each fit gets a new process, so that no fold starts from another's state. A failed fit does not raise,
        so that the other methods go on. It returns a model that holds only the error's text, under
        `FIT_ERROR`.
        """
        try:
            process = _FunctionProcess(self.packed)
            reply: Arrays | str = process.ask(FitRequest(sample, keywords, self.fit_timeout))
            process.stop()
        except FunctionError as error:
            reply = f"its fit failed: {error}"
        return {FIT_ERROR: np.frombuffer(reply.encode(), np.uint8)} if isinstance(reply, str) else reply


class _Supervisor:
    """Keeps one process running for one user's method, and starts another after a crash or a timeout."""

    def __init__(self, function: IsolatedMethod) -> None:
        self.function = function
        self.process: _FunctionProcess | None = None
        self.first_frame_seconds: float | None = None  # in the current process
        self.has_worked, self.seconds_lost, self.last_loss = False, 0.0, ""
        self.model: Arrays | None = None
        self.model_key: str | None = None

    def segment(self, frames: NDArray[Any], model: Arrays | None, keywords: Keywords) -> FunctionMasks:
        timeout = self.function.frame_timeout
        if not self.has_worked and self.seconds_lost >= TIMEOUTS_BEFORE_GIVING_UP * timeout:
            raise FunctionError(f"not tried, since no frame before it got a mask: {self.last_loss}")
        if model is not self.model:
            self.model, self.model_key = model, key_of_arrays(model) if model else None
        if self.first_frame_seconds is None or self._is_stale():
            # Imports and compiling are no frame's time, and a function that always hangs costs one timeout.
            self.first_frame_seconds = self._ask(
                SegmentRequest(frames[:1], self.model_key, keywords, timeout)
            ).seconds
        further_seconds = int((len(frames) - 1) * min(timeout, SLOWDOWN * self.first_frame_seconds))
        masks = self._ask(SegmentRequest(frames, self.model_key, keywords, timeout + further_seconds))
        self.has_worked = True
        return masks

    def _is_stale(self) -> bool:
        """Whether there is no process, or the process has been idle so long that it will soon end."""
        return self.process is None or monotonic() - self.process.last_used > IDLE_SECONDS / 2

    def _ask(self, request: SegmentRequest) -> FunctionMasks:
        start = monotonic()
        if self.process is None or self._is_stale():
            self.first_frame_seconds = None
            self.process = _FunctionProcess(self.function.packed)
        try:
            reply: FunctionMasks | str = self.process.ask(request, self.model)
        except FunctionError as error:
            self.process, self.last_loss = None, str(error)
            self.seconds_lost += monotonic() - start
            if monotonic() - start >= request.timeout:  # the run has seemed to stand still
                logging.getLogger("thermoseg").warning("%s failed on a frame: %s", self.function.name, error)
            raise
        if isinstance(reply, str):
            raise FunctionError(reply)
        return reply


_supervisors: dict[tuple[int, str], _Supervisor] = {}


class _FunctionProcess:
    """One child process that runs a user's method, and the connection to that process."""

    def __init__(self, packed: PackedMethod) -> None:
        self.connection, child_end = Pipe()
        with child_end:
            pipe = child_end.fileno()
            self.child = start_python(["-u", "-c", _SERVE.format(pipe)], _ENVIRONMENT, pipe)
        self.stop = weakref.finalize(self, _stop, self.child, self.connection)
        self._exchange(packed, SECONDS_TO_START, "mask", "frame_timeout")

    def ask(self, request: SegmentRequest | FitRequest, model: Arrays | None = None) -> Any:
        """Have the child process call the user's function, and return the value, or the error as text.

        `model` is sent only if the process asks for it. Raises `FunctionError` if the process is lost.
        """
        words = ("model", "fit_timeout") if isinstance(request, FitRequest) else ("mask", "frame_timeout")
        reply = self._exchange(request, request.timeout, *words)
        return self._exchange(model, request.timeout, *words) if reply is SEND_THE_MODEL else reply

    def _exchange(self, message: object, seconds: float, product: str, setting: str) -> Any:
        """Send a message to the child process, and wait up to `seconds` for its reply.

        After a timeout, the error says which `product` was awaited, such as a mask, and which `setting` to
        raise.
        """
        with suppress(EOFError, ConnectionError):
            self.connection.send(message)
            if self.connection.poll(seconds):
                reply = self.connection.recv()
                self.last_used = monotonic()
                return reply
            if self.child.poll() is None:
                self.stop()
                raise FunctionError(
                    f"it gave no {product} within {seconds:g} s, and was stopped; "
                    f"if it needs longer, raise the method's {setting}"
                )
        self.stop()
        raise FunctionError(f"it crashed its process ({cause_of_end(self.child.returncode)})")


def _stop(child: Process, connection: Connection) -> None:
    with child, connection:
        kill_tree(child)
