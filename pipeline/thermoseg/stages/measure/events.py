"""Find each recording's events: in the dataset's table of them, or in a BIDS file beside the recording."""

from collections.abc import Iterable
from typing import NamedTuple

from thermoseg.errors import ThermosegError, UsageError
from thermoseg.job.options import Job
from thermoseg.progress import log
from thermoseg.settings import unknown
from thermoseg.sources.events import (
    BIDS_ENDING,
    EVERY_RECORDING,
    THE_TABLE,
    EventFinder,
    Events,
    Schedule,
    read_events,
    recording_key,
)
from thermoseg.sources.filesystems.location import Location
from thermoseg.sources.filesystems.urls import without_secrets
from thermoseg.stages.view import View


class Problem(NamedTuple):
    file: str
    row: int  # or 0, for the whole file
    text: str  # the end of a sentence, which names no subject and no file


def check_events(job: Job) -> None:
    """Refuse a faulty table of events before any work is done."""
    for dataset in job.datasets.values():
        if dataset.events and not read_events(dataset.events, Location(dataset.path).read):
            raise UsageError(
                f"{without_secrets(dataset.events)}: has no row with a duration and a trial_type"
            )


def find_events(view: View, recordings: Iterable[str]) -> tuple[dict[str, Schedule], list[Problem]]:
    """Return each recording's events by the recording's name, and the problems met in finding them.

    An event says when a condition holds. A recording's events come from the dataset's table `events`, or else
    from a file of events beside the recording that is named as in the BIDS standard. A recording without
    events is left out.
    """
    problems: list[Problem] = []

    def read(path: str, file: str) -> Events:
        try:
            return read_events(path, Location(view.settings.path).read)
        except ThermosegError as error:  # which must not cost the other recordings their result
            log.warning("%s", error)
            problems.append(Problem(file, 0, "could not be read, for the reason that the log gives"))
            return {}

    table = read(view.settings.events, THE_TABLE) if view.settings.events else {}
    paths = view.skipped["path"]
    finder = EventFinder(
        table, paths[paths.str.lower().str.endswith(BIDS_ENDING)], lambda path: read(path, path)
    )
    keys = {name: recording_key(name) for name in recordings}
    schedules = {name: schedule for name in keys if (schedule := finder.find(name, [name]))}

    unmatched = sorted(table.keys() - {*keys.values(), EVERY_RECORDING}, key=lambda key: table[key][0].row)
    for key in unmatched[:1]:
        hint = unknown("recording", key, list(keys)[:1000]) if keys else "the dataset holds only stills"
        log.warning("the events, row %d: %s", table[key][0].row, hint)
    problems += [
        Problem(THE_TABLE, event.row, "matches no recording") for key in unmatched for event in table[key]
    ]
    if not view.settings.events:
        unused = {*finder.bids_files.values()}.difference(*map(finder.files_beside, keys))
        problems += [Problem(path, 0, "matches no recording") for path in sorted(unused)]
    return schedules, problems
