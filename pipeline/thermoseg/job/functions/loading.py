"""Make a method of the user's function that a job names: import it, pickle it, and give it a version."""

import importlib
import io
import json
import os
import sys
from collections.abc import Callable, Collection
from functools import lru_cache
from types import ModuleType
from typing import Any, get_args
from uuid import UUID

import cloudpickle

from thermoseg.errors import UsageError
from thermoseg.job.functions.declaration import Declaration, FunctionRole, as_declaration
from thermoseg.job.functions.fingerprint import Fingerprint, fingerprint, is_users_module
from thermoseg.job.functions.isolation import IsolatedMethod
from thermoseg.job.functions.own_methods import KeywordSettings, as_method
from thermoseg.job.functions.process import PackedMethod
from thermoseg.job.options import FROM_PYTHON, MethodTable
from thermoseg.segmentation.method import Method
from thermoseg.store.keys import key_of

FRAME_TIMEOUT = 60  # seconds
FIT_TIMEOUT = 3600
_CACHED = type(lru_cache(print))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # cloudpickle would send a function with lru_cache by name, which workers cannot import.
        if isinstance(value, _CACHED) and is_users_module(sys.modules.get(value.__module__)):
            return _rebuild_cached_function, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _rebuild_cached_function(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def method_of(
    name: str, table: MethodTable, job_folders: Collection[str], run_id: UUID
) -> Method[KeywordSettings]:
    """Return the `Method` for a table with a `function`. The function will run in separate processes.

    `job_folders` are the job's datasets and results, which are no part of the function's version. Methods
    with the same `run_id` share their processes.
    """
    function, keywords = table.function, table.model_extra or {}
    assert function is not None
    where = f"methods.{name}.function"
    folders: list[str] = []
    if isinstance(function, str):
        function, folders = _import_function(function, where)
    method = as_declaration(function)
    roles: tuple[FunctionRole, ...] = ("segment", "load") if table.model else ("segment", "load", "fit")
    method.check(roles, keywords, where)
    try:  # the results' key and the run's record hold them as JSON
        json.dumps(keywords, allow_nan=False, default=os.fspath)
    except (TypeError, ValueError):
        raise UsageError(
            f"methods.{name}: keywords must be text, finite numbers, booleans, or lists or tables of them"
        ) from None
    users_modules, payload = _users_modules(), io.BytesIO()
    for module in users_modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(payload).dump(method)
        fingerprints = {
            role: fingerprint(code, method.keywords_of(role, keywords), folders, job_folders)
            for role in roles
            if (code := getattr(method, role))
        }
    except Exception as error:
        raise UsageError(f"{where}: cannot be sent to workers: {error}") from None
    finally:
        for module in users_modules:
            cloudpickle.unregister_pickle_by_value(module)
    modules = {module: source for found in fingerprints.values() for module, source in found.modules.items()}
    timeouts = table.frame_timeout or FRAME_TIMEOUT, table.fit_timeout or FIT_TIMEOUT
    isolated = IsolatedMethod(name, PackedMethod(payload.getvalue(), modules), *timeouts, run_id)
    return as_method(name, method, keywords, isolated, *_segment_and_fit_versions(method, fingerprints))


def _segment_and_fit_versions(
    method: Declaration, fingerprints: dict[FunctionRole, Fingerprint]
) -> tuple[str, str]:
    """Return two versions for a user's method: one for its masks, and one for its models.

    They are kept apart so that an edit of the user's segment function does not have the model fitted again.
    """
    segment, load, fit = (
        fingerprints[role].version if role in fingerprints else None for role in get_args(FunctionRole)
    )
    return key_of(segment, load, method.input, method.batched), key_of(fit, method.input, method.most_frames)


def check_fit_settings(name: str, table: MethodTable) -> None:
    """Raise a `UsageError` if a table sets `model` or `fit_timeout` for a function that has no `fit`."""
    if (table.model or table.fit_timeout) and declaration_of(name, table).fit is None:
        raise UsageError(f"methods.{name}: model and fit_timeout apply only to a function with a fit")


def declaration_of(name: str, table: MethodTable) -> Declaration:
    """Return the `Declaration` of a table's `function`: the user's segment, load and fit functions.

    If the table gives the function as text, such as "mine:segment", it is imported first.
    """
    function = table.function
    assert function is not None
    if isinstance(function, str):
        function, _ = _import_function(function, f"methods.{name}.function")
    return as_declaration(function)


def functions_of(name: str, table: MethodTable) -> list[Callable[..., Any]]:
    """Return the user's segment function from a method's table, and its load and fit functions if any."""
    method = declaration_of(name, table)
    return [code for role in get_args(FunctionRole) if (code := getattr(method, role))]


def _import_function(reference: str, where: str) -> tuple[Callable[..., Any], list[str]]:
    """Import the function that `reference` names as [folder/]module:function.

    Returns the function, and a list that holds the folder if one is named. `where` begins an error's message.
    """
    if reference.startswith(FROM_PYTHON):
        raise UsageError(f"{where}: was passed to thermoseg.run, so only that call can run it again")
    place, _, name = reference.rpartition(":")
    if not place:
        raise UsageError(f"{where}: write '{reference}' as module:function")
    folder, module = os.path.split(place.removesuffix(".py"))
    path, bytecode, known = list(sys.path), sys.dont_write_bytecode, set(sys.modules)
    folders = [folder] if folder else []
    sys.path[:0] = folders
    sys.dont_write_bytecode = True  # Python would miss an edit made within the same second
    try:
        importlib.invalidate_caches()
        function: Callable[..., Any] = getattr(importlib.import_module(module), name)
    except (Exception, SystemExit) as error:  # a script that runs when it is imported may end in sys.exit
        raise UsageError(f"{where}: cannot load {reference}: {type(error).__name__}: {error}") from None
    finally:
        sys.path[:], sys.dont_write_bytecode = path, bytecode
        # Once unloaded, the user's modules travel by value, and a notebook's next run sees their edits.
        for fresh in {module.__name__ for module in _users_modules()} - known:
            del sys.modules[fresh]
    return function, folders


def _users_modules() -> list[ModuleType]:
    loaded = [(name, module) for name, module in list(sys.modules.items()) if type(module) is ModuleType]
    return [
        module for name, module in loaded if name == module.__name__ != "__main__" and is_users_module(module)
    ]
