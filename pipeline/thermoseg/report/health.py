"""A run's health in words and pictures, for the terminal and for the top of the page."""

from typing import Any, NamedTuple

from markupsafe import Markup

from thermoseg.progress import counted
from thermoseg.report.charts import Tile, contact_sheet
from thermoseg.results.runs import Results
from thermoseg.stages.health.kinds import TITLES
from thermoseg.stages.measure.findings import STUDY_CHECKS
from thermoseg.store.attempts import Attempt
from thermoseg.store.health import PICTURES, Finding
from thermoseg.store.runs import Run

MOST_FINDINGS = 20  # that are shown; summary.json has all


class FindingCard(NamedTuple):
    """One health finding as the top of the page shows it."""

    label: str  # the kind of finding, and the dataset if the run has several
    sentence: str
    pictures: Markup | None  # an SVG of example frames
    paths: list[str]  # of example frames, listed only if there are no pictures


def health_verdict(findings: list[Finding]) -> str:
    """The findings in a few words, such as "ok" or "attention: frozen frames, lost subjects"."""
    titles = dict.fromkeys(TITLES[finding.kind] for finding in findings)
    return f"attention: {', '.join(titles)}" if titles else "ok"


def health_remarks(run: Run) -> list[str]:
    """Short phrases that follow the health verdict, such as "120 new frames" and "2 known faults"."""
    if (health := run.health) is None:
        return []
    arrived, known = (
        int(sum(figures[name] or 0 for figures in health.datasets.values()))
        for name in ("arrived", "known_faults")
    )
    remarks = [counted(arrived, "new frame") if arrived else "no new frames"]
    if arrived and health.findings:  # or it would read as the count of a finding's frames
        remarks[0] += " checked"
    if known:
        remarks.append(counted(known, "known fault"))
    if (since := min((each.since for each in health.findings), default=run.number)) < run.number:
        is_of_study = all(finding.kind in STUDY_CHECKS for finding in health.findings)
        end = "you mend the cause or" if is_of_study else "frames come or go or you"
        remarks.append(f"since run {since}, until {end} add --accept to the run's command")
    return remarks + [f"run {number} needed attention" for number in health.earlier]


def gates_verdict(run: Run) -> str:
    """A run's gates in a few words, such as "Gates: 1 of 3 failed"."""
    failed = sum(not gate["passed"] for gate in run.gates)
    return f"Gates: {failed} of {len(run.gates)} failed" if failed else "Gates: all passed"


def gate_in_words(gate: dict[str, Any]) -> str:
    """What a checked gate required, such as "cho e1 at most 0.1"."""
    if gate["measure"] == "health":
        return "health"
    return " ".join(filter(None, [gate["method"], gate["measure"], gate["rule"]]))


def attempt_outcome(attempt: Attempt) -> str:
    """How an attempt at a run ended, with the reason if one was recorded."""
    return f"{attempt.outcome}: {attempt.reason}" if attempt.reason else attempt.outcome


def finding_cards(results: Results, anonymous: bool) -> list[FindingCard]:
    """A card for each of a run's first `MOST_FINDINGS` findings.

    If `anonymous`, no card shows a frame or a path.
    """
    findings = results.run.health.findings if results.run.health else []
    return [_card(results, finding, anonymous) for finding in findings[:MOST_FINDINGS]]


def _card(results: Results, finding: Finding, anonymous: bool) -> FindingCard:
    record, names = results.run.datasets.get(finding.dataset), [] if anonymous else finding.examples
    label = TITLES[finding.kind] + (f" · {finding.dataset}" if len(results.run.datasets) > 1 else "")
    if not (names and record and (group := record.derived.get(PICTURES + finding.kind))):
        return FindingCard(label, finding.told(anonymous), None, names)
    urls, aspect = results.store.read(group, "tiles")[:, 0], results.store.attributes(group)["aspect"]
    tiles = [Tile(url, [name]) for url, name in zip(urls, names, strict=True)]
    return FindingCard(
        label, finding.told(), contact_sheet([tiles], aspect, width=170 if aspect < 1 else 120), []
    )
