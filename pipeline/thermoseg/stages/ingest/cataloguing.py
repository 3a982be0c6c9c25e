"""The tasks that read a shard's files and write the shard's catalogue."""

from collections import Counter
from dataclasses import asdict, replace
from operator import itemgetter
from typing import NamedTuple

from thermoseg.sources.filesystems.location import Location
from thermoseg.stages.ingest.excerpts import excerpts_of_batch
from thermoseg.stages.ingest.frame_files import INVERTED, FrameReader
from thermoseg.stages.ingest.mask_files import read_masks
from thermoseg.stages.ingest.task import IngestTask
from thermoseg.store.groups import Kind, Store
from thermoseg.store.keys import key_of
from thermoseg.store.schema import CATALOGUE, REFUSED, Row
from thermoseg.store.shards import REFUSALS, Shard
from thermoseg.store.tables import TABLE, packed, table_of


class _BatchRows(NamedTuple):
    """What one task found in its batch of a shard's files."""

    frames: list[Row]
    refused: list[Row]
    forgotten: list[Row]  # the files and frames that were left out as a forgotten person's
    files: list[Row]  # those that begin in this batch, if somebody was forgotten
    tags: list[str]  # the names of the listing's tag columns


def read_batch(store: Store, task: IngestTask, index: int, count: int) -> _BatchRows | None:
    """Store the frames and masks of batch `index`, of `count` batches, of a shard's files.

    Returns the batch's rows, from which `write_shard` makes the catalogue. The result is None if an
    interrupted run has finished the shard already.
    """
    if _find_finished_shard(store, task):
        return None
    files, earlier = task.load(store)
    settings = task.settings
    reader, size = FrameReader(store, settings, earlier, task.frame_numbers), settings.block_frames
    recordings = [file for file in files if file["is_recording"]]
    stills, begun = [file for file in files if not file["is_recording"]], []
    for start in range(0, len(stills), size)[index::count]:
        reader.read(block_files := stills[start : start + size])
        begun += block_files
    sizes = [file["size"] for file in recordings]
    for position, excerpt in excerpts_of_batch(sizes, index, min(count, task.recording_batches)):
        reader.read([recordings[position]], excerpt)
        if not excerpt.start:
            begun.append(recordings[position])
    location = Location(settings.dataset.path)
    masks = read_masks(store, location, settings.dataset, reader.frames, earlier.masks, settings.rehash)
    for frame, mask in zip(reader.frames, masks, strict=True):
        frame |= mask
        if "reason" in mask:
            reader.refused.append({"path": frame["mask"], "subject": frame["subject"], "fault": True} | mask)
    to_count = begun if settings.exclusions.is_anybody_forgotten else []
    tags = [column for column in files[0] if column.startswith("tag_")]
    return _BatchRows(reader.frames, reader.refused, reader.forgotten, to_count, tags)


def write_shard(batch_rows: list[_BatchRows | None], store: Store, task: IngestTask) -> Shard:
    """Join the rows of a shard's batches, store them as its catalogue, and return the `Shard`.

    If an interrupted run has finished the shard already, that shard is returned. The shard's `key` is empty
    if a file failed for a reason that may pass, so that the next run reads the files again.
    """
    if shard := _find_finished_shard(store, task):
        return shard
    batches = [rows for rows in batch_rows if rows]
    frames = sorted((row for batch in batches for row in batch.frames), key=itemgetter("path", "number"))
    refusals = [row for batch in batches for row in batch.refused]
    forgotten = table_of([row for batch in batches for row in batch.forgotten], CATALOGUE)
    catalogue = table_of(frames, CATALOGUE | dict.fromkeys(batches[0].tags, ""))
    refused = table_of(refusals, REFUSED).drop_duplicates()  # each excerpt of a bad recording reports it
    refused = refused.sort_values(["path", "number"], ignore_index=True)
    exclusions = task.settings.exclusions
    refused = exclusions.scrub_shard_notes(refused, catalogue, forgotten)
    files = [file for batch in batches for file in batch.files]
    folders = exclusions.count_folders(files, {row["content_key"] for row in frames})
    attributes = exclusions.shard_attributes(catalogue, forgotten, folders)
    counts = count_frames_by_kind(frames) | {
        "refused": len(refused),
        "forgotten": forgotten["path"].nunique(),
    }
    counts["inverted"] = sum(row["reason"] in INVERTED.values() for row in refusals)
    content = [(row["file_key"], row["number"], row["frame_key"], row.get("reference_key")) for row in frames]
    digest = key_of(task.files.key, content)
    is_final = not any(row.get("passing") for row in refusals)
    key = task.files.key_with_decoders if refusals else task.files.key
    shard = Shard(
        catalogue=task.look_up_catalogue(store).group,
        key=key if is_final else "",
        digest=digest,
        frames=len(frames),
        first=frames[0]["path"] if frames else "",
        last=frames[-1]["path"] if frames else "",
        counts={name: count for name, count in counts.items() if count},
        ranges=task.shards_of_recording,
        origins=task.origins,
    )
    tables = {TABLE: packed(catalogue)} | ({REFUSALS: packed(refused)} if len(refused) else {})
    if task.settings.rehash or not is_final:  # the same inputs may have given, or yet give, another table
        shard = replace(shard, catalogue=Kind.CATALOGUE.group(key_of(shard.catalogue, tables)))
    if not store.has(shard.catalogue):
        store.write(shard.catalogue, tables, attributes | {"shard": asdict(shard)})
    return shard


def _find_finished_shard(store: Store, task: IngestTask) -> Shard | None:
    """Return the task's shard if an interrupted run has made the shard already."""
    found = task.look_up_catalogue(store)
    if task.settings.rehash or not found.is_stored:
        return None
    fields = found.attributes["shard"]
    return Shard(**fields | {"origins": tuple(fields["origins"])})


def count_frames_by_kind(frames: list[Row]) -> dict[str, int]:
    """Return the `counts` of a shard, given its catalogue's rows.

    Frames are counted by their given side of the split, and by whether they have a reference. `recorded`
    counts the frames in files of several frames. `warm_shapes` counts the frames that seemed to show a face
    when they were read, and `faceless` the others. So a shard with frames never has empty counts, which
    would mean that they are unknown.
    """
    counts = Counter(row["split"] for row in frames if row["split"])
    labelled = [row for row in frames if row.get("reference")]
    counts["labelled"] = len(labelled)
    counts["labelled_on_no_side"] = sum(not row["split"] for row in labelled)
    counts["labelled_with_a_face"] = sum(row["reference_area"] > 0 for row in labelled)
    counts["recorded"] = sum(row["count"] > 1 for row in frames)
    counts["warm_shapes"] = sum(not row["no_face"] for row in frames)
    counts["faceless"] = len(frames) - counts["warm_shapes"]
    return dict(counts)
