"""Exact leave-one-out eigenface distances, from one decomposition.

Leaving out a frame with coordinates z turns the scatter matrix diag(values) into diag(values) - c z z'.
Its eigenvectors are z / (values - mu), for each new eigenvalue mu. Where the old values lie well above the
variance cut (the head) or well below it (the tail), 1 / (values - mu) is smooth in every mu on the cut's
other side, so a few fixed shapes span it to rounding. The change in the projection therefore lies in a
space of a few dozen dimensions: z times those shapes, and the axes near the cut. Each fold, here one frame
left out, is solved in that small space, which needs no special care for repeated eigenvalues.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from thermoseg.array_types import Doubles
from thermoseg.recognition.components import Vectors, principal_axes, squared_distances

_GAP = 1.2  # head and tail begin at this ratio from the eigenvalues at which any fold can cut
_TOLERANCE = 1e-10  # of the shapes, which carry only a small correction
_PAIRS = 32_000  # of frames, whose distances are worked out at once


class Portion(NamedTuple):
    """One of several about equal parts of the frames, which one task takes as its probes."""

    number: int  # from 0
    out_of: int


WHOLE = Portion(0, 1)


def leave_one_out(
    gallery: Vectors,
    enrolled: NDArray[np.bool_],
    probes: Sequence[Vectors],
    variance: float,
    portion: Portion = WHOLE,
) -> Iterator[tuple[slice, Doubles]]:
    """Yield the distances from each probe to the gallery, in eigenfaces fitted without the probe's frame.

    `probes` holds one array of vectors for each method. Each result is a slice of the frames, and their
    distances as (frame, method, enrolled frame). The eigenfaces hold the share `variance` of the variance.
    The results of all portions of the frames, one after the other, are exactly those of the whole.
    """
    mean, values, axes = principal_axes(gallery, np.flatnonzero(enrolled))
    members = (axes.T @ (gallery[enrolled] - mean).T).T  # stored axis by axis, as it is sliced
    count = len(members)
    place = np.cumsum(enrolled) - 1
    downdates = _Downdates(values, members, variance)
    batch = min(32, _PAIRS // count + 1)
    for start in np.array_split(np.arange(0, len(gallery), batch), portion.out_of)[portion.number].tolist():
        frames = slice(start, start + batch)
        removed = members[place[frames]] * enrolled[frames, None] * np.sqrt(count / (count - 1))
        centred = np.stack([each[frames] for each in probes], axis=1) - mean
        queries = (centred.reshape(-1, len(mean)) @ axes).reshape(*centred.shape[:2], -1)
        yield frames, downdates.distances(removed, queries)


class _Downdates:
    """The gallery's principal components, prepared so that any one frame can be removed quickly.

    `values` are the falling eigenvalues, and `members` the enrolled frames' coordinates on the axes. The axes
    are split into `head`, `near` and `tail`, as the module's docstring explains.
    """

    def __init__(self, values: Doubles, members: Doubles, variance: float) -> None:
        self.values, self.members, self.variance = values, members, variance
        self.total = values.sum()
        self.slack = 1e-12 * self.total
        # A frame takes at most `loss` from the variance of any leading components, which brackets the cut.
        loss = np.einsum("ij,ij->i", members, members).max() * len(members) / (len(members) - 1)
        held = np.concatenate([[0], np.cumsum(values)])
        goal = variance * (self.total - loss) - self.slack
        self.fewest, most = np.searchsorted(held, [goal, goal + loss + 2 * self.slack]).tolist()
        ceiling, floor = np.append(values, [0, 0])[[self.fewest, most]]
        self.head = slice(int(np.count_nonzero(values > ceiling * _GAP)))
        self.near = slice(self.head.stop, int(np.count_nonzero(values >= floor / _GAP)))
        self.tail = slice(self.near.stop, None)
        ratios = 1 - np.linspace(0, 0.9999, 64) ** 2
        self.head_shapes = _shapes(values[self.head], ceiling * ratios)
        self.tail_shapes = _shapes(values[self.tail], floor / ratios)

    def distances(self, removed: Doubles, queries: Doubles) -> Doubles:
        """Return the distances (fold, query, enrolled frame), in eigenfaces fitted without each fold's frame.

        `removed` (fold, axis) has the scaled coordinates of the frame that each fold leaves out, or zeros if
        that frame is not enrolled. `queries` (fold, query, axis) has the coordinates of each fold's probes.
        """
        head = np.linalg.qr(removed[:, self.head, None] * self.head_shapes).Q
        tail = np.linalg.qr(removed[:, self.tail, None] * self.tail_shapes).Q
        kept = self._kept_directions(removed, head, tail)
        folds, width = len(removed), head.shape[2]

        members = self._reduce(self.members, head, tail)
        reduced = self._reduce(queries, head, tail)
        flat = queries.reshape(folds * queries.shape[1], -1)
        # The whole head, with its part in the small space exchanged for the directions that the fold keeps.
        squares = squared_distances(flat[:, self.head], self.members[:, self.head])
        squares = squares.reshape(folds, -1, len(self.members))
        squares -= squared_distances(reduced[..., :width], members[..., :width])
        squares += squared_distances(reduced @ kept, (kept.mT @ members.mT).mT)
        return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)

    def _reduce(self, points: Doubles, head: Doubles, tail: Doubles) -> Doubles:
        """The coordinates (fold, point, direction) of `points` in each fold's small space.

        `points` is (fold, point, axis), or (point, axis) if all folds share the points. The small space is
        the one that the module's docstring describes. `head` and `tail` have each fold's basis for its part
        among the head's axes and among the tail's.
        """
        near = np.broadcast_to(points[..., self.near], (len(head), *points[..., self.near].shape[-2:]))
        parts = _project(points[..., self.head], head), near.mT, _project(points[..., self.tail], tail)
        return np.concatenate(parts, axis=1).mT

    def _kept_directions(self, removed: Doubles, head: Doubles, tail: Doubles) -> Doubles:
        """Each fold's leading eigenvectors in its small space, as columns. Those beyond the cut are zero."""
        change = self._reduce(removed[:, None], head, tail)
        width, size = head.shape[2], change.shape[2]
        end = size - tail.shape[2]
        scatter = np.zeros((len(removed), size, size))
        scatter[:, :width, :width] = head.mT @ (self.values[self.head, None] * head)
        scatter[:, width:end, width:end] = np.diag(self.values[self.near])
        scatter[:, end:, end:] = tail.mT @ (self.values[self.tail, None] * tail)
        scatter -= change.mT * change
        values, vectors = np.linalg.eigh(scatter)

        values = values[:, ::-1]
        head_variance = (self.values[self.head] - removed[:, self.head] ** 2).sum(axis=1)
        outside = head_variance - np.trace(scatter[:, :width, :width], axis1=1, axis2=2)
        held_before = outside[:, None] + np.cumsum(values, axis=1) - values
        goal = self.variance * (self.total - (removed**2).sum(axis=1, keepdims=True)) - self.slack
        wanted = (held_before < goal) | (np.arange(size) < width + self.fewest - self.head.stop)
        kept: Doubles = (vectors[..., ::-1] * wanted[:, None])[..., : wanted.sum(axis=1).max()]
        return kept


def _project(points: Doubles, bases: Doubles) -> Doubles:
    """The coordinates (fold, direction, point) of `points` on each fold's `bases` (fold, axis, direction)."""
    if points.ndim == 3:
        return (points @ bases).mT
    folds, axes, width = bases.shape  # one large product is far quicker than one for each fold
    return (bases.mT.reshape(folds * width, axes) @ points.T).reshape(folds, width, len(points))


def _shapes(values: Doubles, poles: Doubles) -> Doubles:
    """Return a few columns that combine to give 1 / (values - pole), for any pole in the range of `poles`.

    These are the shapes that the module's docstring describes. `values` are eigenvalues, and the fit is
    closest for the largest of them.
    """
    if not len(values):
        return np.empty((0, 0))
    spread = np.sqrt(values)[:, None]
    samples = spread / (values[:, None] - poles)
    shapes, strength, _ = np.linalg.svd(samples / np.linalg.norm(samples, axis=0), full_matrices=False)
    spanning: Doubles = shapes[:, strength > _TOLERANCE * strength[0]] / spread
    return spanning
