"""The first thing on the page: which method is best on a dataset, by how much, and how sure that is."""

from dataclasses import dataclass, field

import numpy as np

from thermoseg.measures.intervals import FEWEST_SUBJECTS
from thermoseg.progress import counted
from thermoseg.report.colours import BLUE, GREY
from thermoseg.report.page_items import ShownDataset
from thermoseg.report.result_tables import share_with_a_mask, why_unscored
from thermoseg.report.sessions import are_apart, sessions_note
from thermoseg.report.study_answer import headline_of, points_of
from thermoseg.report.tables import decimals_needed, format_cell
from thermoseg.stages.evaluate.totals import CONFIDENCE_STEPS
from thermoseg.stages.health_signs.rules import LOW_CONFIDENCE
from thermoseg.stages.illustrate.highlights import TO_LABEL
from thermoseg.stages.illustrate.stage import advised_method
from thermoseg.stages.view import View

FLAGGED = "Flagged frames"


@dataclass
class DatasetAnswer:
    """The box at the top of the page that sums up one dataset in a headline and a few sentences."""

    headline: str  # such as "method2 has the lowest error"
    points: dict[str, str]  # sentences by their labels, such as "How good" and "How sure"
    colour: str = GREY  # of the method that the headline names
    verdict: str = ""  # a short badge, such as "a clear lead" or "too close to call"
    sure: bool = False  # whether the badge is shown as good news
    cautions: list[str] = field(default_factory=list)  # reasons to read the figures with care


def answer_for(shown: ShownDataset) -> DatasetAnswer:
    """Sum up a dataset: the best method if any is scored, or else which masks to use or what to do next.

    A study is summed up by its temperatures instead. Any other answer also gives the best result of
    verification, if that ran.
    """
    figures = shown.figures
    if shown.is_study:
        settings = shown.view.settings
        return DatasetAnswer(
            headline_of(figures, settings),
            points_of(figures, settings),
            BLUE,
            cautions=_study_cautions(shown),
        )
    rows = {name: row for name, row in figures["verification"].items() if row["rank1"] is not None}
    top = max(rows, key=lambda name: (rows[name]["rank1"], -rows[name]["eer_raw"]), default=None)
    if shown.ranked:
        answer = _best_method_answer(shown)
    elif advised := advised_method(shown.view):
        answer = _advised_method_answer(shown, advised)
    elif methods := len(figures["methods"]):
        points = {
            "What was done": f"{counted(methods, 'method')} ran on {counted(figures['frames'], 'frame')}.",
            "What next": "Label some frames, and run again.",
        }
        if len(shown.chosen[TO_LABEL]):
            points["What next"] += " The label command prepares those that are listed below."
        answer = DatasetAnswer(f"{why_unscored(figures)}, so no method can be called best", points)
    elif top:
        answer = DatasetAnswer(
            f"Verification picks the right subject for {rows[top]['rank1']:.2%} of probes", {}
        )
    else:
        answer = DatasetAnswer(
            "Nothing was measured", {"Why": "No method is selected, and verification has no result."}
        )
    if top:
        row = rows[top]
        crop = f"{row['modality']}, cut with the masks of {row['masks']}" if row["masks"] else row["modality"]
        answer.points["Verification"] = (
            f"Most success: {row['rank1']:.2%}, at a raw EER of {row['eer_raw']:.2%} ({crop}; "
            f"{row['configuration']} configuration)."
        )
    answer.cautions = _cautions(shown)
    if top and not are_apart(rows[top]):
        answer.cautions.append(sessions_note(rows[top]))
    return answer


def answer_in_a_line(view: View) -> str:
    """A dataset's main result as one line for the terminal.

    The line needs only the recorded figures, which a run has whichever stage it stopped at.
    """
    figures = view.record.figures
    methods, frames = figures["methods"], counted(figures["frames"], "frame")
    if scored := {name: row for name, row in methods.items() if share_with_a_mask(row)}:
        best = min(scored, key=lambda name: scored[name]["e1"])
        row = scored[best]
        equals = [name for name in scored if scored[name]["e1"] == row["e1"]]
        rank = "scores" if len(scored) == 1 else "has the lowest error,"
        rank = "tie for the lowest error," if len(equals) > 1 else rank
        errors = (
            f"E1 {format_cell(row['e1'], decimals_needed([row['e1']]))} and IoU {format_cell(row['iou'])}"
        )
        return f"{_join_names(equals)} {rank} {errors}, on {counted(row['scored'], 'test frame')}"
    if any(row["scored"] for row in methods.values()):
        return "no method gave a mask for a test frame"
    if view.face_finder:
        found = figures["frames"] - figures["flags"]["no_face"]
        return f"{view.face_finder} found a face in {found:,} of {frames}"
    return f"{counted(len(methods), 'method')} ran on {frames}, and none is scored" if methods else frames


def why_no_intervals(shown: ShownDataset) -> str:
    """The sentence that says that too few subjects were scored for confidence intervals."""
    found = f"not {shown.scored_subjects}" if shown.scored_subjects else "and these frames name none"
    return f"Intervals need test frames of {FEWEST_SUBJECTS} subjects or more, {found}."


def dataset_facts(shown: ShownDataset) -> list[str]:
    """The sentences under a dataset's heading, on its frames, subjects, references and split."""
    figures = shown.figures
    sizes, split = figures["sizes"], figures["split"]
    kinds = ", ".join(sizes) if len(sizes) <= 3 else f"{len(sizes):,} sizes and types"
    subjects = f" of {counted(figures['subjects'], 'subject')}" if figures["subjects"] else ""
    facts = [f"{counted(figures['frames'], 'frame')} ({kinds}){subjects}."]
    if not figures["labelled"]:
        return [*facts, "No reference masks."]
    facts += [
        f"{counted(figures['labelled'], 'reference mask')}, with {figures['face_share']:.1%} of pixels face.",
        f"Split: {split['train']:,} train and {split['test']:,} test; rule: {split['rule']}.",
    ]
    if both := len(shown.totals.by_subject("train").keys() & shown.totals.by_subject("test").keys()):
        facts.append(f"On both sides: {counted(both, 'subject')}, which can flatter a fitted method.")
    return facts


def _best_method_answer(shown: ShownDataset) -> DatasetAnswer:
    """The answer for a scored dataset: the method of lowest E1, and how large and sure its lead is."""
    methods, (best, *others) = shown.figures["methods"], shown.ranked
    if shown.gave_no_mask(best):
        return DatasetAnswer("No method gave a mask for a test frame", {})
    rivals = [name for name in others if not shown.gave_no_mask(name)]
    alone = "the only method that gave masks" if others else "the only method scored"
    row, interval = methods[best], shown.interval("e1", best)
    percent, decimal = f".{shown.digits - 1}%", f".{shown.digits + 1}f"
    within = f" (95% interval {interval[0]:{percent}} to {interval[1]:{percent}})" if interval else ""
    frames, overlap = counted(row["scored"], "test frame"), f" IoU is {format_cell(row['iou'])}."
    points = {"How good": f"{row['e1']:{percent}} of pixels are wrong{within} on {frames}."}
    if row["iou"] is not None:
        points["How good"] += overlap
    colour = shown.styles[best].colour
    if not rivals:
        points |= {} if interval else {"How sure": why_no_intervals(shown)}
        return DatasetAnswer(f"{best} is {alone}", points, colour)
    if tied := [name for name in rivals if methods[name]["e1"] == row["e1"]]:
        return DatasetAnswer(
            f"{_join_names([best, *tied])} tie for the lowest error", points, verdict="a tie"
        )

    (lead, interval), second = shown.difference(rivals[0], best), methods[rivals[0]]["e1"]
    points["By how much"] = (
        f"{lead / second:.1%} fewer errors than the next, {rivals[0]}: E1 {row['e1']:{decimal}} against "
        f"{second:{decimal}}."
    )
    overlaps = {name: each["iou"] or 0 for name, each in methods.items()}
    if overlaps[rival := max(overlaps, key=overlaps.__getitem__)] > overlaps[best]:
        points["By how much"] += f" By IoU, though, {rival} leads with {overlaps[rival]:.3f}."
    headline = f"{best} has the lowest error"
    if interval is None:
        points["How sure"] = f"It may not hold for other people. {why_no_intervals(shown)}"
        return DatasetAnswer(headline, points, colour, "too few subjects to be sure")
    gap_intervals = {name: shown.difference(name, best)[1] for name in rivals}
    close = [name for name, gap in gap_intervals.items() if not gap or gap[0] <= 0]
    points["How sure"] = (
        f"Over {shown.scored_subjects:,} subjects, the gap's 95% interval is {interval[0]:{decimal}} to "
        f"{interval[1]:{decimal}}. "
    ) + (
        f"These data cannot tell it from {_join_names(close)}."
        if close
        else "No gap's interval reaches zero."
    )
    return DatasetAnswer(
        headline, points, colour, "too close to call" if close else "a clear lead", sure=not close
    )


def _advised_method_answer(shown: ShownDataset, method: str) -> DatasetAnswer:
    """The answer for an unscored dataset, which recommends `method` and gives its confidence."""
    frames = {int(step): count for step, count in shown.totals.counts("confidence", method).items()}
    if not frames:
        causes = "Frames must be thermograms with hotter brighter, and a face at least 16 pixels wide."
        return DatasetAnswer(f"{method} found no face in any frame", {"What to check": causes})
    steps = sorted(frames)
    up_to = np.cumsum([frames[step] for step in steps])
    median = (steps[np.searchsorted(up_to, up_to[-1] / 2)] + 0.5) / CONFIDENCE_STEPS
    low = sum(count for step, count in frames.items() if step < LOW_CONFIDENCE * CONFIDENCE_STEPS)
    points = {
        "Why": f"{why_unscored(shown.figures)}, so no method is scored. The five published methods "
        f"take neck, ears and warm things for face, which {method} has learnt not to do.",
        "How sure": f"It found a face in {up_to[-1]:,} of {counted(shown.view.frames, 'frame')}, with a "
        f"median confidence of {median:.2f}. Its confidence is under {LOW_CONFIDENCE} on "
        f"{counted(low, 'frame')}.",
        "What next": "Look at the frames of lowest confidence, below. The export command writes the masks.",
    }
    return DatasetAnswer(f"Use the masks of {method}", points, shown.styles[method].colour)


def _study_cautions(shown: ShownDataset) -> list[str]:
    """The cautions for a study's answer: those of `_cautions`, but for the one about flagged frames.

    A study does not need that caution, since the column `quality` of faces.csv already keeps unusable faces
    out of the results.
    """
    return [caution for caution in _cautions(shown) if not caution.startswith(FLAGGED)]


def _cautions(shown: ShownDataset) -> list[str]:
    """Sentences about synthetic frames, unreadable files, flagged frames, and failed or missing masks."""
    figures = shown.figures
    cautions = []
    if figures["synthetic"]:
        cautions.append("These frames are synthetic: the figures say nothing of real cameras.")
    if unreadable := int(shown.view.skipped["fault"].sum()):
        cautions.append(f"{counted(unreadable, 'file')} could not be read.")
    if flags := [f"{count:,} {flag}" for flag, count in figures["flags"].items() if count]:
        cautions.append(f"{FLAGGED}: {', '.join(flags)}.")
    for gap in ("failed", "missing"):
        counts = [
            f"{row[gap]:,} of {name}"
            + (f" ({shown.gaps[name][gap]:,} on test frames)" if shown.ranked else "")
            for name, row in figures["methods"].items()
            if row[gap]
        ]
        if counts:
            cautions.append(f"{gap.capitalize()} masks, which count as empty: {_join_names(counts)}.")
    return cautions


def _join_names(names: list[str]) -> str:
    """Join names for a sentence, as in "a, b and c".

    Of five names or more, only the first three are spelt out, as in "a, b, c and 2 others".
    """
    *first, last = names if len(names) <= 4 else [*names[:3], f"{len(names) - 3} others"]
    return f"{', '.join(first)} and {last}" if first else last
