"""What a frame is called in exports, drafts, labels and messages."""

import posixpath
import re
import unicodedata
from typing import NamedTuple

import pandas as pd

NAMED_BY = ["path", "number", "count"]  # the columns of a catalogue that make a `FrameName`
LONGEST_TITLE = 70  # bytes, since Label Studio cuts the ends off long names


class FrameName(NamedTuple):
    """Which frame of which file is meant, with each way of spelling that.

    The examples are for `FrameName("ada/walk in.seq", 7, 100)`.
    """

    path: str  # of the frame's file, within the dataset
    number: int  # within that file
    frames_in_file: int

    @property
    def is_in_recording(self) -> bool:
        return self.frames_in_file > 1

    @property
    def suffix(self) -> str:
        """The file's suffix: `.seq`."""
        return posixpath.splitext(self.path)[1]

    @property
    def stem(self) -> str:
        """The path, less a suffix, of the frame's picture in an export or a label: `ada/walk in_000007`."""
        stem = self._file_stem
        return f"{stem}_{self.number:06d}" if self.is_in_recording else stem

    @property
    def cvat_stem(self) -> str:
        """CVAT's name for a recording's frame, in a folder for the recording: `ada/walk in/frame_000007`."""
        return f"{self._file_stem}/frame_{self.number:06d}"

    @property
    def title(self) -> str:
        """The `stem` as a safe file name, which begins the name of a draft: `ada_walk_in_000007`."""
        return safe_title(self.stem)

    @property
    def caption(self) -> str:
        """The name in reports and messages: `ada/walk in.seq #7`."""
        return f"{self.path} #{self.number}" if self.is_in_recording else self.path

    @property
    def _file_stem(self) -> str:
        """The file's path without a suffix, and without any `..` that a manifest gave it."""
        inside = "/".join(part for part in self.path.split("/") if part not in ("", ".", ".."))
        return posixpath.splitext(inside)[0]


def frame_names(catalogue: pd.DataFrame) -> list[FrameName]:
    """Return the name of each row of a table that has the columns `NAMED_BY`."""
    return list(map(FrameName, *(catalogue[column].tolist() for column in NAMED_BY)))


def safe_title(text: str) -> str:
    """Return the end of a text as a file name that suits any disk, shell and labelling tool."""
    without_accents = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    title = re.sub(r"[^\w-]+", "_", unicodedata.normalize("NFC", without_accents))
    return title.encode()[-LONGEST_TITLE:].decode(errors="ignore").strip("_-") or "frame"
