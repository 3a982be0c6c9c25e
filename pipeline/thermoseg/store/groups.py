"""The store as zarr groups. A group is written once, by one task, and is either whole or absent."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from thermoseg.errors import ThermosegError
from thermoseg.store import arrays
from thermoseg.store.keys import key_of
from thermoseg.store.objects import Objects, is_remote

FORMAT = 3  # the layout of format 2, with jobs, findings and removals that version 0.2 cannot read
METADATA = "zarr.json"
T = TypeVar("T")


class Kind(StrEnum):
    """The store's top-level folders, each of which holds groups of one kind."""

    BLOCK = "blocks"  # frames, in their own values
    REFERENCE = "references"  # masks that were read from files
    RESULT = "results"  # masks that a method computed
    MODEL = "models"
    DERIVED = "derived"  # what is computed from frames and masks: vectors, features, figures, thumbnails
    CATALOGUE = "catalogues"  # a shard's table of frames
    SCORES = "scores"  # one method's table for one shard
    SHARDS = "shards"  # the list of a dataset's shards
    LEDGER = "ledger"  # no longer written; a removal deletes what an older store has
    RUN = "runs"
    REMOVAL = "removals"
    ATTEMPT = "attempts"  # runs that have not finished

    def group(self, name: object) -> str:
        """The path of the group of this kind with the given name, such as runs/3."""
        return f"{self}/{name}"


# The one array of each kind of group that holds a picture a row.
STACKS = {Kind.BLOCK: "thermogram", Kind.REFERENCE: "mask", Kind.RESULT: "mask"}
VOID = 2  # in references with pixels that are not scored, which are stored as numbers and not as booleans


def as_stored(reference: NDArray[np.bool_]) -> NDArray[Any]:
    """A reference in the form that the store keeps.

    A NumPy masked array, whose masked pixels are void, becomes the numbers 0, 1 and `VOID`. A reference
    without void pixels stays as it is.
    """
    return np.ma.filled(reference.astype(np.uint8), VOID) if np.ma.is_masked(reference) else reference


def kind_of(group: str) -> Kind:
    """The kind of a group: `Kind.RUN` for runs/3."""
    return Kind(group.partition("/")[0])


def name_of(group: str) -> str:
    """A group's name without its kind: 3 for runs/3."""
    return group.partition("/")[2]


class DamageError(ThermosegError):
    """Something in the store is missing or altered."""

    def __str__(self) -> str:
        path, cause = self.args
        return f"{path} is damaged: {cause}; `thermoseg prune --damaged` lets the next run make it again"


class Store:
    """The store at a path or URL. The object can be sent to a task, and every read checks a checksum."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.objects = Objects(url)

    def is_created(self) -> bool:
        """Whether a store exists at the URL. Raises for another program's store, or a newer format."""
        attributes = self.find("")
        if attributes is None:
            return False
        found = attributes.get("thermoseg_format")
        if not isinstance(found, int):
            raise ThermosegError(f"{self.url} is not a thermoseg store")
        if found > FORMAT:
            raise ThermosegError(
                f"{self.url} has store format {found}, newer than this thermoseg reads ({FORMAT}): upgrade it"
            )
        return True

    def create(self) -> None:
        """Write the store's root and its top-level folders, where those are still missing."""
        for group in ("", *(kind for kind in Kind if kind != Kind.LEDGER)):
            if self.find(group) is None:
                self.write(group, attributes={} if group else {"thermoseg_format": FORMAT})

    def mark_format(self) -> None:
        """Mark an older store as today's format, so that older versions of thermoseg refuse the store."""
        if (attributes := self.attributes(""))["thermoseg_format"] != FORMAT:
            self.write("", attributes=attributes | {"thermoseg_format": FORMAT})

    def write(
        self,
        group: str,
        variables: Mapping[str, NDArray[Any] | bytes] | None = None,
        attributes: Mapping[str, Any] | None = None,
        *,
        by_frame: bool = False,
    ) -> int:
        """Write a group of arrays, and return the number of bytes written.

        The group's metadata is written last, so an interrupted write leaves no group. A variable of `bytes`
        is stored as an array of uint8. `by_frame` says that the first axis of every array counts the same
        frames.
        """
        files = []
        for name, value in (variables or {}).items():
            array = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value
            axes = ["frame", "y", "x"] if by_frame else [f"{name}_{axis}" for axis in range(array.ndim)]
            metadata, chunk = arrays.encode(array, axes[: array.ndim], isinstance(value, bytes))
            files.append((f"{group}/{name}/{arrays.chunk_name(metadata)}", chunk))
            files.append((f"{group}/{name}/{METADATA}", json.dumps(metadata).encode()))
        content = dict(attributes or {}) | ({"variables": list(variables)} if variables else {})
        signed = content | {"checksum": key_of(json.dumps(content))}
        document = json.dumps({"zarr_format": 3, "node_type": "group", "attributes": signed}).encode()
        list(self.map_requests(lambda file: self.put(*file), files))
        self.put(f"{group}/{METADATA}".lstrip("/"), document)
        return len(document) + sum(len(content) for _, content in files)

    def get(self, path: str) -> memoryview | None:
        """The bytes of one file of the store, or None if there is no such file."""
        return self.objects.get(path)

    def put(self, path: str, content: bytes) -> None:
        self.objects.put(path, content)

    def find(self, group: str) -> dict[str, Any] | None:
        """A group's attributes, or None if there is no such group. Raises `DamageError` if they are damaged.

        The group "" is the store's root.
        """
        path = f"{group}/{METADATA}".lstrip("/")
        content = self.get(path)
        if content is None:
            return None
        try:
            attributes: dict[str, Any] = json.loads(bytes(content)).get("attributes", {})
            # The root is exempt, so that a later format may sign its groups in another way.
            if attributes.pop("checksum", None) != key_of(json.dumps(attributes)) and group:
                raise ValueError("its checksum does not match")
        except (ValueError, AttributeError) as error:
            raise DamageError(self.objects.full_name(path), str(error)) from None
        return attributes

    def has(self, group: str) -> bool:
        """Whether a group exists and its attributes are undamaged."""
        try:
            return self.find(group) is not None
        except DamageError:
            return False

    def attributes(self, group: str) -> dict[str, Any]:
        """A group's attributes. Raises `DamageError` if the group is missing."""
        if (attributes := self.find(group)) is None:
            raise DamageError(self.objects.full_name(group), "it is missing")
        return attributes

    def read(self, group: str, name: str) -> NDArray[Any]:
        """One array of a group, read-only."""
        return self._decoded(group, name, arrays.decode)

    def _decoded(self, group: str, name: str, decode: Callable[[dict[str, Any], memoryview], T]) -> T:
        path = f"{group}/{name}/{METADATA}"
        try:
            metadata = json.loads(bytes(self._require(path)))
            path = f"{group}/{name}/{arrays.chunk_name(metadata)}"
            return decode(metadata, self._require(path))
        except (ValueError, KeyError, TypeError) as error:
            raise DamageError(self.objects.full_name(path), str(error)) from None

    def read_all(self, group: str) -> dict[str, NDArray[Any]]:
        """Every array of a group, by name."""
        names = self.attributes(group).get("variables", [])
        return dict(zip(names, self.map_requests(lambda name: self.read(group, name), names), strict=True))

    def write_stack(self, group: str, pictures: Iterable[NDArray[Any]], **columns: list[Any]) -> int:
        """Write a block of frames or a group of masks, and return the number of bytes written.

        Each of the `columns` becomes an attribute, and holds one plain value for each picture.
        """
        stack = pictures if isinstance(pictures, np.ndarray) else np.stack(list(pictures))
        return self.write(group, {STACKS[kind_of(group)]: stack}, columns, by_frame=True)

    def stack(self, group: str) -> NDArray[Any]:
        """All pictures of a block of frames or of a group of masks, as one array."""
        return self.read(group, STACKS[kind_of(group)])

    def pictures(
        self, groups: Iterable[str], rows: Iterable[int], hide_void: bool = False
    ) -> Iterator[NDArray[Any] | None]:
        """Yield the frame or mask at each pair of a group and a row, reading each group only once.

        A pair whose group is "" yields None. A reference's void pixels are False. With `hide_void`, a
        reference that may have void pixels is a NumPy masked array, in which those pixels are masked.
        """
        pointers = list(zip(groups, rows, strict=True))
        last_use = {group: position for position, (group, _) in enumerate(pointers)}
        wanted: dict[str, list[int]] = defaultdict(list)
        for group, row in pointers:
            wanted[group].append(row)
        held: dict[str, Iterator[NDArray[Any]]] = {}
        for position, (group, _) in enumerate(pointers):
            if group and group not in held:
                decode = partial(arrays.decode_rows, rows=wanted[group])
                held[group] = iter(self._decoded(group, STACKS[kind_of(group)], decode))
            picture = next(held[group]) if group else None
            if picture is not None and kind_of(group) == Kind.REFERENCE and picture.dtype != bool:
                picture = np.ma.MaskedArray(picture == 1, picture == VOID) if hide_void else picture == 1
            yield picture
            if last_use[group] == position:
                held.pop(group, None)

    def groups(self, kind: Kind) -> list[str]:
        """Every group of a kind, including any that a crash left unfinished."""
        return self.objects.folders(kind)  # a file manager may leave files beside them

    def bytes_by_group(self) -> Counter[str]:
        """The stored size of each group, in bytes."""
        sizes: Counter[str] = Counter()
        for path, size in self.objects.sizes():
            sizes["/".join(path.split("/")[:2])] += size
        return sizes

    def delete(self, group: str) -> None:
        self.objects.delete_folder(group)

    def map_requests(self, request: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        """Call `request`, a function that uses the store, on each item, and yield the results in order.

        A remote store makes the calls in threads, so that their waits for the network overlap.
        """
        if not is_remote(self.url):
            yield from map(request, items)
            return
        with ThreadPoolExecutor(16) as threads:
            yield from threads.map(request, items)

    def _require(self, path: str) -> memoryview:
        if (content := self.get(path)) is None:
            raise ValueError("it is missing")
        return content
