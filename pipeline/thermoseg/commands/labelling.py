"""`label`: write the frames most worth labelling as pictures, each with a draft for labelme."""

import io
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from thermoseg.cluster.options import Cluster
from thermoseg.cluster.pool import Pool
from thermoseg.commands.exporting import find_run_with_method, refuse_bad_places
from thermoseg.commands.session import pool_for, store_at
from thermoseg.disk import make_private_folder
from thermoseg.errors import ThermosegError, UsageError
from thermoseg.job.files import PathArgument
from thermoseg.results.runs import Results
from thermoseg.settings import unknown
from thermoseg.sources.filesystems.location import Location
from thermoseg.sources.frame_names import FrameName, safe_title
from thermoseg.sources.labels.drafts import FRAME_DIGITS, find_tag, make_draft
from thermoseg.sources.labels.matching import origin_key
from thermoseg.stages.illustrate.highlights import HIGHLIGHTS, gather_label_candidates
from thermoseg.stages.illustrate.stage import drafting_method
from thermoseg.stages.labels.choice import CANDIDATE, CANDIDATES, LABELLED, Drafting, choose_frames
from thermoseg.stages.view import View
from thermoseg.store.out import outs_of, replacing
from thermoseg.store.tables import joined, rows_of

CANDIDATES_PER_DRAFT = 4


class Drafts(NamedTuple):
    """What `label` wrote: the draft labels, and the run that they were made from."""

    results: Results
    folder: Path
    files: list[Path]  # the new JSON files, in the order of choice
    earlier: int  # how many frames had a draft already
    methods: list[str]


def write_drafts(
    out: PathArgument, to: PathArgument, count: int, method: str | None, dataset: str | None, cluster: Cluster
) -> Drafts:
    """Choose `count` frames to label next, and write a picture and a draft label of each into `to`."""
    if count < 1:
        raise UsageError(f"count is {count}, but must be 1 or more")
    results = find_run_with_method(store_at(out), method, None)
    folder = _checked_folder(results, os.fspath(to))
    views = [results.view(dataset)] if dataset or not results.views else list(results.views.values())
    methods = {view.name: _checked_method(view, method) for view in views}
    drafted = _drafted_frames(folder, views)
    most = CANDIDATES_PER_DRAFT * (count + len(drafted))
    with (
        pool_for(results.store, cluster, next(iter(outs_of(results.store)), None)) as pool,
        pool.stage("label"),
    ):
        pool.job_frames = sum(view.frames for view in views)
        frames = joined(_candidates_and_labelled(pool, view, methods[view.name], most) for view in views)
    is_done = (frames["purpose"] == LABELLED) | frames["identity"].str[:FRAME_DIGITS].isin(drafted)
    chosen = choose_frames(
        frames[frames["purpose"] == CANDIDATE].drop_duplicates("identity"), frames[is_done], count
    )

    files: dict[int, Path] = {}
    for name, rows in chosen.groupby("dataset"):
        if not folder.is_dir():
            make_private_folder(folder)
        prefix = f"{safe_title(name)[:20]}_" if len(results.views) > 1 else ""
        files |= dict(
            zip(
                rows.index,
                _write_dataset_drafts(results.views[name], rows, methods[name], folder, prefix),
                strict=True,
            )
        )
    return Drafts(
        results, folder, [files[at] for at in chosen.index], len(drafted), sorted({*methods.values()})
    )


def _checked_folder(results: Results, to: str) -> Path:
    if not to or "://" in to:
        raise UsageError(f"--to '{to}': give a local folder, which labelme can open")
    refuse_bad_places(results, to)
    folder = Path(to).expanduser().absolute()
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{to} is a file, not a folder")
    return folder


def _checked_method(view: View, given: str | None) -> str:
    if not view.methods:
        raise UsageError(f"{view.name} has no masks to start from yet: `thermoseg run` makes them")
    if given not in (None, *view.methods):
        raise UsageError(unknown("method", str(given), view.methods))
    return given or drafting_method(view)


def _drafted_frames(folder: Path, views: list[View]) -> set[str]:
    """The frames that have a draft in `folder` or among a dataset's labels.

    Each frame is given by the start of its hash, which a draft's file name holds.
    """
    paths = [path.name for path in folder.rglob("*")]
    for labels in {view.settings.labels for view in views if view.settings.labels}:
        with suppress(ThermosegError):  # the store has all that is needed
            paths += Location(labels).entries()
    return {tag.frame for path in paths if (tag := find_tag(path))}


def _candidates_and_labelled(pool: Pool, view: View, method: str, most: int) -> pd.DataFrame:
    """A table of the frames of a dataset that may be worth labelling, and of those that are labelled.

    The column `purpose` tells the two kinds apart. `method`'s masks decide which frames are worth it, and
    `most` is how many of those the caller may need. The report's stored table is reused if it was made with
    the same method and had room for so many.
    """
    is_usual = HIGHLIGHTS.name in view.record.reductions and method == drafting_method(view)
    table = view.reduced(HIGHLIGHTS.name) if is_usual and most <= CANDIDATES else pd.DataFrame()
    if "look" not in table:
        table = gather_label_candidates(pool, view, Drafting.for_dataset(view, method, max(most, CANDIDATES)))
    table = table[table["purpose"].isin([CANDIDATE, LABELLED])]
    return table.assign(dataset=view.name, subject=f"{view.name}/" + table["subject"])


def _write_dataset_drafts(
    view: View, chosen: pd.DataFrame, method: str, folder: Path, prefix: str
) -> list[Path]:
    frames, files = view.rows(list(zip(chosen["shard"], chosen["row"], strict=True))), {}
    for block in frames.by_block(np.arange(len(chosen))):
        rows, pictures = rows_of(frames.catalogue.iloc[block]), frames.picks(block, [method]).load(view.store)
        for at, row, (frame, masks) in zip(block, rows, pictures, strict=True):
            about = {
                "dataset": view.name,
                "path": row["path"],
                "number": str(row["number"]),
                "method": method,
            }
            about["origin"] = origin_key(row["content_key"], row["number"], view.settings.crop)
            title = prefix + FrameName(row["path"], row["number"], row["count"]).title
            name, draft = make_draft(masks[method], title, row["frame_key"], about)
            Image.fromarray(frame).save(picture := io.BytesIO(), "PNG")
            files[at] = folder / f"{name}.json"
            # No file bears this frame's tag, or it would not have been chosen.
            for path, content in ((folder / f"{name}.png", picture.getvalue()), (files[at], draft)):
                with replacing(path) as file:
                    file.write(content)
    return [files[at] for at in sorted(files)]
