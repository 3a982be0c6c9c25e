"""Enrol people, then check claims of identity at a chosen false accept rate."""

import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from json import loads
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from thermoseg.errors import ThermosegError, UnreadableError, UsageError
from thermoseg.recognition import sift
from thermoseg.recognition.calibration import false_claims, threshold_for
from thermoseg.recognition.crops import crop
from thermoseg.recognition.gallery import Gallery
from thermoseg.recognition.options import CONFIGURATIONS, Configuration, Modality
from thermoseg.segmentation import PRETRAINED, get_method
from thermoseg.segmentation.apply import Input, apply_method
from thermoseg.segmentation.method import SMALLEST_SIDE
from thermoseg.segmentation.scene import glimpse
from thermoseg.settings import Settings, unknown
from thermoseg.sources.options import Reading
from thermoseg.sources.reading import read_frame

FORMAT = 1
PathLike = str | os.PathLike[str]
Source = NDArray[Any] | PathLike  # a frame in its own values, or a file


@dataclass(frozen=True)
class Decision:
    accepted: bool
    score: float | None  # None for a failure to acquire: no face, or no keypoints
    threshold: float

    def __bool__(self) -> bool:
        return self.accepted


class _Recipe(Settings):
    """How a frame becomes features. Probes must be treated as the gallery was, so it is saved with it."""

    modality: Modality
    method: str
    configuration: Configuration
    reading: dict[str, Any]

    def describe(self, source: Source) -> sift.Features:
        values = self._values(source)
        if self.modality == "precropped":
            return sift.describe(crop(values, None, self.modality), self.configuration.sift)
        scene, method = glimpse(values), get_method(self.method)
        if scene.black_hot and not self.reading.get("polarity"):
            return sift.NO_FEATURES
        (applied,) = apply_method(method, method.params(), None, [Input(values, scene.grey, scene.no_face)])
        if applied.seconds is None:  # the frame holds nothing warm, so the method was not called
            return sift.NO_FEATURES
        mask = applied.result.largest_face()
        return sift.describe(crop(scene.grey, mask, self.modality), self.configuration.sift)

    def describe_subject(self, subject: str, sources: Source | Iterable[Source]) -> list[sift.Features]:
        if not isinstance(subject, str):
            raise UsageError(f"a subject's name must be a string, not {subject!r}")
        single = (
            isinstance(sources, str) or not isinstance(sources, Iterable) or getattr(sources, "ndim", 0) == 2
        )
        frames: Iterable[Any] = [sources] if single else sources  # type: ignore[assignment]
        return [self.describe(frame) for frame in frames]

    def _values(self, source: Source) -> NDArray[Any]:
        if isinstance(source, str | os.PathLike):
            return read_frame(source, **self.reading)
        values = np.asarray(source)
        if values.ndim != 2 or values.dtype.kind not in "uif" or min(values.shape) < SMALLEST_SIDE:
            raise UsageError(
                f"a frame is a path, or a (y, x) array of numbers of at least {SMALLEST_SIDE} a side, "
                f"not {values.dtype} of shape {values.shape}; pass false-colour frames as files"
            )
        return values


class _Header(Settings):
    format: int
    features: str
    recipe: _Recipe
    subjects: list[str]
    failures_to_acquire: int


class Verifier:
    """A gallery of enrolled people. Make one with `enrol` or `load`."""

    def __init__(self, recipe: _Recipe, gallery: Gallery) -> None:
        self._recipe, self._gallery = recipe, gallery
        self._numbers: dict[str, int] = {}
        self._owners = np.empty(0, np.int64)  # of the gallery's pictures
        self._impostor_scores = np.empty(0)
        self.failures_to_acquire = 0  # frames given for enrolment that showed no face or no keypoints

    @classmethod
    def enrol(
        cls,
        people: Mapping[str, Source | Iterable[Source]],
        *,
        modality: Modality = "head",
        method: str = PRETRAINED,
        configuration: str | Configuration = "default",
        **reading: Any,
    ) -> Self:
        """Build and calibrate a gallery from each person's frames. `reading` is as for `read_frame`."""
        if isinstance(configuration, str):
            if configuration not in CONFIGURATIONS:
                raise UsageError(unknown("configuration", configuration, list(CONFIGURATIONS)))
            configuration = CONFIGURATIONS[configuration]
        if not isinstance(people, Mapping) or not people:
            raise UsageError("enrol needs a mapping from each subject's name to their frames")
        options = Reading.parse(reading, "enrol").model_dump(mode="json", exclude_defaults=True)
        settings = {"modality": modality, "method": method, "configuration": configuration}
        recipe = _Recipe.parse(settings | {"reading": options}, "enrol")
        trainer = get_method(method).trainer
        if trainer and not trainer.optional:
            raise UsageError(f"method '{method}' needs training; use one that does not, such as pretrained")
        described = {name: recipe.describe_subject(name, frames) for name, frames in people.items()}
        gallery = Gallery.build(_acquired(described), recipe.configuration.matching, np.random.default_rng(0))
        verifier = cls(recipe, gallery)
        verifier._register(described)
        return verifier

    @property
    def subjects(self) -> list[str]:
        return list(self._numbers)

    def add(self, subject: str, frames: Source | Iterable[Source]) -> None:
        """Enrol one more person. The tree is kept, and the calibration takes the newcomer in."""
        if subject in self._numbers:
            raise UsageError(f"subject '{subject}' is already enrolled")
        described = {subject: self._recipe.describe_subject(subject, frames)}
        self._gallery.add(_acquired(described))
        self._register(described)

    def threshold(self, far: float = 0.01) -> float:
        """The score that strangers exceed at a rate of at most `far`. Refused if the gallery is too small."""
        return threshold_for(far, self._impostor_scores, len(self._numbers))

    def verify(self, frame: Source, subject: str, far: float = 0.01) -> Decision:
        """Is this `subject`? The decision is true only if the claim is accepted."""
        if subject not in self._numbers:  # no hint: it would give away who is enrolled
            raise UsageError(f"subject '{subject}' is not enrolled")
        threshold, probe = self.threshold(far), self._recipe.describe(frame)
        if not len(probe.descriptors):
            return Decision(False, None, threshold)
        score = self._score(probe, self._numbers[subject])
        return Decision(score > threshold, score, threshold)

    def save(self, path: PathLike) -> None:
        """Write one file that only its owner can read. An earlier one is replaced whole or not at all."""
        header = _Header(
            format=FORMAT,
            features=sift.VERSION,
            recipe=self._recipe,
            subjects=self.subjects,
            failures_to_acquire=self.failures_to_acquire,
        )
        arrays: dict[str, Any] = self._gallery.to_arrays()
        arrays |= {"owners": self._owners, "impostor_scores": self._impostor_scores}
        try:
            with tempfile.TemporaryDirectory(dir=Path(path).parent, prefix=".partial-") as folder:
                with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
                    np.savez(file, header=np.array(header.model_dump_json().encode()), **arrays)
                    file.flush()
                    os.fsync(file.fileno())
                Path(file.name).replace(path)
        except OSError as error:
            raise ThermosegError(f"{path}: cannot be written: {error.strerror}") from None

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a saved gallery. Nothing in the file is run as code."""
        try:
            with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
                return cls._restore(arrays, path)
        except OSError as error:
            raise UnreadableError(f"{path}: {error.strerror}") from None
        except (ValueError, LookupError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
            raise UnreadableError(f"{path}: is damaged, or is not a saved gallery") from None

    @classmethod
    def _restore(cls, arrays: Mapping[str, NDArray[Any]], path: PathLike) -> Self:
        fields = loads(arrays["header"].item())
        if fields["format"] > FORMAT:
            raise UnreadableError(f"{path}: has format {fields['format']}; upgrade thermoseg to read it")
        header = _Header.model_validate(fields)
        if header.features != sift.VERSION:
            raise UnreadableError(f"{path}: its features come from another version of thermoseg; enrol again")
        verifier = cls(header.recipe, Gallery.from_arrays(arrays, header.recipe.configuration.matching))
        verifier._numbers = {name: number for number, name in enumerate(header.subjects)}
        verifier._owners, verifier._impostor_scores = arrays["owners"], arrays["impostor_scores"]
        verifier.failures_to_acquire = header.failures_to_acquire
        if verifier._owners.shape != (len(verifier._gallery.pictures),):
            raise ValueError("pictures and owners differ in number")
        return verifier

    def _score(self, probe: sift.Features, subject: int) -> float:
        return self._gallery.claim(probe, np.flatnonzero(self._owners == subject))

    def _register(self, described: Mapping[str, list[sift.Features]]) -> None:
        """Name the pictures that the gallery has just taken, and score the false claims that they bring."""
        first_new = len(self._numbers)
        for name, frames in described.items():
            acquired = len(_acquired({name: frames}))
            self._owners = np.append(self._owners, [len(self._numbers)] * acquired)
            self._numbers[name] = len(self._numbers)
            self.failures_to_acquire += len(frames) - acquired
        claims = false_claims(self._owners, first_new, np.random.default_rng(first_new))
        scores = [self._score(self._gallery.pictures[picture], subject) for picture, subject in claims]
        self._impostor_scores = np.append(self._impostor_scores, scores)


def _acquired(described: Mapping[str, list[sift.Features]]) -> list[sift.Features]:
    for name, frames in described.items():
        if not any(len(each.descriptors) for each in frames):
            raise UsageError(
                f"subject '{name}' cannot be enrolled: no frame shows a warm face with keypoints "
                "(black-hot files need polarity='black-hot')"
            )
    return [each for frames in described.values() for each in frames if len(each.descriptors)]
