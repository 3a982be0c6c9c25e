"""Taking forgotten people out of the notes on skipped files, which are stored and shown in reports."""

from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from thermoseg.forgetting.folders import enclosing_folder_keys, folder_keys
from thermoseg.forgetting.names import ForgottenNames

WITHHELD = "(a file whose path may name a forgotten person)"


class Departure(NamedTuple):
    """The files, subjects and whole folders that a dataset loses because they show forgotten people."""

    paths: Collection[str] = ()  # of the frames' files and masks
    subjects: Collection[str] = ()  # the names that the frames were listed under
    emptied: Collection[str] = ()  # the keys of the folders that held no other frames

    @classmethod
    def from_frames(cls, leaving: pd.DataFrame, staying_folders: set[str]) -> "Departure":
        """Describe the loss of the frames in `leaving`, which is a table with a row for each frame.

        `staying_folders` are the `folder_keys` of the frames that stay.
        """
        if leaving.empty:
            return cls()
        paths = {*leaving["path"], *leaving["mask"]}
        return cls(paths, set(leaving["subject"]), folder_keys(leaving) - staying_folders)


def without_forgotten(skipped: pd.DataFrame, names: ForgottenNames, departure: Departure) -> pd.DataFrame:
    """A table of skipped files without the rows of forgotten subjects, or of the files in `departure.paths`.

    Any other file whose path may name a forgotten person keeps its row, but loses its subject, and its path
    becomes `WITHHELD`. A path may do so if it spells one of the `names`, or if it lies in one of the folders
    in `departure.emptied`.
    """
    if not names.keys and not any(departure):
        return skipped.reset_index(drop=True)
    is_forgotten = names.match_rows(skipped) | skipped["path"].isin(departure.paths)
    skipped = skipped[~is_forgotten].reset_index(drop=True)
    aliases = {"", *departure.subjects}

    def may_name_somebody(path: str, subject: str) -> bool:
        # A folder that held only forgotten frames may bear a name that `forget` was never told.
        if subject in aliases:
            folders = enclosing_folder_keys(path.rpartition("/")[0])
            if any(key in departure.emptied for key in folders):
                return True
        # In somebody else's path, a number is more likely that of a frame or a session.
        return any(not (subject and name.isdigit()) for name in names.find_in(path))

    withheld = pd.Series(map(may_name_somebody, skipped["path"], skipped["subject"]), skipped.index, bool)
    skipped.loc[withheld, ["path", "subject"]] = WITHHELD, ""
    return skipped
