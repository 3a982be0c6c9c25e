"""The cached map and reduce: compute a table for each shard, and combine the tables into one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import pandas as pd
from numpy.typing import NDArray

from thermoseg.cluster.pool import MapReduce
from thermoseg.measures import MEASURES
from thermoseg.segmentation.method import SCENE_VERSION
from thermoseg.stages.context import Context
from thermoseg.stages.reuse import group_name, look_up
from thermoseg.stages.view import View
from thermoseg.store.groups import Store
from thermoseg.store.keys import key_of
from thermoseg.store.tables import TABLE, joined, packed, read_table


class ShardResult(NamedTuple):
    """What a reduction computes from one shard. Each result is stored in a group of its own."""

    table: pd.DataFrame  # is combined with the other shards' tables
    arrays: Mapping[str, NDArray[Any] | bytes] = {}  # are only stored, for later tasks to read


@dataclass(frozen=True)
class Reduction:
    """A way to compute one table from all shards of a dataset. A run computes only the changed shards.

    `chunk` turns one shard into a `ShardResult`, `combine` merges several shards' tables into one, and
    `finalise` is applied once to the merged table. Before `combine` gets a shard's table, the table gains two
    columns, which `combine` may drop: `part`, the group that holds the `ShardResult`, and `shard`, the
    shard's position among the shards that have frames.

    A `ShardResult` must not say where pixels are stored, since `prune` moves pixels.
    """

    name: str  # begins the names of the stored groups
    version: int | str  # change this whenever a shard's result or the final table may come out differently
    chunk: Callable[..., ShardResult]  # gets the view of one shard, and then the request's arguments
    # Merges tables. They come in order, but in any grouping, and some may be merged tables already.
    combine: Callable[[list[pd.DataFrame]], pd.DataFrame] = joined
    finalise: Callable[[pd.DataFrame], pd.DataFrame] | None = None  # cuts the table down for the client
    reads_pixels: bool = False  # if so, `chunk` always runs on a worker

    def compute(self, view: View, *arguments: Any) -> pd.DataFrame:
        """Run the reduction on a view in this process, storing nothing and leaving out `finalise`."""
        combined: list[pd.DataFrame] = []  # one table, after the first shard
        for position, shard in enumerate(view.by_shard()):
            table = self.chunk(shard, *arguments).table.assign(part="", shard=position)
            combined = [self.combine([*combined, table])]
        return combined[0]


class Request(NamedTuple):
    """A reduction to run, with the inputs that it has besides the shards."""

    reduction: Reduction
    arguments: tuple[Any, ...] = ()  # for `chunk`; their `repr` is part of the key
    methods: Sequence[str] = ()  # the methods whose scores or masks `chunk` reads


class Reduced(NamedTuple):
    """The final table of a reduction, and the group that stores the table."""

    group: str
    table: pd.DataFrame


class _ShardRows(NamedTuple):
    """The frames that one `ShardResult` covers: usually a whole shard."""

    shard: int  # among the shards that have frames
    rows: range


class _Plan(NamedTuple):
    """The groups of the store that hold, or will hold, the results of one `Request`."""

    request: Request
    final_group: str
    is_stored: bool  # whether the final table is there already
    shard_groups: list[str]  # one for each `_ShardRows`


def reduce_shards(
    context: Context,
    view: View,
    reduction: Reduction,
    *arguments: Any,
    methods: Sequence[str] = (),
    frames_in_a_batch: int | None = None,
) -> Reduced:
    """Run one reduction over the view's shards, unless it is stored. Return the final table and its group.

    The reduction's `chunk` gets the `arguments`, and may read the scores and masks of `methods`. With
    `frames_in_a_batch`, slow work is spread over more tasks: `chunk` gets at most so many frames.
    """
    request = Request(reduction, arguments, methods)
    return reduce_together(context, view, [request], frames_in_a_batch)[reduction.name]


def reduce_together(
    context: Context, view: View, requests: Sequence[Request], frames_in_a_batch: int | None = None
) -> dict[str, Reduced]:
    """Run several reductions in one pass, which reads each shard's tables once.

    Returns each reduction's final table and group, by the reduction's name. `frames_in_a_batch` is as in
    `reduce_shards`.
    """
    batches = []
    for position, shard in enumerate(view.filled):
        length = frames_in_a_batch or shard.frames
        for start in range(0, shard.frames, length):
            batches.append(_ShardRows(position, range(start, min(start + length, shard.frames))))
    plans = [_plan_request(view, request, batches) for request in requests]
    if missing := [plan for plan in plans if not plan.is_stored]:
        _run_plans(context, view, missing, batches)
    return {
        plan.request.reduction.name: Reduced(plan.final_group, read_table(context.store, plan.final_group))
        for plan in plans
    }


def groups_of(reduced: Mapping[str, Reduced]) -> dict[str, str]:
    """Return the group of each reduction's final table by the reduction's name, for the dataset's record."""
    return {name: result.group for name, result in reduced.items()}


def _plan_request(view: View, request: Request, batches: list[_ShardRows]) -> _Plan:
    """Work out the groups for a request's results, and whether the store has the final table already."""
    reduction, arguments, methods = request
    bases = [(name, view.record.methods[name].base, *MEASURES) for name in methods]
    settings = key_of(reduction.version, SCENE_VERSION, view.settings.window, bases, arguments)
    inputs = [
        (settings, shard.digest, shard.split, [shard.scores[name].digest for name in methods])
        for shard in view.filled
    ]
    shard_groups = [group_name(reduction.name, inputs[shard], rows) for shard, rows in batches]
    final = look_up(view.store, f"{reduction.name}-all", shard_groups)
    return _Plan(request, final.group, final.is_stored, shard_groups)


def _run_plans(context: Context, view: View, plans: list[_Plan], batches: list[_ShardRows]) -> None:
    requests = [plan.request for plan in plans]
    reductions = [request.reduction for request in requests]
    methods_used = {name for request in requests for name in request.methods}
    shards = view.by_shard([name for name in view.methods if name in methods_used])
    calls = [
        (requests, [plan.shard_groups[number] for plan in plans], shards[batch.shard], batch)
        for number, batch in enumerate(batches)
    ]
    combine = partial(_combine_tables, reductions)
    work = MapReduce(_read_or_compute_tables, calls, _write_final_tables, [(context.store, plans)], combine)
    label = f"{view.name}: gathering {', '.join(reduction.name for reduction in reductions)}"
    reads_pixels = any(reduction.reads_pixels for reduction in reductions)
    context.pool.reduce(label, [work], context.effort_to_compute(len(calls), reads_pixels))


def _read_or_compute_tables(
    requests: list[Request], groups: list[str], view: View, batch: _ShardRows
) -> list[pd.DataFrame]:
    """Return each request's table for some frames of one shard, and store the results that are new.

    `groups` has the group for each request's result. A result that is there already is only read.
    """

    @cache
    def frames() -> View:
        return view.fresh() if len(batch.rows) == view.frames else view.rows([(0, row) for row in batch.rows])

    tables = []
    for (reduction, arguments, _), group in zip(requests, groups, strict=True):
        if view.store.find(group) is not None:
            table = read_table(view.store, group)
        else:
            table, arrays = reduction.chunk(frames(), *arguments)
            view.store.write(group, {TABLE: packed(table), **arrays})
        tables.append(table.assign(part=group, shard=batch.shard))
    return tables


def _combine_tables(reductions: list[Reduction], values: list[list[pd.DataFrame]]) -> list[pd.DataFrame]:
    """Merge the results of several tasks into one. A result is a list with a table for each reduction."""
    return [
        reduction.combine([tables[number] for tables in values])
        for number, reduction in enumerate(reductions)
    ]


def _write_final_tables(values: list[list[pd.DataFrame]], store: Store, plans: list[_Plan]) -> None:
    reductions = [plan.request.reduction for plan in plans]
    for plan, reduction, table in zip(plans, reductions, _combine_tables(reductions, values), strict=True):
        final = reduction.finalise(table) if reduction.finalise else table
        store.write(plan.final_group, {TABLE: packed(final)}, {"parts": plan.shard_groups})
