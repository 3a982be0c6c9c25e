"""The rules of the signs of health, on profiles written out in full."""

import pandas as pd

from thermoseg.stages.health_signs.histograms import SignHistory
from thermoseg.stages.health_signs.rules import judge_flag


def test_a_flags_figure_counts_the_frames_of_every_source():
    rows = [("hot", "C", 1.0, 5), ("hot", "C", 0.0, 3), ("hot", "levels", 1.0, 1), ("hot", "levels", 0.0, 7)]
    arrived = pd.DataFrame(rows, columns=["sign", "source", "value", "count"])
    history = SignHistory("hot", arrived, arrived[:0], arrived_frames=16, is_first_run=True)
    judgement = judge_flag(history, "are hot", least_rate=0.001, most_rate=1.0)
    assert judgement.figure == 6
    assert [oddity.frames for oddity in judgement.oddities] == [5]  # each source is judged by itself
