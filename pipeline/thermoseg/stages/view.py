"""Read a dataset's tables: the catalogue of frames, and each method's scores for the same rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.job.options import REFERENCE, Dataset
from thermoseg.measures import MEASURES
from thermoseg.segmentation import PRETRAINED
from thermoseg.stages.picks import Picks, StoredRows
from thermoseg.store.groups import Store
from thermoseg.store.runs import DatasetRecord
from thermoseg.store.schema import FACE_BOX, FLAGS
from thermoseg.store.shards import Shard, read_catalogue, read_scores, read_shards, write_shards
from thermoseg.store.tables import joined, read_table

Positions = NDArray[np.intp]  # rows of the catalogue
FramePlace = tuple[int, int]  # the position of a frame's shard in `View.filled`, and the frame's row there
# A face is small if its longer side is less than this part of the frame's shorter side (papers' frames: 0.6).
SMALL_FACE = 0.35


class Additions(NamedTuple):
    """The figures and stored groups that a stage adds to a dataset's record."""

    figures: Mapping[str, Any] = {}  # numbers for the report, by topic
    derived: Mapping[str, str] = {}  # stored groups, such as pictures, by purpose
    reductions: Mapping[str, str] = {}  # the groups of final tables, by the reduction's name


class View:
    """One dataset of one run, or some of the dataset's shards.

    A table is read on first use, for all shards of the view. So a run's client never touches `catalogue` or
    `scores`, which grow with the dataset: the client hands the views of `by_shard()` to tasks.
    """

    def __init__(
        self,
        store: Store,
        name: str,
        settings: Dataset,
        record: DatasetRecord,
        shards: list[Shard] | None = None,
    ) -> None:
        self.store, self.name, self.settings, self.record = store, name, settings, record
        if shards is not None:
            self.shards = shards
        self._scores: dict[str, pd.DataFrame] = {}
        self._columns: dict[tuple[str, str], NDArray[Any]] = {}

    @cached_property
    def shards(self) -> list[Shard]:
        """The view's shards in the order of their paths, including any that have no frames."""
        return read_shards(self.store, self.record)

    @cached_property
    def filled(self) -> list[Shard]:
        """The shards that have frames."""
        return [shard for shard in self.shards if shard.frames]

    @property
    def frames(self) -> int:
        """The number of frames in the view's shards."""
        return sum(shard.frames for shard in self.shards)

    def changed(self, shards: list[Shard] | None = None, **changes: Any) -> "View":
        """Return a view of this dataset with other `shards`, or with `changes` to the dataset's record."""
        record = self.record.model_copy(update=changes)
        return View(self.store, self.name, self.settings, record, self.shards if shards is None else shards)

    def including(self, additions: Additions) -> "View":
        """Return a view whose dataset's record also holds the figures and groups that a stage has made."""
        return self.changed(
            **{name: getattr(self.record, name) | dict(new) for name, new in additions._asdict().items()}
        )

    def stored(self) -> DatasetRecord:
        """Store the view's list of shards, and return the dataset's record, which points to that list."""
        shards = write_shards(self.store, self.shards)
        return self.record.model_copy(update={"shards": shards, "inline_shards": []})

    def of_shards(self, shards: list[Shard]) -> "View":
        """Return a view of only these shards, which is cheap to send to a task.

        Of the dataset's record, the new view keeps only the methods.
        """
        return View(self.store, self.name, self.settings, self._slim_record, shards)

    def fresh(self) -> "View":
        """Return a copy that has read no table yet, and that keeps only the methods of the dataset's record.

        A task reads through such a copy, so that the tables are freed when the task ends.
        """
        return self.of_shards(self.shards)

    def by_shard(self, methods: Sequence[str] | None = None) -> list["View"]:
        """Return a view for each shard that has frames, with the scores of only `methods`, if given."""
        if methods is None or len(methods) == len(self.methods):
            return [self.of_shards([shard]) for shard in self.filled]
        return [
            self.of_shards([replace(shard, scores={name: shard.scores[name] for name in methods})])
            for shard in self.filled
        ]

    def narrowed(self, places: Sequence[FramePlace]) -> tuple["View", list[FramePlace]]:
        """Return a view of only the shards that hold some frames, and those frames' places in the new view.

        A frame's place is the position of its shard in `filled`, and its row in that shard.
        """
        needed = sorted({shard for shard, _ in places})
        new_position = {shard: position for position, shard in enumerate(needed)}
        view = self.of_shards([self.filled[shard] for shard in needed])
        return view, [(new_position[shard], row) for shard, row in places]

    def rows(self, places: Sequence[FramePlace]) -> "View":
        """Return a view whose tables have a row for each of `places`, in that order, and no other rows."""
        return _ChosenFrames(self, places)

    @cached_property
    def _slim_record(self) -> DatasetRecord:
        return DatasetRecord(skipped="", split_rule="", methods=self.record.methods)

    @cached_property
    def catalogue(self) -> pd.DataFrame:
        """The table with a row for each frame, in the order of the frames' paths."""
        return joined(self.store.map_requests(lambda shard: read_catalogue(self.store, shard), self.filled))

    def scores(self, method: str) -> pd.DataFrame:
        """Return a method's table of scores, with a row for each row of the catalogue."""
        if method not in self._scores:
            self._scores[method] = self._read_scores(method)
        return self._scores[method]

    def _read_scores(self, method: str) -> pd.DataFrame:
        return joined(
            self.store.map_requests(
                lambda shard: read_scores(self.store, shard, shard.scores[method]), self.filled
            )
        )

    def measures(self, method: str) -> pd.DataFrame:
        """Return a method's measures, a column each. A frame that is not scored has NaN."""
        return self.scores(method)[list(MEASURES)]

    def reduced(self, purpose: str) -> pd.DataFrame:
        """Return the final table that this run stored for the reduction called `purpose`."""
        return read_table(self.store, self.record.reductions[purpose])

    @cached_property
    def skipped(self) -> pd.DataFrame:
        """The table of the dataset's files that gave no frame, with the reasons."""
        return read_table(self.store, self.record.skipped)

    @property
    def methods(self) -> list[str]:
        """The names of the methods that this run has scores for."""
        return list(self.record.methods)

    @cached_property
    def tags(self) -> dict[str, str]:
        """The name of the catalogue's column for each of the user's tags, as in {"pose": "tag_pose"}."""
        columns = self.catalogue if len(self.filled) == 1 else self.of_shards(self.filled[:1]).catalogue
        return {name.removeprefix("tag_"): name for name in columns if name.startswith("tag_")}

    @property
    def face_finder(self) -> str | None:
        """The name that the method `pretrained` has in this run, or None if that method did not run."""
        return next((name for name, method in self.record.methods.items() if method.base == PRETRAINED), None)

    @property
    def own_regions(self) -> dict[str, tuple[tuple[float, float], ...]]:
        """The regions of the face that the user defined for this run: each one's polygon, by its name."""
        return self.record.methods[self.face_finder].regions if self.face_finder else {}

    @property
    def stand_in(self) -> str:
        """The method whose masks are used in place of references where a dataset has none.

        That is `pretrained` if it ran, or else `method2`, or else the run's first method.
        """
        return self.face_finder or ("method2" if "method2" in self.methods else self.methods[0])

    @cached_property
    def flags(self) -> pd.DataFrame:
        """The columns `no_face`, `small_face` and `several_faces`, with a row for each frame.

        The flags follow the faces that `pretrained` found. Where that method did not run, the flags follow
        the warm shapes that were found when the frame was read.
        """
        by_warmth = self.catalogue[list(FLAGS)]
        if self.face_finder is None:
            return by_warmth
        scores = self.scores(self.face_finder)
        face_side = scores[["face_width", "face_height"]].max(axis=1)
        size = face_side / self.catalogue[["width", "height"]].min(axis=1)
        faces = scores["faces"]
        by_faces = {
            "no_face": faces == 0,
            "small_face": (faces > 0) & (size < SMALL_FACE),
            "several_faces": faces > 1,
        }
        return pd.DataFrame(by_faces).where(faces >= 0, by_warmth)

    def where(self, chosen: pd.Series | NDArray[np.bool_]) -> Positions:
        """Return the catalogue's rows for which `chosen` is true, sorted by the hash of the frames' pixels.

        So the order stays the same when files are renamed, or when frames move within the store.
        """
        order = self.catalogue.loc[chosen, ["frame_key", "subject"]].sort_values(["frame_key", "subject"])
        return np.asarray(order.index, np.intp)

    def by_block(self, positions: Positions) -> list[Positions]:
        """Group rows of the catalogue by the block that stores the frames, so that a block is read once.

        Returns an array for each block, with those of `positions` whose frames lie in that block.
        """
        blocks = self.catalogue["block"].iloc[positions].reset_index(drop=True)
        return [positions[members] for members in blocks.groupby(blocks).indices.values()]

    def picks(self, positions: Positions, masks: Iterable[str] = (), largest_face: bool = False) -> Picks:
        """Return pointers to the frames at `positions` and to their masks, from which a task loads pixels.

        `masks` names methods, or the reference. With `largest_face`, the mask of a method that tells faces
        apart is cut down to the largest face.
        """

        def stored_rows(name: str, group: str, row: str) -> StoredRows:
            return StoredRows(self._column_at(positions, name, group), self._column_at(positions, name, row))

        chosen = {
            name: stored_rows("", "reference", "reference_row")
            if name == REFERENCE
            else stored_rows(name, "result", "result_row")
            for name in masks
        }
        boxes = {
            name: list(zip(*(self._column_at(positions, name, side) for side in FACE_BOX), strict=True))
            for name in chosen
            if largest_face and name != REFERENCE
            if max(self._column_at(positions, name, "faces"), default=0) > 1
        }
        notes = self._column_at(positions, "", "window_note")
        return Picks(stored_rows("", "block", "row"), chosen, self.settings.window, boxes, notes)

    def mask_keys(self, positions: Positions, masks: Iterable[str]) -> list[str]:
        """Return a text for each frame, which changes when the frame or one of the named masks changes."""
        columns = [("", "reference_key") if name == REFERENCE else (name, "method_key") for name in masks]
        keys = (self._column_at(positions, *column) for column in [("", "frame_key"), *columns])
        return [",".join(row) for row in zip(*keys, strict=True)]

    def _column_at(self, positions: Positions, method: str, column: str) -> list[Any]:
        """Return a column's values in some rows of a method's scores. The method "" means the catalogue."""
        if (method, column) not in self._columns:
            values = (self.scores(method) if method else self.catalogue)[column]
            if values.dtype == "str":  # equal strings then share their memory
                codes, distinct = pd.factorize(values)
                values = distinct.to_numpy()[codes]
            self._columns[method, column] = np.asarray(values)
        return list(self._columns[method, column][positions].tolist())


class _ChosenFrames(View):
    """A view of some frames of another view. Only one shard's whole table is in memory at a time."""

    def __init__(self, whole: View, places: Sequence[FramePlace]) -> None:
        super().__init__(whole.store, whole.name, whole.settings, whole.record, whole.shards)
        self.places = np.array(places, np.intp).reshape(-1, 2)
        self.catalogue = self._read_chosen_rows("")

    def _read_scores(self, method: str) -> pd.DataFrame:
        return self._read_chosen_rows(method)

    def _read_chosen_rows(self, method: str) -> pd.DataFrame:
        parts = []
        for number in np.unique(self.places[:, 0]).tolist():
            shard, wanted = self.of_shards([self.filled[number]]), np.flatnonzero(self.places[:, 0] == number)
            table = shard.scores(method) if method else shard.catalogue
            parts.append(table.iloc[self.places[wanted, 1]].set_axis(wanted))
        return pd.concat(parts).sort_index()
