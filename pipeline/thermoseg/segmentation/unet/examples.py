"""Labelled frames, cut down to what training needs, as a bounded sample that merges in any order."""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import islice

import cv2
import numpy as np

from thermoseg.segmentation.method import Arrays, Frame, Mask
from thermoseg.segmentation.unet.params import UNet
from thermoseg.segmentation.unet.views import THUMBNAIL, Picture, Window

MOST_EXAMPLES = 300
SURROUNDINGS = (144, 128)  # a close-up, with room to turn and shift it
# Scenes and faces are kept at twice the networks' resolution, each as a picture and its mask.
_ROW_SHAPES = {
    "hashes": (16,),
    "scenes": (2, 2 * THUMBNAIL[0], 2 * THUMBNAIL[1]),
    "faces": (2, 2 * SURROUNDINGS[0], 2 * SURROUNDINGS[1]),
}


def summarise(examples: Iterable[tuple[Frame, Mask]]) -> Arrays:
    kept: dict[bytes, Arrays] = {}
    for frame, labels in examples:
        mask = _without_void(labels)
        key = hashlib.sha256(repr(frame.shape).encode() + frame.tobytes() + mask.tobytes()).digest()[:16]
        kept[key] = {"hashes": np.frombuffer(key, np.uint8), **_cut_down(frame, mask)}
        if len(kept) > MOST_EXAMPLES:
            del kept[max(kept)]
    return _lowest(kept)


def merge(summaries: Sequence[Arrays]) -> Arrays:
    return _lowest(
        {
            key.tobytes(): {name: summary[name][row] for name in _ROW_SHAPES}
            for summary in summaries
            for row, key in enumerate(summary["hashes"])
        }
    )


def add_synthetic(summary: Arrays, params: UNet, examples: Iterable[tuple[Frame, Mask]]) -> Arrays:
    """A merged summary with drawn examples beside its own. They add the variety that few subjects lack."""
    drawn = summarise(islice(examples, params.steps))  # a trial of a few steps need not wait for them all
    return summary | {f"synthetic_{name}": rows for name, rows in drawn.items()}


def _without_void(mask: Mask) -> Mask:
    """The loss needs a label everywhere, so each pixel that a masked array hides takes the nearest one."""
    if not np.ma.is_masked(mask):
        return np.asarray(mask)
    from scipy.ndimage import distance_transform_edt

    nearest = distance_transform_edt(np.ma.getmaskarray(mask), return_distances=False, return_indices=True)
    return np.asarray(np.asarray(mask)[tuple(nearest)])


def _lowest(examples: dict[bytes, Arrays]) -> Arrays:
    rows = [examples[key] for key in sorted(examples)[:MOST_EXAMPLES]]
    return {
        name: np.array([row[name] for row in rows], np.uint8).reshape(-1, *shape)
        for name, shape in _ROW_SHAPES.items()
    }


def _cut_down(frame: Frame, mask: Mask) -> Arrays:
    rows, columns = frame.shape
    skin = np.ascontiguousarray(mask * np.uint8(255))
    whole_faces, box = _without_gaps(skin)
    scene = Window((columns - 1) / 2, (rows - 1) / 2, max(rows / THUMBNAIL[0], columns / THUMBNAIL[1]))
    face = Window.around(*box)
    return {
        "scenes": np.stack([scene.cut(picture, THUMBNAIL) for picture in (frame, whole_faces)]),
        "faces": np.stack([face.cut(picture, SURROUNDINGS) for picture in (frame, skin)]),
    }


def _without_gaps(skin: Picture) -> tuple[Picture, Sequence[int]]:
    """Each face's convex hull, in which glasses do not part brow from cheeks, and the largest one's box."""
    reach = 1 + 2 * int(0.25 * np.sqrt(cv2.countNonZero(skin)))
    joined = cv2.morphologyEx(skin, cv2.MORPH_CLOSE, np.ones((reach, 1), np.uint8), borderValue=0) | skin
    outlines, _ = cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    for outline in outlines:
        cv2.fillConvexPoly(joined, cv2.convexHull(outline), (255,))
    if not outlines:
        return joined, (0, 0, *skin.shape[::-1])
    return joined, cv2.boundingRect(max(outlines, key=cv2.contourArea))
