"""`export`: choose the run and the destination, and hand each dataset to the workers."""

import io
import os
import posixpath
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import Literal
from zipfile import ZipFile

import numpy as np

from thermoseg.cluster.options import Cluster
from thermoseg.cluster.pool import Pool
from thermoseg.commands.session import job_in, pool_for
from thermoseg.disk import make_private_folder
from thermoseg.errors import UsageError
from thermoseg.job.files import with_settings
from thermoseg.job.model_file import OWN_FUNCTION, Model
from thermoseg.job.options import REFERENCE, Job
from thermoseg.report.outputs import REPORT_FOLDER
from thermoseg.results.array_layout import choose_shape
from thermoseg.results.export import export_pictures
from thermoseg.results.export_files import (
    PROBE,
    SIGNATURE,
    TOKEN,
    PictureKind,
    reach_destination,
    remove_part_files,
)
from thermoseg.results.export_video import export_videos
from thermoseg.results.runs import Results
from thermoseg.results.zarr_target import replacing_zarr
from thermoseg.segmentation import PRETRAINED
from thermoseg.segmentation.method import FIT_ERROR
from thermoseg.settings import unknown
from thermoseg.sources.filesystems.location import lies_in
from thermoseg.stages.fit.examples import EXAMPLE_FRAMES, read_frame_hashes
from thermoseg.stages.fit.teaching import teaching_frame_hashes
from thermoseg.stages.view import View
from thermoseg.store.groups import Kind, Store
from thermoseg.store.keys import Hashes, key_of, key_of_arrays
from thermoseg.store.objects import Objects, is_remote
from thermoseg.store.out import outs_of, replacing
from thermoseg.store.runs import MethodRecord, find_run, run_numbers

Format = Literal["png", "zip", "zarr", "model", "video"]


def find_run_with_method(store: Store, method: str | None, number: int | None) -> Results:
    """The run with the given number, or else the latest run that has the method.

    Raises a `UsageError` if no such run has the method. If `method` is None or "reference", any run will do,
    and `Results.current` chooses it.
    """
    if method in (None, REFERENCE):
        return Results.current(store, number)
    names: dict[str, None] = {}
    for run in filter(
        None, (find_run(store, each) for each in ([number] if number else run_numbers(store)[::-1]))
    ):
        names |= dict.fromkeys(name for record in run.datasets.values() for name in record.methods)
        if method in names:
            return Results(store, run)
    Results.find(store, number, segmented=True)  # if there is no such run, say that instead
    raise UsageError(unknown("method", str(method), list(names)))


def export_model(results: Results, dataset: str | None, method: str, to: Path) -> None:
    """Write a method's fitted model to a file, with the hashes of the frames that it was fitted to.

    An earlier file is replaced only if it is an unedited export, or holds a model that is also in the store.
    """
    view = results.view(dataset)
    record = view.record.methods.get(method)
    if record is None or record.model is None:
        raise UsageError(f"{method} has no fitted model in run {results.run.number}")
    arrays = results.store.read_all(record.model)
    if FIT_ERROR in arrays:
        raise UsageError(f"{method} has no model, since {arrays[FIT_ERROR].tobytes().decode()}")
    if to.exists():
        _refuse_users_model(results.store, to)
    window = record.window or view.settings.window
    frames = _frames_seen(view, record)
    content = io.BytesIO()
    Model(record.base or OWN_FUNCTION, arrays, window, frames, record.params).write(content)
    with ZipFile(content, "a") as archive:
        archive.comment = _signature(archive)
    with replacing(to) as file:
        file.write(content.getvalue())


def _frames_seen(view: View, record: MethodRecord) -> Hashes:
    """The hashes of the frames that a method's model was fitted to, or its swept values chosen on."""
    seen = [read_frame_hashes(view.store.url, record.frames)] if record.frames else []
    if record.fitted_to == PRETRAINED and not record.frames:
        seen.append(teaching_frame_hashes(view))
    if record.sweep or not record.frames:
        seen.append(EXAMPLE_FRAMES.compute(view)["frame"].to_numpy(np.uint64))
    return np.concatenate(seen)


def _signature(model: ZipFile) -> bytes:
    """A hash of a model file's members, by which an unedited export is recognised."""
    return (SIGNATURE + key_of(*((member.filename, member.CRC) for member in model.infolist()))).encode()


def _refuse_users_model(store: Store, path: Path) -> None:
    """Raise unless the model at `path` is an unedited export, or is also in the store."""
    key = key_of_arrays(Model.load(path).arrays)
    with ZipFile(path) as archive:
        if archive.comment == _signature(archive):
            return
    models = (store.read_all(group) for group in store.groups(Kind.MODEL) if store.find(group))
    if key not in map(key_of_arrays, models):
        raise UsageError(f"{path} is a model that no export wrote: choose another --to, or delete it")


def export(
    results: Results,
    cluster: Cluster,
    to: str,
    form: Format,
    what: PictureKind,
    method: str | None,
    dataset: str | None,
    shape: tuple[int, int] | None,
) -> Counter[str]:
    """Export a run's pictures, videos or zarr Dataset to `to`.

    `form` is the format of the files, and `what` says whether pictures show masks, crops or overlays. `shape`
    chooses the size of frame for a zarr export. Returns counts of the frames, or of the videos, by outcome,
    such as "written".
    """
    views = list(results.views.values()) if dataset is None and form != "zarr" else [results.view(dataset)]
    folders = [f"{view.name}/" if len(views) > 1 else "" for view in views]
    refuse_bad_places(results, *(posixpath.join(to, folder) for folder in folders))
    if method == REFERENCE and not any(view.record.figures["labelled"] for view in views):
        raise UsageError(f"run {results.run.number} has no reference masks")
    if form == "zarr":
        from thermoseg.results.export_zarr import write_zarr

        shape = choose_shape(views[0], shape)
        with replacing_zarr(to) as place, _open_destination(results, cluster, place) as (pool, objects):
            return Counter(written=write_zarr(pool, views[0], method, shape, objects))
    assert method is not None
    if form == "video" and (what != "overlays" or any(view.face_finder != method for view in views)):
        raise UsageError("a video shows tracks and regions: give --method pretrained --what overlays")
    counts: Counter[str] = Counter()
    try:
        with _open_destination(results, cluster, to) as (pool, objects):
            for view, folder in zip(views, folders, strict=True):
                if form == "video":
                    counts += export_videos(pool, view, objects, folder)
                else:
                    counts += export_pictures(pool, view, method, what, objects, folder, form == "zip")
    finally:  # only after the workers have gone, since they may leave half-written files too
        if not is_remote(to):
            remove_part_files(str(Path(to).expanduser()))
    return counts


def refuse_bad_places(results: Results, *places: str) -> None:
    """Raise a `UsageError` if one of the `places` to write to lies inside the store, a report or a dataset.

    A place inside an OUT is allowed even if that OUT lies in a dataset, since no run reads frames from there.
    """
    jobs = [with_settings(job_in(out, results), out=str(out)) for out in outs_of(results.store)] or [
        results.job
    ]
    for job, place in product(jobs, places):
        _refuse_bad_place(job, results.store, place)


def _refuse_bad_place(job: Job, store: Store, to: str) -> None:
    def is_inside(folder: str) -> bool:
        inner, outer = (url if is_remote(url) else Path(url).expanduser().resolve() for url in (to, folder))
        return lies_in(inner, outer)

    if job.out and is_inside(f"{job.out}/{REPORT_FOLDER}"):
        raise UsageError(f"{to} is inside the report, which is made to be shared: choose another --to")
    if is_inside(store.url):
        raise UsageError(f"{to} is inside the store, where `prune` may delete it: choose another --to")
    for dataset in job.datasets.values():
        if is_inside(dataset.path) and not (
            job.out and is_inside(job.out) and lies_in(job.out, dataset.path)
        ):
            raise UsageError(
                f"{to} is inside a dataset, where the next run would read it: choose another --to"
            )


@contextmanager
def _open_destination(results: Results, cluster: Cluster, to: str) -> Iterator[tuple[Pool, Objects]]:
    """Yield a pool of workers, and the folder or bucket `to` for writing. A missing folder is made.

    A remote worker must see this very folder, and not a folder of the same name on its own disk. So a random
    token is put there, which each remote worker must read before its first task.
    """
    if not is_remote(to):
        to = str(Path(to).expanduser().resolve())
        if not Path(to).is_dir():
            make_private_folder(Path(to))
    objects, token = Objects(to), os.urandom(16)
    probed = cluster.place != "local"
    out = next(iter(outs_of(results.store)), None)
    with (
        pool_for(results.store, cluster, out, [partial(reach_destination, objects, token)]) as pool,
        pool.stage("export"),
    ):
        pool.job_frames = sum(view.frames for view in results.views.values())
        if probed:
            objects.put(TOKEN, token)
            pool.callback(objects.delete_folder, PROBE)  # only at the end, since workers may join late
            pool.start()
        yield pool, objects
