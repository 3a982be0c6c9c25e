"""The table of faces.csv and of `thermoseg.measure`."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.internals import create_dataframe_from_blocks

from thermoseg.measures.faces import COLUMNS, NO_TEMPERATURES, PLACES, columns_with
from thermoseg.measures.scales import Scale

OF_THE_FRAME = ("dataset", "path", "number", "time", "subject")
NAMES = (*OF_THE_FRAME, *COLUMNS, "unit")
_MEAN, _SD = COLUMNS.index("mean"), COLUMNS.index("sd")
_NO_TEMPERATURES = [COLUMNS.index(name) for name in NO_TEMPERATURES]
_TEXT = pd.StringDtype(na_value=np.nan)


def face_table(
    frames: Mapping[str, NDArray[Any]],
    faces: Sequence[NDArray[np.float64]],
    scales: Sequence[Scale],
    own_regions: Sequence[str] = (),
) -> pd.DataFrame:
    """Make the table of faces.csv, with a row for each face.

    `frames` has the columns `OF_THE_FRAME` and any tags. For each frame, `faces` has the array that
    `measure_faces` gave, and `scales` the conversion from the frame's own values to the dataset's unit.
    """
    owners = owners_of(faces)
    names = columns_with(own_regions)
    measured = np.concatenate([np.empty((0, len(names))), *faces]).T.copy()
    scales = [scales[owner] for owner in owners.tolist()]
    _convert(measured, scales)

    units: NDArray[Any] = np.array([scale.unit for scale in scales], np.object_)
    columns = {name: values[owners] for name, values in frames.items()} | {"unit": units}
    # From a dict of columns, pandas would take longer than the measuring did.
    blocks = [measured[: len(PLACES)].astype(np.int64), measured[len(PLACES) :]]
    blocks += [_text(values) if values.dtype == object else values[None] for values in columns.values()]
    header, places = _layout(tuple(frames), names)
    rows = pd.RangeIndex.from_range(range(len(owners)))
    return create_dataframe_from_blocks(list(zip(blocks, places, strict=True)), rows, header.view())


def stored_faces(text: str, own_regions: Sequence[str] = ()) -> NDArray[np.float64]:
    """Parse the stored JSON of a frame's `measure_faces` into an array with a row for each face.

    A stored row has the `COLUMNS` of the release that wrote it, and then the `own_regions` of its run. The
    columns that its release lacked are NaN.
    """
    rows = json.loads(text or "[]")
    faces = np.full((len(rows), len(COLUMNS) + len(own_regions)), np.nan)
    if rows:
        built_in = len(rows[0]) - len(own_regions)
        faces[:, :built_in], faces[:, len(COLUMNS) :] = np.hsplit(np.array(rows, float), [built_in])
    return faces


def owners_of(faces: Sequence[NDArray[np.float64]]) -> NDArray[np.intp]:
    """For each face, the position of its frame, given an array of faces for each frame."""
    return np.arange(len(faces)).repeat([len(rows) for rows in faces])


@lru_cache(maxsize=16)
def _layout(
    of_the_frame: tuple[str, ...], measured: tuple[str, ...]
) -> tuple[pd.Index, list[NDArray[np.intp]]]:
    """Return the header of `face_table`'s table, and where each of its blocks of columns lies in the header.

    A block is some columns that pandas stores as one array. `of_the_frame` names the columns that describe a
    face's frame, and `measured` names those that `measure_faces` gives.
    """
    header = pd.Index([*of_the_frame, *measured[:_MEAN], "unit", *measured[_MEAN:]], _TEXT)
    blocks = [PLACES, measured[len(PLACES) :], *((name,) for name in (*of_the_frame, "unit"))]
    return header, [header.get_indexer(names) for names in blocks]


def _text(values: NDArray[Any]) -> Any:
    return _one_text(values[0]).copy() if len(values) == 1 else pd.array(values, _TEXT)


@lru_cache(maxsize=16)
def _one_text(value: str) -> Any:
    return pd.array([value], _TEXT)


def _convert(values: NDArray[np.float64], scales: list[Scale]) -> None:
    """Convert the temperatures in `values` from their frames' own values to the unit, in place.

    `values` has a row for each measured column of the table, and a column for each face.
    """
    is_temperature = np.arange(len(values)) >= _MEAN
    is_temperature[_NO_TEMPERATURES] = False
    alike = defaultdict(list)
    for column, scale in enumerate(scales):
        alike[scale].append(column)
    for scale, columns in alike.items():
        chosen = columns if len(alike) > 1 else slice(None)
        own = values[:, chosen]
        converted = own.copy()
        converted[is_temperature] = scale.convert(own[is_temperature])
        converted[_MEAN], converted[_SD] = scale.mean_and_sd(own[_MEAN], own[_SD])
        values[:, chosen] = converted
