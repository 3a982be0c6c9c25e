"""A user's function as a method: sent to the workers whole, and versioned by its code."""

import hashlib
import importlib
import inspect
import site
import sys
import sysconfig
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np
from pydantic import ConfigDict

from thermoseg.errors import UsageError
from thermoseg.segmentation.method import Arrays, Frame, Method, Segmented, Step
from thermoseg.settings import Settings


class Keywords(Settings):
    model_config = ConfigDict(extra="allow")


class _Packed:
    """Unpacks only when called, so that a worker which lacks one of its imports fails with a message."""

    def __init__(self, payload: bytes) -> None:
        self.payload = payload

    def __call__(
        self, frame: Frame, params: Keywords, model: Arrays | None, steps: list[Step] | None
    ) -> Segmented:
        value = _unpack(self.payload)(frame.copy(), **(params.model_extra or {}))
        mask, confidence = value if isinstance(value, tuple) else (value, None)
        mask = np.asarray(mask)
        if mask.shape != frame.shape:
            raise ValueError(f"it returned the shape {mask.shape} for a frame of {frame.shape}")
        if mask.dtype != bool and not np.isin(mask, (0, 1, 255)).all():
            raise ValueError("it returned other values than 0, 1 and 255: return a boolean mask")
        return Segmented(mask.astype(bool), None if confidence is None else float(confidence))


_unpack = lru_cache(8)(cloudpickle.loads)


def method_of(name: str, function: str | Callable[..., Any], keywords: dict[str, Any]) -> Method[Keywords]:
    where = f"methods.{name}.function"
    function = _import(function, where) if isinstance(function, str) else function
    try:
        inspect.signature(function).bind(None, **keywords)
    except TypeError as error:
        raise UsageError(f"{where}: cannot be called with a frame and {keywords}: {error}") from None
    home = inspect.getmodule(function)
    local = [module for module in _modules_beside(home) if module.__name__ != "__main__"]
    for module in local:
        cloudpickle.register_pickle_by_value(module)
    try:
        payload = cloudpickle.dumps(function)
    except Exception as error:
        raise UsageError(f"{where}: cannot be sent to workers: {error}") from None
    finally:
        for module in local:
            cloudpickle.unregister_pickle_by_value(module)
    # An installed function travels by name alone, so its package's source stands for it.
    source = b"" if home in local else _package_source(home)
    return Method(name, hashlib.sha256(payload + source).hexdigest(), Keywords, _Packed(payload))


def _import(reference: str, where: str) -> Callable[..., Any]:
    module, _, name = reference.rpartition(":")
    if not module:
        raise UsageError(f"{where}: write '{reference}' as module:function")
    path, bytecode = list(sys.path), sys.dont_write_bytecode
    if module.endswith(".py"):
        folder, module = Path(module).parent, Path(module).stem
        sys.path.insert(0, str(folder))
    known = dict(sys.modules)
    sys.dont_write_bytecode = True  # Python would miss an edit made within the same second
    try:
        importlib.invalidate_caches()
        function: Callable[..., Any] = getattr(importlib.import_module(module), name)
    except Exception as error:
        raise UsageError(f"{where}: cannot load {reference}: {type(error).__name__}: {error}") from None
    finally:
        sys.path[:], sys.dont_write_bytecode = path, bytecode
    # Forgetting the user's own modules sends them by value, and shows their edits to a notebook's next run.
    for fresh in _modules_beside(sys.modules[module]):
        if fresh.__name__ not in known:
            del sys.modules[fresh.__name__]
    return function


def _file_of(module: ModuleType | None) -> str:
    return (vars(module).get("__file__") or "") if isinstance(module, ModuleType) else ""


def _modules_beside(home: ModuleType | None) -> list[ModuleType]:
    """The loaded modules of the user's own project, which workers elsewhere do not have."""
    installed = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
    installed += (str(Path(__file__).parents[1]),)
    if home is None or _file_of(home).startswith(installed):
        return []
    root = Path(_file_of(home)).parents[(home.__package__ or "").count(".")] if _file_of(home) else Path.cwd()
    return [
        module
        for name, module in list(sys.modules.items())
        if (file := _file_of(module)).startswith(f"{root}/")
        and file.endswith(".py")
        and not file.startswith(installed)
        and name == module.__name__
    ]


def _package_source(module: ModuleType | None) -> bytes:
    if module is None or module.__name__ == "__main__" or not _file_of(module):
        return b""
    file = Path(_file_of(module))
    return b"".join(
        path.read_bytes() for path in (sorted(file.parent.rglob("*.py")) if module.__package__ else [file])
    )
