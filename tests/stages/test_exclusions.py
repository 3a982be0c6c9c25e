"""Forgotten people stay out whatever becomes of their files, and nobody else goes with them."""

import io
import json
import random
import re
import shutil
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr

import thermoseg
from tests.stages.test_removal import agree, contents, every_array
from tests.study import phantom, save
from thermoseg.commands.dry_run import estimate_run
from thermoseg.commands.forget import forget
from thermoseg.commands.pipeline import execute
from thermoseg.commands.prune import prune
from thermoseg.errors import ThermosegError
from thermoseg.forgetting.names import ForgottenNames
from thermoseg.forgetting.notes import WITHHELD, Departure, without_forgotten
from thermoseg.job.files import load_job
from thermoseg.results.runs import Results
from thermoseg.sources.filesystems.archive import ZipArchive
from thermoseg.stages import context
from thermoseg.stages.ingest import stage as ingest
from thermoseg.stages.reuse import group_name
from thermoseg.store import runs
from thermoseg.store.groups import Store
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
        forget(self.job(), [name], agree)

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
    runs.save_record(open_store(folders.out), Removal(number=1, subjects=[subject_key("José")], done=True))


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
    if (folders.faces / "josé").exists():
        pytest.skip("needs a disk on which two names may differ in case alone")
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
    forget(study.job(), ["person1"], agree)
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


def subjects_by_path(results):
    catalogue = results.view(None).catalogue
    return dict(zip(catalogue["path"], catalogue["subject"], strict=True))


def as_version_02_noted_it(folders, **changes):
    store = open_store(folders.out)
    for removal in runs.read_removals(store):
        older = removal.model_dump(mode="json", exclude={"shared_files", "former_tops", "is_complete"})
        store.write(f"removals/{removal.number}", attributes=older | changes)


@pytest.mark.parametrize(
    ("shared", "old"), [("settings", False), ("settings", True), ("dark", True), ("warm", False)]
)
def test_a_file_that_every_sitting_holds_identifies_nobody(folders, shared, old):
    def add_shared(folder):
        if shared == "settings":
            (folders.faces / folder / "settings.txt").write_text("emissivity = 0.98\nlens = wide\n")
        else:
            dark = np.random.default_rng(0).integers(20, 24, (96, 128), np.uint8)
            save(
                folders.faces / folder / "calibration.png", dark if shared == "dark" else phantom(4, 0).frame
            )

    for person in PEOPLE:
        add_shared(person)
    folders.run()
    folders.forget()
    if old:
        as_version_02_noted_it(folders)
    save(folders.faces / "dora/mon/0.png", phantom(3, 0).frame)
    add_shared("dora/mon")
    results = folders.run()
    assert subjects_by_path(results)["dora/mon/0.png"] == "dora"
    summary = results.summary["datasets"]["faces"]
    # Their folder holds four files that may be frames. A frame that they shared is left out everywhere.
    assert summary["forgotten_files"] == (4 if shared == "settings" else 7)
    assert ("dora/mon/settings.txt" in [row["path"] for row in summary["skipped"]]) == (shared == "settings")


def test_random_edits_keep_them_out_and_everybody_else_in(folders):
    choose, days, frames = random.Random(1), ("mon", "tue"), iter(range(100))
    shutil.rmtree(folders.faces)

    def add_sitting(person, day):
        save(folders.faces / PEOPLE[person] / day / f"{(n := next(frames))}.png", phantom(person, n).frame)
        (folders.faces / PEOPLE[person] / day / "settings.txt").write_text("lens = wide\n")

    def ingested():
        return execute(folders.job(), "ingest")

    for person in range(3):
        add_sitting(person, "mon")
    ingested()
    folders.forget()
    seen = set()
    for _ in range(10):
        for person in choose.sample(PEOPLE[1:], choose.randint(0, 2)):
            shutil.rmtree(folders.faces / person, ignore_errors=True)
        add_sitting(choose.randrange(3), choose.choice(days))
        files = [path.relative_to(folders.faces) for path in folders.faces.rglob("*.*")]
        others = [path for path in files if path.parts[0] != "José"]
        seen.add(bool(others))
        if not others:
            with pytest.raises(ThermosegError, match="all of its subjects have been forgotten"):
                ingested()
            continue
        results = ingested()
        assert subjects_by_path(results) == {p.as_posix(): p.parts[0] for p in others if p.suffix == ".png"}
        summary = results.summary["datasets"]["faces"]
        assert summary["frames"] + len(summary["skipped"]) + summary["forgotten_files"] == len(files)
    assert seen == {False, True}


def test_they_stay_out_of_an_archive_that_holds_only_their_folder(folders):
    folders.run()
    folders.forget()
    save(folders.faces / "José/tue/new.png", phantom(0, 5).frame)
    folders.dataset["path"] = shutil.make_archive(folders.root / "all", "zip", folders.faces, "José")
    with pytest.raises(ThermosegError, match="all of its subjects have been forgotten"):
        folders.run()


def test_somebody_forgotten_below_a_folder_that_version_02_passed_over_stays_out(folders):
    folders.dataset |= {"path": str(folders.root / "all"), "not_subjects": ["study"]}  # as 0.2 read it
    (folders.root / "all").mkdir()
    study = folders.faces.rename(folders.root / "all/study")
    folders.run()
    folders.forget()
    as_version_02_noted_it(folders)
    del folders.dataset["not_subjects"]
    folders.dataset["pattern"] = "(?P<subject>[^/]+)/"
    for frame in range(5, 7):
        save(study / f"José/day{frame}/new.png", phantom(0, frame).frame)
        folders.assert_only_the_others(folders.run())
        prune(folders.job(), 1, False, agree)


def test_somebody_forgotten_in_an_archive_whose_top_version_02_dropped_stays_out(folders, monkeypatch):
    study = folders.faces.rename(folders.root / "study")
    folders.dataset["path"] = shutil.make_archive(folders.root / "download", "zip", folders.root, "study")
    with monkeypatch.context() as patch:
        patch.setattr(ZipArchive, "top_of", lambda archive, member: "study/")  # as 0.2 read it
        folders.run()
        folders.forget()
    as_version_02_noted_it(folders)
    save(study / "José/tue/new.png", phantom(0, 5).frame)
    shutil.make_archive(folders.root / "download", "zip", folders.root, "study")
    folders.dataset["pattern"] = "(?P<subject>[^/]+)/"
    folders.assert_only_the_others(folders.run())


def test_their_name_leaves_other_files_names_and_what_a_killed_run_left(folders):
    (folders.faces / "JoséConsent.pdf").write_text("signed")
    folders.run()
    folders.forget()
    folders.assert_only_the_others(Results.find(open_store(folders.out)))
    for purpose in ("drawings", "listing"):
        open_store(folders.out).write(group_name(purpose), attributes={"path": "José/0.json"})
    folders.assert_only_the_others(folders.run())


def test_a_killed_listing_of_a_large_archive_leaves_no_name(folders, monkeypatch):
    folders.run()
    folders.forget()
    folders.dataset["path"] = shutil.make_archive(folders.root / "all", "zip", folders.faces)
    monkeypatch.setattr(context, "SMALL_DATASET", 1)
    monkeypatch.setattr(Store, "delete", lambda store, group: None)  # as if the run were killed
    execute(folders.job(), "ingest")
    store = open_store(folders.out)
    left = [store.read(group, "table").tobytes() for group in store.groups("derived") if "listing-" in group]
    assert len(left) > 1 and not any("José".encode() in table for table in left)


def test_the_index_of_labels_holds_no_name(folders, monkeypatch):
    folders.dataset["labels"] = str(folders.root / "labels")
    for person in ("José", "carol"):
        shape = {"label": "face", "points": [[10, 10], [60, 10], [60, 70]]}
        (folders.root / "labels" / person).mkdir(parents=True)
        label = {"imagePath": f"../{person}/0.png", "shapes": [shape]}
        (folders.root / "labels" / person / "0.json").write_text(json.dumps(label))
    monkeypatch.setattr(Store, "delete", lambda store, group: None)  # as if the run were killed
    assert execute(folders.job(), "ingest").summary["datasets"]["faces"]["labelled"] == 2
    store = open_store(folders.out)
    (index,) = (group for group in store.groups("derived") if "drawings-" in group)
    text = "".join(pd.read_parquet(io.BytesIO(table)).to_csv() for table in store.read_all(index).values())
    assert "points" in text and "jos" not in text.lower() and "carol" not in text


@pytest.mark.parametrize("old", [False, True])
def test_forgetting_twice_keeps_the_listing_parallel(folders, monkeypatch, old):
    folders.run()
    shutil.rmtree(folders.faces / "José")
    folders.forget()
    folders.forget()
    if old:
        as_version_02_noted_it(folders)
        folders.run()
    monkeypatch.setattr(context, "SMALL_DATASET", 1)
    monkeypatch.setattr(ingest, "single_page", None)
    monkeypatch.delattr("thermoseg.sources.listing.planning.single_page")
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
        ("Zebulon", "forms/ZebulonConsent.pdf", "", True),
        ("Zebulon", "forms/signedzebulonconsent.pdf", "", True),
        ("Zebulon", "ZEBULONCONSENT.PDF", "", True),
        ("ada", "IRAdaConsent.pdf", "", True),
        ("ada", "signedadaconsent.pdf", "", True),
        ("ada", "data.pdf", "", False),
        ("Li", "liconsent.pdf", "", True),
        ("Li", "consentli.pdf", "", True),
        ("Li", "calibration.pdf", "", False),
        ("ada_king", "ConsentAdaKing2.pdf", "", True),
        ("McKay_Jo", "notes/McKay Jo.doc", "", True),
    ],
)
def test_a_skipped_file_loses_a_forgotten_name_and_keeps_its_fault(name, path, subject, withheld):
    skipped = pd.DataFrame({"path": [path, "theirs.jpg"], "subject": [subject, name], "fault": True})
    names = ForgottenNames([Removal(number=1, subjects=[subject_key(name)])])
    kept = without_forgotten(skipped, names, Departure())
    assert (kept["path"].tolist(), kept["fault"].all()) == ([WITHHELD if withheld else path], True)


def test_a_name_inside_a_patterns_group_name_is_no_mention():
    names = ForgottenNames([Removal(number=1, subjects=[subject_key("min")])])
    dataset = {"include": [], "exclude": [], "pattern": r"(min|bob)_(?P<minutes>\d+)"}
    job = names.hide_in_job({"datasets": {"faces": dataset}, "report": {"title": ""}})
    assert re.fullmatch(r"\(forgotten\w+\|bob\)_\(\?P<minutes>.*", job["datasets"]["faces"]["pattern"])


def test_the_report_counts_the_files_of_forgotten_people(folders):
    def remark():
        execute(folders.job(), "report")
        return re.findall(r"\d+ files of forgotten people", (folders.out / "report.html").read_text("utf-8"))

    assert remark() == []
    folders.forget()
    assert remark() == ["3 files of forgotten people"]
    save(folders.faces / "José/2.png", phantom(0, 2).frame)  # which changes nothing but the count
    assert remark() == ["4 files of forgotten people"]


def test_unusable_labels_are_still_a_fault_after_a_prune(folders):
    execute(folders.job(), "ingest")
    prune(folders.job(), 1, False, agree)
    folders.dataset["labels"] = str(folders.root / "labels")
    (folders.root / "labels").mkdir()
    shape = {"label": "face", "points": [[10, 10], [60, 10], [60, 70]]}
    (folders.root / "labels/x.json").write_text(json.dumps({"imagePath": "x.png", "shapes": [shape]}))
    skipped = execute(folders.job(), "ingest").summary["datasets"]["faces"]["skipped"]
    assert any(row["fault"] and "none of its labels" in row["reason"] for row in skipped)


def test_their_recordings_stay_out_when_several_workers_read_each(folders, monkeypatch):
    monkeypatch.setattr("thermoseg.cluster.pool.Pool.capacity", 5)
    monkeypatch.setattr("thermoseg.stages.ingest.cutting.FRAME_BYTES", 200)
    for person, folder in enumerate(sorted(folders.faces.iterdir(), key=lambda path: path.name != "José")):
        shutil.rmtree(folder)
        folder.mkdir()
        tifffile.imwrite(folder / "take.tif", np.stack([phantom(person, frame).frame for frame in range(2)]))
    folders.run()
    folders.forget()
    shutil.move(folders.faces / "José", folders.faces / "garcia")
    tifffile.imwrite(
        folders.faces / "garcia/new.tif", np.stack([phantom(0, frame).frame for frame in (5, 6)])
    )
    folders.assert_only_the_others(folders.run(), "garcia")
