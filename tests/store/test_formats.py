"""formatN.zip is an OUT of store format N, which every later version must open whole. Never write one again.

Each holds three runs on synthetic frames, the first with verification and a report, and a forgotten subject.
The last has a gate against run 1. format2-frames.zip has the files that run 1 of formats 2 and 3 read.
"""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

import thermoseg
from tests.study import command, figures, save
from thermoseg.commands.pipeline import execute
from thermoseg.commands.session import job_at
from thermoseg.job.files import with_overrides, with_settings
from thermoseg.store.groups import FORMAT


@pytest.fixture(params=[1, 2, 3])
def version(request):
    return request.param


@pytest.fixture
def out(tmp_path, version):
    shutil.unpack_archive(Path(__file__).with_name(f"format{version}.zip"), tmp_path)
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


def test_it_can_be_cross_validated_from_the_store(out, scheduler):
    job = with_overrides(job_at(out)[0], methods="method1", scheduler=scheduler, folds="subject")
    found = figures(execute(with_settings(job, verification=None), "segment", from_store=True))
    assert (found["split"]["folds"], found["methods"]["method1"]["scored"]) == (3, found["labelled"])


def test_a_later_run_stores_no_frame_again_and_meets_its_baseline(out, version, tmp_path, scheduler):
    opened, rows = thermoseg.open(out, run=1).load(), ["image,mask,subject,split"]
    for at in range(opened.sizes["frame"]):
        frame = opened.isel(frame=at)
        save(tmp_path / f"faces/images/{at}.png", frame["thermogram"].values)
        save(tmp_path / f"faces/masks/{at}.png", frame["reference"].values)
        rows.append(f"images/{at}.png,masks/{at}.png,{frame['subject'].item()},{frame['split'].item()}")
    if version >= 2:  # moved files are found by their bytes, and builds of Pillow write different ones
        shutil.unpack_archive(Path(__file__).with_name("format2-frames.zip"), tmp_path / "faces/images")
    (tmp_path / "faces/manifest.csv").write_text("\n".join(rows))
    gates = {"baseline": 1, "require": [{"method": "cho", "measure": "e1", "within": 1}]}
    job = {"datasets": {"faces": {"path": tmp_path / "faces"}}, "methods": ["cho"], "gates": gates}
    pixels = [*out.glob("*/blocks/*"), *out.glob("*/references/*")]
    results = thermoseg.run(job, out, scheduler=scheduler)
    assert [*out.glob("*/blocks/*"), *out.glob("*/references/*")] == pixels
    (finding,) = results.summary["health"]["findings"]  # all frames have moved, but one that run 1 lacked
    lacking = set(thermoseg.open(out, run=3)["path"].values) - set(opened["path"].values)
    assert (finding["kind"], set(finding["examples"])) == ("lost_frames", lacking)
    before = opened["e1"].sel(algorithm="cho").mean().item()
    assert results.run.gates[0]["value"] == pytest.approx(figures(results, "cho")["e1"] - before, abs=1e-12)
    assert json.loads((out / "store.zarr/zarr.json").read_text())["attributes"]["thermoseg_format"] == FORMAT

    assert command("prune", out, "--keep", 1, "--yes", "--scheduler", scheduler).returncode == 0
    assert thermoseg.open(out, run=1).equals(opened)
    assert not list(out.glob("*/ledger/*/*"))


def test_another_person_can_be_forgotten_in_it(out):
    first, *others = sorted(set(thermoseg.open(out)["subject"].values.tolist()))
    done = command("forget", out, "--subject", first, "--yes", "--workers", 1)
    assert done.returncode == 0, done.stderr
    assert set(thermoseg.open(out)["subject"].values) == set(others)
    assert command("status", out, "--check", "--workers", 1).returncode == 0


def test_a_store_that_has_been_written_to_is_one_that_version_0_2_refuses(out):
    """It reads format 2, but not today's records: its `prune` would stop halfway, and block later runs."""
    assert command("prune", out, "--keep", 1, "--yes", "--workers", 1).returncode == 0
    assert json.loads((out / "store.zarr/zarr.json").read_text())["attributes"]["thermoseg_format"] > 2
