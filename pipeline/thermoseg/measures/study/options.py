"""The settings of a dataset that make a study of its recordings."""

import os
from typing import Annotated, Any

from pydantic import Field, field_validator

from thermoseg.settings import Settings


class Blackbody(Settings):
    """A disc in the frame that lies wholly on a source of known temperature. Pixels count from 0."""

    x: float = Field(ge=0)
    y: float = Field(ge=0)
    radius: float = Field(ge=1)
    celsius: float = Field(gt=-50, lt=200)


class Following(Settings):
    """What the user says of the recordings, such as their events. A change here segments nothing again."""

    events: str | None = None  # a table of recording, onset, duration and trial_type
    blackbody: Blackbody | None = None
    one_person: bool | tuple[str, ...] = False  # said of all recordings, or of those that these globs match

    @field_validator("one_person", mode="before")
    @classmethod
    def _one_glob_will_do(cls, globs: Any) -> Any:
        return (globs,) if isinstance(globs, str) else globs

    @field_validator("events", mode="before")
    @classmethod
    def _paths_are_text(cls, events: Any) -> Any:
        return os.fspath(events) if isinstance(events, os.PathLike) else events


class Study(Following):
    baseline: Annotated[str, Field(min_length=1)] | None = None  # the condition that changes are taken from

    @field_validator("baseline", mode="before")
    @classmethod
    def _numbers_name_conditions_too(cls, baseline: Any) -> Any:
        return str(baseline).strip() if type(baseline) in (int, str) else baseline
