"""Tables in the store. A table is a Parquet file inside one zarr array, and so costs one read."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from thermoseg.store import format1
from thermoseg.store.groups import Kind, Store, kind_of
from thermoseg.store.keys import key_of, key_of_array
from thermoseg.store.schema import Row, Schema

TABLE = "table"  # the array that holds a group's main table
_TYPES = {str: pa.large_string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_AS_TEXT = dict.fromkeys((pa.string(), pa.large_string()), pd.StringDtype(na_value=np.nan))


def table_of(rows: Sequence[Mapping[str, Any]], schema: Schema) -> pd.DataFrame:
    """A table with the schema's columns. Where a row lacks a value, the schema's default stands in."""
    columns = {
        name: pa.array([row.get(name, default) for row in rows], _TYPES[type(default)])
        for name, default in schema.items()
    }
    return _to_pandas(pa.table(columns))


def rows_of(table: pd.DataFrame) -> list[Row]:
    """A table's rows as dicts of plain values. `DataFrame.to_dict` takes several times as long."""
    names = list(table.columns)
    columns = (table[name].to_numpy().tolist() for name in names)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def completed(table: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """The table with any missing column of the schema added, and filled with the schema's default."""
    lacking = {name: default for name, default in schema.items() if name not in table}
    return table.assign(**lacking) if lacking else table


def joined(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """The rows of several tables as one table, numbered from 0."""
    return pd.concat(tables, ignore_index=True)


def packed(table: pd.DataFrame) -> bytes:
    """A table as the bytes of a Parquet file, uncompressed, since the store compresses every array."""
    columns = pa.Table.from_pandas(table, preserve_index=False, nthreads=1).replace_schema_metadata()
    sink = pa.BufferOutputStream()
    parquet.write_table(columns, sink, compression="none", write_statistics=False, store_schema=False)
    return bytes(sink.getvalue())


def unpacked(content: bytes | memoryview, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """The table that `packed` made these bytes of: all of its columns, or only the given `columns`."""
    return _to_pandas(parquet.ParquetFile(pa.BufferReader(content)).read(columns, use_threads=False))


def write_table(store: Store, kind: Kind, table: pd.DataFrame) -> str:
    """Store a table in a group that is named by the table's content, and return the group."""
    content = packed(table)
    group = kind.group(key_of_array(np.frombuffer(content, np.uint8)))
    if not store.has(group):
        store.write(group, {TABLE: content})
    return group


def read_table(
    store: Store, group: str, columns: Sequence[str] | None = None, name: str = TABLE
) -> pd.DataFrame:
    """The table called `name` in a group: all of its columns, or only the given `columns`."""
    attributes = store.attributes(group)
    if format1.is_column_table(attributes):
        return format1.read_column_table(store, group, attributes, columns)
    return unpacked(store.read(group, name).data, columns)


def copy_with_table(store: Store, original: str, table: pd.DataFrame) -> str:
    """Store a copy of the group `original` with `table` as its main table, and return the new group.

    The group's attributes and its other tables, such as a catalogue's refused files, are copied unchanged.
    """
    attributes = store.attributes(original)
    if format1.is_column_table(attributes):  # such a group holds nothing but the table
        return write_table(store, kind_of(original), table)
    files = {name: array.tobytes() for name, array in store.read_all(original).items()}
    files[TABLE] = packed(table)
    group = kind_of(original).group(key_of(original, files[TABLE]))
    if not store.has(group):
        store.write(group, files, attributes)
    return group


def _to_pandas(table: pa.Table) -> pd.DataFrame:
    return table.to_pandas(types_mapper=_AS_TEXT.get, use_threads=False)
