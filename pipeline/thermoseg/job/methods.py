"""Turn the `[methods]` tables of a job into methods that are ready to run."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID, uuid4

from thermoseg.errors import UsageError
from thermoseg.job import sweeps
from thermoseg.job.model_file import Model, check_model, window_for
from thermoseg.job.options import Job, MethodTable
from thermoseg.measures.region_options import OwnRegions
from thermoseg.segmentation import PRETRAINED, get_method
from thermoseg.segmentation.method import Method
from thermoseg.settings import Settings, unknown


@dataclass(frozen=True)
class Variant:
    """A method with its parameters, as one job runs it. A job may run one method as several variants."""

    method: Method[Any]
    params: Settings
    pinned: Model | None = None  # the model from the table's `model` file, so that nothing is fitted
    built_in: bool = True  # False for a user's function
    candidates: tuple["Variant", ...] = ()  # of a sweep; the other fields are then the first candidate's
    swept: dict[str, Any] = field(default_factory=dict)  # a candidate's own values, such as {"mu": 0.2}
    regions: OwnRegions = field(default_factory=dict)  # the user's own, which are measured with the masks

    @property
    def needs_fitting(self) -> bool:
        return self.method.trainer is not None and self.pinned is None


@dataclass(frozen=True)
class External:
    """A method whose masks another program made. `folders` holds the masks' folder by dataset name."""

    folders: dict[str, str]


def resolve_methods(job: Job, except_for: Collection[str] = ()) -> dict[str, Variant | External]:
    """Return the job's methods by name, with parameters checked, and models and functions loaded.

    The methods named in `except_for` are left out.
    """
    names = [name for name in job.method_names if name not in except_for]
    return {name: _resolve_method(job, name, job.methods.get(name, MethodTable())) for name in names}


def _resolve_method(job: Job, name: str, table: MethodTable) -> Variant | External:
    where, keywords = f"methods.{name}", table.model_extra or {}
    for key in ("frame_timeout", "fit_timeout"):
        if getattr(table, key) and table.function is None:
            raise UsageError(f"{where}: {key} applies only to a function")
    if table.masks is not None:
        if keywords or table.model or table.sweep:
            raise UsageError(f"{where}: a folder of masks takes no other setting")
        if isinstance(table.masks, dict):
            return External(table.masks)
        several = len(job.datasets) > 1
        return External(
            {dataset: f"{table.masks}/{dataset}" if several else table.masks for dataset in job.datasets}
        )
    if table.function is not None:
        from thermoseg.job.functions.loading import check_fit_settings

        check_fit_settings(name, table)
    run_id = uuid4()
    if not (lists := _lists_to_sweep(name, table)):
        return _make_variant(job, name, table, run_id)
    candidates = tuple(
        replace(_make_variant(job, name, table.model_copy(update=values), run_id), swept=swept)
        for swept, values in sweeps.candidates(keywords, lists, where)
    )
    return replace(candidates[0], candidates=candidates)


def _lists_to_sweep(name: str, table: MethodTable) -> sweeps.ParameterLists:
    """Return those of a method's list-valued parameters whose values are to be tried one by one.

    The result holds each list by its parameter's name, and is empty if nothing is swept.
    """
    where, lists = f"methods.{name}", sweeps.lists_in(table.model_extra or {})
    if table.sweep is not None:
        return sweeps.lists_named(lists, table.sweep, where)
    if table.function is None or not lists:
        return lists  # no parameter of a built-in method is a list
    from thermoseg.job.functions.loading import functions_of

    return sweeps.lists_for_single_values(lists, functions_of(name, table), where)


def _make_variant(job: Job, name: str, table: MethodTable, run_id: UUID) -> Variant:
    """Return the `Variant` for a method's table in which no parameter is swept.

    Variants with the same `run_id` share the processes in which a user's function runs.
    """
    where, keywords = f"methods.{name}", table.model_extra or {}
    pinned = None if table.model is None else Model.load(table.model)
    if table.function is not None:
        from thermoseg.job.functions.loading import declaration_of, method_of

        if pinned:
            table = table.model_copy(update=pinned.keywords_for(declaration_of(name, table), keywords))
        job_folders = [job.out, job.store, *(dataset.path for dataset in job.datasets.values())]
        method: Method[Any] = method_of(name, table, list(filter(None, job_folders)), run_id)
    else:
        method = get_method(table.base or name)
        keys = [*method.params.model_fields, *MethodTable.model_fields]
        if unknown_keys := [key for key in keywords if key not in keys]:
            raise UsageError(f"{where}: {unknown('key', unknown_keys[0], keys)}")
    if pinned:
        check_model(method, pinned, keywords, table.model)
    chosen = pinned.keywords_for(method, keywords) if pinned and not method.is_own else table.model_extra
    params = method.params.parse(chosen or {}, where)
    for dataset, settings in job.datasets.items():
        window_for(pinned, settings.window, f"{where}, on {dataset}")
    method.check_installed(pinned is None)
    regions = job.regions if method.name == PRETRAINED else {}
    return Variant(method, params, pinned, built_in=table.function is None, regions=regions)
