import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
import xarray as xr
import zarr
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from zarr.storage import ObjectStore

import thermoseg
from tests.servers import minio  # noqa: F401
from tests.study import masks_of, phantom, save
from thermoseg.commands import exporting
from thermoseg.errors import UsageError
from thermoseg.results import array_layout, export_zarr
from thermoseg.stages import context
from thermoseg.stages.ingest import cutting
from thermoseg.stages.segment.export_names import export_names
from thermoseg.store.objects import Objects, backend


def export(results, to, form="png", what="masks", method="method2", shape=None):
    return +exporting.export(results, results.job.cluster, str(to), form, what, method, None, shape)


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
    assert export(results, to, "zarr", method=None) == {"written": 12}
    with pytest.raises(UsageError, match="not empty"):
        export(results, study.out, "zarr")


def test_several_datasets_get_a_folder_each(study):
    results = study.run(datasets={name: {"path": str(study.folder)} for name in ("one", "two")})
    export(results, study.root / "exported")
    assert sorted(path.name for path in (study.root / "exported").iterdir()) == ["one", "two"]


def test_zarr_is_written_in_stretches_and_replaces_that_of_another_shape(study, monkeypatch):
    monkeypatch.setattr(cutting, "SHARD_FRAMES", 4)
    monkeypatch.setattr(context, "SMALL_DATASET", 3)
    monkeypatch.setattr(array_layout, "CHUNK_FRAMES", 2)
    monkeypatch.setattr(export_zarr, "MOST_CHUNKS_IN_A_TASK", 2)
    frame = phantom(0, 0).frame
    others = {f"person1/wide{n}.png": np.hstack([phantom(1, n).frame, frame]) for n in range(13)}
    for name, picture in (others | {"z/a much longer name.png": frame.astype(np.uint16) * 9}).items():
        save(study.folder / "images" / name, picture)
        study.rows.append({"image": f"images/{name}"})
    results, to = study.run(select=["method2", "pretrained"]), study.root / "all.zarr"
    assert len(results.view(None).filled) > 3
    for shape in ((96, 128), (96, 256)):
        assert export(results, to, "zarr", method=None, shape=shape) == {"written": 13}
        written, expected = xr.open_zarr(to, consolidated=False), thermoseg.open(study.out, shape=shape)
        xr.testing.assert_equal(written, expected)
        assert (written["thermogram"].dtype, written["mask"].dtype) == (expected["thermogram"].dtype, bool)
    assert "catalogue" not in vars(results.view(None))


@pytest.fixture(params=["disk", "s3"])
def place(request, study):
    """Where to export to."""
    if request.param == "disk":
        (study.root / "exports/.all.zarr.partial/mask").mkdir(parents=True)  # as a kill leaves it
        return Objects(str(study.root / "exports/all.zarr"))
    request.getfixturevalue("minio")
    return Objects(f"s3://faces/{request.function.__name__}")


def exported(place):
    return xr.open_zarr(ObjectStore(backend(place.url)), consolidated=False)


def test_an_earlier_zarr_export_stays_until_the_new_one_is_whole(study, place, monkeypatch):
    results = study.run(select=["method2", "cho"])
    export(results, place.url, "zarr", method=None)
    files = dict(place.sizes())
    with monkeypatch.context() as broken:
        broken.setattr(export_zarr, "_write_batch", lambda *_: 1 / 0)
        with pytest.raises(Exception, match="division by zero"):
            export(results, place.url, "zarr")
    assert dict(place.sizes()) == files
    assert not list(study.root.glob("exports/.*"))
    xr.testing.assert_equal(exported(place), thermoseg.open(study.out))

    for _ in range(2):
        export(results, place.url, "zarr", method="cho")
    xr.testing.assert_equal(exported(place), thermoseg.open(study.out).sel(algorithm=["cho"]))
    assert dict(place.sizes()).keys() < files.keys()


def test_a_zarr_export_that_the_user_changed_is_not_replaced(study, place):
    results = study.run(select=["method2"])
    export(results, place.url, "zarr")
    group = zarr.open_group(ObjectStore(backend(place.url)), mode="r+")
    group["mask"][0, 0] = True
    place.put("zarr.json", bytes(place.get("zarr.json")))  # as xarray does after an edit
    with pytest.raises(UsageError, match="was changed after its export"):
        export(results, place.url, "zarr")
    assert exported(place)["mask"][0, 0].all()
    place.put("notes.txt", b"mine")
    with pytest.raises(UsageError, match="has gained notes"):
        export(results, place.url, "zarr")


def test_a_zarr_export_of_version_0_2_is_replaced_unless_it_has_newer_files(study, place):
    results = study.run(select=["method2"])

    def export_as_in_0_2():
        export(results, place.url, "zarr")
        zarr.open_group(ObjectStore(backend(place.url)), mode="r+").attrs.put({"thermoseg_export": "key"})

    export_as_in_0_2()
    export_as_in_0_2()
    time.sleep(1.1)  # a bucket gives times in seconds
    place.put("mask/c/0/0/0/0", b"edited")
    with pytest.raises(UsageError, match="was changed after its export"):
        export(results, place.url, "zarr")


def test_the_part_files_of_a_killed_export_go(study, monkeypatch):
    results, to = study.run(select=["method2"]), study.root / "exported"
    with monkeypatch.context() as killed:
        killed.setattr(Path, "replace", lambda *_: None)
        (to / "images/gone").mkdir(parents=True)
        Objects(str(to)).put("images/gone/0.png", b"half")
    assert len(list((to / "images/gone").iterdir())) == 1
    (mine := to / "images/gone/take.png#2").write_text("mine")
    export(results, to)
    assert list((to / "images/gone").iterdir()) == [mine]
