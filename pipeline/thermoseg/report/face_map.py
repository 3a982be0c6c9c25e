"""The mean change of each region, painted on the standard face."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from thermoseg.report.charts import WIDTH
from thermoseg.report.markup import render
from thermoseg.report.study_answer import is_clear, unit_sign
from thermoseg.segmentation.standard_face import OUTLINE, REGIONS, Polygon
from thermoseg.store.schema import Row

ZOOM, ORIGIN = 1.45, (WIDTH / 2, 135.0)  # pixels a millimetre, and the place of the standard face's zero
COOLER, UNCHANGED, WARMER = (33, 102, 172), (247, 247, 247), (178, 24, 43)
LEAST_SCALE = 0.2  # in the changes' unit, so that noise is not painted in full colour
# From the bottom layer up. The cheeks are shown apart, and the whole face lies beneath all.
LAYERS = (
    *("face", "forehead", "eye_left", "eye_right", "cheek_left", "cheek_right"),
    *("chin", "upper_lip", "nose", "nostrils", "canthus"),
)
# Where a value is written, if not in the middle of the region's first polygon.
LABEL_PLACES = {
    "face": (0, -72),
    "nose": (0, 31),
    "canthus": (0, 0),
    "eye_left": (38, 0),
    "eye_right": (-38, 0),
}


class Patch(NamedTuple):
    title: str
    outlines: list[str]
    colour: str
    place: list[float]
    text: str
    is_dark: bool


def face_map(effects: list[Row], largest: float, own_regions: Mapping[str, Polygon]) -> Markup:
    """Draw the standard face as SVG, with each region coloured by its mean change in temperature.

    `effects` has a row for each region, with its mean change from the baseline to one condition. `largest` is
    the size of change that gets the full colour. `own_regions` are the regions that the user defined.
    """
    scale, by_region = max(largest, LEAST_SCALE), {effect["region"]: effect for effect in effects}
    polygons = {"face": (OUTLINE,), **REGIONS} | {name: (polygon,) for name, polygon in own_regions.items()}
    patches = []
    for name in (name for name in (*LAYERS, *own_regions) if name in by_region):
        effect = by_region[name]
        outlines = [" ".join(f"{x:.1f},{y:.1f}" for x, y in _placed(polygon)) for polygon in polygons[name]]
        (place,) = _placed([LABEL_PLACES.get(name, np.mean(polygons[name][0], axis=0))])
        text, strength = f"{effect['change']:+.2f}{'*' * is_clear(effect)}", effect["change"] / scale
        patches.append(
            Patch(f"{name}: {text}", outlines, _colour(strength), place, text, abs(strength) > 0.6)
        )
    unit = unit_sign(effects[0]["unit"])
    return render(
        "face.svg",
        size=(WIDTH, 350),
        patches=patches,
        steps=[_colour(strength) for strength in np.linspace(-1, 1, 21)],
        ends=(f"{-scale:+.2f} {unit}", f"{scale:+.2f} {unit}"),
    )


def _placed(points: object) -> list[list[float]]:
    return list((np.array(points, float) * ZOOM + ORIGIN).tolist())


def _colour(strength: float) -> str:
    """Return the hex colour of a change, whose `strength` runs from -1 (most cooling) to 1 (most warming)."""
    channels = (np.interp(strength, [-1, 0, 1], ends) for ends in zip(COOLER, UNCHANGED, WARMER, strict=True))
    return f"#{bytes(round(channel) for channel in channels).hex()}"
