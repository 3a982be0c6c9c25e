"""What labelme's and COCO's drawings share: which classes are face, and how overlapping shapes join.

A drawing is all that was drawn on one picture. Each of its shapes has a class, such as "face" or "glasses".
"""

import re
from collections.abc import Collection, Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from thermoseg.errors import NoLabelError, UnreadableError
from thermoseg.segmentation.method import Mask

FACE, BACKGROUND = "face", "_background_"  # the second is labelme's own name for it
HOLES = frozenset(
    {"background", "hole", "holes", "not face", "glasses", "eyeglasses", "sunglasses", "spectacles", "hair"}
)
VOIDS = frozenset({"ignore", "void"})
MOST_CLASSES = 12  # in a message

Coordinate = Annotated[float, Field(ge=-100_000, le=100_000)]
DrawnPoint = tuple[Coordinate, Coordinate]  # x and y, as a label file gives them
Role = Literal["face", "hole", "void"]  # a hole is cut out of the face, and a void is not scored


class LabelFileModel(BaseModel):
    """The base of the models that parse a label file. Keys that a model does not name are dropped."""

    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True)


def plain_class_name(name: str) -> str:
    """Return a class's name in lower case and in words alone: `Face`, `face_2` and `_face_` give `face`."""
    return " ".join(re.findall(r"[^\W\d_]+", name.casefold())) or name


def class_roles(classes: Collection[str], face_classes: Sequence[str] | None) -> dict[str, Role]:
    """Return the role of each class that has one: "face", "hole" or "void".

    A class is face if it is called so or is among `face_classes`, and never for being the only one outlined.
    `HOLES` and `VOIDS` name the classes with the other two roles. Any other class, such as a hand, is left
    out. If there are such classes and no face, an UnreadableError is raised, or a NoLabelError if
    `face_classes` is set.
    """
    others = sorted({name for name in classes if plain_class_name(name) not in HOLES | VOIDS})
    named = {name.casefold() for name in face_classes or ()}
    faces = {name for name in classes if plain_class_name(name) == FACE or name.casefold() in named}
    if others and not faces:
        listed = ", ".join(others[:MOST_CLASSES])
        if face_classes is None:
            raise UnreadableError(f"has the classes {listed}; set face_classes to those that are face")
        raise NoLabelError(f"has the classes {listed}, and none of face_classes")
    roles: dict[str, Role] = {name: "hole" for name in classes if plain_class_name(name) in HOLES}
    roles |= {name: "void" for name in classes if plain_class_name(name) in VOIDS}
    return roles | dict.fromkeys(faces, "face")


def join_layers(layers: Sequence[tuple[Role, Mask]], shape: tuple[int, int]) -> tuple[Mask, Mask]:
    """Join the areas of a drawing's shapes into two masks, the face and the void. Later areas lie on top.

    A hole also shows through a face that was drawn round the hole afterwards. A face that lies wholly inside
    a hole is an island, and is kept.
    """
    face, void = np.zeros(shape, bool), np.zeros(shape, bool)
    holes = [(level, area) for level, (role, area) in enumerate(layers) if role == "hole"]
    for level, (role, area) in enumerate(layers):
        if role == "void":
            void |= area
        elif role == "face":
            kept = area.copy()
            for hole_level, hole in holes:
                is_island = not (area & ~hole).any()
                is_surrounded = 2 * np.count_nonzero(hole & area) > np.count_nonzero(hole)
                if not is_island and (hole_level > level or is_surrounded):
                    kept &= ~hole
            face |= kept
    return face & ~void, void
