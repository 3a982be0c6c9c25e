"""The real, model-labelled sets, on the working scale."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd

from thermoseg import read_frame
from thermoseg.segmentation.pretrained.inference import find_faces
from thermoseg.segmentation.pretrained.sessions import shipped
from thermoseg.segmentation.scaling import to_grey

LABELLED = {"terravic": "terravic", "kiosk": "cameras/kiosk", "driver": "cameras/driver"}


class Example(NamedTuple):
    path: str
    frame: np.ndarray
    mask: np.ndarray
    subject: str
    split: str


@cache
def examples(data, name):
    """Where a set names no subjects, each frame stands for one."""
    folder, found = data / LABELLED[name], []
    manifest = folder / "manifest.csv"
    rows = pd.read_csv(manifest).set_index("image").to_dict("index") if manifest.exists() else {}
    for path in sorted((folder / "images").rglob("*.*")):
        inner = path.relative_to(folder / "images")
        mask = cv2.imread(folder / "masks" / inner.with_suffix(".png"), cv2.IMREAD_GRAYSCALE) > 127
        row = rows.get(f"images/{inner}", {})
        found.append(
            Example(f"images/{inner}", to_grey(read_frame(path)), mask, inner.parts[0], row.get("split", ""))
        )
    return found


def point_errors(data, name):
    """Each labelled point's error as a share of its face's width; NaN if `pretrained` calls it hidden."""
    labels, errors = pd.read_csv(data / f"cameras/{name}-points.csv").set_index("image"), []
    for example in examples(data, name):
        row = labels.loc[example.path]
        for point, found in find_faces(example.frame, shipped())[0].points().items():
            labelled = row[[f"{point}_x", f"{point}_y"]].to_numpy(float)
            if np.isfinite(labelled).all():
                errors.append(np.linalg.norm(labelled - found) / row["face_width"] if found else np.nan)
    return np.array(errors)
