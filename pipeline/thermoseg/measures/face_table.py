"""The table of faces.csv and of `thermoseg.measure`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.internals import create_dataframe_from_blocks

from thermoseg.measures.faces import COLUMNS, PLACES, VALUES
from thermoseg.measures.scales import Scale

OF_THE_FRAME = ("dataset", "path", "number", "time", "subject")
NAMES = (*OF_THE_FRAME, *COLUMNS, "unit")
_FIRST_VALUE = COLUMNS.index(VALUES[0])
_MEAN, _SD = VALUES.index("mean"), VALUES.index("sd")
_TEXT = pd.StringDtype(na_value=np.nan)


def face_table(
    frames: Mapping[str, NDArray[Any]], faces: Sequence[NDArray[np.float64]], scales: Sequence[Scale]
) -> pd.DataFrame:
    """A row for each face.

    `frames` has the columns `OF_THE_FRAME` and any tags. Each frame has its `measure_faces` and its scale.
    """
    owners = owners_of(faces)
    measured = np.concatenate([np.empty((0, len(COLUMNS))), *faces]).T.copy()
    scales = [scales[owner] for owner in owners.tolist()]
    _convert(measured[_FIRST_VALUE:], scales)

    units: NDArray[Any] = np.array([scale.unit for scale in scales], np.object_)
    columns = {name: values[owners] for name, values in frames.items()} | {"unit": units}
    names = [*frames, *COLUMNS[:_FIRST_VALUE], "unit", *VALUES]
    place = {name: at for at, name in enumerate(names)}
    # From a dict of columns, pandas would take longer than the measuring did.
    blocks = [
        (measured[: len(PLACES)].astype(np.int64), np.array([place[name] for name in PLACES])),
        (measured[len(PLACES) :], np.array([place[name] for name in COLUMNS[len(PLACES) :]])),
    ]
    for name, values in columns.items():
        block = _text(values) if values.dtype == object else values[None]
        blocks.append((block, np.array([place[name]])))
    return create_dataframe_from_blocks(blocks, pd.RangeIndex(len(owners)), _header(tuple(names)).view())


def owners_of(faces: Sequence[NDArray[np.float64]]) -> NDArray[np.intp]:
    """The frame of each row of `face_table`."""
    return np.repeat(np.arange(len(faces)), [len(rows) for rows in faces])


@lru_cache(maxsize=16)
def _header(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names, _TEXT)


def _text(values: NDArray[Any]) -> Any:
    return _one_text(values[0]).copy() if len(values) == 1 else pd.array(values, _TEXT)


@lru_cache(maxsize=16)
def _one_text(value: str) -> Any:
    return pd.array([value], _TEXT)


def _convert(values: NDArray[np.float64], scales: list[Scale]) -> None:
    """In place. `values` has a row for each of `VALUES`, and a column for each face."""
    alike = defaultdict(list)
    for column, scale in enumerate(scales):
        alike[scale].append(column)
    for scale, columns in alike.items():
        own = values[:, columns]
        converted = np.array(scale.convert(own))
        converted[_MEAN], converted[_SD] = scale.mean_and_sd(own[_MEAN], own[_SD])
        values[:, columns] = converted
