"""MATLAB files: one array of frames, numbered variables or cells of one frame each, or a sensor's log.

A sensor's log is a 2-D array of many small frames, which lie one on each row or one below another.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from thermoseg.errors import NotThermalError, UnreadableError
from thermoseg.segmentation.method import SMALLEST_SIDE
from thermoseg.sources.formats.array_log import decode_array_log, doubt_about_array, is_log_of
from thermoseg.sources.formats.base import Decoded, FrameShape, Pixels, check_size
from thermoseg.sources.formats.colour import is_one_picture

_NUMERIC = re.compile(rb"double|single|u?int\d+")
_CHUNK_CACHE_BYTES = 1 << 27  # a compressed chunk may span many frames
_NUMBER = re.compile(r"\d+")


class _MatlabArray(NamedTuple):
    """A numeric array, indexed in MATLAB's order of axes. In version 7.3, values are read on demand."""

    name: str
    stored: Any
    is_transposed: bool = False  # HDF5 has the axes the other way round

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.stored.shape[::-1] if self.is_transposed else self.stored.shape)

    def take(self, *index: Any) -> Pixels:
        return np.asarray(self.stored[index[::-1]].T if self.is_transposed else self.stored[index])


def decode(file: BinaryIO, frame_shape: FrameShape | None) -> Decoded:
    """Open a .mat file. `frame_shape` settles which axis of a stack counts the frames."""
    from scipy.io.matlab import matfile_version

    found = _hdf5_arrays(file) if matfile_version(file)[0] == 2 else _classic_arrays(file)
    arrays = _arrays_of_frames(found, frame_shape)
    first = arrays[0]
    if len(arrays) == 1 and frame_shape and is_log_of(frame_shape, first.shape):
        return decode_array_log(first.shape, first.take, frame_shape)
    frames = [(array, index) for array in arrays for index in _frame_indices(array, frame_shape)]

    def read(indices: Sequence[int]) -> Iterator[Pixels]:
        for number in indices:
            array, index = frames[number]
            yield array.take(*index)

    return Decoded(len(frames), read, doubt=doubt_about_array(first.shape, frame_shape))


def _classic_arrays(file: BinaryIO) -> Iterator[_MatlabArray]:
    """Yield each numeric array in a file from before version 7.3, also from within structs and cells."""
    from scipy.io import loadmat

    def walk(name: str, value: Any) -> Iterator[_MatlabArray]:
        if not isinstance(value, np.ndarray):
            return
        if value.dtype.names:
            for field in value.dtype.names:
                yield from walk(f"{name}.{field}", value[field])
        elif value.dtype == object:
            for number, cell in enumerate(value.ravel("F"), 1):
                yield from walk(name if value.size == 1 else f"{name}{{{number}}}", cell)
        elif value.dtype.kind in "uif":
            yield _MatlabArray(name, value)

    for name, value in loadmat(file, mat_dtype=True).items():
        if not name.startswith("__"):
            yield from walk(name, value)


def _hdf5_arrays(file: BinaryIO) -> Iterator[_MatlabArray]:
    """Yield each numeric array in a file of version 7.3, also from within structs and cells."""
    import h5py

    root = h5py.File(file, rdcc_nbytes=_CHUNK_CACHE_BYTES)

    def members(prefix: str, group: Any) -> Iterator[_MatlabArray]:
        for name in group:
            # Names in # are MATLAB's own, and links may lead to other files.
            if not name.startswith("#") and isinstance(group.get(name, getlink=True), h5py.HardLink):
                yield from walk(prefix + name, group[name])

    def walk(name: str, value: Any) -> Iterator[_MatlabArray]:
        if isinstance(value, h5py.Group):
            yield from members(f"{name}.", value)
        elif h5py.check_ref_dtype(value.dtype):
            for number, cell in enumerate(value[()].ravel(), 1):
                yield from walk(f"{name}{{{number}}}", root[cell])
        elif value.external or value.is_virtual:
            raise UnreadableError(f"the values of {name} lie in other files")
        elif value.dtype.kind in "uif" and _NUMERIC.fullmatch(np.bytes_(value.attrs.get("MATLAB_class", ""))):
            yield _MatlabArray(name, value, is_transposed=True)

    return members("", root)


def _arrays_of_frames(found: Iterator[_MatlabArray], frame_shape: FrameShape | None) -> list[_MatlabArray]:
    """Return the arrays that hold frames, in the order of the numbers in their names.

    The file is refused unless those are one array, or one series such as Frame1 and Frame2. Other arrays that
    have only two values are taken for masks, and are passed over.
    """

    def may_hold_frames(array: _MatlabArray) -> bool:
        is_log = frame_shape is not None and is_log_of(frame_shape, array.shape)
        return is_log or sum(size >= SMALLEST_SIDE for size in array.shape) >= 2

    arrays = list(filter(may_hold_frames, found))
    if not _is_one_series(arrays):
        arrays = [array for array in arrays if not _has_two_values(array)]
    if not arrays:
        raise NotThermalError("a MATLAB file with no array that could be a frame")
    if not _is_one_series(arrays):
        names = ", ".join(array.name for array in arrays[:5])
        raise UnreadableError(
            f"several of its arrays could be frames ({names}); keep one with save(file, 'name') in MATLAB"
        )
    return sorted(arrays, key=lambda array: [int(number) for number in _NUMBER.findall(array.name)])


def _is_one_series(arrays: list[_MatlabArray]) -> bool:
    """Whether the arrays' names differ only in their numbers, as Frame1 and Frame2 do."""
    return len({_NUMBER.sub("", array.name) for array in arrays}) == 1


def _has_two_values(array: _MatlabArray) -> bool:
    if len(array.shape) != 2:
        return False
    check_size(array.shape[0], array.shape[1])
    return len(np.unique(array.stored)) <= 2


def _frame_indices(array: _MatlabArray, frame_shape: FrameShape | None) -> list[tuple[Any, ...]]:
    """Return the index that picks each frame out of an array.

    The array may be (y, x), (y, x, frame), (y, x, colour, frame), or (frame, y, x) as Python saves it.
    """
    shape, whole = array.shape, slice(None)
    if len(shape) == 3 and _has_frames_first(array, frame_shape):
        check_size(shape[1], shape[2])
        return [(number, whole, whole) for number in range(shape[0])]
    check_size(shape[0], shape[1])
    if len(shape) == 2:
        return [(whole, whole)]
    if len(shape) == 3:
        if shape[2] == 3 and _is_colour(array.take(whole, whole, whole)):
            return [(whole, whole, whole)]
        return [(whole, whole, number) for number in range(shape[2])]
    if len(shape) == 4 and shape[2] in (1, 3):
        return [(whole, whole, whole, number) for number in range(shape[3])]
    raise UnreadableError(f"{array.name} has size {shape}; save it as (y, x, frame)")


def _has_frames_first(array: _MatlabArray, frame_shape: FrameShape | None) -> bool:
    """Whether a 3-D array is (frame, y, x). Refuse it if neither its size nor `frame_shape` tells.

    MATLAB's users put the frames last and Python's put them first, and the file does not say which.
    """
    first, middle, last = array.shape
    if min(first, last) < SMALLEST_SIDE:
        return first < SMALLEST_SIDE
    if frame_shape in ((first, middle), (middle, last)):
        return frame_shape != (first, middle)
    raise UnreadableError(
        f'{array.name} has size {array.shape}: set frame_size = "{middle}x{first}" if that is {last} frames, '
        f'or "{last}x{middle}" if it is {first}'
    )


def _is_colour(planes: Pixels) -> bool:
    if planes.dtype.kind == "f" and 0 <= planes.min() <= planes.max() <= 1:  # as im2double leaves a picture
        planes = (planes * 255).round().astype(np.uint8)
    return is_one_picture(planes)
