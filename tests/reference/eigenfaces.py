"""Leave-one-out eigenfaces, the plain way: one SVD for each fold."""

import numpy as np


def fold_distances(gallery, probes, left_out, variance=0.95):
    """(row, frame): from each row's probe `left_out` to every gallery frame, in the others' eigenfaces."""
    others = np.delete(gallery, left_out, axis=0).astype(float)
    others = others[others.any(axis=1)]
    mean = others.mean(axis=0)
    _, singular, axes = np.linalg.svd(others - mean, full_matrices=False)
    held = np.concatenate([[0], np.cumsum(singular**2)])
    axes = axes[: np.argmax(held >= variance * held[-1])]
    points = (gallery - mean) @ axes.T
    return np.array([np.linalg.norm(points - axes @ (row[left_out] - mean), axis=1) for row in probes])


def distances(gallery, probes, variance=0.95):
    """(row, probe, frame). A probe's distance to its own frame is there too, and is no pair."""
    return np.stack([fold_distances(gallery, probes, i, variance) for i in range(len(gallery))], axis=1)


def kinds_of_pairs(subjects, sessions):
    """(probe, frame): "genuine", "impostor", or "" for no pair."""
    kinds = np.full((len(subjects), len(subjects)), "impostor")
    for probe, frame in np.argwhere(subjects[:, None] == subjects):
        has_several = len(set(sessions[subjects == subjects[probe]])) > 1
        is_pair = sessions[probe] != sessions[frame] if has_several else probe != frame
        kinds[probe, frame] = "genuine" if is_pair else ""
    return kinds
