"""The few frames that the report lists or shows, for each purpose. The choice never rests on their paths."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.job.options import REFERENCE
from thermoseg.segmentation.method import Mask
from thermoseg.stages.reduction import Part, Reduction
from thermoseg.stages.view import Positions, View
from thermoseg.store.keys import key_of
from thermoseg.store.tables import joined

# Purposes. These take the subjects in turn, and prefer frames with a face:
ANY, SCORED, NAMED, NAMED_AND_LABELLED = "any", "scored", "named", "named and labelled"
# And these go by `rank`. The last two are prefixes, for a method's name.
DISPUTED, DOUBTFUL, WORST, ABSENT = "disputed", "doubtful", "worst/", "absent/"
VARIED_FRAMES, WORST_FRAMES, LISTED_FRAMES, ABSENT_MASKS = 12, 6, 200, 1000
SAMPLES = 60  # along a mask's shorter side, for disagreement


def _highlights(view: View, advised: str | None) -> Part:
    """A row for each purpose and chosen frame. Of frames with one `identity`, only one is chosen."""
    catalogue = view.catalogue
    purposes, chosen, ranks, most = zip(*_candidates(view, advised), strict=True)
    sizes, positions = list(map(len, chosen)), np.concatenate(chosen)
    table = catalogue.loc[positions, ["frame_key", "subject"]].reset_index(drop=True)
    table = table.rename(columns={"frame_key": "identity"}).assign(
        purpose=pd.array(purposes, str).repeat(sizes),
        rank=np.concatenate(ranks),
        most=np.repeat(most, sizes),
        no_face=view.flags["no_face"].to_numpy(bool)[positions],
        row=positions,
        reason="",
    )
    for purpose in (
        each for each, size in zip(purposes, sizes, strict=True) if size and each.startswith(ABSENT)
    ):
        listed, method = table["purpose"] == purpose, purpose.removeprefix(ABSENT)
        frames = catalogue.iloc[table["row"][listed]]
        places = zip(frames["path"], frames["number"], strict=True)
        table.loc[listed, "identity"] = [f"{path}\0{number:012d}" for path, number in places]
        table.loc[listed, "reason"] = view.scores(method)["error"].to_numpy()[frames.index]
    table = _select([table])
    rows = table["row"].to_numpy()
    content = view.mask_keys(rows, [REFERENCE, *view.methods])
    missing = [view.scores(name)["missing"].to_numpy()[rows].tolist() for name in view.methods]
    scored = catalogue["scored"].to_numpy()[rows].tolist()
    return Part(
        table.assign(
            path=catalogue["path"].array[rows],
            number=catalogue["number"].to_numpy()[rows],
            content=pd.array(list(map(key_of, content, scored, *missing)), str),
        )
    )


def _candidates(view: View, advised: str | None) -> Iterator[tuple[str, Positions, NDArray[np.float64], int]]:
    """Each purpose, with the rows that may serve it, their ranks, and how many are wanted."""
    catalogue = view.catalogue
    scored, labelled = catalogue["scored"].to_numpy(), (catalogue["reference"] != "").to_numpy()
    named = (catalogue["subject"] != "").to_numpy()
    varied = {ANY: np.ones_like(named), SCORED: scored, NAMED: named, NAMED_AND_LABELLED: named & labelled}
    for purpose, chosen in varied.items():
        yield purpose, np.flatnonzero(chosen), np.full(np.count_nonzero(chosen), np.nan), VARIED_FRAMES
    for method in view.methods:
        scores = view.scores(method)
        errors, absent = scores["e1"].to_numpy(), (scores["result"] == "").to_numpy()
        wrong = np.flatnonzero((errors > 0) & ~absent)
        yield WORST + method, wrong, -errors[wrong], WORST_FRAMES
        most = ABSENT_MASKS // len(view.methods) + 1
        yield ABSENT + method, np.flatnonzero(absent), 1.0 - scored[absent], most
    if advised:
        scores = view.scores(advised)
        found = np.flatnonzero((scores["area"] > 0) & scores["confidence"].notna())
        yield DOUBTFUL, found, scores["confidence"].to_numpy()[found], LISTED_FRAMES
    if len(view.methods) > 1:
        shares = np.zeros(len(catalogue))
        for block in view.by_block(np.flatnonzero(~labelled)):
            shares[block] = _disagreement(view, block)
        yield DISPUTED, np.flatnonzero(shares > 0), -shares[shares > 0], LISTED_FRAMES


def _select(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """The best rows for each purpose. What is best overall is among the best of its own shard."""
    table = (
        joined(tables).sort_values(["rank", "identity", "subject"]).drop_duplicates(["purpose", "identity"])
    )
    is_varied = table["rank"].isna()
    turn = table.groupby(["purpose", "subject", "no_face"]).cumcount() * is_varied
    table = table.iloc[np.lexsort((turn, table["no_face"] & is_varied))]
    return table[table.groupby("purpose").cumcount() < table["most"]].reset_index(drop=True)


HIGHLIGHTS = Reduction("highlights", version=1, chunk=_highlights, combine=_select, reads_pixels=True)


def _disagreement(view: View, block: Positions) -> NDArray[np.float64]:
    """One minus the Dice overlap, pooled over all pairs of a frame's masks. An absent mask has no say."""
    # A method at a time, so that only one block of masks is ever unpacked.
    pointers = view.picks(block, view.methods).masks.values()
    samples = [[_sample(mask) for mask in view.store.pictures(*each)] for each in pointers]
    shares = np.zeros(len(block))
    for frame, found in enumerate(zip(*samples, strict=True)):
        if len(present := [each for each in found if each is not None]) > 1:
            votes = np.add.reduce(present, dtype=np.uint16).astype(np.float64)
            area = votes.sum()
            shares[frame] = (len(present) * area - votes @ votes) / ((len(present) - 1) * area or 1)
    return shares


def _sample(mask: Mask | None) -> Mask | None:
    if mask is None:
        return None
    step = max(1, min(mask.shape) // SAMPLES)
    return mask[::step, ::step].flatten()
