"""Pair labelme files with their frames by name: labelme saves 0001.json beside 0001.png."""

from collections.abc import Mapping, Sequence

from thermoseg.sources import names
from thermoseg.sources.formats.registry import MASK_SUFFIXES


def pair_labelme_files(
    frames: Mapping[str, dict[str, str]], ignored: list[tuple[str, str]], exclude: Sequence[str]
) -> list[tuple[str, str]]:
    """Give each frame without a mask the JSON file of the same name as its `mask`, if there is such a file.

    `frames` holds the listing's rows by path, and is changed in place. The JSON files are sought in
    `ignored`, which holds pairs of a path and a reason, unless a glob in `exclude` matches them. Returns
    `ignored` without the files that were taken.
    """
    is_excluded = names.matcher(exclude)
    paths = sorted(path for path, _ in ignored if names.suffix(path) == "json" and not is_excluded(path))
    if not paths:
        return ignored
    files, taken = {names.stem_key(path): path for path in paths}, set()
    for path, row in frames.items():
        if (
            not row.get("mask")
            and names.suffix(path) in MASK_SUFFIXES
            and (file := files.get(names.stem_key(path)))
        ):
            row["mask"] = file
            taken.add(file)
    return [(path, reason) for path, reason in ignored if path not in taken]
