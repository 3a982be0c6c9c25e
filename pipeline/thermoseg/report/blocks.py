"""What the page is made of, and what its parts need to know of a dataset."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd
from markupsafe import Markup

from thermoseg.report.colours import Style
from thermoseg.report.tables import Table, dataset_tables, decimals, share_with_a_mask, title_of
from thermoseg.stages.illustrate import INTERVALS
from thermoseg.stages.view import View


class Figure(NamedTuple):
    name: str  # for its file
    title: str
    svg: Markup
    caption: str  # how to read it
    wide: bool = False


Block = Table | Figure | str  # a string is a remark


@dataclass
class Shown:
    """A dataset as the report shows it. If `anonymous`, nothing may name a subject or a path."""

    view: View
    styles: dict[str, Style]
    anonymous: bool

    @property
    def figures(self) -> dict[str, Any]:
        return self.view.record.figures

    @property
    def title(self) -> str:
        return title_of(self.view.name, self.figures)

    @cached_property
    def errors(self) -> pd.DataFrame:
        """Each frame's E1, in a column for each method."""
        return pd.DataFrame({name: self.view.measures(name)["e1"] for name in self.view.methods})

    @cached_property
    def ranked(self) -> list[str]:
        """The methods by rising E1, and last those that gave no mask; none without scored frames."""
        methods = self.figures["methods"]
        scored = [name for name in methods if methods[name]["scored"]]
        return sorted(scored, key=lambda name: (self.gave_no_mask(name), methods[name]["e1"]))

    def gave_no_mask(self, method: str) -> bool:
        """On any test frame. Where faces are small, its E1 may still be the lowest."""
        return not share_with_a_mask(self.figures["methods"][method] | self.gaps[method])

    @cached_property
    def scored_subjects(self) -> int:
        """Beside named subjects, the frames that name none are resampled as one more."""
        subjects = self.view.catalogue.loc[self.view.catalogue["scored"], "subject"]
        return int(subjects.nunique()) if (subjects != "").any() else 0

    @cached_property
    def digits(self) -> int:
        """The decimals of an E1."""
        return decimals(row["e1"] for row in self.figures["methods"].values())

    @cached_property
    def gaps(self) -> dict[str, dict[str, int]]:
        """Each method's failed, missing and wrongly empty masks, on the test frames alone."""
        catalogue, gaps = self.view.catalogue, {}
        for name in self.view.methods:
            scores = self.view.scores(name)
            kinds = {
                "failed": scores["error"] != "",
                "missing": scores["missing"],
                "empty": (scores["result"] != "") & (scores["area"] == 0) & (catalogue["reference_area"] > 0),
            }
            gaps[name] = {gap: int(frames[catalogue["scored"]].sum()) for gap, frames in kinds.items()}
        return gaps

    def tables(self, *names: str) -> list[Table]:
        """Those of the terminal's tables that have these names. For a paper, only test frames are counted."""
        figures: dict[str, Any] = self.figures | ({"single_frame_subjects": []} if self.anonymous else {})
        if self.ranked:
            figures["frames"] = int(self.view.catalogue["scored"].sum())
            figures["methods"] = {name: row | self.gaps[name] for name, row in figures["methods"].items()}
        return [table for table in dataset_tables(self.view.name, figures) if table.name in names]

    def note(self, purpose: str) -> dict[str, Any]:
        return self.view.store.attributes(self.view.record.derived[purpose])

    def interval(self, measure: str, method: str) -> list[float] | None:
        span: list[float] | None = self._resampled[measure]["intervals"].get(self._row(method))
        return span

    def difference(self, method: str, other: str) -> tuple[float, list[float] | None]:
        """The mean of `method`'s E1 less `other`'s, frame by frame, and its interval."""
        found = self._resampled["e1"]["differences"][self._row(method)][self._row(other)]
        return found["mean"], found["interval"]

    def frame_names(self, positions: Iterable[int]) -> list[str]:
        if self.anonymous:
            return [f"frame {position + 1}" for position in positions]
        frames = self.view.catalogue[["path", "number"]].iloc[list(positions)]
        return [path + f" #{number}" * bool(number) for path, number in frames.itertuples(index=False)]

    @cached_property
    def _resampled(self) -> dict[str, Any]:
        return self.note(INTERVALS)

    def _row(self, method: str) -> str:
        return str(self.view.methods.index(method))
