"""The errors of a sweep's trials, summed by training group so that each fold can take its own mean."""

from typing import Any

import numpy as np
import pandas as pd

from thermoseg.stages.exact_sums import as_integers, exact_mean
from thermoseg.stages.fit.examples import TrainingGroups, training_groups_of
from thermoseg.stages.reduction import Reduction, ShardResult
from thermoseg.stages.view import View
from thermoseg.store.schema import TRAINING, Row
from thermoseg.store.tables import joined


def _sum_errors(view: View, is_fine: bool) -> ShardResult:
    """Sum the errors on one shard's training frames, with a row for each trial and training group.

    `is_fine` cuts each fold into the fine training groups that a sweep needs.
    """
    groups, tables = training_groups_of(view.catalogue, is_fine), []
    for number, trial in enumerate(view.methods):
        scores = view.scores(trial).reindex(columns=["error", *TRAINING.values()])
        columns = {"trial": np.full(len(groups), number), "cell": groups, "failed": scores["error"] != ""}
        for measure, column in TRAINING.items():
            values = scores[column].to_numpy(np.float64)
            columns[f"{measure} frames"] = np.isfinite(values)
            columns[f"{measure} high"], columns[f"{measure} low"] = as_integers(values)
        tables.append(pd.DataFrame(columns).astype(np.int64))
    return ShardResult(_add_sums(tables))


def _add_sums(tables: list[pd.DataFrame]) -> pd.DataFrame:
    table = joined(tables).drop(columns=["part", "shard"], errors="ignore")
    return table.groupby(["trial", "cell"], as_index=False).sum()


TRIALS = Reduction("trials", version=2, chunk=_sum_errors, combine=_add_sums)


def mean_trial_errors(rows: list[Row], groups: TrainingGroups) -> dict[str, Any]:
    """Return one trial's mean training measures on some training groups, from the trial's rows of `TRIALS`.

    The result also counts the frames that were `scored`, and the frames on which the method `failed`.
    """

    def total(column: str) -> int:
        return sum(row[column] for row in rows if row["cell"] in groups)

    means = {
        measure: exact_mean(total(f"{measure} high"), total(f"{measure} low"), total(f"{measure} frames"))
        for measure in TRAINING
    }
    return {"scored": total("e1 frames"), **means, "failed": total("failed")}
