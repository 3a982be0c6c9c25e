"""The tasks of the health stage, most of which look at some frames of one shard.

Such a task takes a `view` of the shard, the frames' `rows` in its catalogue, and the `copy_rows` among
those, whose pixels repeat another frame's.
"""

from collections import Counter, defaultdict

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.sources.frame_names import frame_names
from thermoseg.stages.health_signs.flagged import frame_hashes
from thermoseg.stages.health_signs.profile import profile_of, read_signs
from thermoseg.stages.view import Positions, View
from thermoseg.store.groups import Kind, Store
from thermoseg.store.health import Range
from thermoseg.store.tables import joined, write_table

EXAMPLES = 6  # frames or files that a finding names


def profile_frames(view: View, rows: Positions, copy_rows: Positions) -> tuple[pd.DataFrame, Counter[str]]:
    """Return the profile of the selected frames, and on how many of those frames each method failed."""
    view = view.fresh()
    failing = [name for name, scores in view.filled[0].scores.items() if scores.failed]
    failed = {name: int((view.scores(name)["error"].iloc[rows] != "").sum()) for name in failing}
    return profile_of(read_signs(view, rows, copy_rows)), Counter(failed)


def count_losses(view: View, rows: Positions, copy_rows: Positions, usual: list[Range]) -> pd.DataFrame:
    """Count some lost frames by subject, leaving out those that lie outside a `usual` range.

    The result has the columns `subject`, `frames`, and the `path` of the subject's first lost frame.
    """
    view = view.fresh()
    if usual:
        rows = np.setdiff1d(rows, _find_odd_rows(view, rows, copy_rows, usual))
    lost = view.catalogue.iloc[rows].groupby("subject", as_index=False)
    return lost.agg(frames=("path", "size"), path=("path", "first"))


def choose_examples(view: View, rows: Positions, copy_rows: Positions, usual: list[Range]) -> pd.DataFrame:
    """Choose a few frames that lie outside the `usual` ranges, evenly spread over all such frames.

    The result has each frame's `row`, its `caption`, and in `content` a key of its pixels.
    """
    view = view.fresh()
    odd_rows = _find_odd_rows(view, rows, copy_rows, usual)
    chosen = odd_rows[np.linspace(0, len(odd_rows) - 1, min(len(odd_rows), EXAMPLES)).astype(int)]
    frames = view.catalogue.iloc[chosen]
    captions = [name.caption for name in frame_names(frames)]
    return pd.DataFrame({"row": chosen, "caption": captions, "content": frames["frame_key"].tolist()})


def flag_frames(
    view: View, rows: Positions, copy_rows: Positions, usual_by_kind: list[tuple[str, list[Range]]]
) -> pd.DataFrame:
    """Return a row for each of the frames that is odd by some finding, for the stored table `FLAGGED`.

    A row has the `frame`'s hash, and the `kinds` of those findings, separated by spaces. `usual_by_kind`
    pairs each finding's kind with the ranges outside which a frame is odd.
    """
    view, kinds_by_row = view.fresh(), defaultdict[int, set[str]](set)
    sign_values = read_signs(view, rows, copy_rows)
    for kind, usual in usual_by_kind:
        for row in sign_values.loc[are_odd(sign_values, usual), "row"].tolist():
            kinds_by_row[row].add(kind)
    texts = pd.array([" ".join(sorted(kinds)) for kinds in kinds_by_row.values()], str)
    return pd.DataFrame({"frame": frame_hashes(view.catalogue)[list(kinds_by_row)], "kinds": texts})


def store_flagged_frames(tables: list[pd.DataFrame], store: Store) -> str:
    """Store the results of `flag_frames` as the one table `FLAGGED`, and return its group."""
    table = joined(tables).drop_duplicates("frame").sort_values("frame", ignore_index=True)
    return write_table(store, Kind.DERIVED, table)


def are_odd(table: pd.DataFrame, usual: list[Range]) -> NDArray[np.bool_]:
    """Return whether each row's `value` lies outside a usual range for the row's `sign` and `source`."""
    is_odd = np.zeros(len(table), bool)
    for usual_range in usual:
        applies = (table["sign"] == usual_range.sign) & (table["source"] == usual_range.source)
        is_odd |= applies.to_numpy() & usual_range.excludes(table["value"].to_numpy())
    return is_odd


def _find_odd_rows(view: View, rows: Positions, copy_rows: Positions, usual: list[Range]) -> Positions:
    sign_values = read_signs(view, rows, copy_rows)
    return np.unique(sign_values.loc[are_odd(sign_values, usual), "row"])
