"""Which frames were taken at one sitting. Splits and recognition keep such frames together."""

import pandas as pd


def sessions_of(catalogue: pd.DataFrame) -> pd.Series:
    """Return a text for each frame, which is the same for the frames of one sitting.

    The text is the frame's tag `session`, or else the key of its recording's file, or else "".
    """
    recordings = catalogue["content_key"].where(catalogue["count"] > 1, "")
    if "tag_session" not in catalogue:
        return recordings
    return catalogue["tag_session"].where(catalogue["tag_session"] != "", recordings)
