"""Sheets of thumbnails, which show example frames in the report and in the findings about health."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from thermoseg.job.options import REFERENCE
from thermoseg.segmentation.method import SCENE_VERSION
from thermoseg.stages.context import Context
from thermoseg.stages.illustrate.thumbnails import VERSION, ThumbnailStyle, draw_sheet
from thermoseg.stages.reuse import compute_missing, group_name
from thermoseg.stages.view import Positions, View


class ThumbnailSheet(NamedTuple):
    """A grid of thumbnails, with a row for each frame: the frame alone, and then with each mask."""

    # A row for each frame, with its `shard` and `row`, and a key of the `content` that the thumbnails show.
    frames: pd.DataFrame
    masks: list[str]  # names of methods, or "reference"
    style: ThumbnailStyle

    @property
    def positions(self) -> Positions:
        """The frames' positions in the whole dataset, provided that `frames` came from `chosen_frames`."""
        return np.asarray(self.frames.index, np.intp)


def draw_sheets(
    context: Context, view: View, sheets: Mapping[str, ThumbnailSheet], doing: str, prefix: str = "sheet"
) -> dict[str, str]:
    """Have the workers draw the sheets that the store lacks, and return each sheet's group by its purpose.

    `doing` names the tasks in the progress display, and `prefix` begins the names of the groups.
    """
    groups, calls = {}, {}
    for purpose, (frames, masks, style) in sheets.items():
        content = frames["content"].tolist(), [[REFERENCE, *view.methods].index(name) for name in masks]
        groups[purpose] = group_name(prefix, content, SCENE_VERSION, view.settings.window, style, VERSION)
        places = list(zip(frames["shard"].tolist(), frames["row"].tolist(), strict=True))
        calls[groups[purpose]] = (*view.narrowed(places), masks, style)
    compute_missing(context, f"{view.name}: {doing}", draw_sheet, calls)
    return groups
