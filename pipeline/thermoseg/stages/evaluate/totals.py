"""The totals: one table of a dataset's counts and sums. The sums are exact, however the shards are cut.

Each row counts or sums one `quantity`, such as "frames" or "e1". A row may be for one `method`, and for one
`group` of frames, such as a subject's.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from thermoseg.measures import MEASURES
from thermoseg.stages.exact_sums import as_integers, exact_mean
from thermoseg.stages.health_signs.profile import SIGN_VERSIONS, profile_rows_for_totals
from thermoseg.stages.reduction import Reduction, ShardResult
from thermoseg.stages.view import View
from thermoseg.store.schema import TRAINING
from thermoseg.store.tables import joined, rows_of, table_of

CONFIDENCE_STEPS = 1000  # confidences are counted in so many steps from 0 to 1
_KEYS = ["quantity", "method", "group"]
_COLUMNS = {"quantity": "", "method": "", "group": "", "count": 0, "high": 0, "low": 0}


def _sum_shard(view: View) -> ShardResult:
    """Return one shard's rows of the totals: counts of frames, sums of measures, and the profile of signs."""
    catalogue, rows = view.catalogue, list[dict[str, Any]]()

    def count(quantity: str, chosen: Any, method: str = "") -> None:
        rows.append({"quantity": quantity, "method": method, "count": int(np.count_nonzero(chosen))})

    def count_by(quantity: str, groups: Iterable[str], method: str = "") -> None:
        counts = Counter(groups).items()
        rows.extend(
            {"quantity": quantity, "method": method, "group": group, "count": n} for group, n in counts
        )

    def add_up(quantity: str, column: pd.Series, method: str = "") -> None:
        values = column.to_numpy()
        count(quantity, np.isfinite(values), method)
        high, low = as_integers(values[np.isfinite(values)])
        rows[-1] |= {"high": int(high.sum()), "low": int(low.sum())}

    labelled, scored = (catalogue["reference"] != "").to_numpy(), catalogue["scored"].to_numpy()
    subjects, split = catalogue["subject"].to_numpy(), catalogue["split"].to_numpy()
    sizes = zip(*(catalogue[name].tolist() for name in ("width", "height", "dtype")), strict=True)
    count_by("sizes", (f"{width}x{height} {dtype}" for width, height, dtype in sizes))
    count_by("frames", subjects)
    chosen = {"labelled": labelled, "scored": scored, "train": split == "train", "test": split == "test"}
    for quantity, frames in chosen.items():
        count_by(quantity, subjects[frames])
    count_by("folds", map(str, catalogue["fold"].to_numpy()[scored].tolist()))
    count("leaked", catalogue["leaked"])
    add_up("face_share", (catalogue["reference_area"] / (catalogue["height"] * catalogue["width"]))[labelled])
    for flag, frames in view.flags.items():
        count(flag, frames)

    with_a_face = scored & (catalogue["reference_area"].to_numpy() > 0)
    for name, method in view.record.methods.items():
        scores = view.scores(name)
        for quantity in (*MEASURES, "seconds"):
            add_up(quantity, scores[quantity], name)
        for column in scores.columns.intersection(list(TRAINING.values())):
            add_up(column, scores[column], name)
        area = scores["area"].to_numpy()
        for gap, frames in (("failed", scores["error"] != ""), ("missing", scores["missing"])):
            count(gap, frames, name)
            count(f"{gap} and scored", frames.to_numpy() & scored, name)
        count("empty and scored", (scores["result"] != "").to_numpy() & (area == 0) & with_a_face, name)
        if method.base:  # the confidence of a user's function may have any range
            steps = np.floor(scores["confidence"].to_numpy()[area > 0] * CONFIDENCE_STEPS)
            count_by("confidence", map(str, steps[np.isfinite(steps)].astype(int).tolist()), name)
    return ShardResult(table_of(rows + profile_rows_for_totals(view), _COLUMNS))


def _add_totals(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return joined(tables)[list(_COLUMNS)].groupby(_KEYS, as_index=False).sum()


TOTALS = Reduction("totals", version=f"3 {SIGN_VERSIONS}", chunk=_sum_shard, combine=_add_totals)


class Totals:
    """Reads counts and means from one dataset's table of `TOTALS`."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._rows: dict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
        for row in rows_of(table):
            self._rows[row["quantity"], row["method"]].append(row)

    def counts(self, quantity: str, method: str = "") -> dict[str, int]:
        """Return a quantity's counts by group, such as "sizes" by size, or "frames" by subject."""
        return {row["group"]: row["count"] for row in self._rows[quantity, method]}

    def by_subject(self, quantity: str) -> dict[str, int]:
        """Return each named subject's count of frames for a quantity such as "labelled"."""
        return {subject: count for subject, count in self.counts(quantity).items() if subject}

    def count(self, quantity: str, method: str = "") -> int:
        """Return a quantity's number of frames, such as the "labelled" ones, or those that have an "e1".

        A quantity that each method has, such as "e1" or "failed", needs the name of the `method`.
        """
        return sum(self.counts(quantity, method).values())

    def mean(self, quantity: str, method: str = "") -> float | None:
        """Return the mean of a quantity such as "e1" over the frames that have a value, or else None."""
        high, low = (sum(row[column] for row in self._rows[quantity, method]) for column in ("high", "low"))
        return exact_mean(high, low, self.count(quantity, method))
