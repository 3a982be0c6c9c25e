"""Write masks, crops, overlays or a whole Dataset for other tools, from the workers."""

import posixpath
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from thermoseg.cluster.pool import Arguments, Pool
from thermoseg.errors import UsageError
from thermoseg.job.options import REFERENCE
from thermoseg.stages.tasks import export as tasks
from thermoseg.stages.view import Positions, View
from thermoseg.store.keys import key_of
from thermoseg.store.objects import Objects

FRAMES_PER_ARCHIVE = 1024


def export_names(catalogue: pd.DataFrame) -> list[str]:
    """A PNG name for each frame, at its relative path. They differ even on a disk that ignores case."""
    frames = []
    for path, number, count in catalogue[["path", "number", "count"]].itertuples(index=False):
        inside = "/".join(part for part in path.split("/") if part not in ("", ".", ".."))
        stem, suffix = posixpath.splitext(inside)
        frames.append((stem + f"_{number:06d}" * (count > 1), suffix))
    stems = Counter(stem.casefold() for stem, _ in frames)
    taken, names = {stem for stem, uses in stems.items() if uses == 1}, []
    for stem, suffix in frames:
        name, attempt = stem, 1
        if stems[stem.casefold()] > 1:
            name = first = f"{stem}_{suffix[1:]}"
            while name.casefold() in taken:
                attempt += 1
                name = f"{first}_{attempt}"
            taken.add(name.casefold())
        names.append(f"{name}.png")
    return names


def export_pictures(
    pool: Pool, view: View, method: str, what: tasks.What, to: Objects, folder: str, archives: bool
) -> Counter[str]:
    """Counts the frames `written`, those `already there`, and those `without a mask`."""
    masks = view.catalogue["reference_key"] if method == REFERENCE else view.scores(method)["method_key"]
    positions, names = np.flatnonzero(masks != ""), np.array(export_names(view.catalogue), object)
    inputs = (view.catalogue["frame_key"] + masks).to_numpy()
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
            yield view.store, to, place, what, view.picks(batch, [method]), names[batch].tolist(), keys

    task = tasks.write_archive if archives else tasks.write_files
    written = sum(pool.map(f"{view.name}: exporting", task, calls(), len(batches)))
    return _counts(written, len(positions)) + Counter({"without a mask": len(masks) - len(positions)})


def export_zarr(
    pool: Pool, view: View, method: str | None, shape: tuple[int, int] | None, url: str
) -> Counter[str]:
    """The Dataset of `thermoseg.open`, as one ordinary zarr group."""
    import zarr

    from thermoseg.stages.lazy import METHOD, lazy_dataset, of_shape

    dataset, (positions, _) = lazy_dataset(view, shape), of_shape(view, shape)
    methods = [method] if method in view.methods else view.methods
    dataset = dataset.sel({METHOD: methods}) if methods else dataset.drop_vars(METHOD)
    key = key_of(
        view.record.catalogue, [view.record.methods[name].scores for name in methods], dataset.sizes["frame"]
    )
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
