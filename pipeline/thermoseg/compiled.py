"""The decorator `kernel`, through which thermoseg compiles every function that numba compiles.

The disk cache builds on private parts of numba, so pyproject.toml caps numba's version. Before raising the
cap, run tests/segmentation/test_compiled.py with the new version.
"""

import hashlib
import inspect
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import numba
from numba.core import config
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime.nrt import rtsys

F = TypeVar("F", bound=Callable[..., Any])


@cache
def _digest_of_folder(folder: Path) -> str:
    """A hash of this file and of all source files in a kernel's folder.

    numba itself watches only a kernel's own file, though it compiles in the functions and constants that the
    kernel takes from other files.
    """
    sources = [path.read_bytes() for path in (*sorted(folder.glob("*.py")), Path(__file__))]
    return hashlib.sha256(b"".join(sources)).hexdigest()


class _FilePerKey:
    """Keeps the compiled code for each set of argument types in a cache file of its own.

    numba keeps one index for all of a function's code. Two workers that compile at once can mix up its
    entries, so that code is later called with the wrong types.
    """

    def __init__(self, folder: str, name: str, sources: str) -> None:
        self.folder = folder
        self.name = name
        self.sources = sources

    def _file(self, key: Any) -> Any:
        # numba's own key leaves bounds checks out, so NUMBA_BOUNDSCHECK would load code without them.
        facts = (key, self.sources, numba.__version__, bool(config.BOUNDSCHECK))  # type: ignore[attr-defined]
        digest = hashlib.sha256(repr(facts).encode()).hexdigest()
        return IndexDataCacheFile(self.folder, f"{self.name}-{digest[:16]}", self.sources)

    def load(self, key: Any) -> Any:
        with suppress(OSError, EOFError, UnpicklingError):  # unreadable or cut short: compile it again
            return self._file(key).load(key)

    def save(self, key: Any, code: Any) -> None:
        # Loading the environment of one of numba's own functions imports that function's module, and SciPy
        # with it. Compiled code reads an environment only for its constants, and most have none.
        *compiled, environments = code
        needed = tuple(environment for environment in environments if environment.consts)
        with suppress(OSError):  # a full disk costs the next process a compilation, no more
            self._file(key).save(key, (*compiled, needed))


class _KernelCache(FunctionCache):
    """numba's disk cache of one function, made safe for racing workers and quick to load."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        sources = _digest_of_folder(Path(inspect.getfile(function)).parent)
        self._cache_file: Any = _FilePerKey(self.cache_path, self._impl.filename_base, sources)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load a kernel's cached code, or return None if the cache has none for these argument types.

        numba's own version of this method first imports its compiler and SciPy, which is slow.
        """
        rtsys.initialize(context)
        return self._load_overload(signature, context)  # type: ignore[no-untyped-call]


@contextmanager
def _signals_held_back() -> Iterator[None]:
    """Put off the handling of Ctrl-C and SIGTERM until the `with` block ends.

    While LLVM compiles, it calls back into Python. An exception that a signal raised there would be lost.
    """
    handlers = {}
    if threading.current_thread() is threading.main_thread():  # no other thread is interrupted
        numbers = signal.SIGINT, signal.SIGTERM
        handlers = {number: handler for number in numbers if callable(handler := signal.getsignal(number))}
    received: list[signal.Signals] = []
    for number in handlers:
        signal.signal(number, lambda caught, _: received.append(signal.Signals(caught)))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in received:
            handlers[number](number, None)


def kernel(function: F) -> F:
    """Compile `function` on its first call, and cache the code on disk if any folder is writable.

    The code runs without the GIL and without fast-math, and divides by zero as NumPy does. A kernel may use
    kernels and constants from its own folder only, because only an edit in that folder renews the cache.
    """
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher: Any = numba.njit(**options)(function)
    dispatcher.compile = _signals_held_back()(dispatcher.compile)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        dispatcher._cache = _KernelCache(function)
    return cast(F, dispatcher)
