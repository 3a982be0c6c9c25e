"""Join a dataset's batches into the tables that conditions.csv, the report and the verdict are made of."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from thermoseg.job.options import Dataset
from thermoseg.measures.study.changes import (
    GROUP,
    LENGTH,
    SUMS,
    changes_by_participant,
    changes_from_baseline,
    estimate_effects,
)
from thermoseg.stages.csv_encoding import encode_csv
from thermoseg.stages.measure.events import Problem
from thermoseg.stages.measure.faces import STILLS
from thermoseg.stages.measure.findings import Study, Tables, find_what_needs_attention
from thermoseg.stages.measure.tag_groups import add_groups, describe_groups
from thermoseg.store.groups import Store
from thermoseg.store.tables import TABLE, joined, packed, read_table, rows_of

MOST_ORIGINS, MOST_EFFECTS = 20, 500  # in summary.json
MOST_RECORDINGS = 200  # that are drawn
JOINED = ("sums", "scales", "quality", "recordings", "spans", "jumps", "problems")
CONDITIONS_CSV = "conditions.csv"
CONDITIONS_COLUMNS = [
    *("dataset", "subject", "recording", "track", "condition", "region"),
    *("unit", "frames", "mean", "sd", "change"),
]


def summarise_batches(
    store: Store, group: str, name: str, settings: Dataset, batches: list[str], problems: Sequence[Problem]
) -> None:
    """Join the stored `batches` of the dataset `name`, and store the study's result as `group`.

    The group holds the rows of conditions.csv and the report's tables. Its main table lists the batches, and
    its attribute `figures` goes into summary.json.
    """
    about = dict(zip(batches, store.map_requests(store.attributes, batches), strict=True))
    parts, tag_sums = defaultdict[str, list[pd.DataFrame]](list), list[pd.DataFrame]()
    for batch, attributes in about.items():
        for table in set(JOINED).intersection(attributes["variables"]):
            parts[table].append(read_table(store, batch, name=table).assign(batch=batch))
        own_sums = read_table(store, batch, name="tag_sums")
        tag_sums = [add_groups([*tag_sums, own_sums]) if tag_sums else own_sums]
    if problems:
        parts["problems"].append(pd.DataFrame(problems))
    tables: Tables = {table: joined(each) for table, each in parts.items()}
    tables["tag_groups"] = describe_groups(tag_sums[0])

    order = _order_of_conditions(tables, settings.baseline)
    conditions = pd.DataFrame(columns=CONDITIONS_COLUMNS)
    if "sums" in tables:
        tables["changes"] = changes = _changes(tables["sums"], settings.baseline, order)
        if settings.baseline is not None:
            tables["by_participant"] = changes_by_participant(changes)
            tables["effects"] = estimate_effects(tables["by_participant"])
        conditions = _rows_of_conditions_csv(changes, name)
    if "recordings" in tables:
        tables["recordings"] = _in_the_studys_order(tables["recordings"], tables.get("spans"), order)
        tables["curves"] = _first_curves(store, tables["recordings"])
    tables = {table: rows for table, rows in tables.items() if len(rows)}

    figures = _figures(tables, settings, order)
    listed = pd.DataFrame(
        [{"part": batch} | {key: each[key] for key in ("header", "pieces")} for batch, each in about.items()]
    )
    files = {table: packed(rows) for table, rows in tables.items() if table != "sums"} | {
        TABLE: packed(listed)
    }
    header, rows = encode_csv(conditions)
    store.write(
        group, files | {CONDITIONS_CSV: header.encode() + rows}, {"parts": batches, "figures": figures}
    )


def natural_key(name: str) -> list[Any]:
    """Return a sort key that compares digits as numbers, so that p2 comes before p10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]{1,18})", name))]


def _order_of_conditions(tables: Tables, baseline: str | None) -> list[str]:
    """List the conditions: the baseline first, and the others by when they usually begin.

    Conditions that come from tags have no beginning, and are sorted by name.
    """
    names = set(tables["sums"]["condition"]) if "sums" in tables else set()
    onsets = {}
    if "spans" in tables:
        first = tables["spans"].groupby(["condition", "recording"])["start"].min()
        onsets = first.groupby("condition").median().to_dict()
    return sorted(
        (names | onsets.keys()) - {""},
        key=lambda name: (name != baseline, onsets.get(name, 0), natural_key(name)),
    )


def _changes(sums: pd.DataFrame, baseline: str | None, order: list[str]) -> pd.DataFrame:
    """Add up the batches' sums, and return each region's change from the `baseline` in each condition.

    The rows are sorted for display, with the conditions in `order`. Frames without a condition are left out,
    unless their recording has no conditions at all.
    """
    sums = sums.groupby([*GROUP, "region"], as_index=False, sort=False)[SUMS].sum()
    has_condition = sums["condition"] != ""
    sums = sums[has_condition | ~has_condition.groupby([sums["subject"], sums["recording"]]).transform("any")]
    changes = changes_from_baseline(sums, baseline)

    def ranks(column: pd.Series) -> pd.Series:
        names = ["", *order] if column.name == "condition" else sorted(column.unique(), key=natural_key)
        return column.map({name: rank for rank, name in enumerate(names)})

    keys = [
        changes["region"] == LENGTH,
        *(ranks(changes[name]) for name in ("condition", "recording", "participant")),
    ]
    return changes.iloc[np.lexsort(keys)].reset_index(drop=True)


def _rows_of_conditions_csv(changes: pd.DataFrame, dataset: str) -> pd.DataFrame:
    rows = changes[changes["region"] != LENGTH]
    track = rows["track"].astype("Int64").where(rows["recording"] != STILLS)
    return rows.assign(dataset=dataset, track=track)[CONDITIONS_COLUMNS].round(4)


def _in_the_studys_order(
    recordings: pd.DataFrame, spans: pd.DataFrame | None, order: list[str]
) -> pd.DataFrame:
    """Sort the recordings by subject, and then by the place in `order` of each one's first condition.

    `spans` has a row for each stretch of one condition in a recording, or is None if there are none.
    """
    first = (
        {} if spans is None else spans.groupby("recording")["condition"].first().map(order.index).to_dict()
    )
    keys = [
        (natural_key(subject or name), first.get(name, len(order)), natural_key(name))
        for subject, name in zip(recordings["subject"], recordings["recording"], strict=True)
    ]
    return recordings.iloc[sorted(range(len(keys)), key=keys.__getitem__)].reset_index(drop=True)


def _first_curves(store: Store, recordings: pd.DataFrame) -> pd.DataFrame:
    drawn = recordings[recordings["usable"] > 0][:MOST_RECORDINGS]
    curves = (read_table(store, batch, name="curves") for batch in drawn["batch"].unique())
    return joined([each[each["recording"].isin(drawn["recording"])] for each in curves] or [pd.DataFrame()])


def _figures(tables: Tables, settings: Dataset, order: list[str]) -> dict[str, Any]:
    scales = tables["scales"].groupby(["unit", "origin"], as_index=False)["faces"].sum().query("faces > 0")
    figures = {"faces": int(scales["faces"].sum()), "scales": rows_of(scales.nlargest(MOST_ORIGINS, "faces"))}
    if settings.fps is not None and (untimed := int(tables["scales"]["untimed"].sum())):
        figures["untimed"] = untimed
    if "quality" in tables:
        figures["quality"] = tables["quality"].groupby("quality")["faces"].sum().to_dict()
    if "recordings" in tables:
        figures["recordings"] = len(tables["recordings"])
    if order:
        figures["conditions"] = order[:MOST_EFFECTS]
    if "effects" in tables:
        effects = tables["effects"][tables["effects"]["condition"] != settings.baseline].round(4)[
            :MOST_EFFECTS
        ]
        figures["effects"] = [
            {key: None if value != value else value for key, value in row.items()} for row in rows_of(effects)
        ]
    if findings := find_what_needs_attention(Study(tables, settings, order)):
        figures["findings"] = findings
    return figures
