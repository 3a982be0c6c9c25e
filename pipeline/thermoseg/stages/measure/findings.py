"""The checks of a study, which find anything that makes its values wrong or leaves somebody out.

`STUDY_CHECKS` is to a study's recordings what `SIGNS` is to single frames. To add a check, write its function
and add an entry there. The verdict and the report follow.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import pandas as pd

from thermoseg.job.options import Dataset
from thermoseg.measures.study.camera import WHERE_A_DISC_LIES
from thermoseg.measures.study.changes import LENGTH
from thermoseg.measures.study.participants import NOBODY
from thermoseg.measures.study.quality import COLDEST, HOTTEST
from thermoseg.progress import counted
from thermoseg.sources.events import THE_TABLE
from thermoseg.sources.units import NAMED_UNITS
from thermoseg.store.schema import Row

Tables = dict[str, pd.DataFrame]  # by name; one that would have no rows is absent
MOST_EXAMPLES, MOST_ROWS_NAMED = 5, 8
IMPOSSIBLE_SHARE = 0.2  # of the faces; fewer may be things that were taken for faces
HIDDEN_SHARE = 0.25  # of a recording's frames, in which the blackbody may be hidden
MOVED = 1.3  # the ratio of a face's length in a condition to that at the baseline, either way


class Study(NamedTuple):
    """The results of measuring one dataset, which each check in `STUDY_CHECKS` is given."""

    tables: Tables
    settings: Dataset
    conditions: list[str]  # in the order of display


class StudyFinding(NamedTuple):
    sentence: str  # which names no subject and no file
    size: int  # in frames, or in rows of events
    examples: list[str]  # paths


class StudyCheck(NamedTuple):
    """One way in which a study can go wrong."""

    title: str  # names the findings in the verdict, as in "attention: camera jumps"
    find: Callable[[Study], Iterator[StudyFinding]]
    needs: str = ""  # the table without which there is nothing to check


def find_what_needs_attention(study: Study) -> list[Row]:
    """Run each of `STUDY_CHECKS`, and return the findings as rows for the study's figures."""
    return [
        {"kind": kind, "sentence": found.sentence, "count": found.size, "examples": found.examples}
        for kind, check in STUDY_CHECKS.items()
        if not check.needs or check.needs in study.tables
        for found in check.find(study)
    ]


def _about_recordings(sentence: str, names: Iterable[str], tables: Tables) -> Iterator[StudyFinding]:
    """Yield one finding about the recordings `names`, or none if there are no such recordings.

    `sentence` has a `{}`, which is filled with a text such as "2 of 5 recordings".
    """
    recordings = tables["recordings"]
    if len(chosen := recordings[recordings["recording"].isin(list(names))]):
        how_many = f"{len(chosen):,} of {counted(len(recordings), 'recording')}"
        examples = chosen["recording"].tolist()[:MOST_EXAMPLES]
        yield StudyFinding(sentence.format(how_many), int(chosen["frames"].sum()), examples)


def _wrong_unit(study: Study) -> Iterator[StudyFinding]:
    quality = study.tables["quality"].groupby("quality")[["faces", "warmth"]].sum()
    impossible, faces = quality[quality.index.isin(["cold", "hot"])], int(quality["faces"].sum())
    if (count := int(impossible["faces"].sum())) < IMPOSSIBLE_SHARE * faces:
        return
    commonest = impossible.loc[impossible["faces"].idxmax()]
    celsius, advice = commonest["warmth"] / commonest["faces"], "Check the dataset's `unit`."
    setting = study.settings.unit
    if given := NAMED_UNITS[setting] if isinstance(setting, str) else setting:
        for name, unit in NAMED_UNITS.items():
            if (
                COLDEST
                <= (other := (celsius - given.offset) / given.gain * unit.gain + unit.offset)
                <= HOTTEST
            ):
                advice = f'With unit = "{name}" they would read {other:.1f} C.'
    sentence = (
        f"{count:,} of {counted(faces, 'face')} read about {celsius:.1f} C, as no living face does. {advice}"
    )
    yield StudyFinding(sentence, count, [])


def _events(study: Study) -> Iterator[StudyFinding]:
    """Yield a finding for each of the first few files of events that have problems."""
    problems = (
        study.tables["problems"].drop_duplicates(["file", "row", "text"]).sort_values(["file", "row", "text"])
    )
    files = list(problems.groupby("file"))
    for number, (file, own) in enumerate(files[:MOST_EXAMPLES], start=1):
        told = [
            f"row {row} {text}" if row else f"the file {text}"
            for row, text in zip(own["row"], own["text"], strict=True)
        ]
        if len(told) > MOST_ROWS_NAMED:
            told[MOST_ROWS_NAMED:] = [f"and {len(told) - MOST_ROWS_NAMED:,} more"]
        sentence = f"In {'the events' if file == THE_TABLE else 'a file of events'}, {'; '.join(told)}."
        if number == MOST_EXAMPLES < len(files):
            sentence += f" So it is with {counted(len(files) - number, 'more file')}."
        yield StudyFinding(sentence, len(own), [file] if file else [])


def _baseline(study: Study) -> Iterator[StudyFinding]:
    if study.settings.baseline is None:
        return
    if study.settings.baseline not in study.conditions:
        found = (
            f"The conditions are {', '.join(study.conditions[:10])}."
            if study.conditions
            else "No frame has a condition."
        )
        yield StudyFinding(f"The baseline '{study.settings.baseline}' is no condition. {found}", 0, [])
    elif "changes" in study.tables:
        changes = study.tables["changes"]
        rows = changes[changes["is_participant"] & (changes["region"] == LENGTH)]
        if len(lacking := rows[rows["baseline"].isna()]):
            sentence = (
                f"No usable frame of the baseline was found for {lacking['participant'].nunique():,} of "
                f"{counted(rows['participant'].nunique(), 'participant')}, who are left out of the changes."
            )
            examples = list(filter(None, lacking["recording"].unique()))[:MOST_EXAMPLES]
            yield StudyFinding(sentence, int(lacking["frames"].sum()), examples)


def _several_people(study: Study) -> Iterator[StudyFinding]:
    recordings = study.tables["recordings"]
    sentence = (
        "No one track dominates in {}, so each track is reported apart, and none counts as the participant. "
        "If they are one person, set `one_person`."
    )
    undecided = recordings[(recordings["participant"] == NOBODY) & (recordings["usable"] > 0)]
    yield from _about_recordings(sentence, undecided["recording"], study.tables)


def _camera_jumps(study: Study) -> Iterator[StudyFinding]:
    recordings = study.tables["recordings"].set_index("recording")
    largest = study.tables["jumps"].loc[study.tables["jumps"]["size"].abs().idxmax()]
    own = recordings.loc[largest["recording"]]
    when = f"{largest['along']:.1f} s" if own["is_timed"] else f"frame {largest['along']:.0f}"
    sentence = (
        f"The whole view jumps in {{}}, at most by {largest['size']:+.2f} {own['unit']} at {when}. "
        "Faces jump with it, unless a `blackbody` corrects them."
    )
    yield from _about_recordings(sentence, study.tables["jumps"]["recording"], study.tables)


def _hidden_blackbody(study: Study) -> Iterator[StudyFinding]:
    if study.settings.blackbody:
        recordings = study.tables["recordings"].set_index("recording")
        hidden = recordings["blackbody_hidden"] / recordings["frames"]
        sentence = (
            f"The blackbody is seldom or never seen in {{}}, so nothing is corrected. {WHERE_A_DISC_LIES}"
        )
        yield from _about_recordings(sentence, hidden.index[hidden == 1], study.tables)
        sentence = "The blackbody is hidden for over a quarter of the time in {}, so drift may be missed."
        yield from _about_recordings(
            sentence, hidden.index[hidden.between(HIDDEN_SHARE, 1, "neither")], study.tables
        )


def _unmeasured(study: Study) -> Iterator[StudyFinding]:
    recordings = study.tables["recordings"]
    unusable = recordings.loc[(recordings["usable"] == 0) & (recordings["faces"] > 0), "recording"]
    sentence = "No face is fit to measure in {}. The column `quality` of faces.csv says why."
    yield from _about_recordings(sentence, unusable, study.tables)
    if "spans" in study.tables:
        planned = set(
            zip(study.tables["spans"]["recording"], study.tables["spans"]["condition"], strict=True)
        )
        measured = (
            study.tables["changes"][["recording", "condition"]].itertuples(index=False)
            if "changes" in study.tables
            else ()
        )
        lacking = {recording for recording, _ in planned.difference(measured)} - set(unusable)
        yield from _about_recordings("A condition has no usable face in {}.", lacking, study.tables)


def _changes_of_distance(study: Study) -> Iterator[StudyFinding]:
    changes = study.tables["changes"]
    lengths = changes[(changes["region"] == LENGTH) & (changes["condition"] != "")]
    ratios = lengths["mean"] / lengths["baseline"]
    if len(moved := lengths[(ratios > MOVED) | (ratios < 1 / MOVED)]):
        sentence = (
            f"The face of {counted(moved['participant'].nunique(), 'participant')} is over {MOVED:g} times "
            "as large or as small in a condition as at the baseline. A nearer face reads warmer, which may "
            "pass for an effect."
        )
        examples = list(filter(None, moved["recording"].unique()))[:MOST_EXAMPLES]
        yield StudyFinding(sentence, int(moved["frames"].sum()), examples)


STUDY_CHECKS = {  # by the kind of their findings, in the order in which findings are shown
    "unit": StudyCheck("impossible temperatures", _wrong_unit, needs="quality"),
    "events": StudyCheck("events that do not fit", _events, needs="problems"),
    "baseline": StudyCheck("a missing baseline", _baseline),
    "tracks": StudyCheck("several people", _several_people, needs="recordings"),
    "camera_jump": StudyCheck("camera jumps", _camera_jumps, needs="jumps"),
    "blackbody": StudyCheck("a hidden blackbody", _hidden_blackbody, needs="recordings"),
    "unmeasured": StudyCheck("nothing to measure", _unmeasured, needs="recordings"),
    "distance": StudyCheck("a change of distance", _changes_of_distance, needs="changes"),
}
