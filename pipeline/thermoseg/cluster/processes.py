"""Start Python processes that end with their parent, and whose own subprocesses end with them."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

if sys.platform == "win32":
    from multiprocessing.connection import PipeConnection as Connection
else:
    from multiprocessing.connection import Connection

__all__ = [
    "Connection",
    "Process",
    "cause_of_end",
    "end_own_tree",
    "kill_tree",
    "lead_tree",
    "start_python",
    "take_standard_input",
]

Process = subprocess.Popen[bytes]
_LOWEST_WINDOWS_FAULT = 0xC0000000  # such as 0xC0000005, an access violation


def start_python(arguments: Sequence[str], variables: Mapping[str, str], pipe: int | None = None) -> Process:
    """Start a child process of this Python, with `arguments` and with the further environment `variables`.

    The child has this process's `sys.path`. Ctrl-C does not reach it, since that is for the client to handle.
    The child's standard input closes however this process ends. The child also inherits `pipe`, the `fileno`
    of a `Connection`.
    """
    inherited = [] if pipe is None else [pipe]
    options: dict[str, Any]
    if sys.platform == "win32":
        for handle in inherited:
            os.set_handle_inheritable(handle, True)
        options = {
            "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP,
            "startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": inherited}),
        }
    else:
        options = {"start_new_session": True, "pass_fds": inherited}
    return subprocess.Popen(
        [sys.executable, "-P", *arguments],
        stdin=subprocess.PIPE,
        bufsize=0,
        env={**os.environ, **variables, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        **options,
    )


def take_standard_input() -> BinaryIO:
    """In a child process, return the pipe from the parent, and replace standard input by an empty file.

    So a call of `input()` fails at once, and does not wait for ever. On Windows there is a second reason: a
    library such as SciPy hangs on import while another thread waits on standard input.
    """
    from_parent = os.fdopen(os.dup(0), "rb")
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    return from_parent


def lead_tree(pipe: int) -> Connection:
    """In a child process, arrange that every process which it starts will end when the child does.

    Returns the inherited `pipe` as a connection. Only Windows needs arranging, since elsewhere the child
    leads a process group already.
    """
    if sys.platform == "win32":
        import win32api
        import win32job

        job, kind = win32job.CreateJobObject(None, ""), win32job.JobObjectExtendedLimitInformation
        limits = win32job.QueryInformationJobObject(job, kind)
        limits["BasicLimitInformation"]["LimitFlags"] = win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        win32job.SetInformationJobObject(job, kind, limits)
        win32job.AssignProcessToJobObject(job, win32api.GetCurrentProcess())
        job.Detach()  # so that the job closes only when this process ends
        os.set_handle_inheritable(pipe, False)
    else:
        os.set_inheritable(pipe, False)
    return Connection(pipe)


def end_own_tree() -> None:
    """In a child that has called `lead_tree`, end the child at once, with its threads and subprocesses."""
    if sys.platform == "win32":
        import win32api

        win32api.TerminateProcess(win32api.GetCurrentProcess(), 1)
    else:
        os.killpg(0, signal.SIGKILL)


def kill_tree(child: Process) -> None:
    """Kill a child that has called `lead_tree`, and all its subprocesses."""
    if sys.platform == "win32":
        child.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):  # the second is macOS's word for a dead group
            os.killpg(child.pid, signal.SIGKILL)


def cause_of_end(status: int) -> str:
    """Describe a process's return code, as in "Segmentation fault" or "exit status 3"."""
    if status < 0:
        return signal.strsignal(-status) or f"signal {-status}"
    return f"exit status {status:#x}" if status >= _LOWEST_WINDOWS_FAULT else f"exit status {status}"
