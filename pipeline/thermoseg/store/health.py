"""The verdict on a run's health, in the form that the run's record stores."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

HealthFigures = dict[str, int | float | None]
# The figures of health that each dataset has. A gate can bound any of them.
FIGURES = (
    *("arrived", "frozen", "repeated", "no_face", "confidence_fall", "upside_down", "other_size"),
    *(
        "face_size_shift",
        "blurred",
        "temperature_shift",
        "lost_frames",
        "lost_subjects",
        "new_faults",
        "known_faults",
    ),
)
PICTURES = (
    "health/"  # before a finding's kind: the purpose of its thumbnails among a dataset's derived groups
)
MOST_NAMES = 10


class Range(BaseModel, defer_build=True):
    """The usual values of one sign of health. A bound of None leaves that side open."""

    sign: str
    source: str
    low: float | None = None
    high: float | None = None

    def excludes(self, values: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Whether each value lies outside the range."""
        low, high = -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high
        return (values < low) | (values > high)


class Finding(BaseModel, defer_build=True):
    """One thing about a dataset that needs the user's attention, such as frozen frames."""

    kind: str
    dataset: str
    sentence: str  # which names no subject and no file
    count: int  # of frames, or of faults
    since: int  # the run that found it
    usual: list[Range] = []  # its frames lie outside these
    subjects: list[str] = []  # up to `MOST_NAMES`
    examples: list[str] = []  # paths

    def told(self, anonymous: bool = False) -> str:
        """The finding's sentence for the user, ending in its subjects' names unless `anonymous`."""
        if anonymous or not self.subjects:
            return self.sentence
        return f"{self.sentence.removesuffix('.')}: {', '.join(self.subjects)}."


class Health(BaseModel, defer_build=True):
    """A run's findings, and the figures of health of each of its datasets."""

    findings: list[Finding] = []
    datasets: dict[str, HealthFigures] = {}
    compared_with: dict[str, int] = {}  # a run's number, for each dataset that had one
    earlier: list[int] = []  # the runs in `compared_with` whose findings no longer stand

    @property
    def verdict(self) -> str:
        return "attention" if self.findings else "ok"

    def about(self, dataset: str) -> list[Finding]:
        """The findings that concern one dataset."""
        return [finding for finding in self.findings if finding.dataset == dataset]

    def summary(self) -> dict[str, Any]:
        """The health as plain values, for summary.json."""
        findings = [each.model_dump(exclude={"usual"}) | {"sentence": each.told()} for each in self.findings]
        return {"verdict": self.verdict} | self.model_dump() | {"findings": findings}

    def without(self, is_forgotten: Callable[[str], bool]) -> "Health":
        """A copy without forgotten people's names, and without any path, since a path may hold a name.

        A finding that names only forgotten people is dropped. But one that names `MOST_NAMES` people stays,
        since it may be about others too.
        """
        findings = []
        for finding in self.findings:
            subjects = [name for name in finding.subjects if not is_forgotten(name)]
            if subjects or len(finding.subjects) in (0, MOST_NAMES):
                findings.append(finding.model_copy(update={"subjects": subjects, "examples": []}))
        return self.model_copy(update={"findings": findings})
