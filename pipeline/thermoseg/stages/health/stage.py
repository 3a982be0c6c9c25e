"""Judge the health of every dataset of a run against the last run that finished."""

from thermoseg.progress import log
from thermoseg.stages.context import Context
from thermoseg.stages.health.dataset_check import DatasetCheck
from thermoseg.stages.health.earlier_run import find_earlier_datasets
from thermoseg.stages.health_signs import SIGNS
from thermoseg.stages.view import View
from thermoseg.store.groups import DamageError
from thermoseg.store.health import FIGURES, Health, HealthFigures
from thermoseg.store.runs import Run

_ZERO_FIGURES: HealthFigures = dict.fromkeys(
    [*FIGURES, *(sign.figure for sign in SIGNS.values() if sign.figure)], 0
)


def judge_health(context: Context, run: Run, views: dict[str, View], accept: bool = False) -> Health:
    """Check the health of a run's datasets, and return the findings and the figures.

    The groups with the findings' thumbnails are added to each view's record. As long as no frame is added or
    removed, the last run's findings are repeated, unless `accept` is set.
    """
    health = Health()
    earlier_datasets = find_earlier_datasets(context.store, run, list(views))
    for name, view in views.items():
        before = earlier_datasets.get(name)
        try:
            check = DatasetCheck(context, run, view).judge(before, accept)
        except DamageError as error:  # of the earlier run, which must not stop this one
            before = None
            check = DatasetCheck(context, run, view).judge(None, accept)
            log.warning("%s is judged as on a first run, since %s", name, error)
        health.findings += check.findings
        health.datasets[name] = _ZERO_FIGURES | check.figures
        view.record.derived = view.record.derived | check.derived
        if before:
            health.compared_with[name] = before.run.number
            if before.findings and not check.repeats_findings and before.run.number not in health.earlier:
                health.earlier.append(before.run.number)
    return health
