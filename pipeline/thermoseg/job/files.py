"""Load a job from a job file or a dataset's folder, apply the caller's options, and make paths absolute."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from thermoseg.disk import IS_WINDOWS
from thermoseg.errors import UsageError
from thermoseg.job.options import Dataset, Job
from thermoseg.progress import log
from thermoseg.sources.filesystems.location import Location

PathArgument = str | os.PathLike[str]
MethodsArgument = Sequence[str | Callable[..., Any]] | Mapping[str, Any]

BACKSLASH_ADVICE = r"write a Windows path in single quotes, as in 'C:\faces'"


def load_job(target: PathArgument | Mapping[str, Any]) -> Job:
    """Return the checked job for a .toml file, for a mapping of the same form, or for one dataset's path.

    Relative paths start from the job file's folder, or else from the current folder.
    """
    if isinstance(target, Mapping):
        return _with_absolute_paths(Job.parse(dict(target), "job"), Path.cwd())
    if not os.fspath(target).lower().endswith(".toml"):
        if Path(target).name.lower() == "manifest.csv":
            raise UsageError(f"{target} is a manifest: give the folder that holds it")
        location = Location(os.fspath(target))
        return Job.parse({"datasets": {location.name: {"path": location.url}}}, "")
    path = Path(target).expanduser()
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        is_bad_escape = re.search("Unescaped|hex value|Escaped character", str(error))
        advice = f"; {BACKSLASH_ADVICE}" if is_bad_escape else ""
        raise UsageError(f"{path}: is not valid TOML: {error}{advice}") from None
    return _with_absolute_paths(Job.parse(values, str(path)), path.absolute().parent)


def with_settings(job: Job, **changes: Any) -> Job:
    """Return a job with some top-level settings replaced, and checked again."""
    return Job.parse(dict(job) | changes, "")


def with_overrides(
    job: Job,
    out: PathArgument | None = None,
    methods: MethodsArgument | None = None,
    external: Mapping[str, PathArgument] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    labels: PathArgument | None = None,
    folds: int | str | None = None,
    frame_size: str | None = None,
) -> Job:
    """Return a job with the options that all commands share, such as `--out`. None changes nothing."""
    if labels is not None:
        given = {"labels": os.fspath(labels)}
        job = with_settings(job, datasets={name: dict(entry) | given for name, entry in job.datasets.items()})
    if frame_size is not None:
        sized = {"frame_size": Dataset.parse({"path": "", "frame_size": frame_size}, "").frame_size}
        job = with_settings(job, datasets={name: dict(entry) | sized for name, entry in job.datasets.items()})
    added: dict[str, Any] = {name: {"masks": os.fspath(folder)} for name, folder in (external or {}).items()}
    select = job.select and (*job.select, *added)
    if methods is not None:
        named = _methods_by_name(methods)
        select = (*named, *added)
        added |= {
            name: {"function": definition} if callable(definition) else definition
            for name, definition in named.items()
            if definition
        }
    if folds is not None:
        checked = {"folds": Dataset.parse({"path": "", "folds": folds}, "").folds}
        datasets = job.datasets.items()
        job = with_settings(
            job,
            datasets={
                name: entry if entry.train_on else entry.model_copy(update=checked)
                for name, entry in datasets
            },
        )
    cluster = job.cluster.overridden(workers, scheduler)
    out = job.out if out is None else os.fspath(out)
    return _with_absolute_paths(
        with_settings(job, out=out, select=select, methods=job.methods | added, cluster=cluster), Path.cwd()
    )


def _methods_by_name(methods: MethodsArgument) -> dict[str, Any]:
    """Return the caller's methods by name, each with its function or table, or None if it is only named."""
    if isinstance(methods, Mapping):
        return dict(methods)
    listed = methods.split(",") if isinstance(methods, str) else methods
    named: dict[str, Any] = {}
    for method in listed:
        if isinstance(method, str):
            named[method.strip()] = None
        elif (name := getattr(method, "__name__", "<lambda>")) == "<lambda>" or name in named:
            raise UsageError(f"name the function {method!r}, as in methods={{'mine': function}}")
        else:
            named[name] = method
    return named


def with_moved_paths(job: Job, out: Path) -> Job:
    """Return a recorded job whose OUT has been moved to `out`, with its other paths brought up to date.

    A dataset or another file may have been moved along with the OUT. So a path is changed if something now
    lies at the same place relative to `out` as the path had relative to the old OUT.
    """
    old_out = os.path.realpath(job.out or out)

    def follow_move(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: follow_move(entry) for key, entry in value.items()}
        if not isinstance(value, str) or not Path(value).root:
            return value
        old = os.path.realpath(value)
        if Path(old).anchor != Path(old_out).anchor:  # on another drive
            return value
        new = Path(os.path.normpath(out / os.path.relpath(old, old_out)))
        in_project = bool(Path(os.path.commonpath([old, old_out])).name)
        if str(new) == old or not (in_project and (new.exists() or _holds_module(new.parent, new.name))):
            return value
        log.info("%s was moved or copied: taking %s for %s", out, new, value)
        return str(new)

    if old_out == str(out):
        return job
    return with_settings(
        job, out=str(out), **follow_move(job.model_dump(mode="json", include={"datasets", "methods"}))
    )


def _holds_module(folder: Path, function: str) -> bool:
    """Whether `folder` holds the Python module that the text `function` names, as in "mine:segment"."""
    module = function.rpartition(":")[0]
    file = module if module.endswith(".py") else module.replace(".", "/") + ".py"
    return bool(module) and ((folder / file).is_file() or (folder / file[:-3] / "__init__.py").is_file())


def _with_absolute_paths(job: Job, folder: Path) -> Job:
    """Return a job in which each relative path has been joined to `folder`."""

    def absolute(path: Any) -> Any:
        if isinstance(path, dict):
            return {name: absolute(entry) for name, entry in path.items()}
        if path is None or "://" in path:
            return path and Location(path).url
        if IS_WINDOWS and re.search(r"[\x00-\x1f]", path):  # from the \t of "D:\thermal", say
            raise UsageError(f"{path!r} holds a control character: {BACKSLASH_ADVICE}")
        return os.path.normpath(folder / os.path.expanduser(path))  # noqa: PTH111 (Path's raises at an unknown user)

    def with_absolute(table: Any, *keys: str) -> Any:
        if blank := [key for key in keys if table and getattr(table, key) == ""]:
            raise UsageError(f"{blank[0]}: is empty; write '.' if you mean {folder}")
        return table and table.model_copy(update={key: absolute(getattr(table, key)) for key in keys})

    def method_with_paths(table: Any) -> Any:
        """Return a method's table with absolute paths, also for a function whose module is in `folder`."""
        if isinstance(table.function, str) and _holds_module(folder, table.function):
            table = table.model_copy(update={"function": str(folder / table.function)})
        return with_absolute(table, "masks", "model")

    def dataset_with_paths(dataset: Dataset) -> Any:
        """Make the paths in a dataset's table absolute.

        `events` stays relative unless it lies beside the job file, since it may also lie within the dataset.
        """
        is_beside = (
            dataset.events and "://" not in dataset.events and Path(absolute(dataset.events)).is_file()
        )
        return with_absolute(dataset, "path", "labels", *(["events"] if is_beside else []))

    if job.out and "://" in job.out:
        raise UsageError(f"out: {job.out} must be a local folder; a job's `store` may be a URL")
    tls = with_absolute(job.cluster.tls, "ca_file", "cert", "key")
    tables = {
        "datasets": {name: dataset_with_paths(dataset) for name, dataset in job.datasets.items()},
        "methods": {name: method_with_paths(table) for name, table in job.methods.items()},
        "cluster": job.cluster.model_copy(update={"tls": tls}),
    }
    absolute_job: Job = with_absolute(job.model_copy(update=tables), "out", "store")
    return absolute_job
