"""Enrolled pictures behind a vocabulary tree's inverted files."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from thermoseg.recognition.geometry import agreement
from thermoseg.recognition.kernels import vote
from thermoseg.recognition.options import Matching
from thermoseg.recognition.sift import NO_FEATURES, Features
from thermoseg.recognition.tree import Tree

_MOST_DESCRIPTORS = 500_000  # that a tree learns from
_VOTE_WEIGHT = 0.1  # beside the geometric score


class Gallery:
    def __init__(self, tree: Tree, pictures: Sequence[Features]) -> None:
        self.tree = tree
        self.pictures: list[Features] = []
        self._words: list[tuple[NDArray[np.int32], NDArray[np.int32]]] = []
        self.add(pictures)

    @classmethod
    def build(cls, pictures: Sequence[Features], matching: Matching, random: np.random.Generator) -> Self:
        """Learn a tree from these pictures (one at least), and enrol them."""
        step = sum(len(each.descriptors) for each in pictures) // _MOST_DESCRIPTORS + 1
        descriptors = np.concatenate([each.descriptors[::step] for each in (NO_FEATURES, *pictures)])
        return cls(Tree.build(descriptors, matching, random), pictures)

    def add(self, pictures: Sequence[Features]) -> None:
        """Enrol more pictures. The tree stays; the TF-IDF weights follow the new counts."""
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
        """For each picture, 1 less half the L1 distance between its TF-IDF vector and the probe's."""
        nodes, counts = self.tree.words(probe.descriptors)
        votes = np.zeros(len(self.pictures))
        vote(nodes, self._shares(nodes, counts), self._starts, self._images, self._weights, votes)
        return votes

    def scores(self, probe: Features) -> NDArray[np.float64]:
        """The votes, with the geometric score added for the pictures that won most."""
        scores = self.votes(probe)
        if self.tree.matching.rerank:
            scores *= _VOTE_WEIGHT
            for image in leaders(scores, self.tree.matching.rerank):
                scores[image] += agreement(probe, self.pictures[image])
        return scores

    def _shares(self, nodes: NDArray[np.int32], counts: NDArray[np.int32]) -> NDArray[np.float32]:
        weights = counts * self._rarity[nodes]
        return np.asarray(weights / (weights.sum() or 1), np.float32)


def leaders(votes: NDArray[np.float64], count: int) -> NDArray[np.intp]:
    """Where the `count` highest votes are."""
    return np.argsort(-votes, kind="stable")[:count]
