"""format1.zip is an OUT of store format 1, which every later version must open whole. Never write it again.

It holds three runs on synthetic frames, the first with verification and a report, and one forgotten subject.
"""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

import thermoseg
from tests.study import command


@pytest.fixture
def out(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format1.zip"), tmp_path)
    return tmp_path / "out"


def test_every_run_opens_with_the_pixels_and_figures_that_were_stored(out):
    expected = json.loads((out.parent / "expected.json").read_text())
    assert len(expected) == 3
    for number, facts in expected.items():
        opened = thermoseg.open(out, run=int(number))
        for name, digest in facts["sha256"].items():
            assert hashlib.sha256(opened[name].values.tobytes()).hexdigest() == digest
        assert opened["path"].values.tolist() == facts["paths"]
        assert opened["e1"].mean("frame").values == pytest.approx(facts["e1"])


def test_every_command_works_on_it(out, tmp_path):
    for arguments in (
        ["status", "--check"],
        ["history"],
        ["compare", 1, 3],
        ["export", "--method", "method1", "--format", "model", "--to", tmp_path / "model.npz"],
        ["report"],
        ["prune", "--keep", 1, "--yes"],
    ):
        done = command(arguments[0], out, *arguments[1:])
        assert done.returncode == 0, done.stderr
    assert json.loads((out / "summary.json").read_text())["datasets"]["faces"]["subjects"] == 3


def test_another_person_can_be_forgotten_in_it(out):
    first, *others = sorted(set(thermoseg.open(out)["subject"].values.tolist()))
    done = command("forget", out, "--subject", first, "--yes", "--workers", 1)
    assert done.returncode == 0, done.stderr
    assert set(thermoseg.open(out)["subject"].values) == set(others)
    assert command("status", out, "--check", "--workers", 1).returncode == 0
