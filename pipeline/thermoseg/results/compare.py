"""Two runs side by side, on the frames that both scored against the same reference."""

import pandas as pd

from thermoseg.stages.examples import is_training
from thermoseg.stages.view import View
from thermoseg.store.schema import TRAINING

SAME_FRAME = ["frame_key", "reference_key"]


def mean(values: pd.Series) -> float | None:
    """Of the values that are present, in their order."""
    present = values.dropna().to_numpy()
    return float(present.mean()) if len(present) else None


def paired(before: View, after: View, method: str, training: bool = False) -> pd.DataFrame:
    """`path`, `number`, and each measure and the mask's `area` twice: suffixed `_before` and `_after`.

    With `training`, the frames and their measures are the training ones.
    """

    def table(view: View) -> pd.DataFrame:
        catalogue = view.catalogue
        chosen = is_training(catalogue) if training else catalogue["scored"]
        frames = catalogue[["path", "number", *SAME_FRAME]].assign(
            reference_key=catalogue["reference_key"].where(chosen, ""),
            area=view.scores(method)["area"] / (catalogue["height"] * catalogue["width"]),
        )
        if not training:
            return frames.join(view.measures(method))
        measures = view.scores(method).reindex(columns=list(TRAINING.values()))
        return frames.join(measures.set_axis(list(TRAINING), axis=1))[chosen]

    earlier = table(before).drop(columns=["path", "number"]).drop_duplicates(SAME_FRAME)
    return table(after).merge(earlier, on=SAME_FRAME, suffixes=("_after", "_before"))


def frame_changes(before: View, after: View) -> dict[str, int]:
    """How many frames were added, removed, changed, moved, or given another mask, subject or split."""
    place, facts = ["path", "number"], ["frame_key", "reference_key", "subject", "split"]
    both = before.catalogue[place + facts].merge(
        after.catalogue[place + facts], on=place, how="outer", suffixes=("", "_after"), indicator=True
    )
    gone, new, kept = (both[both["_merge"] == side] for side in ("left_only", "right_only", "both"))
    left, arrived = gone["frame_key"].value_counts(), new["frame_key_after"].value_counts()
    moved = int(left.clip(upper=arrived.reindex(left.index, fill_value=0)).sum())
    labels = ("changed", "with another reference", "with another subject", "with another split")
    return {"added": len(new) - moved, "removed": len(gone) - moved, "moved": moved} | {
        label: int((kept[fact] != kept[f"{fact}_after"]).sum())
        for label, fact in zip(labels, facts, strict=True)
    }
