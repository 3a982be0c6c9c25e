"""Choose among a method's candidates by their E1 on training frames. No test frame affects the choice.

A candidate is the method with one combination of the swept values. A trial runs one candidate on the frames
by which one fold's candidate is chosen.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from thermoseg.errors import UsageError
from thermoseg.job.methods import Variant
from thermoseg.stages.context import Context
from thermoseg.stages.fit.assignment import Assignment
from thermoseg.stages.fit.examples import Examples, TrainingGroups, find_examples
from thermoseg.stages.fit.models import Fitted
from thermoseg.stages.fit.stage import Fitter
from thermoseg.stages.reduction import reduce_shards
from thermoseg.stages.segment.stage import score_shards
from thermoseg.stages.sweep.trial_errors import TRIALS, mean_trial_errors
from thermoseg.stages.view import View
from thermoseg.store.runs import MethodRecord
from thermoseg.store.schema import Row
from thermoseg.store.tables import rows_of

# The training groups that a trial is scored on, each set with the requested model that will segment the set.
_TrialModels = list[tuple[TrainingGroups, Callable[[], Fitted]]]


class SweepChoice(NamedTuple):
    """The outcome of one method's sweep in one dataset."""

    variants: dict[
        int, Variant
    ]  # the best candidate by fold; 0 stands for the final model and unlisted folds
    trial: Assignment  # the trial of the candidate that was chosen for the final model
    fits: list[str]  # the groups in the store that hold the models of all the trials
    figures: dict[str, Any]  # the method's `sweep` in summary.json


def sweep(
    context: Context, view: View, examples: Examples, variants: dict[str, Variant]
) -> tuple[View, dict[str, SweepChoice]]:
    """Try every candidate of these methods, and return the view and each method's choice.

    The shards of the returned view have a table of scores for each trial, so that later runs reuse the masks.
    """
    choosing_groups = _choosing_groups_by_fold(examples)
    fitter = Fitter(context, view, examples)
    requested = {
        (name, fold, number): _request_models(fitter, name, candidate, groups)
        for name, variant in variants.items()
        for fold, groups in choosing_groups.items()
        for number, candidate in enumerate(variant.candidates)
    }
    fitter.fit()
    trials = {trial_id: _assign_trial(models, examples.is_fine) for trial_id, models in requested.items()}
    # Equal trials get one name, and so run once. No method's name has a slash.
    trial_names = {trial_id: f"{trial_id[0]}/{trial.key}" for trial_id, trial in trials.items()}
    distinct_trials = {trial_names[trial_id]: trial for trial_id, trial in trials.items()}
    view, sums, computed = _run_trials(context, view, examples, distinct_trials)

    choices = {}
    for name, variant in variants.items():
        numbers = range(len(variant.candidates))
        errors_by_fold = {
            fold: [mean_trial_errors(sums[trial_names[name, fold, number]], groups) for number in numbers]
            for fold, groups in choosing_groups.items()
        }
        if not all(errors[0]["scored"] for errors in errors_by_fold.values()):
            raise UsageError(f"{view.name}: {name} cannot be swept: its model has seen the training frames")
        best = {fold: _best_candidate(errors) for fold, errors in errors_by_fold.items()}
        chosen = {fold: variant.candidates[number] for fold, number in best.items()}
        trial_ids = [trial_id for trial_id in trials if trial_id[0] == name]
        figures = {
            "chosen": chosen[0].swept,
            "by_fold": {str(fold): candidate.swept for fold, candidate in chosen.items() if fold},
            "cross_validated": variant.needs_fitting,
            "candidates": [{"values": variant.candidates[n].swept} | errors_by_fold[0][n] for n in numbers],
            "computed": sum(computed[trial] for trial in {trial_names[trial_id] for trial_id in trial_ids}),
        }
        fits = sorted({group for trial_id in trial_ids for group in trials[trial_id].held_out_fits()})
        choices[name] = SweepChoice(chosen, trials[name, 0, best[0]], fits, figures)
    return view, choices


def check_sweeps(context: Context, view: View, variants: dict[str, Variant]) -> None:
    """Raise a `UsageError` if a split dataset has too few training frames for a sweep. No pixel is read."""
    swept = {name: variant for name, variant in variants.items() if variant.candidates}
    if not swept:
        return
    _, examples = find_examples(context, view, any(variant.needs_fitting for variant in swept.values()))
    for (name, variant), groups in product(swept.items(), _choosing_groups_by_fold(examples).values()):
        if not groups or (variant.needs_fitting and not examples.halve(groups)):
            raise UsageError(
                f"{view.name}: too few labelled training frames to sweep {name}'s "
                f"{', '.join(variant.swept)}: label more, give one value, or set the dataset's `train_on`"
            )


def _choosing_groups_by_fold(examples: Examples) -> dict[int, TrainingGroups]:
    """Return, for each fold, the training groups on which the fold's best candidate is chosen.

    If the dataset's split has a training side, one choice is made on that side for all frames, and is given
    as fold 0. Otherwise each fold's choice is made on the other folds, and fold 0 has the final model's
    choice, which is made on all examples.
    """
    if training := examples.groups_in_fold(0):
        return {0: training}
    return {fold: examples.groups_to_learn_from(fold) for fold in (0, *examples.folds)}


def _best_candidate(errors: list[dict[str, Any]]) -> int:
    """Return the position in `errors` of the candidate with the lowest E1. In a tie, the first wins.

    A candidate that fails on every frame comes last, since empty masks may have a lower E1 than poor masks.
    """

    def badness(number: int) -> tuple[bool, float]:
        return errors[number]["failed"] >= errors[number]["scored"], errors[number]["e1"]

    return min(range(len(errors)), key=badness)


def _request_models(fitter: Fitter, name: str, candidate: Variant, groups: TrainingGroups) -> _TrialModels:
    """Ask the fitter for one trial's models, each paired with the training groups to score it on.

    A method that learns is fitted to each half of `groups`, and is scored on the other half.
    """
    examples = fitter.examples
    if not candidate.needs_fitting:  # the masks are the same for every fold, so one trial serves all folds
        return [(examples.groups_in_fold(0) or examples.groups, fitter.request(name, candidate, groups))]
    halves = examples.halve(groups)
    assert halves, "check_sweeps refuses this"
    return [(half, fitter.request(name, candidate, groups - half)) for half in halves]


def _assign_trial(models: _TrialModels, is_fine: bool) -> Assignment:
    held_out: dict[int, Fitted] = {}
    for groups, get_fitted in models:
        held_out |= dict.fromkeys(groups, get_fitted())
    return Assignment(None, held_out, is_fine)


def _run_trials(
    context: Context, view: View, examples: Examples, trials: dict[str, Assignment]
) -> tuple[View, dict[str, list[Row]], dict[str, int]]:
    """Segment and score the examples for each trial.

    Returns three things: the view, whose shards have gained the trials' tables of scores; each trial's rows
    of the reduction `TRIALS`; and the number of masks that each trial computed. The last two are by the
    trial's name.
    """
    labelled = view.changed([view.filled[position] for position in sorted(examples.groups_by_shard)])
    scored_shards, computed = score_shards(context, labelled, trials, "sweeping")
    with_trials = labelled.changed(scored_shards, methods=dict.fromkeys(trials, MethodRecord(key="")))
    names = list(trials)
    with context.pool.stage("sweep"):
        group, table = reduce_shards(context, with_trials, TRIALS, examples.is_fine, methods=names)
    rows_by_trial = defaultdict(list)
    for row in rows_of(table):
        rows_by_trial[names[row["trial"]]].append(row)
    scores = {shard.catalogue: shard.scores for shard in scored_shards}
    shards = [replace(shard, scores=scores.get(shard.catalogue, shard.scores)) for shard in view.shards]
    reductions = view.record.reductions | {TRIALS.name: group}
    return view.changed(shards, reductions=reductions), rows_by_trial, computed
