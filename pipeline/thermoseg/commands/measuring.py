"""`measure`: the job that runs `pretrained` alone, and recognises nobody."""

from typing import Any

from thermoseg.job.files import with_overrides, with_settings
from thermoseg.job.options import Dataset, Job, Recognition
from thermoseg.segmentation import PRETRAINED


def measuring_job(job: Job, **settings: Any) -> Job:
    """Turn a job into one that runs `pretrained` alone, for measuring temperatures.

    Recognition, verification and the gates on other methods are dropped. Each of the `settings` that is not
    None replaces that setting in every dataset.
    """
    given = {name: value for name, value in settings.items() if value is not None}
    datasets = {name: Dataset.parse(dict(dataset) | given, "") for name, dataset in job.datasets.items()}
    gates = [gate for gate in job.gates.require if gate.method in ("", PRETRAINED)]
    alone = with_settings(
        job,
        datasets=datasets,
        select=(PRETRAINED,),
        recognition=Recognition(enabled=False),
        verification=None,
        report=job.report.model_copy(update={"study": True}),
        gates=job.gates.model_copy(update={"require": tuple(gates)}),
    )
    return with_overrides(alone)  # which makes the path of the events absolute
