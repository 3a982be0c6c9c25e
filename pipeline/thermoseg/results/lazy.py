"""One dataset of a run as a lazy xarray Dataset.

Only the coordinates, such as `path` and `subject`, are read at once. Each variable is read when it is used,
from only the shards that are needed, just as xarray reads a file. The pictures are also dask arrays.
The other variables are not, since xarray cannot select or group frames by a dask array.
"""

import os
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import dask
import numpy as np
import xarray as xr
from numpy.typing import DTypeLike, NDArray
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

from thermoseg.job.options import REFERENCE
from thermoseg.results.array_layout import ArrayLayout, choose_shape, lay_out_arrays, survey_shard
from thermoseg.results.array_values import ShardReader, face_column_types, score_names
from thermoseg.segmentation.scaling import STORED_AS
from thermoseg.sources.formats.base import FrameShape
from thermoseg.stages.view import Positions, View
from thermoseg.store.schema import FLAGS

METHOD = "algorithm"  # xarray's `sel` has a keyword `method` of its own, and would ignore the label
FRAME = "frame"
COORDINATES = ["path", "number", "subject", "split", "artifacts"]
ReadRows = Callable[[int, Positions], NDArray[Any]]  # takes a shard's position, and rows of that shard

# A forked process, such as one of torch's loaders, would wait for ever for dask's threads, which it lacks.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: dask.config.set(scheduler="synchronous"))


def open_dataset(view: View, shape: FrameShape | None = None) -> xr.Dataset:
    """The Dataset that `thermoseg.open` returns, of a view's frames of one shape.

    `shape` is the frames' height and width. It may be None if all frames have one size.
    """
    shape = choose_shape(view, shape)
    surveys = view.store.map_requests(partial(survey_shard, shape=shape), view.by_shard())
    layout = lay_out_arrays(view, shape, surveys)
    dataset = lazy_dataset(layout)
    chunks = {METHOD: 1, FRAME: layout.chunk_frames}
    pictures = {
        name: variable.chunk({each: chunks.get(str(each), -1) for each in variable.dims})
        for name, variable in dataset.variables.items()
        if "y" in variable.dims
    }
    return dataset.assign(pictures)


def lazy_dataset(layout: ArrayLayout) -> xr.Dataset:
    """The xarray Dataset that `layout` describes. Its variables are read when used, but not through dask."""
    return xr.open_dataset(layout, engine=_Backend)  # type: ignore[arg-type]


class _Backend(BackendEntrypoint):
    """Lets xarray open an `ArrayLayout` as it opens a file, so that a variable is kept once it is read."""

    open_dataset_parameters = ("filename_or_obj", "drop_variables")

    def open_dataset(self, filename_or_obj: Any, *, drop_variables: Any = None) -> xr.Dataset:
        reader = ShardReader(filename_or_obj)
        variables = _declare_variables(reader)
        coordinates = _read_coordinates(reader, list(variables))
        return xr.Dataset(variables, coordinates, {"dataset": reader.layout.view.name})


def _declare_variables(reader: ShardReader) -> dict[str, xr.Variable]:
    layout, methods = reader.layout, reader.layout.view.methods
    picture = dict(zip("yx", layout.shape, strict=True))

    def declare(read: ReadRows | list[ReadRows], dtype: DTypeLike, **inner_sizes: int) -> xr.Variable:
        """A lazy variable with an axis of frames, and then the axes that `inner_sizes` names.

        `read` fetches the values. A list of such functions, one for each method, adds a first axis of
        methods.
        """
        reads = read if isinstance(read, list) else [read]
        array = _ShardedArray(layout, reads, dtype, tuple(inner_sizes.values()))
        variable = xr.Variable((METHOD, FRAME, *inner_sizes), indexing.LazilyIndexedArray(array))
        return variable if isinstance(read, list) else variable[0]

    variables = {
        "thermogram": declare(partial(reader.pictures, None), np.result_type(*layout.dtypes), **picture)
    }
    variables |= {name: declare(partial(reader.frame_values, name), bool) for name in (*FLAGS, "scored")}
    if layout.has_references:
        variables[REFERENCE] = declare(partial(reader.pictures, REFERENCE), bool, **picture)
        variables["labelled"] = declare(partial(reader.frame_values, "labelled"), bool)
    if layout.has_void:
        variables["void"] = declare(partial(reader.pictures, REFERENCE, void=True), bool, **picture)
    if methods:
        variables["mask"] = declare([partial(reader.pictures, method) for method in methods], bool, **picture)
        for name in ("has_mask", *score_names()):
            dtype: type = bool if name == "has_mask" else float
            variables[name] = declare([partial(reader.scores, method, name) for method in methods], dtype)
    if layout.face_places:
        for name, dtype in face_column_types(layout).items():
            variables[f"face_{name}"] = declare(
                partial(reader.face_values, name), dtype, face=layout.face_places
            )
        for name, dtype in {"unit": object, "time": float}.items():
            shown_as = f"face_{name}" if name in layout.tags else name
            variables[shown_as] = declare(partial(reader.frame_values, name), dtype)
    return variables


def _read_coordinates(reader: ShardReader, variables: list[str]) -> dict[str, Any]:
    """Return the Dataset's coordinates, such as each frame's path, subject and tags.

    They are read whole, since xarray compares them whenever it combines two variables. A tag that is named
    like one of the `variables` goes by the name of its column in the catalogue.
    """
    layout = reader.layout
    taken = {*variables, *COORDINATES, STORED_AS, METHOD, FRAME, "y", "x", "face"}
    columns = dict(zip(COORDINATES, COORDINATES, strict=True))
    columns |= {column if tag in taken else tag: column for tag, column in layout.tags.items()}
    if len(layout.dtypes) > 1:
        columns[STORED_AS] = "dtype"
    arrays = {
        column: np.empty(layout.frames, int if column == "number" else object) for column in columns.values()
    }
    shards = layout.view.store.map_requests(
        partial(reader.catalogue_columns, list(arrays)), range(len(layout.shards))
    )
    for (start, stop), shard in zip(pairwise(layout.frames_before), shards, strict=True):
        for column, values in shard.items():
            arrays[column][start:stop] = values
    # Without `fastpath`, xarray would make a copy of every text.
    coordinates: dict[str, Any] = {
        name: xr.Variable(FRAME, arrays[column], fastpath=True) for name, column in columns.items()
    }
    return coordinates | {METHOD: np.array(layout.view.methods, object)}


class _ShardedArray(BackendArray):
    """A lazy array with an axis of methods, an axis of frames, and then the axes of `inner_shape`.

    `reads` has a function for each method, which fetches the values for some rows of one shard.
    """

    def __init__(
        self, layout: ArrayLayout, reads: Sequence[ReadRows], dtype: DTypeLike, inner_shape: tuple[int, ...]
    ) -> None:
        self.frames_before, self.reads = np.array(layout.frames_before), reads
        self.shape, self.dtype = (len(reads), layout.frames, *inner_shape), np.dtype(dtype)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple[Any, ...]) -> NDArray[Any]:
        """Read what `key` selects. It has a number, a slice or a rising array for each axis."""
        methods, frames = (
            np.arange(*part.indices(size)) if isinstance(part, slice) else np.atleast_1d(part)
            for part, size in zip(key[:2], self.shape, strict=False)
        )
        values = np.empty((len(methods), len(frames), *self.shape[2:]), self.dtype)
        firsts = np.searchsorted(frames, self.frames_before)
        for shard in np.flatnonzero(np.diff(firsts)).tolist():
            in_shard = slice(firsts[shard], firsts[shard + 1])
            for place, method in enumerate(methods.tolist()):
                values[place, in_shard] = self.reads[method](
                    shard, frames[in_shard] - self.frames_before[shard]
                )
        dropped = [0 if isinstance(part, int | np.integer) else slice(None) for part in key[:2]]
        for axis, part in reversed(list(enumerate([*dropped, *key[2:]]))):
            values = values[(*[slice(None)] * axis, part, ...)]
        return values
