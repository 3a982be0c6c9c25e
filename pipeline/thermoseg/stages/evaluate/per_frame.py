"""The rows of per_frame.csv. Workers encode the rows of each shard and method, and the client joins bytes."""

from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import product

import pandas as pd

from thermoseg.measures import MEASURES
from thermoseg.stages.csv_encoding import encode_csv
from thermoseg.stages.health_signs.flagged import FLAGGED, finding_kinds_of
from thermoseg.stages.reduction import Reduction, Request, ShardResult
from thermoseg.stages.view import View

SHARDS_AT_ONCE = 64  # whose rows the client holds while it writes the file


def tags_of(views: Iterable[View]) -> dict[str, str]:
    """Return the catalogue's column for each tag that any of the datasets has."""
    return {tag: column for view in views for tag, column in view.tags.items()}


def extra_columns(views: Collection[View]) -> dict[str, str]:
    """Return the optional columns of per_frame.csv, each with its column in the catalogue.

    These are the datasets' tags. If a dataset has `folds`, the frame's fold comes first, where 0 means no
    fold.
    """
    tags = tags_of(views)
    if not any(view.settings.folds for view in views):
        return tags
    return {"fold": "fold"} | {column if tag == "fold" else tag: column for tag, column in tags.items()}


def per_frame_rows(view: View, method: str, tags: dict[str, str], flagged: str) -> pd.DataFrame:
    """Return one method's rows of per_frame.csv. `method` is "" in a run without methods.

    `tags` comes from `extra_columns`. `flagged` is the stored table of the frames that health's findings
    count, or "" if there are no findings.
    """
    catalogue = view.catalogue
    columns = {
        "dataset": view.name,
        "path": catalogue["path"],
        "frame": catalogue["number"],
        "method": method,
    }
    columns |= {name: catalogue[name] for name in ("subject", "split", "artifacts")}
    if method:
        scores = view.scores(method)
        columns |= {
            name: scores[name] for name in (*MEASURES, "area", "seconds", "confidence", "missing", "error")
        }
    columns |= dict(view.flags.items())
    last = {"number": catalogue["number"]}  # the name that faces.csv and the Dataset have for `frame`
    last["health"] = finding_kinds_of(view.store, flagged, catalogue)
    taken = {*columns, *last}
    columns |= {column if tag in taken else tag: catalogue.get(column, "") for tag, column in tags.items()}
    columns |= last
    return pd.DataFrame(columns, copy=False)


def _encode_shard(view: View, name: str, tags: dict[str, str], flagged: str) -> ShardResult:
    """Encode one shard's rows of per_frame.csv as bytes, in one array for each method.

    The dataset's `name` is an argument only so that renaming the dataset changes the stored result's key.
    `tags` and `flagged` are as in `per_frame_rows`.
    """
    parts = [encode_csv(per_frame_rows(view, method, tags, flagged)) for method in view.methods or [""]]
    files = {f"rows{number}": rows for number, (_, rows) in enumerate(parts)}
    return ShardResult(pd.DataFrame({"header": [parts[0][0]]}), files)


PER_FRAME = Reduction("per_frame", version=3, chunk=_encode_shard)


def per_frame_request(view: View, columns: dict[str, str]) -> Request:
    """Return the request that encodes a dataset's rows of per_frame.csv, with these `extra_columns`."""
    return Request(PER_FRAME, (view.name, columns, view.record.derived.get(FLAGGED, "")), view.methods)


def read_csv_bytes(views: Iterable[View]) -> Iterator[bytes | memoryview]:
    """Yield the content of per_frame.csv: the header, and then each dataset's rows by method and path."""
    for position, view in enumerate(views):
        table, store = view.reduced(PER_FRAME.name).drop_duplicates("part"), view.store
        files = len(view.methods) or 1
        if not position:
            yield table["header"][0].encode()
        for number, start in product(range(files), range(0, len(table), SHARDS_AT_ONCE)):
            parts = table["part"].iloc[start : start + SHARDS_AT_ONCE].tolist()
            yield from (
                rows.data for rows in store.map_requests(partial(store.read, name=f"rows{number}"), parts)
            )
