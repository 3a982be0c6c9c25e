"""Unfinished runs. A run leaves a note as it starts, and takes it away once its outputs are written.

So even a run that is killed shows, and one that failed is never taken for a night that somebody has seen.
"""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal
from uuid import uuid4

from pydantic import Field

from thermoseg.store.groups import DamageError, Kind, Store, name_of
from thermoseg.store.lock import is_locked
from thermoseg.store.runs import Record, Run, Stage


class Attempt(Record):
    name: str = Field(default_factory=lambda: f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{uuid4().hex[:6]}")
    started: str = Field(default_factory=lambda: f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}")
    stage: Stage
    after: int = 0  # the number of the latest run at the time
    outcome: Literal["running", "failed", "interrupted", "killed"] = "running"
    reason: str = ""

    @property
    def group(self) -> str:
        return Kind.ATTEMPT.group(self.name)

    def save(self, store: Store) -> None:
        store.write(self.group, attributes=self.model_dump(mode="json"))

    def follows(self, run: Run) -> bool:
        """Whether it came after a run, or is that run, stopped before it had written its outputs."""
        return self.after >= run.number or self.name == run.attempt


def stored_attempts(store: Store) -> list[Attempt]:
    """Oldest first."""
    attempts = []
    for group in store.groups(Kind.ATTEMPT):
        with suppress(DamageError):  # which `status --check` names
            if attributes := store.find(group):
                attempts.append(Attempt.model_validate(attributes))
    return sorted(attempts, key=lambda attempt: (attempt.after, attempt.name))


def read_attempts(store: Store) -> list[Attempt]:
    """The same, but one that says it is running was killed, unless it is the last and the store is locked."""
    attempts = stored_attempts(store)
    running = [attempt for attempt in attempts if attempt.outcome == "running"]
    if running and is_locked(store.objects):
        running.pop()
    for attempt in running:
        attempt.outcome = "killed"
    # One that has finished meanwhile has let go of the lock too.
    return [each for each in attempts if each.outcome != "killed" or store.has(each.group)]


def unfinished_names(store: Store) -> set[str]:
    """The names of the attempts. A run that names one of them did not get to its end."""
    return set(map(name_of, store.groups(Kind.ATTEMPT)))
