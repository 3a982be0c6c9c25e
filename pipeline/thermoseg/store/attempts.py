"""The records of unfinished runs.

A run writes an `Attempt` as it starts, and deletes the record once its outputs are written. So even a killed
run leaves a trace, and a failed run is never mistaken for one whose results somebody has seen.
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
    """The record of a run that has started, but has not finished."""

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
        """Whether this attempt started after `run`, or is the attempt of `run` itself.

        A run's own attempt stays in the store if the run saved its record, but did not write all of its
        outputs.
        """
        return self.after >= run.number or self.name == run.attempt


def stored_attempts(store: Store) -> list[Attempt]:
    """The attempts as they are stored, the oldest first, without any damaged ones.

    A killed run's attempt still says "running" here. `read_attempts` corrects that.
    """
    attempts = []
    for group in store.groups(Kind.ATTEMPT):
        with suppress(DamageError):  # which `status --check` names
            if attributes := store.find(group):
                attempts.append(Attempt.model_validate(attributes))
    return sorted(attempts, key=lambda attempt: (attempt.after, attempt.name))


def read_attempts(store: Store) -> list[Attempt]:
    """The records of unfinished runs, the oldest first, with killed runs marked as killed.

    A killed run's record still says "running". That is believed only of the last such record, and only while
    a writer holds the store's lock.
    """
    attempts = stored_attempts(store)
    running = [attempt for attempt in attempts if attempt.outcome == "running"]
    if running and is_locked(store.objects):
        running.pop()
    for attempt in running:
        attempt.outcome = "killed"
    # A run that finished meanwhile has released the lock too, but has deleted its record.
    return [each for each in attempts if each.outcome != "killed" or store.has(each.group)]


def unfinished_names(store: Store) -> set[str]:
    """The names of all stored attempts. A run whose `attempt` is among the names did not finish."""
    return set(map(name_of, store.groups(Kind.ATTEMPT)))
