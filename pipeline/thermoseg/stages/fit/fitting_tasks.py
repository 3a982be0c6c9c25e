"""The workers' part of fitting: summarise the frames of each shard, merge the summaries, and make models.

A summary is what a method needs to know of some labelled frames, such as histograms of their values. Training
groups that the same models learn from share one summary, which is known by a number.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from thermoseg.cluster.tasks import progress_reporter
from thermoseg.job.methods import Variant
from thermoseg.job.options import REFERENCE
from thermoseg.segmentation.method import Arrays, Frame, Mask
from thermoseg.segmentation.scaling import to_grey
from thermoseg.stages.fit.examples import TrainingGroup, training_groups_of
from thermoseg.stages.fit.models import save_model, teachers_mask
from thermoseg.stages.view import View
from thermoseg.store.groups import Store

PHANTOM_SUBJECTS = 16  # one frame of each is drawn, where the dataset has no frame that may be fitted to
WITHOUT_LABELS = -1  # the number of the summary of teaching frames or phantoms
Merge = Callable[[Sequence[Arrays]], Arrays]
Summaries = dict[int, Arrays]  # by number; one summary covers the training groups that the same models use


class Summariser(NamedTuple):
    """The parts of a method's `Trainer` that turn labelled frames into a summary, and merge summaries.

    Methods with equal summarisers share one reading of the frames.
    """

    summarise: Callable[[Iterable[tuple[Frame, Mask]]], Arrays]
    merge: Merge
    takes_raw_values: bool  # in place of grey levels


def summarise_frames(
    view: View | None,
    summariser: Summariser,
    summary_numbers: dict[TrainingGroup, int],
    is_fine: bool,
    teaching_rows: list[int] | None = None,
) -> Summaries:
    """Summarise one shard's labelled frames, a block at a time, and return the summaries by number.

    `summary_numbers` says which summary each wanted training group goes into. `is_fine` says whether the
    training groups are the fine ones of a sweep.

    If `teaching_rows` is given, those teaching frames are summarised instead. If `view` is None, phantoms are
    summarised. In both cases the summary has the number `WITHOUT_LABELS`.
    """
    if view is None:
        from thermoseg.phantoms import draw_phantom

        phantoms = (draw_phantom(subject, 0) for subject in range(PHANTOM_SUBJECTS))
        return {WITHOUT_LABELS: summariser.summarise([(phantom.frame, phantom.mask) for phantom in phantoms])}
    view = view.fresh()
    groups = training_groups_of(view.catalogue, is_fine)
    if teaching_rows is None:
        positions, mask_names = view.where(np.isin(groups, list(summary_numbers))), [REFERENCE]
    else:
        positions, mask_names = np.array(teaching_rows), []
    summaries: Summaries = {}
    for block in view.by_block(positions):
        picks, examples_by_summary = view.picks(block, mask_names), defaultdict(list)
        for row, (values, masks) in zip(block, picks.own_values(view.store, hide_void=True), strict=True):
            grey = to_grey(values, picks.window)
            frame = values if summariser.takes_raw_values else grey
            mask = masks[REFERENCE] if masks else teachers_mask(grey)
            examples_by_summary[summary_numbers.get(groups[row], WITHOUT_LABELS)].append((frame, mask))
        of_block = {
            number: summariser.summarise(examples) for number, examples in examples_by_summary.items()
        }
        summaries = merge_summaries(summariser.merge, [summaries, of_block])
    return summaries


def merge_summaries(merge: Merge, batches: Sequence[Summaries]) -> Summaries:
    """Merge what several tasks have summarised, so that one summary is left for each number."""
    by_number = defaultdict(list)
    for batch in batches:
        for number, summary in batch.items():
            by_number[number].append(summary)
    return {number: merge(found) if len(found) > 1 else found[0] for number, found in by_number.items()}


def finish_model(
    batches: Sequence[Summaries],
    store: Store,
    fitting: str,
    variant: Variant,
    summary_numbers: list[int],
    frames: int,
) -> None:
    """Make a model from the summaries that have the given numbers, and store the model.

    Then the group `fitting` is written, which points to the model and records that it learnt from so many
    `frames`. A later run finds the model by that group.
    """
    trainer = variant.method.trainer
    assert trainer is not None
    summary = trainer.merge([batch[n] for batch in batches for n in summary_numbers if n in batch])
    model = save_model(store, trainer.finalise(summary, variant.params, progress_reporter()))
    facts: dict[str, Any] = {"model": model, "frames": frames}
    if summary.keys() >= {"face", "background"}:
        facts["histograms"] = {name: summary[name].tolist() for name in ("face", "background")}
    store.write(fitting, attributes=facts)
