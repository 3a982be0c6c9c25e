"""Which recordings each shard holds, and the glances at their frames. Only this step reads pixels."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from thermoseg.measures.study.glances import Glances, glance_at_frames
from thermoseg.stages.context import Context
from thermoseg.stages.measure.faces import STILLS, recordings_of, scales_of
from thermoseg.stages.reduction import Reduced, Reduction, ShardResult, reduce_shards
from thermoseg.stages.view import Positions, View
from thermoseg.store.groups import Store

FRAMES_IN_A_TASK = 512  # of a small dataset of recordings, whose few shards would leave workers idle


class Batch(NamedTuple):
    """The recordings that begin in one shard, and that shard's stills."""

    recordings: list[str]
    shards: list[int]  # that hold their frames, by place in `View.filled`; the first is the batch's own
    glances: list[list[str]]  # the groups of each of those shards


def glance_at_recordings(context: Context, view: View) -> Reduced:
    """Note which recordings each shard holds, and store the glances: coarse copies of their frames.

    The result's table has the columns `recording`, `shard` and `part`. A part is a stored group with the
    glances of a shard, or of some of its frames. There is a row for each recording in each part.
    """
    settings = view.settings
    is_spread = context.is_small(view.frames) and any(shard.counts.get("recorded") for shard in view.filled)
    inputs = settings.measuring, settings.pattern, settings.blackbody
    return reduce_shards(
        context, view, RECORDINGS, *inputs, frames_in_a_batch=FRAMES_IN_A_TASK if is_spread else None
    )


def batches_in(recordings: pd.DataFrame) -> Iterator[Batch]:
    """Yield a batch for each shard in which a recording begins or a still lies.

    `recordings` is the table from `glance_at_recordings`.
    """
    shards_of, parts_of = defaultdict[str, list[int]](list), defaultdict[int, dict[str, None]](dict)
    for name, shard, part in zip(
        *(recordings[each].tolist() for each in ("recording", "shard", "part")), strict=True
    ):
        shards_of[name].append(shard)
        parts_of[shard][part] = None  # a set that keeps its order
    beginning_in = defaultdict(set, {shard: {STILLS} for shard in shards_of.pop(STILLS, ())})
    for name, shards in shards_of.items():
        beginning_in[min(shards)].add(name)
    for first, names in sorted(beginning_in.items()):
        shards = sorted({first}.union(*(shards_of[name] for name in names - {STILLS})))
        yield Batch(sorted(names), shards, [list(parts_of[shard]) for shard in shards])


def glanced_frames(view: View) -> Positions:
    """Return the catalogue's rows of the frames that need a glance, which is a coarse copy.

    All frames of recordings need one. A still needs one only if there is a blackbody to read.
    """
    return np.flatnonzero((recordings_of(view) != STILLS) | (view.settings.blackbody is not None))


def read_glances(store: Store, groups: list[str]) -> Iterator[Glances]:
    """Read a shard's stored glances, which together have a row for each of the shard's `glanced_frames`."""
    for group in groups:
        if "cells" in store.attributes(group)["variables"]:
            room, cells, disc, stands_out = (store.read(group, name) for name in Glances._fields)
            yield Glances(room, cells.view(np.float16), disc, stands_out)


def _glance_at_shard(view: View, *settings: object) -> ShardResult:
    table = pd.DataFrame({"recording": pd.array(sorted(set(recordings_of(view))), str)})
    if not len(frames := glanced_frames(view)):
        return ShardResult(table)
    scales, pictures = scales_of(view), view.picks(frames).own_values(view.store)
    with_scales = (
        (values, scales[frame]) for frame, (values, _) in zip(frames.tolist(), pictures, strict=True)
    )
    glances = glance_at_frames(with_scales, view.settings.blackbody)
    return ShardResult(table, glances._asdict() | {"cells": glances.cells.view(np.uint16)})


RECORDINGS = Reduction("recordings", version=3, chunk=_glance_at_shard, reads_pixels=True)
