"""Wins and Rank of methods across datasets (Filipe and Alexandre, 2014)."""

import math
from collections.abc import Mapping
from typing import Any

CHANCE = 0.5  # the AUC of guessing


def beats_chance(row: Mapping[str, Any]) -> bool:
    """Whether the whole 95% interval of the AUC in a row of recognition figures lies above chance.

    A row without an interval does not beat chance. The ranking by DEC uses this test of the AUC too, because
    DEC has no sign: it is as high for worse than chance as for better.
    """
    interval = row.get("auc_interval")
    return bool(interval and interval[0] > CHANCE)


def wins_and_rank(figures: Mapping[str, Mapping[str, float | None]]) -> dict[str, dict[str, float]]:
    """Each method's `wins` and `rank` over all datasets, from `figures[dataset][method]`.

    A higher figure is better. On each dataset the best of N methods gets a win and N points of rank, and the
    worst gets 1 point. Tied methods share their points, and all win if they are best. A missing figure earns
    nothing, so failing never pays.
    """
    totals: dict[str, dict[str, float]] = {
        method: {"wins": 0, "rank": 0.0} for dataset in figures.values() for method in dataset
    }
    for dataset in figures.values():
        values = [-math.inf if (value := dataset.get(method)) is None else value for method in totals]
        for total, value in zip(totals.values(), values, strict=True):
            if value == -math.inf:
                continue
            total["wins"] += value == max(values)
            total["rank"] += sum(other < value for other in values) + (values.count(value) + 1) / 2
    return totals
