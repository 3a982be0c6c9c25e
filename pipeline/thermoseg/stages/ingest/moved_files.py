"""Find the earlier shards that hold files which have moved, so that the files are not decoded again."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import repeat

import numpy as np

from thermoseg.sources.scratch import scratch_database
from thermoseg.stages.context import Context
from thermoseg.store.groups import DamageError, Store
from thermoseg.store.keys import Hashes, as_numbers
from thermoseg.store.shards import Shard
from thermoseg.store.tables import read_table

_PAIRS_THAT_SHARE_A_FILE = """SELECT DISTINCT new.shard, old.shard FROM new JOIN old USING (content)
    ORDER BY new.shard, old.shard"""


def find_origins(
    context: Context, name: str, unseen_by_shard: Sequence[Hashes], replaced: list[Shard]
) -> list[list[Shard]]:
    """Return, for each new shard, the earlier shards that held some of its files under other paths.

    `replaced` are the last run's shards that this run does not reuse. `unseen_by_shard` has, for each new
    shard, the content keys of the files that were not found at or near their present paths.
    """
    origins: list[list[Shard]] = [[] for _ in unseen_by_shard]
    if not replaced or not any(map(len, unseen_by_shard)):
        return origins
    calls = [(context.store, shard.catalogue) for shard in replaced]
    effort = context.effort_to_read_tables(sum(shard.frames for shard in replaced))
    held_by_shard = context.pool.map(f"{name}: looking for moved files", _read_content_keys, calls, effort)
    with scratch_database() as database:
        for table, keys_by_shard in (("new", unseen_by_shard), ("old", held_by_shard)):
            database.execute(f"CREATE TABLE {table} (content INTEGER, shard INTEGER)")
            for shard, keys in enumerate(keys_by_shard):
                signed_keys = keys.view(np.int64).tolist()  # SQLite has no unsigned integers
                database.executemany(f"INSERT INTO {table} VALUES (?, ?)", zip(signed_keys, repeat(shard)))
            database.execute(f"CREATE INDEX {table}_by_content ON {table} (content, shard)")
        for new_shard, old_shard in database.execute(_PAIRS_THAT_SHARE_A_FILE):
            origins[new_shard].append(replaced[old_shard])
    return origins


def _read_content_keys(store: Store, catalogue: str) -> Hashes:
    with suppress(DamageError):  # the files of a damaged catalogue are simply read again
        return as_numbers(read_table(store, catalogue, ["content_key"])["content_key"].unique())
    return as_numbers([])
