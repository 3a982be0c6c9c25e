"""What a segmentation method is: one value, so that adding one touches one file."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from thermoseg.progress import log
from thermoseg.settings import Settings

Frame = NDArray[np.uint8]  # (y, x) on the working scale: 0 to 255, hotter brighter
Mask = NDArray[np.bool_]
Area = tuple[slice, slice]  # a part of a frame
Point = tuple[float, float]  # x and y in a frame
Window = tuple[float, float]  # the frame's own values that become 0 and 255
Arrays = dict[str, NDArray[Any]]  # plain numeric arrays, so that no pickle is needed to save them
Progress = Callable[[int, int], None]  # steps done, steps in all
P = TypeVar("P", bound=Settings)

SMALLEST_SIDE = 16  # of a frame
FIT_ERROR = "thermoseg_error"  # the one array of a model whose fitting failed: the cause, as UTF-8


class FoundFace(Protocol):
    """One face, as a method that tells faces apart describes it."""

    area: Area  # the part of the frame that holds the face
    mask: Mask  # within `area`
    confidence: float  # the IoU that the mask is expected to have

    @property
    def width(self) -> float:
        """The face's width in pixels, as it would be if the face were turned to the camera."""

    @property
    def box(self) -> tuple[int, int, int, int]:
        """The left, top, width and height of the mask, in the frame."""

    @property
    def pose(self) -> tuple[float, float, float]:
        """Yaw to the right of the upright face, pitch upwards and roll clockwise, in degrees."""

    @property
    def points(self) -> dict[str, Point | None]:
        """Each of the standard face's `POINTS`, or None where it is hidden."""

    def places(self, step: int = 1) -> NDArray[np.float32]:
        """Where every `step`th pixel of `area` lies on the standard face, as x and y on the last axis."""


class Segmented(NamedTuple):
    mask: Mask
    confidence: float | None = None
    faces: tuple[FoundFace, ...] | None = None  # the largest first, from a method that tells them apart


class Applied(NamedTuple):
    result: Segmented
    seconds: float | None  # the method's own; None if it was not called


@dataclass(frozen=True)
class Step:
    """One panel of `thermoseg explain`: a picture with overlays or, without one, a plot of `curves`."""

    title: str
    picture: NDArray[Any] | None = None
    mask: Mask | None = None
    curves: dict[str, NDArray[Any]] | None = None  # label -> (n, 2) points as x, y


@dataclass(frozen=True)
class Trainer(Generic[P]):
    """The three functions that fit a method's model to examples, which are frames with their references.

    `summarise` turns a batch of examples into a summary, `merge` joins summaries, and `finalise` makes the
    model from the joined summary. The model must depend neither on the examples' order nor on their batches.
    """

    summarise: Callable[[Iterable[tuple[Frame, Mask]]], Arrays]
    merge: Callable[[Sequence[Arrays]], Arrays]
    finalise: Callable[[Arrays, P, Progress], Arrays]
    optional: bool = False  # the method also runs without a model
    reads: tuple[str, ...] = ()  # the parameters that shape the model; the others act in `segment`
    version: str | None = None  # with the values of `reads`; if set, it takes the place of the method's
    most_frames: int | None = None  # if it fits to a sample of the examples, and a run should say so

    def warn_of_sampling(self, name: str, examples: int) -> None:
        if self.most_frames and examples > self.most_frames:
            log.warning(
                "%s is fitted to only %d frames; to use more, raise most_frames", name, self.most_frames
            )


@dataclass(frozen=True)
class Method(Generic[P]):
    name: str
    version: str  # change it whenever masks may change: stored results are keyed by it
    params: type[P]
    # Takes a frame and gives a `Segmented`. If `batched`, it takes a stack and gives a list of them.
    segment: Callable[[Frame, P, Arrays | None, list[Step] | None], Any]
    trainer: Trainer[P] | None = None
    # Raises UsageError, saying what to install, if an extra is missing. Its argument: is training needed?
    check_installed: Callable[[bool], None] = lambda training: None
    finds_faces: bool = False  # it judges for itself whether there is one, so it also gets `no_face` frames
    input: Literal["grey", "raw"] = "grey"  # the working scale, or the frame's own values; also in fitting
    batched: bool = False
    # In place of `segment`, for a user's function, which times itself. It always takes a stack.
    timed: Callable[[Frame, P, Arrays | None], list[Applied]] | None = None

    @property
    def is_own(self) -> bool:
        """Whether the method is a user's own function."""
        return self.timed is not None


SCENE_VERSION = "5"  # of scaling and flags (scaling.py, extremes.py, scene.py), which all masks depend on
