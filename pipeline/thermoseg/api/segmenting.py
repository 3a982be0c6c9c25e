"""`thermoseg.segment`: masks for frames in memory, without a job or a store."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from thermoseg.api.arrays import (
    FRAMES_AT_ONCE,
    as_frames,
    as_window,
    frame_types_variable,
    plane_dimensions,
)
from thermoseg.errors import UsageError
from thermoseg.job.functions.declaration import as_declaration
from thermoseg.job.functions.own_methods import in_this_process
from thermoseg.job.model_file import Model, check_model, check_units, window_for
from thermoseg.segmentation import PRETRAINED, get_method
from thermoseg.segmentation.apply import Input, apply_method, skips_faceless_frame
from thermoseg.segmentation.method import Frame, Mask, Method, Window
from thermoseg.segmentation.scaling import as_stored, to_grey
from thermoseg.segmentation.scene import prepare_quickly
from thermoseg.settings import Settings, unknown
from thermoseg.sources.options import Polarity, as_white_hot

AnyModel = Model | str | os.PathLike[str] | None
AnyMethod = str | Callable[..., Any]  # a built-in one's name, or a function of the user's


def segment(
    frame: Any,
    method: AnyMethod = PRETRAINED,
    *,
    model: AnyModel = None,
    window: Window | None = None,
    polarity: Polarity | None = None,
    **params: Any,
) -> Any:
    """Find the faces in a frame, or in each frame of a stack.

    Parameters
    ----------
    frame : (y, x) or (frame, y, x) array_like, or xarray.DataArray
        Grey levels, counts or degrees, at least 16 pixels a side. Pixels that a masked array hides count as
        NaN, or as 0 in 8 bits.
    method : str or callable, optional
        ``"pretrained"``, ``"cho"``, ``"pavlidis"``, ``"chan_vese"``, ``"method1"``, ``"method2"`` or
        ``"unet"``; or a function of your own, as described under `thermoseg.method`.
    model : Model, str or path-like, optional
        A result of `fit`, or a saved model's file. ``"pavlidis"``, ``"method1"`` and ``"unet"`` need one.
        A model brings the window and the parameters that it was fitted with.
    window : (float, float), optional
        The frame's values that become black and white for the method, such as ``(20, 38)`` for degrees.
        By default 8-bit frames stay as they are, and any other frame is scaled by its own content.
    polarity : {"white-hot", "black-hot"}, optional
        Whether higher values are hotter or colder. By default they are hotter, and a frame that looks
        black-hot is refused.
    **params
        The method's parameters, as in a job file, such as ``contour={"mu": 0.3}``.

    Returns
    -------
    mask : ndarray of bool, or xarray.DataArray
        True on faces, in the shape of `frame`. A DataArray gives a DataArray, which is lazy if `frame` is.

    Raises
    ------
    ThermosegError
        If the frame, the method, the model or a parameter cannot be used. The message says why.

    See Also
    --------
    measure : The temperatures of the faces.
    run : Segment a whole dataset, and keep the results.

    Examples
    --------
    >>> import thermoseg
    >>> from thermoseg.phantoms import draw_phantom
    >>> frame, reference, _ = draw_phantom(subject=0, frame=0)
    >>> mask = thermoseg.segment(frame)
    >>> mask.shape, mask.dtype
    ((240, 320), dtype('bool'))
    >>> print((mask == reference).mean() > 0.95)
    True

    A published method, with one parameter changed:

    >>> mask = thermoseg.segment(frame, "method2", contour={"mu": 0.3})
    """
    chosen, settings, fitted = prepare_method(method, model, params)
    if polarity not in (None, *get_args(Polarity)):
        raise UsageError(unknown("polarity", str(polarity), list(get_args(Polarity))))
    window = window_for(fitted, as_window(window), chosen.name)
    segment_array = partial(_segment_stack, chosen, settings, fitted, window, polarity)
    if plane := plane_dimensions(frame):
        whole = frame.chunk(dict.fromkeys(plane, -1)) if frame.chunks else frame
        masks = sys.modules["xarray"].apply_ufunc(
            segment_array,
            whole,
            frame_types_variable(frame),
            input_core_dims=[plane, []],
            output_core_dims=[plane],
            dask="parallelized",
            output_dtypes=[bool],
            keep_attrs=False,
        )
        return masks.transpose(*frame.dims).rename("mask")
    return segment_array(frame)


def prepare_method(
    given: AnyMethod, model: AnyModel, params: dict[str, Any]
) -> tuple[Method[Any], Settings, Model | None]:
    """The method, its checked parameters and its loaded model, from the arguments of `segment`.

    The model is None if none was given. Raises a `UsageError` if the three do not go together.
    """
    file = None
    if model is not None and not isinstance(model, Model):
        file, model = os.fspath(model), Model.load(model)
    if callable(given):
        params = model.keywords_for(as_declaration(given), params) if model else params
        method: Method[Any] = in_this_process(given, ("segment", "load"), params)
        defaults = method.params()
        if model is not None and method.trainer is None:
            raise UsageError(f"{method.name} has no fit, and so takes no model")
    else:
        method, defaults = method_with_defaults(given)
    name = method.name
    if params and given == PRETRAINED:
        raise UsageError(
            f'{name} has no parameters: for {next(iter(params))}, name a method, as in "method2"'
        )
    if model is None and method.trainer and not method.trainer.optional:
        raise UsageError(f"{name} needs a model: fit one with thermoseg.fit, or export one from a run")
    if model:
        check_model(method, model, params, file)
        params = params if method.is_own else model.keywords_for(method, params)
    return method, method.params.parse(params, name) if params else defaults, model


@lru_cache
def method_with_defaults(name: str) -> tuple[Method[Any], Settings]:
    """The built-in method called `name`, and that method's default parameters."""
    method = get_method(name)
    method.check_installed(False)
    return method, method.params()


def _segment_stack(
    method: Method[Any],
    params: Settings,
    model: Model | None,
    window: Window | None,
    polarity: Polarity | None,
    frames: ArrayLike,
    types: ArrayLike = "",
) -> Mask:
    """The masks of an array of one or more frames, in the array's shape.

    `types` names each frame's own dtype where frames of several dtypes were stacked, and is otherwise "".
    """

    def masks_of(part: Iterable[NDArray[Any]]) -> list[Mask]:
        inputs = [method_input(method, model, window, polarity, values) for values in part]
        found = apply_method(method, params, model.arrays if model else None, inputs)
        return [applied.result.mask for applied in found]

    stack = as_frames(frames)
    if stack.ndim == 2:
        return masks_of([as_stored(stack, str(types))])[0]
    flat, kinds = stack.reshape(-1, *stack.shape[-2:]), np.broadcast_to(types, stack.shape[:-2]).ravel()
    masks = np.empty(flat.shape, bool)
    size = (
        FRAMES_AT_ONCE if method.batched else 1
    )  # a frame is best segmented while it is in the processor's cache
    for kind in set(kinds):
        positions = np.flatnonzero(kinds == kind)
        for start in range(0, len(positions), size):
            part = positions[start : start + size]
            for at, mask in zip(part, masks_of(as_stored(flat[at], kind) for at in part), strict=True):
                masks[at] = mask
    return masks.reshape(stack.shape)


def method_input(
    method: Method[Any],
    model: Model | None,
    window: Window | None,
    polarity: Polarity | None,
    values: NDArray[Any],
) -> Input:
    """Prepare one frame for a method: its white-hot values, its working scale, and whether it lacks a face.

    Raises a UsageError if the frame looks black-hot and no `polarity` is given.
    """
    if polarity == "black-hot":
        values = as_white_hot(values)
    scene = prepare_quickly(values)
    if polarity is None and scene.black_hot:
        raise UsageError(
            'a frame shows a dark face on a bright ground: pass polarity="black-hot", '
            'or polarity="white-hot" if it is right as it is'
        )
    if window and not skips_faceless_frame(method, scene.no_face):
        return Input(values, scale_by_window(values, window, model), scene.no_face)
    return Input(values, scene.grey, scene.no_face)


def scale_by_window(values: NDArray[Any], window: Window, model: Model | None) -> Frame:
    """The frame scaled so that the two values of `window` become 0 and 255.

    If the window is the model's own, a frame with no value inside the window is refused, since it is likely
    in another unit.
    """
    if model and window == model.window:
        check_units(values, window)
    return to_grey(values, window)
