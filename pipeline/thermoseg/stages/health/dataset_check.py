"""Make the findings of one run about one dataset: odd or lost frames, new faults, and a study's flaws."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Self, TypeVar

import numpy as np
import pandas as pd

from thermoseg.cluster.pool import Arguments, MapReduce
from thermoseg.progress import counted
from thermoseg.stages.context import Context
from thermoseg.stages.evaluate.totals import TOTALS, Totals
from thermoseg.stages.health import tasks
from thermoseg.stages.health.changes import Selection, find_changes
from thermoseg.stages.health.earlier_run import EarlierDataset
from thermoseg.stages.health.kinds import LOST_FRAMES, LOST_SUBJECTS, NEW_FAULTS
from thermoseg.stages.health_signs import SIGNS
from thermoseg.stages.health_signs.flagged import FLAGGED
from thermoseg.stages.health_signs.profile import (
    PROFILE_KEYS,
    compare_profiles,
    count_suspects_by_shard,
    profile_in_totals,
)
from thermoseg.stages.illustrate.sheets import ThumbnailSheet, draw_sheets
from thermoseg.stages.ingest.frame_files import INVERTED
from thermoseg.stages.view import View
from thermoseg.store.health import MOST_NAMES, PICTURES, Finding, HealthFigures
from thermoseg.store.runs import STAGES, Run
from thermoseg.store.schema import Row
from thermoseg.store.tables import joined

T = TypeVar("T")


class DatasetCheck:
    """The health check of one dataset in one run.

    Call `judge`, and then read `findings`, `figures` and `derived`.
    """

    def __init__(self, context: Context, run: Run, view: View) -> None:
        self.context, self.run, self.view = context, run, view
        self.findings: list[Finding] = []
        self.figures: HealthFigures = {}
        self.derived: dict[str, str] = {}  # the groups of thumbnails and of flagged frames, by purpose
        self.repeats_findings = False  # whether the findings are those of the earlier run, which still stand
        self._failed_masks: Counter[str] = Counter()  # of the frames that arrived, by method
        self._to_show: list[tuple[Finding, Selection]] = []  # each with the shard that has most odd frames

    def judge(self, before: EarlierDataset | None, accept: bool) -> Self:
        """Fill in the findings and figures by comparing the dataset with `before`, and return this check.

        `before` is None in a dataset's first run. If no frame arrived or left, the earlier run's findings are
        repeated, unless `accept` says that the user accepts them.
        """
        standing: list[Finding] = []
        if before is None:
            self._judge_first_run()
        else:
            arrived, gone = find_changes(self.context, before.view, self.view)
            if arrived:
                self._judge_arrivals(arrived, before)
            if gone:
                self._judge_losses(gone, before)
            if not (arrived or gone or accept):
                self._repeat_findings(before)
            # What is wrong with a study stays so when more recordings come.
            if not accept and (self.context.job.only_measures or not (arrived or gone)):
                standing = before.all_findings
        self._judge_faults(before)
        self._judge_study(before, standing)
        for sign in SIGNS.values():
            if sign.figure and not sign.applies_to(self.view):
                self.figures[sign.figure] = None  # so that a gate on the figure fails
        self._add_examples()
        return self

    def _add_finding(self, kind: str, sentence: str, count: int, **details: object) -> Finding:
        fields = {"kind": kind, "sentence": sentence, "count": count}
        finding = Finding.model_validate(
            fields | {"dataset": self.view.name, "since": self.run.number} | details
        )
        self.findings.append(finding)
        return finding

    def _judge_first_run(self) -> None:
        """Judge all frames by each sign's `fixed_range` of usual values, since there is no archive.

        The totals already hold each shard's profile, so only shards with odd frames are read.
        """
        profile = profile_in_totals(self.view.reduced(TOTALS.name))
        figures, oddities = compare_profiles(profile, profile[:0], is_first_run=True)
        self.figures |= figures
        suspects = {sign.name: count_suspects_by_shard(profile, sign) for sign, _ in oddities}
        selections = {
            shard.digest: Selection(self.view.of_shards([shard]), np.arange(shard.frames))
            for shard in self.view.filled
            if any(shard.digest in counts for counts in suspects.values())
        }
        for sign, (sentence, count, usual) in oddities:
            finding = self._add_finding(sign.name, sentence, count, usual=usual)
            self._to_show.append((finding, selections[suspects[sign.name].idxmax()]))
        self._store_flagged_frames(list(selections.values()))

    def _judge_arrivals(self, arrived: list[Selection], before: EarlierDataset) -> None:
        """Compare the new frames' profile with the archive's, and add a finding for each oddity.

        This also sets the signs' figures, counts the new frames' failed masks, and stores which frames are
        odd.
        """
        profiles, failed = zip(
            *self._map("checking what arrived", tasks.profile_frames, arrived), strict=True
        )
        self._failed_masks = sum(failed, Counter())
        new = joined(profiles).groupby(PROFILE_KEYS, as_index=False).sum()
        has_totals = TOTALS.name in before.view.record.reductions
        old = profile_in_totals(before.view.reduced(TOTALS.name)) if has_totals else new[:0]
        figures, oddities = compare_profiles(new, old, is_first_run=False)
        self.figures |= figures
        by_shard = pd.concat(profiles, keys=range(len(profiles))).droplevel(1)
        for sign, (sentence, count, usual) in oddities:
            odd_by_shard = by_shard.loc[tasks.are_odd(by_shard, usual), "count"].groupby(level=0).sum()
            finding = self._add_finding(sign.name, sentence, count, usual=usual)
            self._to_show.append((finding, arrived[odd_by_shard.idxmax()]))
        self._store_flagged_frames(arrived)

    def _store_flagged_frames(self, judged: list[Selection]) -> None:
        """Store which of the `judged` frames are odd by each finding, for per_frame.csv's column `health`."""
        if usual := [(finding.kind, finding.usual) for finding in self.findings]:
            # A worker joins the tables, since a whole archive may be odd.
            calls, stores = [(*frames, usual) for frames in judged], [(self.context.store,)]
            plan = MapReduce(tasks.flag_frames, calls, tasks.store_flagged_frames, stores, combine=joined)
            label = f"{self.view.name}: listing odd frames"
            effort = self.context.effort_to_read_tables(self.view.frames)
            (self.derived[FLAGGED],) = self.context.pool.reduce(label, [plan], effort)

    def _judge_losses(self, gone: list[Selection], before: EarlierDataset) -> None:
        """Report the subjects and frames that are gone.

        Frames that the earlier run found to be odd do not count, since the user may have deleted them on
        purpose.
        """
        usual = [usual_range for finding in before.findings for usual_range in finding.usual]
        calls = [(*frames, usual) for frames in gone]
        losses = joined(self._map("checking what left", tasks.count_losses, calls))
        present = ["", *Totals(self.view.reduced(TOTALS.name)).by_subject("frames")]
        of_lost_subjects = losses[~losses["subject"].isin(present)]
        of_others = losses[losses["subject"].isin(present)]
        subjects = sorted(set(of_lost_subjects["subject"]))
        self.figures |= {"lost_frames": int(losses["frames"].sum()), "lost_subjects": len(subjects)}
        if subjects:
            count = int(of_lost_subjects["frames"].sum())
            sentence = f"{counted(len(subjects), 'subject')} went missing, with {counted(count, 'frame')}."
            self._add_finding(LOST_SUBJECTS, sentence, count, subjects=subjects[:MOST_NAMES])
        if count := int(of_others["frames"].sum()):
            sentence = f"{counted(count, 'frame')} went missing, of {before.view.frames:,}."
            paths = of_others["path"].tolist()[: tasks.EXAMPLES]
            self._add_finding(LOST_FRAMES, sentence, count, examples=paths)

    def _repeat_findings(self, before: EarlierDataset) -> None:
        """Repeat the earlier run's findings, so that running again on the same frames cannot clear them.

        A finding of new faults is dropped, since those faults are no longer new and the exit status tells of
        them. It is kept only if the same files are skipped and this run goes to a later stage than the
        earlier run did.
        """
        goes_further = STAGES.index(self.run.stage) > STAGES.index(before.run.stage)
        faults_stand = self.view.record.skipped == before.view.record.skipped and goes_further
        standing = [finding for finding in before.findings if finding.kind != NEW_FAULTS or faults_stand]
        if not standing or before.run.health is None:
            return
        self.repeats_findings = True
        self.findings = [finding.model_copy(update={"dataset": self.view.name}) for finding in standing]
        self.figures = before.run.health.datasets[before.view.name] | {"arrived": 0}
        earlier_groups = before.view.record.derived.items()
        self.derived = {purpose: group for purpose, group in earlier_groups if purpose.startswith(PICTURES)}

    def _judge_faults(self, before: EarlierDataset | None) -> None:
        """Report the unreadable files and the failed masks that the earlier run did not have."""
        files, masks = _list_faults(self.view)
        known_files, known_masks = _list_faults(before.view) if before else ({}, Counter())
        new_files = sorted(files.keys() - known_files.keys())
        inverted = sum(files[path].endswith(tuple(INVERTED.values())) for path in new_files)
        counts = {
            ("file", "could not be read"): len(new_files) - inverted,
            ("file", "came inverted, hot for cold"): inverted,
            ("mask", "failed"): ((masks - known_masks) | self._failed_masks).total(),
        }
        if clauses := [f"{counted(count, noun)} {what}" for (noun, what), count in counts.items() if count]:
            self.findings = [finding for finding in self.findings if finding.kind != NEW_FAULTS]
            sentence, paths = f"{'; '.join(clauses)}.", new_files[: tasks.EXAMPLES]
            self._add_finding(NEW_FAULTS, sentence, sum(counts.values()), examples=paths)
        new = sum(finding.count for finding in self.findings if finding.kind == NEW_FAULTS)
        self.figures |= {"new_faults": new, "known_faults": max(0, len(files) + masks.total() - new)}

    def _judge_study(self, before: EarlierDataset | None, standing: list[Finding]) -> None:
        """Add a finding for each flaw in the study that is new, has grown, or still stands.

        `standing` has the earlier run's findings that are to be repeated. The study's checks see all
        recordings in every run, so they also find again the flaws that the user has accepted. Those flaws are
        not reported.
        """
        counts_before = _count_study_findings(before.view) if before else {}
        since = {finding.kind: finding.since for finding in standing}
        for kind, count in _count_study_findings(self.view).items():
            if count > counts_before.get(kind, -1):
                since[kind] = self.run.number
        for found in _study_findings(self.view):
            if found["kind"] in since:
                self._add_finding(**found, since=since[found["kind"]])

    def _add_examples(self) -> None:
        """Give each finding about odd frames the names and the thumbnails of a few of those frames."""
        calls = [(*frames, finding.usual) for finding, frames in self._to_show]
        chosen, sheets = self._map("choosing examples", tasks.choose_examples, calls), {}
        for (finding, frames), examples in zip(self._to_show, chosen, strict=True):
            finding.examples = examples["caption"].tolist()
            if self.context.job.report.pictures and len(examples):
                shard = [shard.digest for shard in self.view.filled].index(frames.view.filled[0].digest)
                sheets[PICTURES + finding.kind] = ThumbnailSheet(examples.assign(shard=shard), [], "outlines")
        self.derived |= draw_sheets(self.context, self.view, sheets, "drawing examples", prefix="examples")

    def _map(self, doing: str, task: Callable[..., T], calls: Sequence[Arguments]) -> list[T]:
        effort = self.context.effort_to_read_tables(self.view.frames)
        return self.context.pool.map(f"{self.view.name}: {doing}", task, calls, effort)


def _study_findings(view: View) -> list[Row]:
    return list(view.record.figures.get("temperatures", {}).get("findings", ()))


def _count_study_findings(view: View) -> dict[str, int]:
    """Return how many frames or events the study's findings of each kind concern."""
    counts = Counter[str]()
    for found in _study_findings(view):
        counts[found["kind"]] += found["count"]
    return counts


def _list_faults(view: View) -> tuple[dict[str, str], Counter[str]]:
    """Return the reason for each unreadable file by its path, and the number of failed masks by method."""
    files = view.skipped[view.skipped["fault"]]
    failed = {name: row["failed"] for name, row in view.record.figures["methods"].items()}
    return dict(zip(files["path"].tolist(), files["reason"].tolist(), strict=True)), Counter(failed)
