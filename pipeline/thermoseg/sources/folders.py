"""What the folders around a frame say: whether it is one, its subject and its split."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import takewhile

from thermoseg.sources.names import IMAGES_FOLDER, ROLE_FOLDER, without_role

_STRAYS = 0.1  # the share of the frames that may lie outside a dataset's real top
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), ""
)


def _folders(paths: Iterable[str]) -> set[str]:
    """Loose files at the top, such as a README.txt, have no say."""
    return {path.rpartition("/")[0] for path in paths} - {""}


def common(paths: Iterable[str]) -> str:
    """The deepest folder that holds all the paths."""
    return posixpath.commonpath(list(_folders(paths)) or [""])


def shared(paths: Iterable[str]) -> set[str]:
    """The names of the folders, at any depth, that all the paths pass through."""
    return set.intersection(*[set(folder.split("/")) for folder in _folders(paths)] or [set()])


def without(path: str, folders: Collection[str]) -> str:
    if not folders:
        return path
    *parents, name = path.split("/")
    return "/".join([*(parent for parent in parents if parent not in folders), name])


def image_homes(paths: Iterable[str]) -> frozenset[str]:
    """The folders that hold an images/ folder with some of the paths."""
    return frozenset(path[: match.start()].lower() for path in paths if (match := IMAGES_FOLDER.search(path)))


def outside_images(paths: Collection[str], other_homes: frozenset[str]) -> list[str]:
    """The paths that lie beside an images/ folder, at any depth, and not in one."""
    folders = {path[: path.rfind("/") + 1] for path in paths}
    homes = tuple(image_homes(folders) | other_homes)
    outside = {name for name in folders if not IMAGES_FOLDER.search(name) and name.lower().startswith(homes)}
    return [path for path in paths if path[: path.rfind("/") + 1] in outside] if outside else []


def one_a_folder(paths: Iterable[str]) -> dict[str, int]:
    """A path for each folder, with the number of paths that it stands for."""
    return {
        f"{folder}*": count
        for folder, count in Counter(path[: path.rfind("/") + 1] for path in paths).items()
    }


def real_top(frames: Mapping[str, int], masks: Iterable[str], wrappers: set[str]) -> str:
    """The folder that should have been given, with its slash, if the dataset was given from too high.

    That is one which holds the frames, and sorts them into several folders or a split's.
    `frames` comes from `one_a_folder`.
    """
    folders = _folders(frames)
    around = f"{common(frames)}/".lstrip("/")

    def sub_folders(top: str) -> set[str]:
        inner = (f"{name}/".removeprefix(top) for name in folders if f"{name}/".startswith(top))
        return {without_role(without(name, wrappers)).partition("/")[0].lower() for name in inner} - {""}

    if {"train", "test"} <= set(map(_SPLITS.get, sub_folders(around))):
        return around
    if (voc := around.lower().find("/jpegimages/")) >= 0:  # an export's folder is named after a task
        return around[: voc + 1]
    # Stray pictures may lie beside it, but then its images/ or masks/ gives it away.
    homes = {
        f"{name}/"[: role.start()]
        for name in folders | _folders(masks)
        if (role := ROLE_FOLDER.search(f"{name}/"))
    }
    for folder in [*homes, around] if len(homes) == 1 else [around]:
        top = "".join(takewhile(_says_nothing, re.findall("[^/]+/", folder)))
        strays = sum(count for path, count in frames.items() if "/" in path and not path.startswith(top))
        below = sub_folders(top)
        if top and strays <= _STRAYS * sum(frames.values()) and (len(below) > 1 or below & _SPLITS.keys()):
            return top
    return ""


def _says_nothing(folder: str) -> bool:
    return not ROLE_FOLDER.match(folder) and folder[:-1].lower() not in _SPLITS


def subjects_and_splits(paths: Collection[str], top: str, wrappers: set[str]) -> dict[str, tuple[str, str]]:
    """By folder: the first below `top` is the subject; where those are train/ and test/, the next one is."""
    skipped = {name for name in wrappers if name.lower() not in _SPLITS}
    folders = _folders(paths)
    parts = {
        name: without_role(without(f"{name}/".removeprefix(top), skipped)).split("/")
        for name in folders
        if f"{name}/".startswith(top)
    }
    splits = {_SPLITS.get(first.lower()) for first, *_ in parts.values() if first}
    by_split = None not in splits or {"train", "test"} <= splits
    return dict.fromkeys(["", *folders], ("", "")) | {
        name: (rest[0], _SPLITS[first.lower()]) if by_split and first.lower() in _SPLITS else (first, "")
        for name, (first, *rest) in parts.items()
    }
