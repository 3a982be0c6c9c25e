import zipfile

import numpy as np
import pandas as pd
import pytest
import tifffile
import xarray as xr
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import thermoseg
from tests.study import masks_of, phantom, save
from thermoseg.commands import exporting
from thermoseg.errors import UsageError
from thermoseg.stages.export_names import export_names


def export(results, to, form="png", what="masks", method="method2"):
    return +exporting.export(results, results.job.cluster, str(to), form, what, method, None, None)


def test_names_never_collide_or_leave_the_folder():
    paths = [
        "a.png",
        "a.jpg",
        "A.png",
        "a_png.png",
        "../b.png",
        "take.seq",
        "take.seq",
        "take_000001.png",
        "c.bmp",
    ]
    catalogue = pd.DataFrame({"path": paths, "number": [0] * 6 + [1, 0, 0], "count": [1] * 5 + [2, 2, 1, 1]})
    names = export_names(catalogue)
    assert len({name.lower() for name in names}) == len(paths)
    assert {"b.png", "c.png", "a_jpg.png", "take_000000.png"} <= set(names)


def test_masks_land_at_the_frames_paths_and_an_export_resumes(study):
    results, to = study.run(), study.root / "exported"
    assert export(results, to) == {"written": 12}
    path = to / "images/person1/2.png"
    assert np.array_equal(Image.open(path), 255 * thermoseg.segment(phantom(1, 2).frame, "method2"))
    path.unlink()
    assert export(results, to) == {"written": 1, "already there": 11}
    assert export(results, to, method="cho") == {"written": 12}
    assert np.array_equal(Image.open(path), 255 * thermoseg.segment(phantom(1, 2).frame, "cho"))


def test_the_users_own_files_are_never_overwritten(study):
    results, to = study.run(), study.root / "exported"
    with pytest.raises(UsageError, match="inside a dataset"):
        export(results, study.folder / "masks")
    export(results, to)
    with Image.open(path := to / "images/person0/0.png") as mask:
        (info := PngInfo()).add_text("Comment", mask.info["Comment"])
        corrected = mask.rotate(5)
    for options, message in (({"pnginfo": info}, "was edited"), ({}, "no export of thermoseg's")):
        corrected.save(path, **options)
        with pytest.raises(UsageError, match=message):
            export(results, to, method="cho")
        assert np.array_equal(Image.open(path), corrected)


def test_an_export_reads_back_as_an_external_method(study):
    tifffile.imwrite(study.folder / "images/take.tif", [phantom(0, n).frame for n in (5, 6)])
    save(study.folder / "images/person0/0.bmp", phantom(0, 7).frame)
    study.rows += [{"image": "images/take.tif"}, {"image": "images/person0/0.bmp"}]
    export(study.run(), study.root / "exported")
    results = study.run(methods={"again": {"masks": str(study.root / "exported")}})
    assert all(masks["again"] == masks["method2"] for masks in masks_of(results))


def test_crops_overlays_and_archives(study):
    results, drawn = study.run(), phantom(0, 1)
    export(results, study.root / "crops", what="crops", method="reference")
    rows, columns = (np.flatnonzero(drawn.mask.any(axis)) for axis in (1, 0))
    expected = (drawn.frame * drawn.mask)[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    assert np.array_equal(Image.open(study.root / "crops/images/person0/1.png"), expected)
    assert export(results, study.root / "zips", "zip", "overlays") == {"written": 12}
    assert export(results, study.root / "zips", "zip", "overlays") == {"already there": 12}
    with zipfile.ZipFile(study.root / "zips/overlays-00001.zip") as archive:
        overlay = np.array(Image.open(archive.open("images/person0/1.png")))
    assert 0.8 < (overlay[..., 2] == drawn.frame).mean() < 1


def test_zarr_is_one_ordinary_dataset(study):
    results, to = study.run(), study.root / "all.zarr"
    assert export(results, to, "zarr", method=None) == {"written": 12}
    xr.testing.assert_equal(xr.open_zarr(to, consolidated=False), thermoseg.open(study.out))
    assert export(results, to, "zarr", method=None) == {"already there": 12}
    with pytest.raises(UsageError, match="not empty"):
        export(results, study.out, "zarr")


def test_several_datasets_get_a_folder_each(study):
    results = study.run(datasets={name: {"path": str(study.folder)} for name in ("one", "two")})
    export(results, study.root / "exported")
    assert sorted(path.name for path in (study.root / "exported").iterdir()) == ["one", "two"]
    assert sum(row["wins"] for row in results.summary["ranking"]["auc"].values()) >= 2
