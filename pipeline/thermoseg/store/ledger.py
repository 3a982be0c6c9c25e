"""The ledger: each finished task adds what it learnt, so that no later run does its work again."""

import json
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

from thermoseg.sources.libraries import decoder_versions
from thermoseg.store.groups import Kind, Store
from thermoseg.store.keys import key_of
from thermoseg.store.schema import LEDGERS, Schema

Row = dict[str, Any]
Columns = dict[str, list[Any]]
REFUSED_BY = "refused_by"  # beside a part's tables: the versions of the libraries that refused its files


class Part(NamedTuple):
    group: str
    tables: dict[str, Columns]


class Ledger(NamedTuple):
    store: Store
    name: str
    epoch: int

    def append(self, entries: Mapping[str, Sequence[Row]]) -> Part:
        """One atomic write, after the groups that it points to. `passing` rows hold for this run only."""
        schemas = LEDGERS[self.name]

        def tables(chosen: Mapping[str, Sequence[Row]]) -> dict[str, Columns]:
            return {name: to_columns(rows, schemas[name]) for name, rows in chosen.items() if rows}

        lasting = {name: [row for row in rows if not row.get("passing")] for name, rows in entries.items()}
        written = tables(lasting)
        group = Kind.LEDGER.group(f"{self.name}-{self.epoch:08d}-{key_of(json.dumps(written))}")
        if written:
            refusals = any(map(_holds_refusals, written.values()))
            versions = {REFUSED_BY: decoder_versions()} if refusals else {}
            self.store.write(group, attributes=written | versions)
        return Part(group, written if lasting == entries else tables(entries))


def still_true(attributes: dict[str, Any]) -> dict[str, Columns]:
    """A stored part's tables, less the refusals of other versions of the libraries, which are tried again."""
    tables = {name: columns for name, columns in attributes.items() if name != REFUSED_BY}
    for name, columns in tables.items():
        if _holds_refusals(columns) and attributes.get(REFUSED_BY) != decoder_versions():
            read = [not reason for reason in columns["reason"]]
            tables[name] = {column: list(compress(values, read)) for column, values in columns.items()}
    return tables


def _holds_refusals(columns: Columns) -> bool:
    return any(columns.get("reason", ()))


def to_columns(rows: Sequence[Mapping[str, Any]], schema: Schema) -> Columns:
    columns = {name: [type(absent)(row.get(name, absent)) for row in rows] for name, absent in schema.items()}
    for name, absent in schema.items():
        if isinstance(absent, float):  # JSON has no NaN
            columns[name] = [value if value == value else None for value in columns[name]]
    return columns
