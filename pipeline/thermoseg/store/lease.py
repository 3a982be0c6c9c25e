"""The lock of a store in a bucket.

The lock is a lease: a small file that names its holder and expires. The holder renews the lease with a
conditional put, which fails if somebody else has written the file meanwhile.
"""

import json
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import psutil
from obstore.exceptions import AlreadyExistsError, PreconditionError

from thermoseg.errors import ThermosegError
from thermoseg.store.objects import Objects

LOCK = ".lock"
LEASE_SECONDS = 120.0
Lease = dict[str, Any]


def this_holder() -> str:
    """Describe this process, for the message that another user gets while this process holds the lock."""
    return f"process {os.getpid()} on {socket.gethostname()}, since {datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"


def busy_error(url: str, holder: str) -> ThermosegError:
    """The error to raise when another writer holds the lock of the store at `url`."""
    return ThermosegError(f"{url} is locked by another writer: {holder or 'one that has just started'}")


def is_leased(objects: Objects) -> bool:
    """Whether a writer holds the bucket's lease now. Nothing is written."""
    with suppress(json.JSONDecodeError):
        lease = json.loads(bytes(objects.get(LOCK) or b""))
        try:
            BucketLease(objects)._require_free(lease)
        except ThermosegError:
            return True
    return False


class BucketLease:
    """One process's claim on the lease of a store in a bucket."""

    def __init__(self, objects: Objects) -> None:
        self.objects = objects
        # Process ids compare only within one boot of one machine or container.
        self.machine = f"{socket.gethostname()} {psutil.Process(psutil.pids()[0]).create_time():.0f}"
        self.holder = f"{this_holder()} ({os.urandom(4).hex()})"
        self.turn = threading.Lock()

    @contextmanager
    def held(self) -> Iterator[Callable[[], None]]:
        """Take the lease, and keep renewing it. Yields a function that raises if the lease has been lost."""
        self._write(LEASE_SECONDS, self._require_free)
        done = threading.Event()
        renewer = threading.Thread(target=self._renew_until, args=(done,), daemon=True)
        renewer.start()
        try:
            yield lambda: self._write(LEASE_SECONDS, self._require_held)
        finally:
            done.set()
            renewer.join()
            with suppress(ThermosegError):  # then it expires by itself
                self._write(0, self._require_held, patient=False)

    def _renew_until(self, done: threading.Event) -> None:
        while not done.wait(LEASE_SECONDS / 6):
            with suppress(ThermosegError):  # the writer finds out before it records anything
                self._write(LEASE_SECONDS, self._require_held, patient=False)

    def _require_held(self, lease: Lease) -> None:
        if lease["holder"] != self.holder:
            raise ThermosegError(
                f"the lock on {self.objects.url} ran out, and was taken by {lease['holder']}: run again"
            )

    def _require_free(self, lease: Lease) -> None:
        died = lease["machine"] == self.machine and not psutil.pid_exists(lease["pid"])
        if (left := lease["expires"] - time.time()) > 0 and not died and lease["holder"] != self.holder:
            raise busy_error(self.objects.url, f"{lease['holder']}, whose lease has {left:.0f} s left")

    def _write(self, seconds: float, require: Callable[[Lease], None], patient: bool = True) -> None:
        """Take or renew the lease for `seconds`.

        `require` is called with the lease that is stored now, if any, and raises if that must not be
        replaced. Unless `patient`, a failing request is tried again only once.
        """
        with self.turn, self.objects.trying_to("lock", patient) as bucket:
            # A refused put is a lost race, or the same put arriving twice: the lease tells which.
            for _ in range(3):
                mode: Any = "create"
                # A file that is not JSON is a disk's lock file, which was copied here with the store.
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
            raise busy_error(self.objects.url, "")
