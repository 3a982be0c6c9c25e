"""The one way that thermoseg compiles a function.

The cache builds on private parts of numba. So pyproject.toml caps numba's version: before raising the cap,
run tests/segmentation/test_compiled.py with the new one.
"""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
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
def _digest_of_kernels(folder: Path) -> str:
    """numba watches only a kernel's own file, though it compiles in whatever the kernel calls."""
    sources = [path.read_bytes() for path in (*sorted(folder.glob("*.py")), Path(__file__))]
    involved = (text for text in sources if b"thermoseg.compiled" in text or b"from numba" in text)
    return hashlib.sha256(b"".join(involved)).hexdigest()


class _FilePerKey:
    """Stands in for numba's shared index, in which racing workers can file one's code under another's key."""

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
        with suppress(OSError):  # a full disk costs the next process a compilation, no more
            self._file(key).save(key, code)


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        sources = _digest_of_kernels(Path(inspect.getfile(function)).parent)
        self._cache_file: Any = _FilePerKey(self.cache_path, self._impl.filename_base, sources)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import its whole compiler, and SciPy. Finished code needs only the runtime."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)  # type: ignore[no-untyped-call]


def kernel(function: F) -> F:
    """Compile on first call, without the GIL or fast-math, and keep the code on disk where that is possible.

    Division by zero follows NumPy. Kernels may call those of their own package: editing any renews them all.
    """
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)
