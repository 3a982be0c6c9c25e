"""Divide a dataset into listing pages of sorted paths, where pages of whole folders are not possible.

That is so with a manifest, a huge folder or an archive. One task streams all names, and the manifest's lines,
through a database on its disk. For each page, that task puts a table of the page's files and lines on a
`TableShelf`. Other tasks then take the tables from the shelf and list the pages.
"""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

import pandas as pd

from thermoseg.sources import names
from thermoseg.sources.filesystems.location import Location
from thermoseg.sources.filesystems.trees import Entries
from thermoseg.sources.filesystems.urls import without_secrets
from thermoseg.sources.formats.registry import FRAME_SUFFIXES, MASK_SUFFIXES
from thermoseg.sources.listing import folders, pages
from thermoseg.sources.listing.dataset import Listing, list_page
from thermoseg.sources.listing.manifest import (
    ManifestHeader,
    PathResolver,
    cell_value,
    check_subjects,
    stream_manifest,
)
from thermoseg.sources.listing.name_groups import (
    entries_in,
    index_files,
    make_name_grouper,
    with_storable_names,
)
from thermoseg.sources.listing.pages import LAST_PATH, ListingPage, TableShelf
from thermoseg.sources.listing.sorting import VOC_LIST, PageContext, open_named_file
from thermoseg.sources.options import Layout
from thermoseg.sources.scratch import scratch_database

_MANIFESTS_AND_LISTS = """SELECT path FROM files
    WHERE path LIKE '%manifest.csv' OR path LIKE '%imagesets/%.txt'"""
# Some tools store a bucket's folders as objects.
_DELETE_FOLDERS = """DELETE FROM files WHERE size = 0 AND stamp != '' AND EXISTS (
    SELECT 1 FROM files AS below WHERE below.path > files.path || '/' AND below.path < files.path || '0')"""


def plan_streamed_pages(
    location: Location, layout: Layout, skip: Sequence[str], shelf: TableShelf
) -> list[ListingPage]:
    """Return listing pages of sorted paths, or no pages if the dataset can only be listed whole.

    Each page's table of files is put on `shelf`. A dataset with a train or test list is listed whole. So is
    one whose settings seem wrong, since the error's message needs all files.
    """
    if layout.train_list or layout.test_list:
        return []
    masks_folder = PathResolver((), location.url).tidy(layout.masks) if layout.masks else ""
    name_group = make_name_grouper({*folders.passed_over(layout), *masks_folder.split("/")})
    with scratch_database() as database:
        file_kinds = set[str]()
        entries = with_storable_names(location.stream_entries(skip))
        index_files(database, _noting_file_kinds(entries, file_kinds), name_group)
        database.execute("CREATE INDEX by_path ON files (path, name_group)")
        database.execute(_DELETE_FOLDERS)

        lists = [path for (path,) in database.execute(_MANIFESTS_AND_LISTS)]
        manifest = layout.manifest or max((p for p in lists if p.lower() == "manifest.csv"), default="")
        if not manifest and any(VOC_LIST.search(p) or p.lower().endswith("/manifest.csv") for p in lists):
            return []
        context = _page_context(database, file_kinds, masks_folder)._replace(manifest=manifest)
        if masks_folder and not context.has_masks:
            return []

        database.execute("CREATE TABLE lines (line INTEGER PRIMARY KEY, image TEXT, mask TEXT, cells TEXT)")
        header = _index_manifest(database, location, manifest, name_group) if manifest else None
        database.execute("CREATE INDEX by_image ON lines (image)")
        database.execute("CREATE INDEX by_mask ON lines (mask)")
        planned = []
        for own_paths, table in _page_tables(database):
            name, own_context = shelf.put(table), context._replace(own_paths=own_paths)
            list_files = partial(_list_shelved_page, location, layout, shelf, name, header, own_context)
            planned.append(ListingPage(list_files, [own_paths], name))
        return planned


def _list_shelved_page(
    location: Location,
    layout: Layout,
    shelf: TableShelf,
    name: str,
    header: ManifestHeader | None,
    context: PageContext,
) -> Listing:
    """List the page whose `_page_table` is on the shelf under `name`."""
    table = shelf.get(name)
    files, lines = table[table["line"] == 0], table[table["line"] > 0]
    if header:
        cells = zip(lines["line"].tolist(), map(json.loads, lines["text"].tolist()), strict=True)
        context = context._replace(manifest_rows=(list(header.columns.values()), header.rows(cells)))
    return list_page(location, layout, entries_in(files.rename(columns={"text": "path"})), context)


def _noting_file_kinds(stream: Iterable[Entries], file_kinds: set[str]) -> Iterator[Entries]:
    """Yield the entries of `stream` unchanged, and note in `file_kinds` which folder has which suffixes.

    Each pair of a folder and a suffix is added as one path, such as ada/*.png. Only the suffixes of frames
    count.
    """
    for entries in stream:
        readable = (path for path, (size, _) in entries.items() if size >= 0)
        for folder, suffix in {(path.rpartition("/")[0], path.rpartition(".")[2]) for path in readable}:
            if suffix.lower() in FRAME_SUFFIXES:
                file_kinds.add(f"{folder}/*.{suffix}".lstrip("/"))
        yield entries


def _page_context(database: sqlite3.Connection, file_kinds: set[str], masks_folder: str) -> PageContext:
    """Find which folders hold an images/ folder, and whether masks lie in a folder or beside the frames.

    Every listing page needs these facts about the whole dataset. `masks_folder` is the folder of masks that
    the job names. If it is empty, folders with the usual names for masks count.
    """
    in_named_folder = {path for path in file_kinds if masks_folder and f"/{masks_folder}/" in f"/{path}"}
    in_usual_folder = set(filter(names.MASKS_FOLDER.search, file_kinds))
    masks = in_named_folder if masks_folder else in_usual_folder
    has_masks = any(names.suffix(path) in MASK_SUFFIXES for path in masks)
    parents = folders.parents_of_images(file_kinds - in_named_folder - in_usual_folder)
    return PageContext(parents, has_masks, has_masks_beside=not has_masks and _has_masks_beside(database))


def _has_masks_beside(database: sqlite3.Connection) -> bool:
    """Whether any file such as 0001_mask.png lies in the same folder as its frame."""
    shared = "SELECT name_group FROM files GROUP BY name_group HAVING count(*) > 1"
    query = (
        f"SELECT name_group, path FROM files WHERE size >= 0 AND name_group IN ({shared}) ORDER BY name_group"
    )
    with closing(database.execute(query)) as rows:
        by_group = groupby(rows, key=itemgetter(0))
        return any(names.has_mask_beside([path for _, path in members]) for _, members in by_group)


def _index_manifest(
    database: sqlite3.Connection, location: Location, manifest: str, name_group: Callable[[str], str]
) -> ManifestHeader:
    """Fill the database's table `lines` from the manifest, and return the manifest's header.

    A row has a line's number, the name groups of the line's image and mask, and the line's cells as JSON.
    """
    tidy = PathResolver((), location.url).tidy
    namesakes = database.execute("SELECT path FROM files WHERE name_group = ?", [name_group(tidy(manifest))])
    path = PathResolver({path for (path,) in namesakes}, location.url).find(manifest, "") or manifest
    with open_named_file(location, path) as file, stream_manifest(file, without_secrets(manifest)) as opened:
        header, records = opened
        places = {column: place for place, column in header.columns.items()}
        image, mask, subject = (places.get(column) for column in ("image", "mask", "subject"))
        subjects: dict[str, int] = {}

        def line_row(line: int, cells: list[str]) -> tuple[int, str | None, str | None, str]:
            if subject is not None:
                subjects.setdefault(cells[subject], line)
            return line, group_named_in(cells, image), group_named_in(cells, mask), json.dumps(cells)

        def group_named_in(cells: list[str], place: int | None) -> str | None:
            if place is None or (place == mask and not cell_value("mask", cells[place], "")):
                return None
            return name_group(tidy(cells[place]))

        database.executemany(
            "INSERT INTO lines VALUES (?, ?, ?, ?)", (line_row(*record) for record in records)
        )
    check_subjects(subjects, header.name)
    return header


def _page_tables(database: sqlite3.Connection) -> Iterator[tuple[tuple[str, str], pd.DataFrame]]:
    """Yield each page's first and last path, and its table.

    Lines of the manifest that name no existing file come last, on pages whose range of paths is empty.
    """
    own_groups = "SELECT name_group FROM files WHERE path BETWEEN :first AND :last"
    own_lines = " UNION ".join(
        f"SELECT line FROM lines WHERE {column} IN ({own_groups})" for column in ("image", "mask")
    )
    for first, last in _page_ends(database.execute("SELECT path FROM files ORDER BY path")):
        yield (first, last), _page_table(database, own_groups, own_lines, first, last)

    stray_lines = "SELECT line FROM lines WHERE NOT EXISTS (SELECT 1 FROM files WHERE name_group = image)"
    own_lines = f"{stray_lines} AND line BETWEEN :first AND :last"
    for first, last in _page_ends(database.execute(f"{stray_lines} ORDER BY line")):
        yield (LAST_PATH, ""), _page_table(database, "SELECT NULL", own_lines, first, last)


def _page_table(
    database: sqlite3.Connection, groups_query: str, lines_query: str, first: str | int, last: str | int
) -> pd.DataFrame:
    """Return the manifest's lines and the files that concern one page, in one table.

    The two queries select name groups and lines between :first and :last. The files are those of the
    selected groups, and of the groups that the selected lines name. A file has `line` 0, and its path as
    `text`. A line has its cells, in JSON, as `text`.
    """
    query = f"""
        WITH chosen AS (SELECT * FROM lines WHERE line IN ({lines_query}))
        SELECT 0, path, size, stamp FROM files WHERE name_group IN (
            {groups_query} UNION ALL SELECT image FROM chosen UNION ALL SELECT mask FROM chosen)
        UNION ALL SELECT line, cells, 0, '' FROM chosen"""
    rows = database.execute(query, {"first": first, "last": last}).fetchall()
    table = pd.DataFrame(rows, columns=["line", "text", "size", "stamp"])
    return table.sort_values("line", kind="stable", ignore_index=True)


def _page_ends(sorted_column: sqlite3.Cursor) -> Iterator[tuple[Any, Any]]:
    """Yield the first and the last value of each page's worth of rows."""
    while rows := sorted_column.fetchmany(pages.PAGE_FILES):
        yield rows[0][0], rows[-1][0]
