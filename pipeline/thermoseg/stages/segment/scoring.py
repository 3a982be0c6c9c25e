"""Make the rows of scores for one block of frames: each frame's mask, and the measures of that mask."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np

from thermoseg.measures import MEASURES
from thermoseg.measures.measure import Comparison, ReferenceFrame
from thermoseg.segmentation.method import Mask
from thermoseg.sources.options import Measuring
from thermoseg.sources.units import scale_of
from thermoseg.stages.fit.assignment import Routes
from thermoseg.stages.segment.earlier_masks import EarlierMasks, comparison_key
from thermoseg.stages.segment.masks import BlockPixels, find_masks
from thermoseg.store.schema import MASK, TRAINING, Row


class BlockScorer:
    """Segments and measures the frames of one block, for one method after another.

    `frames` are rows of the catalogue, and a position is an index into `frames`. `earlier` holds what need
    not be computed again, by method key.
    """

    def __init__(
        self,
        block: BlockPixels,
        frames: list[Row],
        measuring: Measuring,
        earlier: defaultdict[str, EarlierMasks],
    ) -> None:
        self.block, self.frames, self.measuring, self.earlier = block, frames, measuring, earlier
        self._reference_frames: dict[int, ReferenceFrame] = {}  # by position; all methods share each

    def segment_and_measure(self, routes: Routes, is_trial: bool) -> list[Row]:
        """Return a row of scores for each frame. `routes` say which model segments which frame.

        New masks are stored. With `is_trial`, which marks a sweep's trial, they are also entered in
        `earlier`, so that other trials with the same model reuse them.
        """
        rows: list[Row] = [{} for _ in self.frames]
        new_masks = {}
        for method, positions in routes.by_method():
            stored = self.earlier[method.key].by_frame_key
            frames = [self.frames[position] for position in positions]
            missing = [frame for frame in frames if frame["frame_key"] not in stored]
            found = find_masks(self.block, method, missing) if missing else {}
            for position, frame in zip(positions, frames, strict=True):
                if (key := frame["frame_key"]) in found:
                    new_masks[position], row = found[key]
                    rows[position] = row | {"computed": "error" not in row}
                else:
                    rows[position] = {column: stored[key][column] for column in MASK}
            if is_trial:  # a sweep's trials for other folds may have come to the same model
                stored |= {key: MASK | row for key, (_, row) in found.items() if "error" not in row}
        return self.add_measures(rows, new_masks, routes)

    def add_measures(self, rows: list[Row], new_masks: dict[int, Mask | None], routes: Routes) -> list[Row]:
        """Add the measures, such as E1, to the `rows` that `routes` marks for scoring. Return all `rows`.

        `new_masks` holds masks by position, and any other mask is read from the store. A failed or missing
        mask scores as an empty mask, so that a method gains nothing by giving up.
        """
        unmeasured = self._copy_earlier_measures(rows, routes)
        groups = (
            "" if position in new_masks else rows[position].get("result", "") for position in unmeasured
        )
        result_rows = (rows[position].get("result_row", 0) for position in unmeasured)
        stored_masks = self.block.store.pictures(groups, result_rows)
        for (position, columns), stored_mask in zip(unmeasured.items(), stored_masks, strict=True):
            mask, frame = new_masks.get(position, stored_mask), self._reference_frame(position)
            comparison = Comparison(np.zeros(frame.reference.shape, bool) if mask is None else mask, frame)
            for measure, column in columns.items():
                rows[position][column] = float(MEASURES[measure].compute(comparison))
        return rows

    def _copy_earlier_measures(self, rows: list[Row], routes: Routes) -> dict[int, dict[str, str]]:
        """Copy into `rows` the measures that earlier tables of scores hold.

        Returns the positions of the rows that must still be measured. With each comes a dict from the name of
        a measure to the column that it goes in, since training frames have columns of their own.
        """
        unmeasured, test_columns = {}, {name: name for name in MEASURES}
        for position in np.flatnonzero(routes.gets_test_scores | routes.gets_training_scores).tolist():
            row = rows[position]
            earlier = self.earlier[row.get("method_key", "")]
            if routes.gets_test_scores[position]:
                columns, earlier_rows = test_columns, earlier.with_test_scores
            elif row.get("missing"):  # another program need not segment the frames that it learnt from
                continue
            else:
                columns, earlier_rows = TRAINING, earlier.with_training_scores
            if earlier_row := earlier_rows.get(comparison_key(self.frames[position], row)):
                row |= {column: earlier_row[column] for column in columns.values()}
            else:
                unmeasured[position] = columns
        return unmeasured

    @cached_property
    def _references(self) -> list[Any]:
        groups = (frame["reference"] for frame in self.frames)
        rows = (frame["reference_row"] for frame in self.frames)
        return list(self.block.store.pictures(groups, rows, hide_void=True))

    def _reference_frame(self, position: int) -> ReferenceFrame:
        if position not in self._reference_frames:
            block, frame = self.block, self.frames[position]
            scale = scale_of(frame["calibration"], frame["dtype"], self.measuring)
            self._reference_frames[position] = ReferenceFrame(
                self._references[position], lambda: block.values[frame["row"]], scale
            )
        return self._reference_frames[position]
