import numpy as np

from thermoseg.stages.evaluate import rank


def test_wins_go_to_the_dec_that_the_table_shows():
    steady = {"auc": 0.7, "dec": 0.9, "probes": 50, "failures": 0}
    keen = {"auc": 0.8, "dec": 1.0, "probes": 50, "failures": 10}
    figures = {"recognition": {"gallery": "reference"}, "methods": {"steady": steady, "keen": keen}}
    assert rank({"faces": figures})["dec"] == {
        "steady": {"wins": 0, "rank": 1},
        "keen": {"wins": 1, "rank": 2},
    }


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
