import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("THERMOSEG_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data():
    """The folder of real thermograms, which is not part of the project."""
    if not (DATA / "terravic").is_dir():
        pytest.skip("no real data: set THERMOSEG_TEST_DATA")
    return DATA
