"""Which rows belong to people who are to be forgotten."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import pandas as pd

from thermoseg.stages.view import View
from thermoseg.store.runs import Removal, subject_key

WITHHELD = "(a file whose path holds a forgotten name)"


class Files(NamedTuple):
    dataset: str
    root: str
    table: pd.DataFrame  # with each file's path, size and subject


def is_forgotten(table: pd.DataFrame, subject_keys: Collection[str]) -> pd.Series:
    names = table["subject"].unique() if subject_keys else ()
    return table["subject"].isin([name for name in names if subject_key(name) in subject_keys])


def frames_of(removal: Removal, views: Callable[[], Iterator[View]], sources: Sequence[Files]) -> list[str]:
    """The keys of a removal's frames, in runs that had them under any name or none, and however cropped."""
    sizes: dict[tuple[str, str], set[int]] = defaultdict(set)  # of their files, by folder and path
    recorded = (Files(view.name, view.settings.path, view.catalogue) for view in views())
    for dataset, root, table in chain(sources, recorded):
        theirs = table[is_forgotten(table, removal.subjects_in(dataset))]
        for path, size in zip(theirs["path"], theirs["size"], strict=True):
            sizes[root, path].add(size)
    contents, frames = set[str](), set[str]()
    for view in views():
        for row in view.catalogue[view.catalogue["path"].isin({path for _, path in sizes})].itertuples():
            known = sizes.get((view.settings.path, row.path), ())
            if row.size in known or (known and not row.subject):  # a path alone may pass to somebody else
                contents.add(row.content_key)
    for view in views():
        frames.update(view.catalogue["frame_key"][view.catalogue["content_key"].isin(contents)])
    return sorted(frames)


def without_forgotten(skipped: pd.DataFrame, subject_keys: Collection[str]) -> pd.DataFrame:
    """A skipped file of no known subject may be anybody's: its fault stays, and its path goes."""

    def mentions(path: str) -> bool:
        words = list(re.finditer(r"[^\W_]+", path))
        phrases = (path[first.start() : last.end()] for n, first in enumerate(words) for last in words[n:])
        cases = (str, str.lower, str.upper, str.title)
        spellings = {case(phrase) for phrase in (*path.split("/"), *phrases) for case in cases}
        return any(subject_key(spelling) in subject_keys for spelling in spellings)

    skipped = skipped[~is_forgotten(skipped, subject_keys)].reset_index(drop=True)
    if subject_keys and len(skipped):
        skipped.loc[(skipped["subject"] == "") & skipped["path"].map(mentions), "path"] = WITHHELD
    return skipped
