"""What a study's verdict must tell: anything that makes its values wrong, or leaves somebody out."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pandas as pd

from thermoseg.job.options import Dataset
from thermoseg.measures.study.changes import LENGTH
from thermoseg.measures.study.participants import NOBODY
from thermoseg.measures.study.quality import COLDEST, HOTTEST
from thermoseg.progress import counted
from thermoseg.sources.events import THE_TABLE
from thermoseg.sources.units import NAMED_UNITS

Tables = dict[str, pd.DataFrame]  # by name; one that would have no rows is absent
MOST_EXAMPLES, MOST_ROWS_NAMED = 5, 8
IMPOSSIBLE_SHARE = 0.2  # of the faces; fewer may be things that were taken for faces
HIDDEN_SHARE = 0.25  # of a recording's frames, in which the blackbody may be hidden
MOVED = 1.3  # the ratio of a face's length in a condition to that at the baseline, either way


class StudyFinding(NamedTuple):
    kind: str
    sentence: str  # which names no subject and no file
    size: int  # in frames, or in rows of events
    examples: list[str]  # paths


def find_what_needs_attention(tables: Tables, settings: Dataset, conditions: list[str]) -> list[StudyFinding]:
    findings = [*_wrong_unit(tables, settings), *_events(tables), *_baseline(tables, settings, conditions)]
    if "recordings" in tables:
        findings += [*_several_people(tables), *_camera(tables, settings), *_unmeasured(tables)]
    return [*findings, *_changes_of_distance(tables)]


def _about_recordings(
    kind: str, sentence: str, names: Iterable[str], tables: Tables
) -> Iterator[StudyFinding]:
    """Yield one finding about the recordings `names`, or none if there are no such recordings.

    `sentence` has a `{}`, which is filled with a text such as "2 of 5 recordings".
    """
    recordings = tables["recordings"]
    if len(chosen := recordings[recordings["recording"].isin(list(names))]):
        share = f"{len(chosen):,} of {counted(len(recordings), 'recording')}"
        examples = chosen["recording"].tolist()[:MOST_EXAMPLES]
        yield StudyFinding(kind, sentence.format(share), int(chosen["frames"].sum()), examples)


def _wrong_unit(tables: Tables, settings: Dataset) -> Iterator[StudyFinding]:
    if "quality" not in tables:
        return
    quality = tables["quality"].groupby("quality")[["faces", "warmth"]].sum()
    impossible, faces = quality[quality.index.isin(["cold", "hot"])], int(quality["faces"].sum())
    if (count := int(impossible["faces"].sum())) < IMPOSSIBLE_SHARE * faces:
        return
    commonest = impossible.loc[impossible["faces"].idxmax()]
    celsius, advice = commonest["warmth"] / commonest["faces"], "Check the dataset's `unit`."
    if given := NAMED_UNITS[settings.unit] if isinstance(settings.unit, str) else settings.unit:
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
    yield StudyFinding("unit", sentence, count, [])


def _events(tables: Tables) -> Iterator[StudyFinding]:
    """Yield a finding for each of the first few files of events that have problems."""
    if "problems" not in tables:
        return
    problems = (
        tables["problems"].drop_duplicates(["file", "row", "text"]).sort_values(["file", "row", "text"])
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
        yield StudyFinding("events", sentence, len(own), [file] if file else [])


def _baseline(tables: Tables, settings: Dataset, conditions: list[str]) -> Iterator[StudyFinding]:
    if settings.baseline is None:
        return
    if settings.baseline not in conditions:
        found = (
            f"The conditions are {', '.join(conditions[:10])}." if conditions else "No frame has a condition."
        )
        yield StudyFinding("baseline", f"The baseline '{settings.baseline}' is no condition. {found}", 0, [])
    elif "changes" in tables:
        changes = tables["changes"]
        rows = changes[changes["is_participant"] & (changes["region"] == LENGTH)]
        if len(lacking := rows[rows["baseline"].isna()]):
            sentence = (
                f"No usable frame of the baseline was found for {lacking['participant'].nunique():,} of "
                f"{counted(rows['participant'].nunique(), 'participant')}, who are left out of the changes."
            )
            examples = list(filter(None, lacking["recording"].unique()))[:MOST_EXAMPLES]
            yield StudyFinding("baseline", sentence, int(lacking["frames"].sum()), examples)


def _several_people(tables: Tables) -> Iterator[StudyFinding]:
    recordings = tables["recordings"]
    sentence = (
        "No one track dominates in {}, so each track is reported apart, and none counts as the participant. "
        "If they are one person, set `one_person`."
    )
    undecided = recordings[(recordings["participant"] == NOBODY) & (recordings["usable"] > 0)]
    yield from _about_recordings("tracks", sentence, undecided["recording"], tables)


def _camera(tables: Tables, settings: Dataset) -> Iterator[StudyFinding]:
    recordings = tables["recordings"].set_index("recording")
    if "jumps" in tables:
        largest = tables["jumps"].loc[tables["jumps"]["size"].abs().idxmax()]
        own = recordings.loc[largest["recording"]]
        when = f"{largest['along']:.1f} s" if own["is_timed"] else f"frame {largest['along']:.0f}"
        sentence = (
            f"The whole view jumps in {{}}, at most by {largest['size']:+.2f} {own['unit']} at {when}. "
            "Faces jump with it, unless a `blackbody` corrects them."
        )
        yield from _about_recordings("camera_jump", sentence, tables["jumps"]["recording"], tables)
    if settings.blackbody:
        hidden = recordings["blackbody_hidden"] / recordings["frames"]
        sentence = "The blackbody is seldom or never seen in {}, so nothing is corrected. Check its place."
        yield from _about_recordings("blackbody", sentence, hidden.index[hidden == 1], tables)
        sentence = "The blackbody is hidden for over a quarter of the time in {}, so drift may be missed."
        yield from _about_recordings(
            "blackbody", sentence, hidden.index[hidden.between(HIDDEN_SHARE, 1, "neither")], tables
        )


def _unmeasured(tables: Tables) -> Iterator[StudyFinding]:
    recordings = tables["recordings"]
    unusable = recordings.loc[(recordings["usable"] == 0) & (recordings["faces"] > 0), "recording"]
    sentence = "No face is fit to measure in {}. The column `quality` of faces.csv says why."
    yield from _about_recordings("unmeasured", sentence, unusable, tables)
    if "spans" in tables:
        planned = set(zip(tables["spans"]["recording"], tables["spans"]["condition"], strict=True))
        measured = (
            tables["changes"][["recording", "condition"]].itertuples(index=False)
            if "changes" in tables
            else ()
        )
        lacking = {recording for recording, _ in planned.difference(measured)} - set(unusable)
        yield from _about_recordings("unmeasured", "A condition has no usable face in {}.", lacking, tables)


def _changes_of_distance(tables: Tables) -> Iterator[StudyFinding]:
    if "changes" not in tables:
        return
    changes = tables["changes"]
    lengths = changes[(changes["region"] == LENGTH) & (changes["condition"] != "")]
    ratios = lengths["mean"] / lengths["baseline"]
    if len(moved := lengths[(ratios > MOVED) | (ratios < 1 / MOVED)]):
        sentence = (
            f"The face of {counted(moved['participant'].nunique(), 'participant')} is over {MOVED:g} times "
            "as large or as small in a condition as at the baseline. A nearer face reads warmer, which may "
            "pass for an effect."
        )
        examples = list(filter(None, moved["recording"].unique()))[:MOST_EXAMPLES]
        yield StudyFinding("distance", sentence, int(moved["frames"].sum()), examples)
