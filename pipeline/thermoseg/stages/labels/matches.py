"""Find the frame of each label: look the labels' keys up in every shard, and join the results in SQLite."""

import sqlite3
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from thermoseg.job.options import Dataset
from thermoseg.sources.frame_names import NAMED_BY, frame_names
from thermoseg.sources.labels.matching import BY_CONTENT, draft_keys, frame_keys, origin_key
from thermoseg.sources.scratch import scratch_database
from thermoseg.stages.context import Context
from thermoseg.stages.labels.index import KEYS, LabelIndex, LabelSource, hashed_key
from thermoseg.store.groups import Store
from thermoseg.store.schema import Row
from thermoseg.store.shards import Shard
from thermoseg.store.tables import read_table, rows_of, table_of

ShardPlace = tuple[str, int]  # a dataset's name, and the place of a shard among that dataset's shards

_ANSWERS = {"key": "", "frame": 0, "has_mask": False}  # `frame` is a row of the shard's catalogue
_NO_FRAME: Row = {"reason": "a label that matches no frame"}
_SEVERAL_FRAMES: Row = {
    "reason": "a label whose name fits several frames; give it the dataset's folder and the suffix too",
    "fault": True,
}
_SEVERAL_LABELS: Row = {
    "reason": "one of several labels of the same frame; remove all but one",
    "fault": True,
}

_TABLES = """
    CREATE TABLE labels (label INTEGER PRIMARY KEY, source INTEGER, content TEXT);
    CREATE TABLE asked (label INTEGER, key TEXT);  -- a label's surest key has the lowest rowid
    CREATE TABLE sources (source INTEGER, dataset TEXT, is_in_dataset INTEGER);
    CREATE TABLE answers (dataset TEXT, shard INTEGER, key TEXT, frame INTEGER, has_mask INTEGER);
    CREATE INDEX answers_by_key ON answers (key, dataset);
"""
_JOINS = f"""
    -- The frames that answer to each label's surest answered key. Of copies, each dataset's first will do.
    CREATE TABLE found AS SELECT * FROM (
        SELECT label, source, content, is_in_dataset, dataset, shard, frame, has_mask,
            substr(key, 1, 1) = '{BY_CONTENT}' AS is_by_content,
            rank() OVER (PARTITION BY label ORDER BY asked.rowid) AS key_rank,
            row_number() OVER (PARTITION BY label, dataset ORDER BY asked.rowid, answers.rowid) AS copy
        FROM asked JOIN labels USING (label) JOIN sources USING (source) JOIN answers USING (key, dataset)
    ) WHERE key_rank = 1 AND (copy = 1 OR NOT is_by_content);

    CREATE TABLE unclear AS
        SELECT label FROM found WHERE NOT is_by_content GROUP BY label HAVING count(*) > 1;

    -- Only `labels` overrides a mask's file, an earlier source overrides a later, and equal labels are one.
    CREATE TABLE claims AS SELECT dataset, shard, frame, content, min(label) AS label,
        count(*) OVER (PARTITION BY dataset, shard, frame) AS rivals
    FROM (
        SELECT *, rank() OVER (PARTITION BY dataset, shard, frame ORDER BY source) AS source_rank
        FROM found WHERE label NOT IN unclear AND NOT (is_in_dataset AND has_mask)
    ) WHERE source_rank = 1 GROUP BY dataset, shard, frame, content;
"""


class LabelMatches(NamedTuple):
    """Which frames get which labels, and which labels go to no frame."""

    # For each shard, by row of its catalogue: the label's number, and the key of the label's content.
    labels: dict[ShardPlace, dict[int, tuple[int, str]]]
    problems: dict[int, Row]  # by a label's number: why no frame gets that label


def match_labels(
    context: Context, index: LabelIndex, sources: Sequence[LabelSource], shards: Mapping[str, list[Shard]]
) -> LabelMatches:
    """Find the frame that each label was drawn on. `shards` are by dataset name.

    A label has several keys, such as its picture's hash and its picture's path. The most reliable key that
    any frame has decides. A label is not used if that key fits several frames, or if a different label claims
    the same frame.
    """
    with scratch_database() as database:
        database.executescript(_TABLES)
        _insert_labels(database, index, sources)
        for place, answers in _answers_by_shard(context, index, sources, shards).items():
            rows = ((*place, *answer) for answer in answers.itertuples(index=False))
            database.executemany("INSERT INTO answers VALUES (?, ?, ?, ?, ?)", rows)
        database.executescript(_JOINS)

        matches = LabelMatches(defaultdict(dict), {})
        sole_claims = "SELECT dataset, shard, frame, label, content FROM claims WHERE rivals = 1"
        for dataset, shard, frame, label, content in database.execute(sole_claims):
            matches.labels[dataset, shard][frame] = label, content
        for problem, query in (
            (_NO_FRAME, "SELECT label FROM labels EXCEPT SELECT label FROM found"),
            (_SEVERAL_FRAMES, "SELECT label FROM unclear"),
            (_SEVERAL_LABELS, "SELECT label FROM claims WHERE rivals > 1"),
        ):
            matches.problems.update((label, problem) for (label,) in database.execute(query))
        return matches


def _insert_labels(database: sqlite3.Connection, index: LabelIndex, sources: Sequence[LabelSource]) -> None:
    database.executemany(
        "INSERT INTO labels VALUES (?, ?, ?)", index.labels[["source", "content"]].itertuples()
    )
    database.executemany("INSERT INTO asked VALUES (?, ?)", index.keys.itertuples(index=False))
    for number, source in enumerate(sources):
        rows = [(number, dataset, source.is_in_dataset) for dataset in source.datasets]
        database.executemany("INSERT INTO sources VALUES (?, ?, ?)", rows)


def _answers_by_shard(
    context: Context, index: LabelIndex, sources: Sequence[LabelSource], shards: Mapping[str, list[Shard]]
) -> dict[ShardPlace, pd.DataFrame]:
    """Return, for each shard that the labels may belong to, the frames that have one of the labels' keys.

    Each shard's table is as `_answering_frames` returns it.
    """
    searched = {name for source in sources for name in source.datasets if len(index.labels)}
    calls = {
        (name, place): (context.store, index.group, context.job.datasets[name], shard.catalogue)
        for name, own_shards in shards.items()
        for place, shard in enumerate(own_shards)
        if name in searched and shard.frames
    }
    frames = sum(shard.frames for own_shards in shards.values() for shard in own_shards)
    answers = context.pool.map(
        "finding the labels' frames",
        _answering_frames,
        list(calls.values()),
        context.effort_to_read_tables(frames),
    )
    return dict(zip(calls, answers, strict=True))


def _answering_frames(store: Store, index_group: str, dataset: Dataset, catalogue: str) -> pd.DataFrame:
    """Return a row for each of the labels' keys and each frame of one shard that has the key.

    A row holds the `key`, the `frame` as a row of the catalogue, and whether the frame `has_mask`. At most
    two frames are listed for a key, which is enough to show that the key is ambiguous.
    """
    asked = set(read_table(store, index_group, name=KEYS)["key"].tolist())
    asks_for_paths = not all(key.startswith(BY_CONTENT) for key in asked)
    frames, answers = read_table(store, catalogue, [*NAMED_BY, "frame_key", "content_key", "mask"]), []
    for row, (frame, name) in enumerate(zip(rows_of(frames), frame_names(frames), strict=True)):
        frame_key, content_key = frame["frame_key"], frame["content_key"]
        origin = origin_key(content_key, name.number, dataset.crop)
        keys = asked.intersection(map(hashed_key, draft_keys(frame_key, origin)))
        if keys or asks_for_paths or hashed_key(BY_CONTENT + content_key) in asked:  # the rest are slow
            keys |= asked.intersection(
                map(hashed_key, frame_keys(dataset.path, name, frame_key, content_key))
            )
        answers += [{"key": key, "frame": row, "has_mask": bool(frame["mask"])} for key in keys]
    return table_of(answers, _ANSWERS).groupby("key").head(2)
