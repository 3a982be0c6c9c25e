"""The client's part of the stage: find which tables of scores are missing, and have the workers make them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from thermoseg.job.methods import External
from thermoseg.measures import MEASURES
from thermoseg.stages.context import Context
from thermoseg.stages.fit.assignment import Assignment
from thermoseg.stages.ingest.stage import discard_rows
from thermoseg.stages.segment.earlier_masks import keep_scores_of_methods
from thermoseg.stages.segment.external import match_external
from thermoseg.stages.segment.task import MissingTable, SegmentTask, score_batch, write_scores
from thermoseg.stages.view import View
from thermoseg.store.keys import key_of
from thermoseg.store.runs import MethodRecord
from thermoseg.store.shards import Scores, Shard


class Segmentation(NamedTuple):
    """A dataset's shards with their scores, and the record of each method, as `segment` returns them."""

    shards: list[Shard]  # each with a table of scores for every method
    methods: dict[str, MethodRecord]  # what the run's record says of each method, by the method's name


def segment(context: Context, view: View, methods: Mapping[str, Assignment | External]) -> Segmentation:
    """Add the scores of `methods` to the view's shards, which keep the scores that they have already."""
    scored, masks_computed = score_shards(context, view, methods, "segmenting")
    records = dict(view.record.methods)
    for name, method in methods.items():
        record = method.record() if isinstance(method, Assignment) else MethodRecord(key="")
        records[name] = record.model_copy(update={"computed": masks_computed[name]})
    filled = iter(scored)
    shards = [next(filled) if shard.frames else shard for shard in view.shards]
    return Segmentation(shards, {name: records[name] for name in context.job.method_names})


def score_shards(
    context: Context, view: View, methods: Mapping[str, Assignment | External], purpose: str
) -> tuple[list[Shard], Counter[str]]:
    """Segment and score the view's frames with `methods`, reusing the stored tables that still hold.

    Returns the shards that have frames, with the new scores added, and the number of masks that each method
    computed. `purpose` labels the progress bar, as in "segmenting".
    """
    with context.pool.stage("segment"):
        tables, masks_computed = _find_or_make_tables(context, view, methods, f"{view.name}: {purpose}")
    shards = [
        replace(shard, scores=dict(sorted(by_method.items())))
        for shard, by_method in zip(view.filled, tables, strict=True)
    ]
    return shards, masks_computed


def _find_or_make_tables(
    context: Context, view: View, methods: Mapping[str, Assignment | External], label: str
) -> tuple[list[dict[str, Scores]], Counter[str]]:
    """Find each shard's tables of scores in earlier runs, and have the workers make the missing ones.

    Returns the tables by method for each shard that has frames, and the number of masks that each method
    computed.
    """
    scale = view.settings.measuring.model_dump_json(exclude={"fps"})
    measures_key = key_of(scale, *((measure.name, measure.version) for measure in MEASURES.values()))
    mask_files = {
        name: match_external(context, view, method)
        for name, method in methods.items()
        if isinstance(method, External)
    }
    tables = [dict(shard.scores) for shard in view.filled]
    tasks: dict[int, SegmentTask] = {}  # by the shard's position
    for position, shard in enumerate(view.filled):
        missing = {}
        for name, method in methods.items():
            source = mask_files[name][position] if isinstance(method, External) else method
            key = key_of(shard.digest, shard.split, source.key, measures_key)
            must_read_again = context.rehash and name in mask_files
            if (scores := context.history.scores_for(key)) and not must_read_again:
                tables[position][name] = scores
            else:
                missing[name] = MissingTable(key, source)
        if missing:
            tasks[position] = _make_task(context, view, shard, missing, measures_key)

    frames = [task.view.frames for task in tasks.values()]
    runs_users_function = any(
        isinstance(method, Assignment) and not method.methods[0].variant.built_in
        for method in methods.values()
    )
    outcomes = context.map_shards(
        label, score_batch, write_scores, list(tasks.values()), frames, is_slow=runs_users_function
    )
    masks_computed = Counter[str]()
    for position, (new_tables, counts) in zip(tasks, outcomes, strict=True):
        tables[position] |= new_tables
        masks_computed.update(counts)
    listings = [
        files.rows for by_shard in mask_files.values() for files in by_shard if files.rows is not None
    ]
    discard_rows(context, f"{view.name}: tidying up", listings)
    return tables, masks_computed


def _make_task(
    context: Context, view: View, shard: Shard, missing: dict[str, MissingTable], measures_key: str
) -> SegmentTask:
    near = context.history.near(view.name, view.settings.path, shard.first, shard.last, shard.origins)
    method_keys = {key for table in missing.values() for key in table.method_keys}
    earlier = keep_scores_of_methods([shard, *near], method_keys)  # a sweep leaves masks in the shard itself
    return SegmentTask(
        view.of_shards([shard]), missing, earlier, measures_key, context.rehash, len(context.removals)
    )
