"""Listing and opening the files of a folder on a disk."""

import math
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from thermoseg.disk import change_time, long_path
from thermoseg.sources.filesystems.trees import (
    BROKEN_LINK,
    FILES_AT_A_TIME,
    HIDDEN,
    UNSTAMPED,
    Entries,
    Subfolder,
    TooManyFiles,
)


def _folder_identity(folder: str | Path, status: os.stat_result) -> tuple[int, int] | str:
    """Return a value that all paths to one folder share.

    That is the inode, except on the Windows shares and cloud drives that give every folder the inode 0.
    """
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(folder)


def _stamp(path: str | Path, status: os.stat_result) -> str:
    """Return a text that changes whenever a local file is edited or replaced.

    `mv` and `cp -p` keep the modification time, so the inode and the change time are included too.
    """
    return f"{status.st_mtime_ns} {change_time(path, status)} {status.st_ino}"


@dataclass(frozen=True)
class LocalFolder:
    """A local folder, or one local file standing as a dataset."""

    root: str

    def check(self) -> None:
        if not Path(self.root).is_file():
            with os.scandir(self.root) as children:
                if next(children, None) is None:
                    raise OSError("the folder is empty (is a share not mounted?)")

    def stamp(self, path: str) -> object:
        file = Path(self._on_disk(path))
        status = file.stat()
        return status.st_size, _stamp(file, status)

    def open(self, path: str) -> BinaryIO:
        try:
            return open(self._on_disk(path), "rb")  # noqa: PTH123 (making a Path takes longer than the call)
        except (NotADirectoryError, FileNotFoundError):  # the second is Windows' word for the first
            if path != Path(self.root).name or not Path(self.root).is_file():
                raise
            return Path(self.root).open("rb")

    def entries(self, skip: Sequence[str], most: float) -> Entries:
        root = Path(self.root)
        if stat.S_ISREG((status := root.stat()).st_mode):
            return {root.name: (status.st_size, _stamp(root, status))}
        pending, found = [self.top_folder(skip)], Entries()
        while pending:
            files, below = self.list_folder(pending.pop(), most=most - len(found))
            found |= files
            pending += below
        return found

    def top_folder(self, skip: Sequence[str]) -> Subfolder:
        """Return the dataset's own folder as a `Subfolder`. Listings below it leave out `skip`."""
        root = Path(self.root)
        # A link to a folder above itself would loop.
        closed = [root, *root.resolve().parents, *filter(Path.exists, map(Path, skip))]
        return Subfolder("", frozenset(_folder_identity(path, path.stat()) for path in closed))

    def list_folder(
        self, folder: Subfolder, stamps: bool = True, most: float = math.inf
    ) -> tuple[Entries, list[Subfolder]]:
        """List the files and folders directly inside a folder.

        Without `stamps`, each file gets the placeholder `UNSTAMPED` for its size and stamp, which is quicker.
        With more than `most` files, `TooManyFiles` is raised.
        """
        below = list[Subfolder]()
        found = dict(islice(self._scan(folder, stamps, below), None if most == math.inf else int(most) + 1))
        if len(found) > most:
            raise TooManyFiles
        return found, below

    def stream_entries(self, skip: Sequence[str]) -> Iterator[Entries]:
        if Path(self.root).is_file():
            yield self.entries(skip, math.inf)
            return
        pending = [self.top_folder(skip)]
        while pending:
            yield from _in_portions(self._scan(pending.pop(), False, pending))

    def stamp_files(self, paths: Iterable[str]) -> Entries:
        """Return the size and stamp of each path. A file that has vanished meanwhile is left out."""
        found = Entries()
        for path in paths:
            with suppress(FileNotFoundError):
                file = self._on_disk(path)
                status = os.stat(file)  # noqa: PTH116 (making a Path takes longer than the call)
                found[path] = status.st_size, _stamp(file, status)
        return found

    def _scan(
        self, folder: Subfolder, stamps: bool, below: list[Subfolder]
    ) -> Iterator[tuple[str, tuple[int, str]]]:
        """Yield the path and entry of each file directly inside a folder, and add sub-folders to `below`.

        Without `stamps`, the entry of a plain file is `UNSTAMPED`, which saves asking the disk about the
        file.
        """
        prefix, closed_folders = folder
        with os.scandir(self._on_disk(prefix)) as children:
            for child in children:
                if HIDDEN.match(child.name):
                    continue
                if not stamps and child.is_file(follow_symlinks=False):
                    yield prefix + child.name, UNSTAMPED
                    continue
                path = long_path(child.path)
                try:
                    status = os.stat(path)  # noqa: PTH116 (on Windows, `child.stat` gives no inode)
                except OSError:
                    if child.is_symlink():
                        yield prefix + child.name, BROKEN_LINK
                    elif os.path.lexists(path) or not os.access(self._on_disk(prefix), os.X_OK):
                        raise
                    continue
                if stat.S_ISREG(status.st_mode):
                    yield prefix + child.name, (status.st_size, _stamp(path, status))
                elif (
                    stat.S_ISDIR(status.st_mode)
                    and (identity := _folder_identity(path, status)) not in closed_folders
                ):
                    below.append(Subfolder(f"{prefix}{child.name}/", closed_folders | {identity}))

    def _on_disk(self, path: str) -> str:
        return long_path(f"{self.root}/{path}")


def _in_portions(files: Iterator[tuple[str, tuple[int, str]]]) -> Iterator[Entries]:
    while portion := dict(islice(files, FILES_AT_A_TIME)):
        yield portion
