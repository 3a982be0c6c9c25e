"""What a dataset's tables say of each frame and face, before the faces are joined into tracks."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.measures.face_table import NAMES, face_table, owners_of, stored_faces
from thermoseg.measures.scales import Scale
from thermoseg.measures.study.columns import ADDED
from thermoseg.sources.times import TIME_TAGS, seconds_of, series_of
from thermoseg.sources.units import scale_of
from thermoseg.stages.view import View

STILLS = ""  # in place of a recording's name


def faces_of(view: View, tags: dict[str, str]) -> pd.DataFrame:
    """Return the rows of faces.csv before tracks, quality, conditions and corrections are added.

    The index is the row of each face's frame in the catalogue. `tags` gives the catalogue's column for each
    tag that the rows are to have.
    """
    catalogue = view.catalogue
    frames: dict[str, Any] = {
        "dataset": np.full(len(catalogue), view.name, object),
        "path": catalogue["path"].to_numpy(),
        "number": catalogue["number"].to_numpy(),
        "time": times_of(view),
        "subject": catalogue["subject"].to_numpy(),
    }
    for tag, column in ({"artifacts": "artifacts"} | tags).items():
        if tag != "condition":  # which fills the column of that name later
            frames[column if tag in (*NAMES, *ADDED, *view.own_regions) else tag] = tag_values(view, column)
    stored = (
        view.scores(view.face_finder)["face_values"].tolist() if view.face_finder else [""] * len(catalogue)
    )
    own_regions = list(view.own_regions)
    faces = [stored_faces(text, own_regions) for text in stored]
    return face_table(frames, faces, scales_of(view), own_regions).set_axis(owners_of(faces))


def tag_values(view: View, column: str) -> NDArray[np.object_]:
    """A column of the catalogue, or empty texts if this dataset lacks it."""
    catalogue = view.catalogue
    return np.asarray(catalogue[column]) if column in catalogue else np.full(len(catalogue), "", object)


def times_of(view: View) -> NDArray[np.float64]:
    catalogue, fps = view.catalogue, view.settings.fps
    columns = {tag: catalogue[f"tag_{tag}"].tolist() for tag in TIME_TAGS if f"tag_{tag}" in catalogue}
    frames = zip(*(catalogue[name].tolist() for name in ("time", "path", "number", "count")), strict=True)
    times = [
        seconds_of(time, path, number, count, fps, {tag: texts[row] for tag, texts in columns.items()})
        for row, (time, path, number, count) in enumerate(frames)
    ]
    return np.array(times, float)


def scales_of(view: View) -> list[Scale]:
    settings, catalogue = view.settings.measuring, view.catalogue
    frames = list(zip(catalogue["calibration"].tolist(), catalogue["dtype"].tolist(), strict=True))
    scales = {frame: scale_of(*frame, settings) for frame in set(frames)}
    return [scales[frame] for frame in frames]


def recordings_of(view: View) -> NDArray[np.object_]:
    """Return the name of each frame's recording.

    That is the path of a file of several frames, or a pattern such as `ada/*.png` for a series of timed
    stills. Any other still gets `STILLS`.
    """
    paths, counts, pattern = (
        view.catalogue["path"].tolist(),
        view.catalogue["count"].tolist(),
        view.settings.pattern,
    )
    names = [
        path if count > 1 else series_of(path, pattern) if is_timed else STILLS
        for path, count, is_timed in zip(paths, counts, np.isfinite(times_of(view)).tolist(), strict=True)
    ]
    return np.array(names, object)
