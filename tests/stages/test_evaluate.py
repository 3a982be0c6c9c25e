import csv

import numpy as np
import pandas as pd
import pytest
import tifffile

import thermoseg
from tests.study import figures, lasting, phantom, save
from thermoseg.cluster.pool import Pool
from thermoseg.recognition import eigenfaces, leave_one_out
from thermoseg.stages.evaluate import recognise


def test_figures_are_means_over_the_test_frames_of_the_stored_masks(study):
    results, opened = study.run(), thermoseg.open(study.out).load()
    test = opened.isel(frame=opened["split"] == "test")
    mask, reference = test["mask"], test["reference"]

    def count(pixels):
        return pixels.sum(["y", "x"])

    fpr, fnr = count(mask & ~reference) / count(~reference), count(~mask & reference) / count(reference)
    expected = {"e1": (mask != reference).mean(["y", "x"]), "e2": (fpr + fnr) / 2, "fpr": fpr, "fnr": fnr}
    expected["iou"] = count(mask & reference) / count(mask | reference)
    for measure, values in expected.items():
        found = [row[measure] for row in figures(results)["methods"].values()]
        assert found == pytest.approx(values.mean("frame").values)
    assert np.isnan(opened["e1"].isel(frame=opened["split"] == "train")).all()


def test_recognition_moves_to_folds_above_the_limit_and_says_so(study):
    exact = figures(study.run())
    folded = figures(study.run(recognition={"exact_limit": 3, "folds": 3}))
    assert (exact["recognition"]["protocol"], folded["recognition"]["protocol"][:6]) == (
        "leave-one-out",
        "3-fold",
    )
    assert folded["reference"]["auc"] is not None


@pytest.mark.parametrize("keeps_scores", [True, False])
def test_sharing_out_leave_one_out_changes_no_figure(study, tmp_path, monkeypatch, keeps_scores):
    monkeypatch.setattr(leave_one_out, "_PAIRS", 1)
    monkeypatch.setattr(eigenfaces, "_KEEP_SCORES_UP_TO", 100 * keeps_scores)
    monkeypatch.setattr(Pool, "capacity", 4)
    whole = study.run(select=["cho"])
    monkeypatch.setattr(recognise, "PAIRS_IN_A_PORTION", 1)
    shared = study.run(tmp_path / "shared", select=["cho"])
    assert shared.run.tasks == whole.run.tasks + 3
    assert lasting(figures(shared)) == lasting(figures(whole))
    assert 0 < figures(shared, "cho")["dec"] < np.inf


def test_verification_has_a_row_for_each_crop_and_describes_once(study):
    study.add(3, 0)
    study.settings["verification"] = {
        "repeats": 2,
        "masks": ["reference", "method2"],
        "configurations": ["default"],
    }
    found = figures(study.run())
    assert list(found["verification"]) == ["head", "face", "head/method2", "face/method2"]
    assert found["single_frame_subjects"] == ["person3"]
    assert found["verification"]["head"]["rank1"] > 0.5
    features = {name for name in study.stored("derived") if name.startswith("features")}
    assert study.run().run.tasks == 0
    study.settings["verification"]["seed"] = 1
    study.run()
    assert {name for name in study.stored("derived") if name.startswith("features")} == features


def test_per_frame_csv_holds_no_formula_and_keeps_text(study):
    study.rows[0] |= {"subject": "=1+1", "@note": "-2+3", "e1": "mine"}
    study.rows[1] |= {"subject": "007"}
    study.run()
    with (study.out / "per_frame.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 72
    assert (rows[0]["subject"], rows[0]["'@note"], rows[0]["tag_e1"], rows[0]["e1"]) == (
        "'=1+1",
        "'-2+3",
        "mine",
        "",
    )
    assert rows[1]["subject"] == "007"


def test_precropped_faces_in_kelvin_verify_as_well_as_in_grey(study):
    def rank1(suffix, write, convert):
        for row, drawn in zip(study.rows, (phantom(s, f) for s in range(3) for f in range(4)), strict=True):
            row["image"] = row["image"].rpartition(".")[0] + suffix
            write(study.folder / row["image"], convert(drawn.frame) * drawn.mask)
        options = {"precropped": True, "repeats": 4, "configurations": ["default"]}
        return figures(study.run(select=[], verification=options))["verification"]["precropped"]["rank1"]

    grey = rank1(".png", save, lambda frame: frame)
    assert rank1(".npy", np.save, lambda frame: 295 + frame / np.float32(50)) == pytest.approx(grey, abs=0.1)


def test_both_csv_files_name_a_frame_alike(study):
    tifffile.imwrite(study.folder / "take.tif", [phantom(0, n).frame for n in (5, 6)])
    study.rows = [{"image": "take.tif"}]
    study.run(stage="segment", select=["pretrained"])
    frames, faces = (pd.read_csv(study.out / name) for name in ("per_frame.csv", "faces.csv"))
    both = frames.merge(faces, on=["dataset", "path", "number"])
    assert both["number"].tolist() == both["frame"].tolist() == [0, 1]
