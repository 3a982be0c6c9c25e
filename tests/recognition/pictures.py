"""Quick stand-ins for segmented faces: an oval with a texture of its own for each subject."""

import cv2
import numpy as np


def textured_face(subject, frame):
    own = np.random.default_rng(subject).normal(size=(120, 100))
    passing = np.random.default_rng([subject, frame, 1]).normal(size=own.shape)
    grey = 150 + 150 * cv2.GaussianBlur(own + 0.4 * passing, (0, 0), 2)
    y, x = np.mgrid[-60:60, -50:50]
    return (grey.clip(1, 255) * (np.hypot(y / 55, x / 42) < 1)).astype(np.uint8)
