"""The vocabulary tree of Nister and Stewenius (2006): hierarchical k-means over descriptors."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from thermoseg.recognition.kernels import cluster, descend
from thermoseg.recognition.options import Matching


@dataclass(frozen=True)
class VocabularyTree:
    """A tree of descriptor clusters. The nodes that a picture's descriptors pass are its "words"."""

    centres: NDArray[np.uint8]  # (node, 128); node 0 is the root
    first_child: NDArray[np.int64]  # 0 at a leaf; a node's children are consecutive
    matching: Matching

    @classmethod
    def build(cls, descriptors: NDArray[np.uint8], matching: Matching, random: np.random.Generator) -> Self:
        """Learn a tree from SIFT descriptors, by splitting nodes into `matching.branches` clusters each.

        The tree has at most `matching.levels` levels. A node with no more descriptors than branches is not
        split.
        """
        branches = matching.branches
        centres, first_child = [np.zeros((1, 128), np.uint8)], np.zeros(1, np.int64)
        members = random.permutation(len(descriptors))  # so that a node's first members are a random sample
        nodes = np.zeros(len(members), np.int64)
        for _ in range(matching.levels):
            order = np.argsort(nodes, kind="stable")
            order = order[np.bincount(nodes)[nodes[order]] > branches]
            members = members[order]
            parents, starts = np.unique(nodes[order], return_index=True)
            found = np.zeros((len(parents) * branches, 128), np.uint8)
            bounds = np.append(starts, len(members))
            nodes = len(first_child) + cluster(descriptors[members], bounds, branches, found)
            first_child[parents] = len(first_child) + branches * np.arange(len(parents))
            first_child = np.pad(first_child, (0, len(found)))
            centres.append(found)
        return cls(np.concatenate(centres), first_child, matching)

    def words(self, descriptors: NDArray[np.uint8]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """The nodes below the root that the descriptors pass on their way down, and how many pass each."""
        paths = np.zeros((len(descriptors), self.matching.levels), np.int32)
        descend(
            np.array(descriptors, order="C"), self.centres, self.first_child, self.matching.branches, paths
        )
        nodes, counts = np.unique(paths[paths > 0], return_counts=True)
        return nodes, counts.astype(np.int32)
