"""The sample that recognition and verification take of a large dataset: some frames of some subjects."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.recognition.sessions import number_sessions, sessions_figure, subjects_with_several_sessions
from thermoseg.sampling import round_share_down, sample_by_share
from thermoseg.stages.sessions import sessions_of
from thermoseg.stages.view import Positions, View
from thermoseg.store.keys import as_numbers, key_of
from thermoseg.store.tables import joined, table_of

FRAMES_OF_A_SUBJECT = 16  # fewer subjects are taken rather than fewer frames of each: pairs must remain
FEWEST_SUBJECTS = 8
_MEMBER_COLUMNS = {"frame_key": "", "subject": "", "session": "", "artifacts": "", "content": "", "row": 0}
NOT_TAKEN = -1  # the `row` of a frame that is listed only to show that a subject has another session


class Sample(NamedTuple):
    """How much of a dataset is sampled: the subjects of lowest hash, and their frames of lowest hash."""

    subjects: float = 1  # the share of the subjects
    frames: float = 1  # the share of each such subject's frames

    @classmethod
    def of(cls, frames_by_subject: Mapping[str, int], most: int) -> "Sample":
        """Return a sample that takes up to about `most` frames, given each subject's count of frames."""
        total = sum(frames_by_subject.values())
        if total <= most:
            return cls()
        subjects = len(frames_by_subject)
        # Fewer subjects are taken to leave each enough frames, but about `FEWEST_SUBJECTS` at the least.
        frames_of_a_subject = min(FRAMES_OF_A_SUBJECT, most / FEWEST_SUBJECTS)
        frames = round_share_down(min(1, max(most / total, frames_of_a_subject * subjects / total)))
        return cls(round_share_down(min(1, most / (total * frames))), frames)

    @property
    def share(self) -> float:
        """The share of all frames that the sample is expected to take."""
        return self.subjects * self.frames

    def takes_subjects(self, catalogue: pd.DataFrame) -> NDArray[np.bool_]:
        """Return whether each frame's subject is in the sample. A frame without a subject never is."""
        subject_numbers, subjects = pd.factorize(catalogue["subject"])
        taken = sample_by_share(as_numbers(key_of("sample", subject) for subject in subjects), self.subjects)
        return np.asarray((taken & (subjects != ""))[subject_numbers])

    def takes_frames(self, catalogue: pd.DataFrame) -> NDArray[np.bool_]:
        """Return whether the sample would take each frame, if it takes the frame's subject."""
        return sample_by_share(as_numbers(catalogue["frame_key"].tolist()), self.frames)


def members_of(
    view: View, sample: Sample, masks: Sequence[str], eligible: pd.Series | bool = True
) -> tuple[Positions, pd.DataFrame]:
    """Return the catalogue's rows that a sample takes from one shard, and a table of these frames.

    Only `eligible` frames are taken, in order of block. The table's column `content` is a key of the frame
    and its `masks`. The table ends with a few of the sampled subjects' other frames, whose `row` is
    `NOT_TAKEN`. Those show whether a subject has sessions that the sample missed.
    """
    catalogue = view.catalogue
    candidates = np.asarray(sample.takes_subjects(catalogue) & eligible)
    if not candidates.any():
        return np.empty(0, np.intp), table_of([], _MEMBER_COLUMNS)
    taken = sample.takes_frames(catalogue)
    positions = np.concatenate([np.empty(0, np.intp), *view.by_block(np.flatnonzero(candidates & taken))])
    table = catalogue.assign(session=sessions_of(catalogue), content="", row=NOT_TAKEN)[list(_MEMBER_COLUMNS)]
    keys = pd.array([key_of(each) for each in view.mask_keys(positions, masks)], "str")
    members = table.iloc[positions].assign(content=keys, row=np.arange(len(positions)))
    return positions, joined_members([members, table[candidates & ~taken]])


def joined_members(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Join several shards' tables of sampled frames, as `members_of` returns them.

    The rows marked `NOT_TAKEN` are frames that the sample passed over. Two of those are kept for each
    subject, from different sessions, which is enough to tell whether the subject has more than one session.
    """
    table = joined(tables)
    others = table[table["row"] == NOT_TAKEN].drop_duplicates(["subject", "session"])
    return joined([table[table["row"] != NOT_TAKEN], others.groupby("subject").head(2)])


class Members(NamedTuple):
    """The frames that a sample took from a whole dataset, in order of hash."""

    table: pd.DataFrame  # a row for each frame
    parts: tuple[str, ...]  # the groups in the store that hold the frames' vectors or features
    order: Positions  # each frame's position, when the arrays of `parts` are laid end to end
    subjects: Positions  # each frame's subject, numbered from 0
    sessions: Positions  # each frame's session, as `number_sessions` numbers them
    rule: dict[str, Any]  # the figure `sessions` in summary.json, which says how sessions were kept apart

    @classmethod
    def of(cls, table: pd.DataFrame, distinct: bool = False) -> "Members":
        """Return the sampled frames in a table from `joined_members`, without the rows marked `NOT_TAKEN`.

        With `distinct`, only one of the frames that have the same pixels is kept.
        """
        several_sessions = subjects_with_several_sessions(
            table["subject"].tolist(), table["session"].tolist()
        )
        table = table[table["row"] != NOT_TAKEN]
        parts = tuple(table["part"].unique())
        table = table.sort_values(["frame_key", "subject", "session"])
        if distinct:
            table = table.drop_duplicates("frame_key")
        subjects = table["subject"].tolist()
        sessions = number_sessions(subjects, table["session"].tolist(), several_sessions)
        rule = sessions_figure(Counter(subjects), several_sessions)
        return cls(table, parts, table.index.to_numpy(), pd.factorize(table["subject"])[0], sessions, rule)

    @property
    def sessions_by_subject(self) -> list[int]:
        """The number of sessions that each subject has in the sample.

        If a subject has only one session in the whole dataset, each of its frames counts as a session.
        """
        _, first = np.unique(self.sessions, return_index=True)
        return list(np.bincount(self.subjects[first]).tolist())

    @property
    def key(self) -> str:
        """A key of the frames, their masks, and which of the frames share a subject or a session."""
        return key_of(self.table["content"].tolist(), self.subjects.tolist(), self.sessions.tolist())
