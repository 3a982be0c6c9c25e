"""The tables of a job file, each as a model that checks its settings. docs/jobs.md describes them."""

import json
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, ConfigDict, Field, field_serializer, field_validator, model_validator

from thermoseg.cluster.options import Cluster
from thermoseg.disk import allowed_name
from thermoseg.measures import MEASURES
from thermoseg.measures.region_options import OwnRegions
from thermoseg.measures.study.options import Study
from thermoseg.recognition.options import CONFIGURATIONS, Configuration, Eigenfaces, Modality
from thermoseg.segmentation import DEFAULT, NAMES, PRETRAINED
from thermoseg.segmentation.method import Window
from thermoseg.settings import Settings, unknown
from thermoseg.sources.filesystems.urls import without_secrets
from thermoseg.sources.options import FrameReading, Layout, MaskReading, Measuring
from thermoseg.store.health import FIGURES

REFERENCE, UNSEGMENTED = "reference", "unsegmented"  # the rows of recognition that are no method
OTHER_MEASURES = ("seconds_per_frame", "auc", "dec", "eer", "rank1", "eer_raw", "failed", "missing")
UNBOUNDED = ("seconds_per_frame", "dec", "failed", "missing", *(m.name for m in MEASURES.values() if m.unit))
FROM_PYTHON = "passed from Python: "  # stands for a function in a run's record
HIGHER_IS_BETTER = ("auc", "dec", "rank1", *(m.name for m in MEASURES.values() if m.better == "higher"))


def _check_folder_name(name: str) -> str:
    if not re.fullmatch(r"[^/\\\x00-\x1f]+", name) or not name.strip(". ") or allowed_name(name) != name:
        raise ValueError(f"{name!r} cannot be a name, since it cannot name a folder")
    return name


Name = Annotated[str, AfterValidator(_check_folder_name)]


class Dataset(Layout, FrameReading, MaskReading, Measuring, Study):
    """A `[datasets.NAME]` table: where the frames are, and how they are read, split and measured."""

    path: str
    labels: str | None = None  # a folder of labelme or COCO files, or one such file
    window: Window | None = None  # the values that are scaled to 0 and 255, such as [20, 38]
    synthetic: bool = False  # whether the frames are phantoms, which the outputs then say
    folds: int | Literal["subject"] | None = None  # of cross-validation, in place of a split
    train_on: str | None = None  # another dataset, whose models and swept values this one gets

    @field_validator("folds", mode="before")
    @classmethod
    def _parse_folds(cls, folds: Any) -> Any:
        word = str(folds).strip().lower()
        if folds is None or word in ("subject", "subjects"):
            return folds and "subject"
        if not (word.isdecimal() and int(word) >= 2):
            raise ValueError(f"give a whole number from 2, or subject, not {folds!r}")
        return int(word)

    @property
    def measuring(self) -> Measuring:
        """Only the settings that turn values into degrees and seconds, for use in the keys of stored work."""
        return Measuring.model_construct(**{name: getattr(self, name) for name in Measuring.model_fields})

    @model_validator(mode="after")
    def _check_window(self) -> Self:
        if self.window and self.window[0] >= self.window[1]:
            raise ValueError("window: write the lower value first, as in [20, 38]")
        return self


class MethodTable(Settings):
    """A `[methods.NAME]` table. Any key that is not declared here is a parameter of the method."""

    model_config = ConfigDict(extra="allow")

    base: str | None = None  # the built-in method that this is a variant of
    function: str | Callable[..., Any] | None = None
    masks: str | dict[str, str] | None = None  # a folder from another program, or one for each dataset
    model: str | None = None  # a fitted model's file, to use in place of fitting
    sweep: tuple[str, ...] | None = (
        None  # the parameters whose lists are swept, where a function does not show it
    )
    # The seconds that a function may take for one frame, and its fit for one model.
    frame_timeout: float | None = Field(None, gt=0, le=86_400)
    fit_timeout: float | None = Field(None, gt=0, le=14 * 86_400)

    @field_validator("sweep", mode="before")
    @classmethod
    def _wrap_single_name(cls, names: Any) -> Any:
        return (names,) if isinstance(names, str) else names

    @field_serializer("function")
    def _function_as_text(self, function: Any) -> str | None:
        return f"{FROM_PYTHON}{getattr(function, '__name__', 'callable')}" if callable(function) else function


class Recognition(Eigenfaces):
    """The `[recognition]` table: how masks are validated by recognising people with eigenfaces."""

    enabled: bool = True
    gallery: str | None = None  # whose masks cut the gallery when there are no reference masks
    sample: int = Field(2000, ge=16)  # frames to use, if there are more than this and `exact_limit`


class Verification(Settings):
    """The `[verification]` table: how identities are verified with SIFT features."""

    masks: tuple[str, ...] = ()  # by default the reference if there is one, or else pretrained
    precropped: bool = False
    repeats: int = Field(41, ge=1)
    seed: int = Field(0, ge=0)
    sample: int = Field(10_000, ge=16)  # with more frames, about this many are used
    configurations: tuple[str, ...] | dict[Name, Configuration] = tuple(CONFIGURATIONS)

    @model_validator(mode="before")
    @classmethod
    def _parse_configurations(cls, values: Any) -> Any:
        named = values.get("configurations") if isinstance(values, dict) else None
        if isinstance(named, dict):
            parsed = {
                name: Configuration.parse(table, f"configurations.{name}") for name, table in named.items()
            }
            return values | {"configurations": parsed}
        for name in named if isinstance(named, list | tuple) else ():
            if name not in CONFIGURATIONS:
                raise ValueError(unknown("configuration", str(name), list(CONFIGURATIONS)))
        return values

    @property
    def chosen(self) -> dict[str, Configuration]:
        """The configurations to try, by name, whether the job only names them or defines them."""
        named = self.configurations
        return named if isinstance(named, dict) else {name: CONFIGURATIONS[name] for name in named}


class Gate(Settings):
    """One limit on one figure of a run. A run that breaks the limit fails its gates."""

    method: str = ""  # or 'reference', or a row of the verification table; none for a figure of health
    measure: str
    dataset: str | None = None  # by default, each
    max: float | None = None
    min: float | None = None
    within: float | None = Field(None, ge=0)  # how much worse than the baseline it may be

    @model_validator(mode="after")
    def _check_measure_and_limits(self) -> Self:
        if self.measure not in (measures := [*MEASURES, *OTHER_MEASURES, *FIGURES]):
            raise ValueError(unknown("measure", self.measure, measures))
        if self.measure in FIGURES and self.method:
            raise ValueError(f"{self.measure} is a figure of the dataset's health: leave out `method`")
        if self.measure not in FIGURES and not self.method:
            raise ValueError(f"give the `method` whose {self.measure} is meant")
        if (self.max, self.min, self.within) == (None, None, None):
            raise ValueError("give `max`, `min` or `within`")
        is_share = self.measure not in (*UNBOUNDED, *FIGURES) or self.measure == "confidence_fall"
        if is_share and max(self.max or 0, self.min or 0, self.within or 0) > 1:
            raise ValueError(f"{self.measure} lies between 0 and 1: write 7% as 0.07")
        if self.within is not None and self.measure not in MEASURES:
            raise ValueError(f"`within` compares frame by frame, so it takes {', '.join(MEASURES)}")
        return self


class Gates(Settings):
    """The `[gates]` table: what a run must achieve to exit with success."""

    baseline: int | None = Field(None, ge=1)  # a run's number
    health: Literal["ok"] | None = None  # the verdict to require
    known_faults: Literal["ok"] | None = None  # then only new faults give status 3
    require: tuple[Gate, ...] = ()


class Report(Settings):
    """The `[report]` table: what the HTML report shows."""

    pictures: bool = True  # whether to show pictures of faces
    title: str | None = None
    against: str | None = None  # the method from which paired differences are taken; by default the best
    study: bool = False  # whether the report is about temperatures, and not about masks


class Job(Settings):
    """A whole job file: the datasets, the methods to run on them, and where to compute and store."""

    datasets: dict[Name, Dataset] = Field(min_length=1)
    out: str | None = None
    store: str | None = None
    permissions: Literal["private", "group"] = "private"
    block_frames: int = Field(64, ge=1, le=4096)
    select: tuple[str, ...] | None = None  # by default the published methods, pretrained and all in `methods`
    methods: dict[Name, MethodTable] = Field(default_factory=dict)
    regions: OwnRegions = Field(default_factory=dict)
    recognition: Recognition = Field(default_factory=Recognition)
    verification: Verification | None = None
    gates: Gates = Field(default_factory=Gates)
    report: Report = Field(default_factory=Report)
    cluster: Cluster = Field(default_factory=Cluster)

    @model_validator(mode="before")
    @classmethod
    def _take_list_as_selection(cls, values: Any) -> Any:
        if isinstance(values, dict) and "workers" in values:
            raise ValueError("'workers' goes in the [cluster] table")
        if isinstance(values, dict) and isinstance(values.get("methods"), list | tuple):
            return values | {"select": values["methods"], "methods": {}}
        return values

    @property
    def method_names(self) -> list[str]:
        """The names of the methods to run: those selected, and those whose masks verification needs."""
        chosen = (*DEFAULT, *self.methods) if self.select is None else self.select
        for_crops = self.verification.masks if self.verification and not self.verification.precropped else ()
        return [name for name in dict.fromkeys((*chosen, *for_crops)) if name != REFERENCE]

    @property
    def only_measures(self) -> bool:
        """Whether the job runs only `pretrained` and reports on temperatures, as `thermoseg measure` does."""
        return self.report.study and self.method_names == [PRETRAINED]

    def for_the_record(self) -> dict[str, Any]:
        """Return the job as plain values to store, without the passwords and signatures in URLs."""
        record: dict[str, Any] = json.loads(without_secrets(self.model_dump_json(fallback=repr)))
        return record

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        def require(where: str, kind: str, name: str | None, choices: list[str]) -> None:
            if name is not None and name not in choices:
                raise ValueError(where + unknown(kind, name, choices))

        for name in self.method_names:
            require("", "method", name, list(dict.fromkeys([*NAMES, *self.methods])))
        for name, table in self.methods.items():
            origins = [key for key in ("base", "function", "masks") if getattr(table, key) is not None]
            require(f"methods.{name}.base: ", "method", table.base, list(NAMES))
            if name in (REFERENCE, UNSEGMENTED) or (name in NAMES and origins):
                raise ValueError(f"methods.{name}: that name is taken; choose another")
            if name not in NAMES and len(origins) != 1:
                hint = unknown("method", name, list(NAMES))
                raise ValueError(f"{hint} (one of your own needs one of `base`, `function` and `masks`)")
            for dataset in table.masks if isinstance(table.masks, dict) else ():
                require(f"methods.{name}.masks: ", "dataset", dataset, list(self.datasets))
        for name, settings in self.datasets.items():
            where, source = f"datasets.{name}.train_on: ", settings.train_on
            require(where, "dataset", source, list(self.datasets))
            if source and self.datasets[source].train_on:
                raise ValueError(f"{where}name another dataset, which has no `train_on` itself")
            if source and settings.folds:
                raise ValueError(f"{where}nothing is fitted to this dataset, so it cannot have `folds`")
        require("recognition.gallery: ", "method", self.recognition.gallery, self.method_names)
        require(
            "report.against: ", "method", self.report.against, list(dict.fromkeys([*NAMES, *self.methods]))
        )
        for gate in self.gates.require:
            if gate.method and gate.method.partition("/")[0] not in get_args(Modality):
                require("gates: ", "method", gate.method, [*NAMES, *self.methods, REFERENCE, UNSEGMENTED])
            require("gates: ", "dataset", gate.dataset, list(self.datasets))
            if gate.within is not None and self.gates.baseline is None:
                raise ValueError("gates: `within` needs a `baseline`: a number from `thermoseg history`")
        return self
