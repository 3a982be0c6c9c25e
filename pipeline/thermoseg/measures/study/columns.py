"""The columns that following a recording adds to its table of faces."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.measures.faces import NO_TEMPERATURES

ADDED = ("track", "quality", "condition")
_WHOLE_FACE = ("mean", "median", "max")


def regions_in(faces: pd.DataFrame) -> list[str]:
    """List the columns of a table of faces that hold regions, both built-in ones and the user's."""
    after_the_statistics = faces.columns[faces.columns.get_loc("max") + 1 :]
    return [name for name in after_the_statistics if name not in (*NO_TEMPERATURES, *ADDED)]


def with_study_columns(
    faces: pd.DataFrame,
    track: NDArray[np.int64],
    quality: NDArray[Any],
    condition: NDArray[Any],
    correction: NDArray[np.float64],
) -> pd.DataFrame:
    """Return a table of faces with the columns `track`, `quality` and `condition` added.

    `correction` has the degrees, from a blackbody, that are added to every temperature of each face.
    """
    temperatures = (*_WHOLE_FACE, *regions_in(faces)) if correction.any() else ()
    corrected = {name: faces[name] + correction for name in temperatures}
    return faces.assign(
        track=track, quality=pd.array(quality, str), condition=pd.array(condition, str), **corrected
    )
