"""The tasks that identify a shard's files by their content, before any is stored."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from thermoseg.errors import UnreadableError
from thermoseg.job.options import Dataset
from thermoseg.sources.filesystems.location import Location
from thermoseg.sources.frames import open_frames
from thermoseg.stages.ingest.files import hash_files, is_temporary_error, open_each_file
from thermoseg.stages.ingest.frame_files import count_frames
from thermoseg.stages.ingest.task import IngestTask
from thermoseg.store.groups import Store
from thermoseg.store.keys import KEY_LENGTH, as_numbers
from thermoseg.store.schema import Row

FRAMES_LOOKED_AT = 8  # of a forgotten recording, to see whether the recording shows a face


class FileHashes(NamedTuple):
    """What hashing all or some of the files of one shard found."""

    content_keys: NDArray[np.bytes_]  # of each file of the shard; empty where it is unknown
    unseen_contents: NDArray[np.uint64]  # the content keys that no earlier shard near these paths holds
    recording_frames: int  # the frames of a long recording, and otherwise 0
    not_frames: frozenset[str]  # the content keys of forgotten files that are no frames at all
    faceless: frozenset[str]  # the content keys of forgotten files that show no face, `not_frames` included

    @classmethod
    def joined(cls, batches: Sequence["FileHashes"]) -> "FileHashes":
        keys, unseen, frames, not_frames, faceless = zip(*batches, strict=True)
        known = np.sort(keys, axis=0)[-1].copy()  # the empty key sorts first
        return cls(
            known,
            np.concatenate(unseen),
            max(frames),
            frozenset().union(*not_frames),
            frozenset().union(*faceless),
        )


def hash_batch(store: Store, task: IngestTask, index: int, count: int, only_recordings: bool) -> FileHashes:
    """Hash the files in batch `index`, of `count` batches, of one shard. Known files are not hashed again.

    With `only_recordings`, stills are passed over. The hashes show which files have moved, and which belong
    to forgotten people. They also let the tasks that share a recording read it without each hashing it.
    """
    files, earlier = task.load(store)
    dataset = task.settings.dataset
    own = [file for file in files if file["is_recording"] or not only_recordings][index::count]
    new = [file for file in own if not file["content_key"]]
    for file, key in zip(new, hash_files(Location(dataset.path), new), strict=True):
        file["content_key"] = key
    own_keys = (file["content_key"] for file in own)
    unseen_contents = as_numbers(key for key in own_keys if key and key not in earlier.stored_contents)
    frames = count_frames(dataset, files[0]) if task.files.may_be_long_recording else 0
    forgotten = {file["content_key"]: file for file in own if task.settings.exclusions.covers_file(file)}
    not_frames, faceless = _find_faceless_files(dataset, list(forgotten.values()))
    keys = np.array([file["content_key"] for file in files], f"S{KEY_LENGTH}")
    return FileHashes(keys, unseen_contents, frames, not_frames, faceless)


def _find_faceless_files(dataset: Dataset, files: list[Row]) -> tuple[frozenset[str], frozenset[str]]:
    """Decode some files, to find those that show nobody. Returns two sets of content keys.

    The first has the files that hold no frames at all. The second also has the files whose frames show no
    face.
    """
    from thermoseg.segmentation.scene import prepare  # late: the client needs no numba

    not_frames, faceless = set[str](), set[str]()
    for file, opened in open_each_file(Location(dataset.path), files):
        try:
            with opened as stream:
                frames = open_frames(stream, file["path"], dataset)
                numbers = range(0, frames.count, 1 + frames.count // FRAMES_LOOKED_AT)
                outcomes = list(frames.attempt(list(numbers)))
        except (UnreadableError, OSError) as error:
            if not is_temporary_error(error):
                not_frames.add(file["content_key"])
            continue
        if all(isinstance(outcome, UnreadableError) or prepare(outcome).no_face for outcome in outcomes):
            faceless.add(file["content_key"])
    return frozenset(not_frames), frozenset(not_frames | faceless)
