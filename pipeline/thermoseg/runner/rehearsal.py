"""A dry run: read every file as a run would, keep nothing, and estimate what the run would cost."""

from contextlib import suppress
from typing import NamedTuple

from thermoseg.cluster.pool import Pool
from thermoseg.errors import UsageError
from thermoseg.job.methods import Variant, resolve_methods
from thermoseg.job.options import Job
from thermoseg.runner.pipeline import list_datasets
from thermoseg.sources.location import Location
from thermoseg.stages.context import Context
from thermoseg.stages.evaluate import describe
from thermoseg.stages.ingest import ingest
from thermoseg.stages.tasks.rehearse import Place, sample_costs
from thermoseg.stages.view import View
from thermoseg.store.groups import RehearsalStore
from thermoseg.store.out import open_store
from thermoseg.store.runs import read_removals

SAMPLE = 8
FILES_PER_STACK = 3  # its metadata, its array's, and one chunk


class Estimate(NamedTuple):
    view: View
    bytes: int
    files: int
    core_hours: float
    left_out: list[str]  # methods that cannot be timed before they are trained


def rehearse(job: Job) -> list[Estimate]:
    methods = resolve_methods(job)
    variants = {name: how for name, how in methods.items() if isinstance(how, Variant)}
    listings, estimates = list_datasets(job, methods), []
    removals = []
    if place := job.store or job.out:
        with suppress(UsageError):  # there is no store yet
            removals = read_removals(open_store(place))
    with Pool(job.cluster, None, [Location(each.path).check for each in job.datasets.values()]) as pool:
        for name, listing in listings.items():
            store = RehearsalStore()
            view = ingest(Context(job, store, pool, removals), name, listing)
            view.record.figures, frames = describe(view), view.catalogue
            sample = frames.sort_values(["no_face", "frame_key"])[:SAMPLE]
            ranges = frames.groupby(["block", "path"])["number"]  # what a task reads in one go
            places = [
                Place(row.path, row.number, ranges.get_group((row.block, row.path)).tolist())
                for row in sample.itertuples()
            ]
            cost = pool.call(f"{name}: timing a sample", sample_costs, view.settings, places, variants)
            samples = (frames["height"] * frames["width"]).sum() / (sample["height"] * sample["width"]).sum()
            stacks = 1 + len(methods) + view.record.figures["labelled"] / len(frames)  # for each block
            tables = store.bytes_put * (1 + len(methods) / 2)
            size = frames["stored_bytes"].sum() + samples * cost.mask_bytes * (stacks - 1) + tables
            files = frames["block"].nunique() * (stacks * FILES_PER_STACK + 2) + store.files_put * (
                1 + len(methods) / 2
            )
            estimates.append(
                Estimate(view, int(size), int(files), samples * cost.seconds / 3600, cost.left_out)
            )
    return estimates
