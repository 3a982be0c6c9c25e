"""What a camera's software draws into its pictures: cross-hairs, boxes, readings and a scale bar."""

import cv2
import numpy as np
from numpy.random import Generator

from thermoseg.phantoms.surfaces import Field, Frame

_FINE = 2  # strokes are drawn at this many times the picture's resolution


def with_screen_marks(rng: Generator, picture: Frame, aim: Field, size: float) -> Frame:
    """Return a copy of the picture with cross-hairs about `size` pixels wide at `aim` (x, y).

    Readings and a scale bar may be drawn too.
    """
    rows, columns = picture.shape
    strokes = np.zeros((_FINE * rows, _FINE * columns), np.uint8)
    thickness = int(rng.integers(1, 4) if rng.random() < 0.75 else 2 + size / 8)
    _draw_marker(rng, strokes, (_FINE * aim).astype(int), max(3, int(_FINE * size / 2)), thickness)
    for _ in range(rng.integers(0, 3)):
        x, y = rng.integers((-20, 0), strokes.shape[::-1]).tolist()
        text = f"{rng.choice(['', 'Max ', 'SP1 ', 'e='])}{rng.uniform(10, 40):.1f}{rng.choice(['', ' C'])}"
        cv2.putText(strokes, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.35, 0.9), (255,))

    marked = picture.astype(np.float32)
    if rng.random() < 0.3:
        left, width = int(rng.choice([0.03, 0.9]) * columns), max(2, int(rng.uniform(0.02, 0.07) * columns))
        bar = marked[rows // 8 : -rows // 8, left : left + width]
        bar[:] = np.linspace(255, 0, len(bar))[:, None]
    # Under a palette, white and black may be read as any level.
    ink, border = rng.uniform(0, 255, 2) if rng.random() < 0.3 else rng.permutation([255, 0])
    layers = (
        [(cv2.dilate(strokes, np.ones((2 * thickness + 1,) * 2, np.uint8)), border)]
        if rng.random() < 0.6
        else []
    )
    for layer, level in [*layers, (strokes, ink)]:
        cover = cv2.resize(layer, (columns, rows), interpolation=cv2.INTER_AREA) / np.float32(255)
        marked += cover * (level - marked)
    return marked.astype(np.uint8)


def _draw_marker(rng: Generator, strokes: Frame, aim: Field, reach: int, thickness: int) -> None:
    gap = int(rng.uniform(0, 0.45) * reach)
    for direction in np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]):
        start, end = (aim + gap * direction).tolist(), (aim + reach * direction).tolist()
        cv2.line(strokes, start, end, (255,), thickness)
    if rng.random() < 0.4:
        cv2.circle(strokes, aim.tolist(), gap, (255,), thickness)
    if rng.random() < 0.25:
        half = (reach * rng.uniform(0.8, 3, 2)).astype(int)
        cv2.rectangle(strokes, (aim - half).tolist(), (aim + half).tolist(), (255,), thickness)
