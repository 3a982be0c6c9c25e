"""Temperature matrices as text: rows of numbers, perhaps with titles, headings and row numbers."""

import json
import os
import re
from contextlib import suppress
from itertools import filterfalse, groupby
from typing import BinaryIO

import numpy as np

from thermoseg.errors import NotThermalError, UnreadableError
from thermoseg.segmentation.method import SMALLEST_SIDE
from thermoseg.sources.formats.base import Decoded, Facts, Pixels, check_size
from thermoseg.sources.formats.vendors import RAW_DUMP

MAX_TEXT_BYTES = 64 << 20

Line = tuple[int, str]  # number, text

_NO_VALUE = "na|n/a|#n/a|null"
_NUMBER = re.compile(r"(?ai:[-+]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?|nan|inf))")
_ABSENT = re.compile(rf"(?i)(?<![^;])(?:|{_NO_VALUE})(?![^;])")
_RUN_OF_VALUES = re.compile(rf"(?i)(?:;(?:{_NUMBER.pattern}|{_NO_VALUE})(?![^;])){{4}}")
_UNIT = re.compile("[ \xa0]?[°\ufffd][CF]?")
_UNITS = {
    "celsius": re.compile(r"(?i)(?:[°º\ufffd]|\bdeg(?:rees?)?) ?C\b|celsius|℃|[(\[]C[)\]]|\bunits?\W+C\b"),
    "fahrenheit": re.compile(
        r"(?i)(?:[°º\ufffd]|\bdeg(?:rees?)?) ?F\b|fahrenheit|℉|[(\[]F[)\]]|\bunits?\W+F\b"
    ),
    "kelvin": re.compile(r"(?i)\bkelvin|[(\[]K[)\]]|\b(?:in|units?)\W+K\b"),
}
# Not a setting such as "Reflected temperature: 20 °C", which may head a matrix of counts.
_ABOUT_THE_MATRIX = re.compile(
    r"(?i)^(?!.*(?:\d|refl|ambient|atmos|background|window|optics|count|raw))|\bunits?\b"
)


def decode(file: BinaryIO) -> Decoded:
    if file.seek(0, os.SEEK_END) > MAX_TEXT_BYTES:
        raise UnreadableError(
            f"above the limit of {MAX_TEXT_BYTES >> 20} MiB for text; save it as .npy or TIFF"
        )
    file.seek(0)
    data = file.read()
    # This tells UTF-16 from UTF-8. Other encodings lose nothing: only titles and units are not ASCII.
    text = data.decode(json.detect_encoding(data), errors="replace")
    if "\0" in text:
        raise UnreadableError(RAW_DUMP)
    values, unit = _parse(text)
    facts = Facts.of(unit=unit) if unit else Facts()
    return Decoded(1, lambda _: iter([values]), facts=lambda _: facts)


def _parse(text: str) -> tuple[Pixels, str | None]:
    """The matrix, and its unit if the file names one."""
    lines = [(number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip(' \t,;"')]
    if len(lines) < SMALLEST_SIDE:
        raise NotThermalError("text that is no matrix of numbers")
    delimiter = _delimiter(lines[len(lines) // 2][1])
    rows, titles = _find_rows([(number, _with_semicolons(line, delimiter)) for number, line in lines])
    unit = _unit([line for _, line in lines[: len(titles)]], lines[len(titles) + 1][1])
    check_size(len(rows), rows[-1][1].count(";") + 1)
    rows, titles = _without_labels(rows, titles)
    values = _without_numbering(_numbers(rows, delimiter), titles)
    if delimiter == "," and _has_split_decimals(";".join(line for _, line in rows), values):
        raise UnreadableError("commas seem to be both its separator and its decimal mark; use semicolons")
    check_size(len(values), values.shape[1], NotThermalError)
    return values, unit


def _unit(titles: list[str], row: str) -> str | None:
    """The unit that the cells carry, or else that the titles give for the matrix."""
    about_the_matrix = [title for title in titles if _ABOUT_THE_MATRIX.search(title)]
    for lines in ([row], about_the_matrix):
        named = {name for name, pattern in _UNITS.items() if any(map(pattern.search, lines))}
        if len(named) == 1:
            return named.pop()
    return None


def _delimiter(line: str) -> str:
    """What separates a row's cells; "" for runs of spaces."""
    for delimiter in ";\t|":
        if line.count(delimiter) >= SMALLEST_SIDE // 2:
            return delimiter
    return "" if len(re.findall(r"\d +[-+\d]", line)) >= SMALLEST_SIDE // 2 else ","


def _with_semicolons(line: str, delimiter: str) -> str:
    """One spelling for every row: semicolons between the cells, and no quotes, units or padding."""
    if not line.isascii():
        line = _UNIT.sub("", line).replace("\u2212", "-").replace("\xa0", " ")
    if not delimiter:
        return ";".join(line.replace('"', "").split())
    parts = line.split('"')
    parts[::2] = [part.replace(delimiter, ";") for part in parts[::2]]
    line = "".join(parts)
    return ";".join(map(str.strip, line.split(";"))) if " " in line or "\t" in line else line


def _is_row(line: str) -> bool:
    return line.strip(";").count(";") >= SMALLEST_SIDE - 1 and bool(_RUN_OF_VALUES.search(line))


def _find_rows(lines: list[Line]) -> tuple[list[Line], list[Line]]:
    """The matrix's rows, and the lines above them."""
    places = [place for place, (_, line) in enumerate(lines) if _is_row(line)]
    if len(places) < SMALLEST_SIDE:
        raise NotThermalError("text that is no matrix of numbers")
    rows, after = lines[places[0] : places[-1] + 1], lines[places[-1] + 1 :]
    widths = [line.count(";") for _, line in rows]
    if after and _NUMBER.fullmatch(after[0][1].strip(";").partition(";")[0]):
        raise UnreadableError(f"line {after[0][0]} is cut short: the file is truncated")
    usual = max(set(widths), key=widths.count)
    headings = rows[0][1].split(";")[-usual:]
    if widths[0] in (usual - 1, usual) and _counts_up(headings):  # the corner cell may be a name, or absent
        rows[0], widths[0] = (rows[0][0], ";".join(["", *headings])), usual
    for (number, _), width in zip(rows, widths, strict=True):
        if width != usual:
            raise UnreadableError(
                f"line {number} has {width + 1} cells and the others {usual + 1}: "
                "the file is truncated, or holds more than one matrix"
            )
    _refuse_stacked(rows)
    while all(line.endswith(";") for _, line in rows):
        rows = [(number, line[:-1]) for number, line in rows]
    return rows, lines[: places[0]]


def _refuse_stacked(rows: list[Line]) -> None:
    runs = [list(run) for _, run in groupby(enumerate(rows), lambda item: item[1][0] - item[0])]
    if len(runs) > 1 and len({len(run) for run in runs}) == 1 and len(runs[0]) >= SMALLEST_SIDE:
        raise UnreadableError(f"line {runs[1][0][1][0]} seems to start another matrix; save one frame a file")


def _counts_up(cells: list[str]) -> bool:
    """Whether the cells read 1, 2, 3 or "Col 1", "Col 2", "Col 3"."""
    matches = [re.fullmatch(r"(\D*)(\d+)\D*", cell) for cell in cells]
    return all(matches) and len({(m[1], int(m[2]) - place) for place, m in enumerate(matches) if m}) == 1


def _without_labels(rows: list[Line], titles: list[Line]) -> tuple[list[Line], list[Line]]:
    """Drop leading columns that are empty, count the rows in words, or name the frame once."""
    while True:
        labels = [line.partition(";")[0] for _, line in rows]
        if sum(bool(_NUMBER.fullmatch(label)) for label in labels) > 1 or any(map(_is_absent, labels[1:])):
            return rows, titles
        if any(labels[1:]) and not _counts_up(labels[1:]):
            if labels.count("") > len(labels) // 2:
                raise UnreadableError("holds several labelled matrices; save one frame a file")
            raise NotThermalError("a table with named rows, not a matrix of temperatures")
        if "." in labels[-1]:
            raise NotThermalError("a table of files, not a matrix of temperatures")
        rows = [(number, line.partition(";")[2]) for number, line in rows]
        titles = [(number, line.partition(";")[2]) for number, line in titles]


def _is_absent(cell: str) -> bool:
    return bool(cell and _ABSENT.fullmatch(cell))


def _numbers(rows: list[Line], delimiter: str) -> Pixels:
    body = ";".join(line for _, line in rows)
    if "," in body and "." in body:
        number = next(number for number, line in rows if "," in line)
        raise UnreadableError(
            f"has both commas (line {number}) and points in its numbers; use one decimal mark"
        )
    if _has_thousands(body, delimiter):
        raise UnreadableError(
            f"its numbers (line {rows[0][0]} begins {body.partition(';')[0]}) may have thousands separators; "
            "save them without, or with other than three decimals"
        )
    with suppress(ValueError):
        return _floats(body).reshape(len(rows), -1)
    texts = [_ABSENT.sub("nan", line) for _, line in rows]
    for (number, _), text in zip(rows, texts, strict=True):
        if cell := next(filterfalse(_NUMBER.fullmatch, text.split(";")), None):
            raise UnreadableError(f"line {number} holds {cell[:30]!r}, which is not a number")
    return _floats(";".join(texts)).reshape(len(rows), -1)


def _floats(cells: str) -> Pixels:
    """Arrow is four times as fast as NumPy here. Buffers go in and out, or it would import pandas."""
    import pyarrow as pa
    from pyarrow.compute import split_pattern

    text = cells.replace(",", ".").encode()
    whole = pa.StringArray.from_buffers(
        1, pa.py_buffer(np.array([0, len(text)], np.int32)), pa.py_buffer(text)
    )
    return np.from_dlpack(split_pattern(whole, ";").values.cast(pa.float32()))


def _has_split_decimals(body: str, values: Pixels) -> bool:
    """Whether every other cell is the fraction of the one before: 23,05 or 23,4."""
    if "." in body:
        return False
    low, high = sorted(values[:, first::2].mean() for first in (0, 1))
    return bool(re.search(r";0\d", body)) or low < min(9, high - 5)


def _has_thousands(body: str, delimiter: str) -> bool:
    """Whether 8.681 may be a count: beside 998, in quotes among commas, or too cold for any room."""
    units = r"\d\d?" if delimiter == "," and "," in body else "(?:[1-9]|1[0-6])"
    is_grouped = re.fullmatch(rf"(?:(?:{units}[.,]\d{{3}}|\d{{3}});)++", f"{body};")
    return bool(is_grouped and re.search("[.,]", body))


def _without_numbering(values: Pixels, titles: list[Line]) -> Pixels:
    """Drop a first row and column that go in even steps; refuse a table whose columns have names."""

    def is_even(line: Pixels) -> bool:
        steps = np.diff(line[1:])
        return bool((np.abs(steps - steps[0]) < 0.2 * np.abs(steps[0])).all())  # coordinates are rounded

    headings = titles[-1][1].strip(";").split(";")[1:] if titles else []
    is_header = len(headings) >= values.shape[1] - 2 and all(headings)
    are_letters = all(re.fullmatch("[A-Z]{1,3}", heading) for heading in headings)  # a spreadsheet's
    if is_header and not are_letters and not _counts_up(headings):
        raise NotThermalError("a table with named columns, not a matrix of temperatures")
    top, left = (is_even(lines[0]) and not is_even(lines[2]) for lines in (values, values.T))
    if (
        not left
        and (np.diff(values[1:SMALLEST_SIDE, 0]) == 1).all()
        and not is_even(values[:SMALLEST_SIDE, 2])
    ):
        raise UnreadableError("its row numbers skip or start again; save one whole frame a file")
    return values[int(top) :, int(left) :]
