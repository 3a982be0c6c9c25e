"""Bytes by name, on a disk or on S3."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from shutil import rmtree

from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore

from thermoseg.errors import ThermosegError
from thermoseg.sources.buckets import bucket_settings, cause_of, open_bucket


def is_remote(url: str) -> bool:
    return "://" in url


def backend(url: str, patient: bool = True) -> ObjectStore:
    return _connect(url, patient, is_remote(url) and bucket_settings())


@cache
def _connect(url: str, patient: bool, settings: object) -> ObjectStore:
    return open_bucket(url, patient) if is_remote(url) else LocalStore(url)


class Objects:
    """A picklable handle on a folder or a prefix. A put is atomic."""

    def __init__(self, url: str) -> None:
        self.url = url

    @contextmanager
    def trying_to(self, action: str, patient: bool = True) -> Iterator[ObjectStore]:
        try:
            yield backend(self.url, patient)
        except (BaseError, OSError) as error:
            raise ThermosegError(f"cannot {action} {self.url}: {cause_of(error)}") from None

    def get(self, path: str) -> memoryview | None:
        with self.trying_to("read") as objects, suppress(FileNotFoundError):
            return memoryview(objects.get(path).bytes())
        return None

    def put(self, path: str, content: bytes) -> None:
        with self.trying_to("write to") as objects:
            objects.put(path, content, use_multipart=False)

    def children(self) -> list[str]:
        """The paths of the files and folders directly inside, whole or not."""
        with self.trying_to("list") as objects:
            found = objects.list_with_delimiter()
            return sorted([*found["common_prefixes"], *(item["path"] for item in found["objects"])])

    def folders(self, folder: str) -> list[str]:
        with self.trying_to("list") as objects:
            return sorted(objects.list_with_delimiter(folder)["common_prefixes"])

    def sizes(self) -> Iterator[tuple[str, int]]:
        """Every file's path and bytes."""
        with self.trying_to("list") as objects:
            yield from (
                (item["path"], item["size"]) for batch in objects.list(chunk_size=1000) for item in batch
            )

    def delete_folder(self, folder: str) -> None:
        with self.trying_to("delete from") as objects:
            if is_remote(self.url):
                objects.delete([item["path"] for item in objects.list(folder).collect()])
            elif (Path(self.url) / folder).exists():
                rmtree(Path(self.url) / folder)  # obstore does not list the half-written files of a crash
