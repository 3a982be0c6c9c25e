"""The kernels' disk cache, in fresh processes."""

import os
import subprocess
import sys

import pytest

HEADER = "import numpy as np\nfrom thermoseg.compiled import kernel\n"
INNER = HEADER + "@kernel\ndef factor(): return {}\n"
OUTER = (
    HEADER
    + """from inner import factor
@kernel
def scaled(value): return np.full(2, value)[0] * factor()
import sys
print(scaled(eval(sys.argv[1])), "loaded" if scaled.stats.cache_hits else "compiled")
"""
)


@pytest.fixture
def start(tmp_path):
    (tmp_path / "inner.py").write_text(INNER.format(2))
    (tmp_path / "outer.py").write_text(OUTER)
    inherited = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}

    def start(argument, **environment):
        command = [sys.executable, "-B", "-W", "error", tmp_path / "outer.py", argument]
        return subprocess.Popen(command, env=inherited | environment, stdout=subprocess.PIPE, text=True)

    return start


def said(process):
    return process.communicate()[0].strip()


def test_racing_workers_leave_a_right_cache_which_an_edit_or_damage_renews(start, tmp_path):
    assert list(map(said, [start("3"), start("1.5")])) == ["6 compiled", "3.0 compiled"]
    assert list(map(said, [start("3"), start("1.5")])) == ["6 loaded", "3.0 loaded"]
    for file in (tmp_path / "__pycache__").glob("outer*.nbc"):
        file.write_bytes(file.read_bytes()[:100])
    assert said(start("3")) == "6 compiled"
    (tmp_path / "inner.py").write_text(INNER.format(5))
    assert said(start("3")) == "15 compiled"


def test_it_runs_where_nothing_is_writable(start, tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # a file in a folder's place stops root too
    assert said(start("3", HOME=str(blocked), XDG_CACHE_HOME=str(blocked))) == "6 compiled"
