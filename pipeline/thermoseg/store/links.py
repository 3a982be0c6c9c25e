"""A store's record of where its output folders (OUTs) lie, so that a moved project is recognised."""

import os
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

from thermoseg.errors import ThermosegError
from thermoseg.store import format1
from thermoseg.store.groups import METADATA, Store
from thermoseg.store.objects import is_remote


class StoreLink(NamedTuple):
    """Where an OUT and its store lay when a run last wrote to both."""

    out: str
    store: str

    def out_beside(self, store: str) -> str:
        """Where the OUT lies now, if it was moved or copied with its store, whose new place is `store`.

        The result is the recorded `out` if the two cannot have moved together, as when the store is in a
        bucket.
        """
        if is_remote(store) or is_remote(self.store):
            return self.out
        if Path(self.out).drive != Path(self.store).drive:  # no folder holds both
            return self.out
        return os.path.normpath(Path(store, os.path.relpath(self.out, self.store)))


def canonical_place(url: str | Path) -> str:
    """A URL as it is, or a path made absolute and free of symbolic links."""
    return str(url) if is_remote(str(url)) else os.path.realpath(url)


def links_of(store: Store, presumed: str | None = None) -> set[StoreLink]:
    """The places of a store's OUTs, each with the place that the store itself had at the time.

    A store of format 1 recorded no such list, so the list is then worked out from its runs' jobs. A job that
    names no store is taken to have used the store at `presumed`, if that is given.
    """
    if (noted := (store.find("") or {}).get("links")) is not None:
        return {StoreLink(*pair) for pair in noted}
    places = format1.read_places_of_runs(store)
    return {
        StoreLink(canonical_place(out), canonical_place(url or presumed or store.url)) for out, url in places
    }


def note_link(store: Store, out: Path) -> None:
    """Record in the store that `out` is one of its output folders."""
    attributes = store.attributes("")
    links = sorted(map(list, links_of(store) | {StoreLink(canonical_place(out), canonical_place(store.url))}))
    if attributes.get("links") != links:
        store.write("", attributes=attributes | {"links": links})


def follow_store_pointer(out: Path, url: str) -> str:
    """Return where an OUT's store lies now, given the `url` in the OUT's pointer file.

    If the OUT was copied or moved together with its store, the result is the store's new place. Otherwise it
    is `url`.
    """
    if is_remote(url):
        return url
    here, was = Path(canonical_place(out)), Path(canonical_place(url))
    tails = [Path(*was.parts[start:]) for start in range(1, len(was.parts))]
    for folder, tail in product([here, *here.parents], tails):
        with suppress(OSError, ThermosegError):  # somebody else's folder
            if (place := folder / tail) != was and (place / METADATA).is_file():
                links = links_of(Store(str(place)), str(was))
                if any(link.store == str(was) and link.out_beside(str(place)) == str(here) for link in links):
                    return str(place)
    return url
