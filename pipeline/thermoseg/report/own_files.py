"""Replacing and deleting only the files that thermoseg wrote and nobody has changed since."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import google_crc32c

from thermoseg.disk import retry_while_in_use
from thermoseg.errors import ThermosegError
from thermoseg.store.out import partial_of, replacing


def new_version_path(path: Path) -> Path:
    """Where a new output goes when the user's own file is in its place: report.new.html for report.html."""
    return path.with_name(f"{path.stem}.new{path.suffix}")


class OwnFiles:
    """One output, a file or a folder, with a journal of the checksums that thermoseg wrote its files with.

    A file whose checksum is not in the journal is the user's, and is never replaced or deleted. A checksum is
    recorded before the file appears, so a crash never makes thermoseg's file look like the user's.
    """

    def __init__(self, output: Path) -> None:
        self.output, self.folder = output, output.parent
        self.journal = output.with_name(f".{output.name}.written")
        self.hashes: dict[Path, set[str]] = defaultdict(set)  # all checksums in the journal, by file
        self.current: dict[Path, set[str]] = {}  # the files written since, which `sweep` keeps
        for line in self.journal.read_bytes().splitlines() if self.journal.exists() else ():
            with suppress(ValueError):  # a line that a crash cut short
                name, *hashes = json.loads(line)
                self.hashes[self.folder / name].update(hashes)

    @contextmanager
    def writing(self, path: Path) -> Iterator[BinaryIO]:
        """Open `path` for writing, or its `new_version_path` if the file at `path` is the user's."""
        while self.is_users(path):
            self.current[path] = self.hashes[path]  # the user may yet undo the edit
            path = new_version_path(path)
        with replacing(path) as file:
            yield file
            file.flush()
            self.current[path] = {self._record(path, partial_of(path))}

    def adopt(self, path: Path) -> None:
        """Record an existing file, with its present content, as written by thermoseg."""
        self._record(path, path)

    def sweep(self) -> None:
        """Delete the output's files that thermoseg wrote earlier, unless this object has written them again.

        So on a new object, this deletes the whole output. Files that the user has edited stay. Half-written
        files and emptied folders go too, and the journal is cut down to what this object wrote.
        """
        try:
            for path in self.hashes.keys() - self.current.keys():
                if not self.is_users(path):
                    self._delete(path)
            for path in (partial_of(self.output), *self.output.rglob(partial_of(Path("*")).name)):
                path.unlink(missing_ok=True)
        except OSError as error:
            raise ThermosegError(f"cannot delete {error.filename}: {error.strerror or error}") from None
        with replacing(self.journal) as file:
            file.writelines(self._journal_line(path, hashes) for path, hashes in self.current.items())

    def is_users(self, path: Path) -> bool:
        """Whether something is at `path` that thermoseg did not write, or that was edited since."""
        if path.is_symlink() or path.is_dir():
            return True
        # A power cut may leave a file empty, and then nothing is lost with it.
        return path.exists() and path.stat().st_size > 0 and _checksum(path) not in self.hashes.get(path, ())

    def is_complete(self) -> bool:
        """Whether the output was written before, and all files in the journal still exist."""
        return bool(self.hashes) and all(path.exists() for path in self.hashes)

    def displaced(self) -> list[Path]:
        """The files that the user has edited, beside which thermoseg has had to write under another name."""
        return sorted(path for path in self.hashes if new_version_path(path) in self.hashes)

    def _record(self, path: Path, content: Path) -> str:
        """Note in the journal that thermoseg is giving `path` the bytes of the file `content`.

        Returns their checksum.
        """
        self.hashes[path].add(digest := _checksum(content))
        with self.journal.open("ab") as file:
            file.write(self._journal_line(path, {digest}))
        return digest

    def _journal_line(self, path: Path, hashes: set[str]) -> bytes:
        return b"\n" + json.dumps([path.relative_to(self.folder).as_posix(), *sorted(hashes)]).encode()

    def _delete(self, path: Path) -> None:
        retry_while_in_use(lambda: path.unlink(missing_ok=True))
        with suppress(OSError):  # at the first folder that holds anything else
            for folder in path.relative_to(self.folder).parents[:-1]:
                (self.folder / folder).rmdir()


def _checksum(path: Path) -> str:
    """A file's size and CRC. That tells an edit as well as SHA-256 would, in a tenth of the time."""
    checksum = 0
    with path.open("rb") as file:
        while data := file.read(1 << 20):
            checksum = google_crc32c.extend(checksum, data)
        return f"{file.tell()}-{checksum:08x}"
