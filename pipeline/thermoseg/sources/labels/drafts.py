"""Drafts: a method's mask written as labelme polygons, for somebody to correct.

A tool may drop all but a picture's name, so a draft's name ends in a tag: `_ts`, some digits of the frame's
key, and a hash of the draft's corners. While the corners give that hash, nobody has corrected the draft.
"""

import hashlib
import json
import re
from typing import NamedTuple

import cv2
import numpy as np

from thermoseg.segmentation.method import Mask
from thermoseg.sources.labels.coco import CocoImage
from thermoseg.sources.labels.drawing import BACKGROUND, FACE, HOLES, VOIDS, DrawnPoint, plain_class_name
from thermoseg.sources.labels.labelme import Labelme

CHECKED = "checked"  # the flag that labelme shows as a box to tick
FRAME_DIGITS, CORNER_DIGITS = 10, 6
SMALLEST_AREA = 4  # pixels: a smaller patch or hole is not worth a polygon
_TAG = re.compile(rf"_ts([0-9a-f]{{{FRAME_DIGITS}}})([0-9a-f]{{{CORNER_DIGITS}}})(?![0-9a-f])")


class DraftTag(NamedTuple):
    """The parts of a draft's name, such as `ada_0001_ts0123456789abcdef`."""

    title: str  # what precedes the tag in the name
    frame: str  # the first digits of the frame's key
    corners: str  # a hash of the corners that the draft was written with


def find_tag(name: str) -> DraftTag | None:
    """Return the parts of a draft's file name, or None if it has no tag. The last of several tags counts."""
    name = name.replace("\\", "/").rpartition("/")[2]
    found = list(_TAG.finditer(name))
    return DraftTag(name[: found[-1].start()], found[-1][1], found[-1][2]) if found else None


def draft_tag(drawing: Labelme | CocoImage) -> DraftTag | None:
    """Return the tag in the name of a drawing that began as a draft, or None for any other drawing."""
    first_name = drawing.thermoseg.get("name", "") if isinstance(drawing, Labelme) else ""
    return find_tag(first_name) or find_tag(drawing.name)


def is_ticked(drawing: Labelme | CocoImage) -> bool:
    """Whether somebody ticked labelme's flag `checked`, to say that a draft is right as it is."""
    return isinstance(drawing, Labelme) and (drawing.flags or {}).get(CHECKED) is True


def is_untouched(drawing: Labelme | CocoImage) -> bool:
    """Whether a drawing is a draft that nobody has corrected or ticked."""
    tag = draft_tag(drawing)
    return tag is not None and tag.corners == _hash_corners(drawing.corners()) and not is_ticked(drawing)


def make_draft(mask: Mask, title: str, frame_key: str, about: dict[str, str]) -> tuple[str, bytes]:
    """Return a draft's name, without a suffix, and the labelme JSON that outlines `mask`.

    `title` begins the name. `about` describes the frame, and is kept in the JSON under the key "thermoseg".
    """
    outlines = _trace_outlines(mask)
    corners = [(label, point) for label, points in outlines for point in points]
    name = f"{title}_ts{frame_key[:FRAME_DIGITS]}{_hash_corners(corners)}"
    document = {
        "version": "5.0.0",
        "flags": {CHECKED: False},
        "shapes": [
            {"label": label, "points": points, "group_id": None, "shape_type": "polygon", "flags": {}}
            for label, points in outlines
        ],
        "imagePath": f"{name}.png",
        "imageData": None,
        "imageHeight": mask.shape[0],
        "imageWidth": mask.shape[1],
        "thermoseg": {"name": name} | about,
    }
    return name, json.dumps(document, indent=2).encode()


def _hash_corners(corners: list[tuple[str, DrawnPoint]]) -> str:
    """Return a hash of a drawing's corners that ignores their order and decimals, which tools change."""

    def kind(label: str) -> int:
        return 1 if plain_class_name(label) in HOLES else 2 if plain_class_name(label) in VOIDS else 0

    rounded = sorted({(kind(label), round(x), round(y)) for label, (x, y) in corners})
    return hashlib.sha256(repr(rounded).encode()).hexdigest()[:CORNER_DIGITS]


def _trace_outlines(mask: Mask) -> list[tuple[str, list[DrawnPoint]]]:
    """Return a mask's polygons with their classes: the faces, then their holes, then islands in the holes.

    Each polygon has few enough corners to drag by hand. When a draft is read, each polygon also covers the
    pixels on its line. So a hole's polygon runs through the hole's outer pixels, and not through the face's.
    """
    outlines, untraced, label = [], mask.astype(np.uint8), FACE
    while untraced.any():
        contours, _ = cv2.findContours(untraced, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        for contour in contours:
            area = cv2.contourArea(contour)
            corners = cv2.approxPolyDP(contour, max(0.6, area**0.5 / 120), closed=True)[:, 0]
            if area >= SMALLEST_AREA and len(corners) > 2:
                outlines.append((label, [(float(x), float(y)) for x, y in corners]))
        filled = cv2.drawContours(np.zeros_like(untraced), contours, -1, 1, cv2.FILLED)
        untraced, label = np.asarray(filled > untraced, np.uint8), BACKGROUND if label == FACE else FACE
    return outlines
