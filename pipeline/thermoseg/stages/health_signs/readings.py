"""For each sign of health, the function that gives every frame of a shard its number.

These functions read no pixels. Except for the flags and the frame size, a frame's number is the median over
its shot, or NaN if the frame shows no face.
"""

import json

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.array_types import Booleans, Doubles
from thermoseg.measures.faces import COLUMNS
from thermoseg.stages.health_signs.shard_frames import ShardFrames, SignValues
from thermoseg.stages.view import View

_MEDIAN = COLUMNS.index("median")


def read_frozen(frames: ShardFrames) -> SignValues:
    """Flag the frames that belong to a series of consecutive frames in which nothing moves."""
    return SignValues(frames.is_frozen)


def read_repeated(frames: ShardFrames) -> SignValues:
    """Flag all but the first of the frames that have the same pixels, except frozen and flat frames."""
    rows = np.arange(len(frames.picture_numbers))
    judged_last = np.argsort(np.isin(rows, frames.judged_rows), kind="stable")  # an old frame is the original
    repeats_in_shard = pd.Series(frames.picture_numbers[judged_last], judged_last).duplicated().sort_index()
    is_repeat = repeats_in_shard.to_numpy() | np.isin(rows, frames.copy_rows)
    return SignValues(is_repeat & ~frames.is_frozen & ~frames.is_flat)


def read_no_face(frames: ShardFrames) -> SignValues:
    """Flag the frames of every shot in which no frame has a face.

    A single faceless frame is not flagged, since a person may just have stepped out of view.
    """
    shots = frames.shot_numbers
    return SignValues(
        ~np.isin(shots, shots[frames.has_face]), "faces" if frames.view.face_finder else "warmth"
    )


def read_frame_size(frames: ShardFrames) -> SignValues:
    """Give each frame the value 1, with its size and type as the source, such as "160x120 uint16".

    So the profile counts the frames of each size.
    """
    catalogue = frames.view.catalogue
    sizes = zip(*(catalogue[name].tolist() for name in ("width", "height", "dtype")), strict=True)
    sources = np.array([f"{width}x{height} {dtype}" for width, height, dtype in sizes])
    return SignValues(np.ones(len(catalogue)), sources)


def read_confidence(frames: ShardFrames) -> SignValues:
    """Give each frame the confidence that `pretrained` has in the frame's mask."""
    method = _method_for_faces(frames.view)
    scores = frames.view.scores(method)
    confidence = scores["confidence"].where(scores["area"] > 0).to_numpy()
    return SignValues(frames.median_by_shot(confidence), frames.view.record.methods[method].key)


def read_face_size(frames: ShardFrames) -> SignValues:
    """Give each frame the square root of the face's area, as a share of the frame's shorter side."""
    view = frames.view
    method = _method_for_faces(view)
    scores = view.scores(method)
    # `pretrained` tells faces apart, so the box of the largest face alone counts.
    area = scores["face_width"] * scores["face_height"] if view.face_finder else scores["area"]
    sizes = np.sqrt(area.where(scores["area"] > 0)) / view.catalogue[["width", "height"]].min(axis=1)
    return SignValues(frames.median_by_shot(sizes.to_numpy()), view.record.methods[method].key)


def read_edge_width(frames: ShardFrames) -> SignValues:
    """Give each frame the width of its edges in pixels. Only frames of one size are compared."""
    catalogue = frames.view.catalogue
    sizes = catalogue["width"].astype(str) + "x" + catalogue["height"].astype(str)
    return SignValues(frames.median_by_shot(catalogue["edge_width"].to_numpy()), sizes.to_numpy(str))


def read_balance(frames: ShardFrames) -> SignValues:
    """Give each frame the amount by which the bottom is warmer than the top, as a share of the contrast."""
    return SignValues(frames.median_by_shot(frames.sketches.balance.astype(float).round(2)))


def read_temperature(frames: ShardFrames) -> SignValues:
    """Give each frame the median temperature of its largest face, or else that of its warmest area.

    The warmest area is used if `pretrained` did not run, or if the frame holds grey levels. Values are in
    degrees where the unit is known.
    """
    warmth = np.where(_is_read_on_face(frames), _largest_face_medians(frames.view), frames.sketches.peak)
    scale_numbers, scales = pd.factorize(pd.Series(frames.scales, dtype=object))
    for number, scale in enumerate(scales):
        warmth[scale_numbers == number] = scale.convert(warmth[scale_numbers == number])
    warmth = np.where(frames.units == "C", warmth.round(1), warmth)
    return SignValues(frames.median_by_shot(warmth, digits=4), _temperature_sources(frames))


def read_contrast(frames: ShardFrames) -> SignValues:
    """Give each frame the difference between its warmest and coolest areas, in the frame's own values.

    Each value has the same source as the frame's temperature. Where that is not in degrees, the rule for
    temperatures takes its margin from the contrast.
    """
    contrast = frames.sketches.contrast.astype(float)
    return SignValues(frames.median_by_shot(contrast), _temperature_sources(frames))


def has_built_in_method(view: View) -> bool:
    """Return whether the run has a method that is neither a user's function nor a folder of masks."""
    return any(method.base for method in view.record.methods.values())


def _method_for_faces(view: View) -> str:
    """Return the method whose masks tell the signs where the face is.

    That is `pretrained` if it ran, and otherwise another built-in method.
    """
    built_in = [name for name, method in view.record.methods.items() if method.base]
    return view.stand_in if view.stand_in in built_in else built_in[0]


def _largest_face_medians(view: View) -> Doubles:
    """Return the median of each frame's largest face in own values, and NaN where no face was measured."""
    if view.face_finder is None:
        return np.full(view.frames, np.nan)
    stored_faces = view.scores(view.face_finder)["face_values"].tolist()
    largest_faces = (json.loads(text or "[[]]")[0] for text in stored_faces)
    return np.array([face[_MEDIAN] if face else np.nan for face in largest_faces], float)


def _is_read_on_face(frames: ShardFrames) -> Booleans:
    # Most cameras scale grey levels picture by picture, which moves a face's median far more than the peak.
    return np.asarray((frames.units != "levels") & bool(frames.view.face_finder))


def _temperature_sources(frames: ShardFrames) -> NDArray[np.str_]:
    """Return the source of each frame's temperature: its unit and what was read, such as "C face"."""
    return np.char.add(frames.units, np.where(_is_read_on_face(frames), " face", " peak"))
