"""Listing and opening files at a URL: in a bucket, behind a signed link, or through fsspec."""

import io
import math
import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, BinaryIO

from obstore import open_reader
from obstore.exceptions import NotSupportedError
from obstore.store import ObjectStore

from thermoseg.sources.filesystems import trees
from thermoseg.sources.filesystems.bucket_listing import ObjectInfo, children_of, is_odd_key, objects_below
from thermoseg.sources.filesystems.buckets import SCHEMES, bucket_settings, open_bucket
from thermoseg.sources.filesystems.trees import (
    HIDDEN,
    ODD_KEY,
    ArchiveHolder,
    Entries,
    Subfolder,
    TooManyFiles,
    as_os_errors,
)
from thermoseg.sources.filesystems.urls import file_name, is_link


class Bucket:
    """The objects below one prefix in S3, Google Cloud, Azure or HTTP storage."""

    def __init__(self, url: str) -> None:
        self._url, self._store = url, open_bucket(url)

    def check(self) -> None:
        with as_os_errors():
            if not next(objects_below(self._store, self._url), None):
                raise FileNotFoundError("nothing lies under this prefix")

    def stamp(self, path: str) -> object:
        return self._store.head(path)["e_tag"]

    def entries(self, skip: Sequence[str], most: float) -> Entries:
        objects: list[ObjectInfo] = []
        with as_os_errors():
            for portion in objects_below(self._store, self._url):
                objects += portion
                if len(objects) > most:
                    raise TooManyFiles
        return self._as_entries(objects, {item["path"].rpartition("/")[0] for item in objects})

    def top_folder(self, skip: Sequence[str]) -> Subfolder:
        return Subfolder("")

    def stream_entries(self, skip: Sequence[str]) -> Iterator[Entries]:
        with as_os_errors():
            yield from (self._as_entries(portion, set()) for portion in objects_below(self._store, self._url))

    def list_folder(
        self, folder: Subfolder, stamps: bool = True, most: float = math.inf
    ) -> tuple[Entries, list[Subfolder]]:
        with as_os_errors():
            flat = None if most == math.inf else self._objects_if_flat(folder, most)
            objects, folders = (flat, []) if flat else children_of(self._store, self._url, folder.prefix[:-1])
        below = [Subfolder(f"{path}/") for path in folders if not HIDDEN.search(path)]
        return self._as_entries(objects, {folder.prefix[:-1], *folders}), below

    def _objects_if_flat(self, folder: Subfolder, most: float) -> list[ObjectInfo] | None:
        """Return the objects in a bucket's folder, or None if the folder has sub-folders.

        With more than `most` files, the listing stops and raises `TooManyFiles`. `children_of` cannot stop
        early.
        """
        direct, seen = list[ObjectInfo](), 0
        for portion in objects_below(self._store, self._url, folder.prefix[:-1]):
            direct += [item for item in portion if "/" not in item["path"][len(folder.prefix) :]]
            seen += len(portion)
            if len(direct) > most:
                raise TooManyFiles
            if 2 * len(direct) < seen:
                break
        return direct if len(direct) == seen else None

    @staticmethod
    def _as_entries(objects: Sequence[ObjectInfo], folders: set[str]) -> Entries:
        """Return the objects' entries, without hidden files and without objects that stand for `folders`."""
        return {
            path: ODD_KEY if is_odd_key(path) else _size_and_stamp(item)
            for item in objects
            if (path := item["path"]) and path not in folders and not HIDDEN.search(path)
        }

    def open(self, path: str) -> BinaryIO:
        with as_os_errors():
            return _download(self._store, path)


class SignedLink:
    """One file at a URL with a query. Only GET is used, since a presigned URL refuses HEAD."""

    def __init__(self, url: str) -> None:
        self._name, self._store = file_name(url), open_bucket(url)

    def check(self) -> None:
        self.stamp(self._name)

    def stamp(self, path: str) -> tuple[int, str]:
        with as_os_errors():
            try:
                return _size_and_stamp(self._store.get("", options={"range": (0, 1)}).meta)
            except NotSupportedError:  # by a server that sends only whole files
                return _size_and_stamp(self._store.get("").meta)

    def entries(self, skip: Sequence[str], most: float) -> Entries:
        return {self._name: self.stamp(self._name)}

    def open(self, path: str) -> BinaryIO:
        with as_os_errors():
            if path != self._name:
                raise FileNotFoundError("the link leads to one file, and not to a folder")
            return _download(self._store, "")


def _size_and_stamp(item: ObjectInfo) -> tuple[int, str]:
    return item["size"], (item["e_tag"] or str(item["last_modified"])).strip('"')


def _download(store: ObjectStore, path: str) -> BinaryIO:
    response = store.get(path)
    if (size := response.meta["size"]) <= trees.WHOLE_FILE_BYTES:
        return io.BytesIO(response.bytes())
    return _as_file(open_reader(store, path, buffer_size=1 << 18, size=size), size)


class FsspecFolder:
    """The files below a URL that only fsspec can open, such as memory:// or sftp://."""

    def __init__(self, url: str) -> None:
        import fsspec

        self._files, root = fsspec.url_to_fs(url)
        self._prefix = f"{root.rstrip('/')}/" if root else ""

    def check(self) -> None:
        with as_os_errors():
            self._files.invalidate_cache()
            self._files.info(self._prefix)

    def stamp(self, path: str) -> object:
        return self._files.ukey(self._prefix + path)

    def entries(self, skip: Sequence[str], most: float) -> Entries:
        with as_os_errors():
            self._files.invalidate_cache()
            found = {}
            for name, info in self._files.find(self._prefix, detail=True).items():
                if not HIDDEN.search(path := name.removeprefix(self._prefix)):
                    stamp = info.get("mtime") or info.get("created") or self._files.ukey(name)
                    found[path] = info["size"] or 0, str(stamp)
            return found

    def open(self, path: str) -> BinaryIO:
        with as_os_errors():
            if (size := self._files.size(self._prefix + path) or 0) <= trees.WHOLE_FILE_BYTES:
                return io.BytesIO(self._files.cat_file(self._prefix + path))
            return _as_file(self._files.open(self._prefix + path, "rb"), size)


def remote_tree(url: str) -> ArchiveHolder:
    """Return an object that lists and opens the files at a URL. It is reused until the credentials change."""
    with as_os_errors():
        return _connect(url, bucket_settings(), os.getpid())


@lru_cache(maxsize=16)
def _connect(url: str, credentials: object, process: int) -> ArchiveHolder:
    if is_link(url):
        return SignedLink(url)
    return Bucket(url) if url.partition("://")[0] in SCHEMES else FsspecFolder(url)


class _RangeReader(io.RawIOBase):
    """A storage library's seekable reader, wrapped as a standard Python file."""

    def __init__(self, reader: Any) -> None:
        self._reader = reader

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with as_os_errors():
            return int(self._reader.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        with as_os_errors():
            data = memoryview(self._reader.read(len(buffer)))
        buffer[: len(data)] = data
        return len(data)


def _as_file(reader: Any, size: int) -> BinaryIO:
    """Wrap a remote file's reader as a Python file. Only a small file is downloaded whole."""
    if size > trees.WHOLE_FILE_BYTES:
        return io.BufferedReader(_RangeReader(reader), 1 << 16)
    with reader:
        return io.BytesIO(reader.read())
