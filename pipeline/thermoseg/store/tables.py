"""Tables in the store: a run's catalogues and scores, and the ledger as read."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from thermoseg.store.groups import DamageError, Kind, Store, name_of
from thermoseg.store.keys import key_of, key_of_array
from thermoseg.store.ledger import Columns, Ledger, Part, still_true, to_columns
from thermoseg.store.schema import LEDGER_KEYS, LEDGERS, Schema

ROWS_IN_MEMORY = 50_000  # as Python values, before they become columns


def typed(table: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Give the schema's columns their types, and fill their gaps with its 'absent'."""
    return table.assign(
        **{
            name: table[name].fillna(absent).astype(type(absent))
            if name in table
            else pd.Series(absent, table.index, type(absent))
            for name, absent in schema.items()
        }
    )


def table_of(rows: Iterable[Mapping[str, Any]], schema: Schema) -> pd.DataFrame:
    return _from_columns(to_columns(list(rows), schema), schema)


def lookup(table: pd.DataFrame, known: pd.DataFrame, on: list[str], schema: Schema) -> pd.DataFrame:
    """Add to each row of `table` what `known` first says of it, and `known`: whether it says anything."""
    facts = known[list(schema)].drop_duplicates(on).assign(known=True)
    stale = [name for name in facts if name not in on]
    merged = table.drop(columns=stale, errors="ignore").merge(facts, on=on, how="left")
    return typed(merged, {name: schema.get(name, False) for name in stale})


def write_table(store: Store, kind: Kind, table: pd.DataFrame, name: str | None = None) -> str:
    """Store a table, named by its content unless a name is given."""
    # Users name the tags, so those are stored by position.
    names = {
        column: f"tag{position}" if column.startswith("tag_") else column
        for position, column in enumerate(table.columns)
    }
    group = kind.group(name or key_of(*((column, _key_of_column(table[column])) for column in names)))
    if name or store.find(group) is None:
        variables = {stored: table[column].to_numpy() for column, stored in names.items()}
        store.write(group, variables, {"columns": list(names)}, by_frame=True)
    return group


def _key_of_column(column: pd.Series) -> str:
    if column.dtype == "str":
        return key_of(column.tolist())
    return key_of_array(column.to_numpy())


def read_table(store: Store, group: str, columns: Iterable[str] | None = None) -> pd.DataFrame:
    attributes = store.attributes(group)
    stored = dict(zip(attributes["columns"], attributes["variables"], strict=True))

    def read(column: str) -> pd.Series:
        values = store.read(group, stored[column])
        return pd.Series(values, dtype=str if values.dtype == object else None)

    names = list(columns or stored)
    return pd.DataFrame(dict(zip(names, store.each(read, names), strict=True)))


class Known:
    """All that a ledger says, newest first."""

    def __init__(self, store: Store, name: str) -> None:
        self.store, self.name = store, name
        self.tables = {table: table_of([], schema) for table, schema in LEDGERS[name].items()}
        groups = [group for group in store.groups(Kind.LEDGER) if name_of(group).startswith(name)]
        self.epoch = max((int(group.split("-")[1]) for group in groups), default=0)
        self._prepend(store.each(self._read, reversed(groups)))

    def about(self, rows: pd.DataFrame, table: str) -> pd.DataFrame:
        """`lookup` in one of the ledger's tables."""
        return lookup(rows, self.tables[table], LEDGER_KEYS[table], LEDGERS[self.name][table])

    def next_ledger(self) -> Ledger:
        """For a round of tasks, whose entries overrule all before them."""
        self.epoch += 1
        return Ledger(self.store, self.name, self.epoch)

    def absorb(self, parts: Iterable[Part]) -> None:
        """Take in a round's entries, in the order in which a later run will read them."""
        self._prepend(part.tables for part in sorted(parts, key=lambda part: part.group, reverse=True))

    def _read(self, group: str) -> dict[str, Columns]:
        with suppress(DamageError):  # the ledger only saves work, which is then done again
            return still_true(self.store.find(group) or {})
        return {}

    def _prepend(self, parts: Iterable[dict[str, Columns]]) -> None:
        schemas = LEDGERS[self.name]
        batches: dict[str, list[pd.DataFrame]] = {name: [] for name in schemas}
        pending = {name: to_columns([], schema) for name, schema in schemas.items()}
        for part in parts:
            for name, columns in part.items():
                rows = len(next(iter(columns.values())))
                for column, absent in schemas[name].items():  # an older part lacks the newer columns
                    pending[name][column] += columns.get(column) or [absent] * rows
                if len(pending[name][column]) > ROWS_IN_MEMORY:
                    batches[name].append(_from_columns(pending[name], schemas[name]))
                    pending[name] = to_columns([], schemas[name])
        for name, schema in schemas.items():
            if batches[name] or any(pending[name].values()):
                newer = [*batches[name], _from_columns(pending[name], schema)]
                self.tables[name] = pd.concat([*newer, self.tables[name]], ignore_index=True)


def _from_columns(columns: Columns, schema: Schema) -> pd.DataFrame:
    return pd.DataFrame(
        {
            name: pd.array(columns[name], str) if absent == "" else np.array(columns[name], type(absent))
            for name, absent in schema.items()
        }
    )
