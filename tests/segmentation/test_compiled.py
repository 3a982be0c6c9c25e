"""The kernels' disk cache, in fresh processes."""

import ast
import inspect
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import numba
import pytest
from numba.core.caching import FunctionCache, IndexDataCacheFile
from packaging.requirements import Requirement
from packaging.version import Version

import thermoseg

HEADER = "import numpy as np\nfrom thermoseg.compiled import kernel\n"
INNER = HEADER + "from constants import ONE\n@kernel\ndef factor(): return {} * ONE\n"
OUTER = (
    HEADER
    + """from inner import factor
@kernel
def scaled(value): return np.full(2, value)[0] * factor()
import sys
print(scaled(eval(sys.argv[1])), "loaded" if scaled.stats.cache_hits else "compiled")
"""
)
PEEK = (
    HEADER
    + """from thermoseg.segmentation.steps.simd import load, reduce_sum
@kernel
def plain(values, at): return values[at]
@kernel
def vector(values, at): return reduce_sum(load(values, at))
values = np.zeros(30, np.float32)[10:20]  # so that a stray read is harmless
for function, at in ((plain, 9), (plain, 10), (vector, 2), (vector, 3), (vector, -1)):
    try:
        print(int(function(values, at)), end=" ")
    except IndexError:
        print("refused", end=" ")
"""
)
# Ctrl-C comes while LLVM hands the compiled code back to Python.
INTERRUPTED = (
    HEADER
    + """import signal
from numba.core.codegen import CPUCodeLibrary as Library
hook = Library._object_compiled_hook
Library._object_compiled_hook = lambda *given: (signal.raise_signal(signal.SIGINT), hook(*given))
@kernel
def twice(value): return 2 * value
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    twice(1)
except KeyboardInterrupt:
    print("interrupted", twice(2), signal.getsignal(signal.SIGINT) is signal.default_int_handler)
"""
)


@pytest.fixture
def start(tmp_path):
    (tmp_path / "inner.py").write_text(INNER.format(2))
    (tmp_path / "constants.py").write_text("ONE = 1")
    (tmp_path / "outer.py").write_text(OUTER)
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}

    def start(argument, **environment):
        command = [sys.executable, "-B", "-W", "error", tmp_path / "outer.py", argument]
        return subprocess.Popen(command, env=inherited | environment, stdout=subprocess.PIPE, text=True)

    return start


def said(process):
    return process.communicate()[0].strip()


def test_ctrl_c_is_not_lost_while_a_kernel_compiles(start, tmp_path):
    (tmp_path / "outer.py").write_text(INTERRUPTED)
    assert said(start("")) == "interrupted 4 True"


def test_racing_workers_leave_a_right_cache_which_an_edit_or_damage_renews(start, tmp_path):
    assert list(map(said, [start("3"), start("1.5")])) == ["6 compiled", "3.0 compiled"]
    assert list(map(said, [start("3"), start("1.5")])) == ["6 loaded", "3.0 loaded"]
    for file in (tmp_path / "__pycache__").glob("outer*.nbc"):
        file.write_bytes(file.read_bytes()[:100])
    assert said(start("3")) == "6 compiled"
    (tmp_path / "inner.py").write_text(INNER.format(5))
    assert said(start("3")) == "15 compiled"
    (tmp_path / "constants.py").write_text("ONE = -1")  # a file that compiles nothing itself
    assert said(start("3")) == "-15 compiled"


def test_it_runs_where_nothing_is_writable(start, tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # a file in a folder's place stops root too
    assert said(start("3", HOME=str(blocked), XDG_CACHE_HOME=str(blocked))) == "6 compiled"


def test_bounds_checks_cover_vectors_and_are_not_lost_to_the_cache(start, tmp_path):
    (tmp_path / "outer.py").write_text(PEEK)
    assert said(start("")) == "0 0 0 0 0"
    assert said(start("", NUMBA_BOUNDSCHECK="1")) == "0 refused 0 refused refused"


def test_the_private_parts_of_numba_are_where_the_cache_expects_them():
    """Were one renamed, replacing it would silently do nothing."""

    def parameters(function):
        return list(inspect.signature(function).parameters)[1:]

    dispatcher = numba.njit(cache=True)(said)
    assert type(dispatcher._cache) is FunctionCache
    assert type(dispatcher._cache._cache_file) is IndexDataCacheFile
    assert "said" in dispatcher._cache._impl.filename_base
    assert parameters(FunctionCache.load_overload) == ["sig", "target_context"]
    assert parameters(FunctionCache._load_overload) == ["sig", "target_context"]
    assert parameters(IndexDataCacheFile.__init__) == ["cache_path", "filename_base", "source_stamp"]
    assert parameters(IndexDataCacheFile.load) == ["key"]
    assert parameters(IndexDataCacheFile.save) == ["key", "data"]


def test_numba_is_capped_at_the_release_that_the_lock_file_tests():
    root = Path(__file__).parents[2]
    needs = tomllib.loads((root / "pyproject.toml").read_text())["project"]["dependencies"]
    (allowed,) = (each.specifier for each in map(Requirement, needs) if each.name == "numba")
    lines = (root / "requirements.lock").read_text().splitlines()
    (locked,) = (Version(line.removeprefix("numba==")) for line in lines if line.startswith("numba=="))
    assert locked in allowed
    assert f"{locked.major}.{locked.minor + 1}" not in allowed


def test_kernels_use_nothing_whose_edit_would_leave_their_cache_standing():
    """A kernel's cache is renewed only for edits in the kernel's own folder."""
    root = Path(thermoseg.__file__).parent
    uses = set()
    for path in root.rglob("*.py"):
        if "@kernel" not in (source := path.read_text(encoding="utf-8")):
            continue
        statements = ast.parse(source).body
        homes = {
            alias.asname or alias.name: root.joinpath(*node.module.split(".")[1:]).with_suffix(".py")
            for node in statements
            if isinstance(node, ast.ImportFrom) and node.module.startswith("thermoseg")
            for alias in node.names
        }
        for function in statements:
            if "kernel" in map(ast.unparse, getattr(function, "decorator_list", ())):
                nodes = (node for statement in function.body for node in ast.walk(statement))
                uses |= {(path, homes[node.id]) for node in nodes if getattr(node, "id", None) in homes}
    steps = root / "segmentation/steps"
    assert (steps / "contour_kernels.py", steps / "simd.py") in uses
    assert [(path, home) for path, home in uses if home.parent != path.parent] == []
