"""The task that gives one shard's frames the labels that they should have, and takes away any others."""

from dataclasses import dataclass, replace

from thermoseg.errors import UnreadableError
from thermoseg.job.options import Dataset
from thermoseg.sources.filesystems.location import Location
from thermoseg.sources.labels.masks import FrameGeometry, drawn_mask
from thermoseg.stages.ingest.cataloguing import count_frames_by_kind
from thermoseg.stages.ingest.earlier import EarlierShards, KnownMasks
from thermoseg.stages.ingest.files import describe_failure
from thermoseg.stages.ingest.mask_files import mask_settings_key, read_masks, store_references
from thermoseg.stages.labels.index import size_and_stamp, stored_drawings
from thermoseg.store.groups import Kind, Store
from thermoseg.store.keys import key_of
from thermoseg.store.schema import CATALOGUE, LABEL, MASK_FILE, Row
from thermoseg.store.shards import Shard
from thermoseg.store.tables import TABLE, completed, packed, read_table, rows_of, table_of

# Raise this whenever a label may find another frame. If a label may give another mask, raise READER_VERSION,
# which also covers the labelme files that lie beside their frames.
VERSION = 3
FROM_LABELS = "from_labels"  # the name, among a shard's counts, of its frames that this stage labelled


def label_settings(dataset: Dataset) -> str:
    """Return a key of all the settings and versions that decide which mask a label gives in a dataset."""
    return key_of(mask_settings_key(Location(dataset.path), dataset), VERSION)


@dataclass(frozen=True)
class RelabelTask:
    """One shard, with the labels that its frames should have."""

    dataset: Dataset
    shard: Shard
    earlier: list[Shard]  # of earlier runs, whose masks may be reused
    index: str  # the group that holds the drawings
    labels: dict[int, tuple[int, str]]  # by row: the label's number, and the key of its content


def relabel(store: Store, task: RelabelTask) -> tuple[Shard, dict[int, Row]]:
    """Store a catalogue in which a shard's frames have the task's labels as references, and no other labels.

    Returns the shard with that catalogue, and for each label that was refused, by number, a note on why.
    """
    shard, settings = task.shard, label_settings(task.dataset)
    table = completed(read_table(store, shard.catalogue), CATALOGUE)
    frames, keys_before = rows_of(table), table["label_key"].tolist()
    keys = {row: key_of(settings, content) for row, (_, content) in task.labels.items()}
    if keys_before == [keys.get(row, "") for row in range(len(frames))]:
        return shard, {}
    known = EarlierShards(store, [shard, *task.earlier], "").masks
    refused = _draw_labels(
        store, task, frames, {row: key for row, key in keys.items() if key != keys_before[row]}, known
    )
    labelled = sorted(keys.keys() - refused.keys())
    unlabelled = [
        frames[row] for row, key in enumerate(keys_before) if key and (row not in keys or row in refused)
    ]
    were_all_read = _restore_own_masks(store, task.dataset, unlabelled, known)

    content = packed(table.assign(**table_of(frames, MASK_FILE | LABEL)))
    attributes = store.attributes(shard.catalogue)
    catalogue = Kind.CATALOGUE.group(key_of(attributes["shard"]["catalogue"], content))
    if not store.has(catalogue):
        tables = {name: array.tobytes() for name, array in store.read_all(shard.catalogue).items()}
        store.write(catalogue, tables | {TABLE: content}, attributes)
    as_ingested, references = attributes["shard"], [(row, frames[row]["reference_key"]) for row in labelled]
    digest = key_of(as_ingested["digest"], references) if labelled else as_ingested["digest"]
    counts = as_ingested["counts"] | count_frames_by_kind(frames) | {FROM_LABELS: len(labelled)}
    shard = replace(
        shard, catalogue=catalogue, digest=digest, counts={name: n for name, n in counts.items() if n}
    )
    if not were_all_read:  # so that the next run reads the shard's files again
        shard = replace(shard, key="", digest=key_of(catalogue))
    return shard, {task.labels[row][0]: note for row, note in refused.items()}


def _draw_labels(
    store: Store, task: RelabelTask, frames: list[Row], keys: dict[int, str], known: KnownMasks
) -> dict[int, Row]:
    """Draw and store the labels of the rows in `keys`, and point those `frames` at the new references.

    `keys` holds each row's new label key. Returns a note, by row, on each label that could not be drawn.
    """
    dataset, refused = task.dataset, {}
    drawings = stored_drawings(store, task.index, {task.labels[row][0] for row in keys})
    by_block: dict[str, list[int]] = {}
    for row in sorted(keys):
        by_block.setdefault(frames[row]["block"], []).append(row)
    for rows in by_block.values():
        masks = []
        for row in rows:
            frame, drawing = frames[row], drawings[task.labels[row][0]]
            geometry = FrameGeometry.from_catalogue(frame)
            file_key = key_of(keys[row], *geometry)
            try:
                if earlier := known.by_file.get(file_key):
                    frame |= {name: earlier[name] for name in MASK_FILE}
                else:
                    masks.append((frame, drawn_mask(drawing, dataset, dataset, geometry)))
                frame |= {"label_key": keys[row], "mask_file_key": file_key}
            except UnreadableError as error:
                refused[row] = describe_failure(error)
        store_references(store, masks, known)
    return refused


def _restore_own_masks(store: Store, dataset: Dataset, frames: list[Row], known: KnownMasks) -> bool:
    """Point the `frames` that have lost their labels at the dataset's own mask files again, or at no mask.

    Returns False if the next run should try again, as it should after a network fault.
    """
    location, files, were_all_opened = Location(dataset.path), [], True
    for frame in frames:
        try:
            size, stamp = size_and_stamp(location, frame["mask"]) if frame["mask"] else (0, "")
            files.append(frame | {"mask_size": size, "mask_stamp": stamp})
        except OSError:
            files.append(frame | {"mask": ""})
            were_all_opened = False
    masks = read_masks(store, location, dataset, files, known, rehash=False)
    for frame, mask in zip(frames, masks, strict=True):
        frame |= {name: mask.get(name, absent) for name, absent in (MASK_FILE | LABEL).items()}
    return were_all_opened and not any(mask.get("passing") for mask in masks)
