"""Pavlidis et al.'s method: a Bayesian classifier of grey levels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from thermoseg.array_types import Doubles
from thermoseg.segmentation.method import Arrays, Frame, Method, Progress, Segmented, Step, Trainer
from thermoseg.segmentation.steps import statistics
from thermoseg.segmentation.steps.sizing import empty_result, is_flat
from thermoseg.settings import Settings

_GREY = np.arange(statistics.LEVELS, dtype=np.float64)


class Pavlidis(Settings):
    """The parameters of `pavlidis`, all of which act in fitting."""

    face_prior: float = Field(0.5, gt=0, lt=1)  # the chance that a pixel is face, before its level is seen
    components: int = Field(2, ge=1, le=8)  # normal distributions for each of face and background
    min_variance: float = Field(1 / 12, ge=1e-3, le=1e4)  # of each normal, in squared grey levels
    iterations: int = Field(1000, ge=1, le=100_000)  # of EM, at most
    tolerance: float = Field(1e-9, ge=0)  # EM stops when the mean log-likelihood gains less


class Mixture(NamedTuple):
    """A weighted sum of normal distributions over the grey levels, with one entry for each normal."""

    weights: Doubles
    means: Doubles
    variances: Doubles

    def log_parts(self) -> Doubles:
        """The logarithm of each weighted normal at each level. Far tails would underflow without it."""
        peaks = np.log(self.weights / np.sqrt(2 * np.pi * self.variances))
        return np.asarray(peaks - (_GREY[:, None] - self.means) ** 2 / (2 * self.variances))

    def log_density(self) -> Doubles:
        """The logarithm of the mixture's density at each of the 256 grey levels."""
        return np.asarray(np.logaddexp.reduce(self.log_parts(), axis=1))

    def density(self) -> Doubles:
        """The mixture's density at each of the 256 grey levels."""
        return np.exp(self.log_density())


def fit_mixture(histogram: NDArray[Any], params: Pavlidis) -> Mixture:
    """Fit a mixture of normals to the counts of the 256 grey levels, by expectation-maximisation (EM).

    EM on the levels, weighted by their counts, equals EM on the pixels. The paper starts all normals alike,
    which EM can never pull apart. Here the normals start at evenly spaced quantiles.
    """
    shares = histogram / histogram.sum()
    count = params.components
    means = _GREY[np.searchsorted(shares.cumsum(), (np.arange(count) + 0.5) / count)]
    variance = max((shares * (_GREY - (shares * _GREY).sum()) ** 2).sum(), params.min_variance)
    if len(set(means)) < count:  # one level holds both quartiles, as in a saturated background
        means = means + np.linspace(-0.5, 0.5, count) * np.sqrt(variance)
    mixture = Mixture(np.full(count, 1 / count), means, np.full(count, variance))
    last = -np.inf
    for _ in range(params.iterations):
        parts = mixture.log_parts()
        whole = np.logaddexp.reduce(parts, axis=1)
        likelihood = (shares * whole).sum()
        if likelihood - last < params.tolerance:
            break
        claims = shares[:, None] * np.exp(parts - whole[:, None])
        weights = np.maximum(claims.sum(axis=0), np.finfo(np.float32).tiny)
        means = (claims * _GREY[:, None]).sum(axis=0) / weights
        variances = (claims * (_GREY[:, None] - means) ** 2).sum(axis=0) / weights
        mixture = Mixture(weights, means, np.maximum(variances, params.min_variance))
        last = likelihood
    return mixture


def finalise(summary: Arrays, params: Pavlidis, progress: Progress) -> Arrays:
    """Turn the training frames' `statistics` into a model: `is_face`, a verdict for each grey level."""
    face, background = (
        fit_mixture(counts, params).log_density() for counts in statistics.histograms(summary)
    )
    return {"is_face": face + np.log(params.face_prior) > background + np.log(1 - params.face_prior)}


def segment(frame: Frame, params: Pavlidis, model: Arrays | None, steps: list[Step] | None) -> Segmented:
    """Mark each pixel whose grey level is likelier to be face than background.

    Takes a 2-D uint8 `frame`, hotter brighter, and returns a boolean mask of the same shape. If `steps` is a
    list, a picture of each step is appended to it. `model` comes from `finalise` and is required; `params`
    act there, and not here.

    This is Pavlidis et al.'s method as described in Filipe and Alexandre, "Algorithms for invariant long-wave
    infrared face segmentation: evaluation and comparison", Pattern Analysis and Applications 17(4), 2014. We
    depart from it in learning from whole masks instead of chosen regions, in keeping the prior fixed from
    frame to frame, and in how `fit_mixture` starts.
    """
    is_face = statistics.model_array(model, "is_face", "pavlidis")
    if is_flat(frame):
        return empty_result(frame)
    # The verdict changes at only a few levels, and comparing is many times faster than looking up.
    face = np.full(frame.shape, is_face[0], np.bool_)
    for level in np.flatnonzero(is_face[1:] != is_face[:-1]).tolist():
        face ^= frame > level
    if steps is not None:
        counts = np.bincount(frame.ravel(), minlength=statistics.LEVELS)
        curves = {"this frame's histogram": counts / counts.max(), "taken as face": is_face}
        steps.append(Step("Grey levels", curves={k: np.column_stack([_GREY, v]) for k, v in curves.items()}))
        steps.append(Step("Likelier face than background", frame, face))
    return Segmented(face)


TRAINER = Trainer(statistics.summarise, statistics.merge, finalise, reads=tuple(Pavlidis.model_fields))
METHOD = Method("pavlidis", "1", Pavlidis, segment, TRAINER)
