"""The real, model-labelled sets, on the working scale."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
import tifffile

from thermoseg import read_frame
from thermoseg.segmentation.pretrained.inference import find_faces
from thermoseg.segmentation.pretrained.sessions import shipped
from thermoseg.segmentation.scaling import to_grey
from thermoseg.segmentation.standard_face import POINTS, Atlas, oval

LABELLED = {"terravic": "terravic", "kiosk": "cameras/kiosk", "driver": "cameras/driver"}
SPOTS = Atlas({f"at {name}": (oval(*place, 5, 5),) for name, place in POINTS.items()})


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
        image = f"images/{inner.as_posix()}"
        split = rows.get(image, {}).get("split", "")
        found.append(Example(image, to_grey(read_frame(path)), mask, inner.parts[0], split))
    return found


def points_of(face):
    return face.points


def spots_of(face):
    """The middle of a small region at each point's place on the standard face."""
    corner = np.array([face.area[1].start, face.area[0].start])
    return {
        name: tuple(corner + np.argwhere(mask).mean(axis=0)[::-1]) if mask.any() else None
        for name, mask in zip(POINTS, SPOTS.masks_on(face).values(), strict=True)
    }


def errors_of(points, labels, width):
    """Each labelled point's error as a share of the face's width; NaN if it is taken for hidden."""
    labelled = {name: labels[[f"{name}_x", f"{name}_y"]].to_numpy(float) for name in POINTS}
    return [
        np.linalg.norm(place - points[name]) / width if points[name] else np.nan
        for name, place in labelled.items()
        if np.isfinite(place).all()
    ]


def point_errors(data, name, locate=points_of):
    labels, errors = pd.read_csv(data / f"cameras/{name}-points.csv").set_index("image"), []
    for example in examples(data, name):
        row, faces = labels.loc[example.path], find_faces(example.frame, shipped())
        errors += errors_of(locate(faces[0]) if faces else dict.fromkeys(POINTS), row, row["face_width"])
    return np.array(errors)


def is_in_box(face, labels):
    """Whether the face is the one in a box that somebody else drew, who may have taken in ears and scalp."""
    x, y, width, height = face.box
    across, down = x + width / 2 - labels["x"], y + height / 2 - labels["y"]
    area = width * height / (labels["width"] * labels["height"])
    return 0 <= across <= labels["width"] and 0 <= down <= labels["height"] and 1 / 6 <= area <= 4


def outside_pictures(data):
    """Each picture's set, path and frame, with the labels of its faces."""
    for (name, path), rows in pd.read_csv(data / "outside/labels.csv").groupby(["set", "image"]):
        faces = [row for _, row in rows.dropna(subset="x").iterrows()]
        yield name, path, to_grey(read_frame(data / "outside" / path)), faces


def faceless_frames(data):
    """By name: real frames of empty rooms, of a man who walks away, and a warm patch on cold ground."""
    return {
        "empty rooms": [read_frame(path) for path in sorted((data / "cameras/empty-rooms").rglob("*.png"))],
        "the man who walks away": list(tifffile.imread(data / "recordings/back-of-head.tif")[5:]),
        "cold ground": [read_frame(data / "cases/cold-ground.csv")],
    }
