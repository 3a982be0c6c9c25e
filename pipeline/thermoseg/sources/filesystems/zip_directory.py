"""The list of a zip archive's members, kept in a database on disk.

Python's `ZipFile` would hold that list in memory, at 600 bytes a member in every worker.
"""

import io
import os
import struct
import threading
import weakref
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import IO, BinaryIO

from thermoseg.sources.scratch import scratch_database

RECORDS = 8192  # the members that are parsed, or listed, at a time
_UTF8_FLAG = 0x800
# From the format's specification, with only the fields that are needed here.
_END = struct.Struct("<4s8xLL2x")  # its mark, and the directory's size and offset
_END_64 = struct.Struct("<4s36xQQ4s16x")  # the same, and the mark of the locator that follows it
_RECORD = struct.Struct("<28xHHH12x")  # the lengths of a member's name, extra field and comment
_LONGEST_COMMENT = 0xFFFF
_FIELDS = ("header_offset", "flag_bits", "compress_type", "compress_size", "file_size", "CRC")


class ZipDirectory:
    """The files in one zip archive, by their paths in the dataset.

    The object keeps the archive's `file` open, and closes it when the object is garbage-collected.
    """

    def __init__(self, file: BinaryIO, top_of: Callable[[str], str | None]) -> None:
        """`top_of` returns the folders to remove from a member's path, or None to leave the member out."""
        self.removed_tops = set[str]()  # such as "study/", or "" for a path that stays whole
        with ExitStack() as unless_read:
            unless_read.enter_context(file)
            self._database = unless_read.enter_context(scratch_database())
            self._database.execute(f"CREATE TABLE members (path TEXT, top, name TEXT, {', '.join(_FIELDS)})")
            rows = self._member_rows(file, top_of)
            self._database.executemany("INSERT INTO members VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
            self._database.execute("CREATE INDEX by_path ON members (path)")
            if len(self.removed_tops) > 1:
                self._refuse_shared_paths()
            weakref.finalize(self, unless_read.pop_all().close)
        self._lock = threading.Lock()
        self._archive = _archive_from_records(b"")  # this can open any member whose `ZipInfo` it is given
        self._archive.fp = file

    def stream_entries(self) -> Iterator[dict[str, tuple[int, str]]]:
        """Yield the members' sizes and stamps by path, `RECORDS` members at a time.

        A stamp is the member's checksum. If two members have the same path, the later one counts.
        """
        query = """SELECT path, file_size, CRC, max(rowid) FROM members WHERE path > ?
            GROUP BY path ORDER BY path LIMIT ?"""
        after = ""
        while True:
            with self._lock:
                rows = self._database.execute(query, [after, RECORDS]).fetchall()
            if not rows:
                return
            yield {path: (size, f"{crc:08x}") for path, size, crc, _ in rows}
            after = rows[-1][0]

    def open(self, path: str) -> tuple[IO[bytes], int]:
        """Open the member at a path, and return the open member and its size."""
        query = f"SELECT name, {', '.join(_FIELDS)} FROM members WHERE path = ? ORDER BY rowid DESC"
        with self._lock:
            rows = self._database.execute(query, [path]).fetchall()
        if not rows:
            raise FileNotFoundError("no such file in the archive")
        name, *values = rows[0]
        info = zipfile.ZipInfo(name)
        for field, value in zip(_FIELDS, values, strict=True):
            setattr(info, field, value)
        if info.flag_bits & 1:
            raise OSError("the archive needs a password; unpack it first")
        return self._archive.open(info), info.file_size

    def _member_rows(
        self, file: BinaryIO, top_of: Callable[[str], str | None]
    ) -> Iterator[tuple[object, ...]]:
        for info in _read_members(file):
            path = _path_of(info)
            if path and not path.endswith("/") and (top := top_of(path)) is not None:
                self.removed_tops.add(top)
                yield path[len(top) :], top, info.orig_filename, *(getattr(info, field) for field in _FIELDS)

    def _refuse_shared_paths(self) -> None:
        """Raise if removing a top folder has given two members one path, since one would hide the other."""
        query = "SELECT path, min(top), max(top) FROM members GROUP BY path HAVING min(top) != max(top)"
        for path, top, other_top in self._database.execute(query).fetchmany(1):
            raise OSError(
                f"{top}{path} and {other_top}{path} would both be {path}: "
                f"rename the archive, or add /{other_top.rstrip('/')} to its path"
            )


def _path_of(info: zipfile.ZipInfo) -> str:
    """Return a member's relative path, with forward slashes.

    macOS and Linux write UTF-8 names without saying so, and zipfile then decodes them as code page 437.
    """
    name = info.filename
    if not info.flag_bits & _UTF8_FLAG and not name.isascii():
        with suppress(UnicodeError):  # it really is code page 437, as from Windows
            name = name.encode("cp437").decode()
    return name.replace("\\", "/").removeprefix("./").lstrip("/")


def _archive_from_records(records: bytes) -> zipfile.ZipFile:
    """Build an archive in memory from raw directory records alone, so that `zipfile` can parse them."""
    return zipfile.ZipFile(io.BytesIO(records + _END.pack(b"PK\5\6", len(records), 0)))


def _read_members(file: BinaryIO) -> Iterator[zipfile.ZipInfo]:
    """Yield every record of an archive's directory, holding only `RECORDS` of them at a time."""
    start, left, stated_start = _locate_directory(file)
    file.seek(start)
    while left > 0:
        records = list[bytes]()
        while left > 0 and len(records) < RECORDS:
            if len(head := file.read(_RECORD.size)) < _RECORD.size:
                raise zipfile.BadZipFile("its directory is cut short")
            records.append(head + file.read(sum(_RECORD.unpack(head))))
            left -= len(records[-1])
        for info in _archive_from_records(b"".join(records)).infolist():
            info.header_offset += start - stated_start  # a self-extracting archive has a program in front
            yield info


def _locate_directory(file: BinaryIO) -> tuple[int, int, int]:
    """Return the directory's real offset, its size, and the offset that the archive states."""
    tail_start = file.seek(max(0, file.seek(0, os.SEEK_END) - _LONGEST_COMMENT - _END.size - _END_64.size))
    tail = file.read()
    if (end := tail.rfind(b"PK\5\6", 0, max(0, len(tail) - _END.size + 4))) < 0:
        raise zipfile.BadZipFile("it is not a zip file")
    _, size, stated_start = _END.unpack_from(tail, end)
    if end >= _END_64.size:
        mark, *wide, locator = _END_64.unpack_from(tail, end - _END_64.size)
        if (mark, locator) == (b"PK\6\6", b"PK\6\7"):
            (size, stated_start), end = wide, end - _END_64.size
    if (start := tail_start + end - size) < 0:
        raise zipfile.BadZipFile("its directory is damaged")
    return start, size, stated_start
