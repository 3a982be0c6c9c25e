"""Which rows belong to people who are to be forgotten."""

import re
from collections.abc import Collection

import pandas as pd

from thermoseg.store.runs import subject_key

WITHHELD = "(a file whose path holds a forgotten name)"


def is_forgotten(table: pd.DataFrame, subject_keys: Collection[str]) -> pd.Series:
    names = table["subject"].unique() if subject_keys else ()
    return table["subject"].isin([name for name in names if subject_key(name) in subject_keys])


def without_forgotten(skipped: pd.DataFrame, subject_keys: Collection[str]) -> pd.DataFrame:
    """A skipped file of no known subject may be anybody's: its fault stays, and its path goes."""

    def mentions(path: str) -> bool:
        words = list(re.finditer(r"[^\W_]+", path))
        phrases = (path[first.start() : last.end()] for n, first in enumerate(words) for last in words[n:])
        return any(subject_key(phrase) in subject_keys for phrase in (*path.split("/"), *phrases))

    skipped = skipped[~is_forgotten(skipped, subject_keys)].reset_index(drop=True)
    if subject_keys and len(skipped):
        skipped.loc[(skipped["subject"] == "") & skipped["path"].map(mentions), "path"] = WITHHELD
    return skipped
