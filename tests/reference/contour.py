"""The active contour, plainly: every pixel, every iteration, in double precision."""

import numpy as np
from scipy import ndimage


def rectangle(shape, top, bottom, left, right):
    inside = np.zeros(shape, bool)
    inside[top:bottom, left:right] = True
    return inside


def ellipse(shape, top, bottom, left, right):
    y, x = np.indices(shape) + 0.5
    return np.hypot((2 * y - top - bottom) / (bottom - top), (2 * x - left - right) / (right - left)) <= 1


def signed_distance(inside):
    """Positive inside. The outline runs between pixels, and along the frame's edge if it meets it."""
    within = ndimage.distance_transform_edt(np.pad(inside, 1))[1:-1, 1:-1]
    return np.where(inside, within - 0.5, 0.5 - ndimage.distance_transform_edt(~inside))


def curvature(phi):
    """div(grad phi / |grad phi|), written out, by central differences."""
    p = np.pad(phi, 1, mode="edge")
    x, y = (p[1:-1, 2:] - p[1:-1, :-2]) / 2, (p[2:, 1:-1] - p[:-2, 1:-1]) / 2
    xx, yy = p[1:-1, 2:] - 2 * phi + p[1:-1, :-2], p[2:, 1:-1] - 2 * phi + p[:-2, 1:-1]
    xy = (p[2:, 2:] + p[:-2, :-2] - p[2:, :-2] - p[:-2, 2:]) / 4
    squared = x * x + y * y
    return np.clip((xx * y * y - 2 * xy * x * y + yy * x * x) / (squared * np.sqrt(squared) + 1e-12), -1, 1)


def chan_vese(frame, start, mu=0.1, iterations=200, step=0.6, tolerance=1e-3):
    """The warmer side of the contour that grows from the mask `start`."""
    image, phi, step = frame.astype(float), signed_distance(start), step * min(frame.shape) / 240
    for _ in range(iterations):
        inside = phi > 0
        if inside.all() or not inside.any():
            break
        force = (image - image[~inside].mean()) ** 2 - (image - image[inside].mean()) ** 2
        if not force.any():
            break
        change = step * (force / np.abs(force).max() + mu * curvature(phi))
        if np.sqrt(np.mean(change**2)) < tolerance:
            break
        phi += change
    inside = phi > 0
    if inside.all() or not inside.any() or image[inside].mean() == image[~inside].mean():
        return np.zeros_like(inside)
    return inside if image[inside].mean() > image[~inside].mean() else ~inside
