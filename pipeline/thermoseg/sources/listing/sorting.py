"""The steps that sort a dataset's files, by their names, into frames, masks and the rest."""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import BinaryIO, NamedTuple

from thermoseg.errors import UsageError
from thermoseg.sources import names
from thermoseg.sources.events import HOLDS_EVENTS, is_events_file
from thermoseg.sources.filesystems.location import Location, is_absolute
from thermoseg.sources.filesystems.trees import BROKEN_LINK, NOT_UTF8, ODD_KEY, UNDECODABLE, Entries
from thermoseg.sources.filesystems.urls import without_secrets
from thermoseg.sources.formats import vendors
from thermoseg.sources.formats.registry import FRAME_SUFFIXES, MASK_SUFFIXES
from thermoseg.sources.labels.beside import pair_labelme_files
from thermoseg.sources.listing import folders
from thermoseg.sources.listing.manifest import (
    FrameFields,
    PathResolver,
    cell_value,
    column_name,
    read_list,
    read_manifest,
)
from thermoseg.sources.options import Layout

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_FAULTS = {
    BROKEN_LINK: "a link to nothing",
    NOT_UTF8: "its name is not UTF-8; rename it",
    ODD_KEY: "its key holds a control character or a folder without a name; rename it",
}
_NEARLY_ALL = 0.9  # of the frames: stray pictures may lie beside a dataset's real top
VOC_LIST = re.compile(r"(?i)(?<![^/])ImageSets/Segmentation/(train|test|val)(?:idation)?\.txt$")


class PageContext(NamedTuple):
    """What the listing of one page must know about the rest of the dataset."""

    parents_of_images: frozenset[str] = frozenset()  # the folders that hold an images/ folder
    has_masks: bool = False  # in a folder of masks
    has_masks_beside: bool = False  # such as 0001_mask.png beside 0001.png
    # A streamed page also sees related files of other pages. Its own lie between these two paths.
    own_paths: tuple[str, str] | None = None
    manifest: str = ""  # the path of the manifest
    manifest_rows: tuple[list[str], list[tuple[int, FrameFields]]] | None = None  # as from `read_manifest`

    def owns(self, path: str) -> bool:
        """Whether a path is this page's to list. A page also sees related files that other pages list."""
        return self.own_paths is None or self.own_paths[0] <= path <= self.own_paths[1]


@contextmanager
def open_named_file(location: Location, path: str) -> Iterator[BinaryIO]:
    """Open a manifest or a list. If the file cannot be read, raise a UsageError that names the file."""
    try:
        with location.open_named(path) as file:
            yield file
    except OSError as error:
        raise UsageError(f"{without_secrets(path)}: cannot be read: {error.strerror or error}") from None


def split_off_faulty(entries: Entries) -> tuple[Entries, list[tuple[str, str]]]:
    """Return the entries that can be read, and a printable path and a reason for each of the others."""
    faults = {path: _FAULTS[entry] for path, entry in entries.items() if entry[0] < 0}
    if UNDECODABLE.search("".join(entries)):
        faults |= dict.fromkeys(filter(UNDECODABLE.search, entries), _FAULTS[NOT_UTF8])
    kept = {path: entry for path, entry in entries.items() if path not in faults} if faults else entries
    return kept, [(_UNPRINTABLE.sub("?", path), reason) for path, reason in faults.items()]


def _voc_lists(entries: Entries) -> dict[str, str]:
    """Return the paths of a Pascal VOC export's lists of frames, under the keys "train" and "test".

    Without a test list, the list `val` serves. The result is empty unless there is exactly one of each.
    """
    found = names.paths_by_key(
        (match[1].lower(), path)
        for path, (size, _) in entries.items()
        if size and (match := VOC_LIST.search(path))
    )
    train, test = found.get("train", []), found.get("test") or found.get("val", [])
    return {"train": train[0], "test": test[0]} if len(train) == len(test) == 1 else {}


class FileSorter:
    """Sorts the files of a dataset, or of one listing page, into `frames`, `masks`, `ignored` and `missing`.

    Each step is a method that changes those attributes. `sort_files` takes the main steps in order.
    """

    def __init__(
        self, location: Location, layout: Layout, entries: Entries, context: PageContext | None = None
    ) -> None:
        """Begin to sort the files in `entries`: one listing page if there is a `context`, or else all."""
        self.location, self.layout = location, layout
        self.context, self.is_whole = context or PageContext(), context is None
        self.entries, self.missing = split_off_faulty(entries)
        self.resolver = PathResolver(self.entries, location.url)
        paths = sorted(self.entries)
        self.manifest = (
            layout.manifest
            or self.context.manifest
            or next((p for p in reversed(paths) if p.lower() == "manifest.csv"), "")
        )
        self.lists = {"train": layout.train_list, "test": layout.test_list}
        if not (self.manifest or layout.train_list or layout.test_list):
            self.lists |= _voc_lists(self.entries)
        lists = {self.resolver.find(p, "") for p in (self.manifest, *self.lists.values()) if p}
        self.candidates = [path for path in paths if path not in lists]
        self.ignored: list[tuple[str, str]] = []
        self.masks: dict[str, str] = {}  # by path: the path within the folder of masks
        self.frames: dict[str, FrameFields] = {}
        self.claimed_masks: set[str | None] = set()  # also those of frames that are then left out
        self.passed_over = folders.passed_over(layout)
        self.columns = ["subject", "split", "artifacts"]
        self.has_given_subjects = False  # by the manifest or the pattern, and not by folders

    def sort_files(self) -> None:
        """Find the frames, and give each its mask, subject, split and tags."""
        self._set_masks_aside()
        self._set_events_aside()
        if self.manifest:
            self._take_frames_from_manifest(self.manifest)
        else:
            self._take_frames_from_folders()
        if "mask" not in self.columns:
            self._pair_masks()
        self.claimed_masks = {row.get("mask") for row in self.frames.values()}
        self._apply_globs()
        self._apply_pattern()
        self._fill_subjects_from_folders()
        if "mask" not in self.columns:
            self.ignored = pair_labelme_files(self.frames, self.ignored, self.layout.exclude)

    def keep_own_files(self) -> None:
        """Drop the files that other pages list, and look up the sizes and stamps of the rest."""
        owns = self.context.owns
        self.frames = {path: row for path, row in self.frames.items() if owns(path)}
        self.masks = {path: inner for path, inner in self.masks.items() if owns(path)}
        self.ignored = [(path, reason) for path, reason in self.ignored if owns(path)]
        used = [*self.frames, *(row.get("mask", "") for row in self.frames.values())]
        self.entries = self.location.with_stamps(self.entries, used)

    def _read_named_file(self, path: str) -> bytes:
        with open_named_file(self.location, self.resolver.find(path, "") or path) as file:
            return file.read()

    def _ignore_frames(self, paths: Sequence[str], reason: str) -> None:
        for path in paths:
            del self.frames[path]
            self.ignored.append((path, reason))

    def _set_masks_aside(self) -> None:
        """Move the files in folders of masks from `candidates` to `masks`.

        A file goes to `ignored` instead if masks are not read from its format, or if the setting `masks`
        names another folder.
        """
        prefix = ""
        if folder := self.layout.masks:
            prefix = f"{self.resolver.tidy(folder)}/"
            if is_absolute(prefix) or prefix.startswith("."):
                raise UsageError(f"masks: '{folder}' must be a folder inside the dataset, or a link in it")
        inside = dict.fromkeys(
            path
            for path in self.candidates
            if names.MASKS_FOLDER.search(path) or (prefix and f"/{prefix}" in f"/{path}")
        )
        for path in inside:
            if f"/{prefix}" not in f"/{path}":
                self.ignored.append((path, f"a mask outside {prefix}"))
            elif names.suffix(path) in MASK_SUFFIXES:
                self.masks[path] = f"/{path}".replace(f"/{prefix}", "/", 1)[1:]
            else:
                self.ignored.append((path, "not a format that masks are read from"))
        if folder and not self.masks and self.is_whole:
            raise UsageError(f"masks: {self.location} has no masks in '{folder}'")
        self.candidates = [path for path in self.candidates if path not in inside]

    def _take_frames_from_manifest(self, name: str) -> None:
        name = without_secrets(name)
        columns, rows = self.context.manifest_rows or read_manifest(
            self._read_named_file(self.manifest), name
        )
        self.columns += columns
        lines: dict[str, int] = {}
        for line, row in rows:
            absent = f"named in {name}, line {line}, but not in the dataset"
            if (path := self.resolver.find(written := row.pop("image"), "images")) is None:
                self.missing.append((self.resolver.tidy(written), absent))
                continue
            if written := row.get("mask", ""):
                row["mask"] = self.resolver.find(written, self.layout.masks or "masks") or ""
                if not row["mask"]:
                    self.missing.append((self.resolver.tidy(written), absent))
                elif row["mask"] == path:
                    raise UsageError(f"{name}, line {line}: {path} is given as its own mask")
            if self.frames.setdefault(path, row) != row:
                raise UsageError(f"{name}: lines {lines[path]} and {line} both list {path}, and disagree")
            lines[path] = line
        named = self.frames.keys() | {row.get("mask") for row in self.frames.values()}
        self.ignored = [(path, reason) for path, reason in self.ignored if path not in named]
        unlisted = [path for path in self.candidates if path not in named]
        beside = set() if "mask" in columns else self._take_masks_beside(unlisted)
        self.ignored += [(path, f"not in {name}") for path in unlisted if path not in beside]

    def _set_events_aside(self) -> None:
        if events := set(filter(is_events_file, self.candidates)):
            self.ignored += [(path, HOLDS_EVENTS) for path in sorted(events)]
            self.candidates = [path for path in self.candidates if path not in events]

    def _take_frames_from_folders(self) -> None:
        self.frames = {path: {} for path in self.candidates}
        for path in [path for path in self.frames if names.suffix(path) not in FRAME_SUFFIXES]:
            self._ignore_frames([path], vendors.advice(names.suffix(path)) or "not a frame format")
        if not self.layout.include:
            self._ignore_frames(
                folders.outside_images(self.frames, self.context.parents_of_images), "outside images/"
            )
        for path in self._take_masks_beside(list(self.frames)):
            del self.frames[path]

    def _take_masks_beside(self, paths: list[str]) -> set[str]:
        """Treat files such as 0001_mask.png among `paths` as masks, and return those files.

        That happens only if the dataset has no folder of masks, and one such file lies beside its frame.
        """
        if self.masks or self.context.has_masks:
            return set()
        if not (names.has_mask_beside(self.entries) if self.is_whole else self.context.has_masks_beside):
            return set()
        keys = {path: names.stem_key(path) for path in paths if names.suffix(path) in MASK_SUFFIXES}
        self.masks = {path: path for path, key in keys.items() if names.without_mask_affix(key) != key}
        return set(self.masks)

    def _pair_masks(self) -> None:
        """Give each frame the mask that has the same path within the folder of masks.

        If there is none, the frame's path is tried without the folders that name no subject, such as
        thermal/: first without each of them, and then without all.
        """
        for row in self.frames.values():
            row["mask"] = ""
        for skipped in dict.fromkeys([(), *zip(sorted(self.passed_over)), tuple(sorted(self.passed_over))]):
            if not self.masks or all(row["mask"] for row in self.frames.values()):
                return
            paths = (
                [folders.without_folders(path, skipped) for path in self.frames]
                if skipped
                else [*self.frames]
            )
            if skipped and paths == [*self.frames]:
                continue
            for row, mask in zip(self.frames.values(), names.pair_masks(paths, self.masks), strict=True):
                row["mask"] = row["mask"] or mask

    def _apply_globs(self) -> None:
        if self.layout.include:
            included = names.matcher(self.layout.include)
            self._ignore_frames(
                [path for path in self.frames if not included(path)], "not matched by include"
            )
        if self.layout.exclude:
            excluded = names.matcher(self.layout.exclude)
            self._ignore_frames(list(filter(excluded, self.frames)), "matched by exclude")
            self.missing = [(path, reason) for path, reason in self.missing if not excluded(path)]

    def _apply_pattern(self) -> None:
        """Fill in the fields that the groups of `pattern` capture, and ignore frames that do not match."""
        if not self.layout.pattern or (self.is_whole and not self.frames):
            return
        pattern = re.compile(self.layout.pattern)
        columns = {group: column_name(group) for group in pattern.groupindex}
        if {"image", "mask"} & set(columns.values()):
            raise UsageError("pattern: a group cannot be called image or mask")
        self.columns += columns.values()
        matches = {path: pattern.search(path) for path in self.frames}
        if self.is_whole and not any(matches.values()):
            raise UsageError(f"pattern: matches no frame's path, such as {next(iter(matches))}")
        self._ignore_frames([path for path, match in matches.items() if not match], "not matched by pattern")
        for path, match in matches.items():
            for group, text in match.groupdict("").items() if match else ():
                row, column = self.frames[path], columns[group]
                row[column] = row.get(column) or cell_value(column, text, f"pattern, on {path}")

    def _fill_subjects_from_folders(self) -> None:
        subject_and_split = cache(partial(folders.subject_and_split, passed_over_names=self.passed_over))
        self.has_given_subjects = any("subject" in row for row in self.frames.values())
        for path, row in self.frames.items():
            subject, split = subject_and_split(path.rpartition("/")[0])
            row.setdefault("subject", subject)
            row.setdefault("split", split)

    def refuse_manifest_below_top(self) -> None:
        """Raise a UsageError if no manifest is in use, but a sub-folder holds one and nearly all the frames.

        The user then meant that sub-folder as the dataset, and the subjects would be wrong without its
        manifest.
        """
        if self.manifest:
            return
        excluded = names.matcher(self.layout.exclude)
        frames = sorted(path for path in self.frames if "/" in path)  # a README.txt at the top has no say
        for path in self.candidates:
            folder, _, name = path.rpartition("/")
            if name.lower() != "manifest.csv" or excluded(path):
                continue
            below = bisect_left(frames, f"{folder}0") - bisect_left(frames, f"{folder}/")  # 0 follows /
            if below and below >= _NEARLY_ALL * len(frames):
                raise UsageError(f"{self.location}: {path} is not at the top; give {folder} as the dataset")

    def apply_split_lists(self) -> None:
        """Set each frame's side by the train and test lists.

        With one list, the frames that it does not name get the other side. With both, frames in neither list
        are ignored. Entries that name no frame are added to `missing`.
        """
        lists = {split: without_secrets(name or "") for split, name in self.lists.items()}
        members: dict[str, set[str]] = {}
        for split, name in lists.items():
            if name and self.frames:
                left_out = {path for path, _ in self.ignored if names.suffix(path) in FRAME_SUFFIXES}
                data = self._read_named_file(self.lists[split] or "")
                listed, absent = read_list(data, name, self.frames, left_out, self.location.url)
                reason = f"named in {posixpath.basename(name)}, but not among the frames"
                self.missing += [(path, reason) for path in absent]
                members[split] = listed
        if len(members) == 2:
            if both := members["train"] & members["test"]:
                raise UsageError(f"{min(both)}: is in both {lists['train']} and {lists['test']}")
            self._ignore_frames(
                list(self.frames.keys() - members["train"] - members["test"]), "in neither list"
            )
        for split, listed in members.items():
            other = "test" if split == "train" else "train"
            for path, row in self.frames.items():
                row["split"] = split if path in listed else other
