"""Which frames of one subject may be matched with each other.

Frames of one sitting share pose, dress and skin temperature, so matching them flatters any method.
"""

from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from thermoseg.array_types import Indices

APART, PARTLY_APART, MIXED = "apart", "partly apart", "mixed"


class Owners(NamedTuple):
    """Each frame's subject and session, both numbered from 0."""

    subjects: Indices
    sessions: Indices

    @classmethod
    def numbered(cls, subjects: ArrayLike, sessions: Indices | None = None) -> "Owners":
        """Number any subjects and sessions from 0. Without `sessions`, each frame is a session of its own."""
        _, numbers = np.unique(subjects, return_inverse=True)
        if sessions is None:
            return cls(numbers, np.arange(len(numbers)))
        return cls(numbers, np.unique(sessions, return_inverse=True)[1])

    def pairs(self, frames: Indices | slice, others: Indices) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Two boolean tables (frame, other): which pairs are genuine, and which are impostor pairs.

        Two frames of the same session are neither.
        """
        same = self.subjects[frames, None] == self.subjects[others]
        return same & (self.sessions[frames, None] != self.sessions[others]), ~same

    def count_genuine_pairs(self, others: Indices) -> Indices:
        """For each frame, how many of the frames `others` show the same subject in another session."""
        same_subject, same_session = (np.bincount(each[others], minlength=len(each))[each] for each in self)
        return same_subject - same_session


def subjects_with_several_sessions(
    subjects: Sequence[Hashable], sessions: Sequence[Hashable]
) -> set[Hashable]:
    """The subjects whose frames come from more than one session. Both lists have an entry a frame."""
    one_session = dict(zip(subjects, sessions, strict=True))
    return {
        subject
        for subject, session in zip(subjects, sessions, strict=True)
        if session != one_session[subject]
    }


def number_sessions(
    subjects: Sequence[Hashable], sessions: Sequence[Hashable], apart: Collection[Hashable]
) -> Indices:
    """A session number for each frame. Two frames with the same number must not be matched.

    Only the subjects in `apart` keep their sessions: each frame of any other subject gets a number of its
    own. Two subjects never share a number, and numbers rise in the order of their first frames.
    """
    numbers: dict[Hashable, int] = {}
    names = (
        (subject, session) if subject in apart else frame
        for frame, (subject, session) in enumerate(zip(subjects, sessions, strict=True))
    )
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.intp)


def sessions_figure(frames_by_subject: dict[str, int], apart: Collection[Hashable]) -> dict[str, Any]:
    """The entry `sessions` of summary.json: for how many subjects sessions were kept apart, or mixed.

    `apart` has the subjects whose frames were matched only with frames of other sessions. A subject with one
    frame is never matched, and so counts as neither.
    """
    matched = [subject for subject, frames in frames_by_subject.items() if frames > 1]
    kept = sum(subject in apart for subject in matched)
    rule = MIXED if not kept else APART if kept == len(matched) else PARTLY_APART
    return {"rule": rule, "subjects_apart": kept, "subjects_mixed": len(matched) - kept}
