"""Reuse frame by frame: the masks and measures that the tables of earlier shards hold."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from math import isnan, nan

from thermoseg.store.groups import DamageError, Store
from thermoseg.store.schema import TRAINING, Row
from thermoseg.store.shards import Shard, read_catalogue, read_scores
from thermoseg.store.tables import rows_of

ComparisonKey = tuple[str, ...]


@dataclass
class EarlierMasks:
    """The rows of scores that one method, with one model, gave to some frames in earlier tables."""

    by_frame_key: dict[str, Row] = field(default_factory=dict)
    with_test_scores: dict[ComparisonKey, Row] = field(default_factory=dict)
    with_training_scores: dict[ComparisonKey, Row] = field(default_factory=dict)
    from_files: list[Row] = field(default_factory=list)  # masks that were read from another program's files


def comparison_key(frame: Row, mask: Row) -> ComparisonKey:
    """Return all that a mask's measures depend on, from the frame's catalogue row and the mask's row."""
    return frame["frame_key"], frame["calibration"], mask.get("method_key", ""), frame["reference_key"]


def keep_scores_of_methods(shards: Sequence[Shard], method_keys: set[str]) -> list[Shard]:
    """Cut earlier shards down to the tables of scores in which a task may find masks to reuse.

    Those are the tables with masks by one of `method_keys`. A table that several shards share is kept once,
    and a shard with no such table is left out.
    """
    kept, groups_seen = [], set[str]()
    for shard in shards:
        useful = {
            name: scores
            for name, scores in shard.scores.items()
            if not method_keys.isdisjoint((scores.method, *scores.others)) and scores.group not in groups_seen
        }
        groups_seen.update(scores.group for scores in useful.values())
        if useful:
            kept.append(replace(shard, scores=useful))
    return kept


def read_earlier_masks(
    store: Store, shards: Sequence[Shard], frame_keys: list[str], measures_key: str
) -> defaultdict[str, EarlierMasks]:
    """Return, by method key, what the tables of `shards` hold for the frames with `frame_keys`.

    `shards` come newest first, and the newest row for a frame is kept. Measures are reused only from tables
    that were made with `measures_key`. The method key of another program's masks is "".
    """
    by_method: defaultdict[str, EarlierMasks] = defaultdict(EarlierMasks)
    is_stored = cache(store.has)
    for shard in reversed(shards):
        with suppress(DamageError):  # what a damaged table held is computed again
            catalogue = read_catalogue(store, shard)
            wanted = catalogue["frame_key"].isin(frame_keys)
            frames = rows_of(catalogue.loc[wanted, ["frame_key", "calibration", "reference_key"]])
            if not frames:
                continue
            for scores in shard.scores.values():
                rows = rows_of(read_scores(store, shard, scores)[wanted])
                for frame, row in zip(frames, rows, strict=True):
                    if row["result"] and is_stored(row["result"]):
                        earlier = by_method[row["method_key"] if scores.others else scores.method]
                        _add_row(earlier, frame, row, has_same_measures=scores.measures == measures_key)
    return by_method


def _add_row(earlier: EarlierMasks, frame: Row, row: Row, has_same_measures: bool) -> None:
    earlier.by_frame_key[frame["frame_key"]] = row
    if has_same_measures and not isnan(row["e1"]):
        earlier.with_test_scores[comparison_key(frame, row)] = row
    if has_same_measures and not isnan(row.get(TRAINING["e1"], nan)):
        earlier.with_training_scores[comparison_key(frame, row)] = row
    if row["mask_file_key"]:
        earlier.from_files.append(row)
