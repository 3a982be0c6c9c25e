"""Which of a recording's tracks is the participant."""

import numpy as np
from numpy.typing import NDArray

DOMINANCE = 3.0  # times the weight of all other tracks together
NOBODY = 0  # in place of a track's number
BACKGROUND = 1.5  # a face is in the background if another in its frame is so many times as long


def weigh_faces(frames: NDArray[np.intp], lengths: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return each face's weight in choosing the participant: its length squared, or 0 in the background.

    For each face, `frames` has the number of its frame and `lengths` the longer side of its box. A face is in
    the background if another in its frame is `BACKGROUND` times as long. Lengths are capped at the upper
    quartile of the frames' longest faces, so that somebody who passes close to the lens gains nothing by it.
    """
    if not len(frames):
        return np.zeros(0)
    foremost = np.zeros(frames.max() + 1)
    np.maximum.at(foremost, frames, lengths)
    capped = np.minimum(lengths, np.quantile(foremost[np.unique(frames)], 0.75))
    return np.where(lengths * BACKGROUND > foremost[frames], capped**2, 0.0)


def find_participant(tracks: NDArray[np.int64], weights: NDArray[np.float64]) -> int:
    """Return the track whose faces weigh `DOMINANCE` times as much as all others, or else `NOBODY`.

    Both arguments have an entry for each face, and `weights` is from `weigh_faces`.
    """
    totals = np.bincount(tracks, weights, minlength=1)
    heaviest = int(totals.argmax())
    dominates = totals[heaviest] > 0 and totals[heaviest] >= DOMINANCE * (totals.sum() - totals[heaviest])
    return heaviest if dominates else NOBODY


def join_as_one_person(
    tracks: NDArray[np.int64], frames: NDArray[np.intp], weights: NDArray[np.float64]
) -> NDArray[np.int64]:
    """Return a new track for each face, with as many tracks as possible joined into track 1.

    From the heaviest down, a track joins unless track 1 already has a face in one of its frames. The others
    are numbered from 2. Each argument has an entry for each face, and `weights` is from `weigh_faces`.
    """
    order = np.argsort(tracks, kind="stable")
    numbers, starts = np.unique(tracks[order], return_index=True)
    rows_of_track = dict(zip(numbers.tolist(), np.split(order, starts[1:]), strict=False))
    is_taken, joined, others = np.zeros(frames.max(initial=0) + 1, bool), np.ones_like(tracks), 1
    for rows in sorted(rows_of_track.values(), key=lambda rows: (-weights[rows].sum(), -len(rows))):
        if is_taken[frames[rows]].any():
            joined[rows] = others = others + 1
        else:
            is_taken[frames[rows]] = True
    return joined
