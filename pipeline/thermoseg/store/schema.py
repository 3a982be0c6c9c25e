"""Every stored column, declared once with its default. The default's type is the column's type.

A table that was written before a column existed reads as if that column held the default.
"""

from math import nan
from typing import Any

Schema = dict[str, Any]
Row = dict[str, Any]

FLAGS = ("no_face", "small_face", "several_faces")

# What a dataset's listing says of a frame's file. The user's tags follow, as tag_NAME.
LISTED: Schema = {"path": "", "size": 0, "mask": "", "subject": "", "split": "", "artifacts": ""}

FILE: Schema = {
    "file_key": "",  # a hash of the file's path, size and stamp
    "content_key": "",  # a hash of the file's bytes
    "reading": "",  # the key of the settings that the file was read with
    "count": 0,  # the number of frames in the file
    "orientation": 1,
    "cut_short": False,
}

PIXELS: Schema = {
    "number": 0,  # of the frame within its file, from 0
    "frame_key": "",  # a hash of the frame's pixels
    "block": "",
    "row": 0,
    "height": 0,
    "width": 0,
    "dtype": "",
    "time": nan,  # the time and the calibration are as the file gives them
    "calibration": "",
    **dict.fromkeys(FLAGS, False),
    "sketch": "",  # a few of the frame's values, for judging health
    "edge_width": nan,  # in pixels, for noticing blur
    "window_note": "",  # from `scale_by_scene`, so that later stages need not find the scene's window again
}

# A mask's file, as read for one frame.
MASK_FILE: Schema = {
    "mask_file_key": "",
    "reference_key": "",  # a hash of the mask's pixels
    "reference": "",
    "reference_row": 0,
    "reference_area": 0,
    "void_area": 0,  # pixels that are not scored
}

# Where the reference comes from a label, in place of the mask's file: the key of the label and the settings.
LABEL: Schema = {"label_key": ""}

CATALOGUE: Schema = LISTED | FILE | PIXELS | MASK_FILE | LABEL

# Beside a catalogue, in place of the `split` that the dataset gives.
SPLIT: Schema = {"split": "", "leaked": False, "scored": False, "fold": 0}

# From a method that tells faces apart: their number, and the box round the largest.
FACE_BOX = ("face_x", "face_y", "face_width", "face_height")

# What a method reports beside a mask. The mask's group keeps the same values.
FROM_THE_METHOD: Schema = {"seconds": nan, "confidence": nan, "faces": -1, **dict.fromkeys(FACE_BOX, 0)}
FROM_THE_METHOD |= {"face_values": ""}  # `measure_faces`, as JSON

# One method's mask of one frame.
MASK: Schema = {"method_key": "", "result": "", "result_row": 0, "area": 0, **FROM_THE_METHOD}

# Beside a catalogue, for one method. A column for each measure follows.
SCORES: Schema = MASK | {"error": "", "missing": False, "mask_file_key": ""}

# The measures that training frames get too, with their columns. Only a table that needs those has them.
TRAINING = {name: f"training_{name}" for name in ("e1", "e2", "iou")}

# A file that gave no frame or mask. `fault` tells damage from 'not a thermogram'.
SKIPPED: Schema = {"path": "", "subject": "", "reason": "", "fault": False}

# A shard's skipped files. A row may concern only frame `number` of the `count` frames in the file.
REFUSED: Schema = SKIPPED | {"number": -1, "count": 0}

# The columns that name a group of pictures, each with the column that gives the row in that group.
POINTERS = {"block": "row", "reference": "reference_row", "result": "result_row"}
