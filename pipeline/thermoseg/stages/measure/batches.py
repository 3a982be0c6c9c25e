"""Follow the recordings of one batch, and store their rows of faces.csv with their sums and curves.

A curve is a track's temperatures over time, averaged down for the report's charts. A recording is always
followed whole, so its tracks do not depend on how it is cut into shards.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.measures.study.changes import GROUP, LENGTH, sum_values, usable_values
from thermoseg.measures.study.columns import ADDED, regions_in, with_study_columns
from thermoseg.measures.study.conditions import conditions_at, find_problems
from thermoseg.measures.study.curves import average_curve
from thermoseg.measures.study.glances import Glances
from thermoseg.measures.study.participants import NOBODY
from thermoseg.measures.study.quality import OK
from thermoseg.measures.study.recording import (
    READ_COLUMNS,
    Followed,
    Footage,
    RecordedFrames,
    follow_recording,
    judge_stills,
)
from thermoseg.sources.events import Schedule, shows_one_person
from thermoseg.stages.csv_encoding import encode_csv
from thermoseg.stages.measure.faces import STILLS, faces_of, recordings_of, scales_of, tag_values, times_of
from thermoseg.stages.measure.recordings import Batch, glanced_frames, read_glances
from thermoseg.stages.measure.tag_groups import sum_by_tag
from thermoseg.stages.view import Positions, View
from thermoseg.store.groups import Store
from thermoseg.store.schema import Row
from thermoseg.store.tables import joined, packed

ROWS_IN_A_CSV_PART = 16_384  # of faces.csv, so that the client holds little of a long recording at a time
FACE_KEY = ["path", "number", "face"]
STUDY_COLUMNS = "verdicts"  # the stored name of the table of what following adds to each face


class BatchContent(NamedTuple):
    frames: pd.DataFrame  # in the catalogue's order
    faces: pd.DataFrame  # indexed by their rows in `frames`
    glances: Glances | None  # the column `glance` of `frames` has each frame's row here, or -1


def follow_batch(
    store: Store,
    group: str,
    view: View,
    batch: Batch,
    schedules: Mapping[str, Schedule],
    tags: dict[str, str],
) -> None:
    """Follow the people in one batch's recordings, and store the result as `group`.

    `view` holds the batch's shards, `schedules` each recording's events, and `tags` the catalogue's column
    for each tag. The group gets the batch's rows of faces.csv in parts, tables of sums and curves, and the
    table `STUDY_COLUMNS`, with each face's track, quality, condition and blackbody correction.
    """
    frames, faces, glances = _read_batch(view, batch, tags)
    columns = {name: faces[name].to_numpy() for name in READ_COLUMNS}
    track, correction = np.zeros(len(faces), np.int64), np.zeros(len(faces))
    quality, is_participant = np.full(len(faces), OK, object), np.ones(len(faces), bool)
    conditions, notes = frames["condition"].to_numpy(object, copy=True), _Notes()

    for name, frame_rows, face_rows, owners in _by_recording(frames, faces):
        own = frames.iloc[frame_rows]
        seen = glances.of_frames(own["glance"].to_numpy()) if glances and own["glance"].min() >= 0 else None
        recorded = RecordedFrames(
            own["number"].to_numpy(), own["time"].to_numpy(), own[["width", "height"]].to_numpy(), seen
        )
        footage = Footage(
            {column: values[face_rows] for column, values in columns.items()},
            owners,
            recorded,
            view.settings.blackbody,
            shows_one_person(name, view.settings.one_person),
        )
        followed = judge_stills(footage) if name == STILLS else follow_recording(footage)
        track[face_rows], quality[face_rows], correction[face_rows] = followed[:3]
        is_participant[face_rows] = followed.participant != NOBODY
        if schedule := schedules.get(name):
            conditions[frame_rows] = conditions_at(recorded.time, schedule.events)
            notes.add_problems(schedule, recorded.time)
        if name != STILLS:
            notes.add_recording(name, own, conditions[frame_rows], followed)

    faces = with_study_columns(faces, track, quality, conditions[faces.index], correction)
    study_columns = faces[[*FACE_KEY, *ADDED]].assign(correction=correction)
    labels = faces[["subject", "number", "time", "unit", "median", *ADDED]].assign(
        recording=frames["recording"].array[faces.index], is_participant=is_participant
    )
    tables = _summarise(frames, labels, usable_values(faces, regions_in(faces)), notes) | {
        STUDY_COLUMNS: study_columns
    }
    files = {name: packed(table) for name, table in tables.items() if len(table)}
    header, starts = encode_csv(faces[:0])[0], range(0, len(faces), ROWS_IN_A_CSV_PART)
    for number, start in enumerate(starts):
        files[f"rows{number}"] = encode_csv(faces[start : start + ROWS_IN_A_CSV_PART].round(4))[1]
    store.write(group, files, {"header": header, "pieces": len(starts)})


def _read_batch(view: View, batch: Batch, tags: dict[str, str]) -> BatchContent:
    """Read the frames, faces and glances of a batch's recordings and stills.

    One shard's tables are held at a time, since most of their columns are not needed.
    """
    frames, faces, glances = list[pd.DataFrame](), list[pd.DataFrame](), list[Glances]()
    frame_count = glance_count = 0
    for shard, groups in zip(view.filled, batch.glances, strict=True):
        own, is_first = view.of_shards([shard]), shard is view.filled[0]
        scales, recordings = scales_of(own), pd.array(recordings_of(own), str)
        table = own.catalogue[
            ["subject", "number", "width", "height", "artifacts", *own.tags.values()]
        ].assign(
            recording=recordings,
            time=times_of(own),
            unit=[scale.unit for scale in scales],
            origin=[scale.origin for scale in scales],
            condition=tag_values(own, "tag_condition"),
            glance=-1,
        )
        if len(glanced := glanced_frames(own)):
            table.loc[glanced, "glance"] = glance_count + np.arange(len(glanced))
            glances += read_glances(view.store, groups)
            glance_count += len(glanced)
        is_wanted = np.asarray(recordings.isin(batch.recordings) & ((recordings != STILLS) | is_first))
        found = faces_of(own, tags)
        found = found[is_wanted[found.index]]
        faces.append(found.set_axis(frame_count + np.cumsum(is_wanted)[found.index] - 1))
        frames.append(table[is_wanted])
        frame_count += len(frames[-1])
    return BatchContent(joined(frames), pd.concat(faces), Glances.joined(glances) if glances else None)


def _by_recording(
    frames: pd.DataFrame, faces: pd.DataFrame
) -> Iterator[tuple[str, Positions, Positions, Positions]]:
    """Yield each recording's name, its rows of `frames` and of `faces`, and each face's frame.

    The rows are in order of time. A face's frame is given as a position among the recording's frames.
    """
    times, counts = frames["time"].to_numpy(), np.bincount(faces.index, minlength=len(frames))
    first_faces = np.cumsum(counts) - counts
    for name, rows in frames.groupby("recording").indices.items():
        if np.isfinite(times[rows]).all():  # stills of a series lie in the order of their names
            rows = rows[np.argsort(times[rows], kind="stable")]
        owners = np.arange(len(rows)).repeat(counts[rows])
        within_frame = np.arange(len(owners)) - np.searchsorted(owners, owners)
        yield name, rows, first_faces[rows][owners] + within_frame, owners


class _Notes:
    """Gathers the rows of four small tables about whole recordings, in `rows` by the table's name.

    "recordings" has a row for each recording, "jumps" for each jump in the whole view's temperature, "spans"
    for each stretch of one condition, and "problems" for each event that does not fit its recording.
    """

    def __init__(self) -> None:
        self.rows: dict[str, list[Row]] = defaultdict(list)

    def add_problems(self, schedule: Schedule, times: NDArray[np.float64]) -> None:
        for row, text in find_problems(times, schedule.events):
            self.rows["problems"].append({"file": schedule.file, "row": row, "text": text})

    def add_recording(
        self, name: str, frames: pd.DataFrame, conditions: NDArray[Any], followed: Followed
    ) -> None:
        is_timed = bool(frames["time"].notna().all())
        along = frames["time" if is_timed else "number"].to_numpy(float)
        step = float(np.median(np.diff(along))) if len(along) > 1 else 0.0
        self.rows["recordings"].append(
            {
                "recording": name,
                "subject": frames["subject"].iloc[0],
                "unit": frames["unit"].iloc[0],
                "frames": len(frames),
                "is_timed": is_timed,
                "start": along[0],
                "end": along[-1],
                "step": step,
                "tracks": int(followed.track.max(initial=0)),
                "participant": followed.participant,
                "faces": len(followed.track),
                "usable": int(np.count_nonzero(followed.quality == OK)),
                "blackbody_hidden": followed.blackbody_hidden,
                "correction": float(followed.correction.mean()) if len(followed.track) else np.nan,
            }
        )
        self.rows["jumps"] += [
            {"recording": name, "along": along[at], "size": size} for at, size in followed.jumps
        ]
        starts = np.flatnonzero(np.append(True, conditions[1:] != conditions[:-1]))
        ends = np.append(along[starts[1:]], along[-1])
        self.rows["spans"] += [
            {"recording": name, "condition": conditions[start], "start": along[start], "end": end}
            for start, end in zip(starts, ends, strict=True)
            if conditions[start]
        ]


def _summarise(
    frames: pd.DataFrame, faces: pd.DataFrame, values: pd.DataFrame, notes: _Notes
) -> dict[str, pd.DataFrame]:
    """Return a batch's sums, counts, curves and `notes`, as tables by name.

    `values` has a row for each face with its temperatures and length, which are NaN where they must not
    count. `faces` has the same rows, with each face's recording, track, quality and condition.
    """
    tables = {name: pd.DataFrame(rows) for name, rows in notes.rows.items()}
    tables["tag_sums"] = sum_by_tag(frames, faces, values)
    faces, values = faces.reset_index(names="frame"), values.reset_index(drop=True)
    # Nothing says whether stills without a subject show one person.
    is_somebody = (faces["recording"] != STILLS) | (faces["subject"] != "")
    tables["sums"] = sum_values(values[is_somebody], faces.loc[is_somebody, GROUP])

    per_frame = frames.assign(
        faces=np.bincount(faces["frame"], minlength=len(frames)), untimed=frames["time"].isna()
    )
    per_frame["untimed"] &= per_frame["recording"] == STILLS
    tables["scales"] = per_frame.groupby(["unit", "origin"], as_index=False)[["faces", "untimed"]].sum()
    tables["quality"] = faces.groupby("quality", as_index=False).agg(
        faces=("track", "size"), warmth=("median", "sum")
    )

    curves, recordings = [], {row["recording"]: row for row in notes.rows["recordings"]}
    usable = faces[(faces["quality"] == OK) & (faces["recording"] != STILLS)]
    for (name, track), own in usable.groupby(["recording", "track"]):
        about = recordings[name]
        along = own["time" if about["is_timed"] else "number"].to_numpy(float)
        drawn = values.loc[own.index].drop(columns=LENGTH)
        curve = average_curve(along, drawn, (about["start"], about["end"]), about["step"])
        curves.append(curve.assign(recording=name, track=track))
    return tables | {"curves": joined(curves) if curves else pd.DataFrame()}
