"""The rows of temperatures.csv: the main regions' temperatures by subject, recording, track and tag."""

from typing import Any

import numpy as np
import pandas as pd

from thermoseg.measures.study.changes import SUMS, WHOLE_FACE, mean_and_sd, summands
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
    indexed by their rows in `frames`. In the result, a whole track's row has the `tag` "". The result's
    column `frames` also counts the frames without a usable face, unless the recording has several tracks.
    """
    is_usable = faces["quality"].to_numpy() == OK
    usable_frames = faces.index.to_numpy()[is_usable]
    # A row for each usable face, and one with no values for each frame that has no such face.
    without_faces = np.setdiff1d(np.arange(len(frames)), usable_frames)
    rows = frames.take(np.concatenate([usable_frames, without_faces])).reset_index(drop=True)
    track, regions = np.zeros(len(rows)), np.full((len(rows), len(SUMMARISED)), np.nan)
    track[: len(usable_frames)] = faces["track"].to_numpy()[is_usable]
    regions[: len(usable_frames)] = values[list(SUMMARISED)].to_numpy()[is_usable]

    recordings, names = pd.factorize(rows["recording"])
    lowest, highest = np.full(len(names), np.inf), np.zeros(len(names))
    np.minimum.at(lowest, recordings[track > 0], track[track > 0])
    np.maximum.at(highest, recordings, track)
    has_several = (lowest < highest)[recordings]
    is_counted = (track > 0) | ~has_several
    track = np.where(rows["recording"] == STILLS, 0, np.where(has_several, track, highest[recordings]))

    columns = ["track", *(f"{region} {each}" for each in SUMS for region in SUMMARISED)]
    sums = pd.DataFrame(np.column_stack([track, *summands(regions)]), columns=columns)
    table = pd.concat([rows[["subject", "recording", "unit"]], sums], axis=1).assign(frames=1)[is_counted]
    tags = {
        column.removeprefix("tag_"): column for column in frames if column.startswith(("tag_", "artifacts"))
    }
    by_tag = [table.assign(tag=tag, value=rows[column]) for tag, column in tags.items()]
    return add_groups([table.assign(tag="", value=""), *(each[each["value"] != ""] for each in by_tag)])


def add_groups(tables: list[pd.DataFrame]) -> pd.DataFrame:
    table = joined(tables)
    for tag, texts in table.groupby("tag")["value"]:
        if len(distinct := set(texts.unique())) > MOST_TAG_VALUES or _TOO_MANY in distinct:
            table.loc[table["tag"] == tag, ["subject", "recording", "track", "value"]] = [
                "",
                "",
                0,
                _TOO_MANY,
            ]
    return table.groupby(GROUP, as_index=False).sum()


def describe_groups(sums: pd.DataFrame) -> pd.DataFrame:
    """Turn each row of sums from `sum_by_tag` into each region's mean, sample standard deviation and count.

    Tags with more than `MOST_TAG_VALUES` values are left out. The track is 0 for stills, which the report
    shows as empty.
    """
    sums = sums[sums["value"] != _TOO_MANY].reset_index(drop=True)
    columns: dict[str, Any] = {name: sums[name] for name in (*GROUP, "frames") if name != "track"}
    for region in SUMMARISED:
        mean, sd = mean_and_sd(sums[[f"{region} {each}" for each in SUMS]])
        columns[f"{region} mean"], columns[f"{region} SD"] = mean.round(4), sd.round(4)
        columns[f"{region} count"] = sums[f"{region} frames"].astype(int)
    return pd.DataFrame(columns | {"track": sums["track"].astype(int)})
