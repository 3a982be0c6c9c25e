"""Give each method its model for some training frames: pinned by the user, stored earlier, or fitted now."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from thermoseg.cluster.pool import MapReduce
from thermoseg.job.methods import Variant
from thermoseg.job.model_file import window_for
from thermoseg.job.options import REFERENCE
from thermoseg.segmentation import PRETRAINED, get_method
from thermoseg.segmentation.apply import skips_faceless_frame
from thermoseg.segmentation.method import FIT_ERROR, SCENE_VERSION, Trainer
from thermoseg.stages.context import Context
from thermoseg.stages.fit.examples import Examples, TrainingGroup, TrainingGroups, write_frame_hashes
from thermoseg.stages.fit.fitting_tasks import (
    PHANTOM_SUBJECTS,
    WITHOUT_LABELS,
    Summariser,
    finish_model,
    merge_summaries,
    summarise_frames,
)
from thermoseg.stages.fit.models import PHANTOMS, PINNED, Fitted, save_model, variant_key
from thermoseg.stages.reuse import look_up
from thermoseg.stages.view import View
from thermoseg.store.groups import Store


class _ModelToFit(NamedTuple):
    name: str  # of the method, in the job
    variant: Variant
    groups: TrainingGroups  # empty for a model that learns without labels


class Fitter:
    """Finds or fits the models of one dataset. Call `request` for every model, and then `fit` once."""

    def __init__(self, context: Context, view: View, examples: Examples) -> None:
        self.context, self.view, self.examples = context, view, examples
        self._to_fit: dict[Summariser, dict[str, _ModelToFit]] = defaultdict(dict)  # each by its `fitting`

    def request(self, name: str, variant: Variant, groups: TrainingGroups) -> Callable[[], Fitted]:
        """Ask for a method that is fitted to some training groups.

        `name` is the method's name in the job. Returns a function that gives the fitted method, and that may
        be called once `fit` has run. A pinned model is stored and used as it is. Without training groups, a
        method that needs a model learns from the teaching frames, or else from phantoms.
        """
        store, trainer = self.context.store, variant.method.trainer
        window = window_for(variant.pinned, self.view.settings.window, name)
        without_model = Fitted(replace(variant, pinned=None, candidates=()), window)
        if pinned := variant.pinned:
            model, frames = save_model(store, pinned.arrays), write_frame_hashes(store, pinned.frames)
            return without_model._replace(model=model, fitted_to=PINNED, frames=frames).keyed
        if trainer is None or (not groups and trainer.optional):
            return without_model.keyed
        stand_in = PHANTOMS if self.examples.teaching_frames.empty else PRETRAINED
        fitted_to = REFERENCE if groups else stand_in
        if fitted_to == PHANTOMS and skips_faceless_frame(variant.method, not self._has_faces):
            return without_model.keyed  # since the method is never called
        teacher_version = None if groups else get_method(PRETRAINED).version
        content = self.examples.content_key(groups), teacher_version, SCENE_VERSION, window
        fitting, _, facts = look_up(
            store, "fit", trainer.version or variant_key(variant, trainer.reads), content
        )
        if not _is_fitted(store, facts):
            summariser = Summariser(trainer.summarise, trainer.merge, variant.method.input == "raw")
            self._to_fit[summariser][fitting] = _ModelToFit(name, without_model.variant, groups)
        fitted = without_model._replace(fitted_to=fitted_to, fitting=fitting)
        return lambda: fitted._replace(model=store.attributes(fitting)["model"]).keyed()

    @property
    def _has_faces(self) -> bool:
        return any(shard.may_have("warm_shapes") for shard in self.view.filled)

    def fit(self) -> None:
        """Fit and store every requested model that the store lacks."""
        with self.context.pool.stage("fit"):
            while self._to_fit:
                self._fit_together(*self._to_fit.popitem())

    def _fit_together(self, summariser: Summariser, models: dict[str, _ModelToFit]) -> None:
        """Fit and store several models that share a summariser, reading each frame only once for them all.

        Each of `models` is listed under the group that will record its fitting.
        """
        view, examples, store = self.view, self.examples, self.context.store
        summary_numbers = _number_summaries({model.groups for model in models.values()})
        calls: list[tuple[Any, ...]] = [
            (view.of_shards([view.filled[shard]]), summariser, numbers, examples.is_fine)
            for shard, groups in examples.groups_by_shard.items()
            if (numbers := {group: summary_numbers[group] for group in groups if group in summary_numbers})
        ]
        if not all(model.groups for model in models.values()):
            for shard, rows in examples.teaching_frames.groupby("shard")["row"]:
                calls.append((view.of_shards([view.filled[shard]]), summariser, {}, False, rows.tolist()))
            if examples.teaching_frames.empty:
                calls.append((None, summariser, {}, False))
        finishes, largest = [], dict[str, tuple[Trainer[Any], int]]()
        for fitting, (name, variant, groups) in models.items():
            labelled = examples.count_frames(groups)
            summaries = sorted({summary_numbers[group] for group in groups}) or [WITHOUT_LABELS]
            frames = labelled or len(examples.teaching_frames) or PHANTOM_SUBJECTS
            finishes.append((store, fitting, variant, summaries, frames))
            if trainer := variant.method.trainer:
                largest[name] = trainer, max(labelled, largest.get(name, (trainer, 0))[1])
        for name, (trainer, labelled) in largest.items():
            trainer.warn_of_sampling(name, labelled)
        label = f"{view.name}: fitting {', '.join(largest)}"
        merge = partial(merge_summaries, summariser.merge)
        self.context.pool.reduce(
            label, [MapReduce(summarise_frames, calls, finish_model, finishes, combine=merge)]
        )


def _number_summaries(training_sets: Iterable[TrainingGroups]) -> dict[TrainingGroup, int]:
    """Number the training groups, so that those which exactly the same models learn from share a number.

    The frames with one number are summarised together. `training_sets` has each model's training groups.
    """
    memberships: dict[TrainingGroup, int] = defaultdict(int)  # a bit for each training set
    for bit, groups in enumerate(training_sets):
        for group in groups:
            memberships[group] |= 1 << bit
    numbers: dict[int, int] = {}
    return {group: numbers.setdefault(bits, len(numbers)) for group, bits in sorted(memberships.items())}


def _is_fitted(store: Store, facts: dict[str, Any]) -> bool:
    """Return whether the store has a usable model, given the stored `facts` that `finish_model` wrote."""
    model = facts and store.find(facts["model"])
    return bool(model and FIT_ERROR not in model.get("variables", ()))
