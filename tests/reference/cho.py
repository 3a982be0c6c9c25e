"""Cho's method, plainly. Lengths are for a shorter side of 240."""

import numpy as np
from scipy import ndimage
from skimage import morphology


def cho(frame):
    smooth = ndimage.gaussian_filter(frame.astype(float), 1, mode="nearest")
    gradient = np.hypot(ndimage.sobel(smooth, 0, mode="nearest"), ndimage.sobel(smooth, 1, mode="nearest"))
    labels, _ = ndimage.label(gradient > np.sqrt(np.mean(gradient**2)), np.ones((3, 3)))
    contour = labels == np.bincount(labels.ravel())[1:].argmax() + 1
    closed = morphology.closing(contour, morphology.disk(5), mode="ignore")
    filled = ndimage.binary_fill_holes(np.pad(closed, ((0, 1), (0, 0)), constant_values=True))[:-1]
    return morphology.opening(filled, morphology.disk(5), mode="ignore")
