"""The standard face, on which everybody's features lie at the same places, and the regions drawn on it.

Places are in millimetres from midway between the inner eye corners. x runs to the right of an upright
picture, which is the person's own left, and y runs down.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from thermoseg.segmentation.method import FoundFace, Mask

Polygon = tuple[tuple[float, float], ...]

FACE_MILLIMETRES = 140.0  # a face's width
# Canthus a is the inner eye corner on the left of an upright picture.
POINTS = {"nose_tip": (0.0, 38.0), "canthus_a": (-16.5, 0.0), "canthus_b": (16.5, 0.0)}
LEAST_SEEN = 0.25  # a region is hidden if it covers less than this share of what one polygon does face on
# What a cap or a fringe leaves of the forehead reads up to a degree off, and differs from frame to frame.
LEAST_SEEN_OF = {"forehead": 0.6}

_CELLS = 2  # to a millimetre, on the chart that places are looked up in
_CHART_CORNER, _CHART_SIZE = np.array([-90, -110]), np.array([180, 240])  # x and y, in millimetres


def oval(x: float, y: float, half_width: float, half_height: float) -> Polygon:
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    corners = np.column_stack([x + half_width * np.cos(angles), y + half_height * np.sin(angles)])
    return tuple(map(tuple, corners.round(2).tolist()))


OUTLINE = oval(0, 14, 78, 103)  # of the skin, roughly
_LEFT_CHEEK, _RIGHT_CHEEK = oval(44, 38, 15, 17), oval(-44, 38, 15, 17)
REGIONS: dict[str, tuple[Polygon, ...]] = {
    "forehead": (oval(0, -43.5, 42, 16),),
    "nose": (oval(0, 34, 11, 11),),
    "cheeks": (_LEFT_CHEEK, _RIGHT_CHEEK),
    "canthus": (oval(15.5, 0, 7.5, 8), oval(-15.5, 0, 7.5, 8)),
    "cheek_left": (_LEFT_CHEEK,),
    "cheek_right": (_RIGHT_CHEEK,),
    "eye_left": (oval(31, 0, 22, 13),),
    "eye_right": (oval(-31, 0, 22, 13),),
    "nostrils": (oval(0, 44, 16, 6),),
    "upper_lip": (((-17, 51), (17, 51), (22, 63), (-22, 63)),),
    "chin": (oval(0, 100, 18, 10),),
}
MAIN_REGIONS = ("forehead", "nose", "cheeks", "canthus")  # those that pictures and summaries show
# A region is also hidden when all these points are: a warm mask or a lens may pass for a little skin.
_SHOWN_BY = {
    "nose": ("nose_tip",),
    "nostrils": ("nose_tip",),
    "canthus": ("canthus_a", "canthus_b"),
    "eye_left": ("canthus_b",),
    "eye_right": ("canthus_a",),
}


class Atlas:
    """Some regions of the standard face, ready to be found on any face.

    The regions' borders cut the standard face into tiles. Each pixel is looked up once, to find its tile,
    so that more regions cost no more time.
    """

    def __init__(self, polygons: Mapping[str, tuple[Polygon, ...]]) -> None:
        self.polygons = dict(polygons)
        charts = np.array([_chart_of(each) for each in polygons.values()])
        tiles = np.zeros(charts[0].size, np.int64)
        for chart in charts:
            _, first_cells, tiles = np.unique(
                2 * tiles + chart.ravel(), return_index=True, return_inverse=True
            )
        # The smallest type, since a small chart stays in the processor's cache.
        self._tiles = tiles.reshape(charts[0].shape).astype(np.min_scalar_type(len(first_cells)))
        self.members: Mask = charts.reshape(len(charts), -1)[:, first_cells]  # by region and tile
        areas = (charts & _chart_of((OUTLINE,))).sum(axis=(1, 2)) / _CELLS**2
        self._least_areas = areas * [
            LEAST_SEEN_OF.get(name, LEAST_SEEN) / len(each) for name, each in polygons.items()
        ]
        self._shown_by = [(at, _SHOWN_BY[name]) for at, name in enumerate(polygons) if name in _SHOWN_BY]

    def tiles_on(self, face: FoundFace, step: int = 1) -> NDArray[np.int32]:
        """The tile of every `step`th pixel of `face.area`. Values outside `face.mask` mean nothing."""
        from thermoseg.segmentation.standard_face_kernels import look_up_tiles  # a client needs no numba

        places, (left, top) = np.ascontiguousarray(face.places(step), np.float32), _CHART_CORNER.tolist()
        tiles = np.empty(places.shape[:2], np.int32)
        look_up_tiles(places, _CELLS, left, top, self._tiles, tiles)
        return tiles

    def seen_on(self, face: FoundFace, skin_by_tile: NDArray[Any], step: int = 1) -> Mask:
        """Whether each region is in view, given how many pixels of the face's skin lie in each tile.

        `step` says that only every `step`th pixel, down and across, was counted.
        """
        areas = self.members @ skin_by_tile * (FACE_MILLIMETRES * step / face.width) ** 2
        seen = areas > self._least_areas
        for region, points in self._shown_by:
            if not any(map(face.points.get, points)):
                seen[region] = False
        return np.asarray(seen)

    def masks_on(self, face: FoundFace) -> dict[str, Mask]:
        """Each region's pixels within `face.area` of the frame. A hidden region has none."""
        tiles = self.tiles_on(face)
        skin_by_tile = np.bincount(tiles[face.mask], minlength=self.members.shape[1])
        members = self.members & self.seen_on(face, skin_by_tile)[:, None]
        return {name: own[tiles] & face.mask for name, own in zip(self.polygons, members, strict=True)}


def atlas_with(own_regions: Mapping[str, Polygon] | None = None) -> Atlas:
    """Return the atlas of the built-in regions, followed by the user's `own_regions`."""
    return _atlas_with(tuple((own_regions or {}).items()))


@lru_cache(maxsize=8)
def _atlas_with(own_regions: tuple[tuple[str, Polygon], ...]) -> Atlas:
    return Atlas(REGIONS | {name: (polygon,) for name, polygon in own_regions})


def skin_area(polygon: Polygon) -> float:
    """The square millimetres of the standard face's skin that lie in the polygon."""
    on_skin = np.count_nonzero(_chart_of((polygon,)) & _chart_of((OUTLINE,))) / _CELLS**2
    hull = cv2.convexHull(np.array(polygon, np.float32))  # a mere line marks cells too, but has no area
    return float(min(on_skin, cv2.contourArea(hull)))


def _chart_of(polygons: tuple[Polygon, ...]) -> NDArray[Any]:
    chart = np.zeros(_CELLS * _CHART_SIZE[::-1], np.uint8)
    for polygon in polygons:
        corners = np.round((np.array(polygon) - _CHART_CORNER) * _CELLS).astype(np.int32)
        cv2.fillPoly(chart, [corners], (1,))
    return chart.view(bool)
