"""Forgotten people stay out whatever becomes of their files, and nobody else goes with them."""

import shutil
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest
import zarr

import thermoseg
from tests.stages.test_removal import agree, contents, every_array
from tests.study import phantom, save
from thermoseg.commands import upkeep
from thermoseg.commands.dry_run import estimate_run
from thermoseg.commands.pipeline import execute
from thermoseg.job.files import load_job
from thermoseg.stages.exclusions import WITHHELD, Departure, without_forgotten
from thermoseg.stages.forgotten_names import ForgottenNames
from thermoseg.store import runs
from thermoseg.store.out import open_store
from thermoseg.store.runs import Removal, subject_key

PEOPLE = ("José", "bob", "carol")


class Folders:
    """A folder a person, with no manifest, so that renaming one renames the subject."""

    def __init__(self, root, scheduler):
        self.root, self.scheduler, self.out = root, scheduler, root / "out"
        self.faces = root / "faces"
        self.dataset = {"path": str(self.faces)}
        for person, name in enumerate(PEOPLE):
            for frame in range(2):
                save(self.faces / name / f"{frame}.png", phantom(person, frame).frame)
        (self.faces / "José/consent.pdf").write_text("signed")
        (self.faces / "José/broken.png").write_text("junk")

    def job(self):
        job = {"datasets": {"faces": self.dataset}, "out": str(self.out), "methods": ["cho"]}
        return load_job(job | {"cluster": {"address": self.scheduler}, "recognition": {"enabled": False}})

    def run(self):
        return execute(self.job(), "evaluate")

    def forget(self, name="José"):
        upkeep.forget(self.job(), [name], agree)

    def assert_only_the_others(self, results, *names):
        stored = [row for path in self.out.glob("*/blocks/*/thermogram") for row in zarr.open_array(path)[:]]
        others = {phantom(person, frame).frame.tobytes() for person in (1, 2) for frame in range(2)}
        assert {row.tobytes() for row in stored} == others
        assert (len(results.view(None).catalogue), results.exit_status) == (4, 0)
        text = [str(array.tolist()) for array in every_array(self) if array.dtype.kind in "OT"]
        text += [content.decode("latin-1") for content in contents(self.out).values()]
        assert not [name for name in ("josé", "josã", "jos\\u", *names) if name in "".join(text).lower()]


@pytest.fixture
def folders(tmp_path, scheduler):
    return Folders(tmp_path, scheduler)


def as_version_01_noted_it(folders):
    runs.save(open_store(folders.out), Removal(number=1, subjects=[subject_key("José")], done=True))


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("name", ["JOSÉ", normalize("NFD", "José"), "Jos├⌐", "garcia", "archive/garcia"])
def test_a_renamed_or_moved_folder_stays_out(folders, name, old):
    folders.run()
    folders.forget()
    if old:
        as_version_01_noted_it(folders)
        assert estimate_run(folders.job())[0].view.frames == 4
        folders.run()
    shutil.move(folders.faces / "José", folders.faces / name)
    save(folders.faces / name / "new.png", phantom(0, 5, (100, 130)).frame)
    folders.assert_only_the_others(folders.run(), "garcia", "jos├")
    assert folders.run().run.tasks == 0
    assert len(estimate_run(folders.job())[0].view.catalogue) == 4


@pytest.mark.parametrize("how", ["zipped", "converted", "flattened"])
def test_they_stay_out_in_another_form(folders, how):
    folders.run()
    folders.forget()
    (folders.faces / "José/broken.png").unlink()
    theirs = (folders.faces / "José").rename(folders.faces / "garcia")
    if how == "zipped":
        folders.dataset["path"] = shutil.make_archive(folders.root / "all", "zip", folders.faces)
    elif how == "converted":
        for frame in range(2):
            (theirs / f"{frame}.png").unlink()
            save(theirs / f"{frame}.bmp", phantom(0, frame).frame)
    else:
        for path in list(folders.faces.glob("*/*.png")):
            path.rename(folders.faces / f"{path.parent.name}-{path.name}")
        shutil.rmtree(theirs)
    folders.assert_only_the_others(folders.run(), "garcia")


def test_their_name_in_another_case_keeps_new_frames_out(folders):
    folders.run()
    folders.forget()
    shutil.rmtree(folders.faces / "José")
    save(folders.faces / "jOsÉ/new.png", phantom(0, 5).frame)
    folders.assert_only_the_others(folders.run())


def test_earlier_runs_lose_the_name_that_they_had_then(folders):
    (folders.faces / "José/broken.png").unlink()
    earlier = (folders.faces / "José").rename(folders.faces / "garcia")
    folders.run()
    earlier.rename(folders.faces / "José")
    folders.forget()
    folders.assert_only_the_others(folders.run(), "garcia")


def test_somebody_else_whose_name_differs_in_case_stays(folders):
    (folders.faces / "bob").rename(folders.faces / "josé")
    folders.run()
    folders.forget()
    assert set(folders.run().per_frame["subject"]) == {"josé", "carol"}


def test_a_frame_that_was_once_filed_under_their_name_is_read_again(folders):
    misfiled = (folders.faces / "bob/1.png").rename(folders.faces / "José/7.png")
    folders.run()
    misfiled.rename(folders.faces / "bob/1.png")
    folders.run()
    folders.forget()
    folders.assert_only_the_others(folders.run())


def test_a_file_of_theirs_in_somebody_elses_folder_costs_no_other(folders):
    folders.run()
    folders.forget()
    for frame in range(2):
        shutil.copy(folders.faces / f"José/{frame}.png", folders.faces / f"bob/copy{frame}.png")
    folders.assert_only_the_others(folders.run())


def test_a_path_that_passed_to_them_does_not_take_its_earlier_owner(study):
    row = {"image": "images/latest.bmp", "subject": "person0"}
    save(study.folder / row["image"], phantom(0, 9).frame)
    study.rows.append(row)
    study.run(stage="ingest")
    save(study.folder / row["image"], phantom(1, 9).frame)
    row["subject"] = "person1"
    upkeep.forget(study.job(), ["person1"], agree)
    assert any(np.array_equal(each, phantom(0, 9).frame) for each in thermoseg.open(study.out)["thermogram"])


def test_a_job_loses_their_name_and_still_chooses_the_same_files(folders):
    save(folders.faces / "bob/with José.png", phantom(1, 5).frame)
    folders.dataset |= {"exclude": ["*josé.png"], "pattern": "(?P<subject>José|bob|carol)/"}
    folders.run()
    folders.forget()
    again = thermoseg.run(folders.out, scheduler=folders.scheduler)
    assert "forgotten" in again.job.datasets["faces"].exclude[0]
    folders.assert_only_the_others(again)
    folders.assert_only_the_others(folders.run())


@pytest.mark.parametrize(
    ("name", "path", "subject", "withheld"),
    [
        ("ada_king", "ada_king-visible.jpg", "", True),
        ("ada_king", "notes/Ada King.doc", "", True),
        ("ada_king", "archive/ada_king/1.jpg", "archive", True),
        ("ada_king", "bob/ada.jpg", "", False),
        ("face01", "face01b.doc", "", True),
        ("face01", "face010.doc", "", False),
        ("José", normalize("NFD", "consent-josé.doc"), "", True),
        ("1", "bob/1.jpg", "bob", False),
    ],
)
def test_a_skipped_file_loses_a_forgotten_name_and_keeps_its_fault(name, path, subject, withheld):
    skipped = pd.DataFrame({"path": [path, "theirs.jpg"], "subject": [subject, name], "fault": True})
    names = ForgottenNames([Removal(number=1, subjects=[subject_key(name)])])
    kept = without_forgotten(skipped, names, Departure())
    assert (kept["path"].tolist(), kept["fault"].all()) == ([WITHHELD if withheld else path], True)
