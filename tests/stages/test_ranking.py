from thermoseg.stages.evaluate import rank


def test_giving_up_on_most_frames_wins_no_points_for_dec():
    steady = {"auc": 0.7, "dec": 0.9, "probes": 50, "failures": 1}
    lazy = {"auc": 0.1, "dec": 2.0, "probes": 50, "failures": 45}
    figures = {"recognition": {"gallery": "reference"}, "methods": {"steady": steady, "lazy": lazy}}
    assert rank({"faces": figures})["dec"] == {
        "steady": {"wins": 1, "rank": 2},
        "lazy": {"wins": 0, "rank": 1},
    }
