"""Choose the teaching frames: the frames that a model learns from when no labelled frame may train the model.

`pretrained` draws the masks of the teaching frames. They must be unrelated to every scored frame, or else a
method that only memorised the teaching frames would get the score of `pretrained`.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from thermoseg.sampling import sample_by_count
from thermoseg.stages.context import Context
from thermoseg.stages.fit.split_rule import hash_names, sittings_of, subjects_or_sittings_of
from thermoseg.stages.reduction import Reduced, Reduction, ShardResult, reduce_shards
from thermoseg.stages.view import View
from thermoseg.store.keys import Hashes, as_numbers
from thermoseg.store.tables import joined

TEACHING_FRAMES = 256


class Tested(NamedTuple):
    """Hashes of the names that identify a dataset's scored frames, which no teaching frame may share."""

    frames: tuple[int, ...] = ()  # of the frames' keys
    owners: tuple[int, ...] = ()  # of the frames' subjects, or of their sittings where they have no subject
    names_subjects: bool = False  # whether any scored frame has a subject


def find_teaching_frames(context: Context, view: View) -> Reduced:
    """Choose a dataset's teaching frames. The table has each frame's `shard`, `row` and `frame_key`."""
    calls = [(view.of_shards([shard]),) for shard in view.filled if shard.may_have("labelled")]
    effort = context.effort_to_read_tables(view.frames)
    by_shard = context.pool.map(f"{view.name}: choosing frames to fit to", _identify_scored, calls, effort)
    tested = Tested(
        tuple(sorted({frame for shard in by_shard for frame in shard.frames})),
        tuple(sorted({owner for shard in by_shard for owner in shard.owners})),
        any(shard.names_subjects for shard in by_shard),
    )
    return reduce_shards(context, view, TEACHING, tested)


def teaching_frame_hashes(view: View) -> Hashes:
    """Return the pixel hashes of a dataset's teaching frames, or an empty array if the run chose none."""
    if TEACHING.name not in view.record.reductions:
        return as_numbers([])
    return as_numbers(view.reduced(TEACHING.name)["frame_key"].tolist())


def _identify_scored(view: View) -> Tested:
    """Return hashes of the pixels, and of the subjects or sittings, of one shard's scored frames."""
    catalogue = view.fresh().catalogue
    scored = catalogue[catalogue["scored"]]
    frames = hash_names(scored["frame_key"])
    owners = hash_names(subjects_or_sittings_of(scored).unique())
    return Tested(tuple(frames.tolist()), tuple(owners.tolist()), bool((scored["subject"] != "").any()))


def _sample_unrelated_frames(view: View, tested: Tested) -> ShardResult:
    """Sample the frames of one shard that have a face, and that are unrelated to every scored frame.

    A frame is related if it is on the test side, or shares a subject or a sitting with a scored frame. So is
    a frame without a subject, if scored frames have subjects. A frame on the training side is allowed even
    so, unless a scored frame has the same pixels.
    """

    def are_among(names: pd.Series, hashes: tuple[int, ...]) -> pd.Series:
        return pd.Series(np.isin(hash_names(names), np.array(hashes, np.uint64)), names.index)

    faces = view.catalogue[~view.catalogue["no_face"]]
    if tested.frames:
        related = are_among(faces["subject"], tested.owners) | are_among(sittings_of(faces), tested.owners)
        related |= (faces["split"] == "test") | ((faces["subject"] == "") & tested.names_subjects)
        is_allowed = ~related | (faces["split"] == "train")  # the user's own split has the last word
        faces = faces[is_allowed & ~are_among(faces["frame_key"], tested.frames)]
    return ShardResult(_sample_frames([faces[["frame_key"]].assign(row=faces.index)]))


def _sample_frames(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Merge tables of possible teaching frames, and keep the `TEACHING_FRAMES` frames of lowest hash."""
    table = joined(tables).drop_duplicates("frame_key")
    chosen = sample_by_count(table["frame_key"].tolist(), TEACHING_FRAMES)
    return table[table["frame_key"].isin(chosen)].sort_values("frame_key", ignore_index=True)


TEACHING = Reduction("teaching", version=1, chunk=_sample_unrelated_frames, combine=_sample_frames)
