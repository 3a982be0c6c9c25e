"""Each condition's change from a participant's own baseline, and its interval over participants."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.measures.study.quality import OK, SHORTEST_FOR_REGION, face_lengths

TICKS = 10_000  # in a degree; whole numbers add up alike however the shards are cut
WHOLE_FACE = "face"  # the region that faces.csv calls `mean`
# The face's length is summed as a region is, to tell who has moved. No region can have this name.
LENGTH = "height"
# `is_participant` is false for the tracks of a recording that none dominates.
GROUP = ["subject", "recording", "track", "is_participant", "condition", "unit"]
SUMS = ["frames", "sum", "squares"]


def usable_values(faces: pd.DataFrame, regions: Sequence[str]) -> pd.DataFrame:
    """Return a row for each face: its mean temperature, that of each of `regions`, and its length.

    The length is the longer side of the face's box. A value is NaN if it must not count: because of the
    face's quality, or a face too small for the region.
    """
    lengths, is_ok = face_lengths(faces).astype(float), faces["quality"].to_numpy() == OK
    columns = {WHOLE_FACE: faces["mean"], **{region: faces[region] for region in regions}, LENGTH: lengths}
    usable = [
        np.where(is_ok & (lengths >= SHORTEST_FOR_REGION.get(name, 0)), column, np.nan)
        for name, column in columns.items()
    ]
    return pd.DataFrame(np.transpose(usable), faces.index, list(columns))


def summands(values: NDArray[np.float64]) -> list[NDArray[np.float64]]:
    """Return what each value adds to a count, a sum and a sum of squares (`SUMS`). NaN adds nothing.

    Values are rounded to whole steps of 1 / `TICKS` first, so that the sums are exact.
    """
    is_known = ~np.isnan(values)
    ticks = np.where(is_known, np.round(values * TICKS), 0)
    return [is_known.astype(float), ticks, ticks**2]


def sum_values(values: pd.DataFrame, groups: pd.DataFrame) -> pd.DataFrame:
    """Sum up the faces' values, and return a row for each group of faces and each region that has values.

    `values` has a row for each face and a column for each region. `groups` has the same rows, and faces that
    agree in all its columns are one group. The result has those columns, `region`, and the `SUMS`: the count,
    the sum and the sum of squares of the values, which are taken in steps of 1 / `TICKS`.
    """
    by = [groups[name] for name in groups]
    totals = pd.DataFrame(np.hstack(summands(values.to_numpy(float))), values.index).groupby(by).sum()
    frames, sums, squares = np.hsplit(totals.to_numpy(), len(SUMS))
    rows, regions = np.nonzero(frames)
    labels = {name: totals.index.get_level_values(name)[rows] for name in groups}
    summed = frames[rows, regions].astype(np.int64), sums[rows, regions], squares[rows, regions]
    return pd.DataFrame(labels | {"region": values.columns[regions]} | dict(zip(SUMS, summed, strict=True)))


def mean_and_sd(sums: pd.DataFrame) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the mean and the sample's SD for each row of `sums`, in the frames' unit.

    `sums` must have just the columns `SUMS`, in order. The mean of no frames is NaN, as is the SD of one.
    """
    frames, total, squares = sums.to_numpy(float).T
    mean = total / np.where(frames > 0, frames, np.nan)
    variance = (squares - frames * mean**2) / np.where(frames > 1, frames - 1, np.nan)
    return mean / TICKS, np.sqrt(variance.clip(min=0)) / TICKS


def changes_from_baseline(sums: pd.DataFrame, baseline: str | None) -> pd.DataFrame:
    """Return `sums` with the columns `mean`, `sd`, `participant`, `baseline` and `change` added.

    `sums` has a row for each `GROUP` and region, and `baseline` names the condition that changes are taken
    from. The column `baseline` is the same track's mean in that condition. A participant's track without such
    frames takes the mean of its subject's other recordings. `baseline` and `change` are NaN if there is no
    such mean, or if no condition is named.
    """
    mean, sd = mean_and_sd(sums[SUMS])
    table = sums.assign(mean=mean, sd=sd)
    own_name = table["recording"].where(
        table["is_participant"], table["recording"] + ", track " + table["track"].astype(str)
    )
    table["participant"] = table["subject"].where(
        table["is_participant"] & (table["subject"] != ""), own_name
    )
    if baseline is None:
        return table.assign(baseline=np.nan, change=np.nan)
    at_rest = table[["sum", "frames"]].where(table["condition"] == baseline, 0)

    def baseline_within(*keys: str) -> pd.Series:
        totals = at_rest.groupby([table[key] for key in (*keys, "region", "unit")]).transform("sum")
        return totals["sum"] / totals["frames"].where(totals["frames"] > 0) / TICKS

    table["baseline"] = baseline_within("participant", "recording").fillna(baseline_within("participant"))
    return table.assign(change=table["mean"] - table["baseline"])


def changes_by_participant(changes: pd.DataFrame) -> pd.DataFrame:
    """One `change` for each participant, condition and region: the mean over their recordings.

    `changes` comes from `changes_from_baseline`. Rows without a change or a condition are left out, as are
    the rows of the face's length.
    """
    known = changes[changes["change"].notna() & (changes["condition"] != "") & (changes["region"] != LENGTH)]
    keys = ["participant", "is_participant", "condition", "region", "unit"]
    return known.groupby(keys, as_index=False, sort=False)["change"].mean()


def estimate_effects(by_participant: pd.DataFrame) -> pd.DataFrame:
    """The mean `change` of each condition and region, with Student's 95% interval from `low` to `high`.

    Each participant counts once, since one person's frames are not independent. Rows whose `is_participant`
    is false are left out, because such a track may be anyone's. The result also has the number of
    `participants`, and the `sd` of their changes.
    """
    counted = by_participant[by_participant["is_participant"]]
    grouped = counted.groupby(["condition", "region", "unit"], as_index=False, sort=False)["change"]
    effects = grouped.agg(participants="count", change="mean", sd="std")
    if effects.empty:  # most runs are no study, and importing SciPy takes a tenth of a second
        return effects.assign(low=np.nan, high=np.nan)
    from scipy.special import stdtrit

    count = effects["participants"].astype(float)
    margin = stdtrit(count - 1, 0.975) * effects["sd"] / np.sqrt(count)
    return effects.assign(low=effects["change"] - margin, high=effects["change"] + margin)
