"""A fitted model as a file that users keep, and the checks that a model suits a method and its frames."""

import io
import json
import os
import zlib
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from thermoseg.errors import UsageError
from thermoseg.job.functions.declaration import Declaration
from thermoseg.segmentation.method import Arrays, Method, Window
from thermoseg.store.keys import Hashes, as_numbers

MODEL_FORMAT = 3  # 2 added the window and the frames, and 3 the parameters
OWN_FUNCTION = "a function of your own"  # stands for the method, which a job may give any name


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted method, as `thermoseg.fit` returns it and `thermoseg.segment` takes it.

    Attributes
    ----------
    method : str
        The name of the method that was fitted.
    arrays : dict of str to ndarray
        What was learnt.
    window : (float, float) or None
        The window that the training frames were scaled with, if any.
    frames : ndarray
        Hashes of the training frames, so that no run scores the model on those frames.
    params : dict
        The parameters that the model segments with, unless others are given.

    Examples
    --------
    The examples of the methods go on from here.

    >>> import thermoseg
    >>> from thermoseg.phantoms import draw_phantom
    >>> frame, reference, _ = draw_phantom(0, 0)
    >>> model = thermoseg.fit([frame], [reference], "method1")
    >>> model.method, list(model.arrays)
    ('method1', ['threshold'])
    """

    method: str
    arrays: Arrays
    window: Window | None = None  # that the training frames were scaled with
    # The hashes of the training frames, so that no run scores the model on those frames.
    frames: Hashes = field(default_factory=lambda: as_numbers([]))
    params: dict[str, Any] = field(default_factory=dict)  # to segment with, unless others are given

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file: an ``.npz`` archive of plain arrays, without pickle.

        Parameters
        ----------
        path : str or path-like
            The file to write. An earlier file there is replaced.

        Examples
        --------
        >>> model.save("method1.npz")
        >>> mask = thermoseg.segment(frame, "method1", model="method1.npz")
        """
        self.write(content := io.BytesIO())  # first, so that a refusal destroys no file
        Path(path).write_bytes(content.getvalue())

    def write(self, file: BinaryIO) -> None:
        """Write what `save` writes, but to an open file.

        Parameters
        ----------
        file : binary file object
            Where to write.

        Examples
        --------
        >>> with open("method1.npz", "wb") as file:
        ...     model.write(file)
        """
        header: dict[str, Any] = {"thermoseg_format": MODEL_FORMAT, "thermoseg_method": self.method}
        if self.window:
            header["thermoseg_window"] = np.array(self.window, float)
        header["thermoseg_frames"] = np.sort(self.frames)
        header["thermoseg_params"] = json.dumps(self.params, default=_as_json)
        np.savez_compressed(file, allow_pickle=False, **header, **self.arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
        """Read a model that was saved, or exported from a run. Nothing in the file is run as code.

        Parameters
        ----------
        path : str or path-like
            The model's file.

        Returns
        -------
        model : Model

        Raises
        ------
        ThermosegError
            If the file is missing, damaged, no model, or from a newer thermoseg.

        Examples
        --------
        >>> model.save("method1.npz")
        >>> thermoseg.Model.load("method1.npz").method
        'method1'
        """
        try:
            with Path(path).open("rb") as file, np.load(file, allow_pickle=False) as content:
                arrays = dict(content)
            model_format, method = int(arrays.pop("thermoseg_format")), str(arrays.pop("thermoseg_method"))
            frames, window = np.asarray(arrays.pop("thermoseg_frames", ()), np.uint64).ravel(), None
            params = dict(json.loads(str(arrays.pop("thermoseg_params", "{}"))))
            if "thermoseg_window" in arrays:
                low, high = arrays.pop("thermoseg_window")
                window = float(low), float(high)
        except OSError as error:
            raise UsageError(f"{path}: {error.strerror}") from None
        except (BadZipFile, EOFError, KeyError, RuntimeError, TypeError, ValueError, zlib.error):
            raise UsageError(f"{path}: is not a thermoseg model, or is damaged") from None
        if model_format > MODEL_FORMAT:
            raise UsageError(
                f"{path}: has model format {model_format}, newer than this thermoseg reads: upgrade it"
            )
        return cls(method, arrays, window, frames, params)

    def keywords_for(self, method: Method[Any] | Declaration, given: dict[str, Any]) -> dict[str, Any]:
        """Return the parameters to segment with: the `given` ones, and for the rest the model's own.

        Saved parameters that act only in fitting are left out.
        """
        if isinstance(method, Declaration):
            saved = method.keywords_of("segment", self.params) | method.keywords_of("load", self.params)
            return saved | given
        fixed = method.trainer.reads if method.trainer else ()
        return _merge_nested({key: value for key, value in self.params.items() if key not in fixed}, given)


def _merge_nested(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Return `base` with `changes`, so that a change of `region.row_box` keeps the rest of `region`."""
    return base | {
        key: _merge_nested(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }


def _as_json(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise UsageError(f"a model's file cannot hold the parameter {value!r}: use numbers, text or lists")


def check_model(method: Method[Any], model: Model, given: Collection[str], file: str | None) -> None:
    """Refuse a model that was fitted for another method, or a `given` parameter that acts only in fitting.

    `file` is the model's file, if any, for the error's message.
    """
    if model.method != (OWN_FUNCTION if method.is_own else method.name):
        raise UsageError(f"{file or 'the model'} was fitted for {model.method}, not for {method.name}")
    # A function's own declaration tells which keywords its fit shares with its other parts.
    fixed = method.trainer.reads if method.trainer and not method.is_own else ()
    if ineffective := [key for key in given if key in fixed]:
        raise UsageError(f"{method.name}: {ineffective[0]} cannot change a fitted model: set it when fitting")


def window_for(model: Model | None, given: Window | None, where: str) -> Window | None:
    """Return the range of values to scale frames by for a model: the `given` window, or else the model's.

    A window other than the model's is allowed only if the two do not overlap, which shows that the frames are
    in another unit. `where` begins the error's message for any other window.
    """
    if model is None or model.window is None:
        return given
    if given is None:
        return model.window
    if given != model.window and given[0] < model.window[1] and model.window[0] < given[1]:
        raise UsageError(
            f"{where}: the model was fitted with the window {list(model.window)}, not {list(given)}: "
            "leave the window out, or fit again"
        )
    return given


def check_units(values: NDArray[Any], window: Window) -> None:
    """Refuse a frame that has no value inside a model's `window`, since it is likely in another unit."""
    if not ((values > window[0]) & (values < window[1])).any():
        raise UsageError(
            f"the model was fitted with the window {list(window)}, and the frame has no value inside it: "
            "give that window in the frame's units"
        )
