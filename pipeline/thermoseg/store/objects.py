"""Reading and writing bytes by name, in a folder on a disk or under a prefix in a bucket."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from shutil import rmtree

from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore

from thermoseg.disk import long_path, retry_while_in_use
from thermoseg.errors import ThermosegError
from thermoseg.sources.filesystems.bucket_listing import children_of, is_odd_key, objects_below
from thermoseg.sources.filesystems.buckets import (
    aws_account,
    bucket_settings,
    cause_of,
    is_forked,
    is_s3,
    open_bucket,
    upload,
)

QUICK_UPLOAD = 1 << 15  # bytes that even a slow link sends before its silence would end the request


def is_remote(url: str) -> bool:
    return "://" in url


def backend(url: str, patient: bool = True, uploading: bool = False) -> ObjectStore:
    """The obstore client for a URL, which is made once and then reused. obstore is the library for buckets.

    A `patient` client keeps retrying through an outage. A client for `uploading` allows for slow, large puts.
    """
    return _connect(url, patient, uploading, is_remote(url) and (bucket_settings(), os.getpid()))


@cache
def _connect(url: str, patient: bool, uploading: bool, settings: object) -> ObjectStore:
    return open_bucket(url, patient, uploading) if is_remote(url) else LocalStore(url)


def _write_atomically(path: Path, content: bytes) -> None:
    """Write a file under a temporary name, and rename the file once it is whole.

    obstore would do the same, but more slowly. The temporary name ends in # and digits, as obstore's own do,
    so that obstore's listings leave the file out.
    """
    unfinished = path.with_name(f"{path.name}#{secrets.randbits(64)}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        unfinished.write_bytes(content)
        retry_while_in_use(lambda: unfinished.replace(path))
    except OSError:
        unfinished.unlink(missing_ok=True)
        raise


class Objects:
    """A handle on a folder or a bucket's prefix, which can be sent to a task. A put is atomic."""

    def __init__(self, url: str) -> None:
        self.url = url

    def full_name(self, path: str) -> str:
        """An object's URL, or its path as this system spells it, for a message."""
        return f"{self.url}/{path}" if is_remote(self.url) else str(Path(self.url, path))

    @contextmanager
    def trying_to(self, action: str, patient: bool = True) -> Iterator[ObjectStore]:
        """Yield the obstore client, and turn its errors into "cannot ACTION URL: cause".

        Unless `patient`, a failing request is tried again only once.
        """
        with self._naming_failures(action):
            yield backend(self.url, patient)

    @contextmanager
    def _naming_failures(self, action: str) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            raise ThermosegError(f"cannot {action} {self.url}: {cause_of(error)}") from None

    def get(self, path: str) -> memoryview | None:
        """The bytes of a file, or None if there is no such file."""
        if is_s3(self.url) and is_forked():  # as torch's loaders are, which read what `thermoseg.open` gave
            bucket, _, key = f"{self.url.rstrip('/')}/{path}".partition("://")[2].partition("/")
            with self._naming_failures("read"), suppress(FileNotFoundError):
                return memoryview(aws_account().download(bucket, key))
            return None
        with self.trying_to("read") as objects, suppress(FileNotFoundError):
            if not is_remote(self.url):  # five times as quick as through obstore's threads
                return memoryview(retry_while_in_use(self._on_disk(path).read_bytes))
            return memoryview(objects.get(path).bytes())
        return None

    def put(self, path: str, content: bytes) -> None:
        with self.trying_to("write to") as objects:
            if not is_remote(self.url):
                _write_atomically(self._on_disk(path), content)
            elif len(content) > QUICK_UPLOAD:
                upload(backend(self.url, uploading=True), objects, path, content)
            else:
                objects.put(path, content, use_multipart=False)

    def children(self) -> list[str]:
        """The sorted names of the files and folders directly in `url`, even any that a crash left."""
        with self.trying_to("list") as objects:
            files, folders = children_of(objects, self.url)
            return sorted([*folders, *(item["path"] for item in files)])

    def folders(self, folder: str) -> list[str]:
        """The paths of the folders directly inside `folder`."""
        with self.trying_to("list") as objects:
            return sorted(children_of(objects, self.url, folder)[1])

    def sizes(self) -> Iterator[tuple[str, int]]:
        """The path and the size in bytes of every file."""
        with self.trying_to("list") as objects:
            yield from (
                (item["path"], item["size"]) for batch in objects_below(objects, self.url) for item in batch
            )

    def delete_folder(self, folder: str) -> None:
        with self.trying_to("delete from") as objects:
            if is_remote(self.url):
                paths = [item["path"] for batch in objects_below(objects, self.url, folder) for item in batch]
                objects.delete([path for path in paths if not is_odd_key(path)])  # thermoseg writes none
            elif self._on_disk(folder).exists():  # obstore does not list the half-written files of a crash
                retry_while_in_use(lambda: rmtree(self._on_disk(folder)))

    def _on_disk(self, path: str) -> Path:
        return Path(long_path(Path(self.url, path)))
