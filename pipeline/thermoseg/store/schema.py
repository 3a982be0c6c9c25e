"""Every stored column, declared once as the value that stands for 'absent', whose type is the column's."""

from math import nan
from typing import Any

Schema = dict[str, Any]

FLAGS = ("no_face", "small_face", "several_faces")

# What is known of a file's bytes, by its path, size and time.
FILES: Schema = {"file_key": "", "size": 0, "content_key": ""}

# What a file holds, by its bytes and the reading settings. `fault` tells damage from 'not a thermogram'.
HEADERS: Schema = {"reading_key": "", "count": 0, "orientation": 1, "reason": "", "fault": False}

FRAMES: Schema = {
    "reading_key": "",
    "number": 0,  # within its file
    "frame_key": "",  # of its pixels
    "block": "",
    "row": 0,
    "height": 0,
    "width": 0,
    "dtype": "",
    "stored_bytes": 0,
    **dict.fromkeys((*FLAGS, "black_hot"), False),
    "reason": "",
    "fault": False,
}

# A mask file as read for one frame.
MASK_FILES: Schema = {
    "mask_file_key": "",
    "frame_key": "",
    "reference_key": "",  # of its pixels
    "reference": "",
    "reference_row": 0,
    "reference_area": 0,
    "void_area": 0,  # pixels that are not scored
    "reason": "",
}

# From a method that tells faces apart: their number, and the box round the largest.
FACE_BOX = ("face_x", "face_y", "face_width", "face_height")
FACES: Schema = {"faces": -1, **dict.fromkeys(FACE_BOX, 0)}

# One method's mask of one frame, measured against one reference or none.
MEASURED: Schema = {
    "frame_key": "",
    "method_key": "",
    "reference_key": "",
    "result": "",
    "result_row": 0,
    "area": 0,
    "seconds": nan,
    "confidence": nan,
    **FACES,
    "tp": 0,  # pixels of face in both mask and reference
    "in_void": 0,  # pixels of the mask that the reference does not score
    "hd95": nan,
}

SKIPPED: Schema = {"path": "", "subject": "", "reason": "", "fault": False}

LEDGERS: dict[str, dict[str, Schema]] = {
    "ingest": {"files": FILES, "headers": HEADERS, "frames": FRAMES, "mask_files": MASK_FILES},
    "segment": {"measured": MEASURED},
}

LEDGER_KEYS = {
    "files": ["file_key", "size"],
    "headers": ["reading_key"],
    "frames": ["reading_key", "number"],
    "mask_files": ["mask_file_key", "frame_key"],
    "measured": ["frame_key", "method_key", "reference_key"],
}

# The columns that name a group of pictures, each with the column that gives the row in it.
POINTERS = {"block": "row", "reference": "reference_row", "result": "result_row"}
