"""`export`, `compare` and `forget` hold a few shards' tables at a time, and the cut does not show."""

import threading
import zipfile

import pytest

from tests.stages.test_exclusions import Folders
from tests.stages.test_export import export
from tests.stages.test_shards import as_if_large
from tests.study import phantom, save
from thermoseg.results import export as exporting
from thermoseg.results.compare import SharedFrames, frame_changes
from thermoseg.stages.ingest import cutting
from thermoseg.stages.view import View


def refuse_whole_tables(monkeypatch):
    """On the client. The workers of the tests' cluster are other threads."""
    read = View.catalogue.func

    def catalogue(view):
        assert len(view.filled) == 1 or threading.current_thread() is not threading.main_thread()
        return read(view)

    monkeypatch.setattr(View.catalogue, "func", catalogue)


def test_an_export(study, monkeypatch):
    study.rows = study.rows[:6]
    study.rows[2]["mask"] = ""
    save(study.folder / "images/person0/0.bmp", phantom(0, 7).frame)
    study.rows.append(study.rows[0] | {"image": "images/person0/0.bmp"})
    monkeypatch.setattr(exporting, "FRAMES_PER_ARCHIVE", 4)
    found = []
    for name, shard_frames in {"whole": 100, "threes": 3, "ones": 1}.items():
        monkeypatch.setattr(cutting, "SHARD_FRAMES", shard_frames)
        results, to = study.run(study.root / name, "segment", select=["cho"]), study.root / f"{name}-export"
        with monkeypatch.context() as patch:
            refuse_whole_tables(patch)
            for form in ("png", "zip"):
                assert export(results, to, form, method="reference") == {"written": 6, "without a mask": 1}
        found.append({path.relative_to(to): path.read_bytes() for path in to.rglob("*.*")})
    assert found[0] == found[1] == found[2]
    with zipfile.ZipFile(to / "masks-00001.zip") as archive:
        assert archive.namelist() == [f"images/person0/{name}.png" for name in ("0_bmp", "0_png", 1, 3)]


@pytest.mark.parametrize("shard_frames", [100, 2])
def test_a_comparison(study, monkeypatch, shard_frames):
    monkeypatch.setattr(cutting, "SHARD_FRAMES", shard_frames)
    before = study.run(stage="segment", methods={"mine": {"base": "cho"}}, select=["mine"]).view(None)
    (study.folder / study.rows[1]["image"]).rename(study.folder / "images/zz.png")
    study.rows[1]["image"] = "images/zz.png"
    save(study.folder / study.rows[4]["image"], phantom(1, 9).frame)
    study.rows[5]["subject"] = "other"
    del study.rows[7], study.rows[6]
    study.add(2, 5)
    after = study.run(stage="segment", methods={"mine": {"base": "pavlidis"}}, select=["mine"]).view(None)
    old, new = (
        view.fresh().scores("mine")["e1"].set_axis(view.fresh().catalogue["frame_key"])
        for view in (before, after)
    )
    change = (new - old).dropna()

    refuse_whole_tables(monkeypatch)
    counts = {label: count for label, count in frame_changes(before, after).items() if count}
    assert counts == {"added": 1, "removed": 2, "moved": 1, "changed": 1, "with another subject": 1}
    moved = SharedFrames(before, after).measure_movement("mine", top=2)
    assert (moved.scored, moved.e1_change) == (len(change), pytest.approx(change.mean())) and len(change) == 5
    assert [frame["by"] for frame in moved.most] == change.abs().nlargest(2).tolist()


def test_forgetting(tmp_path, scheduler, monkeypatch):
    as_if_large(monkeypatch, shard_frames=1)
    folders = Folders(tmp_path, scheduler)
    folders.run()
    save(folders.faces / "José/2.png", phantom(0, 2).frame)  # which only the listing shows
    with monkeypatch.context() as patch:
        refuse_whole_tables(patch)
        folders.forget()
    (folders.faces / "José").rename(folders.faces / "garcia")
    folders.assert_only_the_others(folders.run(), "garcia")
