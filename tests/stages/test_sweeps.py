"""Lists of values, chosen on training frames, and the scores of those frames."""

import re
from dataclasses import replace

import numpy as np
import pytest

import thermoseg
from tests.study import Study, figures, masks_of, phantom, save
from thermoseg.api.explaining import explain_steps
from thermoseg.commands.dry_run import estimate_run
from thermoseg.commands.exporting import export_model
from thermoseg.errors import UsageError
from thermoseg.job.methods import resolve_methods
from thermoseg.report.comparison import comparison_tables
from thermoseg.report.experiments import sweep_table
from thermoseg.segmentation import NAMES, get_method
from thermoseg.store.groups import Kind
from thermoseg.store.out import open_store

PRIORS = [0.02, 0.5, 0.98]


@pytest.fixture
def study(tmp_path, scheduler):
    study = Study(tmp_path, scheduler, subjects=2, frames=4)
    study.settings["recognition"] = {"enabled": False}
    return study


def run(study, name, table, stage="segment"):
    return study.run(stage=stage, select=[name], methods={name: table})


def e1(masks, drawn):
    return np.mean([np.mean(mask != each.mask) for mask, each in zip(masks, drawn, strict=True)])


def brighter(frame, level=128):
    return frame > level


def e1_of_level(level, drawn):
    return e1([brighter(each.frame, level) for each in drawn], drawn)


def test_the_training_frames_choose_and_a_new_value_alone_is_computed(study):
    training, test = ([phantom(s, n) for s in range(2) for n in frames] for frames in ((0, 2), (1, 3)))
    levels = [40, 170, 250]
    errors = [e1_of_level(level, training) for level in levels]
    best = levels[np.argmin(errors)]
    assert best != 250
    for row, drawn in zip(study.rows[1::2], test, strict=True):  # the test frames would choose another
        save(study.folder / row["mask"], brighter(drawn.frame, 250))

    row = figures(run(study, "mine", {"function": brighter, "level": levels}), "mine")
    assert row["sweep"]["chosen"] == {"level": best}
    assert [each["e1"] for each in row["sweep"]["candidates"]] == pytest.approx(errors)
    assert row["training"]["e1"] == pytest.approx(min(errors))
    assert row["e1"] == pytest.approx(np.mean([(each.frame > best) != (each.frame > 250) for each in test]))
    assert (row["sweep"]["computed"], row["computed"]) == (3 * 4, 4)

    results = run(study, "mine", {"function": brighter, "level": [*levels, 5]}, "report")
    assert (figures(results, "mine")["sweep"]["computed"], figures(results, "mine")["computed"]) == (4, 0)
    run(study, "mine", {"function": brighter, "level": [*levels, 5, 6]}, "report")
    assert (study.out / "report/faces/sweep-mine-level.svg").read_text().count("<circle") == 5 + 1 + 2
    assert run(study, "mine", {"function": brighter, "level": [*levels, 5, 6]}).run.tasks == 0


@pytest.mark.parametrize(
    ("levels", "beyond"), [([1, 2, 128], ["higher"]), ([128, 253, 254], ["lower"]), ([1, 128, 254], [])]
)
def test_a_choice_from_an_end_of_the_list_is_noted(study, levels, beyond):
    sweep = figures(run(study, "mine", {"function": brighter, "level": levels}), "mine")["sweep"]
    notes = " ".join(sweep_table("faces", "mine", sweep).notes)
    assert re.findall(r"No (\w+) value of level was tried", notes) == beyond


def test_each_fold_gets_the_choice_of_the_others(study):
    study.dataset["folds"], liked = "subject", (100, 200)
    for at, row in enumerate(study.rows):
        save(study.folder / row["mask"], brighter(phantom(*divmod(at, 4)).frame, liked[at // 4]))
    results = run(study, "mine", {"function": brighter, "level": list(liked)})
    row, frames = figures(results, "mine"), [phantom(*divmod(at, 4)).frame for at in range(8)]
    assert results.per_frame["e1"].tolist() == [np.mean((each > 100) != (each > 200)) for each in frames]
    folds = results.per_frame["fold"].astype(str)
    assert [row["sweep"]["by_fold"][folds[at]]["level"] for at in (0, 4)] == [200, 100]
    assert (row["sweep"]["computed"], row["computed"], row["training"]) == (2 * 8, 0, None)


def pavlidis_e1(prior, learnt, scored):
    model = thermoseg.fit(*zip(*[each[:2] for each in learnt], strict=True), "pavlidis", face_prior=prior)
    return e1([thermoseg.segment(each.frame, "pavlidis", model=model) for each in scored], scored)


def test_a_fitted_method_is_swept_half_by_half(study):
    one, other = ([phantom(subject, n) for n in (0, 2)] for subject in range(2))
    errors = [(pavlidis_e1(prior, one, other) + pavlidis_e1(prior, other, one)) / 2 for prior in PRIORS]
    row = figures(run(study, "pavlidis", {"face_prior": PRIORS}), "pavlidis")
    assert [each["e1"] for each in row["sweep"]["candidates"]] == pytest.approx(errors)
    assert row["training"]["e1"] == pytest.approx(min(errors))
    test = [phantom(subject, n) for subject in range(2) for n in (1, 3)]
    assert row["e1"] == pytest.approx(pavlidis_e1(PRIORS[np.argmin(errors)], one + other, test))
    assert figures(run(study, "pavlidis", {}), "pavlidis")["training"] is None


def test_a_folds_labels_have_no_say_in_its_value_or_model(study):
    study.dataset["folds"] = "subject"
    before = run(study, "pavlidis", {"face_prior": PRIORS})
    for at, row in enumerate(study.rows[:4]):
        save(study.folder / row["mask"], np.roll(phantom(0, at).mask, 20, axis=1))
    after = run(study, "pavlidis", {"face_prior": PRIORS})
    keys = [each.view(None).scores("pavlidis")["method_key"] for each in (before, after)]
    assert (keys[0] == keys[1]).tolist() == [True] * 4 + [False] * 4


def test_a_parameter_that_shapes_no_model_fits_nothing_again(study):
    run(study, "method1", {"region": {"row_box": [0.15, 0.3]}})
    assert len([name for name in study.stored("derived") if name.startswith("fit-")]) == 3  # halves and whole


def test_a_value_that_always_fails_is_not_chosen(study):
    def everything(frame, share=1):
        return frame >= 0 / share

    sweep = figures(run(study, "mine", {"function": everything, "share": [0, 1]}), "mine")["sweep"]
    failing, poor = sweep["candidates"]
    assert (failing["failed"], failing["e1"] < poor["e1"], sweep["chosen"]) == (4, True, {"share": 1})


def test_a_sweep_needs_training_frames(study):
    for row in study.rows:
        row["split"] = "test"
    with pytest.raises(UsageError, match=r"too few labelled training frames to sweep cho's sigma"):
        run(study, "cho", {"sigma": [1, 2]})


def test_a_pinned_model_has_training_scores_only_where_it_has_not_learnt(study):
    drawn = phantom(0, 0)
    thermoseg.fit([drawn.frame], [drawn.mask], "pavlidis").save(path := study.root / "model.npz")
    assert figures(run(study, "pavlidis", {"model": str(path)}), "pavlidis")["training"]["scored"] == 3


def test_comparing_training_frames_shows_no_test_frame(study):
    before, after = (run(study, "mine", {"function": brighter, "level": level}) for level in (100, 180))
    tables = {table.name: table for table in comparison_tables(before, after, 10, training=True)}
    old, new = (e1_of_level(level, [phantom(s, n) for s in range(2) for n in (0, 2)]) for level in (100, 180))
    (row,) = tables["methods"].rows
    assert [*row[1:3], *row[-2:]] == pytest.approx([old, new, 4, new - old])
    assert sorted(row[0][-5] for row in tables["moved"].rows) == ["0", "0", "2", "2"]


def with_lists(frame, sizes, box=(1, 2), share: float | None = None, kind="a", level: int = 0):
    return frame > level


@pytest.mark.parametrize(
    ("table", "swept"),
    [
        ({"sizes": [3, 5], "box": [2, 3]}, []),
        ({"sizes": [3, 5], "kind": ["a", "b", "a"]}, [{"kind": "a"}, {"kind": "b"}]),
        ({"sizes": 1, "share": [0.5], "level": [1, 2]}, [{"share": 0.5, "level": n} for n in (1, 2)]),
        ({"sizes": [[3, 5], [7]], "level": [1, 2], "sweep": "sizes"}, [{"sizes": [3, 5]}, {"sizes": [7]}]),
        ({"sizes": [3, 5], "level": [1, 2], "sweep": []}, []),
    ],
)
def test_which_of_a_functions_lists_are_swept(study, table, swept):
    variant = resolve_methods(study.job(select=["mine"], methods={"mine": {"function": with_lists} | table}))
    assert [each.swept for each in variant["mine"].candidates] == swept


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"sigma": []}, "sigma: is an empty list"),
        ({"sigma": [1, -1]}, "sigma: Input should be greater than 0"),
        ({"sigma": [1, 2], "sweep": ["sigam"]}, "did you mean 'sigma'"),
        ({"sigma": list(range(1, 21)), "edge_factor": list(range(1, 31))}, "600 combinations"),
    ],
)
def test_bad_lists_are_refused_before_any_work(study, table, cause):
    with pytest.raises(UsageError, match=cause):
        run(study, "cho", table)
    assert not study.out.exists()


def test_no_built_in_parameter_is_a_list():
    """Every list in a built-in method's table is taken for a sweep."""
    schemas = {name: str(get_method(name).params.model_json_schema()) for name in NAMES}
    assert [name for name, schema in schemas.items() if "'array'" in schema] == []


def test_an_exported_model_keeps_its_swept_and_fixed_values(study):
    table = {"region": {"row_box": [0.6, 0.8]}}
    swept = run(study, "method1", table)
    export_model(swept, None, "method1", path := study.root / "model.npz")
    model, frame = thermoseg.Model.load(path), phantom(0, 0).frame
    expected, bare = masks_of(swept)[0]["method1"], replace(model, params={})
    default = thermoseg.segment(frame, "method1", model=bare)
    assert default.tobytes() != expected
    assert thermoseg.segment(frame, "method1", model=path).tobytes() == expected
    assert explain_steps(frame, "method1", path)[1].tobytes() == expected
    usual = {"row_box": get_method("method1").params().region.row_box}
    assert np.array_equal(thermoseg.segment(frame, "method1", model=path, region=usual), default)

    pinned = run(study, "method1", {"model": str(path)})
    assert masks_of(pinned)[1::2] == masks_of(swept)[1::2]  # the test frames
    export_model(pinned, None, "method1", again := study.root / "again.npz")
    assert thermoseg.segment(frame, "method1", model=again).tobytes() == expected


def learn_level(frames, masks, share=0.5):
    return {"level": np.quantile(frames[0], share)}


@thermoseg.method(fit=learn_level)
def above_level(frame, model, margin=0):
    return frame > model["level"] + margin


def test_an_exported_model_of_a_function_keeps_its_swept_value(study):
    swept = run(study, "mine", {"function": above_level, "share": 0.3, "margin": [40, 60]})
    export_model(swept, None, "mine", path := study.root / "model.npz")
    frame, expected = phantom(0, 1).frame, masks_of(swept)[1]["mine"]
    assert thermoseg.segment(frame, above_level, model=path).tobytes() == expected
    assert thermoseg.segment(frame, above_level, model=path, margin=0).tobytes() != expected
    assert masks_of(run(study, "mine", {"function": above_level, "model": str(path)}))[1]["mine"] == expected


def test_a_later_datasets_sweep_is_refused_before_the_first_is_segmented(study):
    other = Study(study.root / "other", study.scheduler, subjects=1, frames=2)
    other.rows[0]["split"] = "test"
    other.write_manifest()
    study.settings["datasets"] = {"a": {"path": str(study.folder)}, "b": {"path": str(other.folder)}}
    study.settings |= {"select": ["cho"], "methods": {"cho": {"sigma": [1, 2]}}}
    for attempt in (study.run, lambda: estimate_run(study.job())):
        with pytest.raises(UsageError, match="b: too few labelled training frames"):
            attempt()
    assert open_store(study.out).groups(Kind.SCORES) == []
