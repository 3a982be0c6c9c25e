"""Where a dataset lies: a local folder or file, a zip archive, or a URL."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

from thermoseg.errors import ThermosegError
from thermoseg.sources.filesystems.archive import ZipArchive
from thermoseg.sources.filesystems.local import LocalFolder
from thermoseg.sources.filesystems.remote import Bucket, remote_tree
from thermoseg.sources.filesystems.trees import (
    UNSTAMPED,
    Entries,
    FileTree,
    Subfolder,
    TooManyFiles,
)
from thermoseg.sources.filesystems.urls import file_name, is_link, without_secrets

_ZIP_SUFFIX = re.compile(r"(?i)\.zip(?=$|[/\\])")


def is_absolute(path: str) -> bool:
    """Whether a path needs no folder to start from: a URL, an absolute path, or one that begins ~/."""
    return "://" in path or path.startswith(("~/", f"~{os.sep}")) or Path(path).is_absolute()


def folder_and_name(url: str) -> tuple[str, str]:
    """Split a path or URL into its folder and its file's name.

    A signed link gives access to one file only, so the whole link serves as the folder.
    """
    if is_link(url):
        return url, file_name(url)
    if "://" not in url:
        return os.path.split(url)
    folder, _, name = url.rpartition("/")
    return folder, name


def lies_in(place: str | Path, folder: str | Path) -> bool:
    """Whether a path or URL is `folder` or lies below it, by their names alone."""
    if "://" in str(place) or "://" in str(folder):
        return f"{place}/".startswith(f"{str(folder).rstrip('/')}/")
    return Path(place).is_relative_to(folder)


@dataclass(frozen=True, repr=False)
class Location:
    """The place where a dataset's files lie, with methods to list and open the files.

    A location holds no connection, and so can be sent to workers.
    """

    url: str

    def __post_init__(self) -> None:
        url = os.fspath(self.url)
        if url.startswith("file://"):
            url = re.sub(r"^/(?=[A-Za-z]:/)", "", unquote(url.removeprefix("file://")))  # as in /C:/faces
        if "://" not in url:
            url = os.path.normpath(Path(url).expanduser().absolute())
        elif not is_link(url):
            url = url.rstrip("/")
        object.__setattr__(self, "url", url)

    def __str__(self) -> str:
        """The URL without its password or query, for messages and keys."""
        return without_secrets(self.url)

    def __repr__(self) -> str:
        return f"Location({str(self)!r})"

    @property
    def name(self) -> str:
        """The dataset's default name: the last part of its path or URL, without .zip."""
        name = file_name(self.url) if is_link(self.url) else folder_and_name(str(self))[1]
        return re.sub(r"(?i)\.zip$", "", name) or "dataset"

    def open(self, path: str) -> BinaryIO:
        """Open one file, seekable, by its relative path. Every failure is an OSError."""
        return self._tree().open(path)

    def check(self) -> None:
        """Raise ThermosegError if the dataset cannot be reached from this process."""
        with self._reporting_unreachable():
            self._tree().check()

    def entries(self, skip: Sequence[str] = (), most: float = math.inf) -> Entries:
        """List the size and stamp of every file that is not hidden, by relative path.

        The local folders in `skip` are left out. With more than `most` files, `TooManyFiles` is raised. A
        place that is empty or cannot be reached raises ThermosegError.
        """
        with self._reporting_unreachable():
            entries = self._tree().entries(skip, most)
        if len(entries) > most:
            raise TooManyFiles
        if not entries:
            raise ThermosegError(f"{self}: holds no files (is a share not mounted?)")
        return entries

    def stream_entries(self, skip: Sequence[str] = ()) -> Iterator[Entries]:
        """List the files a few thousand at a time, in any order.

        For speed, a local file gets the placeholder `UNSTAMPED` for its size and stamp. See `with_stamps`.
        """
        with self._reporting_unreachable():
            tree = self._tree()
            if isinstance(tree, LocalFolder | Bucket | ZipArchive):
                yield from tree.stream_entries(skip)
            else:
                yield tree.entries(skip, math.inf)

    def with_stamps(self, entries: Entries, paths: Iterable[str]) -> Entries:
        """Return the entries, with the real size and stamp for each of `paths` that was `UNSTAMPED`."""
        lacking = {path for path in paths if entries.get(path) == UNSTAMPED}
        with self._reporting_unreachable():
            return entries | LocalFolder(self.url).stamp_files(sorted(lacking))

    def dropped_folder(self) -> str:
        """Return the name of the folder that was removed from the start of every path in a zip archive.

        That is `ada` for ada.zip, if all its members lie in ada/. The result is '' if there is no such
        folder, or no archive.
        """
        with self._reporting_unreachable():
            return tree.dropped_folder() if isinstance(tree := self._tree(), ZipArchive) else ""

    def top_folder(self, skip: Sequence[str]) -> Subfolder | None:
        """Return the dataset's own folder, from which `list_folder` can go down. `skip` is as for `entries`.

        The result is None for a place that cannot be listed folder by folder, such as an archive.
        """
        tree = self._tree()
        return tree.top_folder(skip) if isinstance(tree, LocalFolder | Bucket) else None

    def list_folder(
        self, folder: Subfolder, stamps: bool, most: float = math.inf
    ) -> tuple[Entries, list[Subfolder]]:
        """List the files and sub-folders directly inside `top_folder`, or inside a sub-folder of that.

        Without `stamps`, local files come `UNSTAMPED`. More than `most` files may raise `TooManyFiles`.
        """
        tree = self._tree()
        assert isinstance(tree, LocalFolder | Bucket)
        with self._reporting_unreachable():
            return tree.list_folder(folder, stamps, most)

    def read(self, path: str) -> bytes:
        """The bytes of a file that a setting names: relative to the dataset, absolute, or a URL."""
        with self.open_named(path) as file:
            return file.read()

    def open_named(self, path: str) -> BinaryIO:
        """Open a file that a setting names: relative to the dataset, absolute, or a URL."""
        if not is_absolute(path):
            return self.open(path)
        folder, name = folder_and_name(path)
        return Location(folder).open(name)

    def _split_at_archive(self) -> tuple[str, str] | None:
        """Return the URL of the zip archive that holds the dataset, and the dataset's folder in it.

        The result is None if the dataset lies in no archive.
        """
        if is_link(self.url):
            return (self.url, "") if ".zip" in (str(self)[-4:].lower(), self.url[-4:].lower()) else None
        for suffix in _ZIP_SUFFIX.finditer(self.url):
            archive, inner_folder = self.url[: suffix.end()], self.url[suffix.end() + 1 :]
            is_bucket_or_host = "://" in archive and "/" not in archive.partition("://")[2]
            is_local_folder = "://" not in archive and Path(archive).is_dir()
            if not (is_bucket_or_host or is_local_folder):
                return archive, inner_folder.replace(os.sep, "/")
        return None

    @property
    def is_in_archive(self) -> bool:
        return self._split_at_archive() is not None

    def _tree(self) -> FileTree:
        if archive_and_folder := self._split_at_archive():
            folder, name = folder_and_name(archive_and_folder[0])
            holder = remote_tree(folder) if "://" in folder else LocalFolder(folder)
            return ZipArchive(holder, name, archive_and_folder[1])
        return remote_tree(self.url) if "://" in self.url else LocalFolder(self.url)

    @contextmanager
    def _reporting_unreachable(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = error.strerror or error
            raise ThermosegError(f"{error.filename or self}: cannot be read: {cause}") from None
