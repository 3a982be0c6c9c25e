"""Which frames train the methods, and which are scored. It depends on the current dataset alone."""

import pandas as pd

from thermoseg.store.keys import key_of

FEWEST_SUBJECTS = 4  # two a side, so that recognition has impostors
TEACHING_FRAMES = 256


def assign_split(catalogue: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Fill in `split`, `scored` and `leaked`, and say by which rule."""
    labelled = catalogue["reference"] != ""
    split, rule = _given(catalogue["split"], labelled) or _by_hash(catalogue, labelled)
    trained_on = catalogue["frame_key"].isin(catalogue.loc[split == "train", "frame_key"])
    leaked = (split == "test") & trained_on
    return catalogue.assign(split=split, leaked=leaked, scored=labelled & (split == "test") & ~leaked), rule


def training_frames(catalogue: pd.DataFrame) -> tuple[pd.Series, bool]:
    """The frames that methods are fitted to, and whether they have reference masks."""
    labelled = (catalogue["split"] == "train") & (catalogue["reference"] != "")
    if labelled.any():
        return labelled, True
    faces = catalogue[~catalogue["no_face"]]
    faces = faces if faces["scored"].all() else faces[~faces["scored"]]
    lowest = faces["frame_key"].drop_duplicates().sort_values()[:TEACHING_FRAMES]
    return pd.Series(catalogue.index.isin(lowest.index), catalogue.index), False


def _given(split: pd.Series, labelled: pd.Series) -> tuple[pd.Series, str] | None:
    sides, blank = set(split.unique()) - {""}, labelled & (split == "")
    if not sides:
        return None
    if not blank.any():
        return split, "as the dataset gives it"
    if len(sides) == 2:
        return (
            split,
            f"as the dataset gives it; labelled frames on neither side, and so unused: {blank.sum()}",
        )
    (other,) = {"train", "test"} - sides
    return split.mask(blank, other), f"as the dataset gives it, with its other labelled frames as {other}"


def _by_hash(catalogue: pd.DataFrame, labelled: pd.Series) -> tuple[pd.Series, str]:
    if not labelled.any():
        return catalogue["split"], "none, since there are no reference masks"
    subjects = catalogue.loc[labelled, "subject"]
    by_subject = (subjects != "").all() and subjects.nunique() >= FEWEST_SUBJECTS
    units = catalogue["subject" if by_subject else "frame_key"]
    ranked = sorted(units[labelled].unique(), key=key_of)
    train = units.isin(ranked[: len(ranked) // 2])
    split = catalogue["split"].mask(labelled, "test").mask(labelled & train, "train")
    if by_subject:
        return split, "half of the subjects train, chosen by a hash of their names"
    return (
        split,
        f"half of the frames train, chosen by a hash (whole subjects need {FEWEST_SUBJECTS} or more)",
    )
