"""When a frame was taken, and in which recording. Only the frame's own file, name and tags decide."""

import math
import re
from collections.abc import Mapping

from thermoseg.errors import UsageError

_SECONDS_IN = {"hours": 3600, "minutes": 60, "seconds": 1}
TIME_TAGS = ("frame_number", *_SECONDS_IN)

_DIGITS = re.compile(r"\d+")
# From six digits on, a number of 10,000 or more may be a date or a time of day.
_COUNTED_NAME = re.compile(r"\D*(\d{1,5}|0*\d{4})\D*")


def seconds_of(
    time: float, path: str, number: int, count: int, fps: float | None, tags: Mapping[str, str] | None = None
) -> float:
    """Return how many seconds into its recording a frame was taken, or NaN if nothing says.

    The frame is `number` of the `count` frames in the file at `path`, and the file gives it `time`. In a file
    of several frames, the job's `fps` outranks that time. A still is timed by its tags `seconds`, `minutes`
    and `hours`. Without `seconds`, it is timed by `fps` and its tag `frame_number`, or else the one number in
    its name.
    """
    if count > 1:
        return time if fps is None else number / fps
    given = {tag: text for tag, text in (tags or {}).items() if text}
    if "seconds" in given:
        return sum(_parse_tag(path, tag, given.get(tag, "0")) * unit for tag, unit in _SECONDS_IN.items())
    if fps is None:
        return math.nan
    if "frame_number" in given:
        return _parse_tag(path, "frame_number", given["frame_number"]) / fps
    numbered = _COUNTED_NAME.fullmatch(path[slice(*_stem_span(path))])
    return int(numbered[1]) / fps if numbered else math.nan


def series_of(path: str, pattern: str | None) -> str:
    """Return a name for the recording that a timed still belongs to: `ada/0007.png` gives `ada/*.png`.

    The * stands for the time tags that the dataset's `pattern` finds, or else for the numbers in the name.
    """
    match = re.search(pattern, path) if pattern else None
    groups = match.groupdict().items() if match else ()
    spans = [match.span(name) for name, text in groups if match and text and name.lower() in TIME_TAGS]
    spans = spans or [digits.span() for digits in _DIGITS.finditer(path, *_stem_span(path))]
    for start, stop in sorted(spans, reverse=True):
        path = f"{path[:start]}*{path[stop:]}"
    return re.sub(r"\*+", "*", path)


def _stem_span(path: str) -> tuple[int, int]:
    """Return where in a path the file's name starts and ends, without folders and suffix."""
    return max(path.rfind("/"), path.rfind("\\")) + 1, path.rfind(".")


def _parse_tag(path: str, tag: str, text: str) -> float:
    if not re.fullmatch(r"-?\d+(?:\.\d*)?", text):
        raise UsageError(f"{path}: its tag {tag} gives its time, and so must be a number, not '{text}'")
    return float(text)
