"""Read what the measuring stage stored for a dataset."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import pandas as pd

from thermoseg.measures.study.columns import ADDED, with_study_columns
from thermoseg.stages.measure.batches import FACE_KEY, STUDY_COLUMNS
from thermoseg.stages.measure.faces import faces_of
from thermoseg.stages.measure.recordings import RECORDINGS, batches_in
from thermoseg.stages.measure.summary import CONDITIONS_CSV
from thermoseg.stages.view import View
from thermoseg.store.groups import Store
from thermoseg.store.tables import joined, read_table, rows_of

STUDY = "study"  # the purpose of the summary's group, among a dataset's reductions
CSV_PARTS_AT_ONCE = 16  # of faces.csv, on the client


def study_table(view: View, name: str) -> pd.DataFrame | None:
    """One of the study's stored tables, such as "recordings", or None if the table would have no rows."""
    group = view.record.reductions.get(STUDY)
    if group is None or name not in view.store.attributes(group)["variables"]:
        return None
    return read_table(view.store, group, name=name)


def followed_batches(view: View) -> list[str]:
    """The store's groups that hold the faces' tracks, one for each batch of recordings that has faces.

    The list is empty if the dataset was not measured, or if the run is from a release before 0.3.
    """
    if STUDY not in view.record.reductions:
        return []
    batches = view.reduced(STUDY)
    return list(batches.loc[batches["pieces"] > 0, "part"])


def followed_batches_by_shard(view: View) -> dict[int, list[str]]:
    """The store's groups with the tracks of each shard's faces, by the shard's place in `view.filled`."""
    by_shard: dict[int, list[str]] = defaultdict(list)
    if STUDY in view.record.reductions:
        batches = batches_in(view.reduced(RECORDINGS.name))
        for batch, stored in zip(batches, rows_of(view.reduced(STUDY)), strict=True):
            for shard in batch.shards if stored["pieces"] else ():
                by_shard[shard].append(stored["part"])
    return by_shard


def read_study_columns(store: Store, batches: list[str]) -> pd.DataFrame:
    """Read each face's track, quality, condition and blackbody `correction` from the groups `batches`.

    The columns `FACE_KEY` say which face a row is about.
    """
    return joined(store.map_requests(lambda batch: read_table(store, batch, name=STUDY_COLUMNS), batches))


def with_stored_study_columns(faces: pd.DataFrame, study_columns: pd.DataFrame) -> pd.DataFrame:
    """Return rows of faces.csv with track, quality and condition added, and with temperatures corrected.

    `faces` comes from `faces_of`, and `study_columns` from `read_study_columns`.
    """
    own = faces[FACE_KEY].merge(study_columns, "left", on=FACE_KEY)
    track, quality, condition, correction = (own[name].to_numpy() for name in (*ADDED, "correction"))
    return with_study_columns(faces, track, quality, condition, correction)


def followed_faces(view: View, tags: dict[str, str]) -> pd.DataFrame:
    """The rows of faces.csv, indexed by their frames' rows in the catalogue.

    `tags` gives the catalogue's column for each tag that the rows are to have.
    """
    faces, batches = faces_of(view, tags), followed_batches(view)
    return with_stored_study_columns(faces, read_study_columns(view.store, batches)) if batches else faces


def faces_csv(views: Iterable[View]) -> Iterator[bytes | memoryview]:
    for position, view in enumerate(views):
        batches, store = view.reduced(STUDY), view.store
        if not position:
            yield batches["header"][0].encode()
        csv_parts = [
            (row["part"], f"rows{number}") for row in rows_of(batches) for number in range(row["pieces"])
        ]
        for start in range(0, len(csv_parts), CSV_PARTS_AT_ONCE):
            wanted = csv_parts[start : start + CSV_PARTS_AT_ONCE]
            read = store.map_requests(lambda part: store.read(*part), wanted)  # noqa: B023
            yield from (rows.data for rows in read)


def conditions_csv(views: Iterable[View]) -> Iterator[bytes]:
    for position, view in enumerate(views):
        content = view.store.read(view.record.reductions[STUDY], CONDITIONS_CSV).tobytes()
        yield content.partition(b"\n")[2] if position else content
