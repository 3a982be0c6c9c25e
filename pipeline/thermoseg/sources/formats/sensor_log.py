"""The text logs of small sensors: a frame on each line, or frames stacked one below another."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise

from thermoseg.errors import UnreadableError
from thermoseg.sources.formats.base import Decoded, FrameFacts, FrameShape, Pixels, check_size
from thermoseg.sources.formats.cells import NUMBER, Line, counts_up, is_row, parse_numbers

MOST_LEADING_CELLS = 4  # such as a counter, a date and a time
_UNIX_SECONDS = (1e9, 4e9)  # the years 2001 to 2096
_MOST_ELONGATED = 3  # no camera's frame is longer than this many times its breadth
_LOG_WIDTHS = range(768, 773)  # a line with the pixels of a 32x24 sensor, and perhaps a time
_CAMERA_HEIGHTS = (576, 577, 1024, 1025)  # of the real frames that are as wide, and perhaps a heading
_SENSOR_SIDES = (
    *((32, 24), (80, 60), (160, 120), (256, 192), (320, 240), (320, 256)),
    *((336, 256), (382, 288), (384, 288), (640, 480), (640, 512), (1024, 768)),
)
SET_FRAME_SIZE = 'if it is a sensor\'s log, set frame_size, as in "32x24"'


def may_be_log(height: int, width: int) -> bool:
    """Whether a table of numbers with this size is more likely a sensor's log than one frame."""
    is_elongated = max(height, width) > _MOST_ELONGATED * min(height, width)
    has_frames_on_lines = width in _LOG_WIDTHS and height not in _CAMERA_HEIGHTS
    return is_elongated or has_frames_on_lines or may_be_stacked(height, width)


def may_be_stacked(height: int, width: int) -> bool:
    """Whether a table of this size could be several frames of a common sensor, one below another.

    The frames may be in landscape or in portrait.
    """
    return any(
        width == columns and height > rows and height % rows == 0
        for sides in _SENSOR_SIDES
        for columns, rows in (sides, sides[::-1])
    )


def decode_log(lines: list[Line], delimiter: str, shape: FrameShape, facts: FrameFacts) -> Decoded | None:
    """Open a text file's lines as frames of this shape, or return None if the lines are no such log.

    The lines are from `with_semicolons`, and `delimiter` is the file's own separator. `facts` hold for every
    frame, apart from the time.
    """
    height, width = shape
    rows = _rows_of_values(lines, width)
    if not rows:
        return None
    ((cells, _),) = Counter(line.count(";") + 1 for _, line in rows).most_common(1)
    if 0 <= (leading := cells - height * width) <= MOST_LEADING_CELLS:
        frames = [[row] for row in rows]
        complete_lines = {
            number: line.split(";", leading + 1) for number, line in rows if line.count(";") + 1 == cells
        }
        times = check_and_time_lines({number: parts[:-1] for number, parts in complete_lines.items()}, shape)
    elif cells == width and len(rows) > height:
        frames, times, leading = _stacked_frames(rows, height), {}, 0
    else:
        return None
    check_size(height, width)

    def find_fault(frame: list[Line]) -> str:
        for number, line in frame:
            if line.count(";") + 1 != cells:
                return f"line {number} has {line.count(';') + 1} cells, and the others {cells}"
        if len(frame) * (cells - leading) != height * width:
            return f"the frame from line {frame[0][0]} has {len(frame)} rows, and frame_size says {height}"
        return ""

    def read(indices: Sequence[int]) -> Iterator[Pixels]:
        for index in indices:
            if fault := find_fault(frames[index]):
                raise UnreadableError(fault)
            pixels = [(number, line.split(";", leading)[-1]) for number, line in frames[index]]
            yield parse_numbers(pixels, delimiter).reshape(shape)

    return Decoded(
        len(frames),
        read,
        is_cut_short=bool(find_fault(frames[-1])),
        facts=lambda index: facts._replace(time=times.get(frames[index][0][0])),
    )


def check_and_time_lines(beginnings: Mapping[int, Sequence[str]], shape: FrameShape) -> dict[int, float]:
    """Check the cells that precede the pixels on a log's lines, and return the lines' times.

    `beginnings` holds, by line number, the cells before a line's pixels and then the first pixel. The log is
    refused if one of those leading cells may be a pixel, or if the first pixel is a time, since `shape` is
    then wrong. The result has the seconds since the first timed line, by line number. It is empty if the log
    has no times.
    """
    *columns, first_pixels = zip(*beginnings.values(), strict=True)
    if not all(map(_is_counter_or_time, columns)) or _parse_time(first_pixels[0]) is not None:
        pixels = math.prod(shape)
        raise UnreadableError(
            f"its lines have {pixels + len(columns)} cells, which are not {pixels} pixels after a rising "
            "time or counter, if any; correct frame_size, or remove the columns that are neither pixels "
            "nor times"
        )
    return _line_times(list(beginnings), columns)


def _rows_of_values(lines: list[Line], width: int) -> list[Line]:
    """Return the lines that hold pixels, without the brackets of a printed list or a last separator."""
    rows = [(number, line.replace("[", "").replace("]", "")) for number, line in lines if is_row(line)]
    rows = [
        (number, line) for number, line in rows if not counts_up(line.rstrip(";").rsplit(";", width)[-width:])
    ]
    while sum(line.endswith(";") for _, line in rows) > len(rows) / 2:
        rows = [(number, line.removesuffix(";")) for number, line in rows]
    return rows


def _stacked_frames(rows: list[Line], height: int) -> list[list[Line]]:
    """Cut the rows of a log, whose frames lie one below another, into frames of `height` rows.

    A gap in the line numbers, as from a blank line or a title, starts a new frame. So a lost row gives one
    frame of the wrong height, and spoils no later frame.
    """
    spacing = min(later[0] - earlier[0] for earlier, later in pairwise(rows))
    starts = [
        position for position in range(1, len(rows)) if rows[position][0] - rows[position - 1][0] > spacing
    ]
    if height not in (stop - start for start, stop in pairwise([0, *starts, len(rows)])):
        starts = []  # gaps that never enclose a frame are stray lines
    if not starts and len(rows) % height:
        raise UnreadableError(
            f"its {len(rows)} rows make no whole number of frames of {height}, and no gap shows which frame "
            "is incomplete; remove that frame, or correct frame_size"
        )
    frames = []
    for start, stop in pairwise([0, *starts, len(rows)]):
        step = stop - start if (stop - start) % height else height
        frames += [rows[first : first + step] for first in range(start, stop, step)]
    return frames


def _is_counter_or_time(column: Sequence[str]) -> bool:
    """Whether a leading column rises or holds no numbers, and so cannot be a column of pixels."""
    values = [float(cell.replace(",", ".")) for cell in column if NUMBER.fullmatch(cell)]
    values = list(filter(math.isfinite, values))
    return not values or (
        values == sorted(values) and (values[0] < values[-1] or values[0] >= _UNIX_SECONDS[0])
    )


def _line_times(numbers: list[int], columns: Sequence[Sequence[str]]) -> dict[int, float]:
    """Return seconds since the first timed line, by line number, if the leading columns hold times."""
    dates_and_times = [tuple(map(" ".join, zip(*pair, strict=True))) for pair in pairwise(columns)]
    for column in (*columns, *dates_and_times):
        lines = zip(numbers, map(_parse_time, column), strict=True)
        timed = {number: seconds for number, seconds in lines if seconds is not None}
        if len(timed) > len(numbers) / 2:
            start = next(iter(timed.values()))
            return {number: round(seconds - start, 6) for number, seconds in timed.items()}
    return {}


def _parse_time(cell: str) -> float | None:
    """Return a Unix or ISO time as seconds since 1970. Other numbers may count anything, and give None."""
    if NUMBER.fullmatch(cell):
        for per_second in (1, 1e3, 1e6, 1e9):
            if _UNIX_SECONDS[0] <= (seconds := float(cell.replace(",", ".")) / per_second) < _UNIX_SECONDS[1]:
                return seconds
    elif ":" in cell:
        with suppress(ValueError):
            moment = datetime.fromisoformat(cell)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None
