import numpy as np
import pytest
from numcodecs import Blosc, blosc

from thermoseg.store import arrays
from thermoseg.store import partial_reads as partial


@pytest.mark.parametrize("dtype", ["bool", "u1", "u2", "f4", "f8"])
@pytest.mark.parametrize("shape", [(1, 16, 16), (9, 17, 19), (32, 128, 128), (21, 121, 163), (3, 600, 701)])
@pytest.mark.parametrize("levels", [2, 256])  # 8-bit noise does not pack
def test_rows_equal_those_of_the_whole_array(dtype, shape, levels):
    random = np.random.default_rng(0)
    stack = random.integers(levels, size=shape).astype(dtype)
    metadata, chunk = arrays.encode(stack, ["frame", "y", "x"])
    for rows in ([0], [len(stack) - 1], range(len(stack)), random.integers(len(stack), size=4).tolist()):
        found = arrays.decode_rows(metadata, memoryview(chunk), rows)
        assert np.array_equal(found, stack[rows]) and found[0].dtype == dtype


def test_only_the_needed_blocks_are_unpacked_in_whatever_order_threads_stored_them(monkeypatch):
    stack = np.random.default_rng(0).integers(9, size=(200, 1 << 16), dtype=np.uint8)
    monkeypatch.setattr(blosc, "use_threads", True)
    packed = Blosc("zstd", 1, blocksize=1 << 17).encode(stack)
    monkeypatch.undo()
    first, last = partial.unpack_rows(packed, 1 << 16, [5, 190])
    assert (bytes(first), bytes(last)) == (stack[5].tobytes(), stack[190].tobytes())
    assert len(first.obj) == 2 << 17


@pytest.mark.parametrize(("shape", "dtype"), [((480, 640), np.uint16), ((240, 320), np.uint8)])
def test_reading_one_frame_unpacks_no_part_of_another(shape, dtype):
    stack = np.random.default_rng(0).integers(9, size=(5, *shape), dtype=dtype)
    _, chunk = arrays.encode(stack, ["frame", "y", "x"])
    for number, frame in enumerate(stack):
        (row,) = partial.unpack_rows(memoryview(chunk)[:-4], frame.nbytes, [number])
        assert bytes(row.obj) == frame.tobytes()


def test_pictures_of_an_odd_size_pack_as_well_as_others():
    stack = np.random.default_rng(0).integers(8, size=(27, 480, 640), dtype=np.uint16)
    even, odd = (len(arrays.encode(each, ["frame", "y", "x"])[1]) for each in (stack, stack[:, 1:, 1:]))
    assert odd < 1.02 * even
