"""Putting a new zarr export in the place of an earlier one, and never in the place of anything else.

An earlier export stays until the new one is whole. A finished export's metadata holds a seal, which is a hash
of the names, sizes and stamps of its files. A broken seal shows that the user has changed the export.
"""

import json
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import rmtree
from typing import Any

from thermoseg.errors import ThermosegError, UsageError
from thermoseg.results.export_files import PROBE
from thermoseg.sources.filesystems.bucket_listing import ObjectInfo, objects_below
from thermoseg.store.groups import METADATA
from thermoseg.store.keys import key_of
from thermoseg.store.objects import Objects, is_remote
from thermoseg.store.out import partial_of

EXPORT_MARK = "thermoseg_export"  # an attribute that every export has
SEAL = "thermoseg_seal"  # an attribute that the exports of version 0.2 lack
# A bucket cannot rename. So a new export waits in one folder while the earlier export is still there, and
# another folder marks the time in which the arrays at the top are incomplete.
WAITING, UNFINISHED = ".thermoseg-waiting", ".thermoseg-unfinished"
_ARRAY_FILE = re.compile(r"[^/]+/(zarr\.json|c(/\d+)*)")


@contextmanager
def replacing_zarr(to: str) -> Iterator[str]:
    """Yield an empty place to write a zarr export to, which then replaces any earlier export at `to`.

    The place is a path or a URL. Raises a `UsageError` if `to` holds anything but an unchanged export.
    """
    with _replacing_in_bucket(Objects(to.rstrip("/"))) if is_remote(to) else _replacing_on_disk(to) as place:
        yield place


@contextmanager
def _replacing_on_disk(to: str) -> Iterator[str]:
    target = Path(to).expanduser().resolve()
    _refuse_users_folder(target)
    new, old = partial_of(target), target.with_name(f".{target.name}.replaced")
    for left_by_a_kill in (new, old):
        rmtree(left_by_a_kill, ignore_errors=True)
    try:
        yield str(new)
        _seal(Objects(str(new)), _read_metadata(Objects(str(new))))
        _refuse_users_folder(target)  # an export may take hours
        if target.exists():
            target.rename(old)
        new.rename(target)
        rmtree(old, ignore_errors=True)
    finally:
        rmtree(new, ignore_errors=True)


@contextmanager
def _replacing_in_bucket(bucket: Objects) -> Iterator[str]:
    has_export = _refuse_users_files(bucket)
    bucket.delete_folder(WAITING)
    new = Objects(f"{bucket.url}/{WAITING}/export") if has_export else bucket
    if not has_export:
        _clear_arrays(bucket)
    try:
        yield new.url
        metadata = _read_metadata(new)
        if has_export:
            _refuse_users_files(bucket)  # an export may take hours
    except BaseException:
        with suppress(ThermosegError):  # the first error says more
            bucket.delete_folder(WAITING)
        raise
    if has_export:
        _clear_arrays(bucket)
        _copy_arrays(bucket, f"{WAITING}/export")
    _seal(bucket, metadata)
    bucket.delete_folder(UNFINISHED)
    bucket.delete_folder(WAITING)


def _clear_arrays(bucket: Objects) -> None:
    """Delete the export in a bucket, and leave a mark that says that the bucket's export is unfinished.

    The metadata goes first, so that nobody can open what is half deleted. A new export that waits in the
    folder `WAITING` stays.
    """
    bucket.put(f"{UNFINISHED}/mark", b"")
    names = set(bucket.children()) - {WAITING, UNFINISHED}
    if METADATA in names:
        with bucket.trying_to("delete from") as objects:
            objects.delete(METADATA)
    for name in names - {METADATA}:
        bucket.delete_folder(name)


def _copy_arrays(bucket: Objects, folder: str) -> None:
    """Copy the arrays of the export in `folder` up into `bucket` itself, without downloading them."""
    with bucket.trying_to("write to") as objects, ThreadPoolExecutor(16) as threads:
        for listed in objects_below(objects, bucket.url, folder):
            paths = [item["path"].removeprefix(f"{folder}/") for item in listed]
            arrays = filter(_ARRAY_FILE.fullmatch, paths)
            list(threads.map(lambda path: objects.copy(f"{folder}/{path}", path), arrays))


def _refuse_users_folder(folder: Path) -> None:
    if folder.is_dir():
        _refuse_users_files(Objects(str(folder)))
    elif folder.exists():
        raise UsageError(f"{folder} is a file: choose another --to")


def _refuse_users_files(place: Objects) -> bool:
    """Raise a `UsageError` unless a place is empty, or holds only an export that nobody has changed.

    Returns whether the place holds a finished export.
    """
    names, metadata = set(place.children()), _read_metadata(place)
    if not names - {PROBE, WAITING, UNFINISHED}:
        return False
    is_unfinished = UNFINISHED in names and METADATA not in names
    if not metadata and not is_unfinished:
        raise UsageError(f"{place.url} is not empty, and is no export of thermoseg's: choose another --to")
    for file in _list_files(place):
        if not _ARRAY_FILE.fullmatch(file["path"]):
            raise UsageError(f"{place.url} has gained {file['path']} since its export: choose another --to")
    if metadata and _is_changed(place, metadata):
        raise UsageError(f"{place.url} was changed after its export: choose another --to, or delete it")
    return not is_unfinished


def _is_changed(place: Objects, metadata: dict[str, Any]) -> bool:
    if SEAL in metadata["attributes"]:
        return bool(metadata["attributes"][SEAL] != _compute_seal(place, metadata))
    with place.trying_to("read") as objects:
        finished = objects.head(METADATA)["last_modified"]  # an export writes this file last
    # A bucket lists times more finely than it gives the time of one file.
    return any(file["last_modified"].replace(microsecond=0) > finished for file in _list_files(place))


def _seal(place: Objects, metadata: dict[str, Any]) -> None:
    """Write an export's metadata, with the seal of the files that the place holds now."""
    attributes = metadata["attributes"] | {SEAL: _compute_seal(place, metadata)}
    place.put(METADATA, json.dumps(metadata | {"attributes": attributes}, indent=2).encode())


def _compute_seal(place: Objects, metadata: dict[str, Any]) -> str:
    stamp = "e_tag" if is_remote(place.url) else "last_modified"  # on a disk, the tag changes with a move
    hashes = (key_of(file["path"], file["size"], str(file[stamp])) for file in _list_files(place))
    attributes = sorted(item for item in metadata["attributes"].items() if item[0] != SEAL)
    return key_of(attributes, sum(int(each, 16) for each in hashes))  # a sum, since a listing has no order


def _read_metadata(place: Objects) -> dict[str, Any]:
    """The zarr metadata of the finished export in a place, or an empty dict if there is no such export."""
    with suppress(ValueError, KeyError, TypeError):
        metadata: dict[str, Any] = json.loads(bytes(place.get(METADATA) or b""))
        if EXPORT_MARK in metadata["attributes"]:
            return metadata
    return {}


def _list_files(place: Objects) -> Iterator[ObjectInfo]:
    """Every file in an export's place, except the group's metadata and thermoseg's temporary files."""
    left_out = (METADATA, PROBE, WAITING, UNFINISHED)
    with place.trying_to("list") as objects:
        for listed in objects_below(objects, place.url):
            yield from (item for item in listed if item["path"].partition("/")[0] not in left_out)
