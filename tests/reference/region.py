"""The rectangular region of interest, plainly."""

import numpy as np
from scipy import ndimage
from skimage import feature


def canny(image, sigma, low, high):
    """With thresholds as shares of the strongest gradient."""
    smooth = ndimage.gaussian_filter(image, sigma, mode="nearest")
    strongest = np.hypot(ndimage.sobel(smooth, 0), ndimage.sobel(smooth, 1)).max()
    return feature.canny(image, sigma, low * strongest, high * strongest, mode="nearest")


def grow(start, stop, least, limit):
    missing = min(least, limit) - (stop - start)
    if missing > 0:
        start, stop = start - missing // 2, stop + missing - missing // 2
    shift = max(-start, 0) - max(stop - limit, 0)
    return start + shift, stop + shift


def face_region(frame):
    """(top, bottom, left, right), and the mask of what is declared background."""
    (rows, columns), scale = frame.shape, min(frame.shape) / 240
    signature = np.pad(frame.sum(axis=0, dtype=float), columns, mode="edge")
    slope = np.diff(ndimage.gaussian_filter1d(signature, 0.05 * columns)[columns:-columns])
    right = slope.argmin() + 1
    left = slope[: right - 1].argmax() + 1 if right > 1 else 0
    box = np.ones(round(0.15 * rows))
    slope = np.diff(ndimage.convolve1d(frame[:, left:right].sum(axis=1, dtype=float), box, mode="nearest"))
    top = slope[: round(rows / 2)].argmax() + 1

    start = rows - round(rows / 3)
    levels = frame[start:] // 64 * 64 + 32.0
    blurred = ndimage.gaussian_filter(levels, 2.5 * scale, mode="constant", radius=round(12 * scale))
    y, x = np.nonzero(canny(blurred, scale, 0.2, 0.7))
    a, b, c = np.polyfit(x, y + start, 2) if len(set(x)) >= 3 else (0, 0, rows)
    parabola = np.polyval((a, b, c), np.arange(columns))
    lowest = parabola[[left, right - 1]].mean() if a > 0 else parabola[left:right].max()

    top, bottom = grow(top, int(np.clip(round(lowest), top + 1, rows)), round(135 * scale), rows)
    left, right = grow(left, right, round(90 * scale), columns)
    background = np.arange(rows)[:, None] > parabola
    background[:, left:right] = np.arange(rows)[:, None] >= bottom
    return (top, bottom, left, right), background
