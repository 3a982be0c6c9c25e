"""Reading stores of format 1, from thermoseg 0.1. Each function returns what today's format would hold.

Such a store is never migrated. Its runs stay as they are until a `prune` or `forget` rewrites them.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from thermoseg.measures.pixels import rates
from thermoseg.store.groups import DamageError, Kind, Store

AFTER_EVERY_PATH = "\U0010ffff"


def upgrade_run(run: dict[str, Any]) -> dict[str, Any]:
    """Turn the record of a run of format 1 into today's form, in which each of its datasets is one shard.

    A record of a later format comes back unchanged.
    """
    return run | {"datasets": {name: _upgrade_dataset(record) for name, record in run["datasets"].items()}}


def _upgrade_dataset(record: dict[str, Any]) -> dict[str, Any]:
    """Turn a dataset's record of format 1, which has one catalogue, into a record with a single shard."""
    if not (catalogue := record.get("catalogue")):
        return record
    figures = record["figures"]
    scores = {
        name: {
            "group": method["scores"],
            "key": "",
            "digest": method["scores"],
            "method": method["key"],
            "failed": figures["methods"][name]["failed"],
        }
        for name, method in record["methods"].items()
        if method.get("scores")
    }
    shard = {
        "catalogue": catalogue,
        "key": "",
        "digest": catalogue,
        "frames": figures["frames"],
        "first": "",
        "last": AFTER_EVERY_PATH,
        "scores": scores,
    }
    return record | {"inline_shards": [shard]}


def is_column_table(attributes: dict[str, Any]) -> bool:
    """Whether a group's attributes are those of a table of format 1, which has an array for each column."""
    return "columns" in attributes


def read_column_table(
    store: Store, group: str, attributes: dict[str, Any], columns: Sequence[str] | None
) -> pd.DataFrame:
    """A table of format 1: all of its columns, or as many of the given `columns` as the table has."""
    array_names = dict(zip(attributes["columns"], attributes["variables"], strict=True))

    def read_column(column: str) -> pd.Series:
        values = store.read(group, array_names[column])
        return pd.Series(values, dtype=str if values.dtype == object else None)

    names = [name for name in columns or array_names if name in array_names]
    return pd.DataFrame(dict(zip(names, store.map_requests(read_column, names), strict=True)))


def has_pixel_counts(scores: pd.DataFrame) -> bool:
    """Whether a table of scores is of format 1, which stored counts of pixels in place of the measures."""
    return "tp" in scores


def measure_from_counts(scores: pd.DataFrame, catalogue: pd.DataFrame) -> pd.DataFrame:
    """A table of scores of format 1, with a column for each measure in place of its counts of pixels."""
    height, width = catalogue["height"], catalogue["width"]
    pixels = height * width - catalogue["void_area"]
    measures = pd.DataFrame(rates(scores["tp"], scores["fp"], scores["fn"], pixels.to_numpy()))
    one_is_empty = (scores["tp"] + scores["fp"] == 0) != (catalogue["reference_area"] == 0)
    measures["hd95"] = scores["hd95"].mask(one_is_empty, np.hypot(height, width))
    rest = scores.drop(columns=["tp", "fp", "fn", "in_void", "hd95"], errors="ignore")
    return rest.join(measures.where(catalogue["scored"], axis=0))


def read_places_of_runs(store: Store) -> Iterator[tuple[str, str | None]]:
    """The `out` and `store` settings of each recorded run. Format 1 kept no other record of its OUTs."""
    for group in store.groups(Kind.RUN):
        with suppress(DamageError):
            if run := store.find(group):
                yield run["job"]["out"], run["job"]["store"]
