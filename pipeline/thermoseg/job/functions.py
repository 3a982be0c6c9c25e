"""A user's function as a method: sent to the workers whole, and versioned by its code."""

import importlib
import inspect
import io
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np
from pydantic import ConfigDict

from thermoseg.errors import UsageError
from thermoseg.job.fingerprint import fingerprint, is_users
from thermoseg.job.options import FROM_PYTHON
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


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type(_unpack)) and is_users(sys.modules.get(value.__module__)):
            return _cached, (value.__wrapped__, value.cache_parameters())  # it would travel by name
        return super().reducer_override(value)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def method_of(name: str, function: str | Callable[..., Any], keywords: dict[str, Any]) -> Method[Keywords]:
    where = f"methods.{name}.function"
    function = _import(function, where) if isinstance(function, str) else function
    try:
        with suppress(ValueError):  # a compiled function may have no signature
            inspect.signature(function).bind(None, **keywords)
    except TypeError as error:
        raise UsageError(f"{where}: cannot be called with a frame and {keywords}: {error}") from None
    try:  # the results' key and the run's record hold them as JSON
        json.dumps(keywords, allow_nan=False, default=os.fspath)
    except (TypeError, ValueError):
        raise UsageError(
            f"methods.{name}: keywords must be text, finite numbers, booleans, or lists or tables of them"
        ) from None
    own, payload = _users_modules(), io.BytesIO()
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(payload).dump(function)
        version = fingerprint(function)
    except Exception as error:
        raise UsageError(f"{where}: cannot be sent to workers: {error}") from None
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)
    return Method(name, version, Keywords, _Packed(payload.getvalue()))


def _import(reference: str, where: str) -> Callable[..., Any]:
    """`reference` is module:function, where the module may follow the folder in which to look."""
    if reference.startswith(FROM_PYTHON):
        raise UsageError(f"{where}: was passed to thermoseg.run, so only that call can run it again")
    place, _, name = reference.rpartition(":")
    if not place:
        raise UsageError(f"{where}: write '{reference}' as module:function")
    folder, _, module = place.removesuffix(".py").rpartition("/")
    path, bytecode, known = list(sys.path), sys.dont_write_bytecode, set(sys.modules)
    sys.path[:0] = filter(None, [folder])
    sys.dont_write_bytecode = True  # Python would miss an edit made within the same second
    try:
        importlib.invalidate_caches()
        function: Callable[..., Any] = getattr(importlib.import_module(module), name)
    except (Exception, SystemExit) as error:  # a script that runs when it is imported may end in sys.exit
        raise UsageError(f"{where}: cannot load {reference}: {type(error).__name__}: {error}") from None
    finally:
        sys.path[:], sys.dont_write_bytecode = path, bytecode
        # Once forgotten, the user's modules travel by value, and a notebook's next run sees their edits.
        for fresh in {module.__name__ for module in _users_modules()} - known:
            del sys.modules[fresh]
    return function


def _users_modules() -> list[ModuleType]:
    loaded = [(name, module) for name, module in list(sys.modules.items()) if type(module) is ModuleType]
    return [module for name, module in loaded if name == module.__name__ != "__main__" and is_users(module)]
