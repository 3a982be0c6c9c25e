"""Finding the files and frames of the people whom `forget` names, in recorded runs and in the datasets."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import NamedTuple

import pandas as pd

from thermoseg.cluster.pool import Pool
from thermoseg.errors import ThermosegError
from thermoseg.forgetting.folders import folder_key
from thermoseg.forgetting.names import ForgottenNames, folded
from thermoseg.sources.filesystems.location import Location
from thermoseg.sources.listing.folders import subject_and_split
from thermoseg.stages.history import History
from thermoseg.stages.ingest.files import hash_files
from thermoseg.stages.view import View
from thermoseg.store.groups import DamageError, Store
from thermoseg.store.runs import Removal, subject_key
from thermoseg.store.tables import joined, read_table, rows_of

FILES_PER_TASK = 64

RowFilter = Callable[[pd.DataFrame], pd.Series]  # says of each row of a table whether to keep the row


class DatasetFiles(NamedTuple):
    """Some of a dataset's files, as they are listed now or as a run recorded them."""

    dataset: str
    root: str  # the dataset's path
    table: pd.DataFrame  # with each file's path, size and subject


def thin_tables(tables: Iterable[pd.DataFrame], keep: RowFilter | None = None) -> pd.DataFrame:
    """Join tables of files, keeping the rows that `keep` chooses and each table's first row of each subject.

    So the result is small, and still names every subject.
    """
    kept = []
    for table in tables:
        is_first = ~table["subject"].duplicated()
        kept.append(table[is_first | keep(table) if keep else is_first])
    return joined(kept)


def recorded_files(view: View, keep: RowFilter | None = None) -> DatasetFiles:
    """A small table of the frames that a run recorded for a dataset.

    The table has the rows that `keep` chooses, and from each shard one row for each subject.
    """
    columns = ["path", "size", "subject", "content_key", "frame_key"]
    tables = (read_table(view.store, shard.catalogue, columns) for shard in view.filled)
    return DatasetFiles(view.name, view.settings.path, thin_tables(tables, keep))


def identify_people(
    pool: Pool, removal: Removal, views: Callable[[], Iterator[View]], listed: Sequence[DatasetFiles]
) -> None:
    """Find every file and frame of the people whom a removal names, and enter them in the removal.

    This sets the removal's `frames`, `files`, `pixels` and `shared_files`, and calls `add_spellings`. A frame
    counts even if some run had it under another subject, under none, or with another crop. `views()` goes
    through each dataset of each recorded run. `listed` are the datasets as they are now.
    """

    def recorded(keep: Callable[[View, pd.DataFrame], pd.Series]) -> Iterator[DatasetFiles]:
        return (recorded_files(view, partial(keep, view)) for view in views())

    def has_their_name(view: View, table: pd.DataFrame) -> pd.Series:
        return ForgottenNames([removal], view.name).match_rows(table)

    add_spellings(removal, chain(listed, map(recorded_files, views())))

    # First, the paths that were ever listed under the names.
    paths, other_subjects = set[tuple[str, str]](), set[str]()
    for dataset, root, table in chain(listed, recorded(has_their_name)):
        is_forgotten = ForgottenNames([removal], dataset).match_rows(table)
        paths.update((root, path) for path in table["path"][is_forgotten])
        if is_forgotten.any():
            other_subjects.update(table["subject"][~is_forgotten].unique())
    other_subjects.discard("")

    # Then the content of those files, also from runs in which the files had no subject yet.
    present = hash_forgotten_files(pool, removal, listed)
    sizes = dict(present)
    any_path = [path for _, path in paths]
    for dataset, root, table in recorded(
        lambda view, rows: has_their_name(view, rows) | rows["path"].isin(any_path)
    ):
        paths_here = {path for path_root, path in paths if path_root == root}
        is_nameless = (table["subject"] == "") & table["path"].isin(paths_here)
        rows = table[ForgottenNames([removal], dataset).match_rows(table) | is_nameless]
        sizes.update(zip(rows["content_key"], rows["size"].tolist(), strict=True))

    # Last, every frame that any run read from that content.
    frames, last_subject, shared = set[tuple[str, str]](), dict[str, str](), set[str]()
    for _, _, table in recorded(lambda _, rows: rows["content_key"].isin(sizes)):
        rows = table[table["content_key"].isin(sizes)]
        frames.update(zip(rows["content_key"], rows["frame_key"], strict=True))
        shared.update(rows["content_key"][rows["subject"].isin(other_subjects)])
        last_subject.update(zip(rows["content_key"], rows["subject"], strict=True))
    # A file whose subject was corrected to somebody else leaves the old runs, but may be read again.
    corrected = {key for key, subject in last_subject.items() if subject in other_subjects} - set(present)
    removal.frames = sorted({frame for _, frame in frames})
    removal.files = {key: size for key, size in sizes.items() if key not in corrected}
    removal.pixels = sorted({frame for key, frame in frames if key not in corrected})
    removal.shared_files = sorted(shared - corrected)


def add_spellings(removal: Removal, datasets: Iterable[DatasetFiles]) -> None:
    """Add to `removal.subjects` the keys that make its names match in any letter case.

    A dataset may list another spelling as a separate subject, as when ada and ADA are two people. That
    spelling's key goes into `removal.namesakes`, so that its person is not forgotten too.
    """
    spellings, namesakes = set[str](), set(removal.namesakes)
    for dataset, _, table in datasets:
        names, keys = set(table["subject"].unique()), set(removal.subjects_in(dataset)) - namesakes
        forgotten = {name for name in names if subject_key(name) in keys}
        in_any_case = set(map(folded, forgotten))
        spellings |= in_any_case
        namesakes.update(subject_key(name) for name in names - forgotten if folded(name) in in_any_case)
    removal.subjects = sorted({*removal.subjects, *map(subject_key, spellings)})
    removal.namesakes = sorted(namesakes)


def hash_forgotten_files(pool: Pool, removal: Removal, listed: Sequence[DatasetFiles]) -> dict[str, int]:
    """Hash the listed files of a removal's subjects, and return each file's size by its content key.

    Files that are empty or cannot be read are left out.
    """
    calls = []
    for dataset, root, table in listed:
        is_forgotten = ForgottenNames([removal], dataset).match_rows(table)
        files = rows_of(table[is_forgotten & (table["size"] > 0)][["path", "size"]])
        starts = range(0, len(files), FILES_PER_TASK)
        calls += [(Location(root), files[start : start + FILES_PER_TASK]) for start in starts]
    content_keys = pool.map("hashing forgotten files", hash_files, calls)
    return {
        key: file["size"]
        for (_, files), keys in zip(calls, content_keys, strict=True)
        for file, key in zip(files, keys, strict=True)
        if key
    }


def find_former_tops(store: Store, history: History) -> list[str]:
    """The keys of the folders whose sub-folders were the subjects in recorded runs, but are not today.

    Version 0.2 passed over a folder that held all the others, such as study/ in study/ada/ and study/bob/.
    In a zip archive it also left that folder out of the recorded paths, so the archive is looked at.
    """
    tops = set[str]()
    for location in {Location(state.path) for state in history.states}:
        if location.is_in_archive:
            with suppress(ThermosegError):  # an archive that has gone brings nobody back
                names = {path.partition("/")[0] for entries in location.stream_entries() for path in entries}
                tops.update(map(folder_key, names) if len(names) == 1 else ())
    for catalogue in {shard.catalogue for state in history.states for shard in state.filled}:
        with suppress(DamageError):
            table = read_table(store, catalogue, ["path", "subject"]).drop_duplicates("subject")
            for path, subject in zip(table["path"], table["subject"], strict=True):
                folder = path.rpartition("/")[0]
                top, is_folder, _ = f"{folder}/".partition(f"/{subject}/")
                if is_folder and subject_and_split(folder, ())[0] != subject:
                    tops.add(folder_key(top))
    return sorted(tops)
