"""COCO's JSON, in which one file holds the outlines of many pictures."""

from collections import defaultdict
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeInt, field_validator

from thermoseg.errors import NoLabelError, UnreadableError
from thermoseg.segmentation.method import Mask
from thermoseg.sources.labels.drawing import Coordinate, DrawnPoint, LabelFileModel, Role
from thermoseg.sources.labels.filling import fill_polygon

_BRUSH_EXPORTER = "Label Studio Converter"  # the contributor that its "brush labels to COCO" names


class RunLengths(LabelFileModel):
    """A mask in COCO's run-length encoding: lengths of background and object in turn, down the columns."""

    size: tuple[int, int]
    counts: list[NonNegativeInt] | str

    def fill(self, shape: tuple[int, int]) -> Mask:
        lengths = _decompress_lengths(self.counts) if isinstance(self.counts, str) else self.counts
        if self.size != shape or sum(lengths) != shape[0] * shape[1] or min(lengths) < 0:
            raise UnreadableError(f"its run lengths do not fill a picture of {shape[1]}x{shape[0]}")
        return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(shape, order="F")


class Annotation(LabelFileModel):
    """One object in one picture, outlined by polygons or by run lengths, or not at all."""

    image_id: str
    category_id: str = ""  # captions have none
    segmentation: list[list[Coordinate]] | RunLengths | None = None
    stated_area: float | None = Field(None, alias="area")

    @field_validator("segmentation", mode="before")
    @classmethod
    def _wrap_single_polygon(cls, outline: Any) -> Any:
        """Put a list round a single polygon, since some tools leave that list out."""
        is_flat = isinstance(outline, list) and outline and not isinstance(outline[0], list)
        return [outline] if is_flat else outline

    @property
    def polygons(self) -> list[list[DrawnPoint]]:
        """The corners of each polygon that has three or more."""
        rings = self.segmentation if isinstance(self.segmentation, list) else []
        return [list(zip(ring[::2], ring[1::2], strict=False)) for ring in rings if len(ring) >= 6]

    @property
    def has_outline(self) -> bool:
        return isinstance(self.segmentation, RunLengths) or bool(self.polygons)

    @property
    def follows_pixels(self) -> bool:
        """Whether each edge is level, upright or diagonal, as when OpenCV traces a mask's outer pixels."""
        edges = (np.abs(np.diff(ring, axis=0, append=ring[:1])).T for ring in self.polygons)
        return all(((across == 0) | (down == 0) | (across == down)).all() for across, down in edges)

    def fill(self, shape: tuple[int, int], is_traced: bool) -> Mask:
        """Return the pixels that the object covers, in a picture whose height and width are `shape`.

        If `is_traced`, a polygon also covers the pixels on its line, and not only those whose centres lie
        inside.
        """
        if isinstance(self.segmentation, RunLengths):
            return self.segmentation.fill(shape)
        # COCO joins the polygons, but some tools list a hole as one more. The stated area tells which it is.
        parts = [fill_polygon(corners, shape, is_traced) for corners in self.polygons]
        parts.sort(key=np.count_nonzero, reverse=True)
        whole, holed = np.zeros(shape, bool), np.zeros(shape, bool)
        for part in parts:
            whole |= part
            is_hole = np.count_nonzero(part & holed) > 0.9 * np.count_nonzero(part)
            holed = holed & ~part if is_hole else holed | part
        stated = self.stated_area or np.count_nonzero(whole)
        return min(whole, holed, key=lambda mask: abs(np.count_nonzero(mask) - stated))


class CocoImageEntry(LabelFileModel):
    """One entry of a COCO file's `images`."""

    id: str
    name: str = Field(alias="file_name")
    height: int | None = Field(None, gt=0)
    width: int | None = Field(None, gt=0)
    extra: Any = None  # where Roboflow keeps the name that the picture was uploaded under
    path: Any = Field(None, exclude=True)  # where Label Studio's brush export keeps the folders


class CocoImage(CocoImageEntry):
    """One picture of a COCO file, with all that is needed to draw it."""

    annotations: list[Annotation]
    categories: dict[str, str]  # the names by id, of those that are outlined anywhere in the file
    is_brush_export: bool = False

    @property
    def classes(self) -> set[str]:
        return set(self.categories.values())

    def corners(self) -> list[tuple[str, DrawnPoint]]:
        """Return every corner of every outline, each with the name of its class."""
        outlined = (annotation for annotation in self.annotations if annotation.has_outline)
        # Run lengths have no corners, and one stands in for them.
        rings = (
            (annotation.category_id, ring)
            for annotation in outlined
            for ring in annotation.polygons or [[(-1.0, -1.0)]]
        )
        return [(self.categories[category], point) for category, ring in rings for point in ring]

    def layers(
        self, roles: dict[str, Role], shape: tuple[int, int], is_draft: bool
    ) -> list[tuple[Role, Mask]]:
        """Return each outline's role and pixels. Annotations have no order, so the faces come first.

        `roles` has each class's role, and `shape` is the picture's. If `is_draft`, an outline also covers the
        pixels on its line. A face that has only a box raises UnreadableError. A picture without a face raises
        NoLabelError, unless one outline covers all of it.
        """
        layers = []
        for annotation in self.annotations:
            role = roles.get(self.categories.get(annotation.category_id, ""))
            if role and annotation.has_outline:
                is_traced = is_draft or (self.is_brush_export and annotation.follows_pixels)
                layers.append((role, annotation.fill(shape, is_traced)))
            elif role == "face":
                raise UnreadableError("a face has a box, but no outline")
        if not any(role == "face" for role, _ in layers) and not any(area.all() for _, area in layers):
            raise NoLabelError("no face is outlined; if there is none, cover it all with background")
        return sorted(layers, key=lambda layer: layer[0] != "face")


class Category(LabelFileModel):
    id: str
    name: str


class Coco(LabelFileModel):
    """A whole COCO file."""

    images: list[CocoImageEntry]
    annotations: list[Annotation]
    categories: tuple[Category, ...] = ()
    info: Any = None

    def outlined_images(self) -> list[CocoImage]:
        """Return the pictures that have an outline. Tools also export pictures that nobody has labelled."""
        names = {category.id: category.name for category in self.categories}
        used = {annotation.category_id for annotation in self.annotations if annotation.has_outline}
        categories = {key: names.get(key, key) for key in sorted(used)}
        by_image = defaultdict(list)
        for annotation in self.annotations:
            by_image[annotation.image_id].append(annotation)
        is_brush_export = isinstance(self.info, dict) and self.info.get("contributor") == _BRUSH_EXPORTER
        images = []
        for image in self.images:
            if any(annotation.has_outline for annotation in by_image[image.id]):
                fields: dict[str, Any] = dict(image, annotations=by_image[image.id], categories=categories)
                if is_brush_export and isinstance(image.path, str):
                    fields["name"] = image.path
                images.append(CocoImage.model_construct(**fields, is_brush_export=is_brush_export))
        return images


def _decompress_lengths(text: str) -> list[int]:
    """Return the run lengths that COCO's compressed text stands for.

    Each character holds five bits, the lowest first, and a sixth that says whether more follow. The numbers
    are signed. From the fourth on, each is the difference to the length two places before.
    """
    lengths: list[int] = []
    number = bits = 0
    for character in text:
        more, digit = divmod(ord(character) - ord("0"), 32)
        number, bits = number + (digit << bits), bits + 5
        if not more:
            signed = number - (1 << bits) if digit >= 16 else number
            lengths.append(signed + (lengths[-2] if len(lengths) > 2 else 0))
            number = bits = 0
    return lengths
