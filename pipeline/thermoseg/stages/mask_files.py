"""Bring files of masks into the store: a dataset's references, or another program's results."""

from collections import defaultdict

import pandas as pd

from thermoseg.errors import UsageError
from thermoseg.job.options import Dataset
from thermoseg.sources.frames import READER_VERSION
from thermoseg.sources.location import Location
from thermoseg.stages.context import Context
from thermoseg.stages.tasks.ingest import MaskFile, read_masks
from thermoseg.store.keys import key_of
from thermoseg.store.schema import LEDGER_KEYS

_DECIDING = ["mask", "mask_size", "mask_stamp", "frame_key", "orientation"]


def ingest_masks(
    context: Context, label: str, location: Location, dataset: Dataset, frames: pd.DataFrame
) -> pd.DataFrame:
    """For each frame with a `mask`, where that is stored or the `reason` why it is not."""
    known, on = context.ingested, LEDGER_KEYS["mask_files"]
    reading = dataset.model_dump_json(include={"crop", "face_labels", "void_labels", "masks_drawn_on"})
    settings = key_of(location.url, reading, READER_VERSION)
    named, ambiguous = frames["mask"] != "", (frames["mask"] != "") & (frames["count"] > 1)
    rows = zip(*(frames.loc[named & ~ambiguous, name].tolist() for name in _DECIDING), strict=True)
    frames = frames.assign(mask_file_key="")
    frames.loc[named & ~ambiguous, "mask_file_key"] = pd.array([key_of(settings, *row) for row in rows], str)

    found = known.about(frames[on], "mask_files")
    lacking = frames[named & ~ambiguous & (~found["known"] | context.rehash)].drop_duplicates(on)
    if len(lacking):
        before = known.tables["mask_files"]
        stored: dict[str, dict[str, tuple[str, int]]] = defaultdict(dict)
        for old in before[
            before["frame_key"].isin(lacking["frame_key"]) & (before["reason"] == "")
        ].itertuples():
            stored[old.frame_key].setdefault(old.reference_key, (old.reference, old.reference_row))
        batches = defaultdict(list)
        for new in lacking[[*_DECIDING, "mask_file_key", "block", "height", "width"]].itertuples():
            shape, had = (new.height, new.width), stored.get(new.frame_key, {})
            file = MaskFile(
                new.mask, new.mask_size, new.mask_file_key, new.frame_key, shape, new.orientation, had
            )
            batches[new.block].append(file)
        ledger = known.next_ledger()
        known.absorb(
            context.pool.map(label, read_masks, [(ledger, location, dataset, b) for b in batches.values()])
        )
        found = known.about(frames[on], "mask_files")
    areas = found.loc[named & ~ambiguous & (found["reason"] == ""), "reference_area"]
    if dataset.face_labels and len(areas) and not areas.any():
        raise UsageError(
            f"{location}: no mask holds any of face_labels = {list(dataset.face_labels)}; "
            "run without that setting to see their labels"
        )
    if dataset.void_labels and len(areas) and not areas.any():
        raise UsageError(f"{location}: void_labels = {list(dataset.void_labels)} leaves no mask with a face")
    found.loc[ambiguous, "reason"] = "is one mask, but its file holds several frames"
    return found.drop(columns=["frame_key", "known"])
