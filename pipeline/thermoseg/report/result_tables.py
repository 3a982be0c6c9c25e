"""Builds the tables of a run's figures: errors, eigenface validation, verification, ranking and gates."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from thermoseg.job.options import HIGHER_IS_BETTER, REFERENCE, UNSEGMENTED
from thermoseg.measures import MEASURES
from thermoseg.measures.intervals import FEWEST_SUBJECTS
from thermoseg.measures.ranking import beats_chance
from thermoseg.report.sessions import sessions_note
from thermoseg.report.tables import Table, decimals_needed
from thermoseg.stages.evaluate.recognise import SUBSETS
from thermoseg.stages.evaluate.stage import figures_of_row, is_ranked
from thermoseg.store.runs import Run

Figures = dict[str, Any]  # a dataset's entry in summary.json, or one row inside that entry
# The ways in which a method can lack a mask. Only the report counts empty masks.
GAPS = ("failed", "missing", "empty")
LABELS = {
    **{name: measure.label for name, measure in MEASURES.items()},
    **{name: name.upper() for name in ("auc", "dec", "eer")},
    "rank1": "rank 1",
}
FEWEST_FOR_AN_AUC = 10  # frames; summary.json has the figures of fewer too


def dataset_title(name: str, figures: Figures) -> str:
    """A dataset's name, with "(synthetic)" added if the frames are phantoms and the name does not say so."""
    return f"{name} (synthetic)" if figures["synthetic"] and "synthetic" not in name else name


def dataset_tables(name: str, figures: Figures) -> Iterator[Table]:
    """A dataset's tables of segmentation errors, eigenface validation and verification, where it has any."""
    title, methods = dataset_title(name, figures), figures["methods"].values()
    if methods:
        yield _mark_best(_errors_table(title, figures), [share_with_a_mask(row) for row in methods])
    if has_enough_for_recognition(figures):
        yield _mark_best(
            _recognition_table(title, figures), [is_ranked(figures, name) for name in figures["methods"]]
        )
        if subsets := [subset for subset in SUBSETS if subset in figures[UNSEGMENTED]]:
            rivals = [all(is_ranked(figures, name, each) for each in subsets) for name in figures["methods"]]
            yield _mark_best(_artifacts_table(title, figures, subsets), rivals)
    if figures["verification"]:
        yield _verification_table(title, figures)


def has_enough_for_recognition(figures: Figures) -> bool:
    """Whether eigenface validation ran on enough frames for its figures to be worth showing."""
    about = figures.get("recognition", {})
    return "protocol" in about and about["frames"] >= FEWEST_FOR_AN_AUC


def run_tables(run: Run) -> Iterator[Table]:
    """The tables about a whole run: the ranking of methods across datasets, and the gates.

    The ranking needs two datasets whose gallery was cut out with reference masks. A run without gates has
    no table of them.
    """
    galleries = [record.figures.get("recognition", {}).get("gallery") for record in run.datasets.values()]
    if run.ranking and galleries.count(REFERENCE) > 1:
        yield _ranking_table(run.ranking)
    if run.gates:
        yield gates_table(run.gates)


def gates_table(gates: list[Figures]) -> Table:
    """A table with a row for each gate's rule, value and verdict."""
    header = ["dataset", "method", "measure", "rule", "value", "verdict"]
    rows = [[*(gate[key] for key in header[:-1]), "passed" if gate["passed"] else "FAILED"] for gate in gates]
    return Table("gates", "Gates", header, rows, digits={"value": 4})


def share_with_a_mask(row: Figures) -> float:
    """The share of a method's test frames on which the mask is neither failed, missing nor wrongly empty.

    `row` is the method's entry in a dataset's figures. The share is 0 if no frame was scored.
    """
    gaps = row.get("without_mask", sum(row.get(gap, 0) for gap in GAPS))  # runs before 0.3 lack the count
    return float(max(0, 1 - gaps / row["scored"])) if row["scored"] else 0.0


def _mark_best(table: Table, shares: Sequence[float]) -> Table:
    """The table with the best method's value marked in each column that shows a measure, such as E1.

    The methods are the table's first rows. `shares` gives each method's share of frames with a mask, and a
    method whose share is 0 or False is never best. An empty mask has no false positives, so FPR is compared
    on the frames that have a mask.
    """
    best = set()
    for column, name in enumerate(table.header):
        measure = next((key for key, label in LABELS.items() if name.startswith(label)), None)
        cells = {
            at: cell / share if measure == "fpr" else cell
            for at, share in enumerate(shares)
            if isinstance(cell := table.rows[at][column], float) and share
        }
        if measure and not name.endswith((" from", " to")) and len(set(cells.values())) > 1:
            top = (max if measure in HIGHER_IS_BETTER else min)(cells.values())
            best |= {(at, column) for at, cell in cells.items() if cell == top}
    return replace(table, best=frozenset(best))


def _scaled(value: float | None, factor: float) -> float | None:
    return None if value is None else factor * value


def why_unscored(figures: Figures) -> str:
    """The start of a sentence that says why no frame of a dataset was scored."""
    if figures["split"]["on_both_sides"]:
        return "A model was fitted to the very frames that would be scored"
    return "No test frame has a reference mask"


def _errors_table(title: str, figures: Figures) -> Table:
    """The table of each method's mean errors, time for a frame, and failed, missing or empty masks."""
    methods = figures["methods"]
    scored = next(iter(methods.values()))["scored"]
    measures = [measure for measure in MEASURES.values() if scored]
    gaps = [gap for gap in GAPS if any(row.get(gap) for row in methods.values())]
    rows = [
        [
            name,
            *(row.get(measure.name) for measure in measures),  # an earlier run may lack one
            _scaled(row["seconds_per_frame"], 1000),
            *(row[gap] for gap in gaps),
        ]
        for name, row in methods.items()
    ]
    notes = [] if scored else [f"{why_unscored(figures)}, so there are no errors."]
    if fitted_to_a_method := [
        name for name, row in methods.items() if row["fitted_to"] not in (None, REFERENCE, "pinned")
    ]:
        teacher, names = methods[fitted_to_a_method[0]]["fitted_to"], ", ".join(fitted_to_a_method)
        notes.append(f"Fitted to the masks of {teacher}, for want of labelled training frames: {names}.")
    if scored:
        notes.append(
            "The temperature error is in degrees Celsius, or in counts or levels if the unit is unknown."
        )
    if gaps and scored:
        notes.append(
            f"Masks are counted over {figures['frames']:,} frames. On a test frame, one that failed or is "
            "missing is scored as an empty one."
        )
    header = ["method", *(measure.label for measure in measures), "ms/frame", *gaps]
    heading = f"{title}: segmentation of {scored:,} test frames" if scored else f"{title}: segmentation"
    digits = dict.fromkeys(header, decimals_needed(row["e1"] for row in methods.values()))
    digits |= {measure.label: measure.decimals for measure in measures if measure.decimals is not None}
    return Table("errors", heading, header, rows, notes, digits | {"ms/frame": 2})


def _sampling_note(about: Figures) -> list[str]:
    """A note that an experiment used only a sample of the frames, or no note if it used all frames.

    `about` holds the figures that describe the experiment.
    """
    whole = about.get("sampled_from")
    return [f"These frames are a sample of {whole:,}, chosen by their hashes."] if whole else []


def _recognition_row_names(figures: Figures) -> list[str]:
    """The row names of the recognition tables, which say whose masks cut out the faces.

    The methods come first. Then comes "reference", if reference masks cut the gallery, and last
    "unsegmented", which stands for whole frames.
    """
    reference = [REFERENCE] if figures["recognition"]["gallery"] == REFERENCE else []
    return [*figures["methods"], *reference, UNSEGMENTED]


def _recognition_table(title: str, figures: Figures) -> Table:
    """The table of how well faces are recognised when cut with each method's masks."""
    about, measures = figures["recognition"], ("auc", "dec", "eer", "rank1")
    rows = [
        [name, *(figures_of_row(figures, name)[key] for key in (*measures, "failures"))]
        for name in _recognition_row_names(figures)
    ]
    notes = [
        f"{about['frames']:,} frames of {about['subjects']:,} subjects, {about['protocol']}.",
        sessions_note(about),
        *_sampling_note(about),
    ]
    if about["gallery"] != REFERENCE:
        notes.append(
            f"Without reference masks, {about['gallery']}'s cut the gallery. That favours it: no Wins."
        )
    if any(row[-1] for row in rows):
        notes.append("Empty masks count as failures. DEC is that of the other masks, times their share.")
    header = ["masks", *(LABELS[key] for key in measures), "empty masks"]
    intervals = [
        [
            bound
            for key in ("auc_interval", "dec_interval")
            for bound in figures_of_row(figures, name).get(key) or (None, None)
        ]
        for name in _recognition_row_names(figures)
    ]
    if any(bounds[0] is not None for bounds in intervals):
        header += ["AUC from", "AUC to", "DEC from", "DEC to"]
        rows = [row + bounds for row, bounds in zip(rows, intervals, strict=True)]
        notes.append("From and to bound 95% intervals over subjects.")
    if reason := about.get("not_ranked"):
        notes.append(f"No method is ranked: {reason}.")
    elif "not_ranked" in about and (
        near_chance := [name for name, row in figures["methods"].items() if not beats_chance(row)]
    ):
        notes.append(f"Not clearly better than chance, and so not ranked: {', '.join(near_chance)}.")
    return Table("recognition", f"{title}: eigenface validation", header, rows, notes)


def _artifacts_table(title: str, figures: Figures, subsets: list[str]) -> Table:
    """The table of AUC and DEC for the frames with artifacts, such as glasses, and for those without."""
    columns = [(subset, measure) for measure in ("auc", "dec") for subset in subsets]
    rows = [
        [name, *(figures_of_row(figures, name)[subset][key] for subset, key in columns)]
        for name in _recognition_row_names(figures)
    ]
    header = ["masks", *(f"{LABELS[key]} {subset.removesuffix('_artifacts')}" for subset, key in columns)]
    return Table("artifacts", f"{title}: with and without artifacts", header, rows)


def _verification_table(title: str, figures: Figures) -> Table:
    """The table of SIFT verification, with a row for each kind of crop that was tried."""
    rates = {"success %": "rank1", "EER %": "eer", "raw EER %": "eer_raw"}
    rates |= {"FRR % at FAR 1%": "frr_at_far_1", "FRR % at FAR 0.1%": "frr_at_far_01"}
    rows = [
        [
            name,
            *(_scaled(row[key], 100) for key in rates.values()),
            _scaled(row["spread"]["rank1"], 100),
            row["build_seconds"],
            _scaled(row["verify_seconds"], 1000),
            row["failures_to_acquire"],
        ]
        for name, row in figures["verification"].items()
    ]
    first = next(iter(figures["verification"].values()))
    masks = f"masks of {first['masks']} and the " if first["masks"] else ""
    notes = [
        f"{first['frames']:,} frames, {first['repeats']} random half splits. Unless a row says otherwise: "
        f"the {masks}{first['configuration']} configuration.",
        *_sampling_note(first),
        sessions_note(first),
    ]
    if first["frames"] // 2 * (figures["subjects"] - 1) < 1000:
        notes.append(
            "A split has under 1,000 false claims, so a FAR of 0.1% only means that none is accepted."
        )
    if alone := figures["single_frame_subjects"]:
        notes.append(
            f"Subjects with one frame, and so no probe: {', '.join(alone[:10])}{', ...' * (len(alone) > 10)}."
        )
    header = ["crop", *rates, "success SD", "build s", "verify ms", "no keypoints"]
    return Table("verification", f"{title}: SIFT verification", header, rows, notes, dict.fromkeys(header, 2))


def _ranking_table(ranking: Figures) -> Table:
    """The table of how well each method's masks serve recognition, over all datasets.

    Wins is how often a method is best. Rank is a sum of points, from N for the best of N methods down to 1.
    The table has no rows if no method earned either.
    """
    columns = {
        f"{LABELS[measure]} {label}": (ranking[measure + group], key)
        for measure in ("auc", "dec")
        for label, group, key in (
            ("Wins", "", "wins"),
            ("Rank", "", "rank"),
            ("Rank, artifacts", "_by_artifacts", "rank"),
        )
    }
    rows = [
        [name, *(scores.get(name, {}).get(key) for scores, key in columns.values())]
        for name in ranking["auc"]
    ]
    notes = [
        "Wins: how often a method is best. Rank: its points, from N for the best of N down to 1.",
        "A method earns neither where its AUC, or that of the reference masks, is not clearly above chance.",
    ]
    if not any(cell for _, *cells in rows for cell in cells):
        rows = []
        notes = [
            "No method can be ranked. That takes a dataset in which recognition is clearly above chance, "
            f"with at least {FEWEST_SUBJECTS} subjects who have genuine pairs."
        ]
    title = "Recognition across datasets"
    return Table("ranking", title, ["method", *columns], rows, notes, dict.fromkeys(columns, 1))
