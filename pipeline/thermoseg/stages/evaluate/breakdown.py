"""The errors of the scored frames by subject and by tag, and confidence intervals over the subjects.

In this file, a group is the frames that have one subject, or one value of a tag.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.measures.intervals import bootstrap_sums
from thermoseg.stages.exact_sums import HIGH, LOW, as_integers
from thermoseg.stages.reduction import Reduction, ShardResult
from thermoseg.stages.view import View
from thermoseg.store.groups import Store
from thermoseg.store.keys import as_numbers, key_of
from thermoseg.store.tables import joined

INTERVALS = "intervals"  # among a dataset's derived groups: the one that `resample` writes
RESAMPLED = ("e1", "e2", "iou")  # the measures that get intervals
MOST_GROUPS = 10_000  # of one tag: the hardest are kept
_NO_LOWEST = np.iinfo(np.int64).max  # the `lowest` hash of a group without subjects


def _sum_by_group(view: View) -> ShardResult:
    """Sum one shard's errors for each subject, and for each value of each tag.

    In a row, `by` names the catalogue's column, such as "subject", and `group` is the value in that column.
    `lowest` and `highest` are the extreme hashes of the frames' subjects, so they differ if the frames show
    several people. Each measure and method has three columns, such as "e1 0 frames", "e1 0 high" and "e1 0
    low" for the first method: a count, and an exact sum.
    """
    scored = view.catalogue["scored"].to_numpy()
    frames = view.catalogue[scored]
    codes, subjects = pd.factorize(frames["subject"])
    hashes = (as_numbers(map(key_of, subjects)) >> np.uint64(1)).astype(np.int64)[codes]
    named = (frames["subject"] != "").to_numpy()
    columns = {"frames": np.ones(len(frames), np.int64)}
    columns |= {"lowest": np.where(named, hashes, _NO_LOWEST), "highest": np.where(named, hashes, -1)}
    for number, method in enumerate(view.methods):
        for measure in RESAMPLED:
            values = view.scores(method)[measure].to_numpy()[scored]
            columns[f"{measure} {number} frames"] = np.isfinite(values).astype(np.int64)
            columns[f"{measure} {number} high"], columns[f"{measure} {number} low"] = as_integers(values)
    table = pd.DataFrame(np.column_stack(list(columns.values())), columns=list(columns))
    by = ("subject", "artifacts", *view.tags.values())
    return ShardResult(_add_sums([table.assign(by=column, group=frames[column].array) for column in by]))


def _add_sums(tables: list[pd.DataFrame]) -> pd.DataFrame:
    groups = joined(tables).drop(columns=["part", "shard"], errors="ignore").groupby(["by", "group"])
    return (
        groups.sum()
        .copy()
        .assign(lowest=groups["lowest"].min(), highest=groups["highest"].max())
        .reset_index()
    )


def _keep_hardest(table: pd.DataFrame) -> pd.DataFrame:
    """Keep only the `MOST_GROUPS` values of each tag that have the highest mean E1, the highest first.

    The new column `groups` says how many values the tag had. All subjects are kept, since the confidence
    intervals need them.
    """
    hardness = mean_errors(table).mean(axis=1)
    table = table.copy().assign(groups=table.groupby("by")["group"].transform("size"))
    table = table.iloc[np.argsort(-hardness, kind="stable")]
    return table[(table["by"] == "subject") | (table.groupby("by").cumcount() < MOST_GROUPS)]


BREAKDOWN = Reduction("breakdown", version=1, chunk=_sum_by_group, combine=_add_sums, finalise=_keep_hardest)


def sums_of(table: pd.DataFrame, measure: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return a measure's sums and counts of frames, with a row for each method and a column for each group.

    `table` comes from the reduction `BREAKDOWN`.
    """
    high, low, frames = (
        table.filter(regex=rf"^{measure} \d+ {part}$").to_numpy(np.float64).T
        for part in ("high", "low", "frames")
    )
    return (high + low / LOW) / HIGH, frames


def mean_errors(table: pd.DataFrame) -> NDArray[np.float64]:
    """Return the mean E1 with a row for each group and a column for each method, from `BREAKDOWN`'s table."""
    sums, counts = sums_of(table, "e1")
    return np.asarray(sums / np.maximum(counts, 1)).T


def _count_wins(view: View, best: str) -> ShardResult:
    """Count the frames of one shard on which each method has a lower E1 than the method `best`."""
    wins = [int((view.scores(name)["e1"] < view.scores(best)["e1"]).sum()) for name in view.methods]
    return ShardResult(pd.DataFrame({"method": view.methods, "wins": wins}))


def _add_wins(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return joined(tables).groupby("method", as_index=False)[["wins"]].sum()


WINS = Reduction("wins", version=1, chunk=_count_wins, combine=_add_wins)


def resample(store: Store, group: str, subjects: pd.DataFrame) -> None:
    """Compute confidence intervals by a bootstrap over subjects, and store them as attributes of `group`.

    There is an attribute for each measure in `RESAMPLED`, in which a method is named by its position, as in
    "0". `subjects` has the rows of `BREAKDOWN`'s table that sum up one subject each.
    """
    intervals = {}
    for measure in RESAMPLED:
        sums, counts = sums_of(subjects, measure)
        intervals[measure] = bootstrap_sums(
            [str(row) for row in range(len(sums))], sums, counts, measure == "e1"
        )
    store.write(group, attributes=intervals)
