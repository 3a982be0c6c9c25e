"""Opening and hashing a dataset's files on a worker, and saying why one could not be read."""

import hashlib
import io
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO

from thermoseg.errors import NotThermalError, ThermosegError, UnreadableError
from thermoseg.sources.filesystems.location import Location
from thermoseg.store.keys import key_of
from thermoseg.store.objects import is_remote
from thermoseg.store.schema import Row

READ_WHOLE = 1 << 24  # bytes; larger files are read by range
READ_AHEAD = 6  # files


class _StillBeingWritten(UnreadableError):
    def __str__(self) -> str:
        return "changed while it was being read (still being copied?); the next run will try again"


def hash_files(location: Location, files: Sequence[Row]) -> list[str]:
    """Return each file's content key, or '' for a file that cannot be read."""
    keys = [""] * len(files)
    for position, (file, opened) in enumerate(open_each_file(location, files)):
        with suppress(OSError, ThermosegError), opened as stream:
            keys[position] = content_key(stream, file)
    return keys


def open_each_file(
    location: Location, files: Sequence[Row]
) -> Iterator[tuple[Row, AbstractContextManager[BinaryIO]]]:
    """Yield each file's row with a context manager that opens the file, and raises if that fails.

    Small files at a URL are downloaded ahead on threads, since most of the time goes in waiting.
    """

    def fetch(file: Row) -> BinaryIO | None:
        if file["size"] > READ_WHOLE:
            return None
        with location.open(file["path"]) as stream:
            return io.BytesIO(stream.read())

    @contextmanager
    def opened(file: Row, ahead: Callable[[], BinaryIO | None]) -> Iterator[BinaryIO]:
        try:
            with ahead() or location.open(file["path"]) as stream:
                if stream.seek(0, io.SEEK_END) != file["size"]:
                    raise _StillBeingWritten
                stream.seek(0)
                yield stream
        except OSError:
            location.check()  # if the whole source has gone, the run fails
            raise

    if not is_remote(location.url):  # on a disk, threads cost more than they save
        yield from ((file, opened(file, partial(fetch, file))) for file in files)
        return
    with ThreadPoolExecutor(READ_AHEAD) as threads:
        ahead = deque(threads.submit(fetch, file) for file in files[:READ_AHEAD])
        for position, file in enumerate(files):
            ahead += [threads.submit(fetch, later) for later in files[position + READ_AHEAD :][:1]]
            yield file, opened(file, ahead.popleft().result)


def content_key(stream: Any, file: Row) -> str:
    """Return a file's content key: the hash of its bytes and its suffix. `stream` is left at its start.

    If the row `file` holds a `content_key` already, a large file is not hashed again. A small file is hashed
    again, and `UnreadableError` is raised if its key has changed.
    """
    known: str = file.get("content_key", "")
    if known and file["size"] > READ_WHOLE:
        return known
    # The suffix helps to decide how the bytes are read.
    key = key_of(hashlib.file_digest(stream, "sha256").digest(), file["path"].rpartition(".")[2].lower())
    if known not in ("", key):
        raise _StillBeingWritten
    stream.seek(0)
    return key


def describe_failure(error: Exception) -> Row:
    """Return a row that says why a file which raised this error is skipped.

    `reason` is the text for the user. `fault` is false for a file that is merely no thermogram. `passing`
    says that the cause lies outside the file, so that the next run should try again.
    """
    reason = f"cannot be read: {error.strerror or error}" if isinstance(error, OSError) else str(error)
    return {
        "reason": reason,
        "fault": not isinstance(error, NotThermalError),
        "passing": is_temporary_error(error),
    }


def is_temporary_error(error: BaseException | None) -> bool:
    """Whether an error's cause lies outside the file's bytes, so that the next run should try again."""
    if error is None:
        return False
    # Decoders raise OSError too, but without a number.
    outside = isinstance(error, OSError) and error.errno is not None
    lacking = isinstance(error, _StillBeingWritten | ImportError | MemoryError)
    return outside or lacking or is_temporary_error(error.__context__)
