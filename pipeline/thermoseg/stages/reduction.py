"""The one cached map and reduce over a dataset's shards."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
from numpy.typing import NDArray

from thermoseg.measures import MEASURES
from thermoseg.segmentation.method import SCENE_VERSION
from thermoseg.stages.context import Context, derived
from thermoseg.stages.view import View
from thermoseg.store.keys import key_of
from thermoseg.store.tables import TABLE, joined, packed, read_table


class Part(NamedTuple):
    """What a shard contributes."""

    table: pd.DataFrame  # which is combined with the other shards'
    arrays: Mapping[str, NDArray[Any] | bytes] = {}  # which stay in the part's group


@dataclass(frozen=True)
class Reduction:
    """Each shard's part is stored, so a run maps only the shards that changed.

    A part must not say where pixels are stored, since `prune` moves them. Its table gains the columns `part`,
    which is its group, and `shard`, its place among the shards; `combine` may drop them.
    """

    name: str
    version: int  # change it whenever a part or the result may come out differently
    chunk: Callable[..., Part]  # of the view of one shard, and the arguments of `reduce_shards`
    combine: Callable[[list[pd.DataFrame]], pd.DataFrame] = joined  # in any grouping, but in order
    finalise: Callable[[pd.DataFrame], pd.DataFrame] | None = None  # to cut the result down for the client
    reads_pixels: bool = False

    def compute(self, view: View, *arguments: Any) -> pd.DataFrame:
        """The combined table, made in this process and without storing anything."""
        table: list[pd.DataFrame] = []
        for place, shard in enumerate(view.by_shard()):
            table = [self.combine([*table, self.chunk(shard, *arguments).table.assign(part="", shard=place)])]
        return table[0]


class Reduced(NamedTuple):
    group: str
    table: pd.DataFrame


def reduce_shards(
    context: Context,
    view: View,
    reduction: Reduction,
    *arguments: Any,
    methods: Sequence[str] = (),
    frames_in_a_part: int | None = None,
) -> Reduced:
    """`arguments` are part of the key, by their `repr`. `methods` are those whose scores or masks are used.

    With `frames_in_a_part`, slow work is spread more widely: `chunk` then gets some of a shard's frames.
    """
    bases = [(name, view.record.methods[name].base, *MEASURES) for name in methods]
    settings = key_of(reduction.version, SCENE_VERSION, view.settings.window, bases, arguments)
    calls = []
    for place, shard in enumerate(view.filled):
        inputs = (settings, shard.digest, shard.split, [shard.scores[name].digest for name in methods])
        size = frames_in_a_part or shard.frames
        for start in range(0, shard.frames, size):
            rows = range(start, min(start + size, shard.frames))
            calls.append((derived(reduction.name, inputs, rows), place, rows))
    parts = [part for part, _, _ in calls]
    group = derived(f"{reduction.name}-all", parts)
    if context.store.find(group) is None:
        shards = view.by_shard(methods)
        mapped = [(reduction, arguments, shards[place], part, place, rows) for part, place, rows in calls]
        last = (reduction, view.of([]), group, parts)
        if context.maps_here(len(calls), reduction.reads_pixels):
            _finish([_part(*each) for each in mapped], "", *last)
        else:
            label = f"{view.name}: gathering {reduction.name}"
            context.pool.reduce(label, _part, mapped, reduction.combine, _finish, *last)
    return Reduced(group, read_table(context.store, group))


def _part(
    reduction: Reduction, arguments: tuple[Any, ...], view: View, group: str, place: int, rows: range
) -> pd.DataFrame:
    if view.store.find(group) is not None:
        table = read_table(view.store, group)
    else:
        frames = view.fresh() if len(rows) == view.frames else view.rows([(0, row) for row in rows])
        table, arrays = reduction.chunk(frames, *arguments)
        view.store.write(group, {TABLE: packed(table), **arrays})
    return table.assign(part=group, shard=place)


def _finish(
    tables: list[pd.DataFrame], topic: str, reduction: Reduction, view: View, group: str, parts: list[str]
) -> None:
    table = reduction.combine(tables)
    if reduction.finalise:
        table = reduction.finalise(table)
    view.store.write(group, {TABLE: packed(table)}, {"parts": parts})
