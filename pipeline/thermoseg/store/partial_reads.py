"""Decompressing only some rows of an array.

A Blosc chunk is a header, the offset of each of its blocks, and the blocks, each compressed on its own. So a
few of the blocks under a new header are a valid chunk too. numcodecs has no call for that.
"""

import struct
from collections.abc import Sequence

import numpy as np
from numcodecs import Blosc

# Version, the packer's version, flags, item size; then the bytes unpacked, of a block, and packed.
_HEADER = struct.Struct("<4B3i")
_NOT_PACKED = 0x2  # a flag: the bytes follow as they are, without offsets


def unpack_rows(packed: memoryview, row_bytes: int, rows: Sequence[int]) -> list[memoryview]:
    """The bytes of the given rows of a Blosc chunk, in which each row is `row_bytes` long."""
    version, packer, flags, item_bytes, whole, block_bytes, _ = _HEADER.unpack_from(packed)
    if flags & _NOT_PACKED:
        firsts = [_HEADER.size + row * row_bytes for row in rows]
        return [packed[first : first + row_bytes] for first in firsts]

    starts = np.frombuffer(packed, "<i4", -(-whole // block_bytes), _HEADER.size)
    in_file = np.append(np.sort(starts), len(packed))  # threads store blocks in any order
    ends = in_file[np.searchsorted(in_file, starts, side="right")]
    needed = np.zeros(len(starts), bool)
    for row in rows:
        needed[row * row_bytes // block_bytes : ((row + 1) * row_bytes - 1) // block_bytes + 1] = True
    needed[0] |= not needed[: whole // block_bytes].any()  # a chunk must hold a block that is not cut short

    blocks = [packed[start:end] for start, end in zip(starts[needed], ends[needed], strict=True)]
    offsets = np.cumsum([_HEADER.size + 4 * len(blocks), *map(len, blocks)]).astype("<i4")
    size = int(np.minimum(block_bytes, whole - block_bytes * np.flatnonzero(needed)).sum())
    header = _HEADER.pack(version, packer, flags, item_bytes, size, block_bytes, offsets[-1])
    plain = memoryview(Blosc().decode(b"".join([header, offsets[:-1].tobytes(), *blocks])))
    left_out = block_bytes * np.cumsum(~needed)
    firsts = [row * row_bytes - left_out[row * row_bytes // block_bytes] for row in rows]
    return [plain[first : first + row_bytes] for first in firsts]
