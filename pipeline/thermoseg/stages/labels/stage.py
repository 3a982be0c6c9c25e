"""The entry of the labels stage: read the label files, match them to frames, and draw their masks.

A label may belong to any frame of any dataset that shares its folder, so all labels are matched at once. The
exception is a labelme file with its frame's own name and folder. The listing pairs such a file like any
mask's file, and ingest draws it with the same code, so an edit costs one shard and no index.

A relabelled shard keeps its key, so the next run finds the shard with its labels, and changes only the labels
that differ.
"""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import pandas as pd

from thermoseg.job.options import Dataset
from thermoseg.progress import counted, log
from thermoseg.stages.context import Context
from thermoseg.stages.ingest.stage import IngestedDataset
from thermoseg.stages.labels.index import (
    NOTES,
    LabelIndex,
    LabelSource,
    is_in_labels_setting,
    source_from_setting,
    source_in_dataset,
    write_index,
)
from thermoseg.stages.labels.matches import LabelMatches, ShardPlace, match_labels
from thermoseg.stages.labels.relabelling import FROM_LABELS, RelabelTask, label_settings, relabel
from thermoseg.stages.reuse import Lookup, group_name, look_up
from thermoseg.store.groups import DamageError
from thermoseg.store.runs import find_run, run_numbers
from thermoseg.store.schema import SKIPPED, Row
from thermoseg.store.shards import Shard
from thermoseg.store.tables import TABLE, joined, packed, read_table, rows_of, table_of

LABEL_NOTES = "label_notes"  # the name of the notes among a dataset's derived groups


def with_labels(context: Context, datasets: Mapping[str, IngestedDataset]) -> dict[str, IngestedDataset]:
    """Return the datasets with their labels as references, and with notes on the labels that were not used.

    All datasets are handled at once, since several may share a folder of labels.
    """
    _warn_of_dropped_labels(context)
    sources = _label_sources(context.job.datasets, datasets)
    shards = {name: dataset.shards for name, dataset in datasets.items()}
    had_labels = any(shard.counts.get(FROM_LABELS) for shard in chain.from_iterable(shards.values()))
    if not sources and not had_labels:
        return dict(datasets)
    settings = [label_settings(context.job.datasets[name]) for name in datasets]

    def look_up_notes(shards: dict[str, list[Shard]]) -> Lookup:
        """Look for the notes on unused labels. If they are stored, `shards` have these labels already."""
        digests = {name: [shard.digest for shard in own] for name, own in shards.items()}
        return look_up(context.store, "labels", sources, settings, digests, redo_if_damaged=True)

    group, is_applied, _ = look_up_notes(shards)
    if is_applied and not context.rehash:
        notes = read_table(context.store, group)
    else:
        shards, notes = _apply_labels(context, sources, shards, group_name("drawings", sources))
        group = look_up_notes(shards).group
        # The labels of forgotten people are still there, and match no frame.
        notes = context.exclusions().scrub_notes(notes)
        if not notes["passing"].any():
            context.store.write(group, {TABLE: packed(notes)})
    derived_groups = {} if notes["passing"].any() else {LABEL_NOTES: group}
    return {
        name: IngestedDataset(
            shards[name], _merged_notes(context, name, ingested.notes, sources, notes), derived_groups
        )
        for name, ingested in datasets.items()
    }


def _warn_of_dropped_labels(context: Context) -> None:
    """Warn if the last run had `labels` and this run has none, since `--labels` is easily left off."""
    for name, dataset in context.job.datasets.items():
        latest = context.history.states_of(name, dataset.path)[:1]
        count = sum(shard.counts.get(FROM_LABELS, 0) for state in latest for shard in state.shards)
        if dataset.labels or not count:
            continue
        with suppress(DamageError):
            run = find_run(context.store, max(run_numbers(context.store)))
            if labels := run and run.job["datasets"].get(latest[0].name, {}).get("labels"):
                had = f"{counted(count, 'label')} from {labels}"
                log.warning("%s: the last run had %s: to keep them, give --labels again", name, had)


def _label_sources(
    settings: Mapping[str, Dataset], datasets: Mapping[str, IngestedDataset]
) -> list[LabelSource]:
    """Return the files of each `labels` setting, and then the label files within each dataset.

    Where two sources label the same frame, the earlier source wins.
    """
    datasets_by_setting = defaultdict(list)
    for name in datasets:
        if labels := settings[name].labels:
            datasets_by_setting[labels].append(name)
    own = [
        source_in_dataset(name, settings[name], ingested.notes["path"]) for name, ingested in datasets.items()
    ]
    return [source_from_setting(*shared) for shared in datasets_by_setting.items()] + [
        files for files in own if files.entries
    ]


def _merged_notes(
    context: Context, name: str, listed: pd.DataFrame, sources: list[LabelSource], notes: pd.DataFrame
) -> pd.DataFrame:
    """Return a dataset's table of skipped files, with notes on the labels that were not used.

    `listed` is the table so far. Its rows for JSON files that were since read as labels are dropped.
    """
    dataset = context.job.datasets[name]
    read = {
        path
        for source in sources
        if source.is_in_dataset and name in source.datasets
        for path in source.entries
    }
    was_read = [
        path in read or (path.lower().endswith(".json") and is_in_labels_setting(dataset, path))
        for path in listed["path"]
    ]
    own = [number for number, source in enumerate(sources) if source.datasets[0] == name]
    return joined(
        [listed[~pd.Series(was_read, listed.index, bool)], notes[notes["source"].isin(own)][[*SKIPPED]]]
    )


def _apply_labels(
    context: Context, sources: list[LabelSource], shards: dict[str, list[Shard]], group: str
) -> tuple[dict[str, list[Shard]], pd.DataFrame]:
    """Read, match and draw the labels. Return the relabelled shards, and notes on the unused labels.

    The drawings are kept in the store as `group` while the tasks need them.
    """
    frames = sum(shard.frames for shard in chain.from_iterable(shards.values()))
    (index,) = context.pool.map(
        "reading labels",
        write_index,
        [(context.store, group, sources)],
        context.effort_to_read_tables(frames),
    )
    matches = match_labels(context, index, sources, shards)
    tasks, problems = _relabel_tasks(context, group, shards, matches), matches.problems
    calls = [(context.store, task) for task in tasks.values()]
    effort = context.effort_to_compute(len(calls), reads_pixels=False)
    done = context.pool.map("drawing labels", relabel, calls, effort)
    context.store.delete(group)

    shards = {name: list(own) for name, own in shards.items()}
    for (name, position), (shard, refused) in zip(tasks, done, strict=True):
        shards[name][position] = shard
        problems |= refused
    unused = zip(rows_of(index.labels.iloc[list(problems)]), problems.values(), strict=True)
    notes = [label | note for label, note in unused]
    if not context.exclusions().is_anybody_forgotten:  # a forgotten person's labels rightly match no frame
        notes += _notes_on_unused_sources(sources, index, problems)
    return shards, joined([index.notes, table_of(notes, NOTES)])


def _notes_on_unused_sources(
    sources: list[LabelSource], index: LabelIndex, problems: dict[int, Row]
) -> list[Row]:
    """Return a fault for each `labels` setting whose labels were all left unused."""
    used = set(index.labels["source"].drop(list(problems)))
    reason = "none of its labels could be used; a label needs its frame's whole path, or its picture with it"
    return [
        {"source": number, "path": sources[number].location.name, "reason": reason, "fault": True}
        for number in sorted(set(index.labels["source"]) - used)
        if not sources[number].is_in_dataset
    ]


def _relabel_tasks(
    context: Context, group: str, shards: dict[str, list[Shard]], matches: LabelMatches
) -> dict[ShardPlace, RelabelTask]:
    """Return a task for each shard that has labels, or should have labels. `group` holds the drawings."""
    tasks = {}
    for name, own_shards in shards.items():
        dataset = context.job.datasets[name]
        for position, shard in enumerate(own_shards):
            if (wanted := matches.labels.get((name, position), {})) or shard.counts.get(FROM_LABELS):
                near = context.history.near(name, dataset.path, shard.first, shard.last, shard.origins)
                earlier = [replace(neighbour, scores={}) for neighbour in near]
                tasks[name, position] = RelabelTask(dataset, shard, earlier, group, wanted)
    return tasks
