"""A version for a user's function: it changes with the code and values that the function can reach.

Neither the source file nor the pickle will do. The file may be newer than the code that is loaded, and says
nothing of helpers; a pickle differs from one process to the next.
"""

import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_INSTALLED = (
    *site.getsitepackages(),
    site.getusersitepackages(),
    sysconfig.get_path("stdlib"),
    str(Path(__file__).parents[1]),
)


def is_users(module: ModuleType | None) -> bool:
    """Whether a module is the user's own, which workers elsewhere do not have. An unloaded one is."""
    if module is None or module.__name__ == "__main__":
        return True
    file = vars(module).get("__file__") or ""
    return file.endswith(".py") and not file.startswith(_INSTALLED)


def fingerprint(function: Any) -> str:
    root = sys.modules.get(getattr(getattr(function, "func", function), "__module__", ""))
    return _Walk().digest((function, [] if root is None or is_users(root) else _sources(root)))


def _sources(module: ModuleType) -> list[bytes]:
    """Of an installed function's package, which may be the user's, installed again under one version."""
    if not (file := vars(module).get("__file__")):
        return []
    files = sorted(Path(file).parent.rglob("*.py")) if module.__package__ else [Path(file)]
    return [path.read_bytes() for path in files]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


class _Walk:
    def __init__(self) -> None:
        self.seen: dict[int, tuple[Any, str]] = {}  # holding each value keeps its id from being used again

    def digest(self, value: Any) -> str:
        if isinstance(value, bytes):
            return hashlib.sha256(value).hexdigest()
        if value is None or isinstance(value, str | int | float | complex):
            return repr(value)
        if id(value) not in self.seen:
            self.seen[id(value)] = value, "itself"
            parts = [self.digest(part) for part in self._parts(value)]
            ordered = sorted(parts) if isinstance(value, set | frozenset) else parts
            self.seen[id(value)] = value, self.digest(repr((type(value).__name__, ordered)).encode())
        return self.seen[id(value)][1]

    def _parts(self, value: Any) -> Any:
        if type(value) in (list, tuple, set, frozenset):
            return value
        if type(value) is dict:
            return value.items()
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable
        if isinstance(value, ModuleType):
            if is_users(value):
                return [item for item in vars(value).items() if not item[0].startswith("__")]
            return value.__name__, str(vars(sys.modules[value.__name__.partition(".")[0]]).get("__version__"))
        if isinstance(value, FunctionType | type):
            return self._definition(value)
        if isinstance(value, property):
            return value.fget, value.fset
        if wrapped := getattr(value, "__wrapped__", None):  # a cache or a compiler, whose state is no matter
            return (wrapped,)
        with suppress(Exception):  # what cannot be pickled is known by its type alone
            reduced = value.__reduce_ex__(4)
            return [list(part) if isinstance(part, Iterator) else part for part in reduced]
        return (type(value),)

    def _definition(self, value: FunctionType | type) -> Any:
        home = sys.modules.get(value.__module__)
        if isinstance(value, type):
            return (value.__bases__, dict(vars(value))) if is_users(home) else (home, value.__qualname__)
        cells = []
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # not yet assigned
                cells.append(cell.cell_contents)
        if not is_users(home):
            return home, value.__qualname__, cells
        reached = {
            name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__
        }
        return value.__code__, value.__defaults__, value.__kwdefaults__, cells, reached
