"""The columns `track`, `quality` and `condition` of `thermoseg.measure`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.errors import UsageError
from thermoseg.measures.scales import Scale
from thermoseg.measures.study.camera import WHERE_A_DISC_LIES
from thermoseg.measures.study.columns import with_study_columns
from thermoseg.measures.study.conditions import Event, conditions_at, find_problems
from thermoseg.measures.study.glances import Glances, glance_at_frames
from thermoseg.measures.study.options import Following
from thermoseg.measures.study.recording import (
    READ_COLUMNS,
    Footage,
    RecordedFrames,
    follow_recording,
    judge_stills,
)
from thermoseg.progress import log
from thermoseg.sources.events import EventFinder, Events, read_events, shows_one_person


class Follower:
    """Follows faces through the frames of one file or stack, without keeping the frames' pixels.

    Call `see` with each frame, and then `complete` with the table of the faces that were found.
    """

    def __init__(self, path: str, settings: Following) -> None:
        """Prepare to follow the faces in the file at `path`, which is empty if the frames are an array."""
        self._path, self._settings = path, settings
        self._given_events = _events_in_table(path, settings.events) if settings.events else None
        self._sizes: list[tuple[int, ...]] = []
        self._glances: list[Glances] = []
        self._is_recording = False

    def see(self, values: NDArray[Any], scale: Scale, count: int) -> None:
        """Note one frame's size, and keep its glance if tracks or a blackbody will need one.

        `scale` says how the frame's own values convert to its unit. `count` is the number of frames in the
        whole file or stack.
        """
        self._is_recording = count > 1
        self._sizes.append(values.shape[::-1])
        if self._is_recording or self._settings.blackbody:
            self._glances.append(glance_at_frames([(values, scale)], self._settings.blackbody))

    def complete(self, faces: pd.DataFrame, numbers: NDArray[Any], times: NDArray[Any]) -> pd.DataFrame:
        """Return `faces` with the columns `track`, `quality` and `condition` added.

        A blackbody, if there is one, also corrects the temperatures. `numbers` and `times` hold the number
        and the time of each frame that was given to `see`.
        """
        settings, glances = self._settings, Glances.joined(self._glances) if self._glances else None
        columns = {name: faces[name].to_numpy() for name in READ_COLUMNS}
        owners = np.searchsorted(numbers, faces["number"].to_numpy())
        footage = Footage(
            columns,
            owners,
            RecordedFrames(numbers, times, np.array(self._sizes, np.int64).reshape(-1, 2), glances),
            settings.blackbody,
            shows_one_person(self._path, settings.one_person),
        )
        followed = follow_recording(footage) if self._is_recording else judge_stills(footage)
        if settings.blackbody and followed.blackbody_hidden == len(numbers):
            log.warning(
                "the blackbody is seldom or never seen, so no value is corrected. %s", WHERE_A_DISC_LIES
            )
        for frame, size in followed.jumps[:5]:
            log.warning("the whole view jumps by %+.2f at frame %d, and faces with it", size, numbers[frame])

        events = self._given_events or (
            _events_beside(self._path) if self._path and self._is_recording else []
        )
        for row, text in find_problems(times, events) if events else ():
            log.warning("in the events, row %d %s", row, text)
        conditions = conditions_at(times, events)[owners]
        return with_study_columns(faces, followed.track, followed.quality, conditions, followed.correction)


def _read_local_events(path: str) -> Events:
    return read_events(path, lambda path: Path(path).expanduser().read_bytes())


def _events_in_table(recording: str, table: str) -> list[Event]:
    """Return the events of the file `recording` from the file `table`, or raise a `UsageError` if none.

    An event says when a condition holds. The table names a recording by its path within a dataset. The
    dataset's folder is not known here, so every folder above the file is tried.
    """
    parts = Path(recording).absolute().parts if recording else ()
    names = ["/".join(parts[start:]) for start in range(1, len(parts))]
    finder = EventFinder(_read_local_events(table), (), _read_local_events)
    if (schedule := finder.find(recording, names)) is None:
        raise UsageError(f"events: no row of {table} is for {recording or 'an array, which has no name'}")
    return schedule.events


def _events_beside(recording: str) -> list[Event]:
    finder = EventFinder({}, map(str, Path(recording).parent.iterdir()), _read_local_events)
    return schedule.events if (schedule := finder.find(recording, ())) else []
