"""The modules that a user's code imports while it runs, found without importing them."""

import dis
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from types import CodeType


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """Yield a code object, and the code objects of all functions and classes inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def imported_names(code: CodeType, package: str | None) -> Iterator[str]:
    """Yield each name that some code may import as a module: `from a import b` gives a and a.b.

    `package` is the package from which the code's relative imports start.
    """
    for part in nested_code(code):
        if {"import_module", "__import__"} & set(part.co_names):
            texts = (constant for constant in part.co_consts if isinstance(constant, str))
            yield from (text for text in texts if all(map(str.isidentifier, text.split("."))))
        instructions = [
            instruction for instruction in dis.get_instructions(part) if instruction.opname != "EXTENDED_ARG"
        ]
        for level, members, instruction in zip(
            instructions, instructions[1:], instructions[2:], strict=False
        ):
            if instruction.opname == "IMPORT_NAME":
                with suppress(ImportError):  # a relative import outside a package fails when it runs
                    name = resolve_name("." * level.argval + instruction.argval, package)
                    yield name
                    yield from (f"{name}.{member}" for member in members.argval or ())


def specs_of(name: str, folders: Sequence[str]) -> Iterator[ModuleSpec]:
    """Yield importlib's specs for "a", "a.b" and "a.b.c", given the `name` "a.b.c", as far as they exist.

    Nothing is imported. `folders` are searched before Python's own path.
    """
    top, *inner = name.split(".")
    beside = PathFinder.find_spec(top, folders)
    found = (finder.find_spec(top, None) for finder in sys.meta_path)
    # A plain folder of that name yields to any module.
    spec = beside if beside and beside.origin else next(filter(None, found), beside)
    while spec:
        yield spec
        if not inner or not spec.submodule_search_locations:
            return
        # By its last name alone, since a full one would make the finder look for the imported package.
        full = f"{spec.name}.{inner[0]}"
        if spec := PathFinder.find_spec(inner.pop(0), list(spec.submodule_search_locations)):
            spec.name = full
