"""`thermoseg.Verifier`: enrols people, and checks claims of identity at a chosen false accept rate."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from thermoseg.api.feature_recipe import FeatureRecipe, PathLike, Sessions, Source
from thermoseg.api.gallery_file import FORMAT, GalleryHeader, open_gallery_file, write_gallery_file
from thermoseg.errors import UsageError
from thermoseg.recognition import sift
from thermoseg.recognition.calibration import false_claims, threshold_for, true_claims
from thermoseg.recognition.gallery import Gallery
from thermoseg.recognition.options import CONFIGURATIONS, Configuration, Modality
from thermoseg.recognition.sessions import Owners
from thermoseg.segmentation import PRETRAINED, get_method
from thermoseg.settings import unknown
from thermoseg.sources.options import FrameReading

Described = Mapping[str, list[list[sift.Features]]]  # each frame's features, by subject and then by session


@dataclass(frozen=True)
class Decision:
    """The result of `Verifier.verify`. In an ``if``, a decision is true only if the claim is accepted.

    Attributes
    ----------
    accepted : bool
        Whether `score` exceeds `threshold`.
    score : float or None
        How well the frame matches the claimed subject, from 0 to 1. None if the frame shows no face, or the
        face has no keypoints.
    threshold : float
        The score that had to be exceeded, for the chosen false accept rate.
    """

    accepted: bool
    score: float | None
    threshold: float

    def __bool__(self) -> bool:
        return self.accepted


class Verifier:
    """A gallery of enrolled people, which checks whether a frame shows the person that it is claimed to.

    Make a Verifier with `Verifier.enrol` or `Verifier.load`, and not by calling the class.

    Attributes
    ----------
    failures_to_acquire : int
        How many of the frames given for enrolment showed no face, or a face without keypoints.

    Examples
    --------
    Enrol six synthetic people, each with one frame from each of two sessions. The examples of the methods
    go on from here.

    >>> import thermoseg
    >>> from thermoseg.phantoms import draw_phantom
    >>> people = {
    ...     f"s{n}": {"monday": draw_phantom(n, 0).frame, "friday": draw_phantom(n, 1).frame}
    ...     for n in range(6)
    ... }
    >>> verifier = thermoseg.Verifier.enrol(people)
    >>> verifier.verify(people["s0"]["monday"], "s0", far=0.1).accepted
    True
    """

    def __init__(self, recipe: FeatureRecipe, gallery: Gallery) -> None:
        self._recipe, self._gallery = recipe, gallery
        self._numbers: dict[str, int] = {}  # each subject's number, by name
        self._owners = np.empty(0, np.int64)  # the subject's number of each picture in the gallery
        self._sessions = np.empty(0, np.int64)  # each picture's session; no two subjects share a number
        self._impostor_scores = np.empty(0)  # of sampled false claims, from which thresholds follow
        self.failures_to_acquire = 0

    @classmethod
    def enrol(
        cls,
        people: Mapping[str, Sessions],
        *,
        modality: Modality = "head",
        method: str = PRETRAINED,
        configuration: str | Configuration = "default",
        **reading: Any,
    ) -> Self:
        """Build a gallery from each person's frames, and calibrate its thresholds.

        Parameters
        ----------
        people : mapping
            Each subject's name, mapped to a frame, a list of frames, or a dict of either by session. A frame
            is a (y, x) array in its own values, or the path of a file.
        modality : {"head", "face", "precropped"}, optional
            What is compared: the whole head, the face alone, or frames that are already cut out, on a
            background of 0.
        method : str, optional
            The built-in method that finds the face. It must be one that needs no model.
        configuration : {"default", "paper"} or Configuration, optional
            The settings of SIFT and of matching. ``"paper"`` is that of Crespo et al. (2012).
        **reading
            How files are read, as for `read_frame`. The gallery keeps these settings for later frames.

        Returns
        -------
        verifier : Verifier

        Raises
        ------
        ThermosegError
            If a file cannot be read, or none of a subject's frames shows a face with keypoints.

        Examples
        --------
        >>> pair = {"ada": [draw_phantom(0, 0).frame], "ben": [draw_phantom(1, 0).frame]}
        >>> thermoseg.Verifier.enrol(pair, modality="face").subjects
        ['ada', 'ben']
        """
        if isinstance(configuration, str):
            if configuration not in CONFIGURATIONS:
                raise UsageError(unknown("configuration", configuration, list(CONFIGURATIONS)))
            configuration = CONFIGURATIONS[configuration]
        if not isinstance(people, Mapping) or not people:
            raise UsageError("enrol needs a mapping from each subject's name to their frames")
        options = FrameReading.parse(reading, "enrol").model_dump(mode="json", exclude_defaults=True)
        settings = {"modality": modality, "method": method, "configuration": configuration}
        recipe = FeatureRecipe.parse(settings | {"reading": options}, "enrol")
        trainer = get_method(method).trainer
        if trainer and not trainer.optional:
            raise UsageError(f"method '{method}' needs training; use one that does not, such as pretrained")
        described = {name: recipe.describe_subject(name, frames) for name, frames in people.items()}
        gallery = Gallery.build(
            _usable_pictures(described), recipe.configuration.matching, np.random.default_rng(0)
        )
        verifier = cls(recipe, gallery)
        verifier._register(described)
        return verifier

    @property
    def subjects(self) -> list[str]:
        """The names of the enrolled people, as a list in the order of their enrolment.

        Examples
        --------
        >>> verifier.subjects[:2]
        ['s0', 's1']
        """
        return list(self._numbers)

    def add(self, subject: str, frames: Sessions) -> None:
        """Enrol one more person, and bring the calibration up to date.

        Parameters
        ----------
        subject : str
            The person's name, which must not be enrolled yet.
        frames : frame, list of frames, or dict of either by session
            As for one subject of `enrol`.

        Examples
        --------
        >>> verifier.add("newcomer", [draw_phantom(6, 0).frame])
        >>> verifier.subjects[-1]
        'newcomer'
        """
        if subject in self._numbers:
            raise UsageError(f"subject '{subject}' is already enrolled")
        described = {subject: self._recipe.describe_subject(subject, frames)}
        self._gallery.add(_usable_pictures(described))
        self._register(described)

    def threshold(self, far: float = 0.01) -> float:
        """The score that a claim must exceed, for a chosen false accept rate.

        Parameters
        ----------
        far : float, optional
            The false accept rate to aim at: the share of strangers' claims that are accepted. The
            threshold is estimated from the gallery, so the true rate can be somewhat higher.

        Returns
        -------
        threshold : float

        Raises
        ------
        ThermosegError
            If too few people are enrolled to calibrate so low a rate. A rate of 0.01 needs 15 people.

        Examples
        --------
        >>> 0 < verifier.threshold(far=0.1) < 1
        True
        """
        in_whole_pairs = self._recipe.generation > 1  # a gallery of 0.2.0 keeps the thresholds that it had
        return threshold_for(far, self._impostor_scores, len(self._numbers), in_whole_pairs)

    def frr(self, far: float = 0.01) -> float:
        """Estimate the false reject rate: the share of true claims from a new session that would fail.

        Each enrolled frame is matched with its subject's other sessions, so some subject must have several.

        Parameters
        ----------
        far : float, optional
            The false accept rate that sets the threshold, as for `threshold`.

        Returns
        -------
        frr : float
            A share from 0 to 1.

        Examples
        --------
        >>> 0 <= verifier.frr(far=0.1) <= 1
        True
        """
        claims = true_claims(Owners.numbered(self._owners, self._sessions), np.random.default_rng(0))
        if not claims:
            raise UsageError(
                "frr needs a subject with two sessions or more: "
                "enrol frames as in {'s01': {'monday': [...], 'friday': [...]}}"
            )
        threshold, gallery = self.threshold(far), self._gallery
        scores = [gallery.claim(gallery.pictures[picture], others) for picture, others in claims]
        return float(np.mean(np.array(scores) <= threshold))

    def verify(self, frame: Source, subject: str, far: float = 0.01) -> Decision:
        """Decide whether a frame shows the enrolled person `subject`.

        Parameters
        ----------
        frame : (y, x) array_like, str or path-like
            A frame in its own values, or a file. Of several faces, the largest is taken.
        subject : str
            The name that is claimed.
        far : float, optional
            The false accept rate that sets the threshold, as for `threshold`.

        Returns
        -------
        decision : Decision
            With `accepted`, `score` and `threshold`. In an ``if``, it is true only if the claim is accepted.
            A frame without a face is rejected, with a `score` of None.

        Raises
        ------
        ThermosegError
            If `subject` is not enrolled, the file cannot be read, or `far` is too low for this gallery.

        Examples
        --------
        >>> stranger = draw_phantom(20, 0).frame
        >>> "Welcome" if verifier.verify(stranger, "s0", far=0.1) else "Refused"
        'Refused'
        """
        if subject not in self._numbers:  # no hint: it would give away who is enrolled
            raise UsageError(f"subject '{subject}' is not enrolled")
        threshold, probe = self.threshold(far), self._recipe.describe(frame)
        if not len(probe.descriptors):
            return Decision(False, None, threshold)
        score = self._score(probe, self._numbers[subject])
        return Decision(score > threshold, score, threshold)

    def save(self, path: PathLike) -> None:
        """Write the gallery to one file, which only its owner can read. The file holds biometric data.

        Parameters
        ----------
        path : str or path-like
            The file to write. An earlier file there is replaced whole or not at all.

        Examples
        --------
        >>> verifier.save("staff.gallery")
        """
        header = GalleryHeader(
            format=FORMAT,
            features=sift.VERSION,
            recipe=self._recipe,
            subjects=self.subjects,
            failures_to_acquire=self.failures_to_acquire,
        )
        arrays: dict[str, Any] = self._gallery.to_arrays()
        arrays |= {
            "owners": self._owners,
            "sessions": self._sessions,
            "impostor_scores": self._impostor_scores,
        }
        write_gallery_file(path, header, arrays)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a gallery that `save` wrote. Nothing in the file is run as code.

        Parameters
        ----------
        path : str or path-like
            The saved file.

        Returns
        -------
        verifier : Verifier

        Raises
        ------
        ThermosegError
            If the file is missing or damaged, or this version of thermoseg cannot use it.

        Examples
        --------
        >>> verifier.save("staff.gallery")
        >>> thermoseg.Verifier.load("staff.gallery").subjects == verifier.subjects
        True
        """
        with open_gallery_file(path) as (header, arrays):
            return cls._restore(header, arrays)

    @classmethod
    def _restore(cls, header: GalleryHeader, arrays: Mapping[str, NDArray[Any]]) -> Self:
        verifier = cls(header.recipe, Gallery.from_arrays(arrays, header.recipe.configuration.matching))
        verifier._numbers = {name: number for number, name in enumerate(header.subjects)}
        verifier._owners, verifier._impostor_scores = arrays["owners"], arrays["impostor_scores"]
        verifier.failures_to_acquire = header.failures_to_acquire
        verifier._sessions = arrays["owners" if header.format == 1 else "sessions"]
        if not verifier._owners.shape == verifier._sessions.shape == (len(verifier._gallery.pictures),):
            raise ValueError("pictures and owners differ in number")
        return verifier

    def _score(self, probe: sift.Features, subject: int) -> float:
        return self._gallery.claim(probe, np.flatnonzero(self._owners == subject))

    def _register(self, described: Described) -> None:
        """Note the subject and session of each newly enrolled frame, and count those without keypoints.

        Thresholds are set by the scores of false claims, in which a frame is claimed for another subject. So
        some such claims that involve the new subjects are scored too.
        """
        first_new = len(self._numbers)
        for name, sessions in described.items():
            self._numbers[name] = len(self._numbers)
            for frames in sessions:
                acquired = len(_with_keypoints(frames))
                session = self._sessions.max(initial=-1) + 1
                self._owners = np.append(self._owners, np.full(acquired, self._numbers[name]))
                self._sessions = np.append(self._sessions, np.full(acquired, session))
                self.failures_to_acquire += len(frames) - acquired
        claims = false_claims(self._owners, first_new, np.random.default_rng(first_new))
        scores = [self._score(self._gallery.pictures[picture], subject) for picture, subject in claims]
        self._impostor_scores = np.append(self._impostor_scores, scores)


def _with_keypoints(frames: Iterable[sift.Features]) -> list[sift.Features]:
    return [each for each in frames if len(each.descriptors)]


def _usable_pictures(described: Described) -> list[sift.Features]:
    """The features of all frames that have keypoints. Raises a UsageError if a subject has no such frame."""
    pictures = []
    for name, sessions in described.items():
        if not (acquired := _with_keypoints(chain.from_iterable(sessions))):
            raise UsageError(
                f"subject '{name}' cannot be enrolled: no frame shows a warm face with keypoints "
                "(black-hot files need polarity='black-hot')"
            )
        pictures += acquired
    return pictures
