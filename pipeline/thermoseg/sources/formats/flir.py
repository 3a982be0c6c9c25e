"""FLIR's FFF format. A SEQ or CSQ recording has an FFF section for each frame, and a JPEG may embed one."""

import io
import os
import struct
from collections.abc import Iterator, Sequence
from functools import cache
from typing import BinaryIO, NamedTuple

import numpy as np

from thermoseg.errors import UnreadableError
from thermoseg.sources.formats.base import Decoded, FrameFacts, FrameShape, Pixels, check_size
from thermoseg.sources.formats.calibration import byte_order, calibration_in, celsius, clock_in

_MAGIC = b"FFF\0"
RAW_DATA, CAMERA_INFO = 1, 32
_HEADER_BYTES = _ENTRY_BYTES = 32
_MAX_PADDING = 4096


class RecordExtent(NamedTuple):
    """The bytes of a file that one record takes, such as a frame's counts or its calibration."""

    start: int
    end: int


def decode(file: BinaryIO, frame_shape: FrameShape | None) -> Decoded:
    """Open a SEQ or CSQ recording, whose frames are the sensor's counts."""
    starts = _frame_starts(file)

    def read(indices: Sequence[int]) -> Iterator[Pixels]:
        for index in indices:
            yield counts_in(file, records_at(file, starts[index])[RAW_DATA])

    def info_of(index: int) -> bytes:
        records = records_at(file, starts[index])
        return camera_info(file, records) if CAMERA_INFO in records else b""

    first_info = cache(lambda: info_of(0))

    def facts(index: int) -> FrameFacts:
        info = info_of(index)
        now, start = clock_in(info), clock_in(first_info())
        # Some cameras stamp every frame alike, or calibrate only the first.
        time = (now - start) / 1000 if now and start and (now != start or not index) else None
        try:
            calibration = calibration_in(info or first_info())
            if np.isfinite(celsius(np.arange(0, 65536, 4096), calibration)).any():
                return FrameFacts.calibrated(time, unit="counts", flir=calibration)
        except UnreadableError:
            pass  # the counts are sound, and are reported as counts
        return FrameFacts(time)

    is_cut_short = not _is_frame_complete(file, starts[-1])
    return Decoded(len(starts), read, radiometric=True, is_cut_short=is_cut_short, facts=facts)


def _is_frame_complete(file: BinaryIO, start: int) -> bool:
    try:
        return records_at(file, start)[RAW_DATA].end <= file.seek(0, os.SEEK_END)
    except (UnreadableError, KeyError):
        return False


def camera_info(file: BinaryIO, records: dict[int, RecordExtent]) -> bytes:
    """Return the bytes of the CameraInfo record, which holds the calibration and the time."""
    start, end = records[CAMERA_INFO]
    return read_exactly(file, start, min(end - start, _MAX_PADDING))


def read_exactly(file: BinaryIO, start: int, size: int) -> bytes:
    """Return `size` bytes from `start`, and refuse a file that ends before them."""
    file.seek(start)
    if len(data := file.read(size)) < size:
        raise UnreadableError("the file is truncated")
    return data


def records_at(file: BinaryIO, start: int) -> dict[int, RecordExtent]:
    """Return where the records of the FFF section at `start` lie, by their type, such as `RAW_DATA`."""
    header = read_exactly(file, start, _HEADER_BYTES)
    if header.startswith(b"AFF\0"):
        raise UnreadableError(
            "FLIR's older AFF format is not read; export it from FLIR's software as 16-bit TIFF"
        )
    if not header.startswith(_MAGIC):
        raise UnreadableError(f"no FLIR frame at byte {start}: the file is damaged, or not FLIR's")
    order = "<" if header[20] else ">"  # the version, about 100, shows the byte order
    directory, entries = struct.unpack_from(f"{order}II", header, 24)
    table = read_exactly(file, start + directory, min(entries, 1024) * _ENTRY_BYTES)
    return {
        kind: RecordExtent(start + offset, start + offset + size)
        for kind, offset, size in struct.iter_unpack(f"{order}H10xII12x", table)
        if kind
    }


def _frame_starts(file: BinaryIO) -> list[int]:
    """Return the byte at which each frame's FFF section begins.

    If a section is damaged, its start is repeated for each frame that the rest of the file has room for.
    Reading any of those frames then reports the damage.
    """
    size = file.seek(0, os.SEEK_END)
    starts: list[int] = []
    start = 0
    while start < size:
        try:
            records = records_at(file, start)
        except UnreadableError:
            # Earlier frames are sound. Each frame that the rest has room for will report the damage.
            return starts + [start] * max(1, (size - start) * len(starts) // max(start, 1))
        if RAW_DATA in records:
            starts.append(start)
        end = max([start + _HEADER_BYTES, *(record.end for record in records.values())])
        file.seek(end)
        following = file.read(_MAX_PADDING)
        if len(following) < _MAX_PADDING and not any(following):
            break
        stride = end + max(following.find(_MAGIC), 0) - start
        start += stride
        # After the first, frames are mostly of one length, and then need not be visited.
        is_second = len(starts) == 2 and RAW_DATA in records
        if is_second and (size - start) % stride == 0 and read_exactly(file, size - stride, 4) == _MAGIC:
            return [*starts, *range(start, size, stride)]
    if not starts:
        raise UnreadableError("a FLIR file without thermal frames")
    return starts


def counts_in(file: BinaryIO, record: RecordExtent) -> Pixels:
    """Return the sensor's counts in a `RAW_DATA` record, whether stored plain, as PNG or as JPEG-LS."""
    head = read_exactly(file, record.start, _HEADER_BYTES + 4)
    order = byte_order(head)
    width, height = struct.unpack_from(f"{order}HH", head, 2)
    check_size(height, width)
    start, signature = record.start + _HEADER_BYTES, head[_HEADER_BYTES:]
    if signature == b"\x89PNG":
        from thermoseg.sources.formats import picture

        png = picture.decode(io.BytesIO(read_exactly(file, start, record.end - start)), None)
        counts = next(png.read([0]))
        # Most cameras write their PNGs in the wrong byte order, which shows as noise.
        return min(counts.byteswap(), counts, key=lambda way: np.abs(np.diff(way.astype(np.int32))).sum())
    if signature.startswith(b"\xff\xd8\xff") and record.end - start != 2 * width * height:
        from imagecodecs import jpegls_decode

        counts = np.empty((height, width), np.uint16)  # so that a picture of another size is refused
        return jpegls_decode(read_exactly(file, start, record.end - start), out=counts)
    if record.end - start < 2 * width * height:
        raise UnreadableError("a FLIR frame is shorter than its stated size")
    return np.frombuffer(read_exactly(file, start, 2 * width * height), f"{order}u2").reshape(height, width)
