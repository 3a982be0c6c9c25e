"""A small dataset, and what undisturbed local runs make of it."""

import pytest

from tests.faults.runs import draw, outcome, succeed, write_held_job, write_job


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    return draw(tmp_path_factory.mktemp("dataset") / "faces")


@pytest.fixture(scope="session")
def clean(tmp_path_factory, dataset):
    job = write_job(tmp_path_factory.mktemp("clean"), dataset)
    succeed("evaluate", job)
    return outcome(job.parent / "out")


@pytest.fixture(scope="session")
def held_clean(tmp_path_factory, dataset):
    job = write_held_job(tmp_path_factory.mktemp("clean"), dataset)
    (job.parent / "go").touch()
    succeed("evaluate", job)
    return outcome(job.parent / "out")
