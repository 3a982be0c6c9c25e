"""Names made from content, so that equal work has one name and changed work another."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

KEY_LENGTH = 24  # hex digits: 96 bits
Hashes = NDArray[np.uint64]


def key_of(*parts: object) -> str:
    """The key of plain values: text, numbers, bytes and tuples of them."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:KEY_LENGTH]


def as_numbers(keys: Iterable[str]) -> Hashes:
    """The first 64 bits of each key, in the keys' order: how many of them are held or compared at once."""
    return np.frombuffer(bytes.fromhex("".join(key[:16] for key in keys)), ">u8").astype(np.uint64)


def key_of_array(array: NDArray[Any]) -> str:
    digest = hashlib.sha256(f"{array.dtype.str}{array.shape}".encode())
    digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()[:KEY_LENGTH]


def key_of_arrays(arrays: Mapping[str, NDArray[Any]]) -> str:
    return key_of(*((name, key_of_array(arrays[name])) for name in sorted(arrays)))
