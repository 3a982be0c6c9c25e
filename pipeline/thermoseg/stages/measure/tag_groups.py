"""The rows of temperatures.csv: the main regions' temperatures by subject, recording, track and tag."""

import pandas as pd

from thermoseg.measures.study.changes import TICKS, WHOLE_FACE, describe_sums
from thermoseg.measures.study.quality import OK
from thermoseg.segmentation.standard_face import MAIN_REGIONS
from thermoseg.stages.measure.faces import STILLS
from thermoseg.store.tables import joined

SUMMARISED = (WHOLE_FACE, *MAIN_REGIONS)
MOST_TAG_VALUES = 100
GROUP = ["subject", "recording", "track", "tag", "value", "unit"]
_TOO_MANY = "\0"  # as a tag's only value: it has too many to group by


def sum_by_tag(frames: pd.DataFrame, faces: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """Sum the main regions' temperatures for each track, and again for each value of each tag within it.

    `values` has the faces' temperatures, of which only those of good quality count. `faces` and `values` are
    indexed by their rows in `frames`. The column `frames` counts faceless frames too, unless the recording
    has several tracks.
    """
    is_usable = faces["quality"] == OK
    ticks = (values.loc[is_usable, list(SUMMARISED)] * TICKS).round()
    sums = [ticks.notna().add_suffix(" frames"), ticks.add_suffix(" sum"), (ticks**2).add_suffix(" squares")]
    usable = pd.concat([faces.loc[is_usable, "track"], *sums], axis=1)
    rows = frames.join(usable).fillna(dict.fromkeys(usable, 0)).reset_index(drop=True)
    tracks = rows["track"].where(rows["track"] > 0).groupby(rows["recording"])
    rows["track"] = rows["track"].where(tracks.transform("nunique") > 1, tracks.transform("max").fillna(0))
    rows = rows[(rows["track"] > 0) | (tracks.transform("nunique") == 0)]
    rows["track"] = rows["track"].where(rows["recording"] != STILLS, 0)

    table = rows[["subject", "recording", "unit"]].join(rows[list(usable)].astype(float)).assign(frames=1)
    tags = {
        column.removeprefix("tag_"): column for column in frames if column.startswith(("tag_", "artifacts"))
    }
    by_tag = [table.assign(tag=tag, value=rows[column]) for tag, column in tags.items()]
    return add_groups([table.assign(tag="", value=""), *(each[each["value"] != ""] for each in by_tag)])


def add_groups(tables: list[pd.DataFrame]) -> pd.DataFrame:
    table = joined(tables)
    is_marked = table["tag"].isin(table.loc[table["value"] == _TOO_MANY, "tag"])
    too_many = is_marked | (table.groupby("tag")["value"].transform("nunique") > MOST_TAG_VALUES)
    table.loc[too_many, ["subject", "recording", "track", "value"]] = ["", "", 0, _TOO_MANY]
    return table.groupby(GROUP, as_index=False).sum()


def describe_groups(sums: pd.DataFrame) -> pd.DataFrame:
    """Turn the sums of `sum_by_tag` into each group's mean, sample SD and count for each region.

    Tags with too many values are left out. The track is 0 for stills, which the report shows as empty.
    """
    sums = sums[sums["value"] != _TOO_MANY].reset_index(drop=True)
    table = sums[[*(name for name in GROUP if name != "track"), "frames"]].copy()
    for region in SUMMARISED:
        described = describe_sums(
            pd.DataFrame({each: sums[f"{region} {each}"] for each in ("frames", "sum", "squares")})
        )
        table[f"{region} mean"], table[f"{region} SD"] = described["mean"].round(4), described["sd"].round(4)
        table[f"{region} count"] = described["frames"].astype(int)
    return table.assign(track=sums["track"].astype(int))
