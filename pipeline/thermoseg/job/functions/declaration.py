"""The decorator `thermoseg.method`, by which users say what their function takes and how it is trained."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args

from thermoseg.errors import UsageError

UserFunction = Callable[..., Any]
FunctionRole = Literal["segment", "load", "fit"]
FrameInput = Literal["grey", "raw"]
MOST_FRAMES = 500


@dataclass(frozen=True)
class Declaration:
    """A user's segment function, with its load and fit functions and the options of `thermoseg.method`.

    Calling a declaration calls the segment function, so a decorated function works as before.
    """

    segment: UserFunction
    input: FrameInput = "grey"
    batched: bool = False
    load: UserFunction | None = None
    fit: UserFunction | None = None
    most_frames: int = MOST_FRAMES

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.segment(*arguments, **keywords)

    @property
    def __name__(self) -> str:
        return str(getattr(self.segment, "__name__", "<lambda>"))

    def keywords_of(self, role: FunctionRole, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Return those of `keywords` that the segment, load or fit function accepts, as `role` says."""
        if (function := getattr(self, role)) is None:
            return {}
        if (signature := _signature_or_none(function)) is None:
            return dict(keywords)
        names = list(signature.parameters)
        count = len(self._positional_arguments(role))
        takes_all = any(
            parameter.kind == parameter.VAR_KEYWORD for parameter in signature.parameters.values()
        )
        return {
            key: value
            for key, value in keywords.items()
            if key in names[count:] or (takes_all and key not in names)
        }

    def check(self, roles: tuple[FunctionRole, ...], keywords: Mapping[str, Any], where: str) -> None:
        """Raise a `UsageError` if `keywords` lacks an argument that a function needs, or has one too many.

        `roles` says which of the user's segment, load and fit functions will be called. `where` begins the
        error's message.
        """
        taken = {key for role in get_args(FunctionRole) for key in self.keywords_of(role, keywords)}
        used = {key for role in roles for key in self.keywords_of(role, keywords)}
        if "fit" not in roles and (only_for_fit := sorted(taken - used)):
            raise UsageError(f"{where}: {only_for_fit[0]} cannot change a fitted model: set it when fitting")
        unknown = {key: value for key, value in keywords.items() if key not in taken}
        for role in roles:
            function = getattr(self, role)
            if function is None or (signature := _signature_or_none(function)) is None:
                continue
            given = self._positional_arguments(role)
            own = self.keywords_of(role, keywords)
            try:
                signature.bind(*given, **own, **unknown)
            except TypeError as error:
                subject = "" if role == "segment" else f"its {role} "
                arguments = " and ".join([*given, str(own | unknown)])
                raise UsageError(f"{where}: {subject}cannot be called with {arguments}: {error}") from None

    def _positional_arguments(self, role: FunctionRole) -> list[str]:
        """Describe the positional arguments of the user's segment, load or fit function, as `role` says.

        There is one phrase for each argument, such as "a frame", for use in an error's message.
        """
        if role == "fit":
            return ["frames", "masks"]
        if role == "load":
            return ["what fit returned"] if self.fit else []
        frames = "a stack of frames" if self.batched else "a frame"
        if self.load or self.fit:
            return [frames, f"what {'load' if self.load else 'fit'} returned"]
        return [frames]


def method(
    segment: UserFunction | None = None,
    *,
    input: FrameInput = "grey",
    batched: bool = False,
    load: UserFunction | None = None,
    fit: UserFunction | None = None,
    most_frames: int = MOST_FRAMES,
) -> Any:
    """Declare what a segmentation function of your own takes, and how it is trained.

    A plain function from one 8-bit frame to a mask needs no declaration. Either kind can be given to
    `segment`, `fit` and `run`, or named in a job file. The function, `fit` and `load` each get those of the
    method's parameters that they name as keywords.

    Parameters
    ----------
    segment : callable, optional
        The function that segments. Leave it out to use `method` as a decorator with arguments. The
        function's second argument is what `load` returned, or else what `fit` returned, if either is given.
    input : {"grey", "raw"}, optional
        What the function and `fit` get: frames scaled from 0 to 255, or frames in their own values.
    batched : bool, optional
        If true, the function takes a (frame, y, x) stack, and returns the masks, or the masks and their
        confidences.
    load : callable, optional
        Prepares what the function needs, such as a network. It runs once in a process for each model, and
        gets the result of `fit` if there is a `fit`.
    fit : callable, optional
        ``fit(frames, masks)`` gets two lists, and returns the model as a dict of arrays.
    most_frames : int, optional
        The most training frames that `fit` gets.

    Returns
    -------
    declared : callable
        The function with its declaration or, without `segment`, a decorator that makes one.

    Examples
    --------
    A threshold that is learnt from the training frames:

    >>> import numpy as np
    >>> import thermoseg
    >>> from thermoseg.phantoms import draw_phantom
    >>> def learn_level(frames, masks):
    ...     skin = np.concatenate([frame[mask] for frame, mask in zip(frames, masks)])
    ...     return {"level": np.array(np.percentile(skin, 5))}
    >>> @thermoseg.method(fit=learn_level)
    ... def above_level(frame, model):
    ...     return frame > model["level"]
    >>> frame, reference, _ = draw_phantom(0, 0)
    >>> model = thermoseg.fit([frame], [reference], above_level)
    >>> mask = thermoseg.segment(frame, above_level, model=model)
    >>> print(mask[reference].mean() > 0.9)
    True
    """
    if input not in get_args(FrameInput):
        raise UsageError(f'thermoseg.method: input is "grey" or "raw", not {input!r}')
    if not isinstance(batched, bool):
        raise UsageError(f"thermoseg.method: batched is True or False, not {batched!r}")
    if not isinstance(most_frames, int) or most_frames < 1:
        raise UsageError(f"thermoseg.method: most_frames is a whole number from 1, not {most_frames!r}")
    for name, function in {"segment": segment, "load": load, "fit": fit}.items():
        if function is not None and not callable(function):
            raise UsageError(f"thermoseg.method: {name} must be a function, not {function!r}")
    declare = partial(Declaration, input=input, batched=batched, load=load, fit=fit, most_frames=most_frames)
    return declare if segment is None else declare(segment)


def as_declaration(function: UserFunction) -> Declaration:
    """Return a function's declaration. An undecorated function takes one grey frame."""
    if isinstance(function, partial) and isinstance(function.func, Declaration):
        raise UsageError(f"{function.func.__name__}: give keywords in the method's table, not by partial")
    return function if isinstance(function, Declaration) else Declaration(function)


def _signature_or_none(function: UserFunction) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except ValueError:  # a compiled function may have none
        return None
