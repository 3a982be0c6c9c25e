"""Finds the score threshold at which strangers are accepted no more often than the user chose."""

import math

import numpy as np
from numpy.typing import NDArray

from thermoseg.array_types import Indices
from thermoseg.errors import UsageError
from thermoseg.recognition.sessions import Owners

_CLAIMS = 6000  # false claims that a gallery is calibrated on
_TRUE_CLAIMS = 2000  # true claims that a gallery's false reject rate is measured on
_FEWEST_NEW = 50  # false claims that are sampled for newly added subjects, at least
_STANDARD_ERRORS = 2.0  # of margin under the FAR that was asked for


def false_claims(
    owners: NDArray[np.int64], first_new: int, random: np.random.Generator
) -> list[tuple[int, int]]:
    """A random sample of false claims, as (picture, claimed subject), that involve a new subject.

    `owners` gives each picture's subject. The subjects numbered from `first_new` on are new. A claim involves
    a new subject if its picture shows one, or if it claims to be one.
    """
    subjects, new_pictures = int(owners.max()) + 1, np.flatnonzero(owners >= first_new)
    share = _CLAIMS / (len(owners) * subjects)
    claims = []
    for pictures, claimed in (
        (np.arange(len(owners)), np.arange(first_new, subjects)),
        (new_pictures, np.arange(first_new)),
    ):
        pairs = len(pictures) * len(claimed)
        for pair in random.choice(pairs, min(pairs, max(_FEWEST_NEW, round(share * pairs))), replace=False):
            picture, subject = int(pictures[pair // len(claimed)]), int(claimed[pair % len(claimed)])
            if owners[picture] != subject:
                claims.append((picture, subject))
    return sorted(claims)


def true_claims(owners: Owners, random: np.random.Generator) -> list[tuple[int, Indices]]:
    """A random sample of true claims, as (picture, the same subject's pictures from other sessions)."""
    everyone = np.arange(len(owners.subjects))
    probes = random.permutation(np.flatnonzero(owners.count_genuine_pairs(everyone)))[:_TRUE_CLAIMS]
    return [(int(probe[0]), np.flatnonzero(owners.pairs(probe, everyone)[0])) for probe in probes[:, None]]


def threshold_for(
    far: float, impostor_scores: NDArray[np.float64], subjects: int, in_whole_pairs: bool
) -> float:
    """The score that a claim must exceed, so that at most the share `far` of false claims is accepted.

    Frames of the same two people score alike, so the evidence is counted in pairs of people. Raises a
    UsageError if there are too few pairs for so low a rate.

    `impostor_scores` are the scores of false claims within a gallery of so many `subjects`. As a margin, a
    share below `far` of them may exceed the threshold. With `in_whole_pairs`, that share is rounded down to a
    whole number of pairs, which for a small gallery is none.
    """
    if not 0 < far < 1:
        raise UsageError(f"far must be a share between 0 and 1, such as 0.01 for 1%, not {far}")
    evidence = min(math.comb(subjects, 2), len(impostor_scores))
    if far * evidence < 1:
        remedy = f"that takes at least {math.ceil(0.5 + math.sqrt(0.25 + 2 / far))} subjects"
        if far * _CLAIMS < 1 or evidence < math.comb(subjects, 2):
            remedy = f"the lowest is {1 / evidence:.2g}" if evidence else remedy
        raise UsageError(f"a gallery of {subjects} subjects cannot calibrate a FAR of {far:g}: {remedy}")
    # The share p for which p + margin * sqrt(p) is the FAR.
    margin = _STANDARD_ERRORS / math.sqrt(evidence)
    share = ((math.sqrt(margin**2 + 4 * far) - margin) / 2) ** 2
    if in_whole_pairs:
        share = math.floor(share * evidence) / evidence
    return float(np.quantile(impostor_scores, 1 - share, method="higher"))
