"""Choose the rule that puts each labelled frame of a dataset on a side of the split, and into a fold.

A unit is a set of frames that must stay together: a subject's frames where there are enough subjects, or else
the frames of one sitting. The choice needs the whole dataset, of which the client sees one 64-bit hash for
each unit.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.errors import UsageError
from thermoseg.stages.context import Context
from thermoseg.stages.sessions import sessions_of
from thermoseg.stages.view import View
from thermoseg.store.keys import Hashes, as_numbers, key_of

FEWEST_SUBJECTS = 4  # to be halved: two a side, so that recognition has impostors
ALL_LABELS = "unlabelled frames and exports get a model fitted to all labels"
UnitsOf = Callable[[pd.DataFrame], pd.Series]  # names, for each frame, the unit that a split must keep whole


def subjects_of(catalogue: pd.DataFrame) -> pd.Series:
    """Return each frame's subject, or "" for a frame without one."""
    return catalogue["subject"]


def sittings_of(catalogue: pd.DataFrame) -> pd.Series:
    """Name each frame's sitting: the frame's session, or else its recording, or else the still itself."""
    sessions = sessions_of(catalogue)
    return sessions.mask(sessions == "", catalogue["frame_key"])


def subjects_or_sittings_of(catalogue: pd.DataFrame) -> pd.Series:
    """Return each frame's subject, or the name of the frame's sitting where there is no subject."""
    return catalogue["subject"].mask(catalogue["subject"] == "", sittings_of(catalogue))


def hash_names(names: Iterable[str]) -> Hashes:
    """Return a 64-bit hash of each name. Units are put in order, and so into folds, by these hashes."""
    return as_numbers(map(key_of, names))


def sort_distinct(hashes: Sequence[Hashes]) -> Hashes:
    """Return the distinct hashes of several arrays, in rising order."""
    ordered = np.sort(np.concatenate(hashes))
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


class SplitRule(NamedTuple):
    """How one dataset is split: as the dataset itself says, or by the hash of each subject or sitting."""

    text: str  # the rule in words, for the summary and the report
    side_of_others: str = ""  # with given sides: the side of the labelled frames that are given none
    units_of: UnitsOf | None = None  # None for a split by given sides
    fold_starts: tuple[
        int, ...
    ] = ()  # the lowest hash of each fold; units with lower hashes are for training

    def apply(self, catalogue: pd.DataFrame) -> tuple[pd.Series, NDArray[np.int64]]:
        """Return each frame's side ("train", "test" or "") and fold.

        A frame has no side if the rule cannot place it, as when the rule goes by subject and the frame has
        none. Folds count from 1, and a frame that is in no fold has 0.
        """
        given, is_labelled = catalogue["split"], catalogue["reference"] != ""
        if self.units_of is None:
            return given.mask(is_labelled & (given == ""), self.side_of_others), np.zeros(
                len(given), np.int64
            )
        names = self.units_of(catalogue)
        has_side = is_labelled & (names != "")
        unit_numbers, units = pd.factorize(names)
        unit_folds = np.searchsorted(np.array(self.fold_starts, np.uint64), hash_names(units), "right")
        folds = unit_folds[unit_numbers] * has_side
        sides = np.select([folds > 0, has_side], ["test", "train"], "")
        return pd.Series(sides, dtype=str), np.asarray(folds, np.int64)


def choose_split_rule(context: Context, view: View, counts: Counter[str]) -> SplitRule:
    """Return a dataset's rule: the job's folds, or else the dataset's own sides, or else two halves.

    `counts` has the numbers of the dataset's frames that are `train`, `test`, `labelled` and
    `labelled_on_no_side`. A dataset with `train_on` is never halved. If it gives no sides, all its labelled
    frames are tested.
    """
    if view.settings.folds and counts["labelled"]:
        return _rule_for_folds(context, view, view.settings.folds)
    given = _rule_for_given_sides(counts)
    if source := view.settings.train_on:
        rule = given or SplitRule("every labelled frame is tested", "test")
        return rule._replace(text=f"{rule.text}; models and swept values come from {source}")
    return given or _rule_for_halves(context, view)


def _rule_for_given_sides(counts: Counter[str]) -> SplitRule | None:
    """Return the rule that follows the dataset's own split, or None if the dataset gives no frame a side."""
    sides = [side for side in ("train", "test") if counts[side]]
    without_side = counts["labelled_on_no_side"]
    if not sides:
        return None
    if not without_side:
        return SplitRule("as the dataset gives it")
    if len(sides) == 2:
        spare = "labelled frames on neither side, which help unlabelled frames and exports but no score"
        return SplitRule(f"as the dataset gives it; {spare}: {without_side}")
    other = "test" if sides == ["train"] else "train"
    return SplitRule(f"as the dataset gives it, with its other labelled frames as {other}", other)


def _rule_for_halves(context: Context, view: View) -> SplitRule:
    """Return the rule that trains on half of the subjects or sittings, and tests on the other half.

    The test half is made the only fold. So it is scored with a model of the training half, and the final
    model can still learn from every label. If there are several subjects but fewer than `FEWEST_SUBJECTS`,
    each subject becomes a fold instead.
    """
    subjects, remark = _hash_labelled_subjects(context, view)
    if 1 < len(subjects) < FEWEST_SUBJECTS:
        how = f"one for each subject, as they are too few to halve{remark}"
        return _cut_into_folds(subjects_of, subjects, len(subjects), how)
    units_of: UnitsOf = subjects_of if len(subjects) > 1 else subjects_or_sittings_of
    units = subjects if len(subjects) > 1 else _hash_labelled_units(context, view, units_of)
    if len(subjects) > 1:
        text = f"half of the subjects train, chosen by a hash of their names{remark}"
    elif len(units) > 1:
        text = "half of the sittings or stills train, chosen by a hash (name subjects to keep people apart)"
    else:
        text = "every labelled frame is tested, as all are of one subject or sitting"
    return SplitRule(f"{text}; {ALL_LABELS}", units_of=units_of, fold_starts=(int(units[len(units) // 2]),))


def _rule_for_folds(context: Context, view: View, folds: int | str) -> SplitRule:
    """Return the rule for the dataset's setting `folds`: a number of folds, or a fold for each subject."""
    subjects, remark = _hash_labelled_subjects(context, view)
    if len(subjects) > 1:
        if isinstance(folds, int) and folds < len(subjects):
            how = f"of whole subjects, chosen by a hash of their names{remark}"
            return _cut_into_folds(subjects_of, subjects, folds, how)
        return _cut_into_folds(subjects_of, subjects, len(subjects), f"one for each subject{remark}")
    if not isinstance(folds, int):
        raise UsageError(
            f"{view.name}: folds by subject need labelled frames of two subjects or more: "
            "name the subjects, or give a number of folds"
        )
    sittings = _hash_labelled_units(context, view, sittings_of)
    if len(sittings) < folds:
        raise UsageError(
            f"{view.name}: {folds} folds need {folds} labelled sessions, recordings or stills, "
            f"not {len(sittings)}: give fewer folds, or a split of your own"
        )
    how = "of whole sittings or stills, which do not keep people apart"
    return _cut_into_folds(sittings_of, sittings, folds, how)


def _cut_into_folds(units_of: UnitsOf, units: Hashes, folds: int, how: str) -> SplitRule:
    """Return the rule that deals the subjects or sittings into folds of about equal numbers.

    `units` holds their sorted hashes, and `units_of` names the subject or sitting of each frame. `how` goes
    into the rule's description, as in "one for each subject".
    """
    starts = units[np.arange(folds) * len(units) // folds]
    text = f"{folds} folds, {how}; {ALL_LABELS}"
    return SplitRule(text, units_of=units_of, fold_starts=tuple(starts.tolist()))


def _hash_labelled_subjects(context: Context, view: View) -> tuple[Hashes, str]:
    """Return the sorted hashes of the labelled frames' subjects, and a remark for the rule's description.

    The remark is "" unless some labelled frames have no subject.
    """
    subjects = _hash_labelled_units(context, view, subjects_of)
    named = subjects[subjects != hash_names([""])[0]]
    remark = "; labelled frames without a subject may show anybody, so they are on neither side"
    return named, remark if len(named) < len(subjects) else ""


def _hash_labelled_units(context: Context, view: View, units_of: UnitsOf) -> Hashes:
    """Return the distinct, sorted hashes of the names that `units_of` gives a dataset's labelled frames."""
    calls = [(shard, units_of) for shard in view.by_shard()]
    effort = context.effort_to_read_tables(view.frames)
    return sort_distinct(context.pool.map(f"{view.name}: splitting", _hash_units_in_shard, calls, effort))


def _hash_units_in_shard(view: View, units_of: UnitsOf) -> Hashes:
    catalogue = view.fresh().catalogue
    return hash_names(units_of(catalogue)[catalogue["reference"] != ""].unique())
