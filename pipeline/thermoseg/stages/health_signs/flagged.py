"""The stored table `FLAGGED`, which lists the frames that a run found odd, with their findings' kinds.

A frame is listed by a hash, so the table names no file.
"""

from functools import lru_cache

import numpy as np
import pandas as pd

from thermoseg.store.groups import Store
from thermoseg.store.health import PICTURES
from thermoseg.store.keys import Hashes
from thermoseg.store.tables import read_table

FLAGGED = f"{PICTURES}frames"  # among a dataset's derived groups; kept as long as the findings' pictures


def frame_hashes(catalogue: pd.DataFrame) -> Hashes:
    """Return a hash of each frame's path, number and pixels, so that two copies of one picture differ."""
    return np.asarray(pd.util.hash_pandas_object(catalogue[["path", "number", "frame_key"]], index=False))


def finding_kinds_of(store: Store, group: str, catalogue: pd.DataFrame) -> pd.Series:
    """Return, for each frame, the kinds of the findings by which the frame is odd, separated by spaces.

    `group` names the stored table `FLAGGED`, and is "" for a dataset without findings.
    """
    if not group:
        return pd.Series("", catalogue.index, str)
    kinds = _read_kinds(store.url, group).reindex(frame_hashes(catalogue), fill_value="")
    return kinds.set_axis(catalogue.index).astype(str)


@lru_cache(2)
def _read_kinds(url: str, group: str) -> pd.Series:
    return read_table(Store(url), group).set_index("frame")["kinds"]
