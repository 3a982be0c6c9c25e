"""A Dataset gives frames of several types one that holds them all. That must change no result."""

import numpy as np
import pytest
import xarray as xr

import thermoseg
from tests.study import phantom, save
from thermoseg.cluster.options import Cluster
from thermoseg.commands.exporting import export, export_model


def test_python_takes_each_frame_as_the_run_did(study):
    for number, row in enumerate(study.rows):
        frame = phantom(*divmod(number, 4)).frame
        dim = frame // 2 + 20  # which a stretch would change
        save(study.folder / row["image"], dim if number % 3 else frame.astype(np.uint16) * 10 + 29_000)
    results = study.run(select=["pavlidis", "pretrained"])
    export_model(results, None, "pavlidis", path := study.root / "model.npz")
    data = thermoseg.open(study.out)
    frames, expected = data["thermogram"], data["mask"].sel(algorithm="pavlidis").values
    assert frames.dtype == np.uint16
    assert not np.array_equal(thermoseg.segment(frames.values, "pavlidis", model=path), expected)

    for given in (frames, frames.chunk(frame=5), frames.compute()):
        assert np.array_equal(thermoseg.segment(given, "pavlidis", model=path), expected)
    assert np.array_equal(thermoseg.segment(frames[1], "pavlidis", model=path), expected[1])
    changed = frames.compute() * 1.01  # which no longer fits its stored type
    assert np.array_equal(thermoseg.segment(changed, "cho"), thermoseg.segment(changed.values, "cho"))

    train = data.isel(frame=data["split"] == "train")
    model = thermoseg.fit(train["thermogram"], train["reference"], "pavlidis")
    np.testing.assert_equal(model.arrays, thermoseg.Model.load(path).arrays)

    measured = thermoseg.measure(frames)
    assert measured["unit"].tolist() == results.faces["unit"].tolist()
    assert set(measured["unit"]) == {"levels", "counts"}
    assert measured["mean"].tolist() == pytest.approx(results.faces["mean"].tolist(), abs=0.01)

    to = str(study.root / "faces.zarr")
    export(results, Cluster(address=study.scheduler), to, "zarr", "masks", None, None, None)
    exported = xr.open_zarr(to, consolidated=False)["thermogram"]
    assert np.array_equal(thermoseg.segment(exported, "pavlidis", model=path), expected)
