"""A worker's part of the stage: score the frames of one shard, and write a table for each method."""

from collections import Counter
from dataclasses import asdict, dataclass
from math import nan
from typing import NamedTuple

import numpy as np

from thermoseg.measures import MEASURES
from thermoseg.stages.fit.assignment import Assignment, plain_routes
from thermoseg.stages.reuse import group_name, look_up
from thermoseg.stages.segment.earlier_masks import read_earlier_masks
from thermoseg.stages.segment.external import MaskFileReader, MaskFiles
from thermoseg.stages.segment.masks import BlockPixels
from thermoseg.stages.segment.scoring import BlockScorer
from thermoseg.stages.view import View
from thermoseg.store.groups import Kind, Store
from thermoseg.store.keys import key_of, key_of_array
from thermoseg.store.schema import SCORES, TRAINING, Row
from thermoseg.store.shards import Scores, Shard
from thermoseg.store.tables import TABLE, packed, rows_of, table_of

BatchRows = dict[str, dict[int, Row]]  # rows of scores, by the method's name and the frame's row in the shard


class MissingTable(NamedTuple):
    """One method's table of scores, which one shard lacks."""

    key: str  # of all that decides the table
    source: Assignment | MaskFiles  # the models that make the masks, or another program's files

    @property
    def method_keys(self) -> list[str]:
        """The key of the method with each of its models. Another program's masks have the key ""."""
        return [model.key for model in self.source.methods] if isinstance(self.source, Assignment) else [""]


@dataclass(frozen=True)
class SegmentTask:
    """All that the workers need to make the missing tables of one shard."""

    view: View  # of that shard
    missing: dict[str, MissingTable]  # by the method's name
    earlier: list[Shard]  # the shards whose tables may hold some of the masks, the newest first
    measures_key: str  # of the measures' versions and the dataset's unit
    rehash: bool  # whether mask files are read again, even if they seem unchanged
    removals: int  # their number so far; each may have moved masks, to which an older table still points

    def look_up_table(self, store: Store, method: str) -> tuple[str, Scores | None]:
        """Return the group for a method's table, and its `Scores` if an interrupted run has written it.

        The second value is None if the table must still be made, as it always must with `rehash`.
        """
        found = look_up(store, Kind.SCORES, self.missing[method].key, self.removals, redo_if_damaged=True)
        if self.rehash or not found.is_stored:
            return found.group, None
        fields = found.attributes["scores"]
        return found.group, Scores(**fields | {"others": tuple(fields.get("others", ()))})


def score_batch(store: Store, task: SegmentTask, index: int, count: int) -> BatchRows:
    """Segment and score batch `index` of a shard's `count` batches, and return the rows of scores.

    The batch is every `count`th block from `index` on. New masks are stored. A method is passed over if an
    interrupted run has written its table.
    """
    sources = {
        name: table.source for name, table in task.missing.items() if not task.look_up_table(store, name)[1]
    }
    if not sources:
        return {}
    view = task.view.fresh()
    blocks = [positions.tolist() for positions in view.by_block(np.arange(view.frames))[index::count]]
    own = [position for positions in blocks for position in positions]
    catalogue = dict(zip(own, rows_of(view.catalogue.iloc[own]), strict=True))
    frame_keys = [frame["frame_key"] for frame in catalogue.values()]
    earlier = read_earlier_masks(store, task.earlier, frame_keys, task.measures_key)
    plain = plain_routes(view.catalogue)
    readers, routes = {}, {}
    for name, source in sources.items():
        if isinstance(source, Assignment):
            routes[name] = source.routes(store, view.catalogue, plain)
        else:
            routes[name] = plain
            readers[name] = MaskFileReader(store, source, earlier[""].from_files, task.rehash)

    batch_rows: BatchRows = {name: {} for name in sources}
    for positions in blocks:
        frames = [catalogue[position] for position in positions]
        block = BlockPixels(store, frames[0]["block"], view.settings.window)
        scorer = BlockScorer(block, frames, view.settings.measuring, earlier)
        for name, source in sources.items():
            block_routes = routes[name].at(positions)
            if isinstance(source, Assignment):
                rows = scorer.segment_and_measure(block_routes, source.is_trial)
            else:
                rows = scorer.add_measures(readers[name].read(positions, frames), {}, block_routes)
            batch_rows[name].update(zip(positions, rows, strict=True))
    return batch_rows


def write_scores(
    batches: list[BatchRows], store: Store, task: SegmentTask
) -> tuple[dict[str, Scores], Counter[str]]:
    """Join a shard's batches, and store a table of scores for each method that lacks one.

    Return the tables, and the number of masks that were computed rather than reused, both by method.
    """
    tables, masks_computed = {}, Counter[str]()
    for name, missing in task.missing.items():
        by_position = {position: row for batch in batches for position, row in batch.get(name, {}).items()}
        group, finished = task.look_up_table(store, name)
        if finished and len(by_position) < task.view.frames:
            tables[name] = finished
            continue
        rows = [by_position[position] for position in range(task.view.frames)]
        tables[name] = _write_table(store, task, missing, group, rows)
        masks_computed[name] = sum(row.get("computed", 0) for row in rows)
    return tables, masks_computed


def _write_table(
    store: Store, task: SegmentTask, missing: MissingTable, group: str, rows: list[Row]
) -> Scores:
    training_columns = TRAINING.values() if any(TRAINING["e1"] in row for row in rows) else ()
    table = table_of(rows, SCORES | dict.fromkeys([*MEASURES, *training_columns], nan))
    failed = [row for row in rows if "error" in row]
    # A table with an error that may pass gets no key, so that the next run tries the failed frames again.
    is_reusable = all(row.get("lasting") for row in failed)
    method_keys_used = table["method_key"].tolist()
    content = method_keys_used, table["error"].tolist(), key_of_array(table["seconds"].to_numpy())
    if task.rehash or not is_reusable:  # the same inputs may have given, or may yet give, another table
        group = group_name(Kind.SCORES, group, content, table["result"].tolist())
    first_key, *other_keys = missing.method_keys
    scores = Scores(
        group=group,
        key=missing.key if is_reusable else "",
        digest=key_of(missing.key, content),
        method=first_key,
        measures=task.measures_key,
        failed=len(failed),
        others=tuple(key for key in other_keys if key in method_keys_used),
    )
    if not store.has(group):
        store.write(group, {TABLE: packed(table)}, {"scores": asdict(scores)})
    return scores
