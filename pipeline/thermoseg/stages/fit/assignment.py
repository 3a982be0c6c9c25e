"""Decide which model segments which frame, so that no frame is scored by a model that learnt from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.stages.fit.examples import (
    GROUPS_VERSION,
    NO_GROUP,
    SPARE_GROUP,
    is_training,
    read_frame_hashes,
    training_groups_of,
)
from thermoseg.stages.fit.models import STAND_INS, Fitted
from thermoseg.store.groups import Store
from thermoseg.store.keys import as_numbers, key_of
from thermoseg.store.runs import MethodRecord

NO_METHOD = -1


class Routes(NamedTuple):
    """For each of some frames: which method and model segment the frame, and whether the mask is scored."""

    gets_test_scores: NDArray[np.bool_]  # every measure
    gets_training_scores: NDArray[np.bool_]  # only the measures in `TRAINING`, which sweeps choose by
    method_numbers: NDArray[np.intp]  # a position in `methods`, or `NO_METHOD` if the frame gets no mask
    methods: Sequence[Fitted] = ()

    def at(self, positions: list[int]) -> "Routes":
        """Return the routes of only the frames at these positions."""
        return Routes(
            self.gets_test_scores[positions],
            self.gets_training_scores[positions],
            self.method_numbers[positions],
            self.methods,
        )

    def by_method(self) -> Iterator[tuple[Fitted, list[int]]]:
        """Yield each fitted method that segments any frame, with the positions of the method's frames."""
        for number in sorted(set(self.method_numbers.tolist()) - {NO_METHOD}):
            yield self.methods[number], np.flatnonzero(self.method_numbers == number).tolist()


def plain_routes(catalogue: pd.DataFrame) -> Routes:
    """Return the routes of a shard for a method that has learnt from none of the shard's frames.

    Every frame goes to method number 0. The routes' `methods` are left empty, for `Assignment.routes` to
    give.
    """
    return Routes(
        gets_test_scores=catalogue["scored"].to_numpy(),
        gets_training_scores=is_training(catalogue).to_numpy(),
        method_numbers=np.zeros(len(catalogue), np.intp),
    )


@dataclass(frozen=True)
class Assignment:
    """The models of one method in one dataset, and the frames that each model segments.

    The frames of a training group in `held_out` go to a model that has not learnt from that group. All other
    frames go to `final`. A trial of one candidate in a sweep has no `final`, so other frames get no mask.
    """

    final: Fitted | None
    held_out: dict[int, Fitted] = field(default_factory=dict)  # by training group
    is_fine: bool = False  # whether the training groups are finer than folds, as a sweep needs

    @cached_property
    def methods(self) -> list[Fitted]:
        """The distinct fitted methods, with the final one first."""
        held_out = {method.key: method for method in self.held_out.values()}
        if self.final is None:
            return list(held_out.values())
        return [self.final, *(method for key, method in held_out.items() if key != self.final.key)]

    @property
    def is_trial(self) -> bool:
        """Whether this assignment tries one candidate of a sweep, on training frames alone."""
        return self.final is None

    @cached_property
    def key(self) -> str:
        """A key that changes whenever a frame may get another model, or may be scored in another way."""
        by_group = sorted((group, method.key) for group, method in self.held_out.items())
        final = self.final and (self.final.key, self._final_learnt_from_dataset)
        groups_version = bool(by_group) and self.is_fine and GROUPS_VERSION
        return key_of(final, by_group, groups_version, self.methods[0].frames)

    @property
    def _final_learnt_from_dataset(self) -> bool:
        """Whether the final model was fitted to this dataset, and comes from no file or other dataset."""
        return bool(self.final and self.final.fitting and not self.final.frames)

    def routes(self, store: Store, catalogue: pd.DataFrame, plain: Routes) -> Routes:
        """Decide which model segments each frame of a shard, starting from the shard's `plain_routes`.

        A training frame is scored only if its model has not learnt from that frame.
        """
        gets_test_scores, gets_training_scores, method_numbers, _ = plain
        is_held_out = np.zeros(len(catalogue), bool)
        if self.held_out:
            method_numbers = self._held_out_method_numbers(catalogue)
            is_held_out = method_numbers != NO_METHOD
        if self.is_trial:
            gets_test_scores, gets_training_scores = np.zeros_like(gets_test_scores), is_held_out
        else:
            method_numbers = np.maximum(method_numbers, 0)  # the final model
            if self._final_learnt_from_dataset:
                gets_training_scores = gets_training_scores & is_held_out
        seen_table = self.methods[0].frames
        if seen_table and gets_training_scores.any():
            hashes = as_numbers(catalogue["frame_key"].tolist())
            was_seen = np.isin(hashes, read_frame_hashes(store.url, seen_table))
            gets_training_scores = gets_training_scores & ~was_seen
        return Routes(gets_test_scores, gets_training_scores, method_numbers, self.methods)

    def _held_out_method_numbers(self, catalogue: pd.DataFrame) -> NDArray[np.intp]:
        """For each frame, find the model that left the frame's training group out.

        The result is a position in `methods`, or `NO_METHOD` if there is no such model.
        """
        by_key = {method.key: number for number, method in enumerate(self.methods)}
        by_group = {group: by_key[method.key] for group, method in self.held_out.items()}
        groups = training_groups_of(catalogue, self.is_fine)
        # The test frames of a given split get the model that has not seen the spare labels.
        groups[(groups == NO_GROUP) & (catalogue["split"] == "test").to_numpy()] = SPARE_GROUP
        return np.array([by_group.get(group, NO_METHOD) for group in groups.tolist()])

    def record(self) -> MethodRecord:
        """Return the method and its models as the run's record stores them. Never call this on a trial."""
        final = self.final
        assert final is not None
        return MethodRecord(
            key=final.key,
            base=final.variant.method.name if final.variant.built_in else None,
            params=final.variant.params.model_dump(mode="json"),
            model=final.model,
            window=final.window,
            fitted_to=final.fitted_to,
            scored_fit=next((each.fitted_to for each in self.methods if each.fitted_to in STAND_INS), None),
            fit=final.fitting,
            frames=final.frames,
            other_fits=self.held_out_fits(),
            regions=final.variant.regions,
        )

    def held_out_fits(self) -> list[str]:
        """Return the store's groups for the held-out models: each model, and the facts of its fitting."""
        fitted = [method for method in self.held_out.values() if method.fitting]
        return sorted({group for method in fitted for group in (method.model, method.fitting) if group})
