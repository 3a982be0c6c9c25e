import numpy as np
import pytest

import thermoseg
from tests.study import figures, phantom, save
from thermoseg.commands.exporting import export_model
from thermoseg.commands.pipeline import execute
from thermoseg.commands.session import job_at
from thermoseg.errors import UsageError
from thermoseg.job.files import with_settings
from thermoseg.report.answer import answer_in_a_line
from thermoseg.report.history import history_table


def best_in_history(results):
    table = history_table([results.run])
    return dict(zip(table.header, table.rows[0], strict=True)).get("best")


def test_external_masks_are_scored_and_a_missing_one_counts_as_empty(study):
    theirs = study.root / "theirs"
    for subject in range(3):
        for frame in range(4):
            save(theirs / f"person{subject}/{frame}.png", phantom(subject, frame).mask)
    study.settings |= {"methods": {"theirs": {"masks": str(theirs)}}, "select": ["theirs"]}
    results = study.run()
    assert (figures(results, "theirs")["e1"], figures(results, "theirs")["iou"]) == (0, 1)
    assert figures(results, "theirs")["auc"] == figures(results)["reference"]["auc"]
    assert study.run().run.tasks == 0

    (theirs / "person0/1.png").unlink()
    row = figures(study.run(), "theirs")
    assert (row["missing"], row["scored"], row["failures"]) == (1, 6, 1)
    assert row["iou"] == pytest.approx(5 / 6)
    assert row["e1"] == pytest.approx(phantom(0, 1).mask.mean() / 6)


def test_masks_for_the_test_frames_alone_can_be_best(study):
    for subject in range(3):
        for frame in (1, 3):
            save(study.root / f"theirs/person{subject}/{frame}.png", phantom(subject, frame).mask)
    results = study.run(methods={"theirs": {"masks": str(study.root / "theirs")}}, select=["cho", "theirs"])
    assert (figures(results, "theirs")["missing"], figures(results, "theirs")["without_mask"]) == (6, 0)
    assert answer_in_a_line(results.view(None)).startswith("theirs has the lowest error")
    assert best_in_history(results) == "theirs"


def test_a_method_without_masks_is_not_best_in_the_history(study):
    save(study.root / "theirs/person0/0.png", phantom(0, 0).mask)  # of a training frame
    results = study.run(methods={"theirs": {"masks": str(study.root / "theirs")}}, select=["theirs"])
    assert figures(results, "theirs")["without_mask"] == 6
    assert best_in_history(results) is None


def test_editing_a_function_or_its_helper_invalidates_its_results(study):
    (study.root / "my_levels.py").write_text("def level():\n    return 100\n")
    source = "import my_levels\ndef warm(frame, above=0):\n    return frame > my_levels.level() + above\n"
    (study.root / "my_method.py").write_text(source)
    study.settings |= {
        "select": ["mine"],
        "methods": {"mine": {"function": f"{study.root}/my_method.py:warm", "above": 5}},
    }

    def check(level, computed):
        assert figures(study.run(), "mine")["computed"] == computed
        opened = thermoseg.open(study.out)
        assert np.array_equal(opened["mask"][0], opened["thermogram"] > level)

    check(105, 12)
    check(105, 0)
    (study.root / "my_levels.py").write_text("def level():\n    return 120\n")
    check(125, 12)
    (study.root / "my_method.py").write_text(source.replace("+", "-"))
    check(115, 12)


def test_a_frame_that_makes_a_method_raise_is_recorded_and_tried_again(study):
    poison, cure = phantom(1, 1).frame, study.root / "cure.log"  # which is not watched

    def fragile(frame):
        if np.array_equal(frame, poison) and not cure.exists():
            raise ZeroDivisionError("too warm")
        return frame > 128, 0.5

    study.settings |= {"methods": {"fragile": {"function": fragile}}, "select": ["fragile", "cho"]}
    results = study.run()
    failure = {
        "path": "images/person1/1.png",
        "frame": 0,
        "method": "fragile",
        "reason": "ZeroDivisionError: too warm",
    }
    assert (results.exit_status, figures(results)["failed"]) == (3, [failure])
    assert figures(results, "cho")["computed"] == 12
    assert results.per_frame.query("error != ''")["iou"].tolist() == [0]
    cure.touch()
    results = study.run()
    assert (results.exit_status, figures(results, "fragile")["computed"]) == (0, 1)
    assert set(results.per_frame.query("method == 'fragile'")["confidence"]) == {0.5}


def test_probabilities_are_not_taken_for_a_mask(study):
    results = study.run(methods={"soft": {"function": lambda frame: frame / 256}}, select=["soft"])
    assert "boolean mask" in figures(results)["failed"][0]["reason"]


def test_variants_are_rows_of_their_own(study):
    variants = {"short": {"base": "method2", "contour": {"iterations": 3}}, "same": {"base": "method2"}}
    rows = figures(study.run(methods=variants))["methods"]
    assert list(rows)[-3:] == ["pretrained", "short", "same"]
    assert rows["same"]["e1"] == rows["method2"]["e1"] != rows["short"]["e1"]


@pytest.mark.parametrize(("method", "params"), [("pavlidis", {}), ("unet", {"steps": 12})])
def test_a_model_is_fitted_once_and_applies_to_other_datasets_and_single_frames(study, method, params):
    if method == "unet":
        pytest.importorskip("torch")
    study.settings |= {"select": [method], "methods": {method: params}}
    path = study.root / "model.npz"
    export_model(study.run(), None, method, path)
    assert study.run().run.tasks == 0
    expected = thermoseg.open(study.out)
    frame, mask = expected["thermogram"][1].values, expected["mask"][0, 1].values
    assert np.array_equal(thermoseg.segment(frame, method, model=path), mask)

    study.rows[:] = [{"image": study.rows[1]["image"]}]
    results = study.run(study.root / "other", methods={method: {"model": str(path)}})
    assert figures(results, method)["fitted_to"] == "pinned"
    assert np.array_equal(thermoseg.open(study.root / "other")["mask"][0, 0], mask)
    with pytest.raises(UsageError, match=f"fitted for {method}"):
        thermoseg.segment(frame, "method1", model=path)


def test_going_on_from_the_store_sees_edited_masks_and_keeps_functions_from_python(study):
    methods = {"same": {"masks": str(study.folder / "masks")}, "warm": {"function": lambda frame: frame > 99}}
    first = study.run(methods=methods, select=list(methods))
    assert figures(first, "same")["e1"] == 0
    save(study.folder / study.rows[1]["mask"], phantom(2, 2).mask)
    again = execute(
        with_settings(job_at(study.out)[0], cluster=first.job.cluster), "evaluate", from_store=True
    )
    assert figures(again, "same")["e1"] > 0
    assert figures(again, "warm")["e1"] == figures(first, "warm")["e1"]


def test_an_ingest_that_changes_nothing_hides_no_result(study):
    study.run()
    summary = (study.out / "summary.json").read_text()
    study.run(stage="ingest")
    assert "mask" in thermoseg.open(study.out)
    assert (study.out / "summary.json").read_text() == summary
