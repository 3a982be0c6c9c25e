"""Hold a run's figures to the bounds of its job."""

from collections.abc import Iterator
from typing import Any

from thermoseg.job.options import HIGHER_IS_BETTER, Gate
from thermoseg.stages.compare import paired
from thermoseg.stages.context import Context
from thermoseg.stages.evaluate import mean, row_of
from thermoseg.stages.results import Results
from thermoseg.stages.tasks.segment import Fitted, time_afresh
from thermoseg.stages.view import View
from thermoseg.store.runs import find_run

TIMED_FRAMES = 32


def check_gates(
    context: Context, views: dict[str, View], fitted: dict[str, dict[str, Fitted]]
) -> list[dict[str, Any]]:
    """One verdict for each bound and dataset. A figure that is missing fails."""
    gates = context.job.gates
    run = find_run(context.store, gates.baseline) if gates.baseline else None
    baseline = Results(context.store, run).views if run else {}
    verdicts = []
    for gate in gates.require:
        for name in [gate.dataset] if gate.dataset else context.job.datasets:
            view = views.get(name)  # none, if all of its subjects were forgotten
            value = _figure(context, view, gate, fitted.get(name, {}).get(gate.method)) if view else None
            for rule, figure, passed in _bounds(gate, value, view, baseline.get(name), gates.baseline):
                where = {"dataset": name, "method": gate.method, "measure": gate.measure}
                verdicts.append(where | {"rule": rule, "value": figure, "passed": passed})
    return verdicts


def _figure(context: Context, view: View, gate: Gate, method: Fitted | None) -> float | None:
    if gate.measure != "seconds_per_frame":
        return row_of(view.record.figures, gate.method).get(gate.measure)
    if method is None:
        return None
    # Stored times may be months old, and from another machine.
    picks = view.picks(view.where(~view.catalogue["no_face"])[:TIMED_FRAMES])
    return context.pool.call(f"{view.name}: timing {gate.method}", time_afresh, context.store, method, picks)


def _bounds(
    gate: Gate, value: float | None, view: View | None, baseline: View | None, number: int | None
) -> Iterator[tuple[str, float | None, bool]]:
    if gate.max is not None:
        yield f"at most {gate.max:g}", value, value is not None and value <= gate.max
    if gate.min is not None:
        yield f"at least {gate.min:g}", value, value is not None and value >= gate.min
    if gate.within is not None:
        loss = _loss(gate, view, baseline) if view else None
        yield (
            f"worse than run {number} by at most {gate.within:g}",
            loss,
            loss is not None and loss <= gate.within,
        )


def _loss(gate: Gate, view: View, baseline: View | None) -> float | None:
    if baseline is None or gate.method not in view.methods or gate.method not in baseline.methods:
        return None
    shared = paired(baseline, view, gate.method)
    rise = mean(shared[f"{gate.measure}_after"] - shared[f"{gate.measure}_before"])
    return -rise if rise and gate.measure in HIGHER_IS_BETTER else rise
