"""Reading a study's events, which say when in a recording each condition, such as rest or stress, holds.

They come from one table for all recordings, or from a file NAME_events.tsv beside each recording. That is
called a BIDS file here, after the Brain Imaging Data Structure, which defines it.
"""

import csv
import io
import json
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from thermoseg.errors import UsageError
from thermoseg.measures.study.conditions import Event
from thermoseg.sources.filesystems.urls import without_secrets
from thermoseg.sources.names import fold, matcher

BIDS_ENDING = "_events.tsv"
EVERY_RECORDING = ""  # a table without the column `recording` is about all of them
THE_TABLE = ""  # in place of a BIDS file's path
HOLDS_EVENTS = "holds events, and no frame"  # the reason for which a listing leaves such a file out
_NEEDED = ("onset", "duration", "trial_type")
_ABSENT = ("", "n/a")

Events = dict[str, list[Event]]  # by `recording_key`


class Schedule(NamedTuple):
    """One recording's events."""

    file: str  # the BIDS file that has them, or `THE_TABLE`
    events: list[Event]


class EventFinder:
    """Finds a recording's events: in the user's table, or else in a BIDS file beside the recording."""

    def __init__(self, table: Events, paths: Iterable[str], read_file: Callable[[str], Events]) -> None:
        """`table` has the user's events. BIDS files are sought among `paths`, and read with `read_file`."""
        self._table, self._read_file = table, read_file
        self.bids_files = {recording_key(path): path for path in paths if path.lower().endswith(BIDS_ENDING)}

    def files_beside(self, recording: str) -> list[str]:
        """The paths of the BIDS files whose names fit the recording's, with the best fit first."""
        keys = bids_files_for(recording) if self.bids_files else ()
        return [self.bids_files[key] for key in keys if key in self.bids_files]

    def find(self, recording: str, names_in_table: Sequence[str]) -> Schedule | None:
        """Return the events of the recording at a path, or None if neither the table nor a file has any.

        `names_in_table` are the names that the user's table may give the recording. The first of those names
        that has rows in the table is used.
        """
        for key in (*map(recording_key, names_in_table), EVERY_RECORDING):
            if key in self._table:
                return Schedule(THE_TABLE, self._table[key])
        for file in self.files_beside(recording):
            return Schedule(file, [event for events in self._read_file(file).values() for event in events])
        return None


def read_events(path: str, read_bytes: Callable[[str], bytes]) -> Events:
    name = without_secrets(path)
    try:
        return parse_events(read_bytes(path), name)
    except OSError as error:
        raise UsageError(f"events: {name} cannot be read: {error.strerror or error}") from None


def recording_key(path: str) -> str:
    """A recording's path in one spelling, so that it matches whatever slashes and case a person typed."""
    return fold(posixpath.normpath(path.replace("\\", "/")))


def shows_one_person(recording: str, one_person: bool | tuple[str, ...]) -> bool:
    return one_person if isinstance(one_person, bool) else bool(matcher(one_person)(recording))


def is_events_file(path: str) -> bool:
    return f"/{path}".lower().endswith((BIDS_ENDING, "/events.csv", "/events.tsv"))


def bids_files_for(recording: str) -> list[str]:
    """Return the paths of the BIDS files that may hold a recording's events, with the best fit first.

    The paths are spelt as `recording_key` spells them. The first is the recording's path with _events.tsv in
    place of its suffix. A name that begins with sub- gives a second, in which the name's last part is
    replaced too: sub-01_task-a_events.tsv is for sub-01_task-a_thermal.tif.
    """
    folder, name = posixpath.split(recording_key(recording))
    stem = name.rpartition(".")[0].rstrip("*_-")
    stems = [stem, *re.findall(r"^(sub-.*)_[^_-]+$", stem)]
    return [posixpath.join(folder, each + BIDS_ENDING) for each in stems]


def parse_events(content: bytes, name: str) -> Events:
    """Parse a table of events, and return each recording's events by `recording_key`.

    A table without the column `recording` gives all its events under `EVERY_RECORDING`. A row is passed over
    if it has no `trial_type`, or if its duration is 0 or n/a, as for a mere moment. `name` is for messages.
    """
    events: Events = {}
    spellings: dict[str, str] = {}
    for row, cells, delimiter in _rows(content, name):
        where = f"{name}, row {row}"
        condition = unicodedata.normalize("NFC", " ".join(cells["trial_type"].split()))
        if condition.lower() in _ABSENT or cells["duration"].lower() == "n/a":
            continue
        onset, duration = (_seconds(cells[column], delimiter, f"{where}: {column}") for column in _NEEDED[:2])
        if duration < 0:
            raise UsageError(f"{where}: duration is negative")
        if cells.get("recording") == "":
            raise UsageError(f"{where}: names no recording")
        if (other := spellings.setdefault(fold(condition), condition)) != condition:
            raise UsageError(f"{where}: trial_type '{condition}' is also spelt '{other}'; keep to one")
        if duration:
            key = recording_key(cells["recording"]) if "recording" in cells else EVERY_RECORDING
            events.setdefault(key, []).append(Event(row, onset, duration, condition))
    return events


def _rows(content: bytes, name: str) -> Iterator[tuple[int, dict[str, str], str]]:
    """Each row below the header: its number, its cells by column, and the table's delimiter."""
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise UsageError(f"{name}: is not UTF-8 text; save it as UTF-8 (in Excel, 'CSV UTF-8')") from None
    header_line = next((line for line in text.splitlines() if "onset" in line.lower()), "")
    delimiter = max(",;\t|", key=header_line.count)
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    header: list[str] = []
    try:
        for row, written in enumerate(reader, start=1):
            cells = [cell.strip() for cell in written]
            headings = [re.sub(r"[ -]", "_", cell.lower()) for cell in cells]
            if "onset" in headings:  # joined tables repeat their header
                header = _checked_header(headings, name)
            elif header and any(cells) and not cells[0].startswith("# "):
                if any(cells[len(header) :]):
                    raise UsageError(f"{name}, row {row}: has more cells than the header")
                yield row, dict(zip(header, cells + [""] * len(header), strict=False)), delimiter
    except csv.Error as error:
        raise UsageError(f"{name}, row {reader.line_num}: a quotation mark is misplaced ({error})") from None
    if not header:
        raise UsageError(f"{name}: needs the columns recording, onset, duration and trial_type")


def _checked_header(headings: list[str], name: str) -> list[str]:
    for column in (*_NEEDED, "recording"):
        if headings.count(column) > 1:
            raise UsageError(f"{name}: has two '{column}' columns")
        if column in _NEEDED and column not in headings:
            raise UsageError(f"{name}: has no '{column}' column, only {', '.join(filter(None, headings))}")
    return headings


def _seconds(text: str, delimiter: str, where: str) -> float:
    # Semicolons go with decimal commas. So 1.200 may be over a thousand between them, and 1,200 elsewhere.
    separator = r"\." if delimiter == ";" else ","
    may_be_thousands = re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}{separator}\d{{3}}", text)
    if may_be_thousands or not re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?", text):
        raise UsageError(f"{where} is '{text}', but must be seconds as a plain number, such as 90 or 12.5")
    return float(text.replace(",", "."))
