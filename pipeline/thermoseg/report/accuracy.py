"""The figures about segmentation: errors, their intervals, speed, the training histograms and the trend."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from thermoseg.job.options import HIGHER_IS_BETTER, REFERENCE
from thermoseg.progress import counted
from thermoseg.report.answer import why_no_intervals
from thermoseg.report.charts import Axis, Bar, Series, bars, plot
from thermoseg.report.colours import DASHED, GREY, Style
from thermoseg.report.experiments import pooled_table
from thermoseg.report.page_items import Figure, PageItem, ShownDataset
from thermoseg.report.paper import beside_the_paper
from thermoseg.report.result_tables import LABELS
from thermoseg.report.tables import Cell, Table
from thermoseg.segmentation.published.pavlidis import Pavlidis, fit_mixture
from thermoseg.stages.evaluate.breakdown import WINS
from thermoseg.stages.evaluate.method_order import method_to_compare_with
from thermoseg.store.runs import Run

GLOSSARY = (
    "Means over frames; the best is bold. E1: share of wrong pixels. E2: mean of FPR and FNR. "
    "HD95: 95th percentile of the distance between outlines, in pixels; the diagonal for an empty mask."
)
MEANINGS = {
    "e1": ("Wrong pixels", "The share of a frame's pixels on which mask and reference differ"),
    "e2": ("Balanced error", "The mean of the false positive and false negative rates"),
    "iou": (
        "Overlap",
        "The intersection of mask and reference over their union, which a small face cannot flatter",
    ),
}


def accuracy(shown: ShownDataset) -> Iterator[PageItem]:
    """The page's section on segmentation: the tables of errors, bar charts, and paired differences.

    A paired difference is one method's E1 less another's, on the same frames.
    """
    for table in shown.tables("errors"):
        yield replace(table, notes=[GLOSSARY, *table.notes]) if shown.ranked else table
    yield from pooled_table(shown.title, shown.figures)
    if shown.ranked:
        yield from filter(None, (_error_bars(shown, measure) for measure in MEANINGS))
    if len(shown.ranked) > 1:
        yield _differences_table(shown)
    yield from beside_the_paper(shown)


def behaviour(shown: ShownDataset, runs: Sequence[Run]) -> Iterator[PageItem]:
    """The charts of error against speed, of the training histograms, and of the trend over `runs`."""
    yield from filter(None, (_speed_chart(shown), _histograms_chart(shown), _trend_chart(shown, runs)))


def _error_bars(shown: ShownDataset, measure: str) -> Figure | None:
    """A bar chart of each method's mean of one measure, or None if no method has a value."""
    values = {name: shown.figures["methods"][name][measure] for name in shown.ranked}
    rows = [
        Bar(name, value, shown.interval(measure, name), shown.styles[name])
        for name, value in values.items()
        if value is not None
    ]
    if not rows:
        return None
    title, meaning = MEANINGS[measure]
    whiskers = any(row.interval for row in rows)
    caption = f"{meaning}. {'Longer' if measure in HIGHER_IS_BETTER else 'Shorter'} is better. " + (
        "Whiskers are 95% intervals over subjects." if whiskers else "Too few subjects for whiskers."
    )
    return Figure(
        measure, f"{title} ({LABELS[measure]})", bars(f"mean {LABELS[measure]}", rows, shown.digits), caption
    )


def _differences_table(shown: ShownDataset) -> Table:
    """A table of each method's E1 less that of the best method, or of the one that the user chose."""
    against = method_to_compare_with(shown.against, shown.ranked)
    rows: list[list[Cell]] = []
    wins = shown.view.reduced(WINS.name).set_index("method")["wins"]
    for name in (each for each in shown.ranked if each != against):
        gap, interval = shown.difference(name, against)
        frames_won = int(wins[name])
        rows.append([name, gap, frames_won])
        if interval:
            rows[-1] += [*interval, _gap_verdict(interval)]
    header = ["method", "E1 gap", "frames it wins", "95% from", "95% to", "verdict"][: len(rows[0])]
    notes = [
        f"Each method's E1 less that of {against} on the same frames, and on how many of them it is better.",
        "Intervals resample whole subjects, and are not corrected for the number of methods."
        if "verdict" in header
        else why_no_intervals(shown),
    ]
    title = f"{shown.title}: paired differences from {against}"
    return Table("differences", title, header, rows, notes, dict.fromkeys(header, shown.digits + 1))


def _gap_verdict(gap: list[float]) -> str:
    """Return "worse", "better" or "not told apart", given the 95% interval of one E1 less another."""
    return "worse" if gap[0] > 0 else "better" if gap[1] < 0 else "not told apart"


def _speed_chart(shown: ShownDataset) -> Figure | None:
    """A chart of each scored method's E1 against its time for a frame. None if none of them was timed."""
    methods = shown.figures["methods"]
    times = {name: 1000 * seconds for name in shown.ranked if (seconds := methods[name]["seconds_per_frame"])}
    if not times:
        return None
    x = Axis.logarithmic("milliseconds a frame", min(times.values()), max(times.values()))
    y = Axis.linear("E1", 0, 1.05 * max(methods[name]["e1"] for name in times))
    dots = [
        Series(name, [ms], [methods[name]["e1"]], shown.styles[name], "dots") for name, ms in times.items()
    ]
    caption = (
        "Lower left is better. A time is the method's own on one core, from when its masks were computed; "
        "masks from other programs have none."
    )
    return Figure("speed", "Error against speed", plot(x, y, dots), caption)


def _histograms_chart(shown: ShownDataset) -> Figure | None:
    """A chart of the training frames' grey levels of face and background.

    It also shows what `pavlidis` and `method1` learnt from those levels. None if no fitted method recorded
    such histograms, or if either histogram is empty.
    """
    store, methods = shown.view.store, shown.view.record.methods
    fitted = {name: each for name, each in methods.items() if each.fit and each.model}
    notes = (store.attributes(str(each.fit)) for each in fitted.values())
    note = next((note for note in notes if "histograms" in note), None)
    if note is None:
        return None
    levels = np.arange(256)
    counts = {name: np.array(each) for name, each in note["histograms"].items()}
    if not all(each.any() for each in counts.values()):
        return None
    percents = {name: 100 * each / each.sum() for name, each in counts.items()}
    # A saturated level would flatten everything else.
    y = Axis.linear("% of the class's pixels", 0, 1.2 * max(np.sort(each)[-4] for each in percents.values()))
    series = [
        Series(name, levels, percents[name], Style(colour), "area")
        for name, colour in (("background", GREY), ("face", "#a0522d"))
    ]
    for name, each in fitted.items():
        if each.base == "pavlidis":
            for kind, histogram in counts.items():
                density = 100 * fit_mixture(histogram, Pavlidis(**each.params)).density()
                series.append(
                    Series(
                        f"{name}'s mixtures" if kind == "face" else "", levels, density, shown.styles[name]
                    )
                )
        elif each.base == "method1":
            level = store.read(str(each.model), "threshold").item()
            style = shown.styles[name]._replace(dashes=DASHED)
            series.append(Series(f"{name}'s threshold, {level}", [level] * 2, [0, y.ticks[-1]], style))
    teacher = next(iter(fitted.values())).fitted_to
    masks = "the reference" if teacher == REFERENCE else f"{teacher}'s"
    caption = (
        f"Grey levels inside and outside {masks} masks of {counted(note['frames'], 'training frame')}. "
        "Where the two overlap, no threshold can part them. Spikes are cut off at the top."
    )
    x = Axis("grey level, hotter to the right", [0, 64, 128, 192, 255])
    return Figure("histograms", "Face and background", plot(x, y, series), caption)


def _trend_chart(shown: ShownDataset, runs: Sequence[Run]) -> Figure | None:
    """A chart of each method's E1, or without scores its AUC, over `runs`. None with fewer than two runs."""
    measure = "e1" if shown.ranked else "auc"
    records = {run.number: record for run in runs if (record := run.datasets.get(shown.view.name))}
    lines = {
        name: {
            number: value
            for number, record in records.items()
            if (value := record.figures["methods"].get(name, {}).get(measure)) is not None
        }
        for name in shown.view.methods
    }
    numbers = {number for line in lines.values() for number in line}
    if len(numbers) < 2:
        return None
    x = Axis.linear("run", min(numbers), max(numbers), whole=True)
    values = [value for line in lines.values() for value in line.values()]
    y = Axis.linear(LABELS[measure], 0 if shown.ranked else min(0.5, *values), max(values))
    series = [
        Series(name, list(line), list(line.values()), shown.styles[name], "dots")
        for name, line in lines.items()
        if line
    ]
    caption = (
        f"Each method's {LABELS[measure]} in the last {len(numbers)} runs that measured it. The frames may "
        "have changed between runs: thermoseg compare pairs those that did not."
    )
    return Figure("trend", "Across runs", plot(x, y, series), caption)
