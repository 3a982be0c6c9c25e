"""Tables that may not fit in memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from thermoseg.errors import ThermosegError


@contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    """In a nameless temporary file. SQLite sorts and joins its tables in a few megabytes of memory."""
    try:
        with closing(sqlite3.connect("", check_same_thread=False)) as database:
            database.executescript("PRAGMA journal_mode = OFF; PRAGMA temp_store = FILE")
            yield database
    except sqlite3.OperationalError as error:
        raise ThermosegError(f"cannot keep a listing in TMPDIR: {error}") from None
