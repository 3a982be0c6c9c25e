"""From frames to masks: split each dataset, choose swept values, fit the models, and segment."""

from typing import NamedTuple

from thermoseg.errors import ThermosegError, UsageError
from thermoseg.job.methods import External, Variant
from thermoseg.job.model_file import Model, window_for
from thermoseg.segmentation import PRETRAINED
from thermoseg.stages.context import Context
from thermoseg.stages.fit.assignment import Assignment
from thermoseg.stages.fit.examples import (
    EXAMPLE_FRAMES,
    Examples,
    find_examples,
    read_frame_hashes,
    write_frame_hashes,
)
from thermoseg.stages.fit.models import Fitted
from thermoseg.stages.fit.split import with_split
from thermoseg.stages.fit.stage import Fitter
from thermoseg.stages.fit.teaching import teaching_frame_hashes
from thermoseg.stages.reduction import reduce_shards
from thermoseg.stages.segment.stage import segment
from thermoseg.stages.sweep.stage import SweepChoice, check_sweeps, sweep
from thermoseg.stages.view import Additions, View


class SegmentedDatasets(NamedTuple):
    """A job's datasets with their masks, and each method as it was fitted to all training frames."""

    views: dict[str, View]
    finals: dict[str, dict[str, Fitted]]  # by dataset and method


def split_and_segment(
    context: Context, views: dict[str, View], methods: dict[str, Variant | External], is_stored: bool
) -> SegmentedDatasets:
    """Split each dataset, fit its methods, and make its masks.

    A dataset with `train_on` comes after the dataset whose models it uses. `is_stored` says that the views
    are those of an earlier run.
    """
    done = SegmentedDatasets(dict(views), {})
    variants = {name: how for name, how in methods.items() if isinstance(how, Variant)}
    # All that can be refused is refused first, so that no dataset's mistake waits for another's masks.
    for name, view in views.items():
        if not view.settings.train_on:
            done.views[name] = _split(context, view, variants, {}, is_stored)
            with context.pool.stage("fit"):
                check_sweeps(context, done.views[name], variants)
    for name in sorted(views, key=lambda each: views[each].settings.train_on is not None):
        view, borrowed = done.views[name], {}
        if view.settings.train_on:
            borrowed = _models_from_train_on(context, view, variants, done)
            view = _split(context, view, variants, borrowed, is_stored)
        if methods:
            own = {method: variant for method, variant in variants.items() if method not in borrowed}
            view, done.finals[name] = _fit_and_segment(context, view, methods, own, borrowed)
        done.views[name] = view
    return done


def _split(
    context: Context, view: View, variants: dict[str, Variant], borrowed: dict[str, Fitted], is_stored: bool
) -> View:
    """Split a dataset into training and test frames, and return the view with that split.

    A frame is not scored if a pinned model, or a model `borrowed` from another dataset, was fitted to it. A
    view that `is_stored` comes from an earlier run, and keeps its split unless the job asks for another.
    """
    seen = [each.pinned.frames for each in variants.values() if each.pinned]
    tables = {each.frames for each in borrowed.values()}
    tables |= {each.frames for each in view.record.methods.values()}  # which cannot be loaded again
    seen += [read_frame_hashes(context.store.url, table) for table in tables if table]
    with context.pool.stage("split"):
        split = with_split(context, view, seen, is_stored)
    if view.methods and split.shards[0].split_key != view.shards[0].split_key:
        raise UsageError(f"{view.methods[0]} was passed to thermoseg.run, so only that can change the split")
    return split


def _models_from_train_on(
    context: Context, view: View, variants: dict[str, Variant], done: SegmentedDatasets
) -> dict[str, Fitted]:
    """Return the fitted methods that a dataset borrows from the dataset which its setting `train_on` names.

    Each has that dataset's final model and swept values. `done` holds the datasets segmented so far.
    """
    source = view.settings.train_on
    names = [name for name, variant in variants.items() if variant.needs_fitting or variant.candidates]
    if not names:
        return {}
    if source not in done.finals:
        raise ThermosegError(f"{view.name}: cannot train on {source}, which has no frames left")
    frames, _ = reduce_shards(context, done.views[source], EXAMPLE_FRAMES)
    done.views[source] = done.views[source].including(Additions(reductions={EXAMPLE_FRAMES.name: frames}))
    borrowed = {}
    for name in names:
        final = done.finals[source][name]
        window = window_for(Model(name, {}, final.window), view.settings.window, f"{name}, on {view.name}")
        if final.fitted_to == PRETRAINED:
            final = final._replace(
                frames=write_frame_hashes(context.store, teaching_frame_hashes(done.views[source]))
            )
        # A frame that chose a swept value must go unscored, like a frame that a model was fitted to.
        borrowed[name] = final._replace(window=window, frames=final.frames or frames).keyed()
    return borrowed


def _fit_and_segment(
    context: Context,
    view: View,
    methods: dict[str, Variant | External],
    own: dict[str, Variant],
    borrowed: dict[str, Fitted],
) -> tuple[View, dict[str, Fitted]]:
    """Sweep and fit the methods in `own` on this dataset, and make the masks of all `methods`.

    Those in `borrowed` were fitted on another dataset already. Returns the view with the masks, and the
    methods of `own` and `borrowed` by name, each with its final model.
    """
    examples, choices = Examples.none(), dict[str, SweepChoice]()
    swept = {name: variant for name, variant in own.items() if variant.candidates}
    if swept or any(variant.needs_fitting for variant in own.values()):
        with context.pool.stage("fit"):
            view, examples = find_examples(context, view, any(each.needs_fitting for each in swept.values()))
    if swept:
        view, choices = sweep(context, view, examples, swept)
    assigned = _fit_for_folds(Fitter(context, view, examples), own, choices)
    assigned |= {name: Assignment(final) for name, final in borrowed.items()}

    ready = {name: how if isinstance(how, External) else assigned[name] for name, how in methods.items()}
    shards, records = segment(context, view, ready)
    for name, choice in choices.items():
        fits = sorted({*records[name].other_fits, *choice.fits})
        records[name] = records[name].model_copy(update={"sweep": choice.figures, "other_fits": fits})
    return view.changed(shards, methods=records), {name: each.methods[0] for name, each in assigned.items()}


def _fit_for_folds(
    fitter: Fitter, variants: dict[str, Variant], choices: dict[str, SweepChoice]
) -> dict[str, Assignment]:
    """Fit each method once for each fold, to the labels outside the fold, and once to all labels.

    `choices` holds the parameters that sweeps chose. Returns an `Assignment` for each method, which says
    which model segments which frames.
    """
    examples, wanted = fitter.examples, {}
    for name, variant in variants.items():
        chosen = choices[name].variants if name in choices else {0: variant}
        folds = examples.folds if variant.needs_fitting or len(chosen) > 1 else []
        wanted[name] = {
            fold: fitter.request(name, chosen.get(fold, chosen[0]), examples.groups_to_learn_from(fold))
            for fold in (0, *folds)
        }
    fitter.fit()
    assigned = {}
    for name, by_fold in wanted.items():
        final, held_out = by_fold.pop(0)(), dict[int, Fitted]()
        if name in choices and variants[name].needs_fitting:  # so that its training frames have scores
            held_out = {group: choices[name].trial.held_out[group] for group in examples.groups_in_fold(0)}
        for fold, fitted in by_fold.items():
            held_out |= dict.fromkeys(examples.groups_in_fold(fold), fitted())
        assigned[name] = Assignment(final, held_out, examples.is_fine)
    return assigned
