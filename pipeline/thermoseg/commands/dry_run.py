"""A dry run: read every file as a run would, write nothing, and estimate what the run would cost.

The real ingest runs on a store in memory, so that the dry run finds the same faults, labels and split as a
run. The time and the size of the masks are estimated from a few frames.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from thermoseg.cluster.pool import Effort, Pool
from thermoseg.commands.listing import list_datasets, list_files
from thermoseg.commands.small_jobs import frames_listed
from thermoseg.errors import UsageError
from thermoseg.job.methods import External, Variant, resolve_methods
from thermoseg.job.options import Job
from thermoseg.maintenance.older_removals import complete_older_removals
from thermoseg.sources.filesystems.location import Location
from thermoseg.stages.context import Context, run_as_one_batch
from thermoseg.stages.evaluate.stage import describe
from thermoseg.stages.fit.split import with_split
from thermoseg.stages.ingest.stage import ingest
from thermoseg.stages.labels.stage import with_labels
from thermoseg.stages.segment.costs import SampledFrame, sample_costs
from thermoseg.stages.sweep.stage import check_sweeps
from thermoseg.stages.view import View
from thermoseg.store.in_memory import DryRunStore
from thermoseg.store.out import open_store
from thermoseg.store.runs import read_removals
from thermoseg.store.tables import joined, read_table

SAMPLE_FRAMES = 8
FILES_PER_GROUP = 3  # its metadata, its array's, and one chunk
REDUCTIONS_PER_SHARD = 5
ROW_BYTES = 200  # of one method's scores and CSV for one frame
VECTOR_BYTES = 700  # of one frame's vector for eigenface recognition
T = TypeVar("T")


class Estimate(NamedTuple):
    """What a dry run found in one dataset, and what a run on that dataset would cost."""

    view: View
    bytes: int  # in the store, after the run
    files: int  # in the store, after the run
    core_hours: float
    left_out: list[str]  # methods that cannot be timed before they are trained


class _DryContext(Context):
    """The stages' `Context` for a dry run, whose store is in memory, where no worker can reach it.

    A task that reads files writes to a store of its own, which it sends back to be merged into this one. All
    other work of the stages is done in this process.
    """

    store: DryRunStore

    def is_small(self, frames: int) -> bool:
        return True

    def effort_to_compute(self, shards: int, reads_pixels: bool) -> Effort:
        return Effort.TINY

    def map_shards(
        self,
        label: str,
        work_on_batch: Callable[..., Any],
        join_batches: Callable[..., T],
        tasks: Sequence[Any],
        frames: Sequence[int],
        is_slow: bool = False,
        least_batches: Sequence[int] = (),
    ) -> list[T]:
        done = self.pool.map(label, _run_in_memory, [(work_on_batch, join_batches, task) for task in tasks])
        for _, written in done:
            self.store.absorb(written)
        return [value for value, _ in done]


def _run_in_memory(
    work_on_batch: Callable[..., Any], join_batches: Callable[..., T], task: Any
) -> tuple[T, DryRunStore]:
    store = DryRunStore()
    return run_as_one_batch(work_on_batch, join_batches, store, task), store


def estimate_run(job: Job) -> list[Estimate]:
    """Read each dataset of a job without writing anything, and estimate the cost of running the job."""
    methods = resolve_methods(job)
    listings, estimates = list_datasets(job, methods, whole=True), []
    removals = []
    if place := job.store or job.out:
        with suppress(UsageError):  # there is no store yet
            removals = read_removals(open_store(place))
    checks = [Location(each.path).check for each in job.datasets.values()]
    with Pool(job.cluster, None, checks) as pool, pool.stage("ingest"):
        pool.job_frames = frames_listed(listings.values())
        for name, listing in listings.items():
            context = _DryContext(job, DryRunStore(), pool, removals)
            context.store.create()
            complete_older_removals(context, partial(list_files, job))
            view = with_split(context, ingest(context, {name: listing}, with_labels)[name])
            if not view.settings.train_on:
                check_sweeps(
                    context, view, {key: how for key, how in methods.items() if isinstance(how, Variant)}
                )
            estimates.append(_estimate(context, view.including(describe(context, view)), methods))
    return estimates


def _estimate(context: _DryContext, view: View, methods: dict[str, Variant | External]) -> Estimate:
    """Time a few frames of an ingested dataset, and scale their cost up by the dataset's pixels."""
    variants = {name: how for name, how in methods.items() if isinstance(how, Variant)}
    columns = ["path", "number", "block", "frame_key", "no_face", "height", "width"]
    frames = joined(read_table(view.store, shard.catalogue, columns) for shard in view.filled)
    sample = frames.sort_values(["no_face", "frame_key"])[:SAMPLE_FRAMES]
    read_together = frames.groupby(["block", "path"])["number"]  # what a task reads in one go
    sampled = [
        SampledFrame(row.path, row.number, read_together.get_group((row.block, row.path)).tolist())
        for row in sample.itertuples()
    ]
    cost = context.pool.map(
        f"{view.name}: timing a sample", sample_costs, [(view.settings, sampled, variants)]
    )[0]
    scale = (frames["height"] * frames["width"]).sum() / (sample["height"] * sample["width"]).sum()
    size = context.store.bytes_put + len(methods) * (scale * cost.mask_bytes + len(frames) * ROW_BYTES)
    recognition = context.job.recognition
    vectors = len(frames) if len(frames) <= recognition.exact_limit else min(len(frames), recognition.sample)
    size += vectors * (len(methods) + 1) * VECTOR_BYTES
    groups = len(methods) * frames["block"].nunique() + (2 * len(methods) + REDUCTIONS_PER_SHARD) * len(
        view.filled
    )
    files = context.store.files_put + groups * FILES_PER_GROUP
    return Estimate(view, int(size), int(files), scale * cost.seconds / 3600, cost.left_out)
