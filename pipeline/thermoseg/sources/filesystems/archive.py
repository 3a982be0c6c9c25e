"""Listing and opening the members of a zip archive, local or remote."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, BinaryIO

from thermoseg.sources.filesystems import trees
from thermoseg.sources.filesystems.trees import HIDDEN, ArchiveHolder, Entries, TooManyFiles, as_os_errors
from thermoseg.sources.filesystems.zip_directory import ZipDirectory
from thermoseg.sources.names import fold


@dataclass(frozen=True)
class ZipArchive:
    """The files in a zip archive, read without unpacking it. The archive is the file `name` in `holder`."""

    holder: ArchiveHolder
    name: str
    inner_folder: str = ""  # such as "2024/study", if only that folder of the archive is wanted

    def check(self) -> None:
        self._directory()

    def entries(self, skip: Sequence[str], most: float) -> Entries:
        found = Entries()
        for portion in self.stream_entries(skip):
            found |= portion
            if len(found) > most:
                raise TooManyFiles
        return found

    def stream_entries(self, skip: Sequence[str]) -> Iterator[Entries]:
        return self._directory().stream_entries()

    def dropped_folder(self) -> str:
        """Return the name of the folder that was removed from all paths, or '' if there is none."""
        tops = self._directory().removed_tops
        return min(tops).rstrip("/").rpartition("/")[2] if len(tops) == 1 else ""

    def top_of(self, member: str) -> str | None:
        """Return the leading folders to remove from a member's path, to get its path within the dataset.

        Those are a top folder that bears the archive's name, as study/ in study.zip, and `inner_folder`. The
        result depends on no other member. It is None for a hidden member, or one outside `inner_folder`.
        """
        if HIDDEN.search(member):
            return None
        first, slash, _ = member.partition("/")
        namesake = first + slash if slash and fold(f"{first}.zip") == fold(self.name) else ""
        if not self.inner_folder:
            return namesake
        tops = f"{self.inner_folder}/", f"{namesake}{self.inner_folder}/"
        return next(filter(member.startswith, tops), None)

    def open(self, path: str) -> BinaryIO:
        directory = self._directory()
        with as_os_errors():
            member, size = directory.open(path)
            with member:
                return (
                    io.BytesIO(member.read())
                    if size <= trees.WHOLE_FILE_BYTES
                    else _unpack_to_temporary_file(member)
                )

    def _directory(self) -> ZipDirectory:
        with as_os_errors():
            return _open_archive(self, self.holder.stamp(self.name), os.getpid())


def _unpack_to_temporary_file(member: IO[bytes]) -> BinaryIO:
    """Copy a large member out, since each seek backwards in an archive unpacks from the start again."""
    with ExitStack() as unless_copied:
        copy = unless_copied.enter_context(tempfile.TemporaryFile())
        shutil.copyfileobj(member, copy)
        copy.seek(0)
        unless_copied.pop_all()
    return copy


@lru_cache(maxsize=8)
def _open_archive(archive: ZipArchive, stamp: object, process: int) -> ZipDirectory:
    """Read an archive's directory, once for each version of the archive and each process.

    A forked process needs its own copy, because it would otherwise share the parent's file offset.
    """
    return ZipDirectory(archive.holder.open(archive.name), archive.top_of)
