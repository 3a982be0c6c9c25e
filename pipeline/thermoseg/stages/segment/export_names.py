"""Name the frames' pictures in an export. Another program's mask files may bear the same names."""

import sqlite3
from collections import Counter
from collections.abc import Iterator

import pandas as pd

from thermoseg.disk import allowed_name
from thermoseg.sources.frame_names import NAMED_BY, frame_names
from thermoseg.sources.listing.name_groups import make_name_grouper
from thermoseg.sources.scratch import scratch_database
from thermoseg.stages.view import View
from thermoseg.store.tables import read_table


def export_names(catalogue: pd.DataFrame) -> list[str]:
    """Return a PNG name for each frame, at the frame's relative path.

    The names differ even on a disk that ignores case: a.tif and A.jpg become a_tif.png and A_jpg.png.
    """
    frames = _stems(catalogue)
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


def names_changed_by_other_shards(view: View) -> dict[int, dict[int, str]]:
    """Return, by shard and row, the export names that change because of frames in other shards.

    Every other frame has the name that `export_names` gives when it sees only the frame's own shard.
    """
    found: dict[int, dict[int, str]] = {}
    with scratch_database() as database:
        for shard, frames in enumerate(frames_with_name_groups(database, view)):
            if not (own := frames["shard"] == shard).all():
                names = zip(pd.Series(export_names(frames))[own], export_names(frames[own]), strict=True)
                found[shard] = {row: name for row, (name, alone) in enumerate(names) if name != alone}
    return found


def frames_with_name_groups(database: sqlite3.Connection, view: View) -> Iterator[pd.DataFrame]:
    """Yield a table for each shard: its frames, and those of other shards whose names may clash with them.

    Names may clash if they are in one name group. The tables are in the dataset's order. Their columns are
    `shard`, which is a position in `view.filled`, and `path`, `number` and `count`. The database gains a
    table called `frames`.
    """
    name_group_of = make_name_grouper()
    database.execute("CREATE TABLE frames (shard INTEGER, name_group TEXT, path TEXT, number, count)")
    for place, shard in enumerate(view.filled):
        frames = read_table(view.store, shard.catalogue, NAMED_BY)
        keys = [name_group_of(f"{stem}.png") for stem, _ in _stems(frames)]
        rows = zip(keys, *(frames[column].tolist() for column in NAMED_BY), strict=True)
        database.executemany(f"INSERT INTO frames VALUES ({place}, ?, ?, ?, ?)", rows)
    database.execute("CREATE INDEX frames_by_shard ON frames (shard, name_group)")
    database.execute("CREATE INDEX frames_by_name_group ON frames (name_group)")
    query = """SELECT shard, path, number, count FROM frames
        WHERE name_group IN (SELECT name_group FROM frames WHERE shard = ?) ORDER BY rowid"""
    for place in range(len(view.filled)):
        yield pd.DataFrame(database.execute(query, [place]).fetchall(), columns=["shard", *NAMED_BY])


def _stems(catalogue: pd.DataFrame) -> list[tuple[str, str]]:
    """Return each frame's name without a suffix, and the suffix of the frame's file."""
    return [(allowed_name(name.stem), allowed_name(name.suffix)) for name in frame_names(catalogue)]
