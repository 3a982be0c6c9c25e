"""Where a dataset lies: a local folder or file, a zip archive, or a URL."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

from thermoseg.errors import ThermosegError
from thermoseg.sources.filesystems import (
    Archive,
    Bucket,
    Entries,
    Folder,
    Place,
    TooManyFiles,
    Tree,
    remote_tree,
)


def is_absolute(path: str) -> bool:
    return "://" in path or path.startswith("~/") or Path(path).is_absolute()


@dataclass(frozen=True)
class Location:
    """A value that holds no connection, so it can be sent to workers."""

    url: str

    def __post_init__(self) -> None:
        url = os.fspath(self.url)
        if url.startswith("file://"):
            url = unquote(url.removeprefix("file://"))
        url = url.rstrip("/") if "://" in url else os.path.normpath(Path(url).expanduser().absolute())
        object.__setattr__(self, "url", url)

    def __str__(self) -> str:
        """The URL without its password or query, for messages."""
        return re.sub(r"(?<=://)[^/]*@|\?.*", "", self.url) if "://" in self.url else self.url

    @property
    def name(self) -> str:
        """The dataset's default name."""
        name = str(self).rpartition("/")[2]
        return re.sub(r"(?i)\.zip$", "", name) or "dataset"

    def open(self, path: str) -> BinaryIO:
        """Open one file, seekable, by its relative path. Every failure is an OSError."""
        return self._tree().open(path)

    def check(self) -> None:
        """Raise ThermosegError if the dataset cannot be reached from this process."""
        try:
            self._tree().check()
        except OSError as error:
            raise self._unreachable(error) from None

    def entries(self, skip: Sequence[str] = (), most: float = math.inf) -> Entries:
        """The size and stamp of every file that is not hidden, by relative path, if there are at `most`."""
        try:
            entries = self._tree().entries(skip, most)
        except OSError as error:
            raise self._unreachable(error) from None
        if len(entries) > most:
            raise TooManyFiles
        if not entries:
            raise ThermosegError(f"{self}: holds no files (is a share not mounted?)")
        return entries

    def top(self, skip: Sequence[str]) -> Place | None:
        """Where to start a listing folder by folder. None for an archive, or the like, that has no such."""
        tree = self._tree()
        return tree.top(skip) if isinstance(tree, Folder | Bucket) else None

    def folder(self, place: Place, stamps: bool) -> tuple[Entries, list[Place]]:
        """The files and the folders directly inside `top`, or inside a folder that this has returned."""
        tree = self._tree()
        assert isinstance(tree, Folder | Bucket)
        try:
            return tree.folder(place, stamps)
        except OSError as error:
            raise self._unreachable(error) from None

    def read(self, path: str) -> bytes:
        """The bytes of a file that a setting names: relative to the dataset, absolute, or a URL."""
        folder, _, name = path.rpartition("/")
        with Location(folder or "/").open(name) if is_absolute(path) else self.open(path) as file:
            return file.read()

    def _tree(self) -> Tree:
        if self.url.lower().endswith(".zip") and not Path(self.url).is_dir():
            folder, _, name = self.url.rpartition("/")
            return Archive(remote_tree(folder) if "://" in folder else Folder(folder or "/"), name)
        return remote_tree(self.url) if "://" in self.url else Folder(self.url)

    def _unreachable(self, error: OSError) -> ThermosegError:
        return ThermosegError(f"{error.filename or self}: cannot be read: {error.strerror or error}")
