"""Give the faces of one recording, or of some stills, their track, quality and blackbody correction."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from thermoseg.measures.study.camera import (
    Jump,
    correct_by_blackbody,
    follow_view_level,
    looks_like_a_blackbody,
)
from thermoseg.measures.study.glances import GRID, Glances
from thermoseg.measures.study.options import Blackbody
from thermoseg.measures.study.participants import NOBODY, find_participant, join_as_one_person, weigh_faces
from thermoseg.measures.study.quality import COLDEST, HOTTEST, OK, Columns, judge_faces, likely_face_lengths
from thermoseg.measures.study.tracks import Scenery, link_tracks
from thermoseg.segmentation.standard_face import MAIN_REGIONS, POINTS

UNTIMED_FPS = 9.0  # stands in for a rate that nobody gave, since most small cameras have this one
FACE_OVER_ROOM = 12.0  # degrees, roughly: it gives the size of a degree in a camera's own counts
TRACKED_BY = ("median", *MAIN_REGIONS)
READ_COLUMNS = (
    *("face", "x", "y", "width", "height", "confidence", "unit", "yaw", "pitch"),
    *(f"{point}_{axis}" for point in POINTS for axis in "xy"),
    *TRACKED_BY,
)


class RecordedFrames(NamedTuple):
    """The frames of one recording, or some stills, with a row for each frame in order of time."""

    number: NDArray[np.int64]
    time: NDArray[np.float64]  # in seconds, or NaN
    sizes: NDArray[np.int64]  # width and height
    glances: Glances | None  # stills have none, unless there is a blackbody


class Footage(NamedTuple):
    """The faces of one recording or of some stills, with their frames and with what the user said of them."""

    faces: Columns  # the `READ_COLUMNS`
    owners: NDArray[np.intp]  # each face's row in `frames`, rising
    frames: RecordedFrames
    blackbody: Blackbody | None
    one_person: bool


class Followed(NamedTuple):
    track: NDArray[np.int64]  # these three for each face
    quality: NDArray[np.object_]
    correction: NDArray[np.float64]  # degrees to add to each of its temperatures
    participant: int  # a track, or `NOBODY`
    jumps: list[Jump]  # of the whole view, if no blackbody corrects them
    blackbody_hidden: int  # frames


def follow_recording(footage: Footage) -> Followed:
    """Give each face of a recording its track, quality and correction, and find the participant."""
    faces, owners, frames, blackbody, one_person = footage
    glances = frames.glances
    assert glances is not None
    seconds = np.maximum.accumulate(
        frames.time if np.isfinite(frames.time).all() else frames.number / UNTIMED_FPS
    )
    degree = _size_of_a_degree(faces, glances)
    level = follow_view_level(glances, seconds, degree)
    correction, jumps, hidden = np.zeros(len(owners)), level.jumps, 0
    if blackbody:
        degrees, is_seen = correct_by_blackbody(glances, seconds, level, blackbody.celsius)
        correction, hidden = degrees[owners], int(np.count_nonzero(~is_seen))
        jumps = [] if is_seen.any() else jumps

    boxes = np.column_stack([faces[name] for name in ("x", "y", "width", "height")]).astype(float)
    # The blackbody has no part in the tracks, so that they stay as they are when it is set.
    warmth = (np.column_stack([faces[name] for name in TRACKED_BY]) - level.by_jumps[owners, None]) / degree
    tracks = link_tracks(owners, boxes, warmth, Scenery(seconds, frames.sizes, glances.cells))

    quality = judge_faces({**faces, "median": faces["median"] + correction}, owners, frames.sizes)
    weights = weigh_faces(owners, likely_face_lengths(faces))
    if one_person:
        tracks, participant = join_as_one_person(tracks, owners, weights), 1
    else:
        participant = find_participant(tracks, weights)
    if participant != NOBODY:
        quality[(quality == OK) & (tracks != participant)] = "bystander"
    return Followed(tracks, quality, correction, participant, jumps, hidden)


def judge_stills(footage: Footage) -> Followed:
    """Give each face of some stills its quality and correction, judging each still alone.

    A still's participant is its largest face, if all others are in the background or `one_person` is set.
    Each still's faces get the tracks 1, 2 and so on from the largest down, so the result's `participant` is
    always 1.
    """
    faces, owners, frames, blackbody, one_person = footage
    correction, hidden = np.zeros(len(owners)), 0
    if blackbody and frames.glances:
        is_seen = looks_like_a_blackbody(frames.glances, blackbody.celsius)
        correction = np.where(is_seen, blackbody.celsius - frames.glances.disc[:, 0], 0)[owners]
        hidden = int(np.count_nonzero(~is_seen))
    quality = judge_faces({**faces, "median": faces["median"] + correction}, owners, frames.sizes)
    if hidden:
        quality[(quality == OK) & ~is_seen[owners]] = "uncorrected"
    is_largest = faces["face"] == 0
    if not is_largest.all():
        in_front = np.bincount(owners, weigh_faces(owners, likely_face_lengths(faces)) > 0)
        quality[(quality == OK) & (in_front[owners] > 1) & (not one_person)] = "crowd"
        quality[(quality == OK) & ~is_largest] = "bystander"
    return Followed(faces["face"].astype(np.int64) + 1, quality, correction, 1, [], hidden)


def _size_of_a_degree(faces: Columns, glances: Glances) -> float:
    """Return the size of one degree in the frames' unit, which is an estimate for raw counts.

    It is NaN if no face has a living temperature in Celsius, and for grey levels, which a camera may scale
    frame by frame.
    """
    unit: Any = faces["unit"][0] if len(faces["unit"]) else "levels"
    if unit != "counts":
        is_alive = (faces["median"] >= COLDEST) & (faces["median"] <= HOTTEST)
        return 1.0 if unit == "C" and is_alive.any() else np.nan
    contrast = np.quantile(glances.cells.reshape(-1, GRID * GRID).max(axis=1).astype(float), 0.9)
    return float(contrast) / FACE_OVER_ROOM or np.nan
