"""Bring files of masks into the store: a dataset's references, or another program's results."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thermoseg.errors import NoLabelError, UnreadableError, UsageError
from thermoseg.job.options import Dataset
from thermoseg.sources.filesystems.location import Location
from thermoseg.sources.frames import READER_VERSION
from thermoseg.sources.labels.masks import FrameGeometry, read_mask
from thermoseg.sources.names import suffix
from thermoseg.sources.options import MaskReading
from thermoseg.stages.ingest.earlier import KnownMasks
from thermoseg.stages.ingest.files import describe_failure, open_each_file
from thermoseg.store.groups import VOID, Kind, Store, as_stored
from thermoseg.store.keys import key_of, key_of_array
from thermoseg.store.schema import MASK_FILE, Row

_COLUMNS_IN_A_MASKS_KEY = ("mask", "mask_size", "mask_stamp", "frame_key", "orientation")


def mask_settings_key(location: Location, dataset: Dataset) -> str:
    """Return the key of all settings that decide how the masks at a location are read."""
    reading = dataset.model_dump_json(include={"crop", *MaskReading.model_fields})
    return key_of(str(location), reading, READER_VERSION)


def read_masks(
    store: Store, location: Location, dataset: Dataset, frames: Sequence[Row], known: KnownMasks, rehash: bool
) -> list[Row]:
    """Store the masks that the `frames` name in their column `mask`, and return a row for each frame.

    A returned row has the columns `MASK_FILE`, which say where the mask is stored. If the mask was refused,
    the row has the `reason`. It is empty for a frame without a mask. With `rehash`, even the `known` files
    are read again.
    """
    settings, found = mask_settings_key(location, dataset), list[Row]()
    by_block: dict[str, list[Row]] = defaultdict(list)
    for frame in frames:
        found.append(row := Row())
        if frame["mask"] and frame["count"] > 1:
            row["reason"] = "is one mask, but its file holds several frames"
            if suffix(frame["mask"]) == "json":  # cameras note their settings so
                row |= {"reason": "lies beside a recording, so it is no frame's mask", "fault": False}
        elif frame["mask"]:
            row["mask_file_key"] = key = key_of(settings, *(frame[name] for name in _COLUMNS_IN_A_MASKS_KEY))
            if key in known.by_file and not rehash:
                row |= {name: known.by_file[key][name] for name in MASK_FILE}
            else:
                file = {"path": frame["mask"], "size": frame["mask_size"], "frame": frame, "found": row}
                by_block[frame["block"]].append(file)
    for files in by_block.values():
        _read_masks_of_block(store, location, dataset, files, known)
    return found


def _read_masks_of_block(
    store: Store, location: Location, dataset: Dataset, files: list[Row], known: KnownMasks
) -> None:
    """Read and store the mask files of one block's frames.

    Each of `files` has a mask file's `path` and `size`, its `frame`, and a row under "found". That row is
    filled in with where the mask is stored, or with why the mask was refused.
    """
    masks = []
    for file, opened in open_each_file(location, files):
        frame, row = file["frame"], file["found"]
        try:
            with opened as stream:
                mask = read_mask(stream, file["path"], dataset, dataset, FrameGeometry.from_catalogue(frame))
                masks.append((row, mask))
        except (UnreadableError, OSError) as error:
            row |= describe_failure(error)
            row["fault"] = not isinstance(error, NoLabelError)
        except UsageError as error:
            raise UsageError(f"{location}/{error}") from None
    store_references(store, masks, known)


def store_references(store: Store, masks: Sequence[tuple[Row, NDArray[np.bool_]]], known: KnownMasks) -> None:
    """Store the masks that are not `known` as one group. All `masks` must be of one size.

    Each mask comes with a row, which is filled in with the mask's key, its areas, and its place in the store.
    """
    fresh: dict[str, NDArray[Any]] = {}
    for row, reference in masks:
        mask = as_stored(reference)
        row["reference_key"] = key = key_of_array(mask)
        row["reference_area"] = int(np.count_nonzero(mask == 1))
        row["void_area"] = int(np.count_nonzero(mask == VOID))
        if key in known.by_pixels:
            row |= {name: known.by_pixels[key][name] for name in ("reference", "reference_row")}
        else:
            fresh[key] = mask
    if keys := list(fresh):
        group = Kind.REFERENCE.group(key_of(*keys))
        if not store.has(group):
            store.write_stack(group, fresh.values(), reference_key=keys)
        for row, _ in masks:
            if row["reference_key"] in fresh:
                row |= {"reference": group, "reference_row": keys.index(row["reference_key"])}
