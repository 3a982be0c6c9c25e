"""Plan the tasks that read a dataset's new and changed files."""

import math
from dataclasses import replace
from itertools import islice

from thermoseg.forgetting.folders import FolderCounts, find_forgotten_folders
from thermoseg.stages.context import Context
from thermoseg.stages.ingest import cutting
from thermoseg.stages.ingest.cutting import ShardFiles
from thermoseg.stages.ingest.excerpts import count_batches
from thermoseg.stages.ingest.frame_files import ReaderSettings
from thermoseg.stages.ingest.hashing import FileHashes, hash_batch
from thermoseg.stages.ingest.moved_files import find_origins
from thermoseg.stages.ingest.task import IngestTask
from thermoseg.store.groups import Store
from thermoseg.store.shards import Shard

MOST_SHARDS_OF_A_RECORDING = 64  # since opening a recording can cost as much as reading all of it


def plan_tasks(
    context: Context, name: str, changed: list[ShardFiles], unchanged: list[Shard], replaced: list[Shard]
) -> list[IngestTask]:
    """Return a task for each shard that must be made from the `changed` files of a dataset.

    `unchanged` are the dataset's shards that stay, and `replaced` all earlier shards that do not. Files are
    hashed first if they may have moved, may be a forgotten person's, or are recordings for several tasks.
    """
    dataset, exclusions = context.job.datasets[name], context.exclusions(name)
    settings = ReaderSettings(dataset, context.job.block_frames, context.rehash, exclusions)
    tasks = {}
    for files in changed:
        earlier = context.history.near(name, dataset.path, files.first, files.last)
        tasks[files.key] = IngestTask(settings, files, _one_per_catalogue(earlier), len(context.removals))

    may_be_known = bool(replaced or exclusions.files)
    to_hash = [
        task
        for task in _spread_recordings(context, list(tasks.values()))
        if may_be_known or task.files.may_be_long_recording or task.recording_batches > 1
    ]
    hashed = _hash_shards(context, name, to_hash, only_recordings=not may_be_known)
    origins = find_origins(context, name, [hashes.unseen_contents for hashes in hashed], replaced)
    frame_counts = {}
    for task, hashes, shards in zip(to_hash, hashed, origins, strict=True):
        frame_counts[task.files.key] = hashes.recording_frames
        tasks[task.files.key] = replace(
            task.with_exclusions(exclusions.with_faceless_files(hashes.not_frames, hashes.faceless)),
            content_keys=hashes.content_keys,
            earlier=_one_per_catalogue([*task.earlier, *shards]),
            origins=tuple(shard.catalogue for shard in shards),
        )
    return [
        divided
        for task in _with_forgotten_folders(context, list(tasks.values()), unchanged)
        for divided in _divide_recording(task, frame_counts.get(task.files.key, 0))
    ]


def _spread_recordings(context: Context, tasks: list[IngestTask]) -> list[IngestTask]:
    """Return the tasks with `recording_batches` set, so that idle workers share in reading the recordings.

    The pool is also told how many batches to expect, so that it can start its workers.
    """
    frames = [task.files.recording_frames for task in tasks]
    if not any(frames):
        return tasks
    counts = count_batches(frames, context.pool.capacity, context.job.block_frames)
    context.pool.expect(sum(counts))  # they start while the files are hashed
    return [replace(task, recording_batches=count) for task, count in zip(tasks, counts, strict=True)]


def _hash_shards(
    context: Context, name: str, tasks: list[IngestTask], only_recordings: bool
) -> list[FileHashes]:
    counts = [min(task.recording_batches, task.files.file_count) for task in tasks]
    calls = [
        (context.store, task, index, count, only_recordings)
        for task, count in zip(tasks, counts, strict=True)
        for index in range(count)
    ]
    batches = iter(context.pool.map(f"{name}: hashing files", hash_batch, calls))
    return [FileHashes.joined(list(islice(batches, count))) for count in counts]


def _divide_recording(task: IngestTask, recording_frames: int) -> list[IngestTask]:
    """Cut the task for a long recording into one task for each shard.

    `recording_frames` is the recording's length. It is 0 for any other task, which is returned as it is.
    """
    numbers = range(0, recording_frames, task.settings.dataset.every)
    size = max(cutting.SHARD_FRAMES, math.ceil(len(numbers) / MOST_SHARDS_OF_A_RECORDING))
    by_shard = [numbers[start : start + size] for start in range(0, len(numbers), size)]
    divided = [
        replace(
            task,
            frame_numbers=own,
            shards_of_recording=len(by_shard),
            recording_batches=min(
                math.ceil(task.recording_batches * len(own) / len(numbers)),
                math.ceil(len(own) / task.settings.block_frames),
            ),
        )
        for own in by_shard
    ]
    return divided or [task]


def _one_per_catalogue(shards: list[Shard]) -> list[Shard]:
    """Keep one shard for each catalogue, and drop the scores, which a task that reads files does not need."""
    return list({shard.catalogue: replace(shard, scores={}) for shard in shards}.values())


def _with_forgotten_folders(
    context: Context, tasks: list[IngestTask], unchanged: list[Shard]
) -> list[IngestTask]:
    """Tell each task which of its folders belong to forgotten people, judged over the whole dataset."""
    if not tasks or not context.exclusions().files:
        return tasks
    calls = [(context.store, task) for task in tasks]
    effort = context.effort_to_read_tables(sum(task.files.file_count for task in tasks))
    counts_by_task = context.pool.map("looking for forgotten people", _count_folders, calls, effort)
    forgotten = find_forgotten_folders(context.store, counts_by_task, unchanged)
    return [
        task.with_exclusions(task.settings.exclusions.with_folders(forgotten & counts.keys()))
        for task, counts in zip(tasks, counts_by_task, strict=True)
    ]


def _count_folders(store: Store, task: IngestTask) -> FolderCounts:
    files, earlier = task.load(store)
    return task.settings.exclusions.count_folders(files, earlier.stored_contents)
