"""Wrap a user's own functions as a `Method`, which the rest of thermoseg treats like a built-in method."""

from functools import cache
from typing import Any, Protocol

from numpy.typing import NDArray
from pydantic import ConfigDict

from thermoseg.job.functions.calls import FunctionMasks, Keywords, call_fit, call_load, call_segment
from thermoseg.job.functions.declaration import Declaration, FunctionRole, UserFunction, as_declaration
from thermoseg.job.functions.example_sample import Sampler
from thermoseg.segmentation.method import Applied, Arrays, Frame, Method, Progress, Segmented, Step, Trainer
from thermoseg.settings import Settings

_sampler = cache(Sampler)  # methods with the same sampler share a pass over the examples


class KeywordSettings(Settings):
    """The parameters of a user's method. Any keyword is accepted, and is kept in `model_extra`."""

    model_config = ConfigDict(extra="allow")


class FunctionRunner(Protocol):
    """Something that calls a user's functions, either in this process or in a separate one."""

    def segment(self, frames: NDArray[Any], model: Arrays | None, keywords: Keywords) -> FunctionMasks: ...

    def fit(self, sample: Arrays, keywords: Keywords) -> Arrays: ...


def as_method(
    name: str, method: Declaration, keywords: Keywords, runner: FunctionRunner, version: str, fit_version: str
) -> Method[KeywordSettings]:
    """Return a `Method` that has `runner` call the user's segment, load and fit functions.

    `version` goes into the keys of the masks, and `fit_version` into those of the models. The `Method` refers
    to the user's code only through `runner`, so a worker need not unpickle that code.
    """
    adapter, trainer = _MethodAdapter(runner, method.batched), None
    if method.fit:
        sampler = _sampler(method.most_frames)
        trainer = Trainer(
            sampler.summarise,
            sampler.merge,
            adapter.finalise,
            reads=tuple(method.keywords_of("fit", keywords)),
            version=fit_version,
            most_frames=method.most_frames,
        )
    options: dict[str, Any] = {"input": method.input, "batched": method.batched, "timed": adapter.timed}
    return Method(name, version, KeywordSettings, adapter.segment, trainer, **options)


def in_this_process(
    function: UserFunction, roles: tuple[FunctionRole, ...], keywords: Keywords
) -> Method[KeywordSettings]:
    """Return a `Method` that calls a user's function directly, so that tracebacks and debuggers work.

    `thermoseg.segment` and `thermoseg.fit` use this. `roles` says which of the user's segment, load and fit
    functions will be called. Raises a `UsageError` if `keywords` do not suit those functions.
    """
    method = as_declaration(function)
    method.check(roles, keywords, method.__name__)
    return as_method(method.__name__, method, keywords, _InProcessRunner(method), "", "")


class _MethodAdapter:
    """Wraps a `FunctionRunner` in functions with the arguments that `Method` and `Trainer` pass."""

    def __init__(self, runner: FunctionRunner, batched: bool) -> None:
        self.runner, self.batched = runner, batched

    def timed(self, frames: Frame, params: KeywordSettings, model: Arrays | None) -> list[Applied]:
        masks, confidences, seconds = self.runner.segment(frames, model, params.model_extra or {})
        return [Applied(Segmented(*found), seconds) for found in zip(masks, confidences, strict=True)]

    def segment(
        self, given: Frame, params: KeywordSettings, model: Arrays | None, _: list[Step] | None
    ) -> Any:
        results = [
            applied.result for applied in self.timed(given if self.batched else given[None], params, model)
        ]
        return results if self.batched else results[0]

    def finalise(self, sample: Arrays, params: KeywordSettings, _: Progress) -> Arrays:
        return self.runner.fit(sample, params.model_extra or {})


class _InProcessRunner:
    """Calls a user's functions in this process, and loads the model once."""

    def __init__(self, method: Declaration) -> None:
        self.method = method
        self.loaded: list[Any] | None = None

    def segment(self, frames: NDArray[Any], model: Arrays | None, keywords: Keywords) -> FunctionMasks:
        if self.loaded is None:
            self.loaded = call_load(self.method, model, keywords)
        return call_segment(self.method, frames, self.loaded, self.method.keywords_of("segment", keywords))

    def fit(self, sample: Arrays, keywords: Keywords) -> Arrays:
        return call_fit(self.method, sample, keywords)
