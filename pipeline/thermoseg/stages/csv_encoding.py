"""Encode tables as CSV in which no cell can run as a spreadsheet's formula."""

import re
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def escape_formula(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Other cells are unchanged."""
    return "'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell


def encode_csv(rows: pd.DataFrame) -> tuple[str, bytes]:
    """Encode a table as CSV. Return its header line as text, and all its other lines as bytes."""
    table = pa.Table.from_pandas(rows, preserve_index=False, nthreads=1)
    table = pa.table(list(map(_escape_column, table.columns)), list(map(escape_formula, table.column_names)))
    return _write_csv(table.slice(0, 0), header=True).decode(), _write_csv(table, header=False)


def _escape_column(column: pa.ChunkedArray) -> Any:
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    if not any(map(_FORMULA.match, column.unique().to_pylist())):
        return column
    return pa.array(map(escape_formula, column.to_pylist()), column.type)


def _write_csv(table: pa.Table, header: bool) -> bytes:
    sink = pa.BufferOutputStream()
    csv.write_csv(table, sink, csv.WriteOptions(include_header=header))
    return bytes(sink.getvalue())
