"""The examples: the labelled frames that models learn from.

Each example is in one training group, and a model learns from whole training groups. Usually a training group
is a fold. A sweep must be able to halve any set of examples, so it uses fine training groups (`is_fine`),
which cut each fold further by subject and by frame. A training group is known by a number, which stored
tables have in the column `cell`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.stages.context import Context
from thermoseg.stages.fit.split_rule import hash_names, subjects_or_sittings_of
from thermoseg.stages.fit.teaching import TEACHING, find_teaching_frames
from thermoseg.stages.reduction import Reduction, ShardResult, reduce_shards
from thermoseg.stages.view import View
from thermoseg.store.groups import Kind, Store
from thermoseg.store.keys import Hashes, as_numbers, key_of
from thermoseg.store.tables import joined, read_table, table_of, write_table

TrainingGroup = int
TrainingGroups = frozenset[TrainingGroup]

GROUPS_VERSION = 2  # change it whenever a frame may fall into another fine training group
BY_SUBJECT, BY_FRAME = 256, 4  # a fold is cut so many ways by subject, and each of those by frame
GROUPS_IN_A_FOLD = BY_SUBJECT * BY_FRAME
NO_GROUP = -1  # for a frame that is no example
SPARE_GROUP = -2  # for labelled frames on neither side of the split; the only training group of fold -1
_GROUP_COLUMNS = {"frame_key": "", "cell": NO_GROUP, "labelled": 0}


def is_training(catalogue: pd.DataFrame) -> pd.Series:
    """Return whether each frame is labelled and on the training side, so that it is never tested on."""
    return (catalogue["split"] == "train") & (catalogue["reference"] != "")


def is_spare(catalogue: pd.DataFrame) -> pd.Series:
    """Return whether each frame is labelled but on neither side of the split.

    Such a frame may show a test subject, so only the final model learns from the frame.
    """
    return (catalogue["split"] == "") & (catalogue["reference"] != "")


def is_example(catalogue: pd.DataFrame) -> pd.Series:
    """Return whether the final model learns from each frame."""
    return is_training(catalogue) | (catalogue["fold"] > 0) | is_spare(catalogue)


def training_groups_of(catalogue: pd.DataFrame, is_fine: bool) -> NDArray[np.int64]:
    """Return each frame's training group, which is `NO_GROUP` for a frame that no model learns from.

    `is_fine` cuts each fold into the fine training groups that a sweep needs.
    """
    groups = catalogue["fold"].to_numpy() * GROUPS_IN_A_FOLD
    if is_fine:
        by_subject = hash_names(subjects_or_sittings_of(catalogue).tolist()) % BY_SUBJECT
        by_frame = as_numbers(catalogue["frame_key"].tolist()) % BY_FRAME
        groups += (by_subject * BY_FRAME + by_frame).astype(np.int64)
    return np.select([is_spare(catalogue), is_example(catalogue)], [SPARE_GROUP, groups], NO_GROUP)


def _fold_of(group: TrainingGroup) -> int:
    return group // GROUPS_IN_A_FOLD


def _count_examples(view: View, is_fine: bool = False) -> ShardResult:
    """Return a row for each training group in a shard, with its count of examples and a key of them all.

    The columns are `cell` for the training group, `labelled` for the count, and `frame_key` for the key,
    which covers the frames and their references. An example is a labelled frame that a model learns from.
    `is_fine` cuts each fold into the fine training groups that a sweep needs.
    """
    catalogue, keys_by_group = view.catalogue, defaultdict(list)
    groups = training_groups_of(catalogue, is_fine)
    examples = catalogue[groups != NO_GROUP]
    frames_and_masks = (examples["frame_key"] + examples["reference_key"]).tolist()
    for group, frame_and_mask in zip(groups[groups != NO_GROUP].tolist(), frames_and_masks, strict=True):
        keys_by_group[group].append(key_of(frame_and_mask))
    rows = [
        {"cell": group, "frame_key": _sum_keys(keys), "labelled": len(keys)}
        for group, keys in keys_by_group.items()
    ]
    return ShardResult(table_of(rows, _GROUP_COLUMNS))


def _sum_keys(keys: Iterable[str]) -> str:
    """Return one key for many keys, which depends on neither their order nor their shards."""
    return f"{sum(int(key, 16) for key in keys):x}"


EXAMPLES = Reduction("examples", version=4, chunk=_count_examples)


class Examples:
    """What the client knows of one dataset's training groups, from the table of `EXAMPLES`."""

    def __init__(self, table: pd.DataFrame, is_fine: bool = False) -> None:
        self.is_fine = is_fine  # whether the training groups are finer than folds
        self.teaching_frames = table[:0]  # the table of `TEACHING`, if some model has no examples
        self.groups_by_shard: dict[int, list[TrainingGroup]] = defaultdict(
            list
        )  # by position in `view.filled`
        self._frames_by_group: Counter[TrainingGroup] = Counter()
        self._key_sums: Counter[TrainingGroup] = Counter()
        rows = table[["shard", "cell", "labelled", "frame_key"]].itertuples(index=False)
        for shard, group, frames, key in rows:
            self.groups_by_shard[shard].append(group)
            self._frames_by_group[group] += frames
            self._key_sums[group] += int(key, 16)
        self.groups = frozenset(self._frames_by_group)
        self._by_fold = {fold: frozenset(groups) for fold, groups in groupby(sorted(self.groups), _fold_of)}
        self.folds = [fold for fold in self._by_fold if fold]  # without fold 0

    @classmethod
    def none(cls) -> "Examples":
        """Return the examples of a dataset that has no labelled frame."""
        return cls(table_of([], _GROUP_COLUMNS | {"shard": 0}))

    def groups_in_fold(self, fold: int) -> TrainingGroups:
        """Return the training groups that make up a fold. Fold 0 is the training side of the split."""
        return self._by_fold.get(fold, frozenset())

    def groups_to_learn_from(self, fold: int) -> TrainingGroups:
        """Return the training groups of the model that leaves out `fold`.

        That model also leaves out the labelled frames on neither side of the split. Fold 0 stands for the
        final model, which learns from all training groups.
        """
        return self.groups - self.groups_in_fold(fold) - {SPARE_GROUP} if fold else self.groups

    def count_frames(self, groups: TrainingGroups) -> int:
        """Count the examples in some training groups."""
        return sum(self._frames_by_group[group] for group in groups)

    def content_key(self, groups: TrainingGroups) -> str:
        """Return a key of the frames and masks in some training groups.

        With no groups, it is the key of the teaching frames. Equal sets of frames have one key, and so share
        a model, however they are cut into training groups.
        """
        if not groups:
            return _sum_keys(self.teaching_frames["frame_key"])
        return f"{sum(self._key_sums[group] for group in groups):x}"

    def halve(self, groups: TrainingGroups) -> tuple[TrainingGroups, TrainingGroups] | None:
        """Cut training groups into two sets with about as many frames each. A single group gives None.

        The cut keeps folds whole if that is possible, and otherwise keeps subjects whole if that is possible.
        """
        for groups_kept_whole in (GROUPS_IN_A_FOLD, BY_FRAME, 1):
            wholes = defaultdict(set)
            for group in sorted(groups):
                wholes[group // groups_kept_whole].add(group)
            if len(wholes) > 1:
                halves, frames = (set[int](), set[int]()), [0, 0]
                for whole in sorted(map(frozenset, wholes.values()), key=self.count_frames, reverse=True):
                    smaller = frames.index(min(frames))
                    halves[smaller].update(whole)
                    frames[smaller] += self.count_frames(whole)
                return frozenset(halves[0]), frozenset(halves[1])
        return None


def find_examples(context: Context, view: View, is_fine: bool) -> tuple[View, Examples]:
    """Count a dataset's examples, and choose teaching frames if some model would have no example.

    Returns the view, whose record now names the stored tables, and the examples. `is_fine` cuts each fold
    into the fine training groups that a sweep needs.
    """
    reductions, examples = {}, Examples.none()
    if any(shard.may_have("labelled") for shard in view.filled):
        reductions[EXAMPLES.name], table = reduce_shards(context, view, EXAMPLES, is_fine)
        examples = Examples(table, is_fine)
    if not all(examples.groups_to_learn_from(fold) for fold in (0, *examples.folds)):
        reductions[TEACHING.name], examples.teaching_frames = find_teaching_frames(context, view)
    return view.changed(reductions=view.record.reductions | reductions), examples


def _hash_examples(view: View) -> ShardResult:
    keys = view.catalogue.loc[is_example(view.catalogue), "frame_key"]
    return ShardResult(pd.DataFrame({"frame": as_numbers(keys.tolist())}))


def _join_hashes(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return joined(tables)[["frame"]]


# The hashes of the frames whose labels the final model learns from.
EXAMPLE_FRAMES = Reduction("example_frames", version=2, chunk=_hash_examples, combine=_join_hashes)


def write_frame_hashes(store: Store, hashes: Hashes) -> str:
    """Store the hashes of the frames that a model has learnt from, and return the table's group."""
    return write_table(store, Kind.DERIVED, pd.DataFrame({"frame": np.sort(hashes)}))


@lru_cache(16)
def read_frame_hashes(url: str, group: str) -> Hashes:
    """Return the hashes of the frames that a model has learnt from, out of the store at `url`.

    `group` is a table that `write_frame_hashes` or the reduction `EXAMPLE_FRAMES` wrote.
    """
    return np.asarray(read_table(Store(url), group)["frame"], np.uint64)
