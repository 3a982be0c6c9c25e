import shutil

import numpy as np
import pytest

from tests.study import figures, phantom, save
from thermoseg.report.comparison import comparison_tables
from thermoseg.report.history import history_table


def gated(study, *gates, baseline=None, **settings):
    require = [{"method": "method2", "measure": "e1"} | gate for gate in gates]
    return study.run(gates={"require": require, "baseline": baseline}, **settings)


def verdicts(results):
    return [gate["passed"] for gate in results.summary["gates"]]


def test_bounds_and_missing_figures(study):
    e1 = figures(study.run(), "method2")["e1"]
    assert gated(study, {"max": e1}, {"min": e1}).exit_status == 0
    results = gated(study, {"max": e1 - 1e-6}, {"min": e1 + 1e-6}, {"method": "unet", "max": 1}, {"max": 1})
    assert (results.exit_status, verdicts(results)) == (4, [False, False, False, True])


def test_a_failed_gate_outranks_an_unreadable_file(study):
    (study.folder / study.rows[0]["image"]).write_bytes(b"")
    assert (gated(study, {"max": 1}).exit_status, gated(study, {"max": 0}).exit_status) == (3, 4)


def test_a_baseline_is_compared_on_shared_frames_only(study):
    study.run()
    save(study.folder / study.add(0, 5)["mask"], np.roll(phantom(0, 5).mask, 40, 1))  # it scores badly
    assert verdicts(gated(study, {"within": 0}, {"within": 0, "measure": "iou"}, baseline=1)) == [True, True]
    worse = {"method2": {"contour": {"iterations": 1}}}
    results = gated(
        study,
        {"within": 0.001, "measure": "fnr"},
        {"within": 0.001, "measure": "iou"},
        baseline=1,
        methods=worse,
    )
    before, after = (
        run.per_frame.query("method == 'method2' and path != 'images/person0/5.png'")
        for run in (study.run(), results)
    )
    losses = [after["fnr"].mean() - before["fnr"].mean(), before["iou"].mean() - after["iou"].mean()]
    assert [gate["value"] for gate in results.run.gates] == pytest.approx(losses)
    assert verdicts(results) == [loss <= 0.001 for loss in losses] != [True, True]
    assert verdicts(gated(study, {"within": 1}, baseline=99)) == [False]


def test_a_gate_on_time_measures_afresh(study):
    stored = figures(study.run(), "method2")["seconds_per_frame"]
    results = gated(study, {"measure": "seconds_per_frame", "min": 0})
    assert results.run.tasks == 1
    assert 0 < results.run.gates[0]["value"] != stored


def test_compare_names_the_setting_and_the_frames_that_moved(study):
    before = study.run()
    study.add(0, 5)
    study.rows.pop(3)
    after = study.run(methods={"method2": {"contour": {"iterations": 1}}})
    tables = {table.name: table for table in comparison_tables(before, after, top=2)}
    assert ["methods.faces.method2.contour.iterations", "200", "1"] in tables["settings"].rows
    assert tables["frames"].rows == [[1, 1, 0, 0, 0, 0, 0]]
    errors = [run.per_frame.query("method == 'method2'").set_index("path")["e1"] for run in (before, after)]
    assert [row[0] for row in tables["moved"].rows] == list((errors[1] - errors[0]).abs().nlargest(2).index)


def test_a_comparison_shows_the_verdicts_and_a_new_method(study):
    before = study.run(select=["cho"])
    gates = {"require": [{"method": "method2", "measure": "e1", "max": 0}]}
    after = study.run(select=["cho", "method2"], gates=gates)
    tables = {table.name: table for table in comparison_tables(before, after, top=2)}
    assert tables["verdicts"].rows == [
        ["faces", "health", "ok", "ok"],
        ["faces", "gate: method2 e1 at most 0", None, "FAILED"],
    ]
    assert tables["methods"].rows[1][:3] == ["method2", None, figures(after, "method2")["e1"]]


def test_a_comparison_without_references_has_no_columns_for_errors(study):
    shutil.rmtree(study.folder / "masks")
    study.rows = [{"image": row["image"], "subject": row["subject"]} for row in study.rows]
    before, after = study.run(), study.run(methods={"method2": {"contour": {"iterations": 1}}})
    tables = {table.name: table for table in comparison_tables(before, after, top=2)}
    assert tables["methods"].header == ["method", "AUC before", "AUC after"]
    assert "no reference masks" in tables["methods"].notes[0]
    assert [row[3] for row in tables["moved"].rows] == ["area", "area"]


def test_the_history_names_the_gates_that_failed(study):
    runs = [gated(study, {"max": 1}).run, gated(study, {"max": 1}, {"max": 0}, {"min": 1}).run]
    table = history_table(runs)
    assert table.header[-2:] == ["gates", "health"]
    assert [row[-2:] for row in table.rows] == [
        ["passed", "ok"],
        ["FAILED: method2 e1 at most 0; method2 e1 at least 1", "ok"],
    ]
