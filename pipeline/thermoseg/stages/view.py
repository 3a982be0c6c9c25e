"""One dataset of one run: its catalogue, and each method's scores row by row beside it."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.job.options import PIXEL_MEASURES, REFERENCE, Dataset
from thermoseg.measures.pixels import rates
from thermoseg.segmentation import PRETRAINED
from thermoseg.segmentation.method import SCENE_VERSION
from thermoseg.stages.tasks.picks import Picks, Pointers
from thermoseg.store.groups import Store
from thermoseg.store.keys import key_of
from thermoseg.store.runs import DatasetRecord
from thermoseg.store.schema import FACE_BOX, FLAGS
from thermoseg.store.tables import read_table

Positions = NDArray[np.intp]  # rows of the catalogue
SMALL_FACE = 0.35  # its longer side, of the frame's shorter one; in the papers' frames it is about 0.6


class View:
    def __init__(self, store: Store, name: str, settings: Dataset, record: DatasetRecord) -> None:
        self.store, self.name, self.settings, self.record = store, name, settings, record
        self._scores: dict[str, pd.DataFrame] = {}
        self._columns: dict[tuple[str, str], NDArray[Any]] = {}

    @cached_property
    def catalogue(self) -> pd.DataFrame:
        """A row for each frame, by path."""
        return read_table(self.store, self.record.catalogue)

    @cached_property
    def skipped(self) -> pd.DataFrame:
        return read_table(self.store, self.record.skipped)

    @property
    def methods(self) -> list[str]:
        return list(self.record.methods)

    @property
    def tags(self) -> dict[str, str]:
        """The catalogue's column for each of the user's tags."""
        return {name.removeprefix("tag_"): name for name in self.catalogue if name.startswith("tag_")}

    @property
    def face_finder(self) -> str | None:
        """The name that `pretrained` has in this run, if it is there."""
        return next((name for name, each in self.record.methods.items() if each.base == PRETRAINED), None)

    @property
    def stand_in(self) -> str:
        """The method whose masks serve where there are no references."""
        return self.face_finder or ("method2" if "method2" in self.methods else self.methods[0])

    @property
    def flags(self) -> pd.DataFrame:
        """What each frame holds: by `pretrained`'s faces where it ran, or else by the frame's warm shapes."""
        by_warmth = self.catalogue[list(FLAGS)]
        if self.face_finder is None:
            return by_warmth
        scores = self.scores(self.face_finder)
        size = scores[["face_width", "face_height"]].max(axis=1) / self.catalogue[["width", "height"]].min(
            axis=1
        )
        faces = scores["faces"]
        by_faces = {
            "no_face": faces == 0,
            "small_face": (faces > 0) & (size < SMALL_FACE),
            "several_faces": faces > 1,
        }
        return pd.DataFrame(by_faces).where(faces >= 0, by_warmth)

    def scores(self, method: str) -> pd.DataFrame:
        group = self.record.methods[method].scores
        if group not in self._scores:
            self._scores[group] = read_table(self.store, group)
        return self._scores[group]

    def measures(self, method: str) -> pd.DataFrame:
        """Each frame's errors: NaN for frames that are not scored."""
        scores, height, width = self.scores(method), self.catalogue["height"], self.catalogue["width"]
        pixels = height * width - self.catalogue.get("void_area", 0)  # which older catalogues lack
        table = pd.DataFrame(rates(scores["tp"], scores["fp"], scores["fn"], pixels.to_numpy()))
        # With one outline absent, the distance is the frame's greatest: giving up must not lower the mean.
        lone = (scores["tp"] + scores["fp"] == 0) != (self.catalogue["reference_area"] == 0)
        table["hd95"] = scores["hd95"].mask(lone, np.hypot(height, width))
        return table[list(PIXEL_MEASURES)].where(self.catalogue["scored"], axis=0)

    def where(self, chosen: pd.Series) -> Positions:
        """The chosen frames, in an order that neither paths nor blocks affect."""
        order = self.catalogue.loc[chosen, ["frame_key", "subject"]].sort_values(["frame_key", "subject"])
        return np.asarray(order.index, np.intp)

    def by_block(self, positions: Positions) -> list[Positions]:
        blocks = self.catalogue["block"].iloc[positions].reset_index(drop=True)
        return [positions[members] for members in blocks.groupby(blocks).indices.values()]

    def picks(self, positions: Positions, masks: Iterable[str] = (), largest_face: bool = False) -> Picks:
        """`masks` names methods, or the reference. `largest_face` acts on those that tell faces apart."""

        def pointers(name: str, group: str, row: str) -> Pointers:
            return Pointers(self._at(positions, name, group), self._at(positions, name, row))

        chosen = {
            name: pointers("", "reference", "reference_row")
            if name == REFERENCE
            else pointers(name, "result", "result_row")
            for name in masks
        }
        boxes = {
            name: list(zip(*(self._at(positions, name, side) for side in FACE_BOX), strict=True))
            for name in chosen
            if largest_face and name != REFERENCE and "faces" in self.scores(name)
            if max(self._at(positions, name, "faces"), default=0) > 1
        }
        return Picks(pointers("", "block", "row"), chosen, self.settings.window, boxes)

    def content_key(self, positions: Positions, masks: Sequence[str] = ()) -> str:
        """The key of what `picks` would load, wherever it is stored."""
        columns = [("", "reference_key") if name == REFERENCE else (name, "method_key") for name in masks]
        keys = (key_of(",".join(self._at(positions, *column))) for column in [("", "frame_key"), *columns])
        return key_of(SCENE_VERSION, self.settings.window, *keys)

    def _at(self, positions: Positions, method: str, column: str) -> list[Any]:
        table = self.record.methods[method].scores if method else ""
        if (table, column) not in self._columns:
            values = (self.scores(method) if method else self.catalogue)[column]
            if values.dtype == "str":  # equal strings then share their memory
                codes, distinct = pd.factorize(values)
                values = distinct.to_numpy()[codes]
            self._columns[table, column] = np.asarray(values)
        return list(self._columns[table, column][positions].tolist())
