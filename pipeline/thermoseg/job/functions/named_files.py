"""Hashes of the files and folders that a user's function names, such as a file of weights."""

import glob
import hashlib
import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import islice, product
from pathlib import Path

from thermoseg.disk import change_time

MOST_FILES = 10_000  # a folder with more is no model, but a word that happens to name one
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%[\d.]*[dsfgi]|\*")
_FOLDER_AND_START = re.compile(r"[^\0\n]*\w[/\\][^\0\n]*")
_END_WITH_SUFFIX = re.compile(r"[^\0\n]*\.[a-zA-Z]\w*")


def digests_of_named_files(
    texts: Iterable[str], folders: Collection[str], job_folders: Collection[str]
) -> list[str]:
    """Return a hash for each file or folder that one of `texts`, the strings in a user's code, names.

    A relative name may start from any of `folders`. A file is hashed by its content, and a folder by its
    files' paths, sizes and times. A folder is left out if it holds one of `folders` or `job_folders`, the
    job's datasets and results, since it would change with every run.

    A text that names nothing may be part of a path that the function puts together. It gets one hash for all
    the files that such a path could name.
    """
    changing = [Path(place).resolve() for place in (*folders, *job_folders)]
    found = []
    for text in sorted(texts):
        # Path.expanduser raises at an unknown user, and Path.exists at a text that is too long.
        places = {os.path.join(folder, os.path.expanduser(text)) for folder in folders}  # noqa: PTH111, PTH118
        named = {Path(place).resolve() for place in filter(os.path.exists, places)}
        with suppress(OSError):
            if not named and (completions := _completions(text, folders, changing)):
                found.append(f"{text!r}: {_stamps_digest(completions)}")
        for path in named:
            with suppress(OSError):  # what cannot be read is of no use to the function either
                if path.is_file() and _is_input(path):
                    with path.open("rb") as file:
                        found.append(f"{text!r}: {hashlib.file_digest(file, 'sha256').hexdigest()}")
                elif _is_steady_folder(path, changing):
                    found.append(f"{text!r}: {_stamps_digest(_files_in(path))}")
    return sorted(found)


def _completions(text: str, folders: Collection[str], changing: Collection[Path]) -> list[Path]:
    """Return the files in `folders` that `text` may name, if it is only a part of a path.

    The text may be a start such as `runs/fold`, an end such as `.npy`, or a template such as
    `runs/fold{}.npy` or `runs/fold%d.npy`. A matching folder gives its files, unless it holds one of
    `changing`, which are the folders whose content may change with every run.
    """
    parts = _PLACEHOLDER.split(text)
    start, end = os.path.expanduser(parts[0]), parts[-1]  # noqa: PTH111
    patterns = set()
    if _FOLDER_AND_START.fullmatch(start):  # a leading slash may follow a folder, as in f"{HERE}/w/{n}"
        patterns |= {glob.escape(each) + "*" for each in (start, start.lstrip("/\\"))}
    if _END_WITH_SUFFIX.fullmatch(end):
        patterns |= {"*" + glob.escape(each) for each in (end, end.lstrip("/\\"))}
    files = set()
    for folder, pattern in product(folders, patterns):
        for match in glob.glob(pattern, root_dir=folder):  # noqa: PTH207 - Path.glob takes no absolute pattern
            path = Path(folder, match).resolve()
            files.update(_files_in(path) if _is_steady_folder(path, changing) else [path])
    return [path for path in files if path.is_file() and _is_input(path)]


def _is_steady_folder(path: Path, changing: Collection[Path]) -> bool:
    return path.is_dir() and not any(place.is_relative_to(path) for place in changing)


def _is_input(path: Path) -> bool:
    return path.suffix not in (".log", ".pyc")


def _files_in(folder: Path) -> list[Path]:
    """Return the files below a folder, but for logs and bytecode. Empty if it holds over `MOST_FILES`."""
    paths = list(islice(folder.rglob("*"), MOST_FILES + 1))
    return [] if len(paths) > MOST_FILES else [path for path in paths if path.is_file() and _is_input(path)]


def _stamps_digest(files: Iterable[Path]) -> str:
    """Return a hash of the files' paths, sizes and times."""
    stats = {path: path.stat() for path in sorted(files)}
    # Copying and unpacking can keep a file's modification time, but not its change time.
    stamps = [
        (str(path), stat.st_size, stat.st_mtime_ns, change_time(path, stat)) for path, stat in stats.items()
    ]
    return hashlib.sha256(repr(stamps).encode()).hexdigest()
