"""Parse a JSON file into drawings, one for each picture, and turn a drawing into a mask."""

import json
from collections.abc import Sequence
from typing import TypeAlias

from pydantic import ValidationError

from thermoseg.errors import NoLabelError, UnreadableError
from thermoseg.segmentation.method import Mask
from thermoseg.sources.formats.base import check_size, errors_as_unreadable
from thermoseg.sources.labels.coco import Coco, CocoImage
from thermoseg.sources.labels.drafts import draft_tag, is_ticked, is_untouched
from thermoseg.sources.labels.drawing import class_roles, join_layers
from thermoseg.sources.labels.labelme import Labelme

Drawing: TypeAlias = Labelme | CocoImage  # all that was drawn on one picture
UNTOUCHED = "a draft that nobody has corrected or ticked"


def read_drawings(content: bytes) -> Sequence[Drawing]:
    """Return the drawings in a JSON file: labelme's one, or one for each outlined picture of a COCO file.

    A damaged label file raises UnreadableError, and JSON of another kind raises NoLabelError.
    """
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        looks_like_labels = not content.strip() or b'"shapes"' in content or b'"images"' in content
        raise (UnreadableError if looks_like_labels else NoLabelError)(
            f"is not valid JSON: {error}"
        ) from None
    keys = document.keys() if isinstance(document, dict) else set()
    try:
        if "shapes" in keys:
            return [Labelme.model_validate(document)]
        if {"images", "annotations"} <= keys:
            if images := Coco.model_validate(document).outlined_images():
                return images
            raise NoLabelError("a COCO file without outlines; export polygons or masks, and not boxes")
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"][:3])
        raise UnreadableError(f"{place}: {first['msg'].removeprefix('Value error, ')}") from None
    raise NoLabelError("neither labelme's nor COCO's JSON")


def why_unused(drawing: Drawing) -> str:
    """Return why a drawing does not count as a label, or "" if it counts.

    A draft whose outlines were all deleted counts, and says that the frame has no face.
    """
    if is_untouched(drawing):
        return UNTOUCHED
    return "" if drawing.classes or is_ticked(drawing) or draft_tag(drawing) else "holds no outline"


def draw_face_and_void(
    drawing: Drawing, face_classes: Sequence[str] | None, shape: tuple[int, int]
) -> tuple[Mask, Mask]:
    """Return two masks of a drawing, the face and the void.

    They have the size that the drawing states, or else `shape`. `face_classes` is the user's setting.
    """
    shape = drawing.height or shape[0], drawing.width or shape[1]
    check_size(*shape)
    with errors_as_unreadable():
        roles = class_roles(drawing.classes, face_classes)
        return join_layers(drawing.layers(roles, shape, is_draft=draft_tag(drawing) is not None), shape)
