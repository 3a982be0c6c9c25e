"""The commands as users type them, each on a local cluster of its own."""

import json
import subprocess
import sys

import pytest

from tests.study import Study, assert_same, command
from thermoseg.results.runs import Results
from thermoseg.store.out import open_store


@pytest.fixture
def faces(tmp_path):
    study = Study(tmp_path, None)
    study.write_manifest()
    return study.folder


def succeeds(*arguments, status=0, **options):
    done = command(*arguments, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr and "Warning" not in done.stderr
    return done.stdout


def test_a_day_with_the_commands(faces, tmp_path):
    out, sources = tmp_path / "out", sorted(faces.rglob("*"))
    assert "12 frames" in succeeds("ingest", faces, "--out", out, "--dry-run")
    assert not out.exists()
    succeeds("ingest", faces, "--out", out)
    assert "computed 72 masks" in succeeds("segment", "--out", out)
    printed = succeeds("evaluate", out)
    assert "segmentation of 6 test frames" in printed
    assert (
        "eigenface validation" not in printed and "Recognition across" not in printed
    )  # they would say nothing
    succeeds("report", out)
    answer, work, _, verdict = succeeds("run", faces, "--out", out).splitlines()
    assert "has the lowest error" in answer and "nothing to compute" in work
    assert verdict == "Health: ok (no new frames)."
    assert "head/paper" in succeeds("verify", faces, "--out", out, "--repeats", 2)
    summary = json.loads((out / "summary.json").read_text())["datasets"]["faces"]
    assert (summary["methods"]["method2"]["reused"], summary["recognition"]["frames"]) == (12, 6)
    assert summary["verification"]["face"].keys() >= {"rank1", "eer", "eer_raw"}
    assert "6 finished runs" in succeeds("status", out)
    assert "No damage" in succeeds("status", out, "--check")
    assert "evaluate" in succeeds("history", out)
    assert "From run 5 to run 6" in succeeds("compare", out)
    outcome, files = succeeds("export", out, "--method", "cho", "--to", tmp_path / "masks").splitlines()
    assert outcome.startswith("Exported the masks of cho from run") and outcome.endswith("masks: 12 written.")
    assert "PNG file in which the face is 255" in files
    assert "drop runs 1" in succeeds("prune", out, status=2)
    assert "Pruned" in succeeds("prune", out, "--yes")
    assert "source files remain" in succeeds("forget", out, "--subject", "person2", "--yes")
    assert json.loads((out / "summary.json").read_text())["datasets"]["faces"]["frames"] == 8
    assert sorted(faces.rglob("*")) == sources
    assert {path.name for path in tmp_path.iterdir()} == {"faces", "out", "masks"}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("run faces", 2, "--out"),
        ("run nowhere --out out", 1, "nowhere"),
        ("run job.toml", 2, "job.toml"),
        ("run faces --out out --methods chovese", 2, "did you mean"),
        ("run faces --out faces", 2, "not empty"),
        ("run faces --out out --external mine", 2, "NAME=DIR"),
        ("run faces --out out --external mine=nowhere", 1, "nowhere"),
        ("status faces", 2, "holds no thermoseg store"),
        ("export out --method cho --format model --to s3://b/m.npz", 2, "local file"),
        ("explain faces/manifest.csv", 1, "manifest.csv"),
    ],
)
def test_bad_input_gets_one_line(faces, tmp_path, arguments, status, message):
    done = command(*arguments.split(), cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (status, 1), done.stderr
    assert message in done.stderr
    assert not (tmp_path / "out").exists()


def test_an_out_inside_the_dataset_is_not_read_as_frames(faces):
    (faces / "manifest.csv").unlink()
    images = faces / "images"
    succeeds("run", images, "--out", images / "out", "--methods", "cho")
    assert "nothing to compute" in succeeds("run", images, "--out", images / "out", "--methods", "cho")
    assert json.loads((images / "out/summary.json").read_text())["datasets"]["images"]["skipped"] == []


def test_help_imports_no_heavy_library():
    script = "import sys, thermoseg.cli; print({'numpy', 'pydantic', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_terravic_meets_its_bounds_whatever_the_workers_and_blocks(data, tmp_path):
    for workers, frames in ((1, 7), (2, 64)):
        job = tmp_path / f"{frames}.toml"
        settings = f"out = '{frames}'\nblock_frames = {frames}\ncluster.kind = 'local'"
        job.write_text(f"{settings}\n[datasets.t]\npath = '{data}/terravic'")
        succeeds(
            "evaluate", job, "--workers", workers, "--external", f"authors={data}/terravic-authors-method2"
        )
    small, large = (Results.find(open_store(tmp_path / name)) for name in ("7", "64"))
    assert_same(small, large)
    rows = large.summary["datasets"]["t"]["methods"]
    bounds = {"cho": 0.18, "pavlidis": 0.085, "chan_vese": 0.10, "method1": 0.085, "method2": 0.065}
    assert [name for name, bound in bounds.items() if rows[name]["e1"] > bound] == []
    assert rows["method2"]["e2"] <= 0.052
    assert (rows["authors"]["missing"], round(rows["authors"]["e1"], 3)) == (0, 0.061)
