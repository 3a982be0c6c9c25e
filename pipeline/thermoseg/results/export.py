"""Write masks, crops, overlays or a whole Dataset for other tools, from the workers."""

import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from thermoseg.cluster.pool import Arguments, Pool
from thermoseg.errors import UsageError
from thermoseg.job.options import REFERENCE
from thermoseg.results import export_files as tasks
from thermoseg.stages.export_names import export_names
from thermoseg.stages.measure import faces_of
from thermoseg.stages.view import Positions, View
from thermoseg.store.keys import key_of
from thermoseg.store.objects import Objects

FRAMES_PER_ARCHIVE = 1024


def export_pictures(
    pool: Pool, view: View, method: str, what: tasks.What, to: Objects, folder: str, archives: bool
) -> Counter[str]:
    """Counts the frames `written`, those `already there`, and those `without a mask`."""
    masks = view.catalogue["reference_key"] if method == REFERENCE else view.scores(method)["method_key"]
    positions, names = np.flatnonzero(masks != ""), np.array(export_names(view.catalogue), object)
    inputs = (view.catalogue["frame_key"] + masks).to_numpy()
    labels = _face_labels(view) if what == "overlays" and method == view.face_finder else None
    if labels is not None:
        inputs = inputs + np.array(list(map(str, labels)), object)
    if archives:
        batches = [
            positions[at : at + FRAMES_PER_ARCHIVE] for at in range(0, len(positions), FRAMES_PER_ARCHIVE)
        ]
    else:
        batches = view.by_block(positions)

    def calls() -> Iterator[Arguments]:
        for number, batch in enumerate(batches, 1):
            keys = [key_of(what, view.settings.window, each) for each in inputs[batch]]
            place = f"{folder}{what}-{number:05d}.zip" if archives else folder
            chosen = None if labels is None else [labels[at] for at in batch]
            yield (
                view.store,
                to,
                place,
                what,
                view.picks(batch, [method]),
                names[batch].tolist(),
                keys,
                chosen,
            )

    task = tasks.write_archive if archives else tasks.write_files
    written = sum(pool.map(f"{view.name}: exporting", task, calls(), len(batches)))
    return _counts(written, len(positions)) + Counter({"without a mask": len(masks) - len(positions)})


def _face_labels(view: View) -> list[list[str]]:
    """For each frame, its faces' means in words."""
    labels: list[list[str]] = [[] for _ in range(len(view.catalogue))]
    for frame, mean, unit in faces_of(view, {})[["mean", "unit"]].itertuples():
        labels[frame].append(f"{mean:.1f} {unit}")
    return labels


def export_zarr(
    pool: Pool, view: View, method: str | None, shape: tuple[int, int] | None, url: str
) -> Counter[str]:
    """The Dataset of `thermoseg.open`, as one ordinary zarr group."""
    import zarr

    from thermoseg.results.lazy import METHOD, lazy_dataset, of_shape

    dataset, (positions, _) = lazy_dataset(view, shape), of_shape(view, shape)
    methods = [method] if method in view.methods else view.methods
    dataset = dataset.sel({METHOD: methods}) if methods else dataset.drop_vars(METHOD)
    tables = [(shard.digest, [shard.scores[name].digest for name in methods]) for shard in view.filled]
    key = key_of(tables, view.settings.measuring, dataset.sizes["frame"])
    target = tasks.zarr_store(url)
    if set(Objects(url).children()) <= {tasks.PROBE}:
        zarr.create_group(target, attributes={"thermoseg_export": key, "complete": False})
    if (
        Objects(url).get("zarr.json") is None
        or (root := zarr.open_group(target)).attrs.get("thermoseg_export") != key
    ):
        raise UsageError(
            f"{url} is not empty, and holds something else than this export: choose another --to"
        )
    if not root.attrs.get("laid_out"):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", f"Object at {tasks.PROBE}")  # it goes when the export ends
            for name in list(root):
                del root[name]
            attributes = dict(root.attrs) | dataset.attrs
            dataset.assign_attrs(attributes).to_zarr(target, mode="a", compute=False, consolidated=False)
        zarr.open_group(target).attrs["laid_out"] = True

    size = dataset["thermogram"].data.chunksize[0]

    def call(start: int) -> Arguments:
        batch: Positions = positions[start : start + size]
        masks: list[Any] = [*methods, *[REFERENCE] * (REFERENCE in dataset)]
        return view.store, url, start, view.picks(batch, masks)

    starts = range(0, len(positions), size)
    written = sum(pool.map(f"{view.name}: exporting", tasks.write_chunk, map(call, starts), len(starts)))
    zarr.open_group(target).attrs["complete"] = True
    return _counts(written, len(positions))


def _counts(written: int, frames: int) -> Counter[str]:
    return Counter({"written": written, "already there": frames - written})
