"""Which frames train the methods, and which are scored. It depends on the current dataset alone.

The rule needs the whole dataset, of which the client sees one 64-bit hash for each subject or frame.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.stages.context import Context
from thermoseg.stages.view import View
from thermoseg.store.groups import Kind
from thermoseg.store.keys import as_numbers, key_of
from thermoseg.store.schema import SKIPPED
from thermoseg.store.shards import Shard
from thermoseg.store.tables import joined, table_of, write_table

FEWEST_SUBJECTS = 4  # two a side, so that recognition has impostors
Hashes = NDArray[np.uint64]


class Rule(NamedTuple):
    text: str
    others: str = ""  # the side of labelled frames that are given none
    unit: str = ""  # or else the column by whose hash labelled frames are split,
    first_test: int = 0  # and the lowest hash that is tested on

    def sides(self, catalogue: pd.DataFrame) -> pd.Series:
        split, labelled = catalogue["split"], catalogue["reference"] != ""
        if not self.unit:
            return split.mask(labelled & (split == ""), self.others)
        codes, units = pd.factorize(catalogue[self.unit])
        trains = (_ranks(units) < np.uint64(self.first_test))[codes]
        return split.mask(labelled, "test").mask(labelled & trains, "train")


def assign_split(context: Context, view: View, counts: Counter[str]) -> tuple[list[Shard], str]:
    """The shards with their tables of `split`, `scored` and `leaked`, and the rule in words."""
    if not (counts["train"] or counts["test"] or counts["labelled"]):
        return view.shards, "none, since there are no reference masks"
    for state in context.history.states_of(view.name, view.settings.path):
        if [shard.digest for shard in state.shards] == [shard.digest for shard in view.shards]:
            pairs = zip(view.shards, state.shards, strict=True)
            return [replace(new, split=old.split, leaked=old.leaked) for new, old in pairs], state.split_rule

    label, shards, frames = f"{view.name}: splitting", view.by_shard(), view.frames
    rule = _given(counts) or _by_hash(context, view)
    leaks = [as_numbers([])] * len(shards)
    if rule.unit != "frame_key":  # which cannot put one picture on both sides
        sides = context.survey(label, _frames_by_side, [(shard, rule) for shard in shards], frames)
        trained_on = np.sort(np.concatenate([train for train, _ in sides]))
        leaks = [test[_are_among(test, trained_on)] for _, test in sides]
    calls = [(shard, rule, leaked) for shard, leaked in zip(shards, leaks, strict=True)]
    done = iter(context.survey(label, _write_split, calls, frames))
    return [next(done) if shard.frames else shard for shard in view.shards], rule.text


def leaked_frames(view: View) -> pd.DataFrame:
    """Rows for the list of skipped files."""
    tables = [table_of([], SKIPPED)]
    for catalogue in (view.of([shard]).catalogue for shard in view.shards if shard.leaked):
        leaks = catalogue.loc[catalogue["leaked"], ["path", "subject"]]
        tables.append(leaks.assign(reason="not scored: the same frame is in the training split", fault=False))
    return joined(tables)


def _given(counts: Counter[str]) -> Rule | None:
    sides, blank = [side for side in ("train", "test") if counts[side]], counts["labelled_on_no_side"]
    if not sides:
        return None
    if not blank:
        return Rule("as the dataset gives it")
    if len(sides) == 2:
        return Rule(f"as the dataset gives it; labelled frames on neither side, and so unused: {blank}")
    other = "test" if sides == ["train"] else "train"
    return Rule(f"as the dataset gives it, with its other labelled frames as {other}", other)


def _by_hash(context: Context, view: View) -> Rule:
    def ranks(unit: str) -> Hashes:
        calls = [(shard, unit) for shard in view.by_shard()]
        found = context.survey(f"{view.name}: splitting", _labelled_ranks, calls, view.frames)
        ranked = np.sort(np.concatenate(found))
        return np.compress(np.append(True, ranked[1:] != ranked[:-1]), ranked)

    subjects = ranks("subject")
    if len(subjects) >= FEWEST_SUBJECTS and _ranks([""])[0] not in subjects:
        text = "half of the subjects train, chosen by a hash of their names"
        return Rule(text, unit="subject", first_test=int(subjects[len(subjects) // 2]))
    frames = ranks("frame_key")
    text = f"half of the frames train, chosen by a hash (whole subjects need {FEWEST_SUBJECTS} or more)"
    return Rule(text, unit="frame_key", first_test=int(frames[len(frames) // 2]))


def _ranks(units: Iterable[str]) -> Hashes:
    return as_numbers(map(key_of, units))


def _are_among(hashes: Hashes, ordered: Hashes) -> NDArray[np.bool_]:
    return np.asarray(np.searchsorted(ordered, hashes, "right") > np.searchsorted(ordered, hashes))


def _labelled_ranks(view: View, unit: str) -> Hashes:
    catalogue = view.fresh().catalogue
    return _ranks(catalogue.loc[catalogue["reference"] != "", unit].unique())


def _frames_by_side(view: View, rule: Rule) -> tuple[Hashes, Hashes]:
    catalogue = view.fresh().catalogue
    sides, keys = rule.sides(catalogue).to_numpy(), as_numbers(catalogue["frame_key"].tolist())
    return keys[sides == "train"], keys[sides == "test"]


def _write_split(view: View, rule: Rule, leaks: Hashes) -> Shard:
    catalogue = view.fresh().catalogue
    split = rule.sides(catalogue)
    leaked = (split == "test") & np.isin(as_numbers(catalogue["frame_key"].tolist()), leaks)
    scored = (catalogue["reference"] != "") & (split == "test") & ~leaked
    table = pd.DataFrame({"split": split, "leaked": leaked, "scored": scored})
    return replace(
        view.shards[0], split=write_table(view.store, Kind.CATALOGUE, table), leaked=int(leaked.sum())
    )
