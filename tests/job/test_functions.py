"""A function's version is the same in every process, and changes with all that it reaches."""

import os
import subprocess
import sys

FILES = {
    "elsewhere/helpers.py": "def level():\n    return 100\n",
    "job/pack/__init__.py": "",
    "job/pack/sibling.py": "import numpy as np\nWEIGHTS = np.array([1, 2])\n",
    "job/pack/mine.py": """
from functools import lru_cache, partial
import numba
import helpers
from . import sibling

@lru_cache
def cached():
    return 3

@numba.njit
def compiled(frame):
    return frame + 4

class Model:
    def __init__(self):
        self.offset = 5
    def __call__(self, frame, extra):
        assert "a" in {"a", "b", "c", "d"}
        return compiled(frame) > helpers.level() + sibling.WEIGHTS.sum() + cached() + self.offset + extra

segment = partial(Model(), extra=6)
""",
    "job/job.toml": "select = ['m']\n[datasets.a]\npath = 'a'\n[methods.m]\nfunction = 'pack.mine:segment'",
}
SCRIPT = """
import sys, numpy as np
from thermoseg.job.files import load_job
from thermoseg.job.methods import resolve_methods
variant = resolve_methods(load_job(sys.argv[1]))["m"]
sys.path[:] = [path for path in sys.path if "elsewhere" not in path]
mask = variant.method.segment(np.arange(200, dtype="u1")[None], variant.params, None, None).mask
print(variant.method.version, mask.argmax())
"""


def test_the_version_follows_the_code(tmp_path):
    def version_and_level(seed):
        environment = os.environ | {"PYTHONHASHSEED": str(seed), "PYTHONPATH": str(tmp_path / "elsewhere")}
        command = [sys.executable, "-c", SCRIPT, tmp_path / "job/job.toml"]
        return tuple(subprocess.check_output(command, env=environment, text=True).split())

    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    seen = [version_and_level(1)]
    assert (version_and_level(2), seen[0][1]) == (seen[0], "114")
    edits = [("elsewhere/helpers.py", "100"), ("job/pack/sibling.py", "1, 2")]
    for name, number in [*edits, *(("job/pack/mine.py", str(number)) for number in range(3, 7))]:
        (tmp_path / name).write_text((tmp_path / name).read_text().replace(number, f"{number} + 1"))
        seen.append(version_and_level(1))
    assert len({version for version, _ in seen}) == len(seen)
