"""Comparing two runs. Tables are read shard by shard, and only a few numbers are kept for each frame."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.stages.fit.examples import is_training
from thermoseg.stages.hash_joins import match_hashes
from thermoseg.stages.view import Positions, View
from thermoseg.store.keys import Hashes
from thermoseg.store.schema import TRAINING
from thermoseg.store.shards import Shard, read_catalogue, read_scores
from thermoseg.store.tables import joined, read_table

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


class _ComparedFrames(NamedTuple):
    """The frames of one shard that are compared."""

    rows: Positions
    keys: Hashes  # of each frame's pixels and reference
    pixels: NDArray[np.int32]  # how many each frame has


class SharedFrames:
    """Pairs the frames that two runs of a dataset share, once for all methods.

    Frames are paired by their pixels and, if they are scored, by their reference. Paths do not matter. With
    `training`, only the training frames are compared.
    """

    def __init__(self, before: View, after: View, training: bool = False) -> None:
        self.before, self.after, self.training = before, after, training
        shards = {(shard.catalogue, shard.split): shard for shard in (*before.filled, *after.filled)}
        self._frames = {tables: self._read_frames(shard) for tables, shard in shards.items()}
        keys = np.concatenate([self._frames_of(shard).keys for shard in before.filled])
        self._order_before = np.argsort(keys, kind="stable")
        self._keys_before = keys[self._order_before]

    def measure_movement(self, method: str, top: int) -> Movement:
        """How a method's errors changed between the runs, and the `top` frames that changed most."""
        earlier = joined(self._read_errors(shard, method) for shard in self.before.filled)
        changes, most = [], {measure: list[dict[str, Any]]() for measure in COMPARED}
        for shard in self.after.filled:
            matches = match_hashes(self._frames_of(shard).keys, self._keys_before)
            new = self._read_errors(shard, method)[matches.is_found]
            old = earlier.iloc[self._order_before[matches.first[matches.is_found]]].set_axis(new.index)
            changes.append((new["e1"] - old["e1"]).dropna())
            for measure, found in most.items():
                if (by := (new[measure] - old[measure]).abs()).max() > 0:
                    names = read_table(self.after.store, shard.catalogue, ["path", "number"]).loc[new.index]
                    moved = names.assign(before=old[measure], after=new[measure], by=by)
                    found += moved[by > 0].nlargest(top, "by").to_dict("records")
                    found[:] = sorted(found, key=lambda frame: -frame["by"])[:top]
        change = pd.concat(changes, ignore_index=True)
        measure = "e1" if len(change) else "area"
        return Movement(len(change), mean(change), measure, most[measure])

    def _frames_of(self, shard: Shard) -> _ComparedFrames:
        return self._frames[shard.catalogue, shard.split]

    def _read_frames(self, shard: Shard) -> _ComparedFrames:
        catalogue = read_catalogue(self.after.store, shard)
        is_judged = is_training(catalogue) if self.training else catalogue["scored"]
        catalogue["reference_key"] = catalogue["reference_key"].where(is_judged, "")
        frames = catalogue[is_judged] if self.training else catalogue
        pixels = (frames["height"] * frames["width"]).to_numpy(np.int32)
        return _ComparedFrames(frames.index.to_numpy(), _hash_rows(frames, SAME_FRAME), pixels)

    def _read_errors(self, shard: Shard, method: str) -> pd.DataFrame:
        """The E1 and the relative area of a method's masks in one shard, indexed by the frames' rows."""
        frames = self._frames_of(shard)
        scores = read_scores(self.after.store, shard, shard.scores[method])
        e1 = scores.get(TRAINING["e1"] if self.training else "e1", np.nan)
        errors = scores[["area"]].assign(e1=e1).iloc[frames.rows]
        return errors.assign(area=errors["area"] / frames.pixels)


def frame_changes(before: View, after: View) -> dict[str, int]:
    """Count how a dataset's frames differ between two runs, by labels such as "added" and "removed".

    A frame has "moved" if its pixels are found under another path or number, and has "changed" if its path
    and number hold other pixels. `CHANGES` has the other labels, such as "with another subject".
    """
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

    There is a column for each frame. Row 0 hashes the frame's path and number. One row follows for each fact
    in `CHANGES`, such as the frame's pixels or its subject.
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
