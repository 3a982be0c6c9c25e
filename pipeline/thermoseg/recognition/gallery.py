"""The enrolled pictures, indexed by a vocabulary tree so that a probe's likely matches are found quickly.

The tree sorts SIFT descriptors into clusters, which are its nodes. A picture's TF-IDF vector counts its
descriptors at each node, with more weight for nodes that few pictures have. A picture's vote says how alike
its vector and the probe's are. The geometric check is slower, and asks whether the matching keypoints of two
pictures lie in the same arrangement.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from thermoseg.recognition.geometry import agreement
from thermoseg.recognition.kernels import vote
from thermoseg.recognition.options import Matching
from thermoseg.recognition.sift import NO_FEATURES, Features
from thermoseg.recognition.tree import VocabularyTree

_MOST_DESCRIPTORS = 500_000  # that a tree learns from
_FRAMES_A_CLAIM = 4  # of the claimed subject's pictures, the most that are checked geometrically
_VOTE_WEIGHT = 0.1  # beside the geometric score


class Gallery:
    """The SIFT features of enrolled pictures, with an index from each tree node to its pictures."""

    def __init__(self, tree: VocabularyTree, pictures: Sequence[Features]) -> None:
        self.tree = tree
        self.pictures: list[Features] = []
        self._words: list[tuple[NDArray[np.int32], NDArray[np.int32]]] = []
        self.add(pictures)

    @classmethod
    def build(cls, pictures: Sequence[Features], matching: Matching, random: np.random.Generator) -> Self:
        """Learn a vocabulary tree from `pictures`, of which there must be one at least, and enrol them."""
        step = sum(len(each.descriptors) for each in pictures) // _MOST_DESCRIPTORS + 1
        descriptors = np.concatenate([each.descriptors[::step] for each in (NO_FEATURES, *pictures)])
        return cls(VocabularyTree.build(descriptors, matching, random), pictures)

    def add(self, pictures: Sequence[Features]) -> None:
        """Enrol more pictures. The tree is not learnt again, but all TF-IDF weights are computed anew."""
        self.pictures += pictures
        self._words += [self.tree.words(each.descriptors) for each in pictures]
        nodes = np.concatenate([nodes for nodes, _ in self._words])
        holders = np.bincount(nodes, minlength=len(self.tree.centres))
        self._rarity = np.log(len(self.pictures) / np.maximum(holders, 1)) * (holders > 0)
        self._starts = np.concatenate([[0], np.cumsum(holders)])
        self._images, self._weights = np.empty(len(nodes), np.int32), np.empty(len(nodes), np.float32)
        free = self._starts.copy()
        for image, (nodes, counts) in enumerate(self._words):
            entries = free[nodes]
            self._images[entries], self._weights[entries] = image, self._shares(nodes, counts)
            free[nodes] += 1

    def votes(self, probe: Features) -> NDArray[np.float64]:
        """Each picture's likeness to the probe, from 0 to 1.

        That is one less half the L1 distance between the two TF-IDF vectors.
        """
        nodes, counts = self.tree.words(probe.descriptors)
        votes = np.zeros(len(self.pictures))
        vote(nodes, self._shares(nodes, counts), self._starts, self._images, self._weights, votes)
        return votes

    def scores(
        self, probe: Features, check: Callable[[Features, Features], float] = agreement
    ) -> NDArray[np.float64]:
        """Return a score for each enrolled picture, which is higher the more the picture is like the probe.

        The score is `_VOTE_WEIGHT` times the picture's vote. The geometric `check` is added for the pictures
        with the highest votes, of which the setting `rerank` gives the number. If that is 0, the score is the
        vote.
        """
        scores = self.votes(probe)
        if self.tree.matching.rerank:
            scores *= _VOTE_WEIGHT
            for image in highest_positions(scores, self.tree.matching.rerank):
                scores[image] += check(probe, self.pictures[image])
        return scores

    def claim(self, probe: Features, images: NDArray[np.intp]) -> float:
        """The probe's best geometric score against the pictures at `images`, which are one subject's.

        Of many pictures, only those with the highest votes are checked. The votes take no part in the score:
        the tree favours the pictures that it learnt from, so a threshold calibrated on votes would not hold
        for strangers.
        """
        if len(images) > _FRAMES_A_CLAIM:
            images = images[highest_positions(self.votes(probe)[images], _FRAMES_A_CLAIM)]
        return max(agreement(probe, self.pictures[image]) for image in images)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """The tree and all features as plain arrays, for saving."""
        return {
            "centres": self.tree.centres,
            "first_child": self.tree.first_child,
            "descriptors": np.concatenate([each.descriptors for each in self.pictures]),
            "keypoints": np.concatenate([each.keypoints for each in self.pictures]),
            "starts": np.cumsum([0, *(len(each.descriptors) for each in self.pictures)]),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], matching: Matching) -> Self:
        """Rebuild a gallery from `to_arrays`.

        Raises ValueError if the arrays do not fit together, since the kernels would then read out of bounds.
        """
        centres, first_child = arrays["centres"], arrays["first_child"]
        descriptors, keypoints = arrays["descriptors"], arrays["keypoints"]
        parents = first_child[first_child != 0]
        if not (
            centres.dtype == descriptors.dtype == np.uint8
            and first_child.dtype == np.int64
            and centres.shape == (*first_child.shape, 128) == (len(centres), 128)
            and (descriptors.shape, keypoints.shape) == ((len(keypoints), 128), (len(keypoints), 4))
            and len(centres)
            and np.all((parents > 0) & (parents <= len(centres) - matching.branches))
        ):
            raise ValueError("the gallery's arrays do not fit together")
        pictures = [Features(descriptors[a:b], keypoints[a:b]) for a, b in pairwise(arrays["starts"])]
        return cls(VocabularyTree(centres, first_child, matching), pictures)

    def _shares(self, nodes: NDArray[np.int32], counts: NDArray[np.int32]) -> NDArray[np.float32]:
        """The TF-IDF weights, which sum to 1, of a picture that has `counts` descriptors at `nodes`."""
        weights = counts * self._rarity[nodes]
        return np.asarray(weights / (weights.sum() or 1), np.float32)


def highest_positions(votes: NDArray[np.float64], count: int) -> NDArray[np.intp]:
    """The positions of the `count` highest votes, highest first."""
    return np.argsort(-votes, kind="stable")[:count]
