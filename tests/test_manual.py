"""The manual's commands and code, run as they are printed."""

import json
import re
import shutil
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from tests.labelling import resave
from tests.shell import run, run_block
from tests.study import phantom, save
from thermoseg.job.files import load_job
from thermoseg.phantoms import write_dataset
from thermoseg.phantoms.study import BREATHS_A_MINUTE

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    """The language and text of each code block of a page, apart from the `text` blocks that show output."""
    found = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.M | re.S)
    return [(language, text) for language, text in found if language != "text"]


def follow(page, folder):
    """Write the page's files and run its commands. Returns what each block of those printed."""
    printed = []
    for language, text in blocks(page):
        if language == "sh":
            printed.append(run_block(folder, text))
        else:
            (folder / text.split()[1]).write_text(text)
    return printed


def test_the_way_from_recordings_to_a_studys_result(tmp_path):
    measured, exported, breathing = follow("recordings.md", tmp_path)
    changes = pd.read_csv(tmp_path / "out/report/study/changes.csv").set_index("region")
    assert changes.loc[["nose", "forehead"], "change"].tolist() == pytest.approx([-0.5, 0], abs=0.05)
    assert "in 12 participants" in measured and "Health: ok" in measured
    assert "12 videos written" in exported
    assert float(breathing.split()[0]) == pytest.approx(BREATHS_A_MINUTE, abs=0.5)
    example = blocks("temperatures.md")[0][1]
    assert run(tmp_path, sys.executable, "-c", example).split()[:3] == ["time", "face", "unit"]


def test_verifying_with_sessions_apart(tmp_path):
    for subject, name in enumerate(["ada", *"bcdefg"]):
        for frame, day in enumerate(["monday", "friday"]):
            save(tmp_path / "staff" / name / day / "1.png", phantom(subject, frame).frame)
    save(tmp_path / "visitor.png", phantom(0, 2).frame)
    (printed,) = follow("verification.md", tmp_path)
    assert "Sessions apart" in printed
    frr, decision = printed.splitlines()[-2:]
    assert float(frr) < 0.5 and decision.startswith("Decision(accepted=True")


def test_the_way_through_a_bad_night(tmp_path):
    (_, job), *steps = blocks("nightly.md")[:4]
    (tmp_path / "nightly.toml").write_text(job)
    # The tutorial's test runs the demo; only its frames matter here.
    write_dataset(tmp_path / "demo/synthetic", subjects=2, frames=4)
    good, bad, mended = (
        run_block(tmp_path, text.removeprefix("thermoseg demo --out demo")).splitlines() for _, text in steps
    )
    assert good[-1] == "Health: ok (8 new frames). Gates: all passed."
    assert bad[-2].startswith("Health: attention: frozen frames") and bad[-1] == "status 4"
    assert [re.findall(r"\w+", line)[-1] for line in mended[-3:]] == ["ok", "frames", "ok"]


def test_the_tutorial_ends_in_a_table(tmp_path):
    printed = follow("tutorial.md", tmp_path)
    assert printed[0].startswith("synthetic: ")
    assert "computed 120 masks and reused 720" in printed[-3]
    assert "training frames that moved most" in printed[-3]
    assert "computed 60 masks and reused 840" in printed[-2]  # the new value, on the training frames
    assert re.search(r"warmest & .*0\.\d{3}", printed[-1])


def test_the_experiments(tmp_path):
    write_dataset(tmp_path / "faces", subjects=5, frames=2)
    write_dataset(tmp_path / "outdoor", subjects=2, frames=2, seed=1)
    folds, across, sweep = follow("experiments.md", tmp_path)
    assert "10 frames in 5 folds, pooled" in folds
    methods = json.loads((tmp_path / "out/summary.json").read_text("utf-8"))["datasets"]["faces"]["methods"]
    gap = methods["pavlidis"]["pooled"]["e1_differences"]["method2"]
    assert gap["mean"] == pytest.approx(methods["pavlidis"]["e1"] - methods["method2"]["e1"])
    assert gap["interval"][0] < gap["mean"] < gap["interval"][1]
    assert "E1 gap from" in (tmp_path / "out/report/faces/folds.csv").read_text("utf-8")
    assert "outdoor: 2 test frames, trained on indoor" in across
    assert "indoor E1,indoor IoU,outdoor E1" in (tmp_path / "across/report/datasets.csv").read_text("utf-8")
    assert "The test figures are those of contour.mu = " in sweep
    assert "method2: contour.mu" in (tmp_path / "sweep/report.html").read_text("utf-8")


def test_the_torch_example_learns_the_demos_faces(tmp_path):
    pytest.importorskip("torch")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (recipe,) = [text for _, text in blocks("jobs.md") if "small_net.toml" in text]
    demo, training = recipe.splitlines()
    assert demo == "thermoseg demo --out demo"  # which the tutorial's test runs; only its frames matter here
    write_dataset(tmp_path / "demo/synthetic", subjects=4, frames=4)
    run_block(tmp_path, training)
    methods = json.loads((tmp_path / "out/summary.json").read_text("utf-8"))["datasets"]["demo"]["methods"]
    assert methods["small_net"]["iou"] > max(0.7, methods["cho"]["iou"])


def test_the_python_page_and_reading_the_store_without_thermoseg(study):
    study.write_manifest()
    ((_, example),), ((_, reading),) = blocks("python.md"), blocks("store.md")
    assert 0 < float(run(study.root, sys.executable, "-c", example)) < 0.2
    path, warmth = run(
        study.root, sys.executable, "-c", "import sys; sys.modules['thermoseg'] = None\n" + reading
    ).split()
    assert (path, float(warmth) > 128) == ("images/person0/0.png", True)


@pytest.mark.parametrize("page", ["jobs.md", "nightly.md"])
def test_job_examples_are_valid(page):
    examples = [tomllib.loads(text) for language, text in blocks(page) if language == "toml"]
    assert [load_job({"datasets": {"indoor": {"path": "a"}}} | example) for example in examples]


def test_links_lead_somewhere():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    ]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_way_to_labels_and_back(study):
    shutil.rmtree(study.folder / "masks")
    (_, there), (_, back) = blocks("labelling.md")
    assert "thermoseg run out --labels labels" in run_block(study.root, there)
    resave(min(study.root.glob("labels/*.json")), tick=True)
    printed = run_block(study.root, back)
    assert "1 reference mask" in printed
    assert "nobody has corrected or ticked: 11" in printed
