"""The compiled loops of the face vectors, the jackknife, the vocabulary tree and the geometric check."""

import numpy as np
from numpy.typing import NDArray

from thermoseg.array_types import Bytes, Doubles, Indices, Singles
from thermoseg.compiled import kernel

_ITERATIONS = 8
_SAMPLE = 64  # k-means learns from this many descriptors for each branch


@kernel
def blend_rows(frame: Bytes, mask: Bytes, top: int, left: int, weights: Singles, blended: Singles) -> None:
    """Average the rows of the masked frame, from (top, left) on, into the fewer rows of `blended`.

    `weights[row of blended, row of frame]` gives each row's share. The result is added to `blended`, which
    must be zeros at first.
    """
    cells, height = weights.shape
    right = left + blended.shape[1]
    for cell in range(cells):
        sums = blended[cell]
        for y in range(cell * height // cells, -(-(cell + 1) * height // cells)):
            weight = weights[cell, y]
            values = frame[top + y, left:right]
            inside = mask[top + y, left:right]
            for x in range(len(sums)):
                sums[x] += weight * np.float32(np.uint8(values[x] * inside[x]))


@kernel
def count_impostors(firsts: Indices, seconds: Indices, bins: Indices, histograms: Doubles) -> None:
    """Count impostor pairs into `histograms`, which has a row for each group of subjects and a last for all.

    For each pair, `firsts` and `seconds` have the groups of its two frames, and `bins` has the column for its
    distance. A pair counts in the last row and in both groups' rows, but only once if the groups are the
    same.
    """
    last = histograms.shape[1] - 1  # nothing else checks the bounds
    for pair in range(len(bins)):
        first, second, column = firsts[pair], seconds[pair], min(max(bins[pair], 0), last)
        histograms[len(histograms) - 1, column] += 1
        histograms[first, column] += 1
        histograms[second, column] += first != second


@kernel
def _nearest(descriptor: Bytes, centres: Bytes, first: int, count: int) -> int:
    """The position of the centre nearest to `descriptor`, among the `count` centres from `first` on."""
    best = first
    least = np.int32(1 << 30)
    for node in range(first, first + count):
        centre = centres[node]
        distance = np.int32(0)
        for i in range(len(descriptor)):
            step = np.int32(descriptor[i]) - np.int32(centre[i])
            distance = np.int32(distance + step * step)  # 32 bits throughout, so that it vectorises
        if distance < least:
            best, least = node, distance
    return best


@kernel
def cluster(descriptors: Bytes, bounds: Indices, branches: int, centres: Bytes) -> Indices:
    """Run k-means with `branches` centres on each group of shuffled descriptors between two `bounds`.

    Fills `centres`, group after group, and returns the position of each descriptor's nearest centre.
    """
    width = descriptors.shape[1]
    labels = np.zeros(len(descriptors), np.int64)
    totals = np.zeros((branches, width + 1), np.int64)  # the last column counts
    for run in range(len(bounds) - 1):
        start = bounds[run]
        stop = bounds[run + 1]
        first = run * branches
        for branch in range(branches):
            for i in range(width):
                centres[first + branch, i] = descriptors[start + branch, i]
        for iteration in range(_ITERATIONS):
            totals[:] = 0
            moved = iteration == 0
            for row in range(start, min(stop, start + _SAMPLE * branches)):
                descriptor = descriptors[row]
                label = _nearest(descriptor, centres, first, branches)
                moved |= label != labels[row]
                labels[row] = label
                total = totals[label - first]
                total[width] += 1
                for i in range(width):
                    total[i] += descriptor[i]
            if not moved:
                break
            for branch in range(branches):
                total, centre = totals[branch], centres[first + branch]
                if total[width]:
                    share = 1 / total[width]
                    for i in range(width):
                        centre[i] = np.uint8(total[i] * share + 0.5)
        for row in range(start, stop):
            labels[row] = _nearest(descriptors[row], centres, first, branches)
    return labels


@kernel
def descend(
    descriptors: Bytes, centres: Bytes, first_child: Indices, branches: int, paths: NDArray[np.int32]
) -> None:
    """Fill `paths[descriptor, level]` with the tree node that each descriptor passes at each level.

    A descriptor goes from each node to the child with the nearest centre. The root is not listed, and the
    levels below a leaf are left as they were.
    """
    for row in range(len(descriptors)):
        child = first_child[0]
        for level in range(paths.shape[1]):
            if child:
                node = _nearest(descriptors[row], centres, child, branches)
                paths[row, level] = node
                child = first_child[node]


@kernel
def vote(
    nodes: NDArray[np.int32],
    shares: Singles,
    starts: Indices,
    images: NDArray[np.int32],
    weights: Singles,
    votes: NDArray[np.float64],
) -> None:
    """Add to `votes` what each gallery picture's TF-IDF vector has in common with the probe's.

    Such a vector has a weight for each node of the vocabulary tree, and two have the lesser weight in common.
    The probe's vector is `shares` at `nodes`. From `starts[node]` on, `images` and `weights` list the
    pictures that have a node, and their shares.
    """
    for word in range(len(nodes)):
        for entry in range(starts[nodes[word]], starts[nodes[word] + 1]):
            votes[images[entry]] += min(shares[word], weights[entry])


@kernel
def largest_agreement(
    sources: Doubles,
    targets: Doubles,
    cosines: Doubles,
    sines: Doubles,
    weights: Doubles,
    slack: float,
    stretch: float,
) -> float:
    """The greatest weight of matched keypoints that one shift and rotation brings together.

    Match i pairs the point `sources[:, i]` of one picture with `targets[:, i]` of the other, and has the
    weight `weights[i]`. Each match in turn anchors the shift, with each of its rotations in `cosines[:, i]`
    and `sines[:, i]`. A match agrees less the further it misses, and not at all beyond `slack` combined with
    `stretch` times its distance from the anchor.
    """
    source_x, source_y, target_x, target_y = sources[0], sources[1], targets[0], targets[1]
    best, totals = 0.0, np.empty(len(weights))
    for turn in range(len(cosines)):
        cosine, sine = cosines[turn], sines[turn]
        totals[:] = 0.0
        for other in range(len(weights)):
            from_x, from_y, to_x, to_y = source_x[other], source_y[other], target_x[other], target_y[other]
            weight = weights[other]
            for anchor in range(len(weights)):  # innermost, since separate sums can be vectorised
                arm_x, arm_y = from_x - source_x[anchor], from_y - source_y[anchor]
                miss_x = to_x - target_x[anchor] - (cosine[anchor] * arm_x - sine[anchor] * arm_y)
                miss_y = to_y - target_y[anchor] - (cosine[anchor] * arm_y + sine[anchor] * arm_x)
                allowed = slack**2 + stretch**2 * (arm_x**2 + arm_y**2)
                totals[anchor] += weight * max(1 - (miss_x**2 + miss_y**2) / allowed, 0.0)
        for total in totals:
            best = max(best, total)
    return best
