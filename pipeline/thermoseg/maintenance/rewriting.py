"""Rewriting a run's tables for a `prune` or `forget`.

A block of which only some frames stay is replaced by a smaller copy, and so is a group of masks. The tables
must then point at the copies, and must lose the rows of forgotten frames.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.forgetting.folders import folder_keys
from thermoseg.forgetting.names import ForgottenNames
from thermoseg.forgetting.notes import Departure, without_forgotten
from thermoseg.maintenance.reachability import is_leaving, pointers
from thermoseg.stages.context import Context
from thermoseg.stages.evaluate.stage import describe
from thermoseg.stages.labels.stage import LABEL_NOTES
from thermoseg.stages.view import View
from thermoseg.store.groups import Kind, Store, kind_of
from thermoseg.store.health import PICTURES
from thermoseg.store.keys import key_of
from thermoseg.store.runs import Removal
from thermoseg.store.schema import POINTERS
from thermoseg.store.shards import Scores, Shard
from thermoseg.store.tables import copy_with_table, joined, read_table, write_table


def name_of_copy(group: str, rows: list[int]) -> str:
    """The name of the smaller group that holds only the given rows of `group`."""
    return kind_of(group).group(key_of(group, rows))


class _RewrittenTable(NamedTuple):
    """The group that now holds a table, and whether the table points at damaged pixels."""

    group: str
    has_lost_pixels: bool


class ShardRewriter:
    """Rewrites shards for one removal. Runs share shards, so each table is rewritten only once.

    `kept_rows` gives the rows that stay of each group that was replaced by a smaller copy.
    """

    def __init__(self, store: Store, removal: Removal, kept_rows: dict[str, list[int]]) -> None:
        self.store, self.removal, self.kept_rows = store, removal, kept_rows
        self._tables: dict[tuple[str, str], _RewrittenTable] = {}
        self._staying: dict[str, NDArray[np.bool_]] = {}

    def staying(self, shard: Shard) -> NDArray[np.bool_]:
        """Whether each frame of a shard stays in the store."""
        if shard.catalogue not in self._staying:
            keys = read_table(self.store, shard.catalogue, ["frame_key"])
            self._staying[shard.catalogue] = ~is_leaving(keys, self.removal).to_numpy()
        return self._staying[shard.catalogue]

    def rewrite_shard(self, shard: Shard) -> Shard:
        """Store a shard's tables without the deleted frames, and return the shard with those new tables.

        The new tables point at the smaller copies. The shard loses its key, so that the next run makes it
        again, if it lost frames, if it points at damaged groups, or if a `forget` finds that it has refused
        files.
        """
        staying = self.staying(shard)
        # A refused file may be a forgotten person's too. The next run tries all such files again.
        is_scrubbed = not staying.all() or bool(self.removal.subjects and shard.counts.get("refused"))
        catalogue = self._rewrite_table(shard.catalogue, shard, is_scrubbed)
        after = replace(
            shard,
            catalogue=catalogue.group,
            key="" if is_scrubbed or catalogue.has_lost_pixels else shard.key,
            split=shard.split and self._rewrite_table(shard.split, shard).group,
            scores={name: self._rewrite_scores(scores, shard) for name, scores in shard.scores.items()},
        )
        if not is_scrubbed:
            return after
        paths = read_table(self.store, catalogue.group, ["path"])["path"].tolist() or [""]
        digest = key_of(shard.digest, self.removal.number)
        return replace(
            after, digest=digest, frames=int(staying.sum()), first=paths[0], last=paths[-1], counts={}
        )

    def _rewrite_scores(self, scores: Scores, shard: Shard) -> Scores:
        group, has_lost_pixels = self._rewrite_table(scores.group, shard)
        is_whole = self.staying(shard).all() and not has_lost_pixels
        return replace(scores, group=group, key=scores.key if is_whole else "")

    def _rewrite_table(self, group: str, shard: Shard, is_scrubbed: bool = False) -> _RewrittenTable:
        """Store a table of the shard's frames without the deleted frames, and pointing at the smaller copies.

        A table that needs no change keeps its group. If frames are deleted, or with `is_scrubbed`, the new
        group holds only the table. The old group's other contents, such as the refused files, may name a
        forgotten person.
        """
        if (place := (group, shard.catalogue)) not in self._tables:
            staying = self.staying(shard)
            table = read_table(self.store, group)[staying].reset_index(drop=True)
            pointed_to = {each for each, _ in pointers(table)}
            if is_scrubbed or not staying.all() or pointed_to & self.kept_rows.keys():
                table = self._point_at_copies(table)
                if is_scrubbed or not staying.all():
                    group = write_table(self.store, kind_of(group), table)
                else:
                    group = copy_with_table(self.store, group, table)
            self._tables[place] = _RewrittenTable(group, not pointed_to.isdisjoint(self.removal.damaged))
        return self._tables[place]

    def _point_at_copies(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table whose pointers to frames and masks lead into the smaller copies."""
        for column, row in POINTERS.items():
            if column in table:
                groups, rows = table[column].to_numpy().copy(), table[row].to_numpy().copy()
                for group, at in table.groupby(column).indices.items():
                    if kept := self.kept_rows.get(group):
                        groups[at], rows[at] = name_of_copy(group, kept), np.searchsorted(kept, rows[at])
                table = table.assign(**{column: pd.array(groups, str), row: rows})
        return table


def rewrite_view(context: Context, view: View, rewriter: ShardRewriter) -> View | None:
    """Store a view's tables as the removal leaves them, and return the new view, or None if no frame stays.

    The new view's record lacks the deleted models, and whatever else may hold traces of deleted frames or
    forgotten names. If frames were deleted, the dataset's figures are worked out again.
    """
    removal, gone = rewriter.removal, {*rewriter.removal.models, *rewriter.removal.damaged}
    after = view.changed([rewriter.rewrite_shard(shard) for shard in view.shards])
    if not after.frames:
        return None
    loses_frames, methods = after.frames < view.frames, {}
    for name, method in view.record.methods.items():
        changes: dict[str, Any] = {"other_fits": [group for group in method.other_fits if group not in gone]}
        if {method.model, method.fit, method.frames} & gone:
            changes |= {"model": None, "fit": None, "frames": None}
        if loses_frames:
            changes |= {"computed": 0, "sweep": None}
        methods[name] = method.model_copy(update=changes)
    after = after.changed(methods=methods)
    if removal.subjects:
        names = ForgottenNames([removal], None if loses_frames else view.name)
        departure, files = _departure(view, rewriter) if loses_frames else (Departure(), 0)
        skipped = without_forgotten(view.skipped, names, departure)
        after = after.changed(forgotten_files=view.record.forgotten_files + files)
        # The examples of a finding may be older than this run, and show frames that it no longer has.
        # Notes on labels may name their files.
        may_show_people = PICTURES, LABEL_NOTES
        derived = {
            key: group for key, group in after.record.derived.items() if not key.startswith(may_show_people)
        }
        after = after.changed(skipped=write_table(view.store, Kind.CATALOGUE, skipped), derived=derived)
    if removal.damaged or loses_frames:  # eigenfaces, features and thumbnails all hold traces of the frames
        after = after.changed(derived={}, reductions={})
    if loses_frames:
        after = after.changed(figures={}).including(describe(context, after))
    return after


def _departure(view: View, rewriter: ShardRewriter) -> tuple[Departure, int]:
    """Return the files, subjects and folders that a view loses in the removal, and the number of files."""
    left, staying_folders = [], set[str]()
    for shard in view.filled:
        files, staying = (
            read_table(view.store, shard.catalogue, ["path", "mask", "subject"]),
            rewriter.staying(shard),
        )
        left.append(files[~staying])
        staying_folders |= folder_keys(files[staying])
    files = joined(left)
    return Departure.from_frames(files, staying_folders), files["path"].nunique()
