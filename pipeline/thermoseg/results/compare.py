"""Comparing two runs. Tables are read shard by shard, and only a few numbers are kept for each frame."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.stages.fit.examples import is_training
from thermoseg.stages.hash_joins import match_hashes
from thermoseg.stages.view import View
from thermoseg.store.schema import TRAINING
from thermoseg.store.tables import joined

SAME_FRAME = ["frame_key", "reference_key"]
COMPARED = ["e1", "area"]  # the area is a share of the frame
CHANGES = {
    "changed": "frame_key",
    "with another reference": "reference_key",
    "with another subject": "subject",
    "with another split": "split",
}


def mean(values: pd.Series) -> float | None:
    """The mean of the values that are not NaN, or None if there are no such values."""
    present = values.dropna().to_numpy()
    return float(present.mean()) if len(present) else None


class Movement(NamedTuple):
    """How a method's masks changed between two runs, on the frames that both have with the same reference."""

    scored: int  # how many such frames have an E1 in both runs
    e1_change: float | None  # the mean change over those frames
    measure: str  # E1, or the mask's area if none is scored
    most: list[dict[str, Any]]  # the `path`, `number`, `before`, `after` and `by` of the most changed frames


def measure_movement(before: View, after: View, method: str, top: int, training: bool = False) -> Movement:
    """How a method's errors changed between two runs, and the `top` frames that changed most.

    With `training`, the training frames are compared in place of the scored frames.
    """
    earlier = joined(
        _frame_errors(before.of_shards([shard]), method, training)[["key", *COMPARED]]
        for shard in before.filled
    )
    earlier = earlier.drop_duplicates("key").set_index("key")
    changes, most = [], {measure: list[dict[str, Any]]() for measure in COMPARED}
    for shard in after.filled:
        frames = _frame_errors(after.of_shards([shard]), method, training)
        old = earlier.reindex(frames["key"]).set_axis(frames.index)
        changes.append((frames["e1"] - old["e1"]).dropna())
        for measure, found in most.items():
            moved = frames[["path", "number"]].assign(before=old[measure], after=frames[measure])
            moved["by"] = (moved["after"] - moved["before"]).abs()
            found += moved[moved["by"] > 0].nlargest(top, "by").to_dict("records")
            found[:] = sorted(found, key=lambda frame: -frame["by"])[:top]
    change = pd.concat(changes, ignore_index=True)
    measure = "e1" if len(change) else "area"
    return Movement(len(change), mean(change), measure, most[measure])


def _frame_errors(shard: View, method: str, training: bool) -> pd.DataFrame:
    """Each frame's E1 and relative area, with a `key` made from the frame and its reference."""
    catalogue, scores = shard.catalogue, shard.scores(method)
    chosen = is_training(catalogue) if training else catalogue["scored"]
    frames = catalogue[["path", "number"]].assign(
        key=_hash_rows(
            catalogue.assign(reference_key=catalogue["reference_key"].where(chosen, "")), SAME_FRAME
        ),
        e1=scores.get(TRAINING["e1"] if training else "e1", np.nan),
        area=scores["area"] / (catalogue["height"] * catalogue["width"]),
    )
    return frames[chosen] if training else frames


def frame_changes(before: View, after: View) -> dict[str, int]:
    """How many frames were added, removed, changed, moved, or given another mask, subject or split."""
    old, new = _hash_unshared_frames(before, after), _hash_unshared_frames(after, before)
    by_name = np.argsort(old[0])
    matches = match_hashes(new[0], old[0, by_name])
    in_old, in_new = by_name[matches.first[matches.is_found]], np.flatnonzero(matches.is_found)
    gone, arrived = (pd.Series(np.delete(facts[1], kept)) for facts, kept in ((old, in_old), (new, in_new)))
    left = gone.value_counts()
    moved = int(left.clip(upper=arrived.value_counts().reindex(left.index, fill_value=0)).sum())
    return {"added": len(arrived) - moved, "removed": len(gone) - moved, "moved": moved} | {
        label: int((old[row, in_old] != new[row, in_new]).sum()) for row, label in enumerate(CHANGES, 1)
    }


def _hash_unshared_frames(view: View, other: View) -> NDArray[np.uint64]:
    """Hashes of the frames in those shards of `view` that `other` does not have too.

    There is a column for each frame. Row 0 hashes the path and number, and one row follows for each of
    `CHANGES`.
    """
    shared = {(shard.catalogue, shard.split) for shard in other.filled}
    rows = [["path", "number"], *([fact] for fact in CHANGES.values())]
    parts = [np.zeros((len(rows), 0), np.uint64)]
    for shard in view.filled:
        if (shard.catalogue, shard.split) not in shared:
            catalogue = view.of_shards([shard]).catalogue
            parts.append(np.stack([_hash_rows(catalogue, columns) for columns in rows]))
    return np.concatenate(parts, axis=1)


def _hash_rows(table: pd.DataFrame, columns: list[str]) -> NDArray[np.uint64]:
    return np.asarray(pd.util.hash_pandas_object(table[columns], index=False))
