"""Wins and Rank of methods across datasets (Filipe and Alexandre, 2014)."""

import math
from collections.abc import Mapping


def wins_and_rank(figures: Mapping[str, Mapping[str, float | None]]) -> dict[str, dict[str, float]]:
    """Sum over datasets, where a higher figure is better: N points for the best of N, down to 1.

    Tied methods share their points, and all win if they are best. A missing figure comes last, so that
    failing never pays, and a dataset without any figure is passed over.
    """
    totals: dict[str, dict[str, float]] = {
        method: {"wins": 0, "rank": 0.0} for dataset in figures.values() for method in dataset
    }
    for dataset in figures.values():
        values = [-math.inf if (value := dataset.get(method)) is None else value for method in totals]
        if max(values, default=-math.inf) == -math.inf:
            continue
        for total, value in zip(totals.values(), values, strict=True):
            total["wins"] += value == max(values)
            total["rank"] += sum(other < value for other in values) + (values.count(value) + 1) / 2
    return totals
