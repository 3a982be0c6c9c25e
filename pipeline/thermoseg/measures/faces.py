"""Where a face is and how warm, in the frame's own values.

The values are stored with `pretrained`'s masks: change its version whenever they may come out differently.
"""

from collections.abc import Iterable, Sequence
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thermoseg.array_types import Values
from thermoseg.segmentation.method import FoundFace
from thermoseg.segmentation.standard_face import MAIN_REGIONS, POINTS, REGIONS, Atlas

PLACES = ("face", "x", "y", "width", "height", "area")
COORDINATES = tuple(f"{point}_{axis}" for point in POINTS for axis in "xy")
POSE = ("yaw", "pitch", "roll")
STATISTICS = ("mean", "median", "sd", "max")
# Stored rows have these columns and then the user's regions. Those of thermoseg 0.2 end before the pose.
# A stored row has no names, so a column that is added anywhere but at the end shifts the stored values.
COLUMNS = (
    *(*PLACES, "confidence", *COORDINATES, *STATISTICS, *MAIN_REGIONS, *POSE),
    *(name for name in REGIONS if name not in MAIN_REGIONS),
    "canthus_max",
)
# Every other column after the statistics is converted to degrees, corrected and summed up as a region is.
NO_TEMPERATURES = (*POSE,)


def columns_with(regions: Iterable[str]) -> tuple[str, ...]:
    """`COLUMNS`, and then those of the `regions` that are the user's own."""
    return (*COLUMNS, *(name for name in regions if name not in REGIONS))


def measure_faces(values: Values, faces: Sequence[FoundFace], atlas: Atlas) -> NDArray[np.float64]:
    """Measure each face of a frame: its place, pose and temperatures, in the frame's own `values`.

    The result has a row for each face, and the columns that `columns_with` gives for the atlas's regions.
    What is hidden is NaN.
    """
    from thermoseg.measures.warmth import measure_warmth  # a client needs the columns, but not numba

    columns = columns_with(atlas.polygons)
    rows = np.empty((len(faces), len(columns)))
    for number, face in enumerate(faces):
        place = number, *face.box, np.count_nonzero(face.mask)
        coordinates = [axis for point in face.points.values() for axis in point or (nan, nan)]
        known: dict[str, Any] = dict(
            zip((*PLACES, *COORDINATES, *POSE), (*place, *coordinates, *face.pose), strict=True)
        )
        known |= {"confidence": face.confidence} | measure_warmth(values, face, atlas)
        rows[number] = [known.get(name, nan) for name in columns]
    return rows
