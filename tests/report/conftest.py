import shutil

import pytest

import thermoseg
from tests.report.jobs import rich_job


@pytest.fixture(scope="session")
def rich(tmp_path_factory):
    """The job, the OUT and the results of one run that holds every awkward case. Tests leave it as it is."""
    root = tmp_path_factory.mktemp("rich")
    job = rich_job(root)
    return job, root / "out", thermoseg.run(job, root / "out", workers=1)


@pytest.fixture(scope="module")  # playwright holds an event loop open, which other tests must not meet
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("no chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
