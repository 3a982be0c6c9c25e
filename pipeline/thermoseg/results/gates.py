"""Checking a run's figures against the bounds, called gates, that its job sets."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thermoseg.job.options import HIGHER_IS_BETTER, Gate, Job
from thermoseg.results.compare import mean
from thermoseg.results.runs import Results
from thermoseg.stages.context import Context
from thermoseg.stages.evaluate.stage import figures_of_row
from thermoseg.stages.fit.models import Fitted
from thermoseg.stages.hash_joins import match_hashes
from thermoseg.stages.segment.masks import time_afresh
from thermoseg.stages.view import View
from thermoseg.store.health import Health
from thermoseg.store.keys import as_numbers
from thermoseg.store.runs import find_run

# For each scored frame: a hash of the frame with its reference, and the value of one measure.
Scored = tuple[NDArray[np.uint64], NDArray[np.float64]]


def check_gates(
    context: Context, views: dict[str, View], fitted: dict[str, dict[str, Fitted]]
) -> list[dict[str, Any]]:
    """Check each gate on a method's figure in each dataset, and return a verdict for each bound.

    A verdict is a dict of `dataset`, `method`, `measure`, `rule`, `value` and `passed`. A gate on a missing
    figure fails. `fitted` holds each method with its final model, by dataset and by name, so that a gate on
    speed can time the method.
    """
    gates = context.job.gates
    run = find_run(context.store, gates.baseline) if gates.baseline else None
    baseline = Results(context.store, run).views if run else {}
    verdicts = []
    for gate in (each for each in gates.require if each.method):
        for name in [gate.dataset] if gate.dataset else context.job.datasets:
            view = views.get(name)  # none, if all of its subjects were forgotten
            value = (
                _gated_figure(context, view, gate, fitted.get(name, {}).get(gate.method)) if view else None
            )
            for rule, figure, passed in _check_bounds(context, gate, value, view, baseline.get(name)):
                where = {"dataset": name, "method": gate.method, "measure": gate.measure}
                verdicts.append(where | {"rule": rule, "value": figure, "passed": passed})
    return verdicts


def check_health(job: Job, health: Health) -> list[dict[str, Any]]:
    """Check each dataset against the gates on figures of health, and the gate that allows no findings.

    Returns verdicts in the form that `check_gates` gives, with None as the method.
    """
    verdicts = []
    for name in job.datasets:
        where, figures = {"dataset": name, "method": None}, health.datasets.get(name, {})
        if job.gates.health:
            count = len(health.about(name))
            verdicts.append(
                where | {"measure": "health", "rule": "no findings", "value": count, "passed": not count}
            )
        for gate in (each for each in job.gates.require if not each.method and each.dataset in (None, name)):
            value = figures.get(gate.measure)
            verdicts += [
                where | {"measure": gate.measure, "rule": rule, "value": value, "passed": passed}
                for rule, _, passed in _check_limits(gate, value)
            ]
    return verdicts


def _gated_figure(context: Context, view: View, gate: Gate, method: Fitted | None) -> float | None:
    """The figure that a gate bounds, or None if the run has no such figure.

    A method's `seconds_per_frame` is not read from the run's figures. It is timed afresh, by running `method`
    on some frames.
    """
    if gate.measure != "seconds_per_frame":
        return figures_of_row(view.record.figures, gate.method).get(gate.measure)
    if method is None:
        return None
    # Stored times may be months old, and from another machine.
    shard = max(view.filled, key=lambda each: each.counts.get("warm_shapes", 0))
    return context.pool.map(
        f"{view.name}: timing {gate.method}", time_afresh, [(view.of_shards([shard]), method)]
    )[0]


def _check_limits(gate: Gate, value: float | None) -> Iterator[tuple[str, float | None, bool]]:
    """Yield the rule in words, the value and whether it passed, for a gate's `max` and its `min`."""
    if gate.max is not None:
        yield f"at most {gate.max:g}", value, value is not None and value <= gate.max
    if gate.min is not None:
        yield f"at least {gate.min:g}", value, value is not None and value >= gate.min


def _check_bounds(
    context: Context, gate: Gate, value: float | None, view: View | None, baseline: View | None
) -> Iterator[tuple[str, float | None, bool]]:
    """Yield the rule in words, the value and whether it passed, for each bound that a gate sets.

    `max` and `min` bound the figure's `value`. `within` bounds how much worse the dataset `view` is than
    `baseline`, which is the same dataset in an earlier run. For `within`, that loss is the value yielded.
    """
    yield from _check_limits(gate, value)
    if gate.within is not None:
        loss = _loss_since_baseline(context, gate, view, baseline) if view else None
        yield (
            f"worse than run {context.job.gates.baseline} by at most {gate.within:g}",
            loss,
            loss is not None and loss <= gate.within,
        )


def _loss_since_baseline(context: Context, gate: Gate, view: View, baseline: View | None) -> float | None:
    """How much worse the gate's measure is than in an earlier run, on the frames that both runs score.

    `baseline` is the dataset in that run. A negative result is an improvement. None if either run lacks the
    method, or the runs share no scored frame.
    """
    if baseline is None or gate.method not in view.methods or gate.method not in baseline.methods:
        return None
    (old_keys, before), (keys, after) = (
        _read_scored_frames(context, gate, each) for each in (baseline, view)
    )
    order = np.argsort(old_keys, kind="stable")  # of a frame's copies in the baseline, the first one counts
    matches = match_hashes(keys, old_keys[order])
    shared = matches.is_found
    rise = mean(pd.Series(after[shared] - before[order[matches.first[shared]]]))
    return -rise if rise and gate.measure in HIGHER_IS_BETTER else rise


def _read_scored_frames(context: Context, gate: Gate, view: View) -> Scored:
    calls = [(shard, gate.method, gate.measure) for shard in view.by_shard([gate.method])]
    keys, values = zip(
        *context.pool.map(
            f"{view.name}: comparing",
            _read_scored_in_shard,
            calls,
            context.effort_to_read_tables(view.frames),
        ),
        strict=True,
    )
    return np.concatenate(keys), np.concatenate(values)


def _read_scored_in_shard(shard: View, method: str, measure: str) -> Scored:
    shard = shard.fresh()
    frames = shard.catalogue[shard.catalogue["scored"]]
    keys = as_numbers(frames["frame_key"].tolist()) ^ as_numbers(frames["reference_key"].tolist())
    return keys, shard.scores(method)[measure].to_numpy()[frames.index]
