"""A dataset's frames with their masks, subjects, split and tags, found without reading a pixel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from thermoseg.errors import ThermosegError
from thermoseg.sources import names
from thermoseg.sources.filesystems.location import Location
from thermoseg.sources.filesystems.trees import Entries
from thermoseg.sources.formats.registry import MASK_SUFFIXES
from thermoseg.sources.listing.sorting import FileSorter, PageContext, split_off_faulty
from thermoseg.sources.options import Layout


@dataclass(frozen=True)
class Listing:
    """The files of a dataset, or of one listing page, that hold frames, and why each other file does not."""

    files: pd.DataFrame  # path, size, stamp, mask, mask_size, mask_stamp, subject, split, artifacts, tag_*
    ignored: list[tuple[str, str]]  # the path and reason of each file that is simply no frame
    missing: list[tuple[str, str]]  # the path and reason of each file that should be there, and is not
    unmatched_masks: list[str]  # the masks that belong to no frame
    has_given_subjects: bool  # by a manifest or a pattern, and not by folders


def list_dataset(
    location: Location, layout: Layout, skip: Sequence[str] = (), most: float = math.inf
) -> Listing:
    """List a whole dataset, leaving out the absolute local folders in `skip`.

    A dataset with more than `most` files raises `TooManyFiles`.
    """
    sorter = FileSorter(location, layout, location.entries(skip, most))
    sorter.sort_files()
    sorter.refuse_manifest_below_top()
    sorter.apply_split_lists()
    if not sorter.frames:
        path, reason = (sorter.missing or sorter.ignored or [("masks", "they have no frames")])[0]
        raise ThermosegError(f"{location}: no frames found ({path}: {reason})")
    return _as_listing(sorter)


def list_page(location: Location, layout: Layout, entries: Entries, context: PageContext) -> Listing:
    """List `entries`, the files of one listing page, as `list_dataset` would have listed them."""
    sorter = FileSorter(location, layout, entries, context)
    sorter.sort_files()
    sorter.keep_own_files()
    return _as_listing(sorter)


def match_masks(
    location: Location, frame_paths: Sequence[str], entries: Entries | None = None
) -> pd.DataFrame:
    """Find each frame's mask in `location`, a separate folder of masks. `entries` limits the files to search.

    The table has a row for each frame, with the columns `mask` (empty if none), `mask_size` and `mask_stamp`.
    """
    entries, _ = split_off_faulty(location.entries() if entries is None else entries)
    masks = {path: path for path in sorted(entries) if names.suffix(path) in MASK_SUFFIXES}
    paired = names.pair_masks(list(frame_paths), masks)
    return pd.DataFrame(_file_columns(paired, location.with_stamps(entries, paired), "mask", "mask_"))


def _as_listing(sorter: FileSorter) -> Listing:
    paths = sorted(sorter.frames)
    rows = [sorter.frames[path] for path in paths]
    table = _file_columns(paths, sorter.entries, "path", "")
    table |= _file_columns([row.get("mask", "") for row in rows], sorter.entries, "mask", "mask_")
    for column in sorter.columns:
        if column not in ("image", "mask"):
            table[column] = pd.Series([row.get(column, "") for row in rows], dtype="str")
    is_excluded = names.matcher(sorter.layout.exclude)
    unclaimed = sorter.masks.keys() - sorter.claimed_masks - set(paths)
    unmatched = [path for path in unclaimed if not is_excluded(path)]
    ignored, missing = sorted(sorter.ignored), sorted(sorter.missing)
    return Listing(pd.DataFrame(table), ignored, missing, sorted(unmatched), sorter.has_given_subjects)


def _file_columns(paths: Sequence[str], entries: Entries, name: str, prefix: str) -> dict[str, pd.Series]:
    """Return three columns: the paths as `name`, and their sizes and stamps under names with `prefix`."""
    found = [entries.get(path, (0, "")) for path in paths]
    return {
        name: pd.Series(paths, dtype="str"),
        f"{prefix}size": pd.Series([size for size, _ in found], dtype="int64"),
        f"{prefix}stamp": pd.Series([stamp for _, stamp in found], dtype="str"),
    }
