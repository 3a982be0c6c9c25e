"""What a run must leave out of a dataset because it belongs to people who are forgotten."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd
from numpy.typing import NDArray

from thermoseg.forgetting.folders import (
    FOLDER_COUNTS,
    FolderCounts,
    folder_keys,
    subject_folder_key,
    sum_folder_counts,
)
from thermoseg.forgetting.names import ForgottenNames
from thermoseg.forgetting.notes import Departure, without_forgotten
from thermoseg.sources.filesystems.location import Location
from thermoseg.store.groups import Store
from thermoseg.store.runs import Removal
from thermoseg.store.schema import Row
from thermoseg.store.shards import Shard


class LeftOut(NamedTuple):
    """A summary of the files that were dropped from a listing because their subject has a forgotten name."""

    files: int = 0
    folders: frozenset[str] = frozenset()  # the keys of the folders that hold those files

    @classmethod
    def total(cls, all_left_out: Sequence["LeftOut"]) -> "LeftOut":
        folders = frozenset[str]().union(*(left_out.folders for left_out in all_left_out))
        return cls(sum(left_out.files for left_out in all_left_out), folders)


@dataclass(frozen=True)
class Exclusions:
    """The tests that keep forgotten people out of one dataset. `Exclusions()` leaves out nothing.

    Ingest applies a test as soon as it knows enough: `filter_listing` to the subjects' names, `covers_file`
    to a file's hash, and `covers_frame` to a frame's pixels. An instance is small enough to send to a task.
    """

    dataset: str | None = None  # None stands for all datasets
    removals: tuple[Removal, ...] = ()  # each `forget`, without its long lists of files and frames
    key: tuple[object, ...] = ()  # changes with who is forgotten, so that shards are then made again
    files: frozenset[str] = frozenset()  # the content keys of forgotten files
    frames: frozenset[str] = frozenset()  # the keys of forgotten frames
    anonymous_files: frozenset[str] = frozenset()  # content keys that do not tell whose a folder is
    folders: frozenset[str] = frozenset()  # the `subject_folder_key` of folders that are left out whole

    @classmethod
    def from_removals(cls, removals: Sequence[Removal], dataset: str | None = None) -> "Exclusions":
        of_people = [removal for removal in removals if removal.subjects]
        no_lists: dict[str, object] = {"files": {}, "pixels": [], "shared_files": []}
        return cls(
            dataset,
            removals=tuple(removal.model_copy(update=no_lists) for removal in of_people),
            key=tuple((one.number, one.subjects, len(one.files), one.former_tops) for one in of_people),
            files=frozenset(key for removal in removals for key in removal.files),
            frames=frozenset(key for removal in removals for key in removal.pixels),
            anonymous_files=frozenset(key for removal in removals for key in removal.shared_files),
        )

    @property
    def is_anybody_forgotten(self) -> bool:
        """Whether the store has forgotten a person, of this dataset or of any other."""
        return bool(self.removals)

    def filter_listing(self, files: pd.DataFrame, location: Location) -> tuple[pd.DataFrame, LeftOut]:
        """The listed files whose subject has no forgotten name, and a summary of the other files."""
        names = self._names()
        is_forgotten = names.match_rows(files)
        if names.keys:  # a forgotten person's folder may be the only one left in an archive
            is_forgotten |= names.is_forgotten(location.dropped_folder())
        left_out = LeftOut(int(is_forgotten.sum()), frozenset(folder_keys(files[is_forgotten])))
        return files[~is_forgotten].reset_index(drop=True), left_out

    def covers_file(self, file: Row) -> bool:
        """Whether a file must be left out, for its content or because it lies in a forgotten folder."""
        if file["content_key"] in self.files:
            return True
        return bool(self.folders) and subject_folder_key(file) in self.folders

    def covers_frame(self, frame_key: str, frame: NDArray[Any]) -> bool:
        """Whether a frame has a forgotten frame's pixels. A blank frame may be anybody's, and so stays."""
        return frame_key in self.frames and frame.min() != frame.max()

    def with_faceless_files(self, not_frames: frozenset[str], faceless: frozenset[str]) -> "Exclusions":
        """A copy in which the forgotten people's files that show no face no longer identify those people.

        A camera's settings or a dark frame may be the same, byte for byte, in everybody's folder, and must
        not get another person's folder left out. `not_frames` has the content keys of the files that hold no
        frames. `faceless` has those too, and the keys of the files whose frames show no face.
        """
        files = self.files - not_frames if not_frames else self.files
        return replace(self, files=files, anonymous_files=self.anonymous_files | faceless)

    def with_folders(self, folders: Iterable[str]) -> "Exclusions":
        """A copy that also leaves out all files in the folders that `find_forgotten_folders` found."""
        return replace(self, folders=frozenset(folders))

    def count_folders(self, files: Iterable[Row], stored: Collection[str]) -> FolderCounts:
        """Count each subject's files in each folder: all, the forgotten ones, and the stored ones.

        `stored` holds the content keys of the files in the store. Files without a subject and
        `anonymous_files` are not counted. The result is empty if no file was ever forgotten.
        `find_forgotten_folders` uses the counts.
        """
        if not self.files and not self.anonymous_files:
            return {}

        def counts_for(content_key: str) -> list[int]:
            if content_key in self.anonymous_files:  # it has no say, but is left out if its folder is
                return [0, 0, 0]
            return [1, content_key in self.files, content_key in stored]

        return sum_folder_counts(
            {subject_folder_key(file): counts_for(file["content_key"])} for file in files if file["subject"]
        )

    def shard_attributes(self, catalogue: pd.DataFrame, forgotten: pd.DataFrame, counts: FolderCounts) -> Row:
        """The attributes for a new shard's catalogue that say which folders hold forgotten people's files.

        They are the `counts` from `count_folders`, and two lists of folders' keys. "left" is for the frames
        in `forgotten`, which were left out. "staying" is for the frames in `catalogue`, which were stored.
        Later runs read the attributes in place of the shard's files. There are none if nobody is forgotten.
        """
        if not self.is_anybody_forgotten:
            return {}
        return {
            FOLDER_COUNTS: counts,
            "left": sorted(folder_keys(forgotten)),
            "staying": sorted(folder_keys(catalogue)),
        }

    def scrub_shard_notes(
        self, notes: pd.DataFrame, catalogue: pd.DataFrame, forgotten: pd.DataFrame
    ) -> pd.DataFrame:
        """A shard's table of refused files, without forgotten people's names.

        `catalogue` has the shard's frames that were stored, and `forgotten` the frames that were left out.
        """
        if not self.is_anybody_forgotten:
            return notes
        departure = Departure.from_frames(forgotten, folder_keys(catalogue))
        return without_forgotten(notes, self._names(), departure)

    def scrub_dataset_notes(
        self, notes: pd.DataFrame, store: Store, shards: Sequence[Shard], left_out: LeftOut
    ) -> pd.DataFrame:
        """A dataset's table of skipped files, without forgotten names or paths in forgotten people's folders.

        Such a folder held files that were left out, and holds no stored frame. `left_out` is from
        `filter_listing`, and the `shards` record which folders lost files later, as the files were read.
        """
        has_lost_files = left_out.files or any(shard.counts.get("forgotten") for shard in shards)
        if notes.empty or not has_lost_files:
            return self.scrub_notes(notes)
        left, staying = set(left_out.folders), set[str]()
        for attributes in store.map_requests(store.attributes, [shard.catalogue for shard in shards]):
            left.update(attributes["left"])
            staying.update(attributes["staying"])
        return without_forgotten(notes, self._names(), Departure(emptied=left - staying))

    def scrub_notes(self, notes: pd.DataFrame) -> pd.DataFrame:
        """A table with a `path` and a `subject` for each row, without the rows of forgotten subjects.

        Any other row whose path may name a forgotten person stays, but loses its path and its subject.
        """
        return without_forgotten(notes, self._names(), Departure())

    def _names(self) -> ForgottenNames:
        return ForgottenNames(self.removals, self.dataset)
