"""Turns the frames that a `Verifier` is given into SIFT features."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from numpy.typing import NDArray

from thermoseg.api.arrays import as_frames
from thermoseg.api.reading import read_frame
from thermoseg.errors import UsageError
from thermoseg.recognition import sift
from thermoseg.recognition.crops import crop, one_face
from thermoseg.recognition.options import Configuration, Modality
from thermoseg.recognition.skin import NO_POINTS, Points
from thermoseg.segmentation import PRETRAINED, get_method
from thermoseg.segmentation.apply import Input, apply_method
from thermoseg.segmentation.pretrained import first_generation
from thermoseg.segmentation.scene import prepare_quickly
from thermoseg.settings import Settings

PathLike = str | os.PathLike[str]
Source = NDArray[Any] | PathLike  # a frame in its own values, or a file
Frames = Source | Iterable[Source]
Sessions = Frames | Mapping[str, Frames]  # one session, or several by name


class FeatureRecipe(Settings):
    """The settings that turn a frame into features.

    Probes must be treated as the enrolled frames were, so the recipe is saved with the gallery.
    """

    modality: Modality
    method: str  # the name of the method whose mask cuts the face out
    configuration: Configuration
    reading: dict[str, Any]  # the keywords for `read_frame`
    generation: Literal[1, 2] = 2  # of `pretrained`'s networks

    def describe(self, source: Source) -> sift.Features:
        """The SIFT features of the face in a frame or file. Of several faces, `pretrained` takes the largest.

        The features are empty if no face is found, or if the frame looks black-hot and the recipe gives no
        polarity. A "precropped" frame is described whole.
        """
        values = self._values(source)
        if self.modality == "precropped":
            return sift.describe(crop(values, None, self.modality), self.configuration.sift)
        scene, method = prepare_quickly(values), get_method(self.method)
        if scene.black_hot and not self.reading.get("polarity"):
            return sift.NO_FEATURES
        model = first_generation.networks() if (self.method, self.generation) == (PRETRAINED, 1) else None
        (applied,) = apply_method(method, method.params(), model, [Input(values, scene.grey, scene.no_face)])
        if applied.seconds is None:  # the frame holds nothing warm, so the method was not called
            return sift.NO_FEATURES
        mask, points = applied.result.mask, NO_POINTS
        if faces := applied.result.faces:
            mask, points = one_face(mask, faces[0].box), Points(**faces[0].points)
        kind = self.configuration.crop_for(self.modality)
        return sift.describe(crop(scene.grey, mask, kind, points), self.configuration.sift, kind)

    def describe_subject(self, subject: str, sessions: Sessions) -> list[list[sift.Features]]:
        """The features of each of a subject's frames, as one list for each session."""
        if not isinstance(subject, str):
            raise UsageError(f"a subject's name must be a string, not {subject!r}")
        parts = sessions.values() if isinstance(sessions, Mapping) else [sessions]
        return [[self.describe(frame) for frame in _iterate_frames(frames)] for frames in parts]

    def _values(self, source: Source) -> NDArray[Any]:
        """The frame that an array or a file holds, in its own values."""
        if isinstance(source, str | os.PathLike):
            return read_frame(source, **self.reading)
        values = as_frames(source)
        if values.ndim != 2:
            raise UsageError(f"a frame is (y, x), not {values.shape}: give a stack's frames one by one")
        return values


def _iterate_frames(frames: Any) -> Iterable[Any]:
    """The frames or files of a collection, or a list of one for a single frame or file."""
    if isinstance(frames, str) or not isinstance(frames, Iterable) or getattr(frames, "ndim", 0) == 2:
        return [frames]
    return frames
