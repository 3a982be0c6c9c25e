"""A temperature matrix as text: rows of numbers, perhaps with titles, headings and row numbers."""

import re
from itertools import groupby, islice
from typing import NoReturn

import numpy as np

from thermoseg.errors import NotThermalError, UnreadableError
from thermoseg.segmentation.method import SMALLEST_SIDE
from thermoseg.sources.formats.base import FrameShape, Pixels, check_size
from thermoseg.sources.formats.cells import NUMBER, Line, counts_up, is_absent, is_row, parse_numbers
from thermoseg.sources.formats.sensor_log import SET_FRAME_SIZE, may_be_log, may_be_stacked


def parse_matrix(lines: list[Line], delimiter: str, frame_shape: FrameShape | None) -> Pixels:
    """Return the one frame in a text file's lines, without titles, headings and row numbers.

    The lines are from `with_semicolons`, and `delimiter` is the file's own separator. A matrix that looks
    like a sensor's log is refused, unless `frame_shape` is the matrix's own size.
    """
    rows, titles = _find_rows(lines)
    height, width = len(rows), rows[-1][1].count(";") + 1
    # Headings and row numbers may still be there.
    has_given_size = frame_shape in [(height - top, width - left) for top in (0, 1) for left in (0, 1)]
    is_log = may_be_log(height, width) and not has_given_size
    check_size(height, width)
    try:
        rows, titles = _without_row_names(rows, titles)
        values = _without_numbering(parse_numbers(rows, delimiter), titles)
    except UnreadableError as error:  # a log with headings stays "not thermal", like any table
        raise type(error)(f"{error}; {SET_FRAME_SIZE}" if is_log else str(error)) from None
    if delimiter == "," and _has_split_decimals(rows, values):
        raise UnreadableError("commas seem to be both its separator and its decimal mark; use semicolons")
    check_size(len(values), values.shape[1], NotThermalError)
    if is_log or (may_be_stacked(*values.shape) and not has_given_size):
        raise UnreadableError(
            f"{height} lines of {width} cells are no usual frame: {SET_FRAME_SIZE}, "
            f'and if it is one frame, to "{values.shape[1]}x{len(values)}"'
        )
    if frame_shape and values.shape[1] == frame_shape[1] and len(values) < frame_shape[0]:
        raise UnreadableError(
            f"has {len(values)} rows, and frame_size says {frame_shape[0]}: the file is truncated"
        )
    return values


def refuse_cut_number(lines: list[Line]) -> None:
    """Refuse a matrix whose last number has fewer decimals than every other number in its last rows.

    Call this for a file that lacks a final line end, and so may have been cut within that number. A program
    that merely drops trailing zeros would have written other short numbers in those rows too.
    """
    cells = [cell for _, line in lines[-SMALLEST_SIDE:] for cell in line.split(";")[1:]]
    decimals = [len(cell.replace(",", ".").partition(".")[2]) for cell in cells if NUMBER.fullmatch(cell)]
    if is_row(lines[-1][1]) and cells[-1][-1:] in set("0123456789.,") and decimals[-1] < min(decimals[:-1]):
        raise UnreadableError(f"line {lines[-1][0]} ends within a number: the file is truncated")


def _find_rows(lines: list[Line]) -> tuple[list[Line], list[Line]]:
    """Return the matrix's rows, and the lines above those rows.

    The rows may still include headings and row numbers. A file is refused if it has too few rows, rows of
    unequal length, or several matrices.
    """
    positions = list(
        islice((position for position, (_, line) in enumerate(lines) if is_row(line)), SMALLEST_SIDE)
    )
    if len(positions) < SMALLEST_SIDE:
        raise NotThermalError(
            "text that is no matrix of numbers" + (f"; {SET_FRAME_SIZE}" if positions else "")
        )
    end = next(end for end in range(len(lines), 0, -1) if is_row(lines[end - 1][1]))
    rows, after = lines[positions[0] : end], lines[end:]
    widths = [line.count(";") for _, line in rows]
    if after and NUMBER.fullmatch(after[0][1].strip(";").partition(";")[0]):
        raise UnreadableError(f"line {after[0][0]} is cut short: the file is truncated")
    usual = max(set(widths), key=widths.count)
    headings = rows[0][1].split(";")[-usual:]
    if widths[0] in (usual - 1, usual) and counts_up(headings):  # the corner cell may be a name, or absent
        rows[0], widths[0] = (rows[0][0], ";".join(["", *headings])), usual
    for (number, _), width in zip(rows, widths, strict=True):
        if width != usual:
            raise UnreadableError(
                f"line {number} has {width + 1} cells and the others {usual + 1}: "
                f"the file is truncated, or holds more than one matrix; {SET_FRAME_SIZE}"
            )
    _refuse_stacked(rows)
    while all(line.endswith(";") for _, line in rows):
        rows = [(number, line[:-1]) for number, line in rows]
    return rows, lines[: positions[0]]


def _refuse_stacked(rows: list[Line]) -> None:
    """Refuse rows that repeated headings, gaps or titles cut into several matrices."""
    headings = rows[0][1].split(";")[1:]
    is_headed = counts_up(headings) and not counts_up(rows[1][1].split(";")[1:])
    for number, line in rows[1:] if is_headed else ():
        if line.split(";")[1:] == headings:
            _refuse_second_matrix(number)
    runs = [list(run) for _, run in groupby(enumerate(rows), lambda item: item[1][0] - item[0])]
    if len(runs) > 1 and len({len(run) for run in runs}) == 1 and len(runs[0]) >= SMALLEST_SIDE:
        _refuse_second_matrix(runs[1][0][1][0])


def _refuse_second_matrix(number: int) -> NoReturn:
    raise UnreadableError(
        f"line {number} seems to start another matrix; save one frame a file, or set frame_size"
    )


def _without_row_names(rows: list[Line], titles: list[Line]) -> tuple[list[Line], list[Line]]:
    """Drop the leading columns that hold no pixels, from both the rows and the titles above them.

    Such a column is empty, or reads "Row 1", "Row 2" and so on, or has a name in its first row alone.
    """
    while True:
        first_cells = [line.partition(";")[0] for _, line in rows]
        if sum(bool(NUMBER.fullmatch(cell)) for cell in first_cells) > 1 or any(
            map(is_absent, first_cells[1:])
        ):
            return rows, titles
        if any(first_cells[1:]) and not counts_up(first_cells[1:]):
            if first_cells.count("") > len(first_cells) // 2:
                raise UnreadableError("holds several labelled matrices; save one frame a file")
            raise NotThermalError("a table with named rows, not a matrix of temperatures")
        if "." in first_cells[-1]:
            raise NotThermalError("a table of files, not a matrix of temperatures")
        rows = [(number, line.partition(";")[2]) for number, line in rows]
        titles = [(number, line.partition(";")[2]) for number, line in titles]


def _has_split_decimals(rows: list[Line], values: Pixels) -> bool:
    """Whether every other cell is the fraction of the cell before, as when 23,05 was split at its comma."""
    if any("." in line for _, line in rows):
        return False
    body = ";".join(line for _, line in rows)
    low, high = sorted(values[:, first::2].mean() for first in (0, 1))
    return bool(re.search(r";0\d", body)) or low < min(9, high - 5)


def _without_numbering(values: Pixels, titles: list[Line]) -> Pixels:
    """Return a matrix without its first row or column, if that holds coordinates, which go in even steps.

    `titles` are the lines above the matrix. The matrix is refused if the last of them gives its columns
    names, or if its row numbers skip or start again.
    """

    def is_even(line: Pixels) -> bool:
        steps = np.diff(line[1:])
        return bool((np.abs(steps - steps[0]) < 0.2 * np.abs(steps[0])).all())  # coordinates are rounded

    headings = titles[-1][1].strip(";").split(";")[1:] if titles else []
    is_header = len(headings) >= values.shape[1] - 2 and all(headings)
    are_letters = all(re.fullmatch("[A-Z]{1,3}", heading) for heading in headings)  # a spreadsheet's
    if is_header and not are_letters and not counts_up(headings):
        raise NotThermalError("a table with named columns, not a matrix of temperatures")
    top, left = (is_even(lines[0]) and not is_even(lines[2]) for lines in (values, values.T))
    if (
        not left
        and (np.diff(values[1:SMALLEST_SIDE, 0]) == 1).all()
        and not is_even(values[:SMALLEST_SIDE, 2])
    ):
        raise UnreadableError("its row numbers skip or start again; save one whole frame a file")
    return values[int(top) :, int(left) :]
