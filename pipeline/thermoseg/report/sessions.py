"""The note that says whether recognition matched a subject's frames only across different sessions."""

from typing import Any

from thermoseg.progress import counted
from thermoseg.recognition.sessions import APART, MIXED


def are_apart(about: dict[str, Any]) -> bool:
    """Whether every subject's frames were matched only across sessions.

    `about` is a dataset's figure `recognition`, or one row of the dataset's figure `verification`.
    """
    return bool(about.get("sessions", {}).get("rule") == APART)


def sessions_note(about: dict[str, Any]) -> str:
    """A sentence that says whether a subject's frames were matched only across sessions.

    `about` is a dataset's figure `recognition`, or one row of the dataset's figure `verification`.
    """
    sessions = about.get("sessions", {"rule": MIXED})  # earlier versions always mixed them
    if sessions["rule"] == APART:
        return "Sessions apart: a subject's frames are matched only across sessions or recordings."
    if sessions["rule"] == MIXED:
        return (
            "Sessions mixed: frames of one sitting may be matched, so the rates are optimistic. "
            "To keep sittings apart, give each subject several recordings or values of `session`."
        )
    return (
        f"Sessions partly apart: frames are matched only across sessions or recordings for "
        f"{counted(sessions['subjects_apart'], 'subject')}, but within the only one for "
        f"{sessions['subjects_mixed']:,}, which is optimistic."
    )
