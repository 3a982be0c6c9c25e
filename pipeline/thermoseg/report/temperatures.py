"""The report's part on temperatures: the changes by condition, each recording's curves, and the tables."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from thermoseg.measures.study.changes import WHOLE_FACE
from thermoseg.measures.study.curves import PLACE
from thermoseg.measures.study.participants import NOBODY
from thermoseg.progress import counted
from thermoseg.report.charts import Axis, Band, Series, plot
from thermoseg.report.colours import DASHED, GREY, INK, Style, styles_for
from thermoseg.report.face_map import face_map
from thermoseg.report.page_items import Figure, PageItem, ShownDataset
from thermoseg.report.study_answer import (
    effects_table,
    methods_paragraph,
    quality_table,
    study_figures,
    unit_sign,
)
from thermoseg.report.table_files import slug
from thermoseg.report.tables import Cell, Table
from thermoseg.stages.illustrate.face_drawing import COLOURS
from thermoseg.stages.measure.results import study_table
from thermoseg.stages.measure.summary import MOST_RECORDINGS
from thermoseg.stages.measure.tag_groups import MOST_TAG_VALUES
from thermoseg.store.schema import Row
from thermoseg.store.tables import rows_of

UNITS = {
    "C": "degrees Celsius, reading the frames by this scale: {origin}.",
    "counts": "the camera's own counts, since {origin}. Set the dataset's unit to get degrees.",
    "levels": "grey levels, since {origin}. If the camera scaled each picture by itself, as most do, "
    "levels cannot be compared between frames.",
}
REGION_KEY = [(name, f"#{bytes(colour).hex()}") for name, colour in COLOURS.items()]
MOST_CONDITIONS, MOST_LINES, MOST_MARKS = 12, 100, 100  # in one chart
SHADES = (GREY, "#e69f00", "#56b4e9", "#009e73", "#cc79a7", "#f0e442", "#332288", "#d55e00")
JUMP = "#c2480a"
OWN_LINE = {True: Style("#8a8f9980"), False: Style("#8a8f9980", DASHED)}  # by whether it is a participant's
LINES_CAPTION = (
    "Black is the mean over participants, with its 95% interval. Each grey line is one participant. "
    "A dashed one is a track that may be anyone's, and does not count."
)


def units(shown: ShownDataset) -> Iterator[PageItem]:
    for scale in shown.figures.get("temperatures", {}).get("scales", ()):
        yield f"faces.csv gives {counted(scale['faces'], 'face')} in " + UNITS[scale["unit"]].format(**scale)
    if untimed := shown.figures.get("temperatures", {}).get("untimed"):
        yield (
            f"fps gives no time to {counted(untimed, 'still')} without one plain frame number in the name. "
            "Mark the number in the dataset's pattern, with a group called frame_number."
        )


class StudySections:
    """The page's sections on a study: changes in temperature, curves over time, and tables.

    They are drawn from the tables that the stage `measure` stored for the dataset.
    """

    def __init__(self, shown: ShownDataset) -> None:
        self.shown, self.settings = shown, shown.view.settings
        self.study = study_figures(shown.figures)
        self.conditions: list[str] = self.study.get("conditions", [])[:MOST_CONDITIONS]

    def changes(self) -> Iterator[PageItem]:
        effects = self.study.get("effects", [])
        largest = max((abs(effect["change"]) for effect in effects), default=0)
        for condition in self.conditions:
            if own := [effect for effect in effects if effect["condition"] == condition]:
                yield Figure(
                    f"face-map-{slug(condition)}",
                    f"Mean change from {self.settings.baseline} to {condition}",
                    face_map(own, largest, self.shown.view.own_regions),
                    "On the standard face, as the camera sees it. A star marks an interval without zero.",
                )
        yield from self._changes_by_region()
        yield from effects_table(self.shown.title, self.shown.figures, self.settings)

    def curves(self) -> Iterator[PageItem]:
        if (curves := self._table("curves")) is None:
            return
        regions = [*COLOURS, *self.shown.view.own_regions]
        tracks = [
            (recording, *self._against_baseline(curve, regions))
            for recording in self._recordings
            for _, curve in curves[curves["recording"] == recording["recording"]].groupby("track")
        ][:MOST_RECORDINGS]
        axes = _shared_axes(tracks, regions)
        for recording, curve, is_change in tracks:
            yield self._curve(recording, curve, regions, *axes[_kind_of_axes(recording, is_change)])
        yield (
            "Each curve is one track's usable faces, less its baseline if it has one, and averaged if long. "
            "A line breaks where the face is lost or the region hidden. Conditions are shaded, and a dashed "
            "upright line marks a jump of the whole view."
        )
        if len(tracks) == MOST_RECORDINGS:
            yield f"At most {MOST_RECORDINGS} tracks are drawn. faces.csv has them all."

    def methods(self) -> Iterator[PageItem]:
        if self.study.get("faces"):
            hidden = sum(row["blackbody_hidden"] for row in self._recordings)
            undecided = sum(row["participant"] == NOBODY and row["usable"] > 0 for row in self._recordings)
            yield methods_paragraph(self.shown.figures, self.settings, hidden, undecided)

    def tables(self) -> Iterator[PageItem]:
        if not self.study.get("faces"):
            return
        yield from quality_table(self.shown.title, self.shown.figures)
        if self._recordings:
            yield self._recordings_table()
        if not self.shown.anonymous:  # its rows are named by subject, path and tag
            yield self._tag_groups()

    def _table(self, name: str) -> pd.DataFrame | None:
        return study_table(self.shown.view, name)

    @cached_property
    def _recordings(self) -> list[Row]:
        """A row for each recording, with its counts of frames, tracks and faces, in the stored order.

        Each row gains the `name` to show, which is only a number if the report is anonymous.
        """
        table = self._table("recordings")
        rows = [] if table is None else rows_of(table)
        for number, row in enumerate(rows, start=1):
            row["name"] = f"recording {number}" if self.shown.anonymous else row["recording"]
        return rows

    @cached_property
    def _by_recording(self) -> dict[tuple[str, str], pd.DataFrame]:
        """The rows of three stored tables for each recording that gets a chart, by table and recording.

        "changes" has each track's baseline temperatures, "spans" has the start and end of each condition, and
        "jumps" has the moments at which the values of the whole view jumped.
        """
        tables = {name: self._table(name) for name in ("changes", "spans", "jumps")}
        drawn = [row["recording"] for row in self._recordings if row["usable"]][:MOST_RECORDINGS]
        return {
            (name, recording): rows
            for name, table in tables.items()
            if table is not None
            for recording, rows in table[table["recording"].isin(drawn)].groupby("recording")
        }

    def _rows(self, table: str, recording: str) -> list[Row]:
        rows = self._by_recording.get((table, recording))
        return [] if rows is None else rows_of(rows)

    def _changes_by_region(self) -> Iterator[PageItem]:
        people, effects = self._table("by_participant"), self.study.get("effects", [])
        if people is None or len(self.conditions) < 2:
            return
        people = people[people["condition"].isin(self.conditions)]
        places = {condition: place for place, condition in enumerate(self.conditions)}
        ends = [effect[end] for effect in effects for end in ("low", "high") if effect["participants"] > 2]
        counted_people = people[people["is_participant"]]
        span = [*(counted_people if len(counted_people) else people)["change"], *ends]
        x = Axis.named("", self.conditions)
        regions = sorted(
            people.groupby(["region", "unit"], sort=False), key=lambda each: each[0][0] not in COLOURS
        )
        for (region, unit), own in regions:
            series = [
                Series("", rows["condition"].map(places), rows["change"], OWN_LINE[bool(is_participant)])
                for (_, is_participant), rows in list(own.groupby(["participant", "is_participant"]))[
                    :MOST_LINES
                ]
            ]
            for effect in effects:
                if (effect["region"], effect["unit"]) == (region, unit) and effect["condition"] in places:
                    place = places[effect["condition"]]
                    if effect["low"] is not None:
                        series.append(Series("", [place] * 2, [effect["low"], effect["high"]], Style(INK)))
                    series.append(Series("", [place], [effect["change"]], Style(INK), "dots"))
            y = Axis.linear(f"change, {unit_sign(unit)}", min(span), max(span))
            yield Figure(f"change-{slug(region)}-{unit}", region, plot(x, y, series, height=150), "")
        yield LINES_CAPTION
        if any(effect["participants"] == 2 for effect in effects):
            yield "An interval over two participants may be cut off by the chart. The table gives it in full."

    def _against_baseline(self, curve: pd.DataFrame, regions: list[str]) -> tuple[pd.DataFrame, bool]:
        """Return one track's curve as changes from the track's baseline temperatures, and True.

        If the track has no baseline, return the curve as it is, and False.
        """
        recording, track = curve["recording"].iloc[0], curve["track"].iloc[0]
        baselines = {
            row["region"]: row["baseline"]
            for row in self._rows("changes", recording)
            if row["track"] == track
        }
        if np.isnan(baselines.get(WHOLE_FACE, np.nan)):
            return curve, False
        return curve.assign(
            **{name: curve[name] - baselines.get(name, np.nan) for name in [WHOLE_FACE, *regions]}
        ), True

    def _curve(self, recording: Row, curve: pd.DataFrame, regions: list[str], x: Axis, y: Axis) -> Figure:
        styles = (
            styles_for(regions)
            | {name: Style(colour) for name, colour in REGION_KEY}
            | {WHOLE_FACE: Style(INK)}
        )
        series = [
            Series(name, curve[PLACE].to_numpy(), curve[name].to_numpy(), styles[name])
            for name in [WHOLE_FACE, *regions]
            if curve[name].notna().any()
        ]
        for number, jump in enumerate(self._rows("jumps", recording["recording"])[:MOST_MARKS]):
            ends = [y.ticks[0], y.ticks[-1]]
            series.append(
                Series("" if number else "camera jump", [jump["along"]] * 2, ends, Style(JUMP, DASHED))
            )
        shades = dict(zip(self.conditions, SHADES, strict=False))
        bands = [
            Band(span["condition"], span["start"], span["end"], shades.get(span["condition"], GREY))
            for span in self._rows("spans", recording["recording"])[:MOST_MARKS]
        ]
        name = recording["name"]
        if recording["participant"] == NOBODY:
            name += f", track {curve['track'].iloc[0]}"
        return Figure(
            f"over-time-{slug(name)}", f"Over time: {name}", plot(x, y, series, bands, height=170), ""
        )

    def _recordings_table(self) -> Table:
        header = ["recording", "frames", "tracks", "participant's track", "faces", "usable"]
        rows: list[list[Cell]] = [
            [
                row["name"],
                row["frames"],
                row["tracks"],
                row["participant"] or None,
                row["faces"],
                row["usable"],
            ]
            for row in self._recordings
        ]
        if self.settings.blackbody:
            header += ["blackbody hidden", "mean correction"]
            for cells, row in zip(rows, self._recordings, strict=True):
                cells += _as_cells([row["blackbody_hidden"], row["correction"]])
        return Table("recordings", f"{self.shown.title}: recordings", header, rows, folded=len(rows) > 20)

    def _tag_groups(self) -> Table:
        table = self._table("tag_groups")
        assert table is not None
        rows = [_as_cells((row | {"track": row["track"] or None}).values()) for row in rows_of(table)]
        notes = [
            "Over the usable faces. A row without a tag covers all of a subject's frames in a track; the "
            f"others cover those with one value of a tag. Tags of more than {MOST_TAG_VALUES} values are "
            "left out."
        ]
        title, header = f"{self.shown.title}: temperatures by subject, recording and tag", list(table.columns)
        return Table(
            "temperatures", title, header, rows, notes, dict.fromkeys(header, 2), folded=len(rows) > 8
        )


def _as_cells(values: Iterable[Cell]) -> list[Cell]:
    return [None if value != value else value for value in values]


def _kind_of_axes(recording: Row, is_change: bool) -> tuple[bool, str, bool]:
    return recording["is_timed"], recording["unit"], is_change


def _shared_axes(
    tracks: list[tuple[Row, pd.DataFrame, bool]], regions: list[str]
) -> dict[tuple[bool, str, bool], tuple[Axis, Axis]]:
    """An x and a y axis for each set of curves that can be compared, so that their charts look alike.

    Each of `tracks` is a recording's row, a curve, and whether the curve shows changes from a baseline. Each
    key of the result has three parts: whether the frames have times, the unit, and whether the curves show
    such changes.
    """
    alike: dict[tuple[bool, str, bool], list[pd.DataFrame]] = {}
    for recording, curve, is_change in tracks:
        alike.setdefault(_kind_of_axes(recording, is_change), []).append(curve)
    axes = {}
    for (is_timed, unit, is_change), curves in alike.items():
        points = pd.concat(curves)
        along, values = points[PLACE], points[[WHOLE_FACE, *regions]].to_numpy()
        x = Axis.linear("seconds" if is_timed else "frame", along.min(), along.max(), whole=not is_timed)
        label = f"change, {unit_sign(unit)}" if is_change else unit_sign(unit)
        axes[is_timed, unit, is_change] = x, Axis.linear(label, np.nanmin(values), np.nanmax(values))
    return axes
