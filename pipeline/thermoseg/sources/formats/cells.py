"""Parse rows of numbers in text, whatever their separators, decimal marks and units."""

import re
from contextlib import suppress
from itertools import filterfalse

import numpy as np

from thermoseg.errors import UnreadableError
from thermoseg.segmentation.method import SMALLEST_SIDE
from thermoseg.sources.formats.base import Pixels

Line = tuple[int, str]  # number, text

_NO_VALUE = "na|n/a|#n/a|null"
NUMBER = re.compile(r"(?ai:[-+]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?|nan|inf))")
_ABSENT = re.compile(rf"(?i)(?<![^;])(?:|{_NO_VALUE})(?![^;])")
_RUN_OF_VALUES = re.compile(rf"(?i)(?:;(?:{NUMBER.pattern}|{_NO_VALUE})(?![^;])){{4}}")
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


def find_unit(titles: list[str], row: str) -> str | None:
    """Return "celsius", "fahrenheit" or "kelvin" if a text file names one such unit, and otherwise None.

    The unit is sought in the cells of `row`, a line of numbers, and then in `titles`, the lines above the
    numbers.
    """
    about_the_matrix = [title for title in titles if _ABOUT_THE_MATRIX.search(title)]
    cells = [row] if re.search(r"[^-+0-9.,;\t ]", row) else []  # spares bare numbers the slow patterns
    for lines in (cells, about_the_matrix):
        named = {name for name, pattern in _UNITS.items() if any(map(pattern.search, lines))}
        if len(named) == 1:
            return named.pop()
    return None


def find_delimiter(line: str) -> str:
    """Return the character that separates a row's cells, or "" for runs of spaces."""
    for delimiter in ";\t|":
        if line.count(delimiter) >= SMALLEST_SIDE // 2:
            return delimiter
    return "" if len(re.findall(r"\d +[-+\d]", line)) >= SMALLEST_SIDE // 2 else ","


def with_semicolons(line: str, delimiter: str) -> str:
    """Return a line with semicolons between its cells, and without quotes, units or padding."""
    if not line.isascii():
        line = _UNIT.sub("", line).replace("\u2212", "-").replace("\xa0", " ")
    if not delimiter:
        return ";".join(line.replace('"', "").split())
    if '"' in line:
        parts = line.split('"')
        parts[::2] = [part.replace(delimiter, ";") for part in parts[::2]]
        line = "".join(parts)
    else:
        line = line.replace(delimiter, ";")
    return ";".join(map(str.strip, line.split(";"))) if " " in line or "\t" in line else line


def is_row(line: str) -> bool:
    """Whether a line from `with_semicolons` has enough cells and numbers to be a row of pixels."""
    return line.strip(";").count(";") >= SMALLEST_SIDE - 1 and bool(_RUN_OF_VALUES.search(line))


def counts_up(cells: list[str]) -> bool:
    """Whether the cells count up by one from any number, as 1, 2, 3 or "Col 0", "Col 1", "Col 2" do."""
    matches = (re.fullmatch(r"(\D*)(\d+)\D*", cell) for cell in cells)
    starts = (match and (match[1], int(match[2]) - place) for place, match in enumerate(matches))
    first = next(starts, None)
    return first is not None and all(start == first for start in starts)


def is_absent(cell: str) -> bool:
    """Whether a cell holds a word for a missing value, such as NA."""
    return bool(cell and _ABSENT.fullmatch(cell))


def parse_numbers(rows: list[Line], delimiter: str) -> Pixels:
    """Return rows from `with_semicolons` as a 2-D array of floats, with NaN for missing values.

    `delimiter` is the file's own separator, which helps to tell decimal marks from thousands separators.
    """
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
        return _parse_floats(body).reshape(len(rows), -1)
    texts = [_ABSENT.sub("nan", line) for _, line in rows]
    for (number, _), text in zip(rows, texts, strict=True):
        if cell := next(filterfalse(NUMBER.fullmatch, text.split(";")), None):
            raise UnreadableError(f"line {number} holds {cell[:30]!r}, which is not a number")
    return _parse_floats(";".join(texts)).reshape(len(rows), -1)


def _parse_floats(cells: str) -> Pixels:
    """Parse numbers that are separated by semicolons, with Arrow, which is much faster here than NumPy.

    Buffers go in and out, since any other way would make Arrow import pandas.
    """
    import pyarrow as pa
    from pyarrow.compute import split_pattern

    text = cells.replace(",", ".").encode()
    whole = pa.StringArray.from_buffers(
        1, pa.py_buffer(np.array([0, len(text)], np.int32)), pa.py_buffer(text)
    )
    return np.from_dlpack(split_pattern(whole, ";").values.cast(pa.float32()))


def _has_thousands(body: str, delimiter: str) -> bool:
    """Whether the dot or comma in numbers such as 8.681 may separate thousands, and not decimals.

    That is so if every number in `body` has either three digits, or a small number before the mark and three
    digits after it.
    """
    units = r"\d\d?" if delimiter == "," and "," in body else "(?:[1-9]|1[0-6])"
    is_grouped = re.fullmatch(rf"(?:(?:{units}[.,]\d{{3}}|\d{{3}});)++", f"{body};")
    return bool(is_grouped and re.search("[.,]", body))
