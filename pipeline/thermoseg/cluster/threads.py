"""Keep OpenCV and BLAS on one thread while a task runs. The process may be the user's, so this is undone."""

import threading
from contextlib import ExitStack
from functools import cache
from typing import Any


@cache
def _thread_pools() -> Any:
    """Return threadpoolctl's controller of the loaded libraries. It is cached, since it is slow to make."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _OneThread:
    """Limits the threads of the whole process, from the first task's start until the last task's end."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._running_tasks = 0
        self._limits = ExitStack()

    def __enter__(self) -> None:
        import cv2

        with self._turn:
            if not self._running_tasks:
                self._limits.callback(cv2.setNumThreads, cv2.getNumThreads())
                cv2.setNumThreads(1)
                self._limits.enter_context(_thread_pools().limit(limits=1))
            self._running_tasks += 1

    def __exit__(self, *error: object) -> None:
        with self._turn:
            self._running_tasks -= 1
            if not self._running_tasks:
                self._limits.close()


on_one_thread = _OneThread()
