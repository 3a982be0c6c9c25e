"""A version for a user's function: it changes with the code, values and files that the function can reach.

Neither the source file nor the pickle will do. The file may be newer than the code that is loaded, and says
nothing of helpers; a pickle differs from one process to the next.
"""

import hashlib
import os
import site
import sys
import sysconfig
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.metadata import packages_distributions, version
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from thermoseg.job.functions.late_imports import imported_names, nested_code, specs_of
from thermoseg.job.functions.named_files import digests_of_named_files

_INSTALLED = tuple(
    os.path.normcase(folder) + os.sep
    for folder in (
        *site.getsitepackages(),
        site.getusersitepackages(),
        sysconfig.get_path("stdlib"),
        str(Path(__file__).parents[2]),  # thermoseg itself, wherever it lies
    )
    if folder != sys.prefix  # which Windows counts among the sites, though a project may lie there
)


def is_users_module(module: ModuleType | None) -> bool:
    """Whether a module is the user's own code, and not an installed package.

    None stands for a module that is not loaded, and counts as the user's.
    """
    if module is None or module.__name__ == "__main__":
        return True
    return _is_users_file(vars(module).get("__file__") or "")


def _is_users_file(file: str) -> bool:
    return file.endswith(".py") and not os.path.normcase(file).startswith(_INSTALLED)


class Fingerprint(NamedTuple):
    """The version of a user's function, and the user's modules that it imports only while it runs.

    A pickle of the function lacks those modules, so their source is sent to the workers along with it.
    """

    version: str
    modules: dict[str, tuple[str, bytes]]  # by name: the path and source of each user's module imported late


def fingerprint(
    function: Any, keywords: dict[str, Any], folders: Sequence[str], job_folders: Collection[str]
) -> Fingerprint:
    """Return a function's fingerprint, which changes with all that may change the function's results.

    That covers its code, its `keywords`, and the modules, files and environment variables that it names. The
    user's modules are looked for in `folders` first. `job_folders` are the job's datasets and results, whose
    changes do not count.
    """
    root = sys.modules.get(getattr(getattr(function, "func", function), "__module__", ""))
    hasher = _CodeHasher(folders)
    code = hasher.digest(
        (function, keywords, [] if root is None or is_users_module(root) else _package_sources(root))
    )
    variables = {name: os.environ[name] for name in sorted(hasher.variables & os.environ.keys())}
    files = digests_of_named_files(
        (hasher.texts - hasher.code_files) | set(variables.values()), hasher.base_folders, job_folders
    )
    sources = {name: source for name, (_, source) in sorted(hasher.modules.items())}
    return Fingerprint(
        hasher.digest((code, sources, _installed_versions(hasher.installed), variables, files)),
        hasher.modules,
    )


def _installed_versions(packages: set[str]) -> list[tuple[str, str]]:
    """Return the name and version of each distribution that provides one of the packages."""
    providers = packages_distributions() if packages else {}
    return sorted({(name, version(name)) for package in packages for name in providers.get(package, ())})


def _package_sources(module: ModuleType) -> list[bytes]:
    """Return the contents of the source files in an installed module's package, or of the module alone.

    They are hashed because a user may edit and reinstall a package without changing its version.
    """
    if not (file := vars(module).get("__file__")):
        return []
    files = sorted(Path(file).parent.rglob("*.py")) if module.__package__ else [Path(file)]
    return [path.read_bytes() for path in files]


def _code_names(*names: object) -> bytes:
    """Encode the names of variables or functions as bytes, for hashing.

    `_CodeHasher` takes any text that it meets for the possible name of a file, but does not take bytes so.
    """
    return repr(names).encode()


class _CodeHasher:
    """Hashes a value with all that the value refers to, and collects the strings and imports in it.

    The strings are collected because they may name files, such as a model's weights.
    """

    def __init__(self, folders: Sequence[str]) -> None:
        self.folders = folders
        self.seen: dict[int, tuple[Any, str]] = {}  # holding each value keeps its id from being used again
        self.texts: set[str] = set()  # all text that was met, since any may name a file
        self.code_files: set[str] = set()  # as in `__file__`; only the code reached in them counts
        self.base_folders = {str(Path.cwd()), *folders}  # where a relative name may start
        self.variables: set[str] = set()  # texts that may name an environment variable
        self.modules: dict[str, tuple[str, bytes]] = {}
        self.installed: set[str] = set()  # the installed packages that the code imports while it runs

    def digest(self, value: Any) -> str:
        """Return a text that differs whenever the value, or anything that it refers to, differs."""
        if isinstance(value, bytes):
            return hashlib.sha256(value).hexdigest()
        if isinstance(value, str | PurePath):
            self.texts.add(str(value))
        if value is None or isinstance(value, str | PurePath | int | float | complex):
            return repr(value)
        if id(value) not in self.seen:
            self.seen[id(value)] = value, "itself"
            parts = [self.digest(part) for part in self._contents(value)]
            ordered = sorted(parts) if isinstance(value, set | frozenset) else parts
            self.seen[id(value)] = value, self.digest(repr((type(value).__name__, ordered)).encode())
        return self.seen[id(value)][1]

    def _contents(self, value: Any) -> Any:
        """Return the values that a container, a code object, a module or any other object is made of."""
        if type(value) in (list, tuple, set, frozenset):
            return value
        if type(value) is dict:
            return [(_code_names(key) if type(key) is str else key, item) for key, item in value.items()]
        if isinstance(value, CodeType):
            if {"environ", "getenv"} & set(value.co_names):
                self.variables.update(constant for constant in value.co_consts if isinstance(constant, str))
            names = _code_names(value.co_names, value.co_varnames)
            return value.co_code, value.co_consts, names, value.co_exceptiontable
        if isinstance(value, ModuleType):
            if is_users_module(value):
                return [{name: item for name, item in vars(value).items() if not name.startswith("__")}]
            package = sys.modules[value.__name__.partition(".")[0]]
            return [_code_names(value.__name__, str(vars(package).get("__version__")))]
        if isinstance(value, FunctionType | type):
            return self._definition_contents(value)
        if isinstance(value, property):
            return value.fget, value.fset
        if wrapped := getattr(value, "__wrapped__", None):  # a cache or a compiler, whose state is no matter
            return (wrapped,)
        with suppress(Exception):  # what cannot be pickled is known by its type alone
            reduced = value.__reduce_ex__(4)
            return [list(part) if isinstance(part, Iterator) else part for part in reduced]
        return (type(value),)

    def _definition_contents(self, value: FunctionType | type) -> Any:
        """Return what to hash for a function or class: its code if it is the user's, and else its name."""
        home = sys.modules.get(value.__module__)
        if isinstance(value, type):
            if not is_users_module(home):
                return home, _code_names(value.__qualname__)
            return value.__bases__, vars(value) | {"__module__": None}
        cells = []
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # not yet assigned
                cells.append(cell.cell_contents)
        if not is_users_module(home):
            return home, _code_names(value.__qualname__), cells
        scope = value.__globals__
        self._follow_imports(value.__code__, scope.get("__package__"), scope.get("__file__"))
        names = (name for code in nested_code(value.__code__) for name in code.co_names)
        reached = {name: scope[name] for name in names if name in scope}
        return value.__code__, value.__defaults__, value.__kwdefaults__, cells, reached

    def _follow_imports(self, code: CodeType, package: str | None, file: str | None) -> None:
        """Note the user's modules and the installed packages that some code imports while it runs."""
        if file:
            self.code_files.add(file)
            self.base_folders.add(str(Path(file).parent))
        for name in imported_names(code, package):
            if (top := name.partition(".")[0]) in sys.stdlib_module_names:
                continue
            specs = list(specs_of(name, self.folders))
            if not specs or not _is_users_file(specs[-1].origin or ""):
                self.installed.add(top)
                continue
            for spec in specs:
                if spec.name not in self.modules:
                    self._record_module(spec)

    def _record_module(self, spec: ModuleSpec) -> None:
        """Keep the source of one of the user's modules, and follow that module's imports."""
        if spec.origin is None:  # a folder without __init__.py, for which an empty one stands in
            folder = next(iter(spec.submodule_search_locations or ()))
            self.modules[spec.name] = f"{folder}/__init__.py", b""
            return
        source = Path(spec.origin).read_bytes()
        self.modules[spec.name] = spec.origin, source
        with suppress(SyntaxError):  # the function's frames fail with it, if it is ever imported
            code = compile(source, spec.origin, "exec")
            self.digest(code)  # to collect the module's texts
            self._follow_imports(code, spec.parent, spec.origin)
