"""Read the values of the Dataset of `thermoseg.open`, one shard at a time."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.measures import MEASURES
from thermoseg.measures.faces import columns_with
from thermoseg.results.array_layout import ArrayLayout
from thermoseg.stages.measure.faces import faces_of, scales_of, tag_values, times_of
from thermoseg.stages.measure.results import read_study_columns, with_stored_study_columns
from thermoseg.stages.view import Positions, View

ShardColumns = dict[str, NDArray[Any]]  # the first axis of each array counts the frames of one shard
SHARDS_KEPT = 16  # of each kind of table; several variables come from one table


def score_names() -> list[str]:
    """The numbers that the Dataset of `thermoseg.open` has for each frame and method."""
    return [*MEASURES, "seconds", "confidence"]


def face_column_types(layout: ArrayLayout) -> dict[str, type]:
    """The columns of faces.csv that the Dataset of `thermoseg.open` has, with their types."""
    measured = [name for name in columns_with(layout.view.own_regions) if name != "face"]
    followed: dict[str, type] = {"track": float, "quality": object, "condition": object}
    return {**dict.fromkeys(measured, float), **(followed if layout.has_tracks else {})}


class ShardReader:
    """Reads values for the Dataset of `thermoseg.open` from one shard at a time, and caches recent tables.

    In each call, `shard` is a position in `layout.shards`. Only the shard's frames of the layout's shape are
    read, and `rows` count only those frames.
    """

    def __init__(self, layout: ArrayLayout) -> None:
        self.layout = layout
        self._open_shard = lru_cache(2)(self._find_frames)  # a stretch of frames may span two shards
        self._frame_columns = lru_cache(SHARDS_KEPT)(self._read_frame_columns)
        self._face_columns = lru_cache(SHARDS_KEPT)(self._read_face_columns)
        self._scores = lru_cache(SHARDS_KEPT * len(layout.view.methods))(self._read_scores)
        # Pointers take a few bytes a frame. All are kept, so that frames can be drawn at random.
        self._pointers = lru_cache(None)(self._read_pointers)

    def __reduce__(self) -> tuple[Callable[..., "ShardReader"], tuple[ArrayLayout]]:
        return ShardReader, (self.layout,)

    def catalogue_columns(self, names: list[str], shard: int) -> ShardColumns:
        """Some columns of a shard's catalogue. Equal texts share their memory."""
        view, chosen = self._open_shard(shard)
        coded = {name: pd.factorize(tag_values(view, name)[chosen], use_na_sentinel=False) for name in names}
        return {name: distinct[codes] for name, (codes, distinct) in coded.items()}

    def frame_values(self, column: str, shard: int, rows: Positions) -> NDArray[Any]:
        return self._frame_columns(shard)[column][rows]

    def face_values(self, column: str, shard: int, rows: Positions) -> NDArray[Any]:
        return self._face_columns(shard)[column][rows]

    def scores(self, method: str, column: str, shard: int, rows: Positions) -> NDArray[Any]:
        return self._scores(method, shard)[column][rows]

    def pictures(self, mask: str | None, shard: int, rows: Positions, void: bool = False) -> NDArray[Any]:
        """A stack of the frames in some `rows` of a shard or, if `mask` is given, of their masks.

        `mask` is a method's name or "reference". A frame without that mask gets an empty one. With `void`,
        the stack marks the reference's void pixels instead.
        """
        groups, group_rows = self._pointers(mask, shard)
        stored = self.layout.view.store.pictures(groups[rows].tolist(), group_rows[rows].tolist(), void)
        dtype = bool if mask else np.result_type(*self.layout.dtypes)
        pictures = np.zeros((len(rows), *self.layout.shape), dtype)
        for target, picture in zip(pictures, stored, strict=True):
            if picture is not None:
                target[:] = np.ma.getmaskarray(picture) if void else picture
        return pictures

    def _find_frames(self, shard: int) -> tuple[View, Positions]:
        """A view of one shard, and the rows of its frames that have the layout's shape."""
        view, (height, width) = (
            self.layout.view.of_shards([self.layout.shards[shard].shard]),
            self.layout.shape,
        )
        if view.frames == self.layout.shards[shard].frames:
            return view, np.arange(view.frames)
        return view, np.flatnonzero((view.catalogue["height"] == height) & (view.catalogue["width"] == width))

    def _read_pointers(self, mask: str | None, shard: int) -> tuple[pd.Categorical, NDArray[np.int16]]:
        view, chosen = self._open_shard(shard)
        picks = view.picks(chosen, [mask] if mask else [])
        groups, rows = picks.masks[mask] if mask else picks.frames
        return pd.Categorical(groups), np.array(rows, np.int16)

    def _read_frame_columns(self, shard: int) -> ShardColumns:
        view, chosen = self._open_shard(shard)
        table = view.flags.assign(scored=view.catalogue["scored"], labelled=view.catalogue["reference"] != "")
        columns = {str(name): column.to_numpy() for name, column in table.items()}
        if self.layout.face_places:
            columns["unit"] = np.array([scale.unit for scale in scales_of(view)], object)
            columns["time"] = times_of(view)
        return {name: column[chosen] for name, column in columns.items()}

    def _read_scores(self, method: str, shard: int) -> ShardColumns:
        view, chosen = self._open_shard(shard)
        scores = view.scores(method)
        columns = {name: scores[name] for name in score_names()} | {"has_mask": scores["result"] != ""}
        return {name: column.to_numpy()[chosen] for name, column in columns.items()}

    def _read_face_columns(self, shard: int) -> ShardColumns:
        """Each column of faces.csv as an array by frame and face, with NaN or "" where there is no face."""
        view, chosen = self._open_shard(shard)
        faces, columns = faces_of(view, {}), {}
        if batches := self.layout.shards[shard].followed_batches:
            faces = with_stored_study_columns(faces, read_study_columns(view.store, batches))
        for name, dtype in face_column_types(self.layout).items():
            absent = "" if dtype is object else np.nan
            values: NDArray[Any] = np.full((view.frames, self.layout.face_places), absent, dtype)
            if len(faces):
                values[faces.index, faces["face"]] = faces[name].to_numpy()
            columns[name] = values[chosen]
        return columns
