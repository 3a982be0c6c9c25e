"""Listing a bucket, even one with odd keys. A key is here an object's path, and not a hash.

The library obstore gives up at a key such as `Icon\\r` or `a//b.png`. On S3, botocore then finishes the
listing.
"""

import errno
import re
from collections.abc import Iterator
from typing import Any

from obstore.exceptions import InvalidPathError
from obstore.store import ObjectStore

from thermoseg.sources.filesystems.buckets import aws_account, cause_of, is_s3

ObjectInfo = Any  # a dict with an object's path, size, e_tag and last_modified

_ODD_KEY = re.compile(r"[\x00-\x1f\x7f]|(?:^|/)\.{0,2}(?:/|$)")


def is_odd_key(key: str) -> bool:
    """Whether obstore refuses a key: one with a control character, or a folder named '', . or .."""
    return _ODD_KEY.search(key) is not None


def objects_below(store: ObjectStore, url: str, folder: str = "") -> Iterator[list[ObjectInfo]]:
    """List all objects at any depth below a folder, about a thousand at a time."""
    done = 0
    try:
        for listed in store.list(folder or None, chunk_size=1000):
            yield list(listed)
            done += len(listed)
    except InvalidPathError as error:
        for listed, _ in _list_with_botocore(url, folder, "", error):
            yield listed[done:]
            done = max(0, done - len(listed))


def children_of(store: ObjectStore, url: str, folder: str = "") -> tuple[list[ObjectInfo], list[str]]:
    """List the objects and the folders directly inside a folder.

    The objects in a sub-folder whose key is odd count as directly inside, since obstore cannot list them.
    """
    try:
        found = store.list_with_delimiter(folder or None)
        return list(found["objects"]), list(found["common_prefixes"])
    except InvalidPathError as error:
        pages = list(_list_with_botocore(url, folder, "/", error))
        objects = [item for listed, _ in pages for item in listed]
        folders = [name for _, names in pages for name in names]
        for name in filter(is_odd_key, folders):
            objects += [
                item
                for listed, _ in _list_with_botocore(url, name, "", error, is_top=False)
                for item in listed
            ]
        return objects, [name for name in folders if not is_odd_key(name)]


def _list_with_botocore(
    url: str, folder: str, delimiter: str, error: InvalidPathError, is_top: bool = True
) -> Iterator[tuple[list[ObjectInfo], list[str]]]:
    """Yield pairs of objects and folders' paths, for a listing at which obstore raised `error`.

    With the `delimiter` "/", only what lies directly in `folder` is listed, and with "" all objects below it.
    An empty `folder` is the top if `is_top`, and otherwise a folder without a name, as in `top//a.png`.
    Outside S3 an OSError is raised, which asks the user to rename the key.
    """
    if not is_s3(url):
        raise OSError(errno.EINVAL, f"{cause_of(error)}; rename it")
    bucket, _, root = url.partition("://")[2].partition("/")
    root = root and f"{root.rstrip('/')}/"
    for page in aws_account().pages(bucket, root if is_top and not folder else f"{root}{folder}/", delimiter):
        objects = [
            {
                "path": item["Key"].removeprefix(root).removesuffix("/"),
                "size": item["Size"],
                "e_tag": item.get("ETag"),
                "last_modified": item["LastModified"],
            }
            for item in page.get("Contents", ())
        ]
        yield objects, [prefix["Prefix"].removeprefix(root)[:-1] for prefix in page.get("CommonPrefixes", ())]
