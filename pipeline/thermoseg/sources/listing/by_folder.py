"""Divide a large dataset into pages of whole folders.

1. Workers visit every folder, for its sub-folders and the number of its files.
2. The folders are grouped into pages, so that a frame and its mask are always on one page.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from thermoseg.sources import names
from thermoseg.sources.filesystems.location import Location
from thermoseg.sources.filesystems.trees import Subfolder, TooManyFiles
from thermoseg.sources.formats.registry import FRAME_SUFFIXES, MASK_SUFFIXES
from thermoseg.sources.listing import folders, pages
from thermoseg.sources.listing.cuts import cut_into_ranges
from thermoseg.sources.listing.dataset import Listing, list_page
from thermoseg.sources.listing.pages import LAST_PATH, ListingPage, Map
from thermoseg.sources.listing.sorting import PageContext, split_off_faulty
from thermoseg.sources.options import Layout

MOST_NAMES = 200_000  # of folders, and of files beside folders, all of which the client holds
MOST_FILES_IN_A_FOLDER = 100_000  # since a task holds all of a folder's names


class _FolderSummary(NamedTuple):
    """What a visit to one folder found directly inside."""

    folder: Subfolder
    subfolders: list[Subfolder]
    file_count: int
    files_beside_folders: list[str]  # their paths may sort between those of the sub-folders
    example_frame: str  # the path of a file in a format of frames, or ""
    has_masks: bool
    has_masks_beside: bool


def plan_pages_by_folder(
    location: Location, layout: Layout, skip: Sequence[str], map_: Map
) -> list[ListingPage]:
    """Return listing pages that each hold whole folders, or no pages if that is not possible.

    It is not possible in an archive, if one folder is huge, or if a manifest, a train or test list, or the
    setting `masks` relates files in different folders. A dataset that would be one page gives none either.
    The local folders in `skip` are left out, and `map_` runs the tasks that visit the folders.
    """
    if layout.manifest or layout.train_list or layout.test_list or layout.masks:
        return []
    summaries = _visit_all_folders(location, skip, map_)
    summaries_by_page = _group_into_pages(summaries, folders.passed_over(layout))
    if len(summaries_by_page) < 2:
        return []
    frames = [summary.example_frame for summary in summaries]
    context = PageContext(
        folders.parents_of_images(path for path in frames if not names.MASKS_FOLDER.search(path)),
        has_masks=any(summary.has_masks for summary in summaries),
        has_masks_beside=any(summary.has_masks_beside for summary in summaries),
    )
    return [
        ListingPage(partial(_list_folders, location, layout, [one.folder for one in page], context), ranges)
        for page, ranges in zip(summaries_by_page, _path_ranges(summaries_by_page), strict=True)
    ]


def _list_folders(
    location: Location, layout: Layout, page_folders: list[Subfolder], context: PageContext
) -> Listing:
    entries = {}
    for folder in page_folders:
        entries.update(location.list_folder(folder, stamps=True)[0])
    return list_page(location, layout, entries, context)


def _visit_all_folders(location: Location, skip: Sequence[str], map_: Map) -> list[_FolderSummary]:
    """Summarise every folder that holds files, with a round of tasks for each depth of folders.

    The result is empty if the dataset cannot be divided by folder, or has too many folders to hold.
    """
    if (top := location.top_folder(skip)) is None:
        return []
    summaries, waiting, names_held = list[_FolderSummary](), [top], 0
    while waiting:
        level = map_(_visit_folder, [(location, folder) for folder in waiting])
        if None in level:
            return []
        names_held += sum(len(summary.subfolders) + len(summary.files_beside_folders) for summary in level)
        if names_held > MOST_NAMES:
            return []
        waiting = [folder for summary in level for folder in summary.subfolders]
        summaries += [summary for summary in level if summary.file_count]
    return summaries


def _visit_folder(location: Location, folder: Subfolder) -> _FolderSummary | None:
    """Summarise one folder. Return None if the folder is huge, or holds a manifest or Pascal VOC's lists."""
    try:
        entries, subfolders = location.list_folder(folder, stamps=False, most=MOST_FILES_IN_A_FOLDER)
    except TooManyFiles:
        return None
    paths = list(split_off_faulty(entries)[0])
    if "imagesets/" in folder.prefix.lower() or "manifest.csv" in "/".join(paths).lower():
        return None
    is_in_masks = bool(names.MASKS_FOLDER.search(folder.prefix))
    return _FolderSummary(
        folder,
        subfolders,
        file_count=len(entries),
        files_beside_folders=list(entries) if subfolders else [],
        example_frame=next((path for path in paths if names.suffix(path) in FRAME_SUFFIXES), ""),
        has_masks=is_in_masks and any(names.suffix(path) in MASK_SUFFIXES for path in paths),
        has_masks_beside=names.has_mask_beside(paths),
    )


def _group_into_pages(
    summaries: list[_FolderSummary], passed_over: frozenset[str]
) -> list[list[_FolderSummary]]:
    """Return the folders of each page. Folders such as images/ada and masks/ada stay together."""
    by_key = defaultdict(list)
    for summary in summaries:
        bare_path = folders.without_folders(names.without_role(summary.folder.prefix), passed_over)
        by_key[names.fold(bare_path).removesuffix("/")].append(summary)
    keys = sorted(by_key)
    file_counts = np.array([sum(summary.file_count for summary in by_key[key]) for key in keys], np.int64)
    return [
        [summary for key in keys[start:stop] for summary in by_key[key]]
        for start, stop in cut_into_ranges(keys, file_counts, pages.PAGE_FILES)
    ]


def _path_ranges(summaries_by_page: list[list[_FolderSummary]]) -> list[list[tuple[str, str]]]:
    """Return, for each page, the ranges of paths within which no other page has a file."""
    page_by_path = sorted(
        (path, page)
        for page, summaries in enumerate(summaries_by_page)
        for summary in summaries
        for path in summary.files_beside_folders or [summary.folder.prefix]
    )
    ranges: list[list[tuple[str, str]]] = [[] for _ in summaries_by_page]
    for page, neighbours in groupby(page_by_path, key=itemgetter(1)):
        paths = [path for path, _ in neighbours]
        ranges[page].append((paths[0], paths[-1] + LAST_PATH))
    return ranges
