"""With the size thresholds set low, a small dataset takes the paths of a large one, to the same results."""

import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from distributed import Client, LocalCluster, get_task_stream

import thermoseg
from tests.stages.test_exclusions import Folders
from tests.stages.test_reevaluation import computed, move
from tests.stages.test_removal import agree, damage
from tests.study import assert_same, figures, phantom, save
from thermoseg.commands.prune import prune
from thermoseg.errors import UsageError
from thermoseg.measures import MEASURES
from thermoseg.measures.measure import Measure
from thermoseg.segmentation.method import Segmented
from thermoseg.segmentation.published import cho
from thermoseg.sources.listing import pages
from thermoseg.sources.listing.cuts import cut_into_ranges
from thermoseg.stages import context, view
from thermoseg.stages.evaluate.subject_sample import Sample
from thermoseg.stages.ingest import cutting, frame_files

QUICK = {"select": ["cho", "pavlidis"]}


def as_if_large(monkeypatch, shard_frames=2):
    monkeypatch.setattr(cutting, "SHARD_FRAMES", shard_frames)
    monkeypatch.setattr(pages, "PAGE_FILES", 4)
    monkeypatch.setattr(context, "SMALL_DATASET", 3)
    monkeypatch.setattr("thermoseg.cluster.pool.FAN_IN", 2)
    monkeypatch.setattr("thermoseg.cluster.batches.MOST_CALLS_IN_AN_EVEN_BATCH", 2)


def outputs(out):
    """The report's files that hold no time, and per_frame.csv without its times."""
    timed = ("errors", "speed", "verification")
    files = {path.name: path.read_text() for path in out.glob("report/*/*") if path.stem not in timed}
    rows = [line.split(",") for line in (out / "per_frame.csv").read_text().splitlines()]
    column = rows[0].index('"seconds"')
    return files, [row[:column] + row[column + 1 :] for row in rows]


@pytest.mark.parametrize("labels", ["given split", "by subject", "by frame", "none"])
def test_nothing_depends_on_the_cut(study, monkeypatch, labels):
    if labels == "given split":  # with a frame on both sides, and a file that cannot be read
        save(study.folder / "images/zz.bmp", phantom(0, 0).frame)
        (study.folder / "images/person1/broken.png").write_text("junk")
        study.rows += [study.rows[0] | {"image": "images/zz.bmp", "split": "test"}]
        study.rows += [{"image": "images/person1/broken.png"}]
        theirs = shutil.copytree(study.folder / "masks", study.root / "theirs")
        (theirs / "person2/1.png").unlink()
        study.settings |= {"methods": {"theirs": {"masks": str(theirs)}}, "select": ["cho", "theirs"]}
    else:
        study.settings |= {"select": ["pavlidis", "pretrained"]} if labels == "none" else QUICK
        for frame in range(2 if labels == "by subject" else 0):
            study.add(3, frame)
        for position, row in enumerate(study.rows):
            row |= {"split": "", "pose": f"p{position % 3}"} | ({"mask": ""} if labels == "none" else {})
    if labels == "by frame":
        study.settings["verification"] = {"repeats": 1, "configurations": ["paper"]}
    whole = study.run(study.root / "whole", "report")
    as_if_large(monkeypatch)
    cut = study.run(stage="report")
    assert len(cut.view(None).shards) >= 6 > len(whole.view(None).shards)
    assert_same(cut, whole)
    assert outputs(study.out) == outputs(study.root / "whole")
    assert study.run(stage="report").run.tasks == 0
    assert not [name for name in study.stored("derived") if name.startswith("listing")]


def test_workers_list_folders_side_by_side(study, monkeypatch):
    study.settings |= QUICK
    study.dataset["path"] = str(shutil.copytree(study.folder, study.root / "plain"))  # with no manifest
    (study.root / "plain/images/notes.pdf").write_text("x")
    save(study.root / "plain/images/person1.png", phantom(1, 9).frame)
    whole = study.run(study.root / "whole")
    as_if_large(monkeypatch, shard_frames=100)
    monkeypatch.delattr("thermoseg.sources.listing.planning.list_dataset")
    assert_same(study.run(), whole)
    again = study.run()
    assert (len(again.view(None).shards), again.run.tasks) == (4, 0)


def test_the_client_reads_no_catalogue_of_a_large_dataset(study, monkeypatch):
    def read_catalogue(store, shard):
        readers.append(threading.current_thread())
        return original(store, shard)

    original, readers = view.read_catalogue, []
    as_if_large(monkeypatch)
    monkeypatch.setattr(view, "read_catalogue", read_catalogue)
    gates = {"baseline": 1, "require": [{"method": "cho", "measure": "e1", "within": 0}]}
    study.run(stage="report", **QUICK)
    assert study.run(stage="report", gates=gates, **QUICK).exit_status == 0
    assert len(readers) > 20
    assert readers.count(threading.main_thread()) <= 4  # one shard's, for the names of the tags


@pytest.fixture
def empty_rooms(study):
    study.rows = [{"image": f"room/{number}.png"} for number in range(3)]
    for number, row in enumerate(study.rows):
        save(study.folder / row["image"], np.full((60, 80), 40 + number, np.uint8))
    return study


def test_a_shard_of_empty_rooms_is_known_to_have_no_labels_without_reading_it(empty_rooms):
    results = empty_rooms.run(**QUICK)
    assert not any(shard.may_have("labelled") for shard in results.view(None).shards)
    assert results.exit_status == 0


def test_unet_looks_into_empty_rooms_too_and_so_gets_a_model(empty_rooms):
    results = empty_rooms.run(select=["unet"], methods={"unet": {"steps": 2}})
    assert results.view(None).scores("unet")["error"].tolist() == [""] * 3


def test_a_night_touches_only_its_shards_and_a_move_decodes_nothing(study, monkeypatch):
    as_if_large(monkeypatch, shard_frames=4)
    study.settings |= QUICK
    before = study.run().view(None).shards
    study.add(1, 5)
    night = study.run()
    assert computed(night) == {"cho": 1, "pavlidis": 1}
    assert [shard.frames for shard in before] == [4, 4, 4]
    assert {shard.first[:14] for shard in night.view(None).shards if shard not in before} == {
        "images/person1"
    }

    blocks = study.stored("blocks")
    for folder in ("images", "masks"):
        (study.folder / folder / "zoe").mkdir()
    for row in study.rows[:2]:
        move(study, row, "zoe/" + row["image"][-5])
    with monkeypatch.context() as patch:
        patch.delattr(frame_files, "open_frames")
        study.run(stage="ingest")
    moved = study.run()
    assert (computed(moved), study.stored("blocks")) == ({}, blocks)
    prune(study.job(), 1, False, agree)
    assert (study.run().run.tasks, damage(study)) == (0, {})
    assert_same(moved, study.run(study.root / "fresh"))


def test_a_new_path_moves_no_other_cut():
    paths = [f"{folder}/{number:05}.png" for folder in "ab" for number in range(0, 40_000, 2)]

    def pieces(paths):
        return {
            tuple(paths[start:stop]) for start, stop in cut_into_ranges(paths, np.ones(len(paths), int), 2048)
        }

    before, after = pieces(paths), pieces(sorted([*paths, "a/12345.png", "b/99999.png"]))
    assert sorted(path for piece in before for path in piece) == paths
    assert max(map(len, before)) <= 2048
    assert len(before - after) == 2


def test_a_long_recording_is_cut_by_range_and_found_again(study, monkeypatch):
    pages = [phantom(0, number).frame for number in range(7)]
    pages[2] = pages[5] = phantom(0, 0).mask * np.uint8(255)
    tifffile.imwrite(study.folder / "images/take.tif", np.stack(pages), photometric="minisblack")
    study.rows[:] = [{"image": "images/take.tif"}]
    whole = study.run(study.root / "whole", select=["cho"])
    as_if_large(monkeypatch)
    monkeypatch.setattr(cutting, "FRAME_BYTES", 1000)
    cut = study.run(select=["cho"])
    assert [shard.frames for shard in cut.view(None).shards] == [2, 1, 1, 1]
    assert_same(cut, whole)
    assert study.run(select=["cho"]).run.tasks == 0


@pytest.mark.parametrize("name", ["JOSÉ", "garcia"])
def test_a_forgotten_persons_folder_stays_out_across_shards(tmp_path, scheduler, monkeypatch, name):
    as_if_large(monkeypatch, shard_frames=1)
    folders = Folders(tmp_path, scheduler)
    folders.run()
    folders.forget()
    shutil.move(folders.faces / "José", folders.faces / name)
    folders.run()
    save(folders.faces / name / "new.png", phantom(0, 5, (100, 130)).frame)
    folders.assert_only_the_others(folders.run(), "garcia")


def test_a_new_or_changed_measure_scores_the_stored_masks(study, monkeypatch):
    def warmth(pair):
        return pair.values[pair.mask].mean()

    study.run(select=["cho"])
    data = thermoseg.open(study.out).load()
    expected = data["thermogram"].where(data["mask"][0]).mean(["y", "x"])[data["scored"]].mean().item()
    measure = Measure("warmth", version=1, compute=warmth, label="Warmth", unit="levels")
    doubled = replace(measure, version=2, compute=lambda pair: 2 * warmth(pair))
    for factor, each in ((1, measure), (2, doubled)):
        monkeypatch.setitem(MEASURES, "warmth", each)
        results = study.run(stage="report", select=["cho"])
        assert (computed(results), figures(results, "cho")["warmth"]) == (
            {},
            pytest.approx(factor * expected),
        )
    assert '"warmth"' in (study.out / "per_frame.csv").read_text()
    assert "Warmth" in (study.out / "report/faces/errors.csv").read_text()
    assert thermoseg.open(study.out, run=1)["warmth"].isnull().all()


def test_a_method_can_ask_for_batches_of_raw_values(study, monkeypatch):
    def segment(stack, params, model, steps):
        if any(np.array_equal(frame, phantom(1, 1).frame) for frame in stack):
            raise ValueError("too warm")
        return [Segmented(frame > 128, len(stack)) for frame in stack]

    monkeypatch.setattr(cho, "METHOD", replace(cho.METHOD, segment=segment, input="raw", batched=True))
    monkeypatch.setattr(
        "thermoseg.api.segmenting.method_with_defaults", lambda name: (cho.METHOD, cho.METHOD.params())
    )
    study.dataset["window"] = [0, 1000]  # which would leave nothing above 128
    results, data = study.run(select=["cho"]), thermoseg.open(study.out)
    assert [each["path"] for each in figures(results)["failed"]] == ["images/person1/1.png"]
    assert set(results.per_frame["confidence"].dropna()) == {5, 1, 2}  # the sizes of the batches
    assert np.array_equal(data["mask"][0, :5], data["thermogram"][:5] > 128)
    found = thermoseg.segment(data["thermogram"].values[:3], "cho", window=(0, 1000))
    assert np.array_equal(found, data["mask"][0, :3])


@pytest.mark.parametrize(("subjects", "each"), [(4, 250_000), (1000, 1000), (250_000, 4)])
def test_a_sample_is_bounded_and_keeps_pairs(subjects, each):
    sample = Sample.of(dict.fromkeys(map(str, range(subjects)), each), 8000)
    assert 8000 / 1.5 < sample.share * subjects * each <= 8000
    assert sample.frames * each >= 4 and sample.subjects * subjects >= 4


def test_recognition_and_verification_say_when_they_take_a_sample(study, monkeypatch):
    for subject, frame in np.ndindex(2, 16):
        study.add(subject, frame + 4)
    for row in study.rows:
        row["split"] = "test"
    study.settings |= {"select": ["cho"], "recognition": {"sample": 24, "exact_limit": 0, "folds": 2}}
    study.settings["verification"] = {"sample": 24, "repeats": 1, "configurations": ["paper"]}
    whole = study.run(study.root / "whole", "report")
    for about in (figures(whole)["recognition"], figures(whole)["verification"]["head"]):
        assert 10 < about["frames"] < 34 < about["sampled_from"] == 44
    assert (study.root / "whole/report.html").read_text().count("a sample of 44") == 2
    as_if_large(monkeypatch, shard_frames=16)
    assert_same(study.run(), whole)


def test_a_users_own_client_runs_the_job_and_shows_its_stages(study):
    job = study.job(select=["cho", "pavlidis"]).model_dump(exclude={"cluster"}, exclude_none=True)
    expected = study.run(study.root / "expected", "report", **QUICK)
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=1, threads_per_worker=3, processes=False, memory_limit=0, **options
        ) as cluster,
        Client(cluster) as client,
    ):
        with get_task_stream(client) as stream:
            assert_same(thermoseg.run(job, client=client), expected)
        stages = [task["key"].rpartition("-")[0] for task in stream.data]
        assert set(stages) == {"ingest", "fit", "segment", "recognise", "illustrate"}
        assert stages.count("segment") > 2  # its one shard was spread over the threads
        assert client.submit(abs, -1).result() == 1
        with pytest.raises(UsageError, match="give `client` alone"):
            thermoseg.run(job, client=client, workers=2)
    for wrong in (client, cluster):
        with pytest.raises(UsageError, match=r"^client: give"):
            thermoseg.run(job, client=wrong)
