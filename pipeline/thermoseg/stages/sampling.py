"""Bounded samples of a large dataset's frames, which depend on neither paths nor shards."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.stages.view import Positions, View
from thermoseg.store.keys import as_numbers, key_of
from thermoseg.store.tables import table_of

FRAMES_OF_A_SUBJECT = 16  # fewer subjects are taken rather than fewer frames of each: pairs must remain
MEMBER = {"frame_key": "", "subject": "", "artifacts": "", "content": "", "row": 0}


class Sample(NamedTuple):
    """The shares of the subjects, and of their frames, that are taken: those of lowest hash."""

    subjects: float = 1
    frames: float = 1

    @classmethod
    def of(cls, frames_by_subject: Mapping[str, int], most: int) -> "Sample":
        total = sum(frames_by_subject.values())
        if total <= most:
            return cls()
        wanted = FRAMES_OF_A_SUBJECT * len(frames_by_subject) / total
        frames = _stepped(min(1, max(most / total, min(wanted, most / 8 * len(frames_by_subject) / total))))
        return cls(_stepped(min(1, most / (total * frames))), frames)

    @property
    def share(self) -> float:
        return self.subjects * self.frames

    def takes(self, catalogue: pd.DataFrame) -> NDArray[np.bool_]:
        codes, subjects = pd.factorize(catalogue["subject"])
        by_subject = as_numbers(key_of("sample", subject) for subject in subjects) / 2.0**64 <= self.subjects
        by_frame = as_numbers(catalogue["frame_key"].tolist()) / 2.0**64 <= self.frames
        return np.asarray(by_subject[codes] & by_frame)


def _stepped(share: float) -> float:
    """Rounded down to a power of the root of 2, so that a night's new frames seldom change it."""
    return float(2 ** (math.floor(2 * math.log2(share)) / 2))


def members_of(view: View, chosen: pd.Series, masks: Sequence[str]) -> tuple[Positions, pd.DataFrame]:
    """A shard's chosen frames, block by block, and a row for each that says what it is."""
    positions = np.flatnonzero(chosen)
    if not len(positions):
        return positions, table_of([], MEMBER)
    positions = np.concatenate(view.by_block(positions))
    table = view.catalogue.loc[positions, ["frame_key", "subject", "artifacts"]].reset_index(drop=True)
    return positions, table.assign(
        content=list(map(key_of, view.mask_keys(positions, masks))), row=table.index
    )


class Members(NamedTuple):
    """The frames of a sample, by their hashes, and where their arrays lie."""

    table: pd.DataFrame
    parts: tuple[str, ...]
    order: Positions  # of each frame, when the arrays of the parts are laid end to end
    subjects: Positions  # numbered from 0

    @classmethod
    def of(cls, table: pd.DataFrame, distinct: bool = False) -> "Members":
        """`table` joins the results of `members_of`. With `distinct`, copies of a frame are left out."""
        parts = tuple(table["part"].unique())
        table = (table.drop_duplicates("frame_key") if distinct else table).sort_values(
            ["frame_key", "subject"]
        )
        return cls(table, parts, table.index.to_numpy(), pd.factorize(table["subject"])[0])

    @property
    def key(self) -> str:
        """Of the frames, their masks and which of them share a subject."""
        return key_of(self.table["content"].tolist(), self.subjects.tolist())
