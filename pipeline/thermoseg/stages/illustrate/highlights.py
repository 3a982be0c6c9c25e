"""The highlights: the few frames that the report lists or shows, such as a method's worst frames.

Each such use is called a purpose. Each shard offers its best frames for each purpose, and the best of all
offers are kept. Ties go by the hashes of the frames' pixels, so that a frame which is shown stays the same
when files are moved.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.cluster.pool import MapReduce, Pool
from thermoseg.job.options import REFERENCE
from thermoseg.stages.labels import choice as label_choice
from thermoseg.stages.labels.choice import CANDIDATE, LABELLED, LABELLED_FRAMES, Drafting
from thermoseg.stages.reduction import Reduction, ShardResult
from thermoseg.stages.view import Positions, View
from thermoseg.store.keys import key_of
from thermoseg.store.tables import joined

# The purposes for which frames are chosen. These four take the subjects in turn, and prefer faces:
ANY, SCORED, NAMED, NAMED_AND_LABELLED = "any", "scored", "named", "named and labelled"
DOUBTFUL = "doubtful"  # the frames of lowest confidence
WORST = "worst/"  # before a method's name: the frames of highest E1
ABSENT = "absent/"  # before a method's name: the frames whose masks failed or are missing
TO_LABEL = "to label"  # chosen last, from the frames of the purposes `CANDIDATE` and `LABELLED`
VARIED_FRAMES, WORST_FRAMES, LISTED_FRAMES, ABSENT_MASKS = 12, 6, 200, 1000


class _Offer(NamedTuple):
    """The frames that one shard proposes for one purpose, such as a method's worst frames."""

    purpose: str
    rows: Positions
    ranks: NDArray[np.float64]  # the lowest are chosen; NaN where subjects take turns, by the frames' hashes
    most: int  # how many frames the purpose needs from the whole dataset


def _choose_in_shard(view: View, advised: str | None, drafting: Drafting | None) -> ShardResult:
    """Return one shard's best frames for each purpose in the report, with a row for each purpose and frame.

    `advised` names the recommended method, whose most doubtful masks are listed. With `drafting`, frames are
    also sampled for labelling.
    """
    catalogue = view.catalogue
    offers, doubt = list(_offer_frames(view, advised)), np.zeros(len(catalogue))
    if drafting:
        waiting, labelled = drafting.samples(view)
        doubt[waiting] = label_choice.doubts(view, waiting, drafting.method)
        for purpose, rows, most in (
            (CANDIDATE, waiting, drafting.candidates),
            (LABELLED, labelled, LABELLED_FRAMES),
        ):
            offers.append(_Offer(purpose, rows, label_choice.sampling_ranks(view, rows, doubt[rows]), most))
    table = _keep_best([_tabulate_offers(view, offers, doubt)])
    rows = table["row"].to_numpy()
    if drafting and (is_for_labelling := table["purpose"].isin([CANDIDATE, LABELLED]).to_numpy()).any():
        table.loc[is_for_labelling, "look"] = label_choice.looks(
            view, rows[is_for_labelling], drafting.method
        )
    mask_keys = view.mask_keys(rows, [REFERENCE, *view.methods])
    missing = [view.scores(name)["missing"].to_numpy()[rows].tolist() for name in view.methods]
    scored = catalogue["scored"].to_numpy()[rows].tolist()
    return ShardResult(
        table.assign(
            path=catalogue["path"].array[rows],
            number=catalogue["number"].to_numpy()[rows],
            content=pd.array(list(map(key_of, mask_keys, scored, *missing)), str),  # all that thumbnails show
        )
    )


def _tabulate_offers(view: View, offers: list[_Offer], doubt: NDArray[np.float64]) -> pd.DataFrame:
    """Turn one shard's offers into a table, with a row for each purpose and frame.

    The column `identity` lets `_keep_best` drop duplicates within a purpose. It is the key of the frame's
    pixels, or in a list of absent masks the frame's path and number.
    """
    purposes, rows_by_offer, ranks, most = zip(*offers, strict=True)
    sizes, rows = list(map(len, rows_by_offer)), np.concatenate(rows_by_offer)
    table = view.catalogue.loc[rows, ["frame_key", "subject"]].reset_index(drop=True)
    table = table.rename(columns={"frame_key": "identity"}).assign(
        purpose=pd.array(purposes, str).repeat(sizes),
        rank=np.concatenate(ranks),
        most=np.repeat(most, sizes),
        no_face=view.flags["no_face"].to_numpy(bool)[rows],
        row=rows,
        reason="",
        doubt=doubt[rows],
        look="",
    )
    for offer in offers:
        if len(offer.rows) and offer.purpose.startswith(ABSENT):
            is_listed, frames = table["purpose"] == offer.purpose, view.catalogue.iloc[offer.rows]
            places = zip(frames["path"], frames["number"], strict=True)
            table.loc[is_listed, "identity"] = [f"{path}\0{number:012d}" for path, number in places]
            errors = view.scores(offer.purpose.removeprefix(ABSENT))["error"]
            table.loc[is_listed, "reason"] = errors.to_numpy()[offer.rows]
    return table


def _offer_frames(view: View, advised: str | None) -> Iterator[_Offer]:
    """Yield the frames that one shard proposes for each purpose in the report, except for labelling.

    `advised` names the recommended method, if any, whose most doubtful masks are proposed too.
    """
    catalogue = view.catalogue
    scored, labelled = catalogue["scored"].to_numpy(), (catalogue["reference"] != "").to_numpy()
    named = (catalogue["subject"] != "").to_numpy()
    varied = {ANY: np.ones_like(named), SCORED: scored, NAMED: named, NAMED_AND_LABELLED: named & labelled}
    for purpose, is_eligible in varied.items():
        rows = np.flatnonzero(is_eligible)
        yield _Offer(purpose, rows, np.full(len(rows), np.nan), VARIED_FRAMES)
    for method in view.methods:
        scores = view.scores(method)
        errors, absent = scores["e1"].to_numpy(), (scores["result"] == "").to_numpy()
        wrong = np.flatnonzero((errors > 0) & ~absent)
        yield _Offer(WORST + method, wrong, -errors[wrong], WORST_FRAMES)
        most = ABSENT_MASKS // len(view.methods) + 1
        yield _Offer(ABSENT + method, np.flatnonzero(absent), 1.0 - scored[absent], most)  # scored ones first
    if advised:
        scores = view.scores(advised)
        found = np.flatnonzero((scores["area"] > 0) & scores["confidence"].notna())
        yield _Offer(DOUBTFUL, found, scores["confidence"].to_numpy()[found], LISTED_FRAMES)


def _keep_best(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Merge tables of proposed highlights, and keep the `most` rows of lowest `rank` in each list.

    The column `purpose` names the list, such as that of a method's worst frames. Subjects take turns in the
    lists that have no ranks, and in those for labelling.
    """
    table = (
        joined(tables).sort_values(["rank", "identity", "subject"]).drop_duplicates(["purpose", "identity"])
    )
    takes_turns = table["rank"].isna() | table["purpose"].isin([CANDIDATE, LABELLED])
    turn = table.groupby(["purpose", "subject", "no_face"]).cumcount() * takes_turns
    table = table.iloc[np.lexsort((turn, table["no_face"] & takes_turns))]
    return table[table.groupby("purpose").cumcount() < table["most"]].reset_index(drop=True)


def with_frames_to_label(table: pd.DataFrame) -> pd.DataFrame:
    """Add the frames that are best labelled next to a table of highlights, unless it has them already.

    They are chosen among the rows with the purpose `CANDIDATE`, and get the purpose `TO_LABEL`.
    """
    purposes = table["purpose"]
    if (purposes == TO_LABEL).any() or not (purposes == CANDIDATE).any():
        return table
    chosen = label_choice.choose_frames(
        table[purposes == CANDIDATE], table[purposes == LABELLED], LISTED_FRAMES
    )
    return joined([table, chosen.assign(purpose=TO_LABEL)])


HIGHLIGHTS = Reduction(
    "highlights",
    version=4,
    chunk=_choose_in_shard,
    combine=_keep_best,
    finalise=with_frames_to_label,
    reads_pixels=True,
)


def gather_label_candidates(pool: Pool, view: View, drafting: Drafting) -> pd.DataFrame:
    """Return a new sample of a dataset's faces from which to choose frames to label. Nothing is stored.

    The result is a table of highlights, with the sample under the purposes `CANDIDATE` and `LABELLED`. The
    command `label` needs it when the run's stored sample does not suit, as when the drafts are to come from
    another method.
    """
    calls = [(shard, position, drafting) for position, shard in enumerate(view.by_shard())]
    if len(calls) == 1:  # which takes less time than starting a cluster
        return _offer_for_labelling(*calls[0])
    plan = MapReduce(_offer_for_labelling, calls, finalise=_keep_best, combine=_keep_best)
    table: pd.DataFrame = pool.reduce(f"{view.name}: choosing frames", [plan])[0]
    return table


def _offer_for_labelling(view: View, position: int, drafting: Drafting) -> pd.DataFrame:
    return _choose_in_shard(view.fresh(), None, drafting).table.assign(shard=position)
