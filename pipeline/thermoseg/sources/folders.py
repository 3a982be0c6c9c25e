"""What the folders around a frame say: whether it is one, its subject and its split."""

import posixpath
from collections.abc import Collection, Iterable

from thermoseg.sources.names import without_role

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


def outside_images(paths: Iterable[str]) -> list[str]:
    """The paths that lie beside an images/ folder, at any depth, and not in one."""
    parts = {path: f"/{path.lower()}".partition("/images/") for path in paths}
    homes = tuple({f"{home}/" for home, inside, _ in parts.values() if inside})
    return [path for path, (whole, inside, _) in parts.items() if not inside and whole.startswith(homes)]


def subjects_and_splits(paths: Collection[str], wrappers: set[str]) -> dict[str, tuple[str, str]]:
    """By folder: the first sub-folder is the subject; where those are train/ and test/, the next one is."""
    folders = _folders(paths)

    def firsts(skipped: set[str]) -> tuple[dict[str, list[str]], set[str | None]]:
        skipped = {name for name in skipped if name.lower() not in _SPLITS}
        parts = {name: without_role(without(f"{name}/", skipped)).split("/") for name in folders}
        return parts, {_SPLITS.get(first.lower()) for first, *_ in parts.values() if first}

    parts, splits = firsts(wrappers | set(common(paths).split("/")))  # as an archive unpacks
    if not {"train", "test"} <= splits:
        parts, splits = firsts(wrappers)
    by_split = None not in splits or {"train", "test"} <= splits
    return {"": ("", "")} | {
        name: (rest[0], _SPLITS[first.lower()]) if by_split and first.lower() in _SPLITS else (first, "")
        for name, (first, *rest) in parts.items()
    }
