"""The figures about recognition: eigenface validation, and SIFT verification."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from thermoseg.report.charts import Axis, Series, plot
from thermoseg.report.colours import DASHED, Style, styles_for
from thermoseg.report.page_items import Figure, PageItem, ShownDataset
from thermoseg.report.result_tables import FEWEST_FOR_AN_AUC, has_enough_for_recognition
from thermoseg.report.table_files import slug
from thermoseg.report.tables import Table
from thermoseg.stages.evaluate.recognise import ALL
from thermoseg.stages.evaluate.verify import VERIFICATION_PREFIX

PERCENT = [0, 20, 40, 60, 80, 100]
Curves = dict[str, dict[str, Any]]  # of verification, by their label


def recognition(shown: ShownDataset) -> Iterator[PageItem]:
    """The tables and ROC curves of eigenface validation, or a remark that says why there are none."""
    if reason := shown.figures["recognition"].get("skipped"):
        if shown.view.methods:
            yield f"Eigenface validation was skipped: {reason}."
        return
    if not has_enough_for_recognition(shown.figures):
        yield f"Eigenface validation is shown from {FEWEST_FOR_AN_AUC} frames on: fewer say nothing."
        return
    yield from shown.tables("recognition", "artifacts")
    rocs = {name: row["roc"] for name, row in shown.stored_facts("recognition")["subsets"][ALL].items()}
    curves = [
        Series(name, _percent(roc["far"]), _percent(roc["tar"]), shown.styles[name])
        for name, roc in rocs.items()
        if roc["far"]
    ]
    if curves:
        axes = Axis("impostor pairs accepted, %", PERCENT), Axis("genuine pairs accepted, %", PERCENT)
        chance = Series("", [0, 100], [0, 100], Style("#d0d4db"))
        caption = (
            "How well faces cut with each method's masks are recognised. Nearer the top left corner is "
            "better, and the diagonal is chance. AUC is the area below a curve."
        )
        yield Figure(
            "roc",
            "ROC curves",
            plot(*axes, [chance, *curves]),
            caption,
            points=_points_table(rocs, "far", "tar"),
        )


def verification(shown: ShownDataset) -> Iterator[PageItem]:
    """The table and the error curves of SIFT verification, or a remark that says why it was skipped."""
    if reason := shown.figures.get("verification_skipped"):
        yield f"Verification was skipped: {reason}."
    if not shown.figures["verification"]:
        return
    yield from shown.tables("verification")
    rows = shown.figures["verification"]
    curves_by_row = {
        name: shown.stored_facts(VERIFICATION_PREFIX + name)["figures"]["curves"] for name in rows
    }
    curves_by_row = {name: curves for name, curves in curves_by_row.items() if curves["threshold"]}
    if len({row["masks"] for row in rows.values()}) > 1:  # methods are compared, each in its own colour
        panels: dict[str, Curves] = {}
        for name, curves in curves_by_row.items():
            panel = "{modality}-{configuration}".format(**rows[name])
            panels.setdefault(panel, {})[rows[name]["masks"]] = curves
        for panel, by_method in panels.items():
            for figure in _verification_figures(by_method, shown.styles):
                yield figure._replace(name=f"{figure.name}-{slug(panel)}", title=f"{figure.title}: {panel}")
    elif curves_by_row:
        # No method's name has a slash, so these rows get colours that no method has.
        styles = styles_for([*shown.styles, *(f"/{name}" for name in curves_by_row)])
        yield from _verification_figures(
            curves_by_row, {name: Style(styles[f"/{name}"].colour) for name in curves_by_row}
        )


def _verification_figures(rows: Curves, styles: dict[str, Style]) -> Iterator[Figure]:
    """Three figures of verification: errors against the threshold, the DET curve and the CMC curve.

    `rows` holds the curves to draw, and `styles` their colours, both by the label for the legend.
    """
    series = [
        Series(label, curves["threshold"], _percent(curves[rate]), styles[name]._replace(dashes=dashes))
        for name, curves in rows.items()
        for rate, label, dashes in (("far", name, ""), ("frr", "", DASHED))
    ]
    axes = Axis("threshold on scaled votes", [-1, -0.5, 0, 0.5, 1]), Axis("FAR and FRR, %", PERCENT)
    caption = (
        "False accepts (solid) fall and false rejects (dashed) rise with the threshold, and cross at the "
        "EER. The scaling gives some subject +1 for every probe, so it cannot turn a stranger away."
    )
    yield Figure("thresholds", "Errors against the threshold", plot(*axes, series), caption)

    series = [
        Series(name, _percent(curves["det"]["far"]), _percent(curves["det"]["frr"]), styles[name])
        for name, curves in rows.items()
    ]
    highest = max(1, *(np.max(each.y) for each in series))
    axes = Axis.logarithmic("false accepts, %", 0.01, 100), Axis.linear("false rejects, %", 0, highest)
    caption = (
        "On raw scores, as a real claim would be decided. Lower is better. A flat left end only means that "
        "there are too few impostor claims to measure rarer accepts."
    )
    points = _points_table({name: curves["det"] for name, curves in rows.items()}, "far", "frr")
    yield Figure("det", "Detection error trade-off", plot(*axes, series), caption, points=points)

    series = [
        Series(name, np.arange(len(curves["cmc"][:20])) + 1, _percent(curves["cmc"][:20]), styles[name])
        for name, curves in rows.items()
    ]
    lowest, ranks = min(90, *(np.min(each.y) for each in series)), max(np.size(each.x) for each in series)
    axes = Axis.linear("rank", 1, ranks, whole=True), Axis.linear("probes, %", lowest, 100)
    caption = "How often the right subject is among the first so many. The left end is the success rate."
    yield Figure("cmc", "Cumulative match", plot(*axes, series), caption)


def _points_table(curves: Curves, x: str, y: str) -> Table:
    """A table with a row for each point of each curve, for a figure's CSV file.

    `x` and `y` are the keys of two lists in each curve, such as "far" and "frr".
    """
    rows = [
        [name, *point] for name, curve in curves.items() for point in zip(curve[x], curve[y], strict=True)
    ]
    return Table("points", "", ["curve", x, y], rows)


def _percent(shares: list[float]) -> list[float]:
    return [100 * share for share in shares]
