"""Admitting one writer at a time, by a file lock on a disk or by a lease in a bucket.

On a disk, a writer locks the file exclusively. A reader who checks for a writer takes a shared lock for a
moment. The system releases either lock when the process ends. Outside Windows the lock is flock, as in every
release.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import portalocker
from portalocker import LockFlags

from thermoseg.errors import ThermosegError
from thermoseg.store.lease import LOCK, BucketLease, busy_error, is_leased, this_holder
from thermoseg.store.objects import Objects, is_remote

SECONDS_BETWEEN_TRIES = 0.01


def writing(objects: Objects) -> AbstractContextManager[Callable[[], None]]:
    """Return a context manager that holds the store's lock, and raises at once if another writer has it.

    The context manager yields a function that raises if the lock has been lost.
    """
    return BucketLease(objects).held() if is_remote(objects.url) else _lock_folder(objects.url)


def is_locked(objects: Objects) -> bool:
    """Whether a writer holds the lock now. Nothing is written."""
    if is_remote(objects.url):
        return is_leased(objects)
    with suppress(FileNotFoundError), (Path(objects.url) / LOCK).open("rb") as file:
        return _has_writer(file)
    return False


@contextmanager
def _lock_folder(folder: str) -> Iterator[Callable[[], None]]:
    with (Path(folder) / LOCK).open("a+b", buffering=0) as file:
        while not _try_lock(file, LockFlags.EXCLUSIVE):
            if _has_writer(file):
                raise busy_error(folder, _read_holder(file))
            time.sleep(SECONDS_BETWEEN_TRIES)  # somebody is only looking
        try:
            with suppress(OSError):  # on a full disk, prune must still get the lock
                file.truncate(0)
                file.write(this_holder().encode())
            yield lambda: None
        finally:
            portalocker.unlock(file)  # after a mere close, Windows may take its time


def _has_writer(file: BinaryIO) -> bool:
    if not _try_lock(file, LockFlags.SHARED):
        return True
    portalocker.unlock(file)
    return False


def _try_lock(file: BinaryIO, kind: LockFlags) -> bool:
    try:
        portalocker.lock(file, kind | LockFlags.NON_BLOCKING)
    except portalocker.AlreadyLocked:
        return False
    except portalocker.LockException as error:
        folder = Path(file.name).parent
        raise ThermosegError(f"cannot lock {folder} ({error.strerror}): mount it with flock") from None
    return True


def _read_holder(file: BinaryIO) -> str:
    file.seek(0)
    try:
        return file.read().decode()
    except PermissionError:  # Windows lets nobody else read a locked file
        return "another process"
