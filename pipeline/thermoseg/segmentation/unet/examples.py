"""Collect the examples on which `unet` is tuned: a small copy and one face of each labelled frame.

Only the `MOST_EXAMPLES` frames with the lowest hashes are kept, so the sample is the same in whatever order
the workers' samples are merged.
"""

import hashlib
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from thermoseg.sampling import sample_by_count
from thermoseg.segmentation.method import Arrays, Frame, Mask
from thermoseg.segmentation.pretrained.inference import find_faces
from thermoseg.segmentation.pretrained.sessions import shipped
from thermoseg.segmentation.pretrained.views import Framing

MOST_EXAMPLES = 300
MOST_FACES = 8  # of a frame
DETAIL = 1.5  # a face is kept at this many times a close-up's resolution,
SURROUNDINGS = (240, 216)  # and with room to turn and shift it
SCENE = (192, 256)
_ROWS = {  # the shape and type of what each frame gives
    "hashes": ((16,), np.uint8),
    "faces": ((2, *SURROUNDINGS), np.uint8),  # one of its faces, and that face's mask
    "scenes": (SCENE, np.uint8),
    "windows": ((MOST_FACES, 4), np.float32),  # the framing of each face in the scene, and then NaN
    "mistakes": ((), np.uint8),  # faces that `pretrained` missed or invented
}


def summarise(examples: Iterable[tuple[Frame, Mask]]) -> Arrays:
    kept: dict[bytes, Arrays] = {}
    for frame, labels in examples:
        mask = _without_void(labels)
        key = hashlib.sha256(repr(frame.shape).encode() + frame.tobytes() + mask.tobytes()).digest()[:16]
        kept[key] = {"hashes": np.frombuffer(key, np.uint8), **_cut_down(frame, mask, choice=key[-1])}
        if len(kept) > MOST_EXAMPLES:
            del kept[max(kept)]
    return _lowest(kept)


def merge(summaries: Sequence[Arrays]) -> Arrays:
    return _lowest(
        {
            key.tobytes(): {name: summary[name][row] for name in _ROWS}
            for summary in summaries
            for row, key in enumerate(summary["hashes"])
        }
    )


def _without_void(mask: Mask) -> Mask:
    """Return a plain mask, in which each void pixel has the value of the nearest pixel that is not void."""
    if not np.ma.is_masked(mask):
        return np.asarray(mask)
    from scipy.ndimage import distance_transform_edt

    nearest = distance_transform_edt(np.ma.getmaskarray(mask), return_distances=False, return_indices=True)
    return np.asarray(np.asarray(mask)[tuple(nearest)])


def _lowest(examples: dict[bytes, Arrays]) -> Arrays:
    rows = [examples[key] for key in sample_by_count(examples, MOST_EXAMPLES)]
    return {
        name: np.array([row[name] for row in rows], kind).reshape(-1, *shape)
        for name, (shape, kind) in _ROWS.items()
    }


def _cut_down(frame: Frame, mask: Mask, choice: int) -> Arrays:
    faces, mistakes = _labelled_faces(frame, mask)
    rows, columns = frame.shape
    scene = Framing((columns - 1) / 2, (rows - 1) / 2, max(rows / SCENE[0], columns / SCENE[1]))
    to_scene = cv2.invertAffineTransform(scene.to_frame(SCENE))
    framings = np.full((MOST_FACES, 4), np.nan)
    for row, (framing, _) in zip(framings, faces, strict=False):
        row[:] = *to_scene @ (framing.x, framing.y, 1), framing.scale / scene.scale, framing.angle

    pair = np.zeros((2, *SURROUNDINGS), np.uint8)
    if faces:
        framing, own = faces[choice % len(faces)]
        framing = framing._replace(scale=framing.scale / DETAIL)
        pair[:] = [framing.cut(picture, SURROUNDINGS) for picture in (frame, own * np.uint8(255))]
    return {
        "faces": pair,
        "scenes": scene.cut(frame, SCENE),
        "windows": framings,
        "mistakes": np.array(min(mistakes, 255)),
    }


def _labelled_faces(frame: Frame, mask: Mask) -> tuple[list[tuple[Framing, Mask]], int]:
    """Split a reference mask into faces, and count the faces that `pretrained` missed or invented.

    Return a list with each face's framing and mask, for up to `MOST_FACES` faces, and that count.
    """
    found = find_faces(frame, shipped())
    right = [face for face in found if mask[face.area][face.mask].mean() > 0.1]
    claimed = np.zeros(mask.shape, bool)
    for face in right:
        claimed[face.area] = True
    missed = [
        Framing.around(x, y, width, height)
        for x, y, width, height in _boxes(mask)
        if not claimed[y : y + height, x : x + width].any()
    ]
    framings = [face.framing for face in right] + missed
    rows, columns = np.nonzero(mask)
    owners = np.zeros(mask.shape, int)
    if framings:
        distances = [np.hypot(columns - framing.x, rows - framing.y) / framing.scale for framing in framings]
        owners[rows, columns] = 1 + np.argmin(distances, axis=0)
    faces = [(framing, owners == number) for number, framing in enumerate(framings[:MOST_FACES], start=1)]
    return faces, len(found) - len(right) + len(missed)


def _boxes(mask: Mask) -> list[Sequence[int]]:
    """Return the box (x, y, width, height) of each face in a mask, leaving out specks.

    Vertical gaps are closed first, since glasses may cut a face's mask into a forehead and cheeks.
    """
    skin = np.ascontiguousarray(mask, np.uint8)
    reach = 1 + 2 * int(0.25 * np.sqrt(cv2.countNonZero(skin)))
    closed = cv2.morphologyEx(skin, cv2.MORPH_CLOSE, np.ones((reach, 1), np.uint8), borderValue=(0,))
    joined = np.maximum(closed, skin)
    outlines, _ = cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [box for box in map(cv2.boundingRect, outlines) if min(box[2:]) >= 8]
