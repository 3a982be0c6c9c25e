"""Write down which frames of a dataset train the methods, and which frames are scored.

A labelled frame of fold 1 or higher is segmented by a model that was fitted to the labels outside that fold.
Every other frame gets the final model, which is fitted to the training frames and to all folds.
Labels on neither side of the split may show anybody, so no model that is scored has seen those labels.

A test frame is leaked, and is not scored, if a model has learnt from a frame with the same pixels.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.progress import counted
from thermoseg.stages.context import Context
from thermoseg.stages.fit.split_rule import SplitRule, choose_split_rule, sort_distinct
from thermoseg.stages.hash_joins import match_hashes
from thermoseg.stages.view import View
from thermoseg.store.groups import Kind
from thermoseg.store.keys import Hashes, as_numbers, key_of, key_of_array
from thermoseg.store.schema import SKIPPED
from thermoseg.store.shards import Shard, count_sides
from thermoseg.store.tables import joined, table_of, write_table

VERSION = "2"  # change it whenever the same frames may be split differently
NOT_SCORED = "not scored: "  # begins the reason for a leaked frame, in the list of skipped files


def with_split(context: Context, view: View, seen: Sequence[Hashes] = (), is_stored: bool = False) -> View:
    """Return the view with a split table for each shard, and with the split's rule described in words.

    `seen` holds the hashes of the frames that pinned models, or another dataset's models, were fitted to. No
    method is scored on those frames, so that all methods are compared on the same ones. `is_stored` says that
    the view comes from an earlier run: such a view keeps its split, unless the job asks for another. Leaked
    frames are added to the view's list of skipped files.
    """
    seen_frames = sort_distinct([as_numbers([]), *seen])
    asked = view.settings.folds, view.settings.train_on, len(seen_frames) and key_of_array(seen_frames)
    key = key_of(*asked) if any(asked) else ""
    if is_stored and view.filled[0].split_key.rpartition("/")[2] == key:
        return view
    split_key = f"{VERSION}/{key}"
    unsplit = view.changed([replace(shard, split="", leaked=0, split_key=split_key) for shard in view.shards])
    shards, rule = _find_earlier_split(context, unsplit) or _split_anew(context, unsplit, seen_frames)
    view = view.changed(shards, split_rule=rule)
    if not (is_stored or any(shard.leaked for shard in shards)):
        return view
    cause = "a model was fitted to the same frame" if key else "the same frame is in the training split"
    other_notes = view.skipped[~view.skipped["reason"].str.startswith(NOT_SCORED)]
    skipped = joined([other_notes, _list_leaked_frames(view, NOT_SCORED + cause)]).drop_duplicates()
    skipped = skipped.sort_values(["path", "reason"], ignore_index=True)
    return view.changed(skipped=write_table(context.store, Kind.CATALOGUE, skipped))


def _find_earlier_split(context: Context, view: View) -> tuple[list[Shard], str] | None:
    """Find an earlier run that split the same shards with the same settings, or else return None.

    Returns the view's shards with that run's split tables, and the rule described in words.
    """
    inputs = [(shard.digest, shard.split_key) for shard in view.shards]
    for state in context.history.states_of(view.name, view.settings.path):
        if [(shard.digest, shard.split_key) for shard in state.shards] == inputs:
            pairs = zip(view.shards, state.shards, strict=True)
            return [replace(new, split=old.split, leaked=old.leaked) for new, old in pairs], state.split_rule
    return None


def _split_anew(context: Context, view: View, seen: Hashes) -> tuple[list[Shard], str]:
    """Choose a rule, find the leaked frames, and write each shard's split table.

    A test frame is leaked if its pixels are also in training or in another fold, or if their hash is in
    `seen`. Returns the shards with their tables, and the rule described in words.
    """
    counts = sum((count_sides(view.store, shard) for shard in view.filled), Counter[str]())
    if not (counts["train"] or counts["test"] or counts["labelled"]):
        return view.shards, "none, since there are no reference masks"
    label, shards = f"{view.name}: splitting", view.by_shard()
    effort = context.effort_to_read_tables(view.frames)
    rule = choose_split_rule(context, view, counts)
    sides = context.pool.map(label, _hash_frames_with_sides, [(shard, rule) for shard in shards], effort)
    unscorable = np.sort(np.concatenate([_frames_on_several_sides(sides), seen]))
    leaks = [hashes[match_hashes(hashes, unscorable).is_found] for hashes, _ in sides]
    calls = [(shard, rule, leaked) for shard, leaked in zip(shards, leaks, strict=True)]
    split_shards = context.pool.map(label, _write_split, calls, effort)
    text, leaked = rule.text, sum(shard.leaked for shard in split_shards)
    if leaked and len(seen):
        text += f"; not scored, since a model was fitted to them: {counted(leaked, 'test frame')}"
    in_order = iter(split_shards)
    return [next(in_order) if shard.frames else shard for shard in view.shards], text


def _list_leaked_frames(view: View, reason: str) -> pd.DataFrame:
    """Return a row for each leaked test frame, with the given `reason`, for the list of skipped files."""
    tables = [table_of([], SKIPPED)]
    for catalogue in (view.of_shards([shard]).catalogue for shard in view.shards if shard.leaked):
        leaked = catalogue.loc[catalogue["leaked"], ["path", "subject"]]
        tables.append(leaked.assign(reason=reason, fault=False))
    return joined(tables)


def _hash_frames_with_sides(view: View, rule: SplitRule) -> tuple[Hashes, NDArray[np.int32]]:
    """Return the pixel hashes of a shard's training and test frames, and each frame's fold.

    A training frame has the fold -1.
    """
    catalogue = view.fresh().catalogue
    split, folds = rule.apply(catalogue)
    sides = np.where(split == "train", -1, folds).astype(np.int32)
    has_side = (split != "").to_numpy()
    return as_numbers(catalogue["frame_key"].tolist())[has_side], sides[has_side]


def _frames_on_several_sides(by_shard: list[tuple[Hashes, NDArray[np.int32]]]) -> Hashes:
    """Return the hashes of the pixels that occur in both training and test frames, or in two folds.

    `by_shard` has each shard's result from `_hash_frames_with_sides`.
    """
    hashes = np.concatenate([hashes for hashes, _ in by_shard])
    sides = np.concatenate([sides for _, sides in by_shard])
    order = np.argsort(hashes)
    hashes, sides = hashes[order], sides[order]
    return np.compress((hashes[1:] == hashes[:-1]) & (sides[1:] != sides[:-1]), hashes[1:])


def _write_split(view: View, rule: SplitRule, leaks: Hashes) -> Shard:
    """Store each frame's side and fold for one shard, and return the shard that points to this table.

    A test frame whose pixels' hash is in `leaks` is marked as leaked, and is not scored.
    """
    catalogue = view.fresh().catalogue
    split, folds = rule.apply(catalogue)
    leaked = (split == "test") & np.isin(as_numbers(catalogue["frame_key"].tolist()), leaks)
    scored = (catalogue["reference"] != "") & (split == "test") & ~leaked
    table = pd.DataFrame({"split": split, "leaked": leaked, "scored": scored, "fold": folds})
    return replace(
        view.shards[0], split=write_table(view.store, Kind.CATALOGUE, table), leaked=int(leaked.sum())
    )
