"""The settings of a dataset: which files it holds, and how its frames and masks are read."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from thermoseg.settings import Settings, unknown

PALETTE_NAMES = (
    *("auto", "grey", "iron", "rainbow", "jet", "turbo", "hot", "inferno", "magma", "plasma", "viridis"),
    *("cividis", "parula", "spectral", "coolwarm", "bone", "copper", "pink", "ocean", "ironblack"),
)
UNIT_NAMES = ("celsius", "fahrenheit", "kelvin", "centikelvin")

if TYPE_CHECKING:
    from numpy.typing import NDArray

Polarity = Literal["white-hot", "black-hot"]


def _wrap_single_value(value: Any) -> Any:
    return (value,) if isinstance(value, str | int) else value


def _hex_colour(colour: Any) -> str:
    """Spell [r, g, b] or "#RRGGBB" as "#rrggbb"."""
    if isinstance(colour, str) and re.fullmatch("#[0-9a-fA-F]{6}", colour):
        return colour.lower()
    if isinstance(colour, list | tuple) and [type(c) is int and 0 <= c < 256 for c in colour] == [True] * 3:
        return f"#{bytes(colour).hex()}"
    raise ValueError(f'{colour!r} is no colour; write "#rrggbb", or [r, g, b] from 0 to 255')


Globs = Annotated[tuple[str, ...], BeforeValidator(_wrap_single_value)]
PixelCount = Annotated[int, Field(ge=0)]


class Layout(Settings):
    """The settings that say which files are frames and what their names mean.

    Relative paths start at the dataset's folder.
    """

    include: Globs = ()
    exclude: Globs = ()
    pattern: str | None = None  # a regular expression, searched for in each frame's path
    train_list: str | None = None
    test_list: str | None = None
    manifest: str | None = None  # by default manifest.csv, if there is one
    masks: str | None = None  # by default any folder called masks
    not_subjects: Globs = ()  # the names of folders, such as one above all the subjects, that name nobody

    @field_validator("not_subjects")
    @classmethod
    def _split_into_folder_names(cls, written: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for path in written for name in re.split(r"[/\\]", path) if name)

    @field_validator("pattern")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        try:
            if pattern is not None and not re.compile(pattern).groupindex:
                raise ValueError("has no named group, such as (?P<subject>[^/]+)")
        except re.error as error:
            raise ValueError(f"is no regular expression: {error}") from None
        return pattern


class Crop(Settings):
    """The pixels to drop from each side of the upright picture."""

    top: PixelCount = 0
    bottom: PixelCount = 0
    left: PixelCount = 0
    right: PixelCount = 0


class FrameSize(Settings):
    """The width and height of a frame, for files that do not give them, such as MATLAB's stacks."""

    width: int = Field(gt=0)
    height: int = Field(gt=0)


class FrameReading(Settings):
    """The settings that say how a file's pixels become a frame."""

    palette: str | tuple[str, ...] = "auto"  # a name, or evenly spaced colours from cold to hot
    polarity: Polarity | None = None
    crop: Crop | None = None
    frame_size: FrameSize | None = None
    every: Annotated[int, Field(ge=1)] = 1  # 5 takes every fifth frame of a recording

    @field_validator("palette", mode="before")
    @classmethod
    def _parse_palette(cls, palette: Any) -> str | tuple[str, ...]:
        if isinstance(palette, str):
            name = {"gray": "grey", "ironbow": "iron"}.get(palette.lower(), palette.lower())
            if name not in PALETTE_NAMES:
                raise ValueError(unknown("palette", palette, list(PALETTE_NAMES)))
            return name
        colours = tuple(map(_hex_colour, palette)) if isinstance(palette, list | tuple) else ()
        if len(set(colours)) < 2:
            raise ValueError("give a name, or two or more colours from cold to hot")
        return colours

    @field_validator("crop", mode="before")
    @classmethod
    def _sides_are_named(cls, crop: Any) -> Any:
        if not isinstance(crop, dict | Crop | None):
            raise ValueError("name the sides to cut, such as { bottom = 2, right = 30 }")
        return crop

    @field_validator("frame_size", mode="before")
    @classmethod
    def _parse_frame_size(cls, size: Any) -> Any:
        if isinstance(size, dict | FrameSize | None):
            return size
        if not (sides := re.fullmatch(r"(\d+) *[x\u00d7] *(\d+)", str(size).strip().lower())):
            raise ValueError('write the width and then the height, as in "32x24"')
        return {"width": int(sides[1]), "height": int(sides[2])}


class Linear(Settings):
    """A unit of the user's own: degrees Celsius are `gain` times a value, plus `offset`."""

    gain: float = Field(gt=0, allow_inf_nan=False)
    offset: float = Field(0, allow_inf_nan=False)


class Measuring(Settings):
    """The settings that turn values into degrees and frame numbers into seconds.

    After a change of these settings, no frame is read or segmented again.
    """

    unit: Literal["celsius", "fahrenheit", "kelvin", "centikelvin"] | Linear | None = None
    emissivity: float | None = Field(None, gt=0, le=1)  # these two override those of FLIR's files
    reflected: float | None = Field(None, gt=-273, lt=2000)  # degrees Celsius
    fps: float | None = Field(None, gt=0, allow_inf_nan=False)

    @field_validator("unit", mode="before")
    @classmethod
    def _parse_unit(cls, unit: Any) -> Any:
        if isinstance(unit, dict):
            return Linear.parse(unit, "unit")
        if isinstance(unit, Linear | None):
            return unit
        name = str(unit).lower().removeprefix("°")
        name = {"c": "celsius", "f": "fahrenheit", "k": "kelvin"}.get(name, name)
        if name not in UNIT_NAMES:
            raise ValueError(unknown("unit", str(unit), [*UNIT_NAMES, "{ gain = ..., offset = ... }"]))
        return name


class MaskReading(Settings):
    """The settings that say how a mask's picture or a label becomes face and background."""

    face_labels: tuple[int | str, ...] | None = None  # values, palette indices or "#rrggbb" colours
    void_labels: tuple[int | str, ...] | None = None  # neither face nor background; by default VOC's
    face_classes: Annotated[tuple[str, ...] | None, BeforeValidator(_wrap_single_value)] = (
        None  # in labelme and COCO
    )
    masks_drawn_on: Literal["upright", "stored"] | None = None  # for frames with an EXIF rotation

    @field_validator("face_labels", "void_labels", mode="before")
    @classmethod
    def _parse_labels(cls, labels: Any, about: ValidationInfo) -> tuple[int | str, ...] | None:
        if labels is None:
            return None
        labels = _wrap_single_value(labels)
        if not isinstance(labels, list | tuple) or (not labels and about.field_name == "face_labels"):
            raise ValueError("give one label or more, such as [1, 2]")
        return tuple(label if type(label) is int else _hex_colour(label) for label in labels)

    @model_validator(mode="after")
    def _void_is_not_face(self) -> Self:
        for label in self.void_labels or ():
            if label in (self.face_labels or ()):
                raise ValueError(f"{label} is in both face_labels and void_labels")
        return self


def as_white_hot(values: "NDArray[Any]") -> "NDArray[Any]":
    """Return black-hot values as white-hot ones of the same type."""
    return -values if values.dtype.kind == "f" else ~values
