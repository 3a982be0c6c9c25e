"""The stages that follow segmenting, each of which adds figures, tables or pictures to a dataset."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from thermoseg.results.runs import Results
from thermoseg.stages.context import Context
from thermoseg.stages.evaluate.per_frame import extra_columns, per_frame_request, tags_of
from thermoseg.stages.evaluate.pooling import pool_folds
from thermoseg.stages.evaluate.stage import describe, evaluate, rank
from thermoseg.stages.evaluate.verify import verify
from thermoseg.stages.health_signs.flagged import FLAGGED
from thermoseg.stages.illustrate.stage import illustrate
from thermoseg.stages.measure.stage import measure_study
from thermoseg.stages.reduction import groups_of, reduce_together
from thermoseg.stages.view import Additions, View
from thermoseg.store.runs import STAGES, Run, Stage


class AddingStep(NamedTuple):
    """A step that adds figures or stored groups to a dataset whose frames and masks are in the store."""

    name: str  # under which its tasks are shown
    first_in: Stage  # a run takes the step if the run goes at least as far as this stage
    compute: Callable[[Context, View], Additions]


STEPS = (
    AddingStep("describe", "ingest", describe),
    AddingStep("recognise", "evaluate", evaluate),
    AddingStep("verify", "evaluate", verify),
    AddingStep("illustrate", "report", illustrate),
    AddingStep("pool", "report", pool_folds),
)


def add_to_datasets(context: Context, run: Run, views: dict[str, View]) -> Results:
    """Run the steps that follow segmenting on each dataset, as far as `run.stage`, and return the results.

    This fills in `run.datasets` and `run.ranking`, but does not store the run's record.
    """
    steps = [step for step in STEPS if STAGES.index(step.first_in) <= STAGES.index(run.stage)]
    if run.stage != "ingest":
        # A CSV file has one header for all datasets.
        tags, columns = tags_of(views.values()), extra_columns(views.values())
        steps.append(AddingStep("tabulate", "segment", partial(tabulate, columns=columns)))
        steps.append(AddingStep("measure", "segment", partial(measure_study, tags=tags)))
    finished = {}
    for name, view in views.items():
        view = view.changed(figures={})
        for step in steps:
            with context.pool.stage(step.name):
                view = view.including(step.compute(context, view))
        run.datasets[name] = record = view.stored()
        finished[name] = View(view.store, name, view.settings, record, view.shards)
    run.ranking = rank({name: record.figures for name, record in run.datasets.items()})
    results = Results(context.store, run)
    results.views = finished
    return results


def tabulate(context: Context, view: View, columns: dict[str, str]) -> Additions:
    """Store each shard's rows of per_frame.csv.

    `columns` are the columns that any of the run's datasets adds to that file, such as its tags, since all
    datasets share one header.
    """
    return Additions(reductions=groups_of(reduce_together(context, view, [per_frame_request(view, columns)])))


def tabulate_flagged_frames(context: Context, views: dict[str, View]) -> None:
    """Store the rows of per_frame.csv again, for datasets in which health flagged frames.

    Health is judged after the rows were first stored, so those rows lack the flags.
    """
    for view in (each for each in views.values() if FLAGGED in each.record.derived):
        reduced = reduce_together(context, view, [per_frame_request(view, extra_columns(views.values()))])
        view.record.reductions = view.record.reductions | groups_of(reduced)
