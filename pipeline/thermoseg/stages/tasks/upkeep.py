"""Look after the store from a worker: reach it, check it, and copy groups without some of their rows."""

from pathlib import Path

from thermoseg.errors import ThermosegError
from thermoseg.store.groups import DamageError, Store, kind_of
from thermoseg.store.keys import key_of
from thermoseg.store.objects import is_remote


def reach_store(store: Store) -> None:
    if not ((is_remote(store.url) or Path(store.url).is_dir()) and store.is_created()):
        raise ThermosegError(f"cannot see the store {store.url}: put it on a shared disk, or on S3")


def check_groups(store: Store, groups: dict[str, bool]) -> dict[str, DamageError]:
    """`groups` says of each whether anything needs it. One that a crash left unfinished is no damage."""
    damaged = {}
    for group, needed in groups.items():
        try:
            if needed or store.find(group) is not None:
                store.read_all(group)
        except DamageError as error:
            damaged[group] = error
    return damaged


def copy_of(group: str, rows: list[int]) -> str:
    return kind_of(group).group(key_of(group, rows))


def copy_rows(store: Store, copy: str, group: str, rows: list[int]) -> None:
    columns = {name: values for name, values in store.attributes(group).items() if name != "variables"}
    kept = {name: [values[row] for row in rows] for name, values in columns.items()}
    store.write_stack(copy, store.stack(group)[rows], **kept)
