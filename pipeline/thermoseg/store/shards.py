"""Shards. A shard is some frames that are neighbours by path, and has one set of tables."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from math import nan

import pandas as pd
from pydantic import TypeAdapter

from thermoseg.measures import MEASURES
from thermoseg.store import format1
from thermoseg.store.groups import Kind, Store
from thermoseg.store.keys import key_of
from thermoseg.store.runs import DatasetRecord
from thermoseg.store.schema import CATALOGUE, SCORES, SPLIT
from thermoseg.store.tables import completed, read_table

REFUSALS = "refused"  # the second table in a catalogue's group


@dataclass(frozen=True)
class Scores:
    """Where one method's table of scores for one shard is stored, and what the table was made from."""

    group: str
    key: str  # a hash of the inputs, by which a later run finds the table; empty if it may not be reused
    digest: str  # a hash of the content, which stays the same if the masks move within the store
    method: str  # the key of the method and its model; empty for masks from another program
    measures: str = ""  # the key of the versions of the measures
    failed: int = 0  # the number of frames on which the method failed
    others: tuple[str, ...] = ()  # the keys, like `method`, of other models that gave some of the masks


@dataclass(frozen=True)
class Shard:
    """All that the client knows of a shard: where its tables are stored, and a few counts."""

    catalogue: str  # the group that holds the table of frames
    key: str  # a hash of the inputs, by which a later run finds the shard; empty if it may not be reused
    digest: str  # a hash of the content, which stays the same if the pixels move within the store
    frames: int
    first: str  # the paths of its first and last frames
    last: str
    # The number of frames or files of each kind, such as "labelled". The counts are empty, and so unknown,
    # in a shard of format 1 and in a shard from which somebody was forgotten.
    counts: dict[str, int] = field(default_factory=dict)
    ranges: int = 1  # how many shards share this key, because they are cut from one long recording
    origins: tuple[str, ...] = ()  # the catalogues of earlier shards from which files have moved here
    split: str = ""  # the group that holds each frame's split; empty if there is nothing to split
    split_key: str = ""  # the rules' version, and the key of the settings and pinned models behind the split
    leaked: int = 0  # test frames that are also trained on
    scores: dict[str, Scores] = field(default_factory=dict)  # by the method's name, or a sweep's NAME/KEY

    def may_have(self, kind: str) -> bool:
        """Whether the shard may have frames of a kind, such as "labelled". True if its counts are unknown."""
        return not self.counts or bool(self.counts.get(kind))


@cache
def _json_adapter() -> TypeAdapter[list[Shard]]:
    return TypeAdapter(list[Shard])


def write_shards(store: Store, shards: Sequence[Shard]) -> str:
    """Store a dataset's list of shards, and return the group. Runs with equal lists share the group."""
    group = Kind.SHARDS.group(key_of(_json_adapter().dump_json(list(shards))))
    if not store.has(group):
        store.write(group, attributes={"shards": _json_adapter().dump_python(list(shards), mode="json")})
    return group


def read_shards(store: Store, record: DatasetRecord) -> list[Shard]:
    """The shards of a dataset, as one run recorded them."""
    return _json_adapter().validate_python(record.inline_shards or store.attributes(record.shards)["shards"])


def read_catalogue(store: Store, shard: Shard) -> pd.DataFrame:
    """A shard's table with a row for each frame, ordered by path.

    If the run split the frames, the columns of `SPLIT` hold that split, in place of the dataset's own.
    """
    table = read_table(store, shard.catalogue)
    if shard.split:
        table = table.assign(**read_table(store, shard.split))
    return completed(table, CATALOGUE | SPLIT)


def count_sides(store: Store, shard: Shard) -> Counter[str]:
    """Count a shard's frames that are `train`, `test`, `labelled` and `labelled_on_no_side`.

    The catalogue is read only if the shard's own counts are unknown.
    """
    if shard.counts:
        return Counter(shard.counts)
    catalogue = read_catalogue(store, shard)
    split, labelled = catalogue["split"], catalogue["reference"] != ""
    return Counter(
        split, labelled=int(labelled.sum()), labelled_on_no_side=int((labelled & (split == "")).sum())
    )


def read_scores(store: Store, shard: Shard, scores: Scores) -> pd.DataFrame:
    """One method's scores for a shard, with a row for each row of the shard's catalogue."""
    table = read_table(store, scores.group)
    if format1.has_pixel_counts(table):
        table = format1.measure_from_counts(table, read_catalogue(store, shard))
    return completed(table, SCORES | dict.fromkeys(MEASURES, nan))
