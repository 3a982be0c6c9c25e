"""Principal components of face vectors, in bounded memory."""

import numpy as np
from numpy.typing import NDArray

from thermoseg.array_types import Doubles

Vectors = NDArray[np.uint8]  # (frame, pixel)
CHUNK = 2048  # vectors turned into floats at a time


def moments(vectors: Vectors, chosen: NDArray[np.intp]) -> Doubles:
    """The sum of the outer products of the chosen vectors with themselves, each with a 1 appended.

    The sum is exact, so the moments of a subset can be subtracted from those of the whole.
    """
    total = np.zeros((vectors.shape[1] + 1,) * 2)
    for start in range(0, len(chosen), CHUNK):
        part = np.pad(vectors[chosen[start : start + CHUNK]], ((0, 0), (0, 1)), constant_values=1)
        floats = part.astype(np.float64)
        total += floats.T @ floats
    return total


def scatter_of(total: Doubles) -> tuple[Doubles, Doubles]:
    """The mean and the scatter matrix of some vectors, from their `moments`."""
    count, sums = max(total[-1, -1], 1), total[-1, :-1]
    return sums / count, (count * total[:-1, :-1] - np.outer(sums, sums)) / count


def principal_axes(vectors: Vectors, chosen: NDArray[np.intp]) -> tuple[Doubles, Doubles, Doubles]:
    """The mean, the falling non-zero eigenvalues, and the axes (as columns) of the chosen vectors.

    At least one vector must be chosen.
    """
    if len(chosen) > vectors.shape[1] // 2:
        mean, scatter = scatter_of(moments(vectors, chosen))
        values, axes = np.linalg.eigh(scatter)
        return mean, *_significant(values[::-1], axes[:, ::-1])
    mean = vectors[chosen].mean(axis=0)
    _, singular, rows = np.linalg.svd(vectors[chosen] - mean, full_matrices=False)
    return mean, *_significant(singular**2, rows.T)


def leading_axes(scatter: Doubles, variance: float, expected: int) -> NDArray[np.float32]:
    """The fewest principal axes of a scatter matrix that hold the share `variance`, as float32 columns.

    Solving for only `expected` axes takes a third of the time. If those are too few, all axes are found.
    """
    from scipy.linalg import eigh  # late: the client imports this file

    size, goal = len(scatter), variance * np.trace(scatter)
    for wanted in ((max(size - expected, 0), size - 1), None):
        values, axes = eigh(scatter.astype(np.float32), subset_by_index=wanted, check_finite=False)
        held = np.cumsum(values[::-1], dtype=float)
        if held[-1] >= goal:
            break
    return np.ascontiguousarray(axes[:, ::-1][:, : np.searchsorted(held, goal) + 1])


def _significant(values: Doubles, axes: Doubles) -> tuple[Doubles, Doubles]:
    """The falling eigenvalues and their axes, without those that are zero but for rounding."""
    rank = np.count_nonzero(values > 1e-14 * values[0])
    return values[:rank].copy(), np.ascontiguousarray(axes[:, :rank])


def squared_distances(queries: Doubles, points: Doubles) -> Doubles:
    """The squared distances (..., query, point) between rows. Rounding can leave some just below zero."""
    squares: Doubles = (-2 * queries) @ points.mT
    squares += np.einsum("...k,...k->...", queries, queries)[..., :, None]
    squares += np.einsum("...k,...k->...", points, points)[..., None, :]
    return squares
