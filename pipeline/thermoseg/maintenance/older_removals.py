"""Completing the record of a `forget` from version 0.1 or 0.2, so that ingest sees only today's records.

Version 0.1 recorded only the hashes of names, and not the people's files. Neither version recorded
`Removal.former_tops`, the folders that version 0.2 passed over when it looked for subjects. The first run of
a later version finds what is missing, while the files still bear the forgotten names.
"""

from collections.abc import Callable, Iterable

import pandas as pd

from thermoseg.forgetting.names import ForgottenNames
from thermoseg.maintenance.identifying import (
    DatasetFiles,
    add_spellings,
    find_former_tops,
    hash_forgotten_files,
    thin_tables,
)
from thermoseg.stages.context import Context
from thermoseg.store.runs import Removal

ListFiles = Callable[[str], Iterable[pd.DataFrame]]  # lists the files of the dataset with the given name


def complete_older_removals(context: Context, list_files: ListFiles) -> list[Removal]:
    """Fill in what the records of a `forget` from version 0.1 or 0.2 lack, in `context.removals`.

    Returns the records that were changed, for the caller to save.
    """
    older = [removal for removal in context.removals if removal.subjects and not removal.is_complete]
    former_tops = find_former_tops(context.store, context.history) if older else []
    for removal in older:
        removal.former_tops = former_tops
        if not removal.files:
            found = [_with_files_from(context, removal, name, list_files) for name in context.job.datasets]
            removal.subjects = sorted({key for copy in found for key in copy.subjects})
            removal.namesakes = sorted({key for copy in found for key in copy.namesakes})
            removal.files = {key: size for copy in found for key, size in copy.files.items()}
        removal.is_complete = True
    return older


def _with_files_from(context: Context, removal: Removal, name: str, list_files: ListFiles) -> Removal:
    """A copy of a removal, completed from the files that the dataset called `name` has today.

    The copy's `files` are those of its subjects in that dataset. `add_spellings` has extended its names.
    """
    copy, root = removal.model_copy(), context.job.datasets[name].path
    add_spellings(copy, [DatasetFiles(name, root, thin_tables(list_files(name)))])
    files = thin_tables(list_files(name), ForgottenNames([copy], name).match_rows)
    copy.files = hash_forgotten_files(context.pool, copy, [DatasetFiles(name, root, files)])
    return copy
