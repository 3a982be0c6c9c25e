"""One top folder with sub-folders may be a study of several people, or one person with several sittings."""

import shutil

import pytest

from tests.study import phantom, save
from thermoseg.commands.pipeline import execute
from thermoseg.errors import UsageError
from thermoseg.job.files import load_job


@pytest.fixture
def subjects_of(tmp_path, scheduler):
    def ingest(paths, **settings):
        for frame, path in enumerate(paths.split()):
            save(tmp_path / "faces" / path, phantom(0, frame).frame)
        dataset = {"path": str(tmp_path / "faces"), **settings}
        job = {"datasets": {"faces": dataset}, "out": str(tmp_path / "out"), "methods": ["cho"]}
        results = execute(load_job(job | {"cluster": {"address": scheduler}}), "ingest")
        return set(results.view(None).catalogue["subject"])

    return ingest


@pytest.mark.parametrize(
    "paths",
    [
        "study/ada/1.png study/bob/1.png",
        "study/0.png study/ada/1.png study/bob/1.png study/z.png",
        "study/images/ada/1.png study/images/bob/1.png",
        "study/train/1.png study/test/1.png",
    ],
)
def test_the_user_must_say_which_it_is(subjects_of, paths):
    with pytest.raises(UsageError, match=r'not_subjects = \["study"\]'):
        subjects_of(paths)
    assert "study" not in subjects_of(paths, not_subjects="study")
    with pytest.raises(UsageError):  # as after a run of version 0.2.0, which passed over the folder
        subjects_of(paths)
    assert subjects_of(paths, pattern="(?P<subject>[^/]+)/") == {"study"}


@pytest.mark.parametrize("paths", ["images/ada/mon/1.png images/ada/tue/1.png", "ada/1.png ada/mon/1.png"])
def test_one_person_in_a_layout_without_doubt_needs_no_setting(subjects_of, paths):
    assert subjects_of(paths) == {"ada"}


def test_a_manifest_may_name_the_one_person(subjects_of, tmp_path):
    (tmp_path / "faces").mkdir()
    (tmp_path / "faces/manifest.csv").write_text("image,subject\nada/mon/1.png,ada\nada/tue/1.png,ada\n")
    assert subjects_of("ada/mon/1.png ada/tue/1.png") == {"ada"}


def test_the_last_person_left_stays_a_subject(subjects_of, tmp_path):
    assert subjects_of("ada/mon/1.png ada/tue/1.png bob/mon/1.png") == {"ada", "bob"}
    shutil.rmtree(tmp_path / "faces/bob")
    assert subjects_of("") == {"ada"}
