"""`thermoseg.open` on a dataset of several shards, against the run's tables."""

import pickle

import numpy as np
import pytest
import tifffile
import xarray as xr

import thermoseg
from thermoseg.commands.exporting import export
from thermoseg.commands.forget import forget
from thermoseg.phantoms.recordings import draw_recording
from thermoseg.stages import context
from thermoseg.stages.ingest import cutting
from thermoseg.store.groups import Store


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(cutting, "SHARD_FRAMES", 4)
    monkeypatch.setattr(context, "SMALL_DATASET", 3)


def test_any_selection_equals_the_same_of_the_loaded_dataset(study):
    results = study.run(select=["method2", "cho"])
    assert len(results.view(None).filled) > 1
    whole = thermoseg.open(study.out).load()
    table = results.per_frame.query("method == 'cho'")
    assert whole["path"].values.tolist() == table["path"].tolist()
    np.testing.assert_allclose(whole["e1"].sel(algorithm="cho"), table["e1"], atol=1e-6)
    for selection in (
        {"frame": -2},
        {"frame": 5, "algorithm": 1, "y": 40},
        {"frame": slice(None, None, -3), "x": [50, 3, 3]},
        {"frame": [11, 0, 0, 6], "algorithm": [1, 0]},
        {"frame": []},
        {"frame": xr.DataArray([9, 2], dims="pair"), "algorithm": xr.DataArray([0, 1], dims="pair")},
    ):
        xr.testing.assert_identical(thermoseg.open(study.out).isel(selection), whole.isel(selection))
    data = pickle.loads(pickle.dumps(thermoseg.open(study.out)))
    assert data.isel(frame=data["scored"]).sizes["frame"] == table["e1"].count()
    xr.testing.assert_equal(data["e1"].groupby("subject").mean(), whole["e1"].groupby("subject").mean())


def test_only_the_shards_and_tables_that_are_used_are_read(study, monkeypatch):
    shards, read, reading = study.run(select=["method2", "cho"]).view(None).filled, [], Store.read
    monkeypatch.setattr(
        Store, "read", lambda store, group, name: read.append(group) or reading(store, group, name)
    )
    data = thermoseg.open(study.out)
    assert not [group for group in read if group.startswith("scores")]
    read.clear()
    data["e1"].sel(algorithm="cho")[-1].load()
    assert read == [shards[-1].scores["cho"].group]


def test_tracks_and_corrected_temperatures_are_those_of_faces_csv_also_in_an_export(study, monkeypatch):
    monkeypatch.setattr(cutting, "FRAME_BYTES", 1000)
    frames = draw_recording(12, shape=(120, 160)).frames
    frames[5:8], frames[:, :16, :16] = frames[0, 0, 0], 30_800
    tifffile.imwrite(study.folder / "images/session.tif", frames)
    study.rows = [{"image": "images/session.tif", "subject": "person0", "condition": "calm"}]
    blackbody = {"x": 8, "y": 8, "radius": 4, "celsius": 36.0}
    study.dataset |= {"unit": "centikelvin", "fps": 4, "blackbody": blackbody}
    results = study.run(stage="report", select=["pretrained"])
    faces, data = results.faces, thermoseg.open(study.out)
    assert len(results.view(None).filled) > 1
    assert len(faces) == 9
    found = data.isel(frame=faces["number"].to_numpy(), face=0)
    for column in ("track", "quality", "condition", "median"):
        assert found[f"face_{column}"].values.tolist() == faces[column].tolist()
    assert data["face_quality"][5, 0] == ""
    assert data["face_track"][5, 0].isnull()
    export(results, results.job.cluster, str(study.root / "all.zarr"), "zarr", "masks", None, None, None)
    xr.testing.assert_equal(xr.open_zarr(study.root / "all.zarr", consolidated=False), data)


@pytest.mark.parametrize("blackbody", [None, {"x": 8, "y": 8, "radius": 4, "celsius": 36.0}])
def test_after_forget_an_earlier_run_gives_the_others_temperatures_but_never_uncorrected(study, blackbody):
    frames = draw_recording(6, shape=(120, 160)).frames
    frames[:, :16, :16] = 30_800
    study.rows = [{"image": f"images/{name}.tif", "subject": name} for name in ("ada", "bob")]
    for row, own in zip(study.rows, (frames[::2], frames[1::2]), strict=True):
        tifffile.imwrite(study.folder / row["image"], own, photometric="minisblack")
    study.dataset |= {"unit": "centikelvin", "fps": 4, "blackbody": blackbody}
    study.run(stage="report", select=["pretrained"])
    results = study.run(stage="report", select=["pretrained", "cho"])
    before = thermoseg.open(study.out, run=1)["face_median"].isel(frame=slice(3)).load()
    assert before.count() == 3

    assert forget(results.job, ["bob"], lambda proposal: True)
    earlier, latest = (thermoseg.open(study.out, run=number) for number in (1, 2))
    np.testing.assert_array_equal(latest["face_median"], before)
    if blackbody:
        assert "face_median" not in earlier
    else:
        np.testing.assert_array_equal(earlier["face_median"], before)
