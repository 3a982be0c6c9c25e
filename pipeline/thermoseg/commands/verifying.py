"""The job that `thermoseg verify` runs."""

from contextlib import suppress

from thermoseg.commands.listing import list_files
from thermoseg.commands.session import job_at, out_of
from thermoseg.errors import UsageError
from thermoseg.job.files import with_settings
from thermoseg.job.options import REFERENCE, Job, Verification
from thermoseg.segmentation import PRETRAINED
from thermoseg.store.out import is_out


def verification_job(job: Job, masks: list[str], precropped: bool, repeats: int | None) -> Job:
    """Return a job with the options of `thermoseg verify` applied.

    A job that names only its datasets, OUT and cluster is cut down to verification: it runs no method but the
    one whose masks crop the faces. But if the last run in that OUT had the same datasets, the options are
    applied to that run's job instead.
    """
    if masks and precropped:
        raise UsageError("--precropped takes the frames as they are, so it needs no --masks")
    is_only_datasets = job == Job(datasets=job.datasets, out=job.out, cluster=job.cluster)
    if is_only_datasets and is_out(out_of(job)):
        with suppress(UsageError):  # no run has finished there
            if (last := job_at(out_of(job))[0]).datasets == job.datasets:
                job, is_only_datasets = with_settings(last, cluster=job.cluster, verification=None), False
    given = {"masks": masks, "precropped": precropped, "repeats": repeats}
    options = dict(job.verification or {}) | {key: value for key, value in given.items() if value}
    if masks:
        options["precropped"] = False  # whatever the job says
    if not (options.get("masks") or options.get("precropped")) and (is_only_datasets or not job.method_names):
        labelled = all(
            any((files["mask"] != "").any() for files in list_files(job, name)) for name in job.datasets
        )
        options["masks"] = [REFERENCE if labelled else PRETRAINED]
    changes = {"select": (), "recognition": {"enabled": False}} if is_only_datasets else {}
    return with_settings(job, verification=Verification.parse(options, "verification"), **changes)
