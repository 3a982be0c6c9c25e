import numpy as np

from tests.study import Study
from thermoseg import run
from thermoseg.stages.evaluate.stage import rank


def row(auc, dec):
    return {"auc": auc, "dec": dec, "auc_interval": [auc - 0.05, auc + 0.05]}


def points(measure, reference, **methods):
    figures = {"recognition": {"gallery": "reference"}, "reference": reference, "methods": methods}
    return {name: (each["wins"], each["rank"]) for name, each in rank({"faces": figures})[measure].items()}


def test_wins_go_to_the_dec_that_the_table_shows():
    found = points("dec", row(0.9, 2), steady=row(0.7, 0.9), keen=row(0.8, 1.0))
    assert found == {"steady": (0, 1), "keen": (1, 2)}


def test_chance_and_worse_earn_nothing():
    methods = {"good": row(0.7, 0.6), "lucky": row(0.54, 0.1), "contrary": row(0.2, 1.2)}
    for measure in ("auc", "dec"):
        assert points(measure, row(0.9, 2), **methods) == {
            "good": (1, 3),
            "lucky": (0, 0),
            "contrary": (0, 0),
        }
        assert set(points(measure, row(0.52, 0.1), **methods).values()) == {(0, 0)}


def test_a_run_on_shuffled_subjects_says_that_it_ranks_nothing(tmp_path, scheduler):
    study = Study(tmp_path, scheduler, subjects=6, frames=6)
    study.settings["select"] = ["method2", "cho"]
    for at, each in enumerate(study.rows):
        each |= {"split": "test", "subject": f"nobody{at % 6}"}
    summary = study.run(stage="report").summary
    assert "too near chance" in summary["datasets"]["faces"]["recognition"]["not_ranked"]
    assert [each["rank"] for each in summary["ranking"]["dec"].values()] == [0, 0]
    table = (study.out / "report/faces/recognition.tex").read_text()
    assert ("too near chance" in table, "AUC from" in table, "textbf" in table) == (True, True, False)


def test_datasets_too_small_to_rank_give_the_reason_in_place_of_zeros(study):
    study.write_manifest()
    datasets = {name: {"path": str(study.folder)} for name in ("here", "there")}
    run({"datasets": datasets}, out=study.out, methods=["cho", "method2"])
    assert len((study.out / "report/ranking.csv").read_text().splitlines()) == 1
    page = (study.out / "report.html").read_text("utf-8")
    assert "No method can be ranked" in page and "AUC Wins" not in page


def test_a_method_that_failed_everywhere_is_neither_bold_nor_best(study):
    methods = {
        "broken": {"function": lambda frame: 1 / 0},
        "all": {"function": lambda frame: np.ones(frame.shape, bool)},
        "cold": {"function": lambda frame: frame < 128},
    }
    rows = study.run(stage="report", methods=methods, select=list(methods)).summary["datasets"]["faces"][
        "methods"
    ]
    assert rows["broken"]["e1"] < rows["all"]["e1"] < rows["cold"]["e1"]
    lines = (study.out / "report/faces/errors.tex").read_text().splitlines()
    assert [line.split(" & ")[0] for line in lines if r"\textbf" in line] == ["all", "cold"]
    assert "all has the lowest error" in (study.out / "report.html").read_text()
