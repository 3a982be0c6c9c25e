"""Profiles: tables that count how many frames have each `value` of each `sign`, from each `source`.

A source is what gave a value, such as a method or a unit. The rules of health see only profiles.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from thermoseg.stages.health_signs import SIGNS
from thermoseg.stages.health_signs.histograms import Oddity, SignHistory
from thermoseg.stages.health_signs.shard_frames import ShardFrames
from thermoseg.stages.health_signs.sign import Sign
from thermoseg.stages.view import Positions, View
from thermoseg.store.health import HealthFigures, Range
from thermoseg.store.schema import Row
from thermoseg.store.tables import joined, rows_of

PROFILE_KEYS = ["sign", "source", "value"]
SIGN_VERSIONS = " ".join(f"{sign.name}={sign.version}" for sign in SIGNS.values())
_QUANTITY_PREFIX = "sign "  # marks the rows of a dataset's totals that hold the profile
# The `sign` of the rows that count each shard's frames outside a sign's fixed range. Their `source` is the
# shard's digest, and their `value` is the sign's position in `SIGNS`.
_SUSPECTS = "where"


def read_signs(view: View, rows: Positions, copy_rows: Sequence[int] | Positions = ()) -> pd.DataFrame:
    """Return the `row`, `sign`, `source` and `value` of every sign in some `rows` of one shard.

    The table has a row for each frame and sign, unless the frame has no value of that sign. `copy_rows` are
    the frames that are known to repeat another frame, which may lie in another shard.
    """
    frames, tables = ShardFrames(view, rows, copy_rows), []
    for sign in SIGNS.values():
        if sign.applies_to(view):
            values, source = sign.read(frames)
            sources = source if isinstance(source, str) else source[rows]
            columns = {"row": rows, "sign": sign.stored_name, "source": sources}
            tables.append(pd.DataFrame(columns | {"value": values[rows].astype(float)}))
    table = joined(tables)
    return table[np.isfinite(table["value"])]


def profile_of(sign_values: pd.DataFrame) -> pd.DataFrame:
    """Count the rows of a table from `read_signs` by sign, source and value."""
    return sign_values.groupby(PROFILE_KEYS).size().reset_index(name="count")


def profile_rows_for_totals(view: View) -> list[Row]:
    """Return one shard's profile as rows of the dataset's totals, so that health need not read the shard."""
    profile = profile_of(read_signs(view, np.arange(view.frames)))
    rows = rows_of(profile)
    signs, values, counts = (profile[column].to_numpy() for column in ("sign", "value", "count"))
    for position, sign in enumerate(SIGNS.values()):
        if sign.fixed_range:
            usual = Range(sign=sign.stored_name, source="", low=sign.fixed_range[0], high=sign.fixed_range[1])
            if count := int(counts[(signs == sign.stored_name) & usual.excludes(values)].sum()):
                digest = view.filled[0].digest
                rows.append({"sign": _SUSPECTS, "source": digest, "value": position, "count": count})
    return [
        {"quantity": _QUANTITY_PREFIX + row["sign"], "method": row["source"], "group": str(row["value"])}
        | {"count": row["count"]}
        for row in rows
    ]


def profile_in_totals(totals: pd.DataFrame) -> pd.DataFrame:
    """Return the profile that a dataset's table of totals holds."""
    rows = totals[totals["quantity"].str.startswith(_QUANTITY_PREFIX)]
    signs, values = rows["quantity"].str.removeprefix(_QUANTITY_PREFIX), rows["group"].astype(float)
    return pd.DataFrame({"sign": signs, "source": rows["method"], "value": values, "count": rows["count"]})


def count_suspects_by_shard(profile: pd.DataFrame, sign: Sign) -> pd.Series:
    """Count, in each shard, the frames that lie outside a sign's `fixed_range`.

    The result is indexed by the shards' digests, and lacks the shards that have no such frame. `profile`
    comes from `profile_in_totals`.
    """
    rows = profile[(profile["sign"] == _SUSPECTS) & (profile["value"] == list(SIGNS).index(sign.name))]
    return rows.set_index("source")["count"]


def compare_profiles(
    arrived: pd.DataFrame, before: pd.DataFrame, is_first_run: bool
) -> tuple[HealthFigures, list[tuple[Sign, Oddity]]]:
    """Apply each sign's rule to the profiles of the new frames and of the archive.

    Returns the rules' figures by name, and each `Oddity` that a rule found, with its sign. In a first run,
    only signs with a `fixed_range` give oddities.
    """
    frames = int(arrived.loc[arrived["sign"] == "frame_size", "count"].sum())  # every frame has one size
    figures: HealthFigures = {"arrived": frames}
    oddities = []
    for sign in SIGNS.values():
        if sign.rule is None:
            continue
        judgement = sign.rule(SignHistory(sign.stored_name, arrived, before, frames, is_first_run))
        if sign.figure:
            figures[sign.figure] = judgement.figure
        if sign.fixed_range or not is_first_run:
            oddities += [(sign, oddity) for oddity in judgement.oddities]
    return figures, oddities
