"""Does a better mask give better recognition? Eigenface validation, after Filipe and Alexandre (2014).

The paper leaves open how many components to keep and what an empty mask scores. Here the kept components
hold a set share of the variance, and an empty mask is a failure to acquire.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from thermoseg.array_types import Doubles, Indices
from thermoseg.recognition.components import Vectors, principal_axes
from thermoseg.recognition.folds import tally_folds
from thermoseg.recognition.jackknife import Jackknife
from thermoseg.recognition.leave_one_out import WHOLE, Portion, leave_one_out
from thermoseg.recognition.options import Eigenfaces
from thermoseg.recognition.sessions import Owners
from thermoseg.recognition.tally import Tally

VERSION = "5"  # change it whenever vectors or figures may change
SIDE = 32
_FEWEST_FRAMES = 3  # two must be left to span an eigenface
_KEEP_SCORES_UP_TO = 1024  # frames; more go into histograms


def face_vector(frame: NDArray[np.uint8], mask: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """The masked frame inside the mask's bounding box, area-averaged to 32x32. Zeros if the mask is empty."""
    from thermoseg.recognition.crops import box_of
    from thermoseg.recognition.kernels import blend_rows
    from thermoseg.segmentation.steps.scratch_buffers import read_only

    rows, columns = box_of(mask)
    height, width = rows.stop - rows.start, columns.stop - columns.start
    if not height:
        return np.zeros(SIDE * SIDE, np.uint8)
    blended = np.zeros((SIDE, width), np.float32)
    values, inside = (read_only(np.ascontiguousarray(each).view(np.uint8)) for each in (frame, mask))
    blend_rows(values, inside, rows.start, columns.start, _averaging(height), blended)
    averaged = blended @ _averaging(width).T
    return np.asarray(np.rint(averaged), np.uint8).ravel()


@lru_cache(maxsize=512)
def _averaging(length: int) -> NDArray[np.float32]:
    """The weights (cell, pixel) that average `length` pixels into `SIDE` cells, quicker than OpenCV does."""
    edges = np.linspace(0, length, SIDE + 1)
    before_edge = np.clip(edges[:, None] - np.arange(length), 0, 1)
    return (np.diff(before_edge, axis=0) * SIDE / length).astype(np.float32)


def tally_pairs(
    gallery: Vectors,
    probes: Mapping[str, Vectors],
    subjects: ArrayLike,
    options: Eigenfaces,
    sessions: Indices | None = None,
    portion: Portion = WHOLE,
) -> dict[str, Tally]:
    """Match each method's face vectors against the gallery, and return the tallies, for `figures_of`.

    `probes` has each method's vectors, and vector i shows the same frame as `gallery[i]`. A probe is not
    matched with its own frame, or with frames that share its number in `sessions` (see `number_sessions`).

    A zero vector is a failure as a probe, and is not enrolled in the gallery. One method's figures do not
    depend on the other methods, and are None where there are no pairs to support them.

    Up to `options.exact_limit` frames, each probe gets eigenfaces that are fitted without its frame
    (leave-one-out). That work can be spread over tasks, each of which takes a `portion` of the probes. With
    more frames, folds and sampled pairs are used, and `portion` is ignored.
    """
    owners = Owners.numbered(subjects, sessions)
    enrolled = np.asarray(gallery.any(axis=1))
    members = np.flatnonzero(enrolled)
    mates = owners.count_genuine_pairs(members)
    exact = len(gallery) <= options.exact_limit
    typical = _typical_distance(gallery, members)
    scale = None if exact and len(gallery) <= _KEEP_SCORES_UP_TO else typical
    protocol = "leave-one-out" if exact else f"{options.folds}-fold, sampled impostors"
    rows = [
        (
            each,
            Tally(protocol, np.asarray(each.any(axis=1)), mates, scale, Jackknife(owners.subjects, typical)),
        )
        for each in probes.values()
    ]
    if rows and len(members) >= _FEWEST_FRAMES and mates.any():
        if exact:
            _tally_exactly(gallery, enrolled, owners, rows, options.variance, portion)
        else:
            tally_folds(gallery, members, owners, rows, options)
    return {name: tally for name, (_, tally) in zip(probes, rows, strict=True)}


def figures_of(portions: Sequence[Mapping[str, Tally]]) -> dict[str, dict[str, Any]]:
    """The recognition figures of each method, from the tallies of all portions of the probes, in order."""
    figures = {}
    for name, first in portions[0].items():
        tally = deepcopy(first)
        for later in portions[1:]:
            tally.extend(later[name])
        figures[name] = tally.figures()
    return figures


def leading_faces(gallery: Vectors, count: int) -> Doubles:
    """Return the gallery's mean face and then its first `count` eigenfaces, as a stack of 32x32 pictures.

    If the gallery gives fewer eigenfaces, the remaining pictures are zero.
    """
    faces = np.zeros((count + 1, SIDE * SIDE))
    members = np.flatnonzero(gallery.any(axis=1))
    if len(members):
        faces[0], _, axes = principal_axes(gallery, members)
        for face, axis in zip(faces[1:], axes.T, strict=False):
            face[:] = axis * np.sign(axis[np.abs(axis).argmax()])  # the solver's sign is arbitrary
    return faces.reshape(-1, SIDE, SIDE)


def _typical_distance(gallery: Vectors, members: NDArray[np.intp]) -> float:
    """About the root mean square distance between two enrolled faces, to scale histograms by."""
    sample = gallery[members[:: len(members) // 256 + 1]]
    return 1 + float(np.sqrt(2 * sample.var(axis=0).sum())) if len(sample) else 1.0


def _tally_exactly(
    gallery: Vectors,
    enrolled: NDArray[np.bool_],
    owners: Owners,
    rows: Sequence[tuple[Vectors, Tally]],
    variance: float,
    portion: Portion,
) -> None:
    """Add the leave-one-out distances from this `portion` of the probes to each method's tally.

    `rows` has the probes and the tally of each method, and `enrolled` marks the usable frames of `gallery`.
    Each tally also counts the probes whose nearest gallery frame shows the right subject.
    """
    members = np.flatnonzero(enrolled)
    probes = [vectors for vectors, _ in rows]
    for frames, distances in leave_one_out(gallery, enrolled, probes, variance, portion):
        genuine, impostor = owners.pairs(frames, members)
        numbers = np.arange(len(gallery))[frames]
        for (_, tally), row in zip(rows, distances.swapaxes(0, 1), strict=True):
            acquired = tally.acquired[frames, None]
            probe, mate = np.nonzero(genuine & acquired)
            tally.add_genuine(numbers[probe], row[probe, mate])
            probe, other = np.nonzero(impostor & acquired)
            tally.add_impostors(numbers[probe], members[other], row[probe, other])
            tally.rank(frames, *(np.where(kind, row, np.inf).min(axis=1) for kind in (genuine, impostor)))
