"""Call a user's function in a process of its own, and turn its crashes and hangs into errors."""

import logging
import os
import signal
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from time import monotonic
from uuid import uuid4

from thermoseg.cluster.tasks import ONE_THREAD
from thermoseg.errors import ThermosegError
from thermoseg.job.function_process import IDLE_SECONDS, Answer, Parcel
from thermoseg.segmentation.method import Applied, Arrays, Frame, Segmented, Step
from thermoseg.settings import Settings

PATIENCE = 5  # timeouts that a worker may lose to a function which has not given it one mask
SECONDS_TO_START = 120  # for Python and numpy, on a crowded machine
_ENVIRONMENT = ONE_THREAD | {"OPENCV_FOR_THREADS_NUM": "1"}  # as on the worker itself
_SERVE = "from thermoseg.job.function_process import serve; serve({})"


class FunctionError(ThermosegError):
    """A user's function gave no mask for a frame. The text says why."""


@dataclass(frozen=True)
class Isolated:
    """A user's function as a method's `segment`."""

    name: str
    parcel: Parcel
    # Each run gets new processes, so that nothing which the function has loaded or cached is stale.
    run: str = field(default_factory=lambda: uuid4().hex)

    def __call__(
        self, frame: Frame, params: Settings, model: Arrays | None, steps: list[Step] | None
    ) -> Segmented:
        return self.timed(frame).result

    def timed(self, frame: Frame) -> Applied:
        answer = self.answer(frame)
        return Applied(Segmented(answer.mask, answer.confidence), answer.seconds)

    def answer(self, frame: Frame) -> Answer:
        place = threading.get_ident(), self.name
        if place not in _supervisors or _supervisors[place].function.run != self.run:
            _supervisors[place] = _Supervisor(self)
        return _supervisors[place].answer(frame)


class _Supervisor:
    """Keeps one process going for one function, and replaces it when it is lost."""

    def __init__(self, function: Isolated) -> None:
        self.function = function
        self.process: _Process | None = None
        self.has_worked, self.seconds_lost, self.last_loss = False, 0.0, ""

    def answer(self, frame: Frame) -> Answer:
        if not self.has_worked and self.seconds_lost >= PATIENCE * self.function.parcel.timeout:
            raise FunctionError(f"not tried, since no frame before it got a mask: {self.last_loss}")
        start = monotonic()
        if self.process is None or start - self.process.last_used > IDLE_SECONDS / 2:
            self.process = _Process(self.function.parcel)
        try:
            reply = self.process.ask(frame)
        except FunctionError as error:
            self.process, self.last_loss = None, str(error)
            self.seconds_lost += monotonic() - start
            if monotonic() - start >= self.function.parcel.timeout:  # the run has seemed to stand still
                logging.getLogger("thermoseg").warning("%s failed on a frame: %s", self.function.name, error)
            raise
        if isinstance(reply, str):
            raise FunctionError(reply)
        self.has_worked = True
        return reply


_supervisors: dict[tuple[int, str], _Supervisor] = {}  # by thread and method


class _Process:
    def __init__(self, parcel: Parcel) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self.child = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", _SERVE.format(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env=os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,  # so that whatever the function starts can be ended with it
            )
        self.stop = weakref.finalize(self, _stop, self.child, self.connection)
        self.timeout, self.is_warm = parcel.timeout, False
        self._exchange(parcel, SECONDS_TO_START)

    def ask(self, frame: Frame) -> Answer | str:
        """The function's answer or its error. Raises FunctionError if the process is lost."""
        reply = self._exchange(frame, self.timeout)
        if not self.is_warm and isinstance(reply, Answer):  # imports and loading are no frame's time
            self.is_warm = True
            return self._exchange(frame, self.timeout)
        return reply

    def _exchange(self, message: Parcel | Frame, seconds: float) -> Answer | str:
        with suppress(EOFError, ConnectionError):
            self.connection.send(message)
            if self.connection.poll(seconds):
                reply: Answer | str = self.connection.recv()
                self.last_used = monotonic()
                return reply
            if self.child.poll() is None:
                self.stop()
                raise FunctionError(
                    f"it gave no mask within {seconds:g} s, and was stopped; "
                    "if it needs longer, raise the method's frame_timeout"
                )
        self.stop()
        status = self.child.returncode
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise FunctionError(f"it crashed its process ({cause})")


def _stop(child: subprocess.Popen[bytes], connection: Connection) -> None:
    with child, connection, suppress(ProcessLookupError, PermissionError):  # macOS's word for a dead group
        os.killpg(child.pid, signal.SIGKILL)
