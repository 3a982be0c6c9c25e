"""Masks from another program: which file belongs to which frame."""

import posixpath
from collections import Counter
from typing import NamedTuple

import pandas as pd

from thermoseg.errors import ThermosegError
from thermoseg.job.methods import External
from thermoseg.job.options import Dataset
from thermoseg.sources.libraries import decoder_versions
from thermoseg.sources.listing import match_masks
from thermoseg.sources.location import Location
from thermoseg.stages.context import Context
from thermoseg.stages.cutting import Rows, leave_rows
from thermoseg.stages.mask_files import mask_settings
from thermoseg.stages.view import View
from thermoseg.store.keys import key_of
from thermoseg.store.tables import joined, read_table


class MaskFiles(NamedTuple):
    """Another program's masks of one shard."""

    key: str
    location: Location
    settings: Dataset
    rows: Rows | None  # each frame's `mask`, `mask_size` and `mask_stamp`; None if it gave none at all


def match_external(context: Context, view: View, how: External) -> list[MaskFiles]:
    """For each shard that has frames."""
    # The labels are the references' alone.
    settings = view.settings.model_copy(update={"face_labels": None, "void_labels": None})
    if view.name not in how.folders:
        return [MaskFiles("none", Location(settings.path), settings, None)] * len(view.filled)
    call = view.of(view.filled), Location(how.folders[view.name]), settings, not context.is_small(view.frames)
    return context.survey(f"{view.name}: listing masks", _match, [call], view.frames)[0]


def _match(view: View, location: Location, settings: Dataset, in_store: bool) -> list[MaskFiles]:
    columns = ["path", "number", "count"]
    frames = joined(read_table(view.store, shard.catalogue, columns) for shard in view.filled)
    # Frames that share a file or a stem are told apart as `export` names them.
    own = pd.Series(export_names(frames), dtype=str)
    plain = own.str.removesuffix(".png") == frames["path"].str.replace(r"\.[^./]*$", "", regex=True)
    files = match_masks(location, frames["path"].where(plain, own).tolist())
    if (files["mask"] == "").all():
        raise ThermosegError(f"{location}: no mask is named like a frame, such as {own[0]}")
    found, start, reading = [], 0, (mask_settings(location, settings), decoder_versions())
    for shard in view.filled:
        rows, start = files[start : start + shard.frames].reset_index(drop=True), start + shard.frames
        key = key_of(reading, *(rows[column].tolist() for column in rows))
        found.append(
            MaskFiles(key, location, settings, leave_rows(view.store, key, rows) if in_store else rows)
        )
    return found


def export_names(catalogue: pd.DataFrame) -> list[str]:
    """A PNG name for each frame, at its relative path. They differ even on a disk that ignores case."""
    frames = []
    for path, number, count in catalogue[["path", "number", "count"]].itertuples(index=False):
        inside = "/".join(part for part in path.split("/") if part not in ("", ".", ".."))
        stem, suffix = posixpath.splitext(inside)
        frames.append((f"{stem}_{number:06d}" if count > 1 else stem, suffix))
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
