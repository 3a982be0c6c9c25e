"""Which arrays the Dataset of `thermoseg.open` has, and which shards hold their frames.

The layout is found from a few columns of each shard, and has no number for each frame.
"""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from thermoseg.errors import UsageError
from thermoseg.sources.formats.base import FrameShape
from thermoseg.stages.ingest.frame_files import BLOCK_PIXELS
from thermoseg.stages.measure.results import STUDY, followed_batches_by_shard
from thermoseg.stages.view import View
from thermoseg.store.schema import CATALOGUE, SCORES
from thermoseg.store.shards import Shard
from thermoseg.store.tables import completed, read_table

CHUNK_FRAMES = 64
_SURVEYED = {name: CATALOGUE[name] for name in ("height", "width", "dtype", "reference", "void_area")}


class ShardSurvey(NamedTuple):
    """The facts about one shard's frames of the chosen shape that decide the xarray Dataset's layout."""

    frames: int
    dtypes: set[str]
    has_references: bool
    has_void: bool
    most_faces: int  # in one frame


class ShardInDataset(NamedTuple):
    """A shard that gives frames to the Dataset."""

    shard: Shard
    frames: int  # of the chosen shape
    followed_batches: list[str]  # the groups that hold the tracks of the shard's faces


@dataclass(frozen=True)
class ArrayLayout:
    """Which variables, types and sizes an xarray Dataset of `thermoseg.open` has, and where its frames are.

    Such a Dataset holds only the frames of one shape, from one dataset of a run.
    """

    view: View  # has no shards, so that the layout is cheap to send
    shards: list[ShardInDataset]
    shape: FrameShape
    dtypes: set[str]
    tags: dict[str, str]  # the catalogue's column for each of the user's tags
    has_references: bool
    has_void: bool
    has_tracks: bool
    face_places: int  # the length of the dimension `face`; 0 if the run measured no faces

    @cached_property
    def frames_before(self) -> list[int]:
        """The position of each shard's first frame in the Dataset, and last the number of all frames."""
        return [0, *accumulate(each.frames for each in self.shards)]

    @property
    def frames(self) -> int:
        return self.frames_before[-1]

    @property
    def chunk_frames(self) -> int:
        """The number of pictures that are read or written together."""
        return max(1, min(CHUNK_FRAMES, BLOCK_PIXELS // math.prod(self.shape)))

    def narrowed(self, start: int, stop: int) -> tuple["ArrayLayout", slice]:
        """A layout of only the shards with frames `start` to `stop`, and the slice of those frames in it."""
        first = bisect_right(self.frames_before, start) - 1
        end = bisect_left(self.frames_before, stop, hi=len(self.shards))
        skipped = self.frames_before[first]
        return replace(self, shards=self.shards[first:end]), slice(start - skipped, stop - skipped)


def choose_shape(view: View, shape: FrameShape | None) -> FrameShape:
    """The height and width of the frames to open: the user's `shape`, or else the dataset's only one.

    Raises a `UsageError` if no frame has that shape, or if there are several and none was given.
    """
    sizes = (re.split("[x ]", size) for size in view.record.figures["sizes"])
    shapes = sorted({(int(height), int(width)) for width, height, *_ in sizes})
    if shape is None and len(shapes) == 1:
        return shapes[0]
    wanted = tuple(np.ravel(np.array(shape)).tolist())
    if wanted not in shapes:
        raise UsageError(f"{view.name}: choose a shape (y, x) among {', '.join(map(str, shapes))}")
    return shapes[shapes.index(wanted)]


def survey_shard(view: View, shape: FrameShape) -> ShardSurvey:
    """Count one shard's frames of the given shape, and find out which arrays those frames will need."""
    (shard,) = view.shards
    frames = completed(read_table(view.store, shard.catalogue, list(_SURVEYED)), _SURVEYED)
    frames = frames[(frames["height"] == shape[0]) & (frames["width"] == shape[1])]
    most_faces = 0
    if view.face_finder:
        scores = completed(read_table(view.store, shard.scores[view.face_finder].group), SCORES)
        most_faces = int(scores["faces"].max())
    has_references, has_void = bool((frames["reference"] != "").any()), bool(frames["void_area"].any())
    return ShardSurvey(len(frames), set(frames["dtype"].unique()), has_references, has_void, most_faces)


def lay_out_arrays(view: View, shape: FrameShape, surveys: Iterable[ShardSurvey]) -> ArrayLayout:
    """Return the layout of the xarray Dataset for a view's frames of one shape.

    `surveys` has the result of `survey_shard` for each of the view's shards that has frames, in order.
    """
    surveys, batches = list(surveys), followed_batches_by_shard(view)
    has_tracks = STUDY in view.record.reductions
    # `forget` takes an earlier run's tracks, and with them the corrections by a blackbody.
    lacks_corrections = view.settings.blackbody is not None and not has_tracks
    has_faces = view.face_finder is not None and not lacks_corrections
    return ArrayLayout(
        view=view.of_shards([]),
        shards=[
            ShardInDataset(shard, survey.frames, batches.get(position, []))
            for position, (shard, survey) in enumerate(zip(view.filled, surveys, strict=True))
            if survey.frames
        ],
        shape=shape,
        dtypes={dtype for survey in surveys for dtype in survey.dtypes},
        tags=view.of_shards(view.filled[:1]).tags,
        has_references=any(survey.has_references for survey in surveys),
        has_void=any(survey.has_void for survey in surveys),
        has_tracks=has_tracks,
        face_places=max(1, *(survey.most_faces for survey in surveys)) if has_faces else 0,
    )
