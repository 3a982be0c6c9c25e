"""The file in which a `Verifier` is saved: an .npz archive of plain arrays, with a header in JSON."""

import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from json import loads
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thermoseg.api.feature_recipe import FeatureRecipe, PathLike
from thermoseg.disk import make_private_folder
from thermoseg.errors import ThermosegError, UnreadableError
from thermoseg.recognition import sift
from thermoseg.settings import Settings

# Format 1 has no sessions, and its face crop is always the box. Format 2 knows one generation of networks.
FORMAT = 3


class GalleryHeader(Settings):
    """All that a saved gallery holds besides arrays."""

    format: int
    features: str  # `sift.VERSION` at the time of enrolment
    recipe: FeatureRecipe
    subjects: list[str]  # their names, in the order of their numbers
    failures_to_acquire: int


def write_gallery_file(path: PathLike, header: GalleryHeader, arrays: dict[str, Any]) -> None:
    """Write a file that only its owner can read. An earlier file is replaced whole or not at all."""
    try:
        with tempfile.TemporaryDirectory(dir=Path(path).parent, prefix=".partial-") as folder:
            make_private_folder(Path(folder))  # on Windows, the file takes these permissions along
            with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
                np.savez(file, header=np.array(header.model_dump_json().encode()), **arrays)
                file.flush()
                os.fsync(file.fileno())
            Path(file.name).replace(path)
    except OSError as error:
        raise ThermosegError(f"{path}: cannot be written: {error.strerror}") from None


@contextmanager
def open_gallery_file(path: PathLike) -> Iterator[tuple[GalleryHeader, Mapping[str, NDArray[Any]]]]:
    """Yield a saved gallery's header and arrays.

    A missing or damaged file raises an UnreadableError. So does an error such as a KeyError or a ValueError
    inside the `with` block, since the arrays are read only there.
    """
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            yield _read_header(arrays, path), arrays
    except OSError as error:
        raise UnreadableError(f"{path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
        raise UnreadableError(f"{path}: is damaged, or is not a saved gallery") from None


def _read_header(arrays: Mapping[str, NDArray[Any]], path: PathLike) -> GalleryHeader:
    fields = loads(arrays["header"].item())
    if fields["format"] > FORMAT:
        raise UnreadableError(f"{path}: has format {fields['format']}; upgrade thermoseg to read it")
    if fields["format"] == 1:
        fields["recipe"]["configuration"]["face"] = "box"
    if fields["format"] <= 2:
        fields["recipe"]["generation"] = 1
    header = GalleryHeader.model_validate(fields)
    if header.features != sift.VERSION:
        raise UnreadableError(f"{path}: its features come from another version of thermoseg; enrol again")
    return header
