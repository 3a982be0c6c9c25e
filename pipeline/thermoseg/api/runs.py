"""Running a job, and opening its results, from Python."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from thermoseg.commands.labelling import write_drafts
from thermoseg.commands.pipeline import execute
from thermoseg.commands.session import cluster_at, job_at, store_at
from thermoseg.errors import UsageError
from thermoseg.job.files import MethodsArgument, PathArgument, with_overrides
from thermoseg.results.runs import Results

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client


def run(
    job: PathArgument | Mapping[str, Any],
    out: PathArgument | None = None,
    *,
    methods: MethodsArgument | None = None,
    external: Mapping[str, PathArgument] | None = None,
    labels: PathArgument | None = None,
    folds: int | str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    client: "Client | None" = None,
    rehash: bool = False,
    accept: bool = False,
) -> Results:
    """Ingest, fit, segment, evaluate and report, as the command ``thermoseg run`` does.

    Whatever an earlier run in `out` has computed from the same inputs is reused.

    Parameters
    ----------
    job : str, path-like or mapping
        A dataset (a folder, zip file or URL), a job file, a dict with a job file's keys, or the `out` of an
        earlier run, whose job is then run again.
    out : str or path-like, optional
        The folder for the store, the report and the tables. It may be left out if the job names one.
    methods : list or mapping, optional
        A list of built-in names and functions of your own; or a mapping from names to functions, or to
        tables as in a job file. By default the job's methods, or else the five published ones and
        ``"pretrained"``.
    external : mapping of str to path-like, optional
        Folders of masks from other programs, each to be scored as one more method of that name.
    labels : str or path-like, optional
        Reference outlines: a folder of labelme files, or a COCO file.
    folds : int or "subject", optional
        Cross-validate in this many folds, or with a fold for each subject.
    workers : int, optional
        The most worker processes to start. By default there is one for each core.
    scheduler : str, optional
        The address of a running dask scheduler to use.
    client : distributed.Client, optional
        A dask client of your own, in place of `workers`, `scheduler` and the job's cluster. It stays open.
    rehash : bool, optional
        Read every file, even if it seems unchanged.
    accept : bool, optional
        Drop the health findings of the last run, which otherwise stand until frames come or go.

    Returns
    -------
    results : Results
        With `summary`, `per_frame`, `faces` and `exit_status`. Failed gates and unreadable files raise no
        error, and show in `exit_status`.

    Raises
    ------
    ThermosegError
        If the job is wrong, or the run cannot be finished.

    See Also
    --------
    open : The frames and masks of a run, as arrays.

    Examples
    --------
    Draw a small labelled dataset, and compare two methods on it:

    >>> from pathlib import Path
    >>> import thermoseg
    >>> from thermoseg.phantoms import write_dataset
    >>> write_dataset(Path("faces"), subjects=2, frames=2)
    >>> results = thermoseg.run("faces", "out", methods=["method2", "pretrained"], workers=1)
    >>> results.exit_status
    0
    >>> Path("out/report.html").exists()
    True
    """
    if client is not None:
        from thermoseg.cluster.given import check_client

        if workers or scheduler:
            raise UsageError("give `client` alone: its cluster takes the place of `workers` and `scheduler`")
        check_client(client)
    found, _ = job_at(_paths_as_text(job))
    return execute(
        with_overrides(found, out, _paths_as_text(methods), external, workers, scheduler, labels, folds),
        rehash=rehash,
        accept=accept,
        client=client,
    )


def _paths_as_text(value: Any) -> Any:
    """The value with each Path turned into text, as in a job file. A function's keywords stay as given."""
    if isinstance(value, Mapping) and "function" not in value:
        return {key: _paths_as_text(each) for key, each in value.items()}
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def label(
    out: PathArgument,
    to: PathArgument,
    count: int = 20,
    *,
    method: str | None = None,
    dataset: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> list[Path]:
    """Write the unlabelled frames most worth labelling, each with a draft outline for labelme.

    This is what the command ``thermoseg label`` does. Correct the drafts in labelme, and then pass the
    folder to `run` as `labels`.

    Parameters
    ----------
    out : str or path-like
        The `out` of a finished run, or that run's job file.
    to : str or path-like
        A local folder for the drafts. Files that are already there stay as they are.
    count : int, optional
        How many frames to add. Fewer are written if no more are left to label.
    method : str, optional
        The method whose masks become the drafts. By default it is the best one.
    dataset : str, optional
        The one dataset to take frames from, if the run has several.
    workers : int, optional
        The most worker processes to start. By default there is one for each core.
    scheduler : str, optional
        The address of a running dask scheduler to use.

    Returns
    -------
    drafts : list of pathlib.Path
        The new labelme files, the most useful first. Each has its frame beside it as a PNG file.

    Examples
    --------
    >>> from pathlib import Path
    >>> import thermoseg
    >>> from thermoseg.phantoms import write_dataset
    >>> write_dataset(Path("new"), subjects=1, frames=3)
    >>> results = thermoseg.run("new/images", "new-out", methods=["pretrained"], workers=1)
    >>> drafts = thermoseg.label("new-out", "drafts", count=2, workers=1)
    >>> [draft.suffix for draft in drafts]
    ['.json', '.json']
    """
    return write_drafts(out, to, count, method, dataset, cluster_at(out, workers, scheduler)).files


def open(
    out: PathArgument,
    dataset: str | None = None,
    shape: tuple[int, int] | None = None,
    run: int | None = None,
) -> "xr.Dataset":
    """Open the frames, masks and measures of a run as one lazy xarray Dataset.

    Parameters
    ----------
    out : str or path-like
        The `out` of a finished run, or that run's job file.
    dataset : str, optional
        The dataset's name. It is needed if the run has several datasets.
    shape : (int, int), optional
        The height and width of the frames to open. It is needed if the dataset has several sizes.
    run : int, optional
        The run's number, as ``thermoseg history`` lists it. By default the latest run is opened.

    Returns
    -------
    data : xarray.Dataset
        Among the variables are `thermogram` and, if there are labels, `reference`, both (frame, y, x);
        `mask` (algorithm, frame, y, x); each measure, such as `e1` (algorithm, frame); and each frame's
        `path`, `subject` and `split`. Pixels and measures are read only when they are used.

    Examples
    --------
    After the example of `run`:

    >>> import thermoseg
    >>> data = thermoseg.open("out")
    >>> data["thermogram"].shape
    (4, 240, 320)
    >>> data["mask"].sel(algorithm="method2").isel(frame=0).values.dtype
    dtype('bool')
    """
    from thermoseg.results.lazy import open_dataset

    return open_dataset(Results.current(store_at(out), run).view(dataset), shape)
