"""What earlier shards know of the files, frames and masks that a task is about to read."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from thermoseg.store.groups import DamageError, Store
from thermoseg.store.schema import CATALOGUE, Row
from thermoseg.store.shards import Shard
from thermoseg.store.tables import completed, joined, read_table, rows_of


class KnownMasks:
    """The masks that are in the store already, by the key of their file and by the key of their pixels."""

    def __init__(self, store: Store, rows: Iterable[Row]) -> None:
        """Index the `rows` whose masks are still in the store. Where rows share a key, the last is kept.

        Each row has the columns `MASK_FILE`, which identify a mask's file and say where the mask is stored.
        """
        has = cache(store.has)
        stored = [row for row in rows if row["reference"] and has(row["reference"])]
        self.by_file = {row["mask_file_key"]: row for row in stored}
        self.by_pixels = {row["reference_key"]: row for row in stored}


class EarlierShards:
    """The catalogue rows of some earlier shards, indexed so that stored frames and masks can be reused."""

    def __init__(self, store: Store, shards: Iterable[Shard], settings_key: str) -> None:
        """Read and index the catalogues of `shards`, of which the newest comes first.

        A file is spared decoding only if it was read with the settings that `settings_key` stands for.
        """
        tables = []
        for group in dict.fromkeys(shard.catalogue for shard in shards):
            with suppress(DamageError):  # the files of a damaged catalogue are simply read again
                tables.append(completed(read_table(store, group, list(CATALOGUE)), CATALOGUE))
        identifying_columns = ["file_key", "reading", "number", "block", "mask_file_key", "reference"]
        rows = rows_of(joined(tables).drop_duplicates(identifying_columns))[::-1] if tables else []
        has = cache(store.has)
        stored = [row for row in rows if has(row["block"])]
        read_alike = [row for row in stored if row["reading"] == settings_key]
        self.content_keys = {row["file_key"]: row["content_key"] for row in rows}
        self.stored_contents = {row["content_key"] for row in stored}
        self.by_content = {row["content_key"]: row for row in read_alike}
        self.by_content_and_number = {(row["content_key"], row["number"]): row for row in read_alike}
        self.by_pixels = {row["frame_key"]: row for row in stored}
        self.masks = KnownMasks(store, rows)
