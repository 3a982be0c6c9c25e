"""Checks and unpacks the frames that users pass: NumPy arrays, masked arrays, lists and DataArrays."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from thermoseg.errors import UsageError
from thermoseg.segmentation.method import SMALLEST_SIDE, Window
from thermoseg.segmentation.scaling import STORED_AS

FRAMES_AT_ONCE = 64  # of a stack: read together if the stack is lazy, and given to a batched method


def as_frames(frames: Any) -> NDArray[Any]:
    """A user's frame or stack as a NumPy array of numbers, or a UsageError that says what is wrong.

    Pixels that a masked array hides become NaN, or 0 in 8 bits.
    """
    try:
        values = np.asarray(frames)
    except TypeError as error:  # such as a Dataset, or a tensor on a GPU
        raise UsageError(f"a frame must be an array: {error}") from None
    except ValueError:
        raise UsageError("the frames of a stack must have one size: segment them one by one") from None
    if values.dtype.kind not in "uif":
        raise UsageError(f"a frame must hold numbers, not {values.dtype}; thermoseg.read_frame reads a file")
    if values.ndim < 2 or min(values.shape[-2:]) < SMALLEST_SIDE:
        colour = ""
        if values.shape[-1:] in ((3,), (4,)):
            colour = "; thermoseg.read_frame turns false colour into values"
        raise UsageError(
            f"a frame is (y, x), at least {SMALLEST_SIDE} pixels a side, not {values.shape}{colour}"
        )
    if np.ma.is_masked(frames):  # 8 bits must stay so, or they would be stretched
        return np.where(np.ma.getmaskarray(frames), 0 if values.dtype == np.uint8 else np.nan, values)
    return values


def as_window(window: Window | None) -> Window | None:
    """A user's `window` as two floats, or a UsageError unless both are finite and the lower comes first."""
    if window is None:
        return None
    with suppress(TypeError, ValueError):
        low, high = map(float, window)
        if -np.inf < low < high < np.inf:
            return low, high
    raise UsageError("window: write two finite values, the lower first, as in (20, 38)")


def iterate_pictures(stack: Any) -> Iterator[ArrayLike]:
    """The 2-D pictures of any collection, or the one picture given. A lazy stack is read in parts."""
    if plane := plane_dimensions(stack):
        stack = stack.transpose(..., *plane)
    if getattr(stack, "ndim", 0) == 2:
        return iter([stack])
    if getattr(stack, "ndim", 0) == 3:
        return chain.from_iterable(
            np.asanyarray(stack[at : at + FRAMES_AT_ONCE]) for at in range(0, len(stack), FRAMES_AT_ONCE)
        )
    return chain(stack)


def plane_dimensions(array: Any) -> list[str]:
    """The names of a DataArray's row and column dimensions. Empty for anything but a DataArray."""
    if "xarray" not in sys.modules or not isinstance(array, sys.modules["xarray"].DataArray):
        return []
    return ["y", "x"] if {"y", "x"} <= set(array.dims) else list(array.dims[-2:])


def frame_types(frames: Any) -> Iterable[str]:
    """The name of the dtype that each frame had in its file, for a DataArray from `thermoseg.open`.

    That call casts frames of several dtypes to one, and these names let a caller undo the cast. For any other
    input each name is "", and the names may never end.
    """
    if not (plane := plane_dimensions(frames)):
        return repeat("")
    leading = {name: size for name, size in frames.sizes.items() if name not in plane}
    return list(frame_types_variable(frames).set_dims(leading).values.flat)


def frame_types_variable(frames: Any) -> Any:
    """The names that `frame_types` gives for a DataArray, as an xarray Variable that dask can split.

    Each is the name of the dtype that a frame had in its file, as NumPy text. Unless `thermoseg.open` stacked
    frames of several dtypes, the Variable is a single "".
    """
    plain = sys.modules["xarray"].Variable
    if (types := frames.coords.get(STORED_AS)) is None:
        return plain((), "")
    return plain(types.dims, np.array(types.values.tolist(), str))
