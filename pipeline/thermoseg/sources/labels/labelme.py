"""labelme's JSON, in which each picture has a file of its own."""

import base64
import io
import math
from typing import Any, Self

import numpy as np
from PIL import Image
from pydantic import Field, model_validator

from thermoseg.segmentation.method import Mask
from thermoseg.sources.labels.drawing import DrawnPoint, LabelFileModel, Role
from thermoseg.sources.labels.filling import fill_circle, fill_polygon

_OUTLINES = ("polygon", "oriented_rectangle")
_WITHOUT_AREA = ("point", "points", "line", "linestrip")


class LabelmeShape(LabelFileModel):
    """One thing drawn in labelme, such as a polygon, a circle or a point. `label` is its class."""

    label: str
    points: list[DrawnPoint]
    shape_type: str | None = None  # a polygon, in old files
    mask: str | None = None  # a PNG, as base64
    flags: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _check_type(self) -> Self:
        if self.shape_type not in (None, *_OUTLINES, *_WITHOUT_AREA, "rectangle", "circle", "mask"):
            raise ValueError(f"the shape type '{self.shape_type}' is not known")
        if self.shape_type == "mask" and not self.mask:
            raise ValueError("a shape of the type mask holds none")
        return self

    @property
    def has_area(self) -> bool:
        fewest = 3 if self.shape_type in (None, *_OUTLINES) else 2
        return self.shape_type not in _WITHOUT_AREA and len(self.points) >= fewest

    def fill(self, shape: tuple[int, int], is_traced: bool) -> Mask:
        """Return the pixels that this shape covers, in a picture whose height and width are `shape`.

        If `is_traced`, it also covers the pixels on its line, and not only those whose centres lie inside.
        """
        if self.shape_type in (None, *_OUTLINES):
            return fill_polygon(self.points, shape, is_traced)
        if self.shape_type == "circle":
            return fill_circle(self.points[0], math.dist(*self.points[:2]), shape, is_traced)
        xs, ys = zip(*self.points, strict=True)
        left, top, right, bottom = min(xs), min(ys), max(xs), max(ys)
        if self.shape_type == "rectangle":  # by two corners, or in some tools by four
            return fill_polygon(
                [(left, top), (right, top), (right, bottom), (left, bottom)], shape, is_traced
            )
        picture = Image.new("L", shape[::-1])
        with Image.open(io.BytesIO(base64.b64decode(self.mask or ""))) as patch:
            picture.paste(patch.convert("L"), (int(left), int(top)))
        return np.asarray(picture) > 0


class Labelme(LabelFileModel):
    """A whole labelme file: the shapes that were drawn on one picture."""

    shapes: list[LabelmeShape]
    name: str = Field("", alias="imagePath")
    height: int | None = Field(None, alias="imageHeight", gt=0)
    width: int | None = Field(None, alias="imageWidth", gt=0)
    flags: dict[str, Any] | None = None
    embedded_picture: str | None = Field(None, alias="imageData", exclude=True)  # as base64
    thermoseg: dict[str, str] = Field(default_factory=dict)  # what a draft says of its frame

    @property
    def classes(self) -> set[str]:
        return {outline.label for outline in self.shapes if outline.has_area}

    def was_shown_upright(self, is_8_bit: bool) -> bool:
        """Whether labelme turned the picture by its EXIF orientation before the user drew on it.

        labelme does so for every picture except a TIFF of more than 8 bits.
        """
        return is_8_bit or not self.name.lower().endswith((".tif", ".tiff"))

    def corners(self) -> list[tuple[str, DrawnPoint]]:
        """Return every point of every shape that has an area, each with the name of its class."""
        return [
            (outline.label, point) for outline in self.shapes if outline.has_area for point in outline.points
        ]

    def layers(
        self, roles: dict[str, Role], shape: tuple[int, int], is_draft: bool
    ) -> list[tuple[Role, Mask]]:
        """Return the role and pixels of each shape whose class has a role, in the order of drawing.

        `shape` is the picture's. If `is_draft`, an outline also covers the pixels on its line.
        """
        drawn = (outline for outline in self.shapes if outline.has_area and outline.label in roles)
        return [(roles[outline.label], outline.fill(shape, is_traced=is_draft)) for outline in drawn]
