"""Cut the crops that verification works on out of stored frames."""

import json
from collections.abc import Iterator
from math import isnan

from thermoseg.job.options import REFERENCE
from thermoseg.measures.faces import COLUMNS
from thermoseg.recognition.crops import FaceCrop, crop
from thermoseg.recognition.options import CropKind
from thermoseg.recognition.skin import NO_POINTS, Points
from thermoseg.stages.view import Positions, View


def face_crops(view: View, positions: Positions, masks: str | None, kind: CropKind) -> Iterator[FaceCrop]:
    """Yield a crop of the largest face in each of the frames at `positions`.

    `masks` names the method, or the reference, whose masks locate the faces. Precropped frames need no masks.
    """
    picks = view.picks(positions, [masks] if masks else [], largest_face=True)
    # A ready crop is stretched by its face alone: its background of 0 would swamp a face in kelvin.
    frames = picks.own_values if kind == "precropped" and not picks.window else picks.load
    points = [NO_POINTS] * len(positions)
    if masks and masks != REFERENCE:
        points = [_largest_face_points(faces) for faces in view.scores(masks)["face_values"].iloc[positions]]
    for (frame, masks_by_name), face_points in zip(frames(view.store), points, strict=True):
        yield crop(frame, masks_by_name[masks] if masks else None, kind, face_points)


def _largest_face_points(face_values: str) -> Points:
    """Return the points, such as the eyes, of a frame's largest face, or `NO_POINTS` if it has no face.

    `face_values` is the frame's text in that column of the scores. A point that was not found is None.
    """
    if not face_values:
        return NO_POINTS
    largest = dict(zip(COLUMNS, json.loads(face_values)[0], strict=False))  # rows differ in their ends
    pairs = ((largest[f"{name}_x"], largest[f"{name}_y"]) for name in Points._fields)
    return Points(*(None if isnan(x) else (x, y) for x, y in pairs))
