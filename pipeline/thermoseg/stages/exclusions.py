"""Which rows belong to people who are to be forgotten."""

import re
from collections.abc import Collection

import pandas as pd

from thermoseg.store.runs import subject_key


def is_forgotten(table: pd.DataFrame, subject_keys: Collection[str]) -> pd.Series:
    """By `subject`. A skipped file may have none, and then any folder or word in its path counts."""
    if not subject_keys:
        return pd.Series(False, table.index)
    named = table["subject"].isin(
        [name for name in table["subject"].unique() if subject_key(name) in subject_keys]
    )
    if "reason" not in table:
        return named

    def mentions(path: str) -> bool:
        return any(
            subject_key(word) in subject_keys for word in [*path.split("/"), *re.split(r"[/_. -]", path)]
        )

    return named | (table["subject"].eq("") & table["path"].map(mentions).astype(bool))
