"""The labelled frames that models learn from, in cells: the groups from which training sets are put together.

A cell is a fold. For a sweep it is `fine`: cut further by subject and by frame, so that it can be halved.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.stages.context import Context
from thermoseg.stages.reduction import Part, Reduction, reduce_shards
from thermoseg.stages.split import ranks
from thermoseg.stages.view import View
from thermoseg.store.groups import Kind, Store
from thermoseg.store.keys import Hashes, as_numbers, key_of
from thermoseg.store.tables import joined, read_table, table_of, write_table

TEACHING_FRAMES = 256  # on which `pretrained` stands in for missing labels
BY_SUBJECT, BY_FRAME = 256, 4  # the ways in which a fold is cut into fine cells
PER_FOLD = BY_SUBJECT * BY_FRAME
NO_CELL = -1
SPARE = -2  # the cell of labelled frames on neither side of a given split. It is alone in fold -1.
EXAMPLE = {"frame_key": "", "row": 0, "cell": NO_CELL, "labelled": 0, "scored": False}
Cells = frozenset[int]


def is_training(catalogue: pd.DataFrame) -> pd.Series:
    """Labelled, and never tested on."""
    return (catalogue["split"] == "train") & (catalogue["reference"] != "")


def is_spare(catalogue: pd.DataFrame) -> pd.Series:
    """Labelled, but on no side. Such a frame may show a test subject, so only the final model sees it."""
    return (catalogue["split"] == "") & (catalogue["reference"] != "")


def is_example(catalogue: pd.DataFrame) -> pd.Series:
    """Whether the final model learns from a frame."""
    return is_training(catalogue) | (catalogue["fold"] > 0) | is_spare(catalogue)


def cells_of(catalogue: pd.DataFrame, fine: bool) -> NDArray[np.int64]:
    cells = catalogue["fold"].to_numpy() * PER_FOLD
    if fine:  # without a subject, the frames of one file stay together
        owners = catalogue["subject"].mask(catalogue["subject"] == "", catalogue["content_key"])
        by_frame = as_numbers(catalogue["frame_key"].tolist()) % BY_FRAME
        cells += (ranks(owners.tolist()) % BY_SUBJECT * BY_FRAME + by_frame).astype(np.int64)
    return np.select([is_spare(catalogue), is_example(catalogue)], [SPARE, cells], NO_CELL)


def fold_of(cell: int) -> int:
    return cell // PER_FOLD


def _examples(view: View, fine: bool = False) -> Part:
    """A row for each cell's `labelled` frames. Without training frames, also the frames of lowest hash."""
    catalogue, keys = view.catalogue, defaultdict(list)
    cells = cells_of(catalogue, fine)
    chosen = catalogue[cells != NO_CELL]
    pairs = (chosen["frame_key"] + chosen["reference_key"]).tolist()
    for cell, pair in zip(cells[cells != NO_CELL].tolist(), pairs, strict=True):
        keys[cell].append(key_of(pair))
    rows = [{"cell": cell, "frame_key": _sum_of(each), "labelled": len(each)} for cell, each in keys.items()]
    if any(fold_of(cell) == 0 for cell in keys):
        return Part(table_of(rows, EXAMPLE))
    faces = catalogue.loc[~catalogue["no_face"], ["frame_key", "scored"]]
    unlabelled = faces.assign(row=faces.index, cell=NO_CELL, labelled=0)[list(EXAMPLE)]
    return Part(_best_examples([table_of(rows, EXAMPLE), unlabelled]))


def _best_examples(tables: list[pd.DataFrame]) -> pd.DataFrame:
    table = joined(tables)
    others = table[table["labelled"] == 0]
    if not others["scored"].all():
        others = others[~others["scored"]]
    lowest = others.drop_duplicates("frame_key").sort_values("frame_key")[:TEACHING_FRAMES]
    return joined([table[table["labelled"] > 0], lowest])


def _sum_of(keys: Iterable[str]) -> str:
    """A key of keys that neither their order nor their shards affect."""
    return f"{sum(int(key, 16) for key in keys):x}"


EXAMPLES = Reduction("examples", version=3, chunk=_examples, combine=_best_examples)


class Examples:
    """What the client knows of a dataset's cells, from the table of `EXAMPLES`."""

    def __init__(self, table: pd.DataFrame, fine: bool = False) -> None:
        self.fine = fine
        self.unlabelled = table[table["labelled"] == 0]  # for a set of no cells, `pretrained` labels these
        self.frames: Counter[int] = Counter()
        self.by_shard: dict[int, list[int]] = defaultdict(list)
        self._keys: Counter[int] = Counter()  # each cell's, as a number
        labelled = table.loc[table["labelled"] > 0, ["shard", "cell", "labelled", "frame_key"]]
        for shard, cell, frames, key in labelled.itertuples(index=False):
            self.frames[cell] += frames
            self.by_shard[shard].append(cell)
            self._keys[cell] += int(key, 16)
        self.cells = frozenset(self.frames)
        self._by_fold = {fold: frozenset(cells) for fold, cells in groupby(sorted(self.cells), fold_of)}
        self.folds = [fold for fold in self._by_fold if fold]

    @classmethod
    def none(cls) -> "Examples":
        return cls(table_of([], EXAMPLE | {"shard": 0}))

    def inside(self, fold: int) -> Cells:
        """Fold 0 holds the training frames."""
        return self._by_fold.get(fold, frozenset())

    def outside(self, fold: int) -> Cells:
        """What the model of a fold is fitted to. That of fold 0 is the final one."""
        return self.cells - self.inside(fold) if fold else self.cells

    def count(self, cells: Cells) -> int:
        return sum(self.frames[cell] for cell in cells)

    def key(self, cells: Cells) -> str:
        """Of the frames and masks alone, so that equal training sets share a model however they are cut."""
        if not cells:
            return _sum_of(self.unlabelled["frame_key"])
        return f"{sum(self._keys[cell] for cell in cells):x}"

    def halves(self, cells: Cells) -> tuple[Cells, Cells] | None:
        """Two sets of like size, of whole folds, or else of whole subjects, or else of frames."""
        for size in (PER_FOLD, BY_FRAME, 1):
            groups = defaultdict(set)
            for cell in sorted(cells):
                groups[cell // size].add(cell)
            if len(groups) > 1:
                halves, frames = (set[int](), set[int]()), [0, 0]
                for group in sorted(map(frozenset, groups.values()), key=self.count, reverse=True):
                    lighter = frames.index(min(frames))
                    halves[lighter].update(group)
                    frames[lighter] += self.count(group)
                return frozenset(halves[0]), frozenset(halves[1])
        return None


def find_examples(context: Context, view: View, fine: bool) -> tuple[View, Examples]:
    group, table = reduce_shards(context, view, EXAMPLES, fine)
    return view.changed(reductions=view.record.reductions | {EXAMPLES.name: group}), Examples(table, fine)


def _frames(view: View) -> Part:
    catalogue = view.catalogue
    return Part(
        pd.DataFrame({"frame": as_numbers(catalogue.loc[is_example(catalogue), "frame_key"].tolist())})
    )


def _all_frames(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return joined(tables)[["frame"]]


# The hashes of the frames whose labels the final model learns from.
EXAMPLE_FRAMES = Reduction("example_frames", version=2, chunk=_frames, combine=_all_frames)


def write_frames(store: Store, frames: Hashes) -> str:
    """As a table like that of `EXAMPLE_FRAMES`."""
    return write_table(store, Kind.DERIVED, pd.DataFrame({"frame": np.sort(frames)}))


@lru_cache(16)
def read_frames(url: str, group: str) -> Hashes:
    return np.asarray(read_table(Store(url), group)["frame"], np.uint64)
