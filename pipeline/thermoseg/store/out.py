"""The output folder of a job, which is called OUT: claiming it, finding its store, and writing files."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from thermoseg.disk import IS_WINDOWS, long_path, make_private_folder, retry_while_in_use
from thermoseg.errors import ThermosegError, UsageError
from thermoseg.store.groups import METADATA, Store
from thermoseg.store.lease import LOCK
from thermoseg.store.links import canonical_place, follow_store_pointer, links_of, note_link
from thermoseg.store.lock import writing
from thermoseg.store.objects import is_remote

STORE = "store.zarr"
POINTER = "store.url"  # in place of the store, when that lies elsewhere


def store_url(out: Path) -> str:
    """Where an OUT's store lies: in the OUT itself, or where the OUT's pointer file says."""
    pointer = out / POINTER
    url = os.fsdecode(pointer.read_bytes()).strip() if pointer.is_file() else ""
    return follow_store_pointer(out, url) if url else str(out / STORE)


def outs_of(store: Store) -> list[Path]:
    """The OUTs that write to a store, as far as this machine can find them."""
    url, outs = canonical_place(store.url), []
    places = {place for link in links_of(store) for place in (link.out, link.out_beside(url))}
    if Path(url).name == STORE and not is_remote(url):
        places.add(str(Path(url).parent))
    for out in map(Path, sorted(places)):
        with suppress(OSError, ThermosegError):
            if is_out(out) and canonical_place(store_url(out)) == url:
                outs.append(out)
    return outs


def is_out(folder: Path) -> bool:
    """Whether a folder is an OUT: whether it holds a thermoseg store, or a pointer to one."""
    return (folder / POINTER).is_file() or _is_thermoseg_store(
        Store(str(folder.absolute() / STORE)), blank=False
    )


def open_store(where: str | os.PathLike[str]) -> Store:
    """The store of an OUT, or the store at a path or URL, for reading."""
    url = os.fspath(where)
    if not is_remote(url):
        folder = Path(url).expanduser().resolve()
        url = str(folder) if (folder / METADATA).is_file() else store_url(folder)
    store = Store(url)
    if not ((is_remote(url) or Path(url).is_dir()) and store.is_created()):
        raise UsageError(f"{where} holds no thermoseg store: give the folder that was a run's --out")
    return store


def check_claim(out: Path, url: str | None) -> Store:
    """Return the store that a run into `out` would write to, changing nothing.

    `url` is the store's place, if the job names one. Raises if the OUT belongs to another store, or if the
    OUT or the store's place holds files that are not thermoseg's.
    """
    names = _names_in(out)
    store = Store(url or store_url(out))
    if (
        names
        and POINTER not in names
        and not _is_thermoseg_store(Store(str(out / STORE)), blank=names == {STORE})
    ):
        raise UsageError(f"{out} is not empty, and not thermoseg's: choose a new or empty folder for --out")
    if names and (out / POINTER).is_file() and not (out / POINTER).stat().st_size:
        names = set()  # a crash left the claim half made
    if (
        names
        and canonical_place(store.url) != canonical_place(store_url(out))
        and not _has_moved(store, store_url(out))
    ):
        raise UsageError(f"{out} belongs to the store {store_url(out)}: choose another --out for {store.url}")
    if not _is_thermoseg_store(store, blank=True):
        raise UsageError(f"{store.url} is not empty, and not a thermoseg store")
    return store


@contextmanager
def claim(out: Path, url: str | None, shared: bool) -> Iterator[tuple[Store, Callable[[], None]]]:
    """Make an OUT and its store if they are missing, tie the two together, and hold the store's lock.

    `url` is the store's place, if the job names one. Yields the store, and a function that raises if the lock
    has been lost. If `shared`, the user's group may change what is written. Raises as `check_claim` does, and
    if another writer holds the lock.
    """
    store = check_claim(out, url)
    with sharing(shared):
        _make_folder(out, shared)
        if not (out / POINTER).exists() and canonical_place(store.url) != canonical_place(out / STORE):
            (out / POINTER).touch()  # this marks OUT as thermoseg's
        if not is_remote(store.url):
            _make_folder(Path(store.url), shared)
        with writing(store.objects) as check_lock:
            store.create()
            note_link(store, out)
            # The pointer is written after the link, which a copy of OUT needs to find its store.
            # An unchanged pointer is left alone, so that a full disk does not stop `prune` here.
            pointer, line = out / POINTER, os.fsencode(store.url) + b"\n"
            if pointer.exists() and pointer.read_bytes() != line:
                with replacing(pointer) as file:
                    file.write(line)
            yield store, check_lock


@contextmanager
def sharing(shared: bool) -> Iterator[None]:
    """If `shared`, let the user's group change the files that are written inside this context."""
    umask = os.umask(0o007) if shared else None
    try:
        yield
    finally:
        if umask is not None:
            os.umask(umask)


def partial_of(path: Path) -> Path:
    """The hidden name beside `path` under which a file is written until the file is whole."""
    return path.with_name(f".{path.name}.partial")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file to write, which takes the place of `path` only once it is whole."""
    target, partial = Path(long_path(path)), Path(long_path(partial_of(path)))
    try:
        partial.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
        retry_while_in_use(lambda: partial.replace(target))
    except OSError as error:
        may_be_open = IS_WINDOWS and isinstance(error, PermissionError) and target.exists()
        advice = "; if another program has the file open, close that and run again" if may_be_open else ""
        raise ThermosegError(f"cannot write {path}: {error.strerror or error}{advice}") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def _names_in(folder: Path) -> set[str]:
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file, not a folder")
    return {path.name for path in folder.iterdir()} - {"lost+found"} if folder.exists() else set()


def _has_moved(store: Store, url: str) -> bool:
    """Whether `store` used to lie at `url`, and nothing lies there now."""
    if is_remote(url) or Path(url).exists() or not _is_thermoseg_store(store, blank=False):
        return False
    return canonical_place(url) in {link.store for link in links_of(store, url)}


def _is_thermoseg_store(store: Store, blank: bool) -> bool:
    """Whether thermoseg made a store. With `blank`, an empty or half-made store counts too."""
    if not is_remote(store.url) and not Path(store.url).is_dir():
        return blank and not Path(store.url).exists()
    if attributes := store.find(""):
        return "thermoseg_format" in attributes and store.is_created()
    return blank and set(store.objects.children()) <= {LOCK}


def _make_folder(folder: Path, shared: bool) -> None:
    if not _names_in(folder):
        make_private_folder(folder, shared)
