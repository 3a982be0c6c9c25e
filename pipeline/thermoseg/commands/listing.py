"""Listing a job's datasets on the client, before the store is locked or a cluster is started."""

import math
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from thermoseg.forgetting.names import with_names_restored
from thermoseg.job.methods import External, Variant
from thermoseg.job.options import Job
from thermoseg.sources.filesystems.location import Location
from thermoseg.sources.filesystems.trees import TooManyFiles
from thermoseg.sources.listing.dataset import Listing, list_dataset
from thermoseg.sources.listing.planning import list_page_by_page
from thermoseg.stages import context as limits
from thermoseg.stages.ingest.stage import DatasetSource


def list_datasets(
    job: Job, methods: dict[str, Variant | External], whole: bool = False
) -> dict[str, DatasetSource]:
    """Return the listing of each small dataset, by name. With `whole`, large datasets are listed too.

    Otherwise the workers list a large dataset, and its entry holds only the folders that they must leave out,
    such as the OUT. A run calls this before it writes anything, so that a source which has vanished stops the
    run.
    """
    external = [
        folder for how in methods.values() if isinstance(how, External) for folder in how.folders.values()
    ]
    for folder in external:
        Location(folder).check()
    # Users score the references against themselves, as a check. Those must still be found.
    references = {"masks", *(Path(each.masks).name.lower() for each in job.datasets.values() if each.masks)}
    external = [folder for folder in external if Path(folder).name.lower() not in references]
    not_frames = [folder for folder in (job.out, job.store, *external) if folder]
    sources: dict[str, DatasetSource] = {}
    for name, dataset in job.datasets.items():
        most = math.inf if whole else limits.SMALL_DATASET
        try:
            sources[name] = list_dataset(
                Location(dataset.path), with_names_restored(dataset), not_frames, most
            )
        except TooManyFiles:
            sources[name] = not_frames
    return sources


def list_files(job: Job, name: str) -> Iterator[pd.DataFrame]:
    """Yield a table of a dataset's files, listed in this process. A large dataset gives several tables."""
    dataset = job.datasets[name]
    source = list_datasets(job.model_copy(update={"datasets": {name: dataset}}), {})[name]
    if isinstance(source, Listing):
        yield source.files
    else:
        for listing in list_page_by_page(Location(dataset.path), with_names_restored(dataset), source):
            yield listing.files
