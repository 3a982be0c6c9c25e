"""One dataset of one run: its catalogue, and each method's scores row by row beside it."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.job.options import PIXEL_MEASURES, REFERENCE, Dataset
from thermoseg.measures.pixels import rates
from thermoseg.segmentation.method import SCENE_VERSION
from thermoseg.stages.tasks.picks import Picks, Pointers
from thermoseg.store.groups import Store
from thermoseg.store.keys import key_of
from thermoseg.store.runs import DatasetRecord
from thermoseg.store.tables import read_table

Positions = NDArray[np.intp]  # rows of the catalogue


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

    def picks(self, positions: Positions, masks: Iterable[str] = ()) -> Picks:
        """`masks` names methods, or the reference."""

        def pointers(name: str, group: str, row: str) -> Pointers:
            return Pointers(self._at(positions, name, group), self._at(positions, name, row))

        chosen = {
            name: pointers("", "reference", "reference_row")
            if name == REFERENCE
            else pointers(name, "result", "result_row")
            for name in masks
        }
        return Picks(pointers("", "block", "row"), chosen, self.settings.window)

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
