"""Choose the frames to label next: those with doubtful masks that look least like any labelled before.

Each shard offers a seeded sample of its unlabelled faces, weighted by doubt, and some of its labelled faces.
The illustrate stage cuts the samples down to one bounded pool, from which `choose_frames` takes its frames.
"""

from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.array_types import Doubles
from thermoseg.sampling import sample_by_share, share_for
from thermoseg.segmentation.method import Frame, Mask
from thermoseg.stages.view import Positions, View
from thermoseg.store.keys import as_numbers

CANDIDATE, LABELLED = "candidate", "labelled"  # purposes among the highlights
CANDIDATES, LABELLED_FRAMES = 512, 128  # the most unlabelled and labelled faces in the pool
OVERSAMPLING = 4  # up to so many times as many faces are weighed, however large the dataset
LEAST_DOUBT = 0.01  # so that every face may be drawn
COMPARED_PIXELS = 60  # along a mask's shorter side, when the methods' masks are compared
LOOK_SIDE = 10  # pixels along each side of a look's two pictures
BOX_WEIGHT = 16  # how many of a look's pixels each number of the face's box counts for


class Drafting(NamedTuple):
    """The plan for sampling one dataset's faces, to find the frames that are worth labelling."""

    method: str  # whose masks become the drafts
    candidates: int  # how many unlabelled faces the pool holds at most
    unlabelled_share: float  # of the unlabelled faces, from 0 to 1, that are looked at
    labelled_share: float  # likewise, of the labelled faces

    @classmethod
    def for_dataset(cls, view: View, method: str, candidates: int = CANDIDATES) -> "Drafting":
        """Return a plan that samples a bounded number of faces, however large the dataset is."""
        figures = view.record.figures
        labelled = figures["labelled"]
        unlabelled = figures["frames"] - figures["flags"]["no_face"] - labelled
        return cls(
            method,
            candidates,
            share_for(OVERSAMPLING * candidates, unlabelled),
            share_for(OVERSAMPLING * LABELLED_FRAMES, labelled),
        )

    def samples(self, view: View) -> tuple[Positions, Positions]:
        """Sample the frames of one shard that show a face. Return the unlabelled rows and the labelled rows.

        The hashes of the pixels decide, so the samples are the same in every run. A copy of a labelled frame
        is never among the unlabelled rows.
        """
        keys, is_labelled = view.catalogue["frame_key"], (view.catalogue["reference"] != "").to_numpy()
        has_face = np.asarray((view.scores(self.method)["area"] > 0) & ~view.flags["no_face"].astype(bool))
        is_done = keys.isin(keys[is_labelled]).to_numpy()  # the frame or a copy has a reference
        # By other bits of the key than `sampling_ranks` takes.
        hashes = as_numbers(key[::-1] for key in keys.tolist())
        return (
            np.flatnonzero(has_face & ~is_done & sample_by_share(hashes, self.unlabelled_share)),
            np.flatnonzero(has_face & is_labelled & sample_by_share(hashes, self.labelled_share)),
        )


def doubts(view: View, positions: Positions, method: str) -> Doubles:
    """Return how doubtful a method's mask is for each of some frames, from 0 to 1.

    The doubt is one minus the method's confidence. Where the method gives no confidence, the doubt is how
    much the masks of all methods disagree, which is 0 in a run with one method.
    """
    doubt = np.array(1 - view.scores(method)["confidence"], np.float64)
    without_confidence = positions[np.isnan(doubt[positions])]
    doubt[without_confidence] = 0
    for block in view.by_block(without_confidence) if len(view.methods) > 1 else ():
        doubt[block] = _disagreement(view, block)
    return doubt[positions]


def sampling_ranks(view: View, positions: Positions, doubt: Doubles) -> Doubles:
    """Return a random number for each frame, seeded by the frame's pixels.

    Taking the frames with the lowest numbers gives a sample in which more doubtful frames are likelier.
    """
    hashes = as_numbers(view.catalogue["frame_key"].iloc[positions].tolist())
    return np.asarray(-np.log((hashes + 1.0) / 2.0**64) / np.maximum(doubt, LEAST_DOUBT))


def looks(view: View, positions: Positions, method: str) -> list[str]:
    """Return each frame's look: a short description in hex, which is similar for similar views of a face."""
    found: dict[int, str] = {}
    for block in view.by_block(positions):
        pictures = view.picks(block, [method]).load(view.store)
        found |= {at: _look(frame, masks[method]) for at, (frame, masks) in zip(block, pictures, strict=True)}
    return [found[at] for at in positions]


def choose_frames(candidates: pd.DataFrame, done: pd.DataFrame, count: int) -> pd.DataFrame:
    """Return up to `count` candidates to label, best first. `done` has the frames labelled or drafted so far.

    Both tables have a row for each frame, with its `identity` (the key of its pixels), `subject` and `look`
    (see `looks`). Frames are chosen one by one. A candidate is preferred if its `doubt` is high, if it looks
    unlike the frames that are done or chosen, and if few of those show its subject.
    """
    unlabelled = ~candidates["identity"].isin(done["identity"]).to_numpy()
    weights = 0.5 + candidates["doubt"].rank(pct=True).to_numpy()
    candidates, weights = candidates[unlabelled], weights[unlabelled]
    if candidates.empty:
        return candidates
    points, subjects = _look_vectors(candidates), candidates["subject"].to_numpy()
    nearest_distances, subject_counts = np.full(len(points), 255.0 * points.shape[1]), np.ones(len(points))

    def count_as_labelled(point: NDArray[np.float32], subject: str) -> None:
        np.minimum(nearest_distances, np.linalg.norm(points - point, axis=1), out=nearest_distances)
        subject_counts[subjects == subject] += 1

    for point, subject in zip(_look_vectors(done), done["subject"], strict=True):
        count_as_labelled(point, subject)
    chosen: list[int] = []
    for _ in range(min(count, len(points))):
        gains = weights * nearest_distances / np.sqrt(subject_counts)
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        count_as_labelled(points[best], subjects[best])
    return candidates.iloc[chosen]


def _look_vectors(frames: pd.DataFrame) -> NDArray[np.float32]:
    return np.array([list(bytes.fromhex(look)) for look in frames["look"]], np.float32)


def _look(frame: Frame, mask: Mask) -> str:
    """Return one frame's look as hex text: tiny pictures of the head and its mask, and the face's box."""
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    margin = max(width, height) // 8
    box = np.s_[max(0, top - margin) : top + height + margin, max(0, left - margin) : left + width + margin]
    head, face = (
        cv2.resize(
            picture[box].astype(np.float32), (LOOK_SIDE, LOOK_SIDE), interpolation=cv2.INTER_AREA
        ).ravel()
        for picture in (frame, mask)
    )
    place = np.array([left, top, width, height]) / np.tile(mask.shape[::-1], 2)
    values = np.concatenate(
        [128 + 48 * (head - head.mean()) / (head.std() + 1), 64 * face, 255 * place.repeat(BOX_WEIGHT)]
    )
    return values.clip(0, 255).astype(np.uint8).tobytes().hex()


def _disagreement(view: View, block: Positions) -> Doubles:
    """Return how much the methods' masks differ in each frame of a block: one minus their Dice overlap."""
    # A method at a time, so that only one block of masks is ever unpacked.
    pointers = view.picks(block, view.methods).masks.values()
    samples = [[_subsample_mask(mask) for mask in view.store.pictures(*entry)] for entry in pointers]
    shares = np.zeros(len(block))
    for frame, found in enumerate(zip(*samples, strict=True)):
        if len(present := [entry for entry in found if entry is not None]) > 1:
            votes = np.add.reduce(present, dtype=np.uint16).astype(np.float64)
            area = votes.sum()
            shares[frame] = (len(present) * area - votes @ votes) / ((len(present) - 1) * area or 1)
    return shares


def _subsample_mask(mask: Mask | None) -> Mask | None:
    if mask is None:
        return None
    step = max(1, min(mask.shape) // COMPARED_PIXELS)
    return mask[::step, ::step].flatten()
