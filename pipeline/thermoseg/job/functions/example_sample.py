"""The bounded sample of labelled frames that a user's `fit` gets.

A sample is a dict of arrays, so that workers can send and merge samples like any method's summary. Each
example has two entries: the frame under the example's hash, and the mask under that hash and `MASK_SUFFIX`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thermoseg.sampling import sample_by_count
from thermoseg.segmentation.method import Arrays
from thermoseg.store.keys import key_of_arrays

FACE, VOID = 1, 2  # the codes of a mask's pixels; the background is 0
MASK_SUFFIX = " labels"


@dataclass(frozen=True)
class Sampler:
    """Keeps the `most_frames` examples of lowest hash, whatever the order and the shards of the examples."""

    most_frames: int

    def summarise(self, examples: Iterable[tuple[NDArray[Any], NDArray[np.bool_]]]) -> Arrays:
        """Return a sample of at most `most_frames` of the `examples`, each a frame with its reference.

        A reference that has void pixels comes as a masked array, which hides those pixels.
        """
        sample: Arrays = {}
        for frame, mask in examples:
            codes = np.where(np.ma.getmaskarray(mask), VOID, np.asarray(mask)).astype(np.uint8)
            example_hash = key_of_arrays({"frame": frame, "labels": codes})
            sample[example_hash] = np.array(frame)  # a view would keep the frame's whole block alive
            sample[example_hash + MASK_SUFFIX] = codes
        return self.merge([sample])

    def merge(self, samples: Sequence[Arrays]) -> Arrays:
        """Join several samples into one, which keeps the `most_frames` examples of lowest hash."""
        arrays = {name: array for sample in samples for name, array in sample.items()}
        kept = sample_by_count(_example_hashes(arrays), self.most_frames)
        return {name: arrays[name] for example in kept for name in (example, example + MASK_SUFFIX)}


def examples_in(sample: Arrays) -> tuple[list[NDArray[Any]], list[NDArray[np.bool_]]]:
    """Return a sample's frames and masks. A mask with void pixels is a masked array that hides them."""
    hashes = _example_hashes(sample)
    frames = [sample[example].copy() for example in hashes]
    return frames, [_decode_mask(sample[example + MASK_SUFFIX]) for example in hashes]


def _example_hashes(sample: Arrays) -> list[str]:
    return [name for name in sample if not name.endswith(MASK_SUFFIX)]


def _decode_mask(codes: NDArray[np.uint8]) -> NDArray[np.bool_]:
    face, void = codes == FACE, codes == VOID
    return np.ma.MaskedArray(face, void) if void.any() else face
