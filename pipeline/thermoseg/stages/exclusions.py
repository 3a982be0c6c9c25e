"""Which files and frames belong to people who are forgotten, and keeping them out of later runs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import PurePosixPath
from typing import NamedTuple

import pandas as pd

from thermoseg.sources.location import Location
from thermoseg.stages.context import Context
from thermoseg.stages.forgotten_names import ForgottenNames, folded
from thermoseg.stages.tasks.ingest import SourceFile, hash_files
from thermoseg.stages.view import View
from thermoseg.store.runs import Removal, save, subject_key

WITHHELD = "(a file whose path may name a forgotten person)"
FILES_PER_TASK = 64


class Files(NamedTuple):
    dataset: str
    root: str
    table: pd.DataFrame  # with each file's path, size and subject


def identify(
    context: Context, removal: Removal, views: Callable[[], Iterator[View]], sources: Sequence[Files]
) -> None:
    """Fill in the files and frames of a removal's subjects, under any name or none, and however cropped."""

    def recorded() -> Iterator[Files]:
        return (Files(view.name, view.settings.path, view.catalogue) for view in views())

    _note_spellings(removal, chain(sources, recorded()))
    paths, others = set[tuple[str, str]](), set[str]()  # others: those who were listed beside them
    for dataset, root, table in chain(sources, recorded()):
        theirs = ForgottenNames([removal], dataset).among(table)
        paths.update((root, path) for path in table["path"][theirs])
        others.update(table["subject"][~theirs].unique() if theirs.any() else ())

    present = _hash_their_files(context, removal, sources)
    files = dict(present)
    for dataset, root, table in recorded():
        nameless = (table["subject"] == "") & table["path"].isin({path for at, path in paths if at == root})
        theirs = ForgottenNames([removal], dataset).among(table) | nameless
        files.update(zip(table["content_key"][theirs], table["size"][theirs].tolist(), strict=True))

    frames, last_subject = set[tuple[str, str]](), dict[str, str]()
    for _, _, table in recorded():
        rows = table[table["content_key"].isin(files)]
        frames.update(zip(rows["content_key"], rows["frame_key"], strict=True))
        last_subject.update(zip(rows["content_key"], rows["subject"], strict=True))
    # A file whose label was corrected to somebody else's leaves the old runs, but may be read again.
    corrected = {key for key, subject in last_subject.items() if subject and subject in others} - set(present)
    removal.frames = sorted({frame for _, frame in frames})
    removal.files = {key: size for key, size in files.items() if key not in corrected}
    removal.pixels = sorted({frame for key, frame in frames if key not in corrected})


def complete_old_removals(context: Context, sources: Sequence[Files]) -> None:
    """Version 0.1 noted only names. Note the files too, while they still bear those names."""
    for removal in context.removals:
        if removal.subjects and not removal.files:
            _note_spellings(removal, sources)
            removal.files = _hash_their_files(context, removal, sources)
            if removal.files:
                save(context.store, removal)


def _note_spellings(removal: Removal, tables: Iterable[Files]) -> None:
    """Their names count in any letter case, except one that a dataset lists beside them as somebody else."""
    spellings, namesakes = set[str](), set(removal.namesakes)
    for dataset, _, table in tables:
        names, keys = set(table["subject"].unique()), set(removal.subjects_in(dataset)) - namesakes
        theirs = {name for name in names if subject_key(name) in keys}
        alike = set(map(folded, theirs))
        spellings |= alike
        namesakes.update(subject_key(name) for name in names - theirs if folded(name) in alike)
    removal.subjects = sorted({*removal.subjects, *map(subject_key, spellings)})
    removal.namesakes = sorted(namesakes)


def _hash_their_files(context: Context, removal: Removal, sources: Sequence[Files]) -> dict[str, int]:
    calls = []
    for dataset, root, table in sources:
        theirs = table[ForgottenNames([removal], dataset).among(table) & (table["size"] > 0)]
        files = [SourceFile(path, size, "") for path, size in theirs[["path", "size"]].to_numpy().tolist()]
        starts = range(0, len(files), FILES_PER_TASK)
        calls += [(Location(root), files[start : start + FILES_PER_TASK]) for start in starts]
    found = context.pool.map("hashing forgotten files", hash_files, calls)
    return {key: size for sizes in found for key, size in sizes.items()}


def with_their_neighbours(files: pd.DataFrame, theirs: pd.Series, stored: pd.Series) -> pd.Series:
    """A subject's folder is a forgotten person's if half of its files are, and the store has none of it."""
    if not theirs.any():
        return theirs
    folder = [files["subject"], files["path"].str.rpartition("/")[0]]
    renamed = (theirs.groupby(folder).transform("mean") >= 0.5) & ~stored.groupby(folder).transform("any")
    return theirs | (renamed & (files["subject"] != ""))


def without_forgotten(
    skipped: pd.DataFrame, names: ForgottenNames, leaving: pd.DataFrame, staying: pd.DataFrame
) -> pd.DataFrame:
    """Drop their rows. Another file that may name them keeps its fault, and loses its path.

    `leaving` and `staying` list frames. A folder that held only the former may bear a name that we never saw.
    """
    if not names.keys and leaving.empty:
        return skipped.reset_index(drop=True)
    theirs = names.among(skipped) | skipped["path"].isin([*leaving["path"], *leaving["mask"]])
    skipped = skipped[~theirs].reset_index(drop=True)
    emptied, aliases = _folders(leaving) - _folders(staying), {"", *leaving["subject"]}

    def tells(path: str, subject: str) -> bool:
        if subject in aliases and not emptied.isdisjoint(PurePosixPath(path).parents):
            return True
        # In somebody else's path, a number is more likely that of a frame or a session.
        return any(not (subject and name.isdigit()) for name in names.found_in(path))

    telling = pd.Series(map(tells, skipped["path"], skipped["subject"]), skipped.index, bool)
    skipped.loc[telling, ["path", "subject"]] = WITHHELD, ""
    return skipped


def _folders(files: pd.DataFrame) -> set[PurePosixPath]:
    nearest = {path.rpartition("/")[0] for path in chain(files["path"], files["mask"])}
    return {folder for path in map(PurePosixPath, nearest) for folder in (path, *path.parents) if folder.name}
