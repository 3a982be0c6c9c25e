"""One writer at a time: flock on a disk, and in a bucket a lease that is renewed by conditional put."""

import fcntl
import json
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import psutil
from obstore.exceptions import AlreadyExistsError, PreconditionError

from thermoseg.errors import ThermosegError
from thermoseg.store.objects import Objects, is_remote

LOCK = ".lock"
LEASE_SECONDS = 120.0
Lease = dict[str, Any]


def writing(objects: Objects) -> AbstractContextManager[Callable[[], None]]:
    """Hold the store's lock. Yields a function that raises if the lock has been lost."""
    return _Lease(objects).held() if is_remote(objects.url) else _flock(objects.url)


def is_locked(objects: Objects) -> bool:
    """Whether a writer holds the lock now. Nothing is written."""
    with suppress(FileNotFoundError, json.JSONDecodeError):
        if is_remote(objects.url):
            lease = json.loads(bytes(objects.get(LOCK) or b""))
            try:
                _Lease(objects)._require_free(lease)
            except ThermosegError:
                return True
        else:
            with (Path(objects.url) / LOCK).open("rb") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return True
    return False


def _holder() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}, since {datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"


def _busy(url: str, holder: str) -> ThermosegError:
    return ThermosegError(f"{url} is locked by another writer: {holder or 'one that has just started'}")


@contextmanager
def _flock(folder: str) -> Iterator[Callable[[], None]]:
    with (Path(folder) / LOCK).open("a+b", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.seek(0)
            raise _busy(folder, file.read().decode()) from None
        except OSError as error:
            raise ThermosegError(f"cannot lock {folder} ({error.strerror}): mount it with flock") from None
        with suppress(OSError):  # on a full disk, prune must still get the lock
            file.truncate(0)
            file.write(_holder().encode())
        yield lambda: None


class _Lease:
    def __init__(self, objects: Objects) -> None:
        self.objects = objects
        # Process ids compare only within one boot of one machine or container.
        self.machine = f"{socket.gethostname()} {psutil.Process(psutil.pids()[0]).create_time():.0f}"
        self.holder = f"{_holder()} ({os.urandom(4).hex()})"
        self.turn = threading.Lock()

    @contextmanager
    def held(self) -> Iterator[Callable[[], None]]:
        self._write(LEASE_SECONDS, self._require_free)
        done = threading.Event()
        renewer = threading.Thread(target=self._keep, args=(done,), daemon=True)
        renewer.start()
        try:
            yield lambda: self._write(LEASE_SECONDS, self._require_mine)
        finally:
            done.set()
            renewer.join()
            with suppress(ThermosegError):  # then it expires by itself
                self._write(0, self._require_mine, patient=False)

    def _keep(self, done: threading.Event) -> None:
        while not done.wait(LEASE_SECONDS / 6):
            with suppress(ThermosegError):  # the writer finds out before it records anything
                self._write(LEASE_SECONDS, self._require_mine, patient=False)

    def _require_mine(self, lease: Lease) -> None:
        if lease["holder"] != self.holder:
            raise ThermosegError(
                f"the lock on {self.objects.url} ran out, and was taken by {lease['holder']}: run again"
            )

    def _require_free(self, lease: Lease) -> None:
        died = lease["machine"] == self.machine and not psutil.pid_exists(lease["pid"])
        if (left := lease["expires"] - time.time()) > 0 and not died and lease["holder"] != self.holder:
            raise _busy(self.objects.url, f"{lease['holder']}, whose lease has {left:.0f} s left")

    def _write(self, seconds: float, require: Callable[[Lease], None], patient: bool = True) -> None:
        with self.turn, self.objects.trying_to("lock", patient) as bucket:
            # A refused put is a lost race, or our own put arriving twice: the lease tells which.
            for _ in range(3):
                mode: Any = "create"
                # What is no lease is a disk's lock file, which came along when the store was copied here.
                with suppress(FileNotFoundError, json.JSONDecodeError):
                    found = bucket.get(LOCK)
                    # S3 and Azure compare the ETag, and Google Cloud the version.
                    tags = {"e_tag": found.meta["e_tag"], "version": found.meta["version"]}
                    mode = {name: tag for name, tag in tags.items() if tag}
                    require(json.loads(bytes(found.bytes())))
                lease = {"holder": self.holder, "machine": self.machine, "pid": os.getpid()}
                with suppress(AlreadyExistsError, PreconditionError):
                    bucket.put(
                        LOCK, json.dumps(lease | {"expires": time.time() + seconds}).encode(), mode=mode
                    )
                    return
            raise _busy(self.objects.url, "")
