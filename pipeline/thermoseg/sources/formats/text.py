"""Text files of numbers, which hold either one frame as a matrix, or a sensor's log.

A sensor's log has many small frames, which lie one on each line or one below another.
"""

import json
import os
from itertools import takewhile
from typing import BinaryIO

from thermoseg.errors import NotThermalError, UnreadableError
from thermoseg.sources.formats.base import Decoded, FrameFacts, FrameShape
from thermoseg.sources.formats.cells import Line, find_delimiter, find_unit, is_row, with_semicolons
from thermoseg.sources.formats.matrix import parse_matrix, refuse_cut_number
from thermoseg.sources.formats.sensor_log import decode_log
from thermoseg.sources.formats.vendors import RAW_DUMP

MAX_TEXT_BYTES = 64 << 20


def decode(file: BinaryIO, frame_shape: FrameShape | None) -> Decoded:
    """Open a text file: as a log if it holds several frames of `frame_shape`, and else as one frame."""
    text = _read_text(file)
    if not (written := _filled_lines(text)):
        raise NotThermalError("text that is no matrix of numbers")
    middle = len(written) // 2
    delimiter = find_delimiter(max((line for _, line in written[middle : middle + 3]), key=len))
    lines = [(number, with_semicolons(line, delimiter)) for number, line in written]
    titles = len(list(takewhile(lambda line: not is_row(line[1]), lines)))
    second_row = written[min(titles + 1, len(written) - 1)][1]  # the first may hold headings
    unit = find_unit([line for _, line in written[:titles]], second_row)
    facts = FrameFacts.calibrated(unit=unit) if unit else FrameFacts()
    if frame_shape and (log := decode_log(lines, delimiter, frame_shape, facts)):
        return log
    values = parse_matrix(lines, delimiter, frame_shape)
    if not text[-1].isspace():
        refuse_cut_number(lines)
    return Decoded(1, lambda _: iter([values]), facts=lambda _: facts)


def _read_text(file: BinaryIO) -> str:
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
    return text


def _filled_lines(text: str) -> list[Line]:
    """Return the lines that are not empty, each with its number."""
    lines = text.splitlines() if "\r" in text else text.split("\n")  # the second is several times as fast
    return [(number, line) for number, line in enumerate(lines, 1) if line.strip(' \t,;"')]
