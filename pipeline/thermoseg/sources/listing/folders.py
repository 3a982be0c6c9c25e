"""What a file's folders say: whether the file is a frame, and the frame's subject and split."""

from collections.abc import Collection, Iterable

from thermoseg.sources.names import IMAGES_FOLDER, fold, without_role
from thermoseg.sources.options import Layout

_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), ""
)


def passed_over(layout: Layout) -> frozenset[str]:
    """Return the names of the folders that never name a subject: thermal/, and the user's `not_subjects`.

    The names are spelt as `names.fold` gives them, in lower case.
    """
    return frozenset(map(fold, ("thermal", *layout.not_subjects)))


def without_folders(path: str, passed_over_names: Collection[str]) -> str:
    """Remove from a path every folder that has one of the given names, in any letter case."""
    *parents, name = path.split("/")
    return "/".join([*(parent for parent in parents if fold(parent) not in passed_over_names), name])


def subject_and_split(folder: str, passed_over_names: Collection[str]) -> tuple[str, str]:
    """Return the subject and the split of the frames in a folder: `('ada', 'test')` for test/ada/monday.

    The first folder is the subject, unless it names a split, and then the next is. The result depends on this
    folder's path alone, and not on the dataset's other files.
    """
    first, second, *_ = *without_folders(without_role(f"{folder}/"), passed_over_names).split("/"), ""
    return (second, _SPLITS[first.lower()]) if first.lower() in _SPLITS else (first, "")


def parents_of_images(paths: Iterable[str]) -> frozenset[str]:
    """Return, in lower case, each folder that directly holds an images/ folder in any of the paths."""
    return frozenset(path[: match.start()].lower() for path in paths if (match := IMAGES_FOLDER.search(path)))


def outside_images(paths: Collection[str], other_parents: frozenset[str]) -> list[str]:
    """Return the paths that are no frames because their dataset keeps its frames in an images/ folder.

    For study/images/1.png and study/plots/2.png, that is the second. `other_parents` are the
    `parents_of_images` of the dataset's other listing pages.
    """
    folders = {path[: path.rfind("/") + 1] for path in paths}
    parents = tuple(parents_of_images(folders) | other_parents)
    outside = {
        name for name in folders if not IMAGES_FOLDER.search(name) and name.lower().startswith(parents)
    }
    return [path for path in paths if path[: path.rfind("/") + 1] in outside] if outside else []
