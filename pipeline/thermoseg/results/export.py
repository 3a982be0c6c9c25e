"""Exporting masks, crops or overlays as pictures: cutting a dataset into batches for the workers."""

from bisect import bisect_left, bisect_right
from collections import Counter
from itertools import accumulate, starmap

import numpy as np
import pandas as pd

from thermoseg.cluster.pool import Arguments, Effort, Pool
from thermoseg.job.options import REFERENCE
from thermoseg.results import export_files as tasks
from thermoseg.sources.frame_names import NAMED_BY
from thermoseg.stages.measure.faces import faces_of
from thermoseg.stages.measure.results import (
    followed_batches_by_shard,
    read_study_columns,
    with_stored_study_columns,
)
from thermoseg.stages.segment.export_names import export_names, names_changed_by_other_shards
from thermoseg.stages.view import View
from thermoseg.store.keys import key_of
from thermoseg.store.objects import Objects
from thermoseg.store.tables import read_table

FRAMES_PER_ARCHIVE = 1024
FEWEST_IN_A_TASK = 64


def export_pictures(
    pool: Pool, view: View, method: str, what: tasks.PictureKind, to: Objects, folder: str, archives: bool
) -> Counter[str]:
    """Export one method's pictures of a dataset, as PNG files or, with `archives`, as zip files.

    `what` is "masks", "crops" or "overlays". The files' paths within `to` begin with `folder`. Returns how
    many frames were `written`, were `already there`, or are `without a mask`.
    """
    label, names = f"{view.name}: exporting", dict[int, dict[int, str]]()
    shards = view.by_shard([] if method == REFERENCE else [method])
    counts = pool.map(label, _count_masks, [(shard, method) for shard in shards], Effort.LIGHT)
    if len(shards) > 1:
        (names,) = pool.map(
            label, names_changed_by_other_shards, [(view.of_shards(view.filled),)], Effort.LIGHT
        )
    followed = followed_batches_by_shard(view) if what == "overlays" and view.settings.blackbody else {}
    masks_before = [0, *accumulate(counts)]
    if archives:
        starts = range(0, masks_before[-1], FRAMES_PER_ARCHIVE)
    else:
        size = min(FRAMES_PER_ARCHIVE, max(FEWEST_IN_A_TASK, masks_before[-1] // (4 * pool.capacity)))
        starts = range(0, masks_before[-1], size)

    def arguments_for_batch(number: int, start: int) -> Arguments:
        in_batch = range(
            bisect_right(masks_before, start) - 1,
            bisect_left(masks_before, start + starts.step, hi=len(shards)),
        )
        filled = [(shards[at], names.get(at, {})) for at in in_batch if counts[at]]
        first = start - masks_before[in_batch[0]]
        place = f"{folder}{what}-{number:05d}.zip" if archives else folder
        corrections = sorted({group for at in in_batch for group in followed.get(at, ())})
        return filled, slice(first, first + starts.step), corrections, method, what, to, place, archives

    written = sum(
        pool.map(
            label, _export_batch, starmap(arguments_for_batch, enumerate(starts, 1)), sizes=[1] * len(starts)
        )
    )
    return _counts(written, masks_before[-1]) + Counter({"without a mask": view.frames - masks_before[-1]})


def _mask_keys(view: View, method: str) -> pd.Series:
    return view.catalogue["reference_key"] if method == REFERENCE else view.scores(method)["method_key"]


def _count_masks(shard: View, method: str) -> int:
    return int((_mask_keys(shard.fresh(), method) != "").sum())


def _export_batch(
    shards: list[tuple[View, dict[int, str]]],
    batch: slice,
    corrections: list[str],
    method: str,
    what: tasks.PictureKind,
    to: Objects,
    place: str,
    archives: bool,
) -> int:
    """Write the pictures of one batch, and return how many were not there yet.

    `shards` pairs each shard with other file names, by row, for frames whose usual name clashes with one in
    another shard. `batch` selects among those frames of the shards that have a mask. The groups `corrections`
    say what a blackbody adds to the faces' temperatures. With `archives`, `place` is the one zip file to
    write, and otherwise it is the folder for the PNG files.
    """
    view = shards[0][0].of_shards([shard.shards[0] for shard, _ in shards])
    names = [
        others.get(row, name)
        for shard, others in shards
        for row, name in enumerate(export_names(read_table(view.store, shard.shards[0].catalogue, NAMED_BY)))
    ]
    masks = _mask_keys(view, method)
    positions = np.flatnonzero(masks != "")[batch]
    inputs = (view.catalogue["frame_key"] + masks).to_numpy()
    labels = _face_labels(view, corrections) if what == "overlays" and method == view.face_finder else None
    if labels is not None:
        inputs = inputs + np.array(list(map(str, labels)), object)
    write = tasks.write_archive if archives else tasks.write_files
    return sum(
        write(
            view.store,
            to,
            place,
            what,
            view.picks(rows, [method]),
            [names[at] for at in rows],
            [key_of(what, view.settings.window, each) for each in inputs[rows]],
            None if labels is None else [labels[at] for at in rows],
        )
        for rows in ([positions] if archives else view.by_block(positions))
    )


def _face_labels(view: View, corrections: list[str]) -> list[list[str]]:
    """For each frame, the mean temperature of each of its faces as text, such as "34.2 C".

    The stored groups `corrections` say what a blackbody adds to those temperatures.
    """
    labels: list[list[str]] = [[] for _ in range(len(view.catalogue))]
    faces = faces_of(view, {})
    corrected = (
        with_stored_study_columns(faces, read_study_columns(view.store, corrections))
        if corrections
        else faces
    )
    for frame, raw, mean, unit in zip(
        faces.index, faces["mean"], corrected["mean"], faces["unit"], strict=True
    ):
        remark = " uncorrected" if view.settings.blackbody and mean == raw else ""
        labels[frame].append(f"{mean:.1f} {unit}{remark}")
    return labels


def _counts(written: int, frames: int) -> Counter[str]:
    return Counter({"written": written, "already there": frames - written})
