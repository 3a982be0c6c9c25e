"""Exporting the Dataset of `thermoseg.open` as one ordinary zarr group.

Each worker writes a batch of frames, from the few shards that hold the batch. The client sees only one small
record for each shard.
"""

import math
from typing import Any

import xarray as xr
import zarr
from zarr.storage import MemoryStore, ObjectStore

from thermoseg.cluster.pool import Effort, Pool
from thermoseg.results.array_layout import ArrayLayout, lay_out_arrays, survey_shard
from thermoseg.results.lazy import FRAME, METHOD, lazy_dataset
from thermoseg.results.zarr_target import EXPORT_MARK
from thermoseg.sources.formats.base import FrameShape
from thermoseg.stages.view import View
from thermoseg.store.groups import METADATA
from thermoseg.store.objects import Objects, backend

MOST_CHUNKS_IN_A_TASK, TASKS_FOR_A_WORKER = 64, 4


def write_zarr(pool: Pool, view: View, method: str | None, shape: FrameShape, to: Objects) -> int:
    """Export the frames of one shape, with their masks, as a zarr group. Returns the number of frames.

    The destination `to` must be empty. If `method` is one of the run's methods, the others are left out. The
    group's metadata is written last, so that no reader can open an unfinished export.
    """
    label = f"{view.name}: exporting"
    surveys = pool.map(label, survey_shard, [(shard, shape) for shard in view.by_shard()], Effort.LIGHT)
    layout = lay_out_arrays(view, shape, surveys)
    chunks_in_batch = math.ceil(layout.frames / (layout.chunk_frames * TASKS_FOR_A_WORKER * pool.capacity))
    batch_frames = layout.chunk_frames * min(MOST_CHUNKS_IN_A_TASK, chunks_in_batch)
    files = _describe_empty_arrays(layout, method, batch_frames)
    for path in files.keys() - {METADATA}:
        to.put(path, files[path])
    starts = range(0, layout.frames, batch_frames)
    calls = ((*layout.narrowed(start, start + batch_frames), method, start, to.url) for start in starts)
    written = sum(pool.map(label, _write_batch, calls, sizes=[1] * len(starts)))
    to.put(METADATA, files[METADATA])
    return written


def _select_for_export(layout: ArrayLayout, frames: slice, method: str | None) -> xr.Dataset:
    """Some frames of the xarray Dataset that `layout` describes.

    If `method` is one of the run's methods, the others are left out.
    """
    dataset = lazy_dataset(layout).isel({FRAME: frames})
    methods = [method] if method in layout.view.methods else layout.view.methods
    return dataset.sel({METHOD: methods}) if methods else dataset.drop_vars(METHOD)


def _describe_empty_arrays(layout: ArrayLayout, method: str | None, batch_frames: int) -> dict[str, bytes]:
    """The files of a zarr group whose arrays have their full sizes, but no values for any frame yet.

    The result holds each file's bytes by its path. Arrays that are no pictures get chunks of `batch_frames`
    frames, so that no two tasks write to one chunk.
    """
    sample = _select_for_export(*layout.narrowed(0, 1), method).load()
    by_frame = {str(name): each for name, each in sample.variables.items() if FRAME in each.dims}
    encoding = {}
    for name, variable in by_frame.items():
        frames = layout.chunk_frames if "y" in variable.dims else batch_frames
        sizes = dict(variable.sizes) | {METHOD: 1, FRAME: frames}
        encoding[name] = {"chunks": tuple(sizes[dimension] for dimension in variable.dims)}
    sample.attrs[EXPORT_MARK] = ""
    files: dict[str, Any] = {}
    store = MemoryStore(files)
    sample.to_zarr(store, encoding=encoding, consolidated=False)
    for name, variable in by_frame.items():
        array = zarr.open_array(store, path=name)
        for length in (0, layout.frames):  # the first drops the sample's chunks
            array.resize(tuple((dict(variable.sizes) | {FRAME: length}).values()))
    return {path: content.to_bytes() for path, content in files.items()}


def _write_batch(layout: ArrayLayout, frames: slice, method: str | None, start: int, url: str) -> int:
    """Write some of a layout's frames into the zarr group at `url`, and return how many.

    `start` is the position of the first of those frames in the whole export.
    """
    dataset = _select_for_export(layout, frames, method)
    store, count = ObjectStore(backend(url, uploading=True)), dataset.sizes[FRAME]
    for name, variable in dataset.variables.items():
        if FRAME not in variable.dims:
            continue
        array, axis = zarr.open_array(store, path=str(name), mode="r+"), variable.dims.index(FRAME)
        for first in range(0, count, array.chunks[axis]):
            end = min(first + array.chunks[axis], count)
            values = variable.isel({FRAME: slice(first, end)}).values
            array[(*[slice(None)] * axis, slice(start + first, start + end))] = values
    return count
