"""Drawing and writing exported pictures. Each file holds the key of its inputs, so an export can resume."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import Any, Literal
from zipfile import BadZipFile, ZipFile, ZipInfo

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from thermoseg.errors import ThermosegError, UsageError
from thermoseg.recognition.crops import cut_out
from thermoseg.stages.illustrate.face_drawing import with_regions
from thermoseg.stages.illustrate.thumbnails import draw_outline
from thermoseg.stages.picks import Picks, StoredRows
from thermoseg.store.groups import Store
from thermoseg.store.keys import key_of, key_of_array
from thermoseg.store.objects import Objects, is_remote

PictureKind = Literal["masks", "crops", "overlays"]
FaceCaptions = (
    list[list[str]] | None
)  # for the overlays of `pretrained`: what to write above each frame's faces
SIGNATURE = "thermoseg export "
PROBE = ".thermoseg-probe"  # a folder, since zarr trips over a stray file
TOKEN = f"{PROBE}/token"
_PART_FILE = re.compile(r"\.(png|zip|mp4)#\d{10,}$")  # as `Objects.put` names a file until it is whole


def reach_destination(to: Objects, token: bytes) -> None:
    """Raise unless this worker sees the same destination as the client, which has put `token` there."""
    if not (is_remote(to.url) or Path(to.url).is_dir()) or bytes(to.get(TOKEN) or b"") != token:
        raise ThermosegError(f"cannot see {to.url}: export to a shared disk, or to S3")


def write_files(
    store: Store,
    to: Objects,
    folder: str,
    what: PictureKind,
    picks: Picks,
    names: list[str],
    keys: list[str],
    labels: FaceCaptions,
) -> int:
    """Write a PNG file for each picked frame that has no current one, and return how many were written.

    For each frame, `names` has the file's name, `keys` the key of the file's inputs, and `labels` any text
    for the faces. A file is current if it was written with the same key.
    """
    lacking = [not _is_current(to, folder + name, key) for name, key in zip(names, keys, strict=True)]

    def only_lacking(pointers: StoredRows) -> StoredRows:
        return StoredRows(list(compress(pointers.groups, lacking)), list(compress(pointers.rows, lacking)))

    masks = {name: only_lacking(pointers) for name, pointers in picks.masks.items()}
    pictures = _draw_pictures(
        store,
        what,
        Picks(only_lacking(picks.frames), masks, picks.window),
        labels and list(compress(labels, lacking)),
    )
    for (name, key), picture in zip(compress(zip(names, keys, strict=True), lacking), pictures, strict=True):
        to.put(folder + name, _encode_png(picture, key))
    return sum(lacking)


def write_archive(
    store: Store,
    to: Objects,
    path: str,
    what: PictureKind,
    picks: Picks,
    names: list[str],
    keys: list[str],
    labels: FaceCaptions,
) -> int:
    """Write one zip file of PNG files, unless it is current, and return the number of new pictures.

    For each frame, `names` has the file's name, `keys` the key of the file's inputs, and `labels` any text
    for the faces. The zip file is current if it was written with the same names and keys.
    """
    if _is_current(to, path, key := key_of(names, keys)):
        return 0
    content = io.BytesIO()
    with ZipFile(content, "w") as archive:
        for name, picture_key, picture in zip(
            names, keys, _draw_pictures(store, what, picks, labels), strict=True
        ):
            archive.writestr(ZipInfo(name), _encode_png(picture, picture_key))
        archive.comment = (SIGNATURE + key).encode()
    to.put(path, content.getvalue())
    return len(names)


def remove_part_files(folder: str) -> None:
    """Delete what workers that were killed while writing have left of pictures and archives."""
    for parent, _, names in os.walk(folder):
        for name in filter(_PART_FILE.search, names):
            Path(parent, name).unlink(missing_ok=True)


def _draw_pictures(
    store: Store, what: PictureKind, picks: Picks, labels: FaceCaptions
) -> Iterator[NDArray[Any]]:
    if what == "masks":
        (pointers,) = picks.masks.values()
        yield from (np.asarray(mask) * np.uint8(255) for mask in store.pictures(*pointers))
        return
    for row, (frame, masks) in enumerate(picks.load(store)):
        (mask,) = masks.values()
        picture = draw_outline(np.dstack([frame] * 3), mask) if what == "overlays" else cut_out(frame, mask)
        if labels:
            with_regions(picture, frame, labels[row])
        yield picture if picture.size else np.zeros((1, 1), np.uint8)


def _encode_png(picture: NDArray[Any], key: str) -> bytes:
    """A picture as a PNG file, whose comment holds the key of its inputs and a hash of its pixels."""
    info, content = PngInfo(), io.BytesIO()
    info.add_text("Comment", f"{SIGNATURE}{key} {key_of_array(picture)}")
    Image.fromarray(picture).save(content, "PNG", pnginfo=info, compress_level=1)
    return content.getvalue()


def _is_current(to: Objects, path: str, key: str) -> bool:
    """Whether the file at `path` exists, and was made from the inputs whose key is `key`.

    Any other file there would be written over. So this raises a `UsageError` if such a file is no export of
    thermoseg's, or was edited after its export.
    """
    if (content := to.get(path)) is None:
        return False
    if not re.search(SIGNATURE.encode(), content):
        raise UsageError(f"{to.url}/{path} exists, and is no export of thermoseg's: choose another --to")
    if re.search((SIGNATURE + key).encode(), content):
        return True
    unedited = _is_unedited_archive if path.endswith(".zip") else _key_if_unedited
    if not unedited(bytes(content)):
        raise UsageError(f"{to.url}/{path} was edited after its export: choose another --to")
    return False


def _key_if_unedited(png: bytes) -> str:
    """The key in an exported PNG file's comment, or "" if the pixels were changed since the export."""
    with suppress(OSError, ValueError), Image.open(io.BytesIO(png)) as picture:
        key, pixels = picture.info.get("Comment", "").removeprefix(SIGNATURE).split()
        if pixels == key_of_array(np.asarray(picture)):
            return str(key)
    return ""


def _is_unedited_archive(content: bytes) -> bool:
    with suppress(BadZipFile, RuntimeError), ZipFile(io.BytesIO(content)) as archive:
        keys = [_key_if_unedited(archive.read(member)) for member in archive.infolist()]
        return archive.comment == (SIGNATURE + key_of(archive.namelist(), keys)).encode()
    return False
