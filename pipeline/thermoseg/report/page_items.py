"""The items that the page is made of, and the dataset as the page's sections see it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd
from markupsafe import Markup

from thermoseg.report.colours import Style
from thermoseg.report.result_tables import dataset_tables, dataset_title
from thermoseg.report.tables import Table, decimals_needed
from thermoseg.sources.frame_names import FrameName
from thermoseg.stages.evaluate.breakdown import INTERVALS
from thermoseg.stages.evaluate.method_order import count_mask_gaps, gave_no_mask, methods_by_error
from thermoseg.stages.evaluate.totals import TOTALS, Totals
from thermoseg.stages.illustrate.stage import chosen_frames
from thermoseg.stages.view import View


class Figure(NamedTuple):
    """A chart or a sheet of pictures, for the page and for an SVG file."""

    name: str  # the stem of the figure's files
    title: str
    svg: Markup
    caption: str  # how to read the figure
    wide: bool = False  # whether the figure takes the page's whole width
    points: Table | None = None  # the points of the curves, to be written as a CSV file


PageItem = Table | Figure | str  # a string is a remark


@dataclass
class ShownDataset:
    """One dataset of a run, with the stored results that the page's sections need, each read once."""

    view: View
    styles: dict[str, Style]  # by method
    anonymous: bool  # if so, nothing may show a face or name a subject or a path
    against: str | None = None  # the method that the user chose to take paired differences from
    is_study: bool = False  # whether the page is about temperatures, and not about masks

    @property
    def figures(self) -> dict[str, Any]:
        """The dataset's figures, as in summary.json."""
        return self.view.record.figures

    @property
    def title(self) -> str:
        return dataset_title(self.view.name, self.figures)

    @cached_property
    def totals(self) -> Totals:
        return Totals(self.view.reduced(TOTALS.name))

    @cached_property
    def chosen(self) -> dict[str, pd.DataFrame]:
        """The frames picked to be listed or drawn, by purpose, such as `TO_LABEL`."""
        return chosen_frames(self.view)

    @cached_property
    def ranked(self) -> list[str]:
        """The names of the scored methods, best first. Empty if no frame was scored."""
        return methods_by_error(self.view, self.totals)

    def gave_no_mask(self, method: str) -> bool:
        return gave_no_mask(self.totals, method)

    @cached_property
    def scored_subjects(self) -> int:
        """The number of subjects among the scored frames, or 0 if no such frame names a subject.

        Frames that name no subject count together as one more subject.
        """
        return len(self.totals.counts("scored")) if self.totals.by_subject("scored") else 0

    @cached_property
    def digits(self) -> int:
        """The number of decimals with which this dataset's E1 values are shown."""
        return decimals_needed(row["e1"] for row in self.figures["methods"].values())

    @cached_property
    def gaps(self) -> dict[str, dict[str, int]]:
        """For each method, the numbers of test frames with a failed, missing or empty mask."""
        return {name: count_mask_gaps(self.totals, name) for name in self.view.methods}

    def tables(self, *names: str) -> list[Table]:
        """The dataset's tables of results that have one of `names`, such as "errors" or "recognition".

        If any frame is scored, they count failed, missing and empty masks on test frames only. The terminal's
        tables count failed and missing masks on all frames.
        """
        figures: dict[str, Any] = self.figures | ({"single_frame_subjects": []} if self.anonymous else {})
        if self.ranked:
            figures["frames"] = self.totals.count("scored")
            figures["methods"] = {name: row | self.gaps[name] for name, row in figures["methods"].items()}
        return [table for table in dataset_tables(self.view.name, figures) if table.name in names]

    def stored_facts(self, purpose: str) -> dict[str, Any]:
        """The attributes of the group that a stage stored for this dataset under the name `purpose`."""
        return self.view.store.attributes(self.view.record.derived[purpose])

    def interval(self, measure: str, method: str) -> list[float] | None:
        """The 95% interval of a method's mean of one measure, or None with too few subjects."""
        interval: list[float] | None = self._stored_intervals[measure]["intervals"].get(
            self._intervals_key(method)
        )
        return interval

    def difference(self, method: str, other: str) -> tuple[float, list[float] | None]:
        """The mean of `method`'s E1 less `other`'s on the same frames, and that mean's 95% interval.

        The interval is None if too few subjects were scored.
        """
        found = self._stored_intervals["e1"]["differences"][self._intervals_key(method)][
            self._intervals_key(other)
        ]
        return found["mean"], found["interval"]

    def frame_names(self, frames: pd.DataFrame) -> list[str]:
        """A name for each row of a table of `chosen`: the frame's path, or if anonymous a number."""
        if self.anonymous:
            return [f"frame {position + 1}" for position in frames.index]
        places = frames[["path", "number"]].itertuples(index=False)
        # The table does not say how long a file is, only that it reaches as far as the frame.
        return [FrameName(path, number, frames_in_file=number + 1).caption for path, number in places]

    @cached_property
    def _stored_intervals(self) -> dict[str, Any]:
        return self.stored_facts(INTERVALS)

    def _intervals_key(self, method: str) -> str:
        """The key under which the stored intervals hold a method: its position among the methods, as text."""
        return str(self.view.methods.index(method))
