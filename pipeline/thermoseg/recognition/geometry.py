"""The geometric check of two pictures: how many of their features match, and lie in the same arrangement."""

import numpy as np
from numpy.typing import NDArray

from thermoseg.recognition.kernels import largest_agreement
from thermoseg.recognition.sift import Features

_ROLLS = np.array([-0.15, 0, 0.15])  # radians that the head may have rolled, beyond the keypoints' angles
_SIZE_RATIO = 1.5  # between matched keypoints, at most
_SLACK = 0.05  # of the face's size
_STRETCH = 0.2  # of the distance between two keypoints: faces are not rigid
_FLOOR = 0.6  # the cosine below which a match weighs nothing
_FEW = 30  # keypoints; added to each count, so that a chance match among few cannot score high


def agreement(probe: Features, enrolled: Features) -> float:
    """How well two pictures' features match and lie in the same arrangement, from 0 to 1.

    The score depends on the two pictures alone, and so means the same for enrolled people and for strangers.
    """
    if not (len(probe.descriptors) and len(enrolled.descriptors)):
        return 0.0
    cosines = _unit_length(probe.descriptors) @ _unit_length(enrolled.descriptors).T
    partner = cosines.argmax(axis=1)
    similarity = cosines[np.arange(len(partner)), partner]
    probe_points, enrolled_points = (
        probe.keypoints.astype(np.float64),
        enrolled.keypoints[partner].astype(np.float64),
    )
    matched = np.flatnonzero(
        (similarity >= cosines.max(axis=0)[partner])
        & (np.abs(np.log(enrolled_points[:, 2] / probe_points[:, 2])) < np.log(_SIZE_RATIO))
    )
    matched = matched[np.unique(partner[matched], return_index=True)[1]]  # a tie counts once
    probe_points, enrolled_points = probe_points[matched], enrolled_points[matched]
    weights = np.maximum(similarity[matched].astype(np.float64) - _FLOOR, 0) / (1 - _FLOOR)
    turns = enrolled_points[:, 3] - probe_points[:, 3] + _ROLLS[:, None]
    sources, targets = (each[:, :2].T.copy() for each in (probe_points, enrolled_points))
    agreeing = largest_agreement(sources, targets, np.cos(turns), np.sin(turns), weights, _SLACK, _STRETCH)
    return float(agreeing / np.sqrt((len(probe.descriptors) + _FEW) * (len(enrolled.descriptors) + _FEW)))


def _unit_length(descriptors: NDArray[np.uint8]) -> NDArray[np.float32]:
    values = descriptors.astype(np.float32)
    values /= np.maximum(np.sqrt(np.einsum("ij,ij->i", values, values)), 1)[:, None]
    return values
