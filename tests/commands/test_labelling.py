"""Labelling, there and back."""

import base64
import json
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

import thermoseg
from tests.labelling import (
    box,
    coco_json,
    compressed,
    labelme,
    labelme_json,
    labelme_mask,
    resave,
    write_json,
)
from tests.stages.test_shards import as_if_large
from tests.study import SHAPE, assert_same, figures, phantom, save
from thermoseg.commands.dry_run import estimate_run
from thermoseg.commands.forget import forget
from thermoseg.commands.pipeline import execute
from thermoseg.commands.prune import prune
from thermoseg.errors import UsageError
from thermoseg.job.files import load_job, with_overrides
from thermoseg.stages.illustrate.highlights import TO_LABEL
from thermoseg.stages.illustrate.stage import chosen_frames
from thermoseg.stages.labels import relabelling
from thermoseg.stages.labels import stage as labelling


@pytest.fixture
def run(tmp_path, scheduler):
    def run(stage="ingest", out="out", methods=("method2", "cho"), datasets=("faces",), **settings):
        tables = {name: {"path": str(tmp_path / name)} | settings for name in datasets}
        job = {"datasets": tables, "out": str(tmp_path / out), "methods": list(methods)}
        return execute(load_job(job | {"cluster": {"address": scheduler}}), stage)

    return run


@pytest.fixture
def labels(tmp_path):
    return tmp_path / "labels"


def add_frames(folder, subjects=("ada", "bob"), frames=2, first=0):
    for number, subject in enumerate(subjects, first):
        for frame in range(frames):
            save(folder / subject / f"{frame}.png", phantom(number, frame).frame)


def references(results, dataset=None):
    view = results.view(dataset)
    rows = np.flatnonzero(view.catalogue["reference"] != "")
    masks = [masks["reference"] for _, masks in view.picks(rows, ["reference"]).own_values(view.store)]
    frames = view.catalogue.iloc[rows]
    names = [f"{row.path}#{row.number}" if row.number else row.path for row in frames.itertuples()]
    return dict(zip(names, masks, strict=True))


def areas(results, dataset=None):
    return {name: int(mask.sum()) for name, mask in references(results, dataset).items()}


def notes(results, dataset=None):
    return dict(results.view(dataset).skipped[["path", "reason"]].itertuples(index=False))


def frame_of(draft):
    about = json.loads(draft.read_text())["thermoseg"]
    return about["path"] + ("" if about["number"] == "0" else f"#{about['number']}")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def square(side):
    return [[10, 10, 10 + side, 10, 10 + side, 10 + side, 10, 10 + side]]


def test_there_and_back_from_a_deep_recording_with_empty_frames(tmp_path, run, labels):
    faces = [phantom(n, 0).frame for n in range(5)]
    rooms = list(np.random.default_rng(0).integers(20, 26, (3, *SHAPE)))
    (tmp_path / "faces").mkdir()
    recording = np.uint16(rooms + faces) * 6 + 29400
    tifffile.imwrite(tmp_path / "faces/walk in.tif", recording, photometric="minisblack")
    dataset = contents(tmp_path / "faces")
    listed = chosen_frames(run("report", methods=["pretrained", "cho"]).view(None))[TO_LABEL][
        "number"
    ].tolist()
    assert sorted(listed) == [3, 4, 5, 6, 7]

    (tmp_path / "faces").rename(tmp_path / "away")
    drafts = thermoseg.label(tmp_path / "out", labels, 4)
    (tmp_path / "away").rename(tmp_path / "faces")
    assert [draft.name[:15] for draft in drafts] == [f"walk_in_{number:06d}_" for number in listed[:4]]
    for draft, number in zip(drafts, listed, strict=False):
        picture, truth = np.asarray(Image.open(draft.with_suffix(".png"))), phantom(number - 3, 0)
        assert picture.dtype == np.uint8
        assert np.corrcoef(picture.ravel(), truth.frame.ravel())[0, 1] > 0.99
        assert (labelme_mask(draft) & truth.mask).sum() > 0.8 * (labelme_mask(draft) | truth.mask).sum()

    corrected, ticked, saved, _ = drafts
    resave(corrected, [box(10, 20, 50, 60)], keep_other_keys=False)
    expected = {f"walk in.tif#{listed[0]}": labelme_mask(corrected), frame_of(ticked): labelme_mask(ticked)}
    resave(ticked, tick=True)
    resave(saved)
    results = run("evaluate", methods=["pretrained", "cho"], labels=str(labels))
    np.testing.assert_equal(references(results), expected)
    assert notes(results) == {"labels": "drafts that nobody has corrected or ticked: 2"}
    assert (results.exit_status, figures(results, "pretrained")["computed"]) == (0, 0)
    assert contents(tmp_path / "faces") == dataset

    work = contents(labels)
    (last,) = thermoseg.label(tmp_path / "out", labels, 20)
    assert frame_of(last) == f"walk in.tif#{listed[4]}"
    assert work.items() < contents(labels).items()
    assert (
        thermoseg.label(tmp_path / "out", labels) == thermoseg.label(tmp_path / "out", tmp_path / "new") == []
    )


def test_a_label_overrides_a_mask_until_it_is_removed(tmp_path, run, labels, monkeypatch):
    as_if_large(monkeypatch, 4)
    add_frames(tmp_path / "faces/images")
    save(tmp_path / "faces/masks/ada/0.png", phantom(0, 0).mask)
    own, draw, drawn = areas(run("evaluate")), relabelling.drawn_mask, []
    monkeypatch.setattr(
        relabelling, "drawn_mask", lambda each, *rest: drawn.append(each.name) or draw(each, *rest)
    )

    def label(name, side):
        document = labelme_json([box(1, 1, side, side)], f"..\\faces\\images\\{name}.png".replace("/", "\\"))
        return write_json(labels / f"{name.replace('/', '')}.json", document)

    first, _ = label("ada/0", 10), label("bob/1", 20)
    assert areas(run("evaluate", labels=str(labels))) == {"images/ada/0.png": 100, "images/bob/1.png": 400}
    with monkeypatch.context() as unchanged:
        unchanged.delattr(labelling, "write_index")
        assert run("evaluate", labels=str(labels)).run.tasks == 0

    label("bob/1", 30)
    edited = run("evaluate", labels=str(labels))
    assert areas(edited) == {"images/ada/0.png": 100, "images/bob/1.png": 900}
    assert len(drawn) == 3
    assert [figures(edited, name)["computed"] for name in ("cho", "method2")] == [0, 0]
    save(tmp_path / "faces/images/bob/2.png", phantom(1, 2).frame)
    edited = run("evaluate", labels=str(labels))
    assert len(drawn) == 3
    assert_same(edited, run("evaluate", "fresh", labels=str(labels)))

    assert prune(edited.job, 1, False, lambda proposal: True)
    first.unlink()
    assert areas(run(labels=str(labels))) == own | {"images/bob/1.png": 900}
    assert_same(run("evaluate"), run("evaluate", "plain"))


def test_a_mask_that_cannot_be_opened_when_its_label_goes_is_read_by_the_next_run(
    tmp_path, run, labels, monkeypatch
):
    def refuse(location, path):
        raise ConnectionResetError

    add_frames(tmp_path / "faces/images")
    save(tmp_path / "faces/masks/ada/0.png", phantom(0, 0).mask)
    own = areas(run())
    write_json(labels / "0.json", labelme_json([box(1, 1, 10, 10)], "../faces/images/ada/0.png"))
    assert areas(run(labels=str(labels))) == {"images/ada/0.png": 100}
    with monkeypatch.context() as network_down:
        network_down.setattr(relabelling, "size_and_stamp", refuse)
        assert areas(run()) == {}
    assert areas(run()) == own


def test_a_draft_finds_its_frame_by_its_pixels(tmp_path, run, labels):
    add_frames(tmp_path / "faces", frames=1)
    run("segment")
    (draft,) = thermoseg.label(tmp_path / "out", labels, 1)
    path = frame_of(draft)
    resave(draft, [box(1, 1, 10, 10)])
    shutil.copy(tmp_path / "faces" / path, tmp_path / "faces/a copy.png")
    assert areas(run(labels=str(labels))) == {path: 100}
    (tmp_path / "faces" / path).unlink()
    assert areas(run(labels=str(labels))) == {"a copy.png": 100}
    save(tmp_path / "faces/a copy.png", phantom(5, 0).frame)
    results = run(labels=str(labels))
    assert (notes(results)[draft.name], results.exit_status) == ("a label that matches no frame", 3)


def test_a_draft_finds_its_frame_when_its_values_are_read_another_way(tmp_path, run, labels):
    save(tmp_path / "faces/a.png", phantom(0, 0).frame[..., None] // np.uint8([1, 2, 4]))
    run("segment", palette=["#000000", "#ff7f3f"])
    resave(*thermoseg.label(tmp_path / "out", labels), [box(1, 1, 10, 10)])
    before = run(palette=["#000000", "#ff7f3f"]).view(None).catalogue["frame_key"][0]
    after = run(labels=str(labels), palette=["#000000", "#402010", "#ff7f3f"])
    assert after.view(None).catalogue["frame_key"][0] != before
    assert areas(after) == {"a.png": 100}


def test_a_dry_run_counts_labels(tmp_path, run, labels):
    add_frames(tmp_path / "faces", frames=1)
    file = write_json(labels / "all.json", coco_json({"ada/0.png": square(10)}))
    (estimate,) = estimate_run(with_overrides(run().job, labels=file))
    assert estimate.view.record.figures["labelled"] == 1


def test_datasets_share_a_folder(tmp_path, run, labels):
    add_frames(tmp_path / "day", frames=1)
    add_frames(tmp_path / "night", frames=1, first=2)
    run("segment", datasets=["day", "night"])
    drafts = sorted(thermoseg.label(tmp_path / "out", labels))
    assert [draft.stem[:-19] for draft in drafts] == ["day_ada_0", "day_bob_0", "night_ada_0", "night_bob_0"]
    for side, draft in enumerate(drafts, 5):
        resave(draft, [box(1, 1, side, side)])
    write_json(labels / "0.json", labelme_json([box(1, 1, 3, 3)], "ada/0.png"))
    results = run(datasets=["day", "night"], labels=str(labels))
    assert areas(results, "day") == {"ada/0.png": 25, "bob/0.png": 36}
    assert areas(results, "night") == {"ada/0.png": 49, "bob/0.png": 64}
    assert (list(notes(results, "day")), notes(results, "night")) == (["0.json"], {})


def test_names_as_tools_change_them(tmp_path, run, labels):
    names = ["plain", "upload", "windows", "my face (1)", "dots.v2", "local", "extra", "twice", "resized"]
    for number, name in enumerate(names):
        save(tmp_path / f"faces/{name}.png", phantom(0, number).frame)
    add_frames(tmp_path / "faces")
    tifffile.imwrite(
        tmp_path / "faces/clip.tif", [phantom(2, n).frame for n in range(2)], photometric="minisblack"
    )
    found = {
        "plain.png": "plain.png",
        "images/3/1a2b3c4d-upload.png": "upload.png",
        "..\\..\\media\\upload\\4\\cb0618f6-windows.png": "windows.png",
        "images/90fbb0c7-my_face_1.png": "my face (1).png",
        "dots-v2_png.rf.733d3e7e9f0440f7f60a2abd35c4c17e.jpg": "dots.v2.png",
        "/data/local-files/?d=study%2Ffaces%2Flocal.png": "local.png",
        "clip/frame_000001.PNG": "clip.tif#1",
        "C:\\faces\\BOB\\1.jpg": "bob/1.png",
        "x.rf.hZxgta7G4n8alrNt0cnu.jpg": "extra.png",
    }
    lost = {
        "carl/plain.png": "matches no frame",
        "0.png": "matches no frame",
        "frame_000000.PNG": "matches no frame",
        "twice_png.rf.aa.jpg": "several labels of the same frame",
        "twice_png.rf.bb.jpg": "several labels of the same frame",
        "resized_png.rf.cc.jpg": "is 640x640, but its frame is 128x96",
    }
    document = coco_json({name: square(5 + n) for n, name in enumerate(found | lost)} | {"ada/1.png": None})
    document["images"][len(found) - 1]["extra"] = {"name": "extra.png"}
    document["images"][-2] |= {"width": 640, "height": 640}
    results = run(labels=str(write_json(labels / "result.json", document)))
    assert areas(results) == {path: (5 + n) ** 2 for n, path in enumerate(found.values())}
    assert notes(results).keys() == {f"result.json: {name}" for name in lost}
    assert all(reason in notes(results)[f"result.json: {name}"] for name, reason in lost.items())
    assert results.exit_status == 3


def test_no_label_changes_frame_when_other_files_come_and_go(tmp_path, run, labels):
    paths = ["ada/1.png", "bob/1.png", "1.png", "ada/2.png", "bob/2.png", "ada/3.png", "bob/3.png"]
    paths += ["ada/4.png", "bob/4.png", "ada/5.png", "bob/5.png", "ada/6.png", "bob/6.png"]
    for number, path in enumerate(paths):
        save(tmp_path / "all" / path, phantom(number, 0).frame)
    embedded = {"imageData": base64.b64encode((tmp_path / "all/ada/3.png").read_bytes()).decode()}
    write_json(labels / "ada/1.json", labelme_json([box(1, 1, 2, 2)], "1.png"))
    write_json(labels / "2.json", labelme_json([box(1, 1, 3, 3)], "2.png"))  # which names nobody
    write_json(labels / "3.json", labelme_json([box(1, 1, 4, 4)], "3.png") | embedded)
    write_json(labels / "result.json", coco_json({"images/1a2b3c4d-4.png": square(5)}))
    save(labels / "images/1a2b3c4d-4.png", phantom(paths.index("bob/4.png"), 0).frame)
    write_json(labels / "5.json", labelme_json([box(1, 1, 6, 6)], "../another study/ada/5.png"))
    brushed = coco_json({"6.png": square(6)}) | {"info": {"contributor": "Label Studio Converter"}}
    brushed["images"][0]["path"] = "/data/local-files/?d=faces/bob/6.png"
    write_json(labels / "result_coco.json", brushed)
    expected = {"ada/1.png": 4, "ada/3.png": 16, "bob/4.png": 25, "bob/6.png": 49}

    rng = np.random.default_rng(0)
    for _ in range(4):
        is_chosen = rng.random(len(paths)) < 0.5
        for present in (np.array(paths)[is_chosen], np.array(paths)[~is_chosen]):
            shutil.rmtree(tmp_path / "faces", ignore_errors=True)
            for path in present:
                save(tmp_path / "faces" / path, phantom(paths.index(path), 0).frame)
            found = areas(run(labels=str(labels)))
            assert found == {path: area for path, area in expected.items() if path in present}


def test_a_coco_file_counts_among_any_number_of_other_json_files(tmp_path, run):
    add_frames(tmp_path / "faces", frames=1)
    write_json(tmp_path / "faces/all.json", coco_json({"ada/0.png": square(10)}))
    for number in range(40):
        write_json(tmp_path / f"faces/settings{number}.json", {"emissivity": 0.98})
    assert areas(run()) == {"ada/0.png": 100}


@pytest.mark.parametrize(
    ("name", "text"), [("0.txt", "0 0.1 0.1 0.5 0.1 0.5 0.5"), ("via.json", '{"0.png1": {"regions": []}}')]
)
def test_labels_in_another_format_stop_the_run(tmp_path, run, labels, name, text):
    add_frames(tmp_path / "faces", frames=1)
    labels.mkdir()
    (labels / name).write_text(text)
    with pytest.raises(UsageError, match="no label was read"):
        run(labels=str(labels))


@pytest.mark.parametrize("name", ["via.json", "yolo"])
def test_real_labels_in_another_format_stop_the_run(data, run, name):
    with pytest.raises(UsageError, match="no label was read"):
        run(path=str(data / "cases/other-labels/faces"), labels=str(data / "cases/other-labels" / name))


@pytest.mark.filterwarnings("ignore:unclosed file:ResourceWarning")  # labelme leaves a deep TIFF open
@pytest.mark.parametrize("is_beside", [True, False])
def test_an_outline_covers_what_labelme_showed_of_a_turned_tiff(tmp_path, run, labels, is_beside):
    (tmp_path / "faces").mkdir()
    for depth, orientation in [(8, 3), (8, 6), (16, 2), (16, 3), (16, 6)]:
        stored = np.random.default_rng(orientation).integers(20, 30, SHAPE)
        stored[10:40, 20:60] += 200
        path = tmp_path / f"faces/{depth}-{orientation}.tif"
        tags = [(274, "H", 1, orientation)]
        tifffile.imwrite(path, stored.astype(f"uint{depth}"), compression="zlib", extratags=tags)
        shown = labelme().utils.img_data_to_arr(labelme().LabelFile.load_image_file(str(path)))
        rows, columns = (each.tolist() for each in np.nonzero(shown > 128))
        drawn = labelme_json([box(min(columns), min(rows), max(columns), max(rows))], path.name, shown.shape)
        write_json((path.parent if is_beside else labels) / f"{path.stem}.json", drawn)
    found = references(run() if is_beside else run(labels=str(labels)))
    assert len(found) == 5
    for name, mask in found.items():
        assert np.array_equal(mask, thermoseg.read_frame(tmp_path / "faces" / name) > 128), name


EXPORTS = {  # the COCO file of each picture, with the picture's path, and its name in that file
    "cvat": [("annotations/instances_default.json", f"images/default/{n}.png", f"{n}.png") for n in range(3)],
    "cvat project": [
        (f"annotations/instances_{side}.json", f"images/{side}/0.png", "0.png") for side in ("Train", "Test")
    ],
    "label studio": [
        ("result.json", f"images/1a2b3c4{n}-a.png", f"images\\7/1a2b3c4{n}-a.png") for n in range(3)
    ],
    "roboflow": [
        (f"{side}/_annotations.coco.json", f"{side}/a_png.rf.{n}f.jpg", f"a_png.rf.{n}f.jpg")
        for n, side in enumerate(("train", "valid", "test"))
    ],
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_an_export_is_a_dataset_with_no_setting(tmp_path, run, tool):
    files, expected = {}, {}
    for number, (file, path, name) in enumerate(EXPORTS[tool]):
        save(tmp_path / "faces" / path, np.dstack([phantom(number, 0).frame] * 3))
        expected[path] = phantom(number, 0).mask
        files.setdefault(file, {})[name] = compressed(expected[path])
    for file, outlines in files.items():
        write_json(tmp_path / "faces" / file, coco_json(outlines, categories=("thermal-faces", "skin")))
    if tool == "roboflow":
        (tmp_path / "faces/README.roboflow.txt").write_text(
            "\nthermal-faces - v1\n==========\n\nIt has 3 images.\n"
        )
    results = run(face_classes="skin")
    np.testing.assert_equal(references(results), expected)
    assert (results.exit_status, figures(results)["subjects"]) == (0, 0)
    assert notes(results).keys() <= {"README.roboflow.txt"}
    shutil.make_archive(tmp_path / "faces", "zip", tmp_path / "faces")
    np.testing.assert_equal(
        references(run(out="zipped", datasets=["faces.zip"], face_classes="skin")), expected
    )


@pytest.mark.parametrize("is_large", [False, True])
def test_labelme_files_beside_their_frames(tmp_path, run, monkeypatch, is_large):
    if is_large:
        as_if_large(monkeypatch)
    add_frames(tmp_path / "faces")
    for name, side in (("ada/0", 10), ("bob/0", 20), ("bob/gone", 5)):
        write_json(tmp_path / f"faces/{name}.json", labelme_json([box(1, 1, side, side)], "0.png"))
    write_json(tmp_path / "faces/ada/1.json", {"emissivity": 0.98})
    results = run()
    assert areas(results) == {"ada/0.png": 100, "bob/0.png": 400}
    assert (set(notes(results)), results.exit_status) == ({"ada/1.json", "bob/gone.json"}, 0)
    write_json(tmp_path / "faces/ada/0.json", labelme_json([box(1, 1, 9, 9)], "0.png"))
    assert areas(run())["ada/0.png"] == 81
    assert areas(run(exclude="*.json")) == {}


def test_a_forgotten_persons_labels_leave_no_trace(tmp_path, run, labels):
    add_frames(tmp_path / "faces", ["adalbert", "bob"])
    write_json(labels / "all.json", coco_json({"adalbert/0.png": square(10), "bob/0.png": square(20)}))
    assert forget(run("evaluate", labels=str(labels)).job, ["adalbert"], lambda proposal: True)
    results = run("evaluate", labels=str(labels))
    assert areas(results) == {"bob/0.png": 400}
    assert "adalbert" not in json.dumps(results.summary)
    assert len(list(tmp_path.glob("out/store.zarr/references/*/mask"))) == 1


def test_the_choice_is_varied_and_the_same_however_the_dataset_is_cut(tmp_path, run, scheduler, monkeypatch):
    rng = np.random.default_rng(0)
    for view, copies in enumerate([12, 1, 1, 1]):
        for copy in range(copies):
            noisy = phantom(view, 0).frame + rng.normal(0, 1, SHAPE)
            save(tmp_path / f"faces/{view}-{copy}.png", np.uint8(noisy.clip(0, 255)))
    listed = chosen_frames(run("report").view(None))[TO_LABEL]["path"].tolist()
    assert sorted(path[0] for path in listed[:4]) == list("0123")
    as_if_large(monkeypatch, 4)
    assert len(run("segment", "cut").view(None).shards) > 3
    rounds = [
        thermoseg.label(tmp_path / "cut", tmp_path / "labels", 3, scheduler=scheduler) for _ in range(2)
    ]
    assert [frame_of(draft) for drafts in rounds for draft in drafts] == listed[:6]


def test_mistakes_are_named(tmp_path, run, labels):
    add_frames(tmp_path / "faces", frames=1)
    run()
    with pytest.raises(UsageError, match="no masks to start from"):
        thermoseg.label(tmp_path / "out", labels)
    run("segment")
    for to, more, cause in (
        (tmp_path / "faces/labels", {}, "inside a dataset"),
        (tmp_path / "out/summary.json", {}, "is a file"),
        (labels, {"count": 0}, "1 or more"),
        (labels, {"method": "metod2"}, "did you mean 'method2'"),
    ):
        with pytest.raises(UsageError, match=cause):
            thermoseg.label(tmp_path / "out", to, **more)
    for absent in (labels, labels / "coco.json"):
        with pytest.raises(UsageError, match=r"labels: .*(No such file|File not found|cannot find)"):
            run(labels=str(absent))
    labels.mkdir()
    assert notes(run(labels=str(labels))) == {"labels": "holds no JSON file"}
    (labels / "cut.json").write_text('{"shapes": [{"label"')
    assert run(labels=str(labels)).exit_status == 3


def test_a_large_dataset_offers_a_bounded_sample_however_it_is_cut(tmp_path, run, monkeypatch):
    add_frames(tmp_path / "faces", frames=12)
    monkeypatch.setattr("thermoseg.stages.labels.choice.OVERSAMPLING", 1 / 50)
    whole = chosen_frames(run("report", "whole").view(None))["candidate"]
    as_if_large(monkeypatch, 6)
    cut = chosen_frames(run("report").view(None))["candidate"]
    assert 2 < len(whole) < 16
    assert cut["path"].tolist() == whole["path"].tolist()
