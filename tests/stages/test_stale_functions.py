"""A function's results follow the files, modules and variables that it reads while it runs."""

import os

import numpy as np
import pytest

import thermoseg
from tests.study import figures

HEAD = "import functools, importlib, os, pathlib\nimport numpy as np\nHERE = pathlib.Path(__file__).parent\n"
READ = "@functools.cache\ndef read(path):\n    return int(pathlib.Path(path).read_text().split()[-1])\n"
# The file that holds the level, the keywords, and how the function gets it.
CASES = {
    "keyword": ("best.txt", {"weights": "best.txt"}, "level = read(weights)"),
    "listed": ("best.txt", {"weights": {"folds": ["best.txt"]}}, "level = read(weights['folds'][0])"),
    "folder": ("saved/0.txt", {"weights": "saved"}, "level = read(f'{weights}/{0}.txt')"),
    "built name": ("fold3.txt", {}, "n = 3; level = read(f'fold{n}.txt')"),
    "built folder": ("runs/try3/best", {}, "n = 3; level = read('runs/try%d/best' % (n + 0))"),
    "built beside": ("code/best.txt", {}, "level = read(f'{HERE}/best.txt')"),
    "added suffix": ("best.txt", {"weights": "best"}, "level = read(weights + '.txt')"),
    "beside": ("code/best.txt", {}, "level = read(HERE / 'best.txt')"),
    "import": ("code/levels.py", {}, "from levels import LEVEL as level"),
    "import of an import": ("code/levels.py", {}, "import between; level = between.LEVEL"),
    "package": ("code/kit/deep/levels.py", {}, "from kit.deep import levels; level = levels.LEVEL"),
    "by name": ("code/levels.py", {}, "level = importlib.import_module('levels').LEVEL"),
    "variable": ("unread.txt", {}, "level = int(os.environ['MY_LEVEL'])"),
}


@pytest.mark.parametrize("case", CASES)
def test_an_edit_is_seen_and_nothing_else_is_computed_again(study, monkeypatch, case):
    name, keywords, line = CASES[case]
    holder, code = study.root / name, study.root / "code"
    for folder in (holder.parent, code):
        folder.mkdir(parents=True, exist_ok=True)
    (code / "between.py").write_text("from levels import *\n")
    # 'out', 'faces' and '.' name folders that change with every run.
    body = (
        f"    {line}\n    print('out', 'faces', '.', file=open('calls.log', 'a'))\n    return frame > level\n"
    )
    (code / "mine.py").write_text(f"{HEAD}{READ}def warm(frame, weights=None):\n{body}")
    study.settings |= {"select": ["mine"], "methods": {"mine": {"function": f"{code}/mine:warm", **keywords}}}
    monkeypatch.chdir(study.root)

    for level, computed in ((100, 12), (100, 0), (120, 12)):
        if computed:
            holder.write_text(f"LEVEL = {level}\n")
            os.utime(holder, (1e9, 1e9))  # neither its size nor its time tells
            monkeypatch.setenv("MY_LEVEL", str(level))
        results = study.run()
        assert (figures(results)["failed"], figures(results, "mine")["computed"]) == ([], computed)
        opened = thermoseg.open(study.out)
        assert np.array_equal(opened["mask"][0], opened["thermogram"] > level)
