"""Encoding a NumPy array as a zarr v3 array of one checksummed chunk, and decoding it again.

The zarr library is not used for this. It takes milliseconds to create or open an array, which is more than
segmenting a frame takes, and it reads a missing chunk as zeros.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import Blosc, VLenUTF8, blosc
from numpy.typing import NDArray

from thermoseg.store.partial_reads import unpack_rows

blosc.use_threads = False
BLOCK_BYTES = 1 << 18  # a third quicker than blosc's own choice, and no larger
PICTURE_BLOCK_BYTES = 1 << 17  # frames are often read singly, and unpack five times as slowly as masks
MOST_BLOCK_BYTES = 1 << 22  # a longer row is cut into several blocks


def encode(array: NDArray[Any], dimensions: list[str], is_file: bool = False) -> tuple[dict[str, Any], bytes]:
    """Return the zarr metadata of an array, and the array's one compressed chunk with its checksum.

    `dimensions` are the names of the axes. An array of objects must hold text. `is_file` says that the array
    holds a file's bytes, such as a Parquet table. Those are compressed with lz4, which is quicker to unpack.
    """
    text = array.dtype == object
    plain = VLenUTF8().encode(array) if text else np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    shuffled = not (text or is_file) and array.dtype != bool  # repeated bytes pack best as they are
    width = 1 if text else array.itemsize
    # The client unpacks every row of the CSV files, which lz4 does four times as fast.
    packer, level = ("lz4", 9) if is_file else ("zstd", 1)
    shuffle, block_bytes = Blosc.BITSHUFFLE if shuffled else Blosc.NOSHUFFLE, _block_bytes(array)
    packed = Blosc(packer, level, shuffle, block_bytes).encode(plain)
    packing = {
        "cname": packer,
        "clevel": level,
        "shuffle": "bitshuffle" if shuffled else "noshuffle",
        "typesize": width,
        "blocksize": block_bytes,
    }
    layout = {"name": "vlen-utf8", "configuration": {}}
    if not text:
        layout = {"name": "bytes", "configuration": {"endian": "little"}}
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": list(array.shape),
        "data_type": "string" if text else array.dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [n or 1 for n in array.shape]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": "" if text else array.dtype.type(0).item(),
        "codecs": [layout, {"name": "blosc", "configuration": packing}, {"name": "crc32c"}],
        "dimension_names": dimensions,
    }
    return metadata, packed + _checksum(packed)


def _block_bytes(array: NDArray[Any]) -> int:
    """How many bytes of an array Blosc should compress at a time.

    Where possible that is a whole number of rows of the first axis, so that reading one picture of a stack
    unpacks few others.
    """
    row_values = prod(array.shape[1:])
    row_bytes = row_values * array.itemsize
    # Blosc shuffles a block's bits only if the number of its values is a multiple of eight.
    if row_values % 8 or not 0 < row_bytes <= MOST_BLOCK_BYTES:
        return BLOCK_BYTES
    usual = BLOCK_BYTES if array.dtype == bool else PICTURE_BLOCK_BYTES
    return max(1, usual // row_bytes) * row_bytes


def chunk_name(metadata: dict[str, Any]) -> str:
    """The file name of the only chunk of an array with this metadata, such as c.0.0."""
    return "c" + ".0" * len(metadata["shape"])


def decode(metadata: dict[str, Any], chunk: memoryview) -> NDArray[Any]:
    """The array that `encode` turned into this metadata and chunk. Raises ValueError for a bad checksum."""
    packed = _verify_chunk(chunk)
    if 0 in metadata["shape"]:
        return np.empty(metadata["shape"], metadata["data_type"].replace("string", "object"))
    if metadata["data_type"] == "string":
        return np.asarray(VLenUTF8().decode(Blosc().decode(packed)), object).reshape(metadata["shape"])
    plain = np.frombuffer(Blosc().decode(packed), np.dtype(metadata["data_type"]).newbyteorder("<"))
    return plain.reshape(metadata["shape"])


def decode_rows(metadata: dict[str, Any], chunk: memoryview, rows: Sequence[int]) -> list[NDArray[Any]]:
    """The given rows of an encoded stack of pictures. The other rows are not decompressed."""
    dtype, shape = np.dtype(metadata["data_type"]).newbyteorder("<"), metadata["shape"][1:]
    unpacked = unpack_rows(_verify_chunk(chunk), prod(shape) * dtype.itemsize, rows)
    return [np.frombuffer(row, dtype).reshape(shape) for row in unpacked]


def _verify_chunk(chunk: memoryview) -> memoryview:
    """A chunk's bytes without the checksum at their end. Raises ValueError if that does not match."""
    packed = chunk[:-4]
    if _checksum(packed) != chunk[-4:]:
        raise ValueError("its checksum does not match")
    return packed


def _checksum(content: bytes | memoryview) -> bytes:
    uncopied = np.frombuffer(content, np.uint8)  # the library takes an array, but no memoryview
    return int(google_crc32c.value(uncopied)).to_bytes(4, "little")
