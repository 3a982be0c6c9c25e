"""Method 2's clean-up, plainly, with the paper's Canny outlines. Lengths are for a shorter side of 240."""

import numpy as np
from scipy import ndimage
from skimage import feature, morphology

PAD = 10


def isolate_face(warm, centre):
    joined = ndimage.binary_dilation(warm, np.ones((3, 3)))
    joined = ndimage.binary_erosion(joined, np.ones((2, 2)), border_value=1, origin=-1)
    padded, (y, x) = np.pad(joined, PAD), np.add(centre, PAD)
    outlines = ndimage.binary_dilation(feature.canny(padded.astype(float)), np.ones((3, 3)))
    labels, count = ndimage.label(outlines, np.ones((3, 3)))
    if not count:
        return np.zeros_like(warm)
    each = [labels == label for label in range(1, count + 1)]
    enclosing = [filled for filled in map(ndimage.binary_fill_holes, each) if filled[y, x]]
    if enclosing:
        filled = max(enclosing, key=np.sum)
    else:
        long = [outline for outline in each if 2 * outline.sum() >= max(map(np.sum, each))]
        nearest = min(long, key=lambda outline: np.hypot(*(np.argwhere(outline) - (y, x)).T).min())
        filled = ndimage.binary_fill_holes(nearest)
    face = ndimage.binary_erosion(filled, np.ones((5, 5)))[PAD:-PAD, PAD:-PAD]
    return face & ~morphology.opening(face & ~joined, morphology.disk(10), mode="ignore")
