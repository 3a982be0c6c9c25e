"""Describe crops with SIFT, and run the repeats of the verification experiment."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thermoseg.recognition.options import Matching, Modality, Sift
from thermoseg.recognition.sift import Features, describe
from thermoseg.stages.tasks.picks import Picks
from thermoseg.store.groups import Store


def describe_crops(store: Store, group: str, picks: Picks, modality: Modality, sift: Sift) -> None:
    found = [describe(picture, sift) for picture in picks.crops(store, modality)]
    arrays = {name: np.concatenate([getattr(each, name) for each in found]) for name in Features._fields}
    store.write(group, arrays | {"counts": np.array([len(each.descriptors) for each in found])})


@lru_cache(1)
def _read_features(url: str, parts: tuple[str, ...]) -> list[Features]:
    features: list[Features] = []
    for arrays in map(Store(url).read_all, parts):
        ends = arrays["counts"].cumsum()[:-1]
        features += map(Features, *(np.split(arrays[name].copy(), ends) for name in Features._fields))
    return features


def run_repeat(
    store: Store,
    parts: tuple[str, ...],
    order: NDArray[np.intp],
    subjects: NDArray[np.intp],
    seed: int,
    repeat: int,
    matching: Matching,
) -> tuple[int, Any]:
    from thermoseg.recognition import experiment  # late: the client imports this file, and needs no numba

    features = _read_features(store.url, parts)
    return repeat, experiment.run_repeat([features[at] for at in order], subjects, seed, repeat, matching)


def summarise(store: Store, group: str, parts: tuple[str, ...], repeats: list[Any]) -> None:
    from thermoseg.recognition import experiment

    store.write(group, attributes={"figures": experiment.summarise(repeats), "parts": parts})
