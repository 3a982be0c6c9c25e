"""Bring a job's files into the store, as shards. Only the shards whose files have changed are made again."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pandas as pd

from thermoseg.cluster.pool import Effort
from thermoseg.forgetting.names import with_names_restored
from thermoseg.progress import counted, log
from thermoseg.sources.filesystems.location import Location
from thermoseg.sources.listing.dataset import Listing
from thermoseg.sources.listing.pages import ListingPage, map_in_this_process
from thermoseg.sources.listing.planning import plan_pages, single_page
from thermoseg.stages.context import Context
from thermoseg.stages.ingest.cataloguing import read_batch, write_shard
from thermoseg.stages.ingest.cutting import Rows, ShardFiles
from thermoseg.stages.ingest.findings import (
    check_dataset,
    check_lone_subject,
    describe_refusals,
    read_refusals,
)
from thermoseg.stages.ingest.shard_planning import ShardPlan, ShardPlanner, StoreShelf
from thermoseg.stages.ingest.task_planning import plan_tasks
from thermoseg.stages.view import View
from thermoseg.store.groups import Kind, Store, name_of
from thermoseg.store.runs import DatasetRecord
from thermoseg.store.shards import Shard
from thermoseg.store.tables import joined, write_table

FOR_TASKS = ("listing-", "drawings-")  # the derived groups that a run deletes once its tasks have read them

# A small dataset's listing. For a large one, which workers list, the local folders that they must leave out.
DatasetSource = Listing | Sequence[str]


class IngestedDataset(NamedTuple):
    """A dataset whose files are read into shards, and whose frames are not yet split."""

    shards: list[Shard]
    notes: pd.DataFrame  # on the files that are no frames
    derived: Mapping[str, str] = {}


LabelStage = Callable[[Context, Mapping[str, IngestedDataset]], dict[str, IngestedDataset]]


def ingest(
    context: Context, sources: Mapping[str, DatasetSource], with_labels: LabelStage
) -> dict[str, View]:
    """Read each dataset's new files into shards, and return a view of each dataset by name.

    `with_labels` is the labels stage. It is called once all datasets are read, and gives frames their
    references from labelme and COCO files.
    """
    if context.exclusions().is_anybody_forgotten:
        _discard_leftovers(context.store)
    plans = {name: _plan_shards(context, name, source) for name, source in sources.items()}
    planned = [files for plan in plans.values() for files in plan.shards]
    unchanged_keys = {shard.key for files in planned for shard in _reusable_shards(context, files)}
    replaced = context.history.replaced(unchanged_keys)
    read = {
        name: IngestedDataset(_make_shards(context, name, plan, replaced), plan.notes)
        for name, plan in plans.items()
    }
    views = {}
    for name, (shards, notes, derived) in with_labels(context, read).items():
        view = _make_view(context, name, plans[name]._replace(notes=notes), shards)
        views[name] = view.changed(derived=dict(derived))
    discard_rows(context, "tidying up", [files.rows for files in planned])
    return views


def discard_rows(context: Context, label: str, rows: Sequence[Rows]) -> None:
    """Delete the temporary tables that this run left in the store for its tasks.

    Each of `rows` that names a group is deleted. Tables in memory and empty names are passed over. `label`
    names the progress bar.
    """
    groups = {group for group in rows if isinstance(group, str) and group}
    context.pool.map(label, Store.delete, [(context.store, group) for group in groups], Effort.LIGHT)


def _discard_leftovers(store: Store) -> None:
    """Delete the tables that a killed run stored for its tasks, since they may name forgotten people."""
    leftovers = [group for group in store.groups(Kind.DERIVED) if name_of(group).startswith(FOR_TASKS)]
    list(store.map_requests(store.delete, leftovers))


def _plan_shards(context: Context, name: str, source: DatasetSource) -> ShardPlan:
    """Decide which files make each shard. A small dataset is one page, which the client has listed."""
    dataset, exclusions = context.job.datasets[name], context.exclusions(name)
    if isinstance(source, Listing):
        planner = ShardPlanner(dataset, exclusions, store=None)
        return planner.plan([ListingPage(lambda: source)], map_in_this_process, lambda first, last: ())

    dataset, location = with_names_restored(dataset), Location(dataset.path)
    planner = ShardPlanner(dataset, exclusions, context.store)
    on_workers = partial(context.pool.map, f"{name}: listing", effort=Effort.LIGHT)
    reusable = set() if context.rehash else set(context.history.keys)

    def unchanged_keys(first: str, last: str) -> set[str]:
        return {shard.key for shard in context.history.near(name, dataset.path, first, last)} & reusable

    with context.pool.stage("list"):
        pages = plan_pages(location, dataset, source, on_workers, StoreShelf(context.store))
        plan = planner.plan(pages, on_workers, unchanged_keys)
        if plan.is_empty:  # only a listing of the whole dataset can raise the error that says why
            plan = planner.plan([single_page(location, dataset, source)], on_workers, unchanged_keys)
    return plan


def _reusable_shards(context: Context, files: ShardFiles) -> list[Shard]:
    """Return the shards that an earlier run made from the same files and settings, if any."""
    if context.rehash:
        return []
    return context.history.shards_for(files.key) or context.history.shards_for(files.key_with_decoders) or []


def _make_shards(context: Context, name: str, plan: ShardPlan, replaced: list[Shard]) -> list[Shard]:
    """Return a dataset's shards in order, reusing the unchanged ones and reading the files of the others.

    `replaced` are the last run's shards that are not reused, in which files that have moved are looked for.
    """
    shards_by_key = {
        files.key: shards for files in plan.shards if (shards := _reusable_shards(context, files))
    }
    changed = [files for files in plan.shards if files.key not in shards_by_key]
    tasks = plan_tasks(context, name, changed, [shards[0] for shards in shards_by_key.values()], replaced)
    sizes = [task.files.file_count for task in tasks]
    least_batches = [task.recording_batches for task in tasks]
    made = context.map_shards(
        f"{name}: reading files", read_batch, write_shard, tasks, sizes, least_batches=least_batches
    )
    for task, shard in zip(tasks, made, strict=True):
        shards_by_key.setdefault(task.files.key, []).append(shard)
    return [
        replace(shard, split="", split_key="", leaked=0, scores={})
        for files in plan.shards
        for shard in _with_common_key(shards_by_key[files.key])
    ]


def _with_common_key(shards: list[Shard]) -> list[Shard]:
    """Give the shards of one long recording the same key, so that a later run reuses all of them or none.

    The key is empty, so that none is reused, if any of the shards had an empty key.
    """
    keys = {shard.key for shard in shards}
    if len(keys) == 1:
        return shards
    keys_with_refusals = [shard.key for shard in shards if shard.counts.get("refused")]
    key = keys_with_refusals[0] if keys_with_refusals and "" not in keys else ""
    return [replace(shard, key=key) for shard in shards]


def _make_view(context: Context, name: str, plan: ShardPlan, shards: list[Shard]) -> View:
    """Check a dataset's shards, store the notes on its skipped files, and return the dataset as a `View`."""
    dataset = context.job.datasets[name]
    counts: Counter[str] = Counter()
    for shard in shards:
        counts.update(shard.counts, frames=shard.frames)
    refused = read_refusals(context.store, shards)
    check_dataset(name, dataset, plan, counts, refused)
    view = View(context.store, name, dataset, DatasetRecord(skipped="", split_rule=""), shards)
    skipped = joined([describe_refusals(refused), plan.notes]).drop_duplicates()
    skipped = context.exclusions(name).scrub_dataset_notes(skipped, context.store, shards, plan.forgotten)
    skipped = skipped.sort_values(["path", "reason"], ignore_index=True)
    if forgotten := plan.forgotten.files + counts["forgotten"]:
        log.info("%s: leaving out %s of forgotten people", name, counted(forgotten, "file"))
    if not plan.has_given_subjects:
        check_lone_subject(view, context.history)
    return view.changed(
        skipped=write_table(context.store, Kind.CATALOGUE, skipped), forgotten_files=forgotten
    )
