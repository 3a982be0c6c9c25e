"""What a sign of health consists of."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from thermoseg.stages.health_signs.histograms import Judgement, SignHistory
from thermoseg.stages.health_signs.rules import judge_flag
from thermoseg.stages.health_signs.shard_frames import ShardFrames, SignValues
from thermoseg.stages.view import View


@dataclass(frozen=True)
class Sign:
    """One number that is measured in every frame, with the rule that says which of the numbers are odd."""

    name: str  # the `kind` of the sign's findings, and the word in the column `health` of per_frame.csv
    version: int  # raise it whenever `read` may give other numbers
    read: Callable[[ShardFrames], SignValues]  # gives each frame of a shard its number, on a worker
    rule: Callable[[SignHistory], Judgement] | None = None  # None for a sign that only other rules use
    title: str = ""  # names a finding in the verdict, as in "attention: frozen frames"
    # The name of the rule's figure in summary.json. To let a gate bound it, list it in store.health.FIGURES.
    figure: str = ""
    # The lowest and highest usual value when there is no archive to compare with; None leaves a side open.
    # A sign without this range gives no finding in a dataset's first run.
    fixed_range: tuple[float | None, float | None] | None = None
    # Whether a run can measure the sign in a dataset. If not, the figure is None, so that a gate on it fails.
    applies_to: Callable[[View], bool] = lambda view: True
    stored_as: str = ""  # the sign's name in stored profiles, if that is not `name`

    @property
    def stored_name(self) -> str:
        """The sign's name in the column `sign` of a profile."""
        return self.stored_as or self.name


def flag_sign(
    name: str,
    version: int,
    title: str,
    read: Callable[[ShardFrames], SignValues],
    wording: str,
    least_rate: float,
    most_rate: float = 1.0,
    applies_to: Callable[[View], bool] = lambda view: True,
) -> Sign:
    """Return a sign that is true or false of each frame, and that gives a finding if it is true too often.

    `wording` ends the finding's sentence, which begins like "3 of 40 new frames". The share of flagged new
    frames is compared with the usual share. That is the archive's, raised to `least_rate` or lowered to
    `most_rate` if it lies outside them. The other arguments are as in `Sign`.
    """
    rule = partial(judge_flag, wording=wording, least_rate=least_rate, most_rate=most_rate)
    return Sign(name, version, read, rule, title, figure=name, fixed_range=(None, 0), applies_to=applies_to)
