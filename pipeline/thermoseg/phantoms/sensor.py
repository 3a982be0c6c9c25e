"""What optics, a sensor and a camera's software make of a scene's heat."""

import cv2
import numpy as np
from numpy.random import Generator

from thermoseg.phantoms.surfaces import Field, Frame, log_uniform, mottle


def good_camera(rng: Generator, heat: Field) -> Frame:
    """Return the frame that a sharp, quiet camera with a fixed gain makes of a scene's `heat`."""
    unit = min(heat.shape) / 240
    glow = cv2.blur(heat, (round(14 * unit) | 1,) * 2)
    heat = 0.92 * cv2.GaussianBlur(heat, (0, 0), unit * rng.uniform(0.8, 1.3)) + 0.08 * glow
    noise = rng.uniform(1.2, 2.6) * rng.standard_normal(heat.shape, np.float32)
    return _levels(rng.uniform(0.93, 1.08) * heat + noise + rng.normal(0, 0.7, heat.shape[1]))


def any_camera(rng: Generator, heat: Field, coarsest: float, noisiest: float = 7.0) -> Frame:
    """Return the frame that a random camera, good or bad, makes of a scene's `heat`.

    The camera's own pixels are up to `coarsest` times as wide as the frame's, and its noise has a standard
    deviation of up to `noisiest`.
    """
    shape = heat.shape
    coarse = log_uniform(rng, 1, coarsest) if rng.random() < 0.55 else 1.0
    heat = cv2.GaussianBlur(heat, (0, 0), coarse * log_uniform(rng, 0.3, 0.8 if coarse > 2 else 1.3))
    if rng.random() < 0.1:  # motion
        heat = cv2.blur(heat, (2 * int(rng.integers(1, 2 + int(coarsest / 3))) + 1, 1))
    if coarse > 1.1:
        heat = cv2.resize(heat, None, fx=1 / coarse, fy=1 / coarse, interpolation=cv2.INTER_LINEAR)
    halo: Field = cv2.blur(heat, (int(rng.integers(1, 6)) * 2 + 1,) * 2) - heat
    heat = heat + halo * float(
        rng.uniform(0, 0.25) if rng.random() < 0.75 else -rng.uniform(0, 1)
    )  # or sharpening
    heat += rng.uniform(0, 6) * mottle(rng, heat.shape, (3, 3))
    heat += log_uniform(rng, 0.2, noisiest) * rng.standard_normal(heat.shape, np.float32)
    if rng.random() < 0.3:
        stripes = (1, heat.shape[1]) if rng.random() < 0.6 else (len(heat), 1)
        heat += rng.uniform(0, 3) * rng.standard_normal(stripes, np.float32)
    frame = _tone(rng, heat)
    if rng.random() < 0.15:
        quality = cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 90))
        frame = np.asarray(cv2.imdecode(cv2.imencode(".jpg", frame, quality)[1], cv2.IMREAD_GRAYSCALE))
    if frame.shape != shape:
        how = cv2.INTER_LINEAR if rng.random() < 0.9 else cv2.INTER_NEAREST_EXACT
        frame = np.asarray(cv2.resize(frame, shape[::-1], interpolation=how), np.uint8)
    return frame


def _tone(rng: Generator, heat: Field) -> Frame:
    """Map `heat` to 0..255 by a random span and curve, as a person or an automatic gain would choose them."""
    low = rng.uniform(-25, 25) if rng.random() < 0.7 else 25 + 140 * rng.random() ** 1.5
    high = rng.uniform(205, 300) if rng.random() < 0.87 else rng.uniform(185, 215)
    high = max(high, low + 60)
    if rng.random() < 0.06:  # something far hotter has taken most of the scale
        high *= log_uniform(rng, 1.3, 5)
    elif (hottest := float(heat.max())) > 340 and rng.random() < 0.7:
        high = hottest
    frame = _levels((heat - np.float32(low)) * np.float32(255 / (high - low)))
    slopes = np.exp(rng.normal(0, 0.15, 6) + rng.normal(0, 0.35) * np.linspace(-1, 1, 6))
    curve = np.interp(np.arange(256), np.linspace(0, 255, 7), np.cumsum([0, *slopes]) / slopes.sum())
    if rng.random() < 0.2:  # equalised, up to a plateau
        counts = np.minimum(np.bincount(frame[::2, ::2].ravel(), minlength=256), frame.size / 250)
        curve += rng.uniform(0.3, 1) * (np.cumsum(counts) / counts.sum() - curve)
    return np.asarray(cv2.LUT(frame, _levels(255 * curve)), np.uint8)


def _levels(values: Field) -> Frame:
    return np.asarray(np.clip(values + 0.5, 0, 255).astype(np.uint8))
