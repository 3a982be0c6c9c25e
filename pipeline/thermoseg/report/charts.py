"""Lay out small SVG charts. A plotting library's import alone would take most of a short run's time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from thermoseg.report.colours import Style
from thermoseg.report.markup import render, shortened

WIDTH = 360  # a phone shows this at about its own size
LETTER = 6.6  # the width of a letter, on the generous side
LINE = 17  # the height of a line of the legend


@dataclass(frozen=True)
class Axis:
    """One axis of a chart."""

    label: str
    ticks: Sequence[float]  # the first and last tick are the axis's ends
    log: bool = False
    names: Sequence[str] = ()  # shown at 0, 1 and so on, in place of the ticks

    @classmethod
    def linear(cls, label: str, low: float, high: float, whole: bool = False) -> Self:
        """An axis whose round ticks enclose `low` to `high`. With `whole`, the ticks are whole numbers."""
        span = (high - low) or 1
        unit = 10.0 ** math.floor(math.log10(span / 5))
        step = max(next(unit * factor for factor in (1, 2, 5, 10) if span / (unit * factor) <= 6), whole)
        first, last = math.floor(low / step + 1e-9), math.ceil((low + span) / step - 1e-9)
        return cls(label, [step * count for count in range(first, last + 1)])

    @classmethod
    def named(cls, label: str, names: Sequence[str]) -> Self:
        """An axis of categories, with the names at 0, 1 and so on. A name that would not fit is shortened."""
        letters = max(3, int((WIDTH - 70) / LETTER / len(names)))
        return cls(label, [-0.5, len(names) - 0.5], names=[shortened(name, letters) for name in names])

    @classmethod
    def logarithmic(cls, label: str, low: float, high: float) -> Self:
        """An axis whose ticks are the powers of ten that enclose `low` to `high`."""
        first = math.floor(math.log10(low))
        last = max(math.ceil(math.log10(high)), first + 1)
        return cls(label, [10.0**power for power in range(first, last + 1)], log=True)

    def place(self, values: ArrayLike, start: float, end: float) -> list[float]:
        """The SVG coordinate of each value, clipped to an axis drawn from `start` to `end`."""
        scale: Any = np.log if self.log else np.asarray
        low, high = self.ticks[0], self.ticks[-1]
        within = np.clip(np.asarray(values, float), low, high)
        return list(np.asarray(np.interp(scale(within), scale([low, high]), [start, end])).tolist())

    def marks(self, start: float, end: float) -> list[tuple[float, str]]:
        """The SVG coordinate and the text of each tick, for an axis drawn from `start` to `end`."""
        if self.names:
            return list(zip(self.place(range(len(self.names)), start, end), self.names, strict=True))
        return list(zip(self.place(self.ticks, start, end), map("{:g}".format, self.ticks), strict=True))


class Series(NamedTuple):
    """The points of one line, area or set of dots in a plot."""

    label: str  # for the legend; none if empty
    x: ArrayLike
    y: ArrayLike  # NaN breaks the line
    style: Style
    kind: Literal["line", "area", "dots"] = "line"


class Band(NamedTuple):
    """A shaded stretch of the x axis."""

    label: str
    start: float
    end: float
    colour: str


class Bar(NamedTuple):
    """One horizontal bar of a bar chart."""

    label: str
    value: float
    interval: Sequence[float] | None  # the two ends of the bar's whiskers
    style: Style


class Tile(NamedTuple):
    """One picture of a contact sheet."""

    url: str  # the picture as a data URL
    lines: Sequence[str] = ()  # the text under the picture


def plot(x: Axis, y: Axis, series: Sequence[Series], bands: Sequence[Band] = (), height: int = 210) -> Markup:
    """An SVG plot of the series, over any shaded `bands`, with a legend underneath."""
    left, right, top, bottom = 54, WIDTH - 14, 10, 10 + height
    shaded = [(band, *x.place([band.start, band.end], left, right)) for band in bands]
    shades = {band.label: Series(band.label, [], [], Style(band.colour), "area") for band in bands}
    drawn = []
    for each in series:
        placed = zip(x.place(each.x, left, right), y.place(each.y, bottom, top), strict=True)
        for is_gap, run in groupby(placed, lambda point: math.isnan(point[1])):
            if is_gap:
                continue
            points = list(run)
            if each.kind == "area":
                points = [(points[0][0], bottom), *points, (points[-1][0], bottom)]
            elif len(points) == 1 and each.kind == "line":  # it would not show
                points.append((points[0][0] + 1, points[0][1]))
            path = " ".join(dict.fromkeys(f"{across:.1f},{down:.1f}" for across, down in points))
            drawn.append((each, points, path))

    legend, across, down = [], float(WIDTH), bottom + (44 if x.label else 24)
    for each in (each for each in [*series, *shades.values()] if each.label):
        label = shortened(each.label, 40)
        width = 34 + LETTER * len(label)
        if across + width > WIDTH:
            across, down = 8, down + LINE
        legend.append((across, down, label, each))
        across += width
    return render(
        "plot.svg",
        size=(WIDTH, down + 8),
        box=(left, right, top, bottom),
        x=x,
        y=y,
        shaded=shaded,
        drawn=drawn,
        legend=legend,
    )


def bars(label: str, rows: Sequence[Bar], digits: int = 3) -> Markup:
    """An SVG chart of horizontal bars from zero, with whiskers where there are intervals."""
    names = [shortened(row.label, 18) for row in rows]
    left, right, pitch = 14 + LETTER * max(map(len, names)), WIDTH - 32 - LETTER * digits, 26
    spans = [row.interval or (row.value, row.value) for row in rows]
    x = Axis.linear(label, 0, max(max(row.value, span[1]) for row, span in zip(rows, spans, strict=True)))
    placed = [
        (name, row, 6 + pitch * (at + 0.5), *x.place([row.value, *span], left, right))
        for at, (name, row, span) in enumerate(zip(names, rows, spans, strict=True))
    ]
    bottom = 8 + pitch * len(rows)
    return render(
        "bars.svg", size=(WIDTH, bottom + 44), box=(left, right, 4, bottom), x=x, bars=placed, digits=digits
    )


def contact_sheet(
    rows: Sequence[Sequence[Tile]],
    aspect: float,
    *,
    above: Sequence[tuple[str, str]] = (),
    beside: Sequence[tuple[str, str]] = (),
    key: Sequence[tuple[str, str]] = (),
    width: int = 146,
) -> Markup:
    """An SVG grid of pictures, each `width` wide and `aspect` times as high.

    `above` labels the columns, `beside` labels the rows, and `key` is a legend. Each label is a pair of text
    and colour.
    """
    height, gap = width * min(max(aspect, 0.5), 1.4), 5
    lines = max(len(tile.lines) for row in rows for tile in row)
    left = 28 if beside else 0
    top = 30 if above else 0
    pitch = height + gap + (15 * lines + 4 if lines else 0)
    bottom = top + pitch * len(rows)
    across = max(left + (width + gap) * max(map(len, rows)) - gap, left + 200 * len(key))
    return render(
        "sheet.svg",
        size=(across, bottom + 26 if key else bottom),
        rows=rows,
        columns=[left + (width + gap) * at for at in range(max(map(len, rows)))],
        tops=[top + pitch * at for at in range(len(rows) + 1)],
        tile=(width, height),
        letters=(int(width / LETTER), int(height / LETTER)),
        above=above,
        beside=beside,
        key=key,
    )
