"""Endless variations on a few labelled frames: other faces, poses, weathers, rooms and cameras."""

from functools import cache

import cv2
import numpy as np

from thermoseg.segmentation.unet.views import CLOSE_UP, THUMBNAIL, Picture, Shape, halve, standardise

Sample = tuple[Picture, Picture]  # the network's input, and the share of each pixel that is face


class Augmenter:
    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def close_up(self, example: Picture) -> Sample:
        rng = self._rng
        scale, shift = np.exp(rng.normal(0, 0.11)), rng.normal(0, 6, 2)
        view, face = self._warp(example, CLOSE_UP, scale, shift, bend=3)
        view = self._reheat(view, face)
        if rng.random() < 0.2:
            self._occlude(view, face)
        if rng.random() < 0.4:
            view = np.maximum(view, self._room(CLOSE_UP, rng.uniform(0.2, 0.75) * view.max()))
        if rng.random() < 0.3:  # a small or distant face
            view = cv2.GaussianBlur(view, (0, 0), rng.uniform(0.4, 1.3))
        return self._record(view), face

    def gentle_close_up(self, example: Picture) -> Sample:
        """Much as it was recorded, to learn exactly where the user's labels draw the line."""
        rng = self._rng
        view, face = self._warp(example, CLOSE_UP, np.exp(rng.normal(0, 0.05)), rng.normal(0, 3, 2), bend=1)
        return standardise(view ** np.exp(rng.normal(0, 0.12))), face

    def thumbnail(self, example: Picture) -> Sample:
        rng = self._rng
        scale = np.exp(rng.uniform(-0.45, 1.45) if rng.random() < 0.7 else rng.normal(0, 0.15))
        shift = rng.uniform(-1, 1, 2) * (np.array(THUMBNAIL[::-1]) * max(scale - 0.6, 0.4) / 2)
        wall = float(np.percentile(example[0, ::8, ::8], 20)) if rng.random() < 0.6 else None
        view, face = self._warp(example, THUMBNAIL, scale, shift, bend=1, wall=wall)
        view = self._reheat(view, face)
        if rng.random() < 0.5:
            view = np.maximum(view, self._room(THUMBNAIL, rng.uniform(0.2, 0.8) * view.max()))
        if rng.random() < 0.3:  # lamps, mugs and radiators
            things = self._things(THUMBNAIL, 0.35) * rng.uniform(0.6, 1.5) * view.max()
            view = np.maximum(view, things * (1 - cv2.dilate(face, np.ones((5, 5), np.uint8))))
        if rng.random() < 0.04:
            view, face = self._room(THUMBNAIL, rng.uniform(0, 200)), np.zeros_like(face)
        return self._record(view), face

    def _warp(
        self,
        example: Picture,
        shape: Shape,
        scale: float,
        shift: Picture,
        bend: float,
        wall: float | None = None,
    ) -> Sample:
        """Mirror, turn, stretch and bend. Past the example's edge lies a plain `wall`, or the edge again."""
        rng, (rows, columns) = self._rng, shape
        angle = np.radians(rng.normal(0, 6) * (2.5 if rng.random() < 0.1 else 1))
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        linear = scale * (np.diag([rng.choice([-1, 1]), 1]) + rng.normal(0, (0.07, 0.03), (2, 2))) @ turn
        fine = 2 if scale > 1.3 else 1  # shrinking further needs more samples, or it aliases
        bends: Picture = 2 * bend * rng.standard_normal((5, 5, 2), np.float32)
        bends = cv2.resize(bends, (fine * columns, fine * rows), interpolation=cv2.INTER_CUBIC)
        centre = (np.array(example.shape[:0:-1]) - 1) / 2 + 2 * shift
        sources = cv2.transform(_grid(shape, fine) + bends, np.column_stack([linear.T, centre]))
        border = cv2.BORDER_REPLICATE if wall is None else cv2.BORDER_CONSTANT
        view, face = (
            cv2.remap(picture, sources, None, cv2.INTER_LINEAR, borderMode=border, borderValue=outside)
            for picture, outside in zip(example, (wall or 0, 0), strict=True)
        )
        if fine == 2:
            view, face = halve(view), halve(face)
        return view.astype(np.float32), face.astype(np.float32) / 255

    def _reheat(self, view: Picture, face: Picture) -> Picture:
        """Chill parts of the skin, warm or cool hair and clothes, and bend the scale of grey."""
        rng, shape = self._rng, view.shape
        gain = rng.uniform(0, 0.12) * self._mottle(shape, 4) + rng.uniform(0, 0.07) * self._mottle(shape, 12)
        if rng.random() < 0.3:
            inside = cv2.blur(face, (9, 9)) ** 2
            gain -= rng.uniform(0.1, 0.55) * inside * np.clip(self._mottle(shape, 5, 11), 0, 1.4)
        cool_and_outside = (1 - cv2.blur(face, (5, 5))) * (1 - view / (view.max() + 1))
        gain += rng.uniform(0, 0.6) * cool_and_outside * (self._mottle(shape, 3, 14) + 0.5)
        view = np.maximum(view * (1 + gain), 0)
        slopes = np.exp(rng.normal(0, 0.3, 6) + rng.normal(0, 0.5) * np.linspace(-1, 1, 6))
        curve = np.interp(
            np.arange(256), np.linspace(0, 255, 7), np.cumsum([0, *slopes]) / slopes.sum() * 255
        )
        return cv2.LUT(cv2.convertScaleAbs(view, alpha=rng.uniform(0.75, 1.2)), curve.astype(np.float32))

    def _occlude(self, view: Picture, face: Picture) -> None:
        """Hide a part behind something cold, as a lens, a scarf or a lock of hair would."""
        rng = self._rng
        cover: Picture = np.zeros(view.shape, np.float32)
        centre, axes = rng.uniform(0, view.shape[::-1]), rng.uniform((18, 12), (70, 30))
        cv2.ellipse(cover, (centre.tolist(), axes.tolist(), rng.normal(0, 40)), (1,), cv2.FILLED)
        cover = cv2.GaussianBlur(cover, (3, 3), 0)
        view += cover * (
            rng.uniform(0.05, 0.35) * view.max() * (1 + 0.2 * self._mottle(view.shape, 12)) - view
        )
        face *= 1 - cover

    def _room(self, shape: Shape, warmest: float) -> Picture:
        rng = self._rng
        clutter = 0.2 * self._mottle(shape, 2, 16) + rng.uniform(-0.7, 0.7) * self._things(shape, 1)
        return np.float32(warmest) * np.clip(0.75 + rng.random() * clutter, 0, 1.1)

    def _things(self, shape: Shape, size: float) -> Picture:
        rng, things = self._rng, np.zeros(shape, np.float32)
        for _ in range(rng.integers(1, 5)):
            box = rng.uniform(0, shape[::-1]).tolist(), (size * rng.uniform(3, 60, 2)).tolist(), 0
            if rng.random() < 0.3:
                cv2.ellipse(things, box, (rng.uniform(0.5, 1),), cv2.FILLED)
            else:
                cv2.fillConvexPoly(things, cv2.boxPoints(box).astype(np.int32), (rng.uniform(0.5, 1),))
        return cv2.GaussianBlur(things, (3, 3), 0)

    def _record(self, view: Picture) -> Picture:
        rng = self._rng
        noise = 6 * rng.random() ** 3 * rng.standard_normal(view.shape, np.float32)
        return standardise(view * rng.uniform(0.4, 1.1) + noise)

    def _mottle(self, shape: Shape, fewest: int, most: int = 0) -> Picture:
        """Smooth noise with a number of blotches each way, drawn from a range if `most` is given."""
        cells = int(self._rng.integers(fewest, most)) if most else fewest
        noise = self._rng.standard_normal((cells, cells), np.float32)
        return cv2.resize(noise, shape[::-1], interpolation=cv2.INTER_CUBIC)


@cache
def _grid(shape: Shape, fine: int) -> Picture:
    """x and y of `fine` by `fine` samples in each pixel of a view, in an example's pixels from its centre."""
    y, x = ((2 * np.arange(fine * size) + 1) / fine - size for size in shape)
    return np.dstack(np.meshgrid(x, y)).astype(np.float32)
