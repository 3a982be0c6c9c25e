"""A study's result in words: for the top of the page, for the terminal, and for a paper's methods."""

from typing import Any

import thermoseg
from thermoseg.job.options import Dataset, Job
from thermoseg.measures.study.quality import OK, REASONS, SHORTEST_FOR_REGION
from thermoseg.progress import counted
from thermoseg.report.result_tables import Figures
from thermoseg.report.tables import Table
from thermoseg.stages.view import View
from thermoseg.store.schema import Row

UNIT_SIGNS = {"C": "°C"}
MOST_CONDITIONS = 6  # that the answer spells out
NAMED_REGIONS = 3  # for each of those


def study_figures(figures: Figures) -> dict[str, Any]:
    return dict(figures.get("temperatures", {}))


def is_study(job: Job, view: View) -> bool:
    """Whether the report should lead with a dataset's temperatures, and not with its masks' errors.

    That is so if temperatures were measured, and the job sets `report.study` or names a baseline condition.
    """
    return "temperatures" in view.record.figures and (job.report.study or view.settings.baseline is not None)


def unit_sign(unit: str) -> str:
    return UNIT_SIGNS.get(unit, unit)


def is_clear(effect: Row) -> bool:
    """Whether the 95% interval of a change in temperature leaves out zero. False if there is no interval.

    An `effect` is one region's mean change from the baseline to one condition, over all participants.
    """
    return effect["low"] is not None and (effect["low"] > 0 or effect["high"] < 0)


def strongest_first(effects: list[Row]) -> list[Row]:
    return sorted(effects, key=lambda effect: (not is_clear(effect), -abs(effect["change"])))


def change_in_words(effect: Row) -> str:
    basis = "one participant" if effect["low"] is None else f"{effect['low']:+.2f} to {effect['high']:+.2f}"
    return f"{effect['region']} {effect['change']:+.2f} {unit_sign(effect['unit'])} ({basis})"


def headline_of(figures: Figures, settings: Dataset) -> str:
    study = study_figures(figures)
    if not study.get("faces"):
        return f"No face was found in {counted(figures['frames'], 'frame')}"
    if not (effects := strongest_first(study.get("effects", []))):
        usable = study["quality"].get(OK, 0)
        return f"{usable:,} of {counted(study['faces'], 'face')} could be measured, and no change is given"
    top = effects[0]
    who = counted(top["participants"], "participant")
    if top["low"] is not None and not is_clear(top):
        return f"No region changed clearly from {settings.baseline}, in {who}"
    return (
        f"From {settings.baseline} to {top['condition']}, {top['region']} changed by "
        f"{top['change']:+.2f} {unit_sign(top['unit'])} in {who}"
    )


def points_of(figures: Figures, settings: Dataset) -> dict[str, str]:
    """The short paragraphs that sum up a study at the top of the page, by headings such as "How sure"."""
    study, points = study_figures(figures), {}
    if not study.get("faces"):
        return {"What to check": "Frames must be thermograms with hotter brighter, and show a face."}
    effects = study.get("effects", [])
    for condition in list(dict.fromkeys(effect["condition"] for effect in effects))[:MOST_CONDITIONS]:
        own = strongest_first([effect for effect in effects if effect["condition"] == condition])
        points[f"Largest changes in {condition}"] = "; ".join(map(change_in_words, own[:NAMED_REGIONS])) + "."
    if not effects:
        points["What next"] = _why_no_changes(study, settings)
    elif any(effect["low"] is not None for effect in effects):
        points["How sure"] = (
            "Brackets hold 95% intervals over participants. Each stands alone: "
            "of twenty regions that did not change, one will seem to."
        )
    else:
        points["How sure"] = "An interval needs two participants or more."
    if any(scale["unit"] == "counts" for scale in study.get("scales", [])):
        points["Not in degrees"] = "Counts are the files' own numbers. Set `unit` to say what they mean."
    return points | {"What was used": _faces_used(study)}


def effects_table(name: str, figures: Figures, settings: Dataset) -> list[Table]:
    if not (effects := study_figures(figures).get("effects")):
        return []
    header = ["condition", "region", "change", "95% from", "95% to", "unit", "participants"]
    keys = ["condition", "region", "change", "low", "high", "unit", "participants"]
    rows = [[effect[key] for key in keys] for effect in effects]
    return [Table("changes", f"{name}: mean change from {settings.baseline}", header, rows)]


def quality_table(name: str, figures: Figures) -> list[Table]:
    if not (counts := study_figures(figures).get("quality")):
        return []
    meanings = {OK: "in the summaries"} | REASONS
    rows = [[word, counts[word], meaning] for word, meaning in meanings.items() if word in counts]
    return [Table("quality", f"{name}: faces by quality", ["quality", "faces", "which are"], rows)]


def methods_paragraph(figures: Figures, settings: Dataset, blackbody_hidden: int, undecided: int) -> str:
    """Write a paragraph for a paper's methods section, which says how the study was analysed.

    `blackbody_hidden` counts the frames that hid the blackbody. `undecided` counts the recordings that were
    left out because no one person in them is clearly the participant.
    """
    study = study_figures(figures)
    recordings = f" of {counted(study['recordings'], 'recording')}" if "recordings" in study else ""
    sentences = [
        f"We analysed {counted(figures['frames'], 'thermal frame')}{recordings} with thermoseg "
        f"{thermoseg.__version__}. A network trained on synthetic thermograms found each face and placed "
        "the regions on it, and each region's mean was taken in each frame."
    ]
    if recordings:
        sentences.append("Faces were linked into tracks by their position, size and temperature.")
    if settings.blackbody:
        bridged = f", by interpolation in {counted(blackbody_hidden, 'frame')} that hid it" * bool(
            blackbody_hidden
        )
        sentences.append(
            f"Values were corrected against a blackbody at {settings.blackbody.celsius:g} °C{bridged}."
        )
    else:
        sentences.append("No blackbody was used, and values were not corrected for the camera's drift.")
    sentences += [
        _faces_used(study),
        "Eye corners, nostrils and upper lip were used only in faces at least "
        f"{SHORTEST_FOR_REGION['canthus']} pixels long.",
    ]
    if study.get("effects"):
        sentences.append(
            f"For each participant, the mean during '{settings.baseline}' was subtracted from that "
            "during each other condition. We give the mean of these changes over participants, with 95% "
            "intervals from Student's t that are not adjusted for multiple comparisons."
        )
        if undecided:
            sentences.append(f"We left out {counted(undecided, 'recording')} with no one clear participant.")
    return " ".join(sentences)


def _faces_used(study: dict[str, Any]) -> str:
    counts = study["quality"]
    reasons = [f"{meaning} ({counts[word]:,})" for word, meaning in REASONS.items() if word in counts]
    used = f"Of {counted(study['faces'], 'face')}, {counts.get(OK, 0):,} entered the summaries"
    return f"{used}. The others were {', '.join(reasons)}." if reasons else f"{used}."


def _why_no_changes(study: dict[str, Any], settings: Dataset) -> str:
    if not (conditions := study.get("conditions")):
        if settings.events:
            return "The `events` give no frame a condition. Check their recordings' names and their times."
        return "To compare conditions, give the dataset `events` and a `baseline`."
    if settings.baseline not in conditions:
        return f"Name one of the conditions as the dataset's `baseline`: {', '.join(conditions[:10])}."
    return "No clear participant has both the baseline and another condition. conditions.csv has each track."
