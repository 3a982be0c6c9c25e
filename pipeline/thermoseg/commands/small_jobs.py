"""Guess how many frames a job has, so that the pool can tell whether starting workers is worth the time."""

import math
from collections.abc import Iterable, Mapping

from thermoseg.job.methods import External, Variant
from thermoseg.job.options import Job
from thermoseg.segmentation import DEFAULT
from thermoseg.sources.listing.dataset import Listing
from thermoseg.stages.ingest.cutting import estimate_frames
from thermoseg.stages.ingest.stage import DatasetSource
from thermoseg.store.groups import Kind, Store


def frames_listed(sources: Iterable[DatasetSource]) -> float:
    """Guess the number of frames in some datasets from the sizes of their files, without reading them.

    The guess is infinite if a dataset was too large for the client to list.
    """
    return sum(
        int(estimate_frames(source.files).sum()) if isinstance(source, Listing) else math.inf
        for source in sources
    )


def frames_stored(store: Store) -> int:
    """Guess the frames in a store, which may be damaged, from the number of its blocks alone."""
    return len(store.groups(Kind.BLOCK)) * int(Job.model_fields["block_frames"].default)


def is_slow_on_few_frames(job: Job, methods: Mapping[str, Variant | External]) -> bool:
    """Whether a job is so slow that workers are worth starting even for a few frames.

    That is so if the job runs verification, `unet` or a user's function.
    """
    return job.verification is not None or any(
        not (how.built_in and how.method.name in DEFAULT)
        for how in methods.values()
        if isinstance(how, Variant)
    )
