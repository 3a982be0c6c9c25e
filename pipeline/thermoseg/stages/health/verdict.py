"""Judge each dataset against the last run that finished, and choose the frames that show each finding."""

from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from thermoseg.job.options import Dataset
from thermoseg.progress import counted
from thermoseg.stages.context import Context, derived
from thermoseg.stages.health.changes import Selection, changes
from thermoseg.stages.health.rules import Comparison
from thermoseg.stages.health.signs import KEYS, SUSPECT, WHERE, profile_in, profile_of, signs_of
from thermoseg.stages.history import RUNS
from thermoseg.stages.thumbnails import VERSION, draw_sheet
from thermoseg.stages.totals import TOTALS, Totals
from thermoseg.stages.view import Positions, View
from thermoseg.store.attempts import unfinished_names
from thermoseg.store.groups import DamageError
from thermoseg.store.health import FIGURES, MOST_NAMES, PICTURES, Figures, Finding, Health, Range
from thermoseg.store.runs import STAGES, Run, find_run, run_numbers
from thermoseg.store.tables import joined

EXAMPLES = 6
FAULTS = "new_faults"


class Before(NamedTuple):
    """A dataset as the last finished run left it."""

    run: Run
    view: View

    @property
    def findings(self) -> list[Finding]:
        return self.run.health.about(self.view.name) if self.run.health else []


def judge(context: Context, run: Run, views: dict[str, View], accept: bool = False) -> Health:
    """Thumbnails are entered in the views' records. With `accept`, earlier findings stand no longer."""
    health, earlier = Health(), _before(context, run, views)
    for name, view in views.items():
        before = earlier.get(name)
        try:
            night = _Night(context, run, view, before, accept)
        except DamageError:  # of the earlier run, which must not stop this one
            night = _Night(context, run, view, before := None, accept)
        health.findings += night.findings
        health.datasets[name] = {figure: night.figures.get(figure, 0) for figure in FIGURES}
        view.record.derived = view.record.derived | night.pictures
        if before:
            health.compared_with[name] = before.run.number
            if before.findings and not night.stands and before.run.number not in health.earlier:
                health.earlier.append(before.run.number)
    return health


def _before(context: Context, run: Run, views: dict[str, View]) -> dict[str, Before]:
    """Several jobs may share a store, so a run into the same OUT goes before a later one into another."""
    store, own, others = context.store, dict[str, Before](), dict[str, Before]()
    cut_short = unfinished_names(store)
    for number in reversed(run_numbers(store)):
        if len(own) == len(views) or (number < run.number - RUNS and (own or others)):
            break
        with suppress(DamageError):
            old = find_run(store, number)
            if old is None or old.stage == "ingest" or old.attempt in cut_short:
                continue
            by_path = {old.job["datasets"][name]["path"]: name for name in old.datasets}
            for name in views:
                known = name if name in old.datasets else by_path.get(run.job["datasets"][name]["path"])
                if known is not None:
                    settings = Dataset.parse(old.job["datasets"][known], f"the job of run {number}")
                    found = own if old.job["out"] == run.job["out"] else others
                    found.setdefault(name, Before(old, View(store, known, settings, old.datasets[known])))
    return others | own


class _Night:
    """What one run finds in one dataset."""

    def __init__(self, context: Context, run: Run, view: View, before: Before | None, accept: bool) -> None:
        self.context, self.run, self.view = context, run, view
        self.findings: list[Finding] = []
        self.figures: Figures = {}
        self.pictures: dict[str, str] = {}
        self.stands = False  # whether the findings of the run before do
        self._failed: Counter[str] = Counter()  # masks of the frames that arrived, by method
        if before is None:
            self._judge_all()
        else:
            arrived, gone = changes(context, before.view, view)
            if arrived:
                self._judge_arrivals(arrived, before)
            if gone:
                self._judge_losses(gone, before)
            if not (arrived or gone or accept):
                self._repeat(before)
        self._judge_faults(before)
        self._withhold_what_is_not_measured()

    def _add(self, kind: str, sentence: str, count: int, **details: object) -> Finding:
        where = {"dataset": self.view.name, "since": self.run.number}
        finding = Finding.model_validate(
            {"kind": kind, "sentence": sentence, "count": count} | where | details
        )
        self.findings.append(finding)
        return finding

    def _judge_all(self) -> None:
        """The totals have the profile of a first run, and say in which shards to look for examples."""
        profile = profile_in(self.view.reduced(TOTALS.name))
        comparison = Comparison(profile, profile[:0], is_first=True)
        self.figures |= comparison.figures
        for kind, sentence, count, usual in comparison.oddities:
            suspects = profile[(profile["sign"] == WHERE) & (profile["value"] == SUSPECT.index(kind))]
            digest = suspects.at[suspects["count"].idxmax(), "source"]
            shard = next(each for each in self.view.filled if each.digest == digest)
            finding = self._add(kind, sentence, count, usual=usual)
            self._illustrate(finding, Selection(self.view.of([shard]), np.arange(shard.frames)))

    def _judge_arrivals(self, arrived: list[Selection], before: Before) -> None:
        label, frames = f"{self.view.name}: checking what arrived", sum(each.view.frames for each in arrived)
        profiles, failed = zip(*self.context.survey(label, _inspect, arrived, frames), strict=True)
        self._failed = sum(failed, Counter())
        profile = joined(profiles).groupby(KEYS, as_index=False).sum()
        known = TOTALS.name in before.view.record.reductions
        old = profile_in(before.view.reduced(TOTALS.name)) if known else profile[:0]
        comparison = Comparison(profile, old, is_first=False)
        self.figures |= comparison.figures
        by_shard = pd.concat(profiles, keys=range(len(profiles))).droplevel(1)
        for kind, sentence, count, usual in comparison.oddities:
            most = by_shard.loc[_odd(by_shard, usual), "count"].groupby(level=0).sum().idxmax()
            self._illustrate(self._add(kind, sentence, count, usual=usual), arrived[most])

    def _judge_losses(self, gone: list[Selection], before: Before) -> None:
        # To delete the frames that a finding was about is its remedy.
        usual = [each for finding in before.findings for each in finding.usual]
        calls, frames = (
            [(each.view, each.rows, usual) for each in gone],
            sum(each.view.frames for each in gone),
        )
        losses = joined(self.context.survey(f"{self.view.name}: checking what left", _losses, calls, frames))
        present = ["", *Totals(self.view.reduced(TOTALS.name)).by_subject("frames")]
        whole = ~losses["subject"].isin(present)
        subjects = sorted(set(losses.loc[whole, "subject"]))
        self.figures |= {"lost_frames": int(losses["frames"].sum()), "lost_subjects": len(subjects)}
        if subjects:
            count = int(losses.loc[whole, "frames"].sum())
            sentence = f"{counted(len(subjects), 'subject')} went missing, with {counted(count, 'frame')}."
            self._add("lost_subjects", sentence, count, subjects=subjects[:MOST_NAMES])
        if count := int(losses.loc[~whole, "frames"].sum()):
            sentence = f"{counted(count, 'frame')} went missing, of {before.view.frames:,}."
            self._add("lost_frames", sentence, count, examples=losses.loc[~whole, "path"].tolist()[:EXAMPLES])

    def _repeat(self, before: Before) -> None:
        """Nothing has happened since, so a second try must not pass where the first did not.

        Faults become known once a run has got as far with them: the exit status goes on telling of them.
        """
        is_further = STAGES.index(self.run.stage) > STAGES.index(before.run.stage)
        has_faults = self.view.record.skipped == before.view.record.skipped and is_further
        standing = [each for each in before.findings if each.kind != FAULTS or has_faults]
        if not standing or before.run.health is None:
            return
        self.stands = True
        self.findings = [each.model_copy(update={"dataset": self.view.name}) for each in standing]
        self.figures = before.run.health.datasets[before.view.name] | {"arrived": 0}
        self.pictures = {
            purpose: group
            for purpose, group in before.view.record.derived.items()
            if purpose.startswith(PICTURES)
        }

    def _judge_faults(self, before: Before | None) -> None:
        files, masks = _faults(self.view)
        known_files, known_masks = _faults(before.view) if before else (set(), Counter())
        new_files, new_masks = sorted(files - known_files), ((masks - known_masks) | self._failed).total()
        if new_files or new_masks:
            self.findings = [each for each in self.findings if each.kind != FAULTS]
            parts = [f"{counted(len(new_files), 'file')} could not be read"] if new_files else []
            parts += [f"{counted(new_masks, 'mask')} failed"] if new_masks else []
            sentence = " and ".join(parts) + (", for the first time." if before else ".")
            self._add(FAULTS, sentence, len(new_files) + new_masks, examples=new_files[:EXAMPLES])
        new = sum(each.count for each in self.findings if each.kind == FAULTS)
        self.figures |= {"new_faults": new, "known_faults": max(0, len(files) + masks.total() - new)}

    def _withhold_what_is_not_measured(self) -> None:
        """So that a gate on such a figure fails, and does not pass for ever."""
        if not self.view.face_finder:
            self.figures["confidence_fall"] = None
        if not any(method.base for method in self.view.record.methods.values()):
            self.figures["face_size_shift"] = None

    def _illustrate(self, finding: Finding, frames: Selection) -> None:
        context, view = self.context, frames.view
        label, call = f"{view.name}: choosing examples", (*frames, finding.usual)
        ((rows, finding.examples, pictures),) = context.survey(label, _examples, [call], view.frames)
        if context.job.report.pictures and rows:
            self.pictures[PICTURES + finding.kind] = group = derived(
                "examples", pictures, view.settings.window, VERSION
            )
            places = [(0, row) for row in rows]
            context.derive(
                f"{view.name}: drawing examples", draw_sheet, {group: (view, places, [], "outlines")}
            )


def _faults(view: View) -> tuple[set[str], Counter[str]]:
    """The files that could not be read, and the number of each method's failed masks."""
    failed = {name: row["failed"] for name, row in view.record.figures["methods"].items()}
    return set(view.skipped.loc[view.skipped["fault"], "path"]), Counter(failed)


def _odd(signs: pd.DataFrame, usual: list[Range]) -> np.typing.NDArray[np.bool_]:
    odd = np.zeros(len(signs), bool)
    for each in usual:
        is_alike = (signs["sign"] == each.sign) & (signs["source"] == each.source)
        odd |= is_alike.to_numpy() & each.excludes(signs["value"].to_numpy())
    return odd


def _odd_rows(view: View, rows: Positions, copies: Positions, usual: list[Range]) -> Positions:
    signs = signs_of(view, rows, copies)
    return np.unique(signs.loc[_odd(signs, usual), "row"])


def _inspect(view: View, rows: Positions, copies: Positions) -> tuple[pd.DataFrame, Counter[str]]:
    view = view.fresh()
    failing = [name for name, scores in view.filled[0].scores.items() if scores.failed]
    failed = {name: int((view.scores(name)["error"].iloc[rows] != "").sum()) for name in failing}
    return profile_of(signs_of(view, rows, copies)), Counter(failed)


def _losses(view: View, rows: Positions, usual: list[Range]) -> pd.DataFrame:
    """For each subject, the number of frames and the first path."""
    view = view.fresh()
    if usual:
        rows = np.setdiff1d(rows, _odd_rows(view, rows, rows[:0], usual))
    lost = view.catalogue.iloc[rows].groupby("subject", as_index=False)
    return lost.agg(frames=("path", "size"), path=("path", "first"))


def _examples(
    view: View, rows: Positions, copies: Positions, usual: list[Range]
) -> tuple[list[int], list[str], list[str]]:
    """The rows, names and keys of a few odd frames, spread over all of them."""
    view = view.fresh()
    odd = _odd_rows(view, rows, copies, usual)
    frames = view.catalogue.iloc[odd[np.linspace(0, len(odd) - 1, min(len(odd), EXAMPLES)).astype(int)]]
    places = frames[["path", "number", "count"]].itertuples(index=False, name=None)
    names = [f"{path} #{number}" if count > 1 else path for path, number, count in places]
    return frames.index.tolist(), names, frames["frame_key"].tolist()
