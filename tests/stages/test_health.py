"""Nights of an archive of phantoms, and the verdict on each."""

import json
import re
import shutil
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
import tifffile

from tests import bad_nights as bad
from tests.stages.test_removal import agree, contents, damage, every_array
from tests.stages.test_shards import as_if_large
from tests.study import command, phantom, save
from thermoseg.commands import pipeline
from thermoseg.commands.forget import forget
from thermoseg.commands.prune import prune
from thermoseg.errors import ThermosegError, UsageError
from thermoseg.job.files import load_job
from thermoseg.report.history import history_table
from thermoseg.stages.health import changes, tasks
from thermoseg.stages.sketch import sketch_of, unpack_sketches
from thermoseg.store.attempts import read_attempts
from thermoseg.store.out import open_store
from thermoseg.store.runs import read_runs

PEOPLE = ("anna", "bruno")


def frames_of(subject, numbers):
    return [phantom(subject, number).frame for number in numbers]


def in_centikelvin(frames):
    return [(29_500 + 5 * frame.astype(int)).astype(np.uint16) for frame in frames]


class Archive:
    def __init__(self, root, scheduler):
        self.folder, self.out, self.nights = root / "archive", root / "out", 0
        self.dataset = {"path": str(self.folder), "pattern": "^(?P<subject>[^/]+)/"}
        self.settings = {"select": ["pretrained"], "cluster": {"address": scheduler}}
        self.settings["recognition"] = {"enabled": False}
        for number, name in enumerate(PEOPLE):
            self.add(frames_of(number, range(8)), name)

    def add(self, frames, subject="bruno"):
        self.nights += 1
        bad.write(folder := self.folder / subject / f"night{self.nights:02}", frames)
        return folder

    def job(self, **settings):
        return load_job(
            {"datasets": {"faces": self.dataset}, "out": str(self.out)} | self.settings | settings
        )

    def run(self, stage="segment", accept=False, **settings):
        self.results = pipeline.execute(self.job(**settings), stage, accept=accept)
        self.health = self.results.summary["health"]
        self.figures = self.health["datasets"]["faces"]
        assert self.health["verdict"] == ("attention" if self.health["findings"] else "ok")
        return {finding["kind"]: finding["count"] for finding in self.health["findings"]}


@pytest.fixture
def archive(tmp_path, scheduler):
    return Archive(tmp_path, scheduler)


@pytest.mark.parametrize("fault", bad.FAULTS)
def test_each_fault_is_found_among_good_frames(archive, fault):
    spoil, kinds = bad.FAULTS[fault]
    assert archive.run() == {}
    archive.add(frames_of(0, range(8, 12)), "anna")
    archive.add(spoil(frames_of(1, range(8, 16))))
    assert archive.run().keys() & kinds
    examples = [path for finding in archive.health["findings"] for path in finding["examples"]]
    assert examples and all(path.startswith("bruno/night04/") for path in examples)


def test_upside_down_frames_are_found_without_pretrained(archive):
    archive.settings["select"] = ["cho"]
    archive.run()
    archive.add(frames_of(1, range(8, 12)) + bad.upside_down(frames_of(1, range(12, 18))))
    assert archive.run() == {"upside_down": 6}


def test_ordinary_nights_are_quiet_and_an_unchanged_one_reads_no_shard(archive, monkeypatch):
    archive.run()
    archive.add(frames_of(2, range(8)), "carla")
    assert (archive.run(), archive.figures["arrived"]) == ({}, 8)
    archive.add(frames_of(1, [8]))
    assert (archive.run(), archive.figures["arrived"]) == ({}, 1)
    (archive.folder / "anna").rename(archive.folder / "zoe")
    assert (archive.run(), archive.figures["arrived"]) == ({}, 0)
    archive.dataset["crop"] = {"top": 2}
    assert (archive.run(), archive.figures["arrived"]) == ({}, 0)
    monkeypatch.delattr(changes, "read_table"), monkeypatch.delattr(tasks, "read_signs")
    assert (archive.run(), archive.results.run.tasks) == ({}, 0)


@pytest.mark.parametrize("method", ["pretrained", "cho"])
def test_somebody_who_leaves_is_no_fault_but_a_shutter_that_then_closes_is(archive, method):
    archive.settings["select"] = [method]
    archive.run()
    frame, rng = frames_of(1, [8])[0], np.random.default_rng(0)
    wide = np.pad(frame, ((0, 0), (200, 0)), constant_values=np.median(frame[:, :8]))
    leaving = [
        wide[:, start : start + 128] + rng.integers(0, 3, frame.shape, "u1") for start in range(200, 0, -3)
    ]
    tifffile.imwrite(archive.folder / "bruno/leaves.tif", np.array(leaving))
    assert archive.run() == {}
    assert archive.results.summary["datasets"]["faces"]["flags"]["no_face"] > 15
    closed = [each + 90 for each in bad.shutter([wide[:, :128]] * 10)]
    tifffile.imwrite(archive.folder / "bruno/leaves.tif", np.array(leaving + closed))
    assert (archive.run(), archive.figures["arrived"]) == ({"no_face": 10}, 10)


def test_a_recording_that_freezes_is_found_through_its_codec_without_pretrained(archive):
    archive.settings["select"] = ["cho"]
    archive.run()
    frame = frames_of(1, [8])[0]
    with av.open(archive.folder / "bruno/take.mp4", "w") as file:
        stream = file.add_stream("mpeg4", 10, width=128, height=96, bit_rate=400_000)
        stream.codec_context.gop_size = 3
        for shift in [*range(12), *[12] * 20]:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(frame, shift, 1), "gray")))
        file.mux(stream.encode())
    assert 16 <= archive.run()["frozen"] <= 20
    assert archive.results.view(None).catalogue["frame_key"][-20:].nunique() > 1
    assert archive.figures["confidence_fall"] is None


@pytest.mark.parametrize("method", ["pretrained", "cho"])
def test_degrees_shift_but_a_still_sitter_is_not_frozen(archive, method):
    shutil.rmtree(archive.folder)
    archive.dataset["unit"], archive.settings["select"] = "centikelvin", [method]
    archive.add(in_centikelvin(frames_of(1, range(8))))
    archive.run()
    (still,), rng = in_centikelvin(frames_of(1, [8])), np.random.default_rng(0)
    archive.add([(still + rng.normal(0, 4, still.shape)).astype(np.uint16) for _ in range(10)])
    assert archive.run() == {}
    archive.add([frame + 400 for frame in in_centikelvin(frames_of(1, range(8)))])
    assert archive.run() == {"temperature": 8}
    assert archive.figures["temperature_shift"] == pytest.approx(4, abs=0.5)


@pytest.mark.parametrize("is_large", [False, True])
def test_copies_moves_and_losses_are_counted_exactly_however_the_archive_is_cut(
    archive, monkeypatch, is_large
):
    if is_large:
        as_if_large(monkeypatch, 4)
    archive.settings["select"] = ["cho"]
    archive.add(frames_of(2, range(3)), "carla")
    archive.run()
    archive.add(frames_of(0, range(4)) + frames_of(3, [0, 0, 1]), "zoe")
    shutil.rmtree(archive.folder / "carla")
    (archive.folder / "bruno/night02/0001.png").unlink()
    (archive.folder / "bruno/night02/0002.png").rename(archive.folder / "anna/moved.png")
    save(archive.folder / "bruno/night02/0003.png", frames_of(1, [9])[0])
    assert archive.run() == {"repeated": 5, "lost_subjects": 3, "lost_frames": 1}
    assert [archive.figures[name] for name in ("arrived", "lost_frames", "lost_subjects")] == [8, 4, 1]
    assert archive.health["findings"][1]["sentence"] == "1 subject went missing, with 3 frames: carla."
    for number in range(4):
        (archive.folder / f"zoe/night04/000{number}.png").unlink()
    assert archive.run() == {}


def test_jobs_that_share_a_store_are_judged_apart(archive, tmp_path):
    archive.settings |= {"select": ["cho"], "store": str(tmp_path / "store")}
    archive.run()
    part = {"faces": archive.dataset | {"include": ["anna/**"]}}
    assert archive.run(out=str(tmp_path / "other"), datasets=part) == {}
    assert (archive.run(), archive.health["compared_with"]) == ({}, {"faces": 1})


def test_a_first_run_is_judged_from_its_totals(archive, monkeypatch):
    as_if_large(monkeypatch, 32)
    archive.add(bad.shutter(frames_of(1, range(8, 14))))
    archive.add(bad.frozen(frames_of(1, range(8, 24))), "carla")
    monkeypatch.delattr(tasks, "profile_frames")
    found = archive.run()
    assert found["no_face"] == 6 and found["frozen"] >= 8
    assert archive.health["findings"][0]["examples"][0].startswith("carla/")


def test_a_finding_stands_until_it_is_mended_or_accepted_and_faults_become_known(archive):
    archive.settings |= {"select": ["cho"], "gates": {"health": "ok"}}
    archive.run()
    night = archive.add(bad.frozen(frames_of(1, range(8, 16))))
    (archive.folder / "anna/broken.png").write_text("junk")
    assert archive.run("ingest") == archive.run() == archive.run("evaluate") == {"frozen": 8, "new_faults": 1}
    assert (archive.run("evaluate"), archive.results.exit_status) == ({"frozen": 8}, 4)
    assert (archive.health["findings"][0]["since"], archive.figures["known_faults"]) == (3, 1)
    shutil.rmtree(night)
    assert (archive.run("evaluate"), archive.health["earlier"], archive.results.exit_status) == ({}, [5], 3)
    shutil.rmtree(archive.folder / "bruno")
    assert archive.run() == archive.run() == {"lost_subjects": 8}
    assert archive.run(accept=True) == archive.run() == {}


def test_gates_bound_the_figures(archive):
    archive.settings["select"] = ["cho"]
    archive.run()
    (archive.folder / "anna/night01/0000.png").unlink()
    bounds = [
        ("lost_frames", "max", 1),
        ("lost_frames", "max", 0),
        ("arrived", "min", 1),
        ("confidence_fall", "max", 1),
    ]
    archive.run(
        "evaluate", gates={"require": [{"measure": name, side: bound} for name, side, bound in bounds]}
    )
    assert [gate["passed"] for gate in archive.results.run.gates] == [True, False, False, False]
    for gate, message in [
        ({"measure": "frozen", "method": "cho"}, "leave out"),
        ({"measure": "e1"}, "`method`"),
    ]:
        with pytest.raises(UsageError, match=message):
            archive.job(gates={"require": [gate | {"max": 0}]})


def test_a_run_that_fails_at_its_very_end_hides_nothing_from_the_next(archive, monkeypatch):
    archive.settings["select"] = ["cho"]
    archive.run()
    archive.add(bad.frozen(frames_of(1, range(8, 16))))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(pipeline, "write_outputs", lambda *_: 1 / 0)
        archive.run()
    archive.folder.rename(away := archive.folder.with_name("away"))
    with pytest.raises(ThermosegError):
        archive.run()
    away.rename(archive.folder)
    prune(archive.job(), 1, False, agree)
    archive.add(frames_of(0, range(8, 12)), "anna")
    assert (archive.run(), archive.health["compared_with"]) == ({"frozen": 8}, {"faces": 1})
    store = open_store(archive.out)
    rows = history_table(read_runs(store), read_attempts(store)).rows
    outcomes = [(run, (outcome or health).partition(":")[0]) for run, *_, health, outcome in rows]
    assert outcomes == [(1, "ok"), (2, "failed"), (None, "failed"), (3, "attention")]
    prune(archive.job(), 1, False, agree)
    assert (read_attempts(store), damage(archive)) == ([], {})


@pytest.mark.parametrize("deleted_first", [False, True])
def test_a_forgotten_subject_is_not_lost_and_leaves_no_name_or_picture(archive, monkeypatch, deleted_first):
    archive.settings["select"] = ["cho"]
    archive.add(bad.frozen(frames_of(1, range(8, 16))))
    assert archive.run("report") == {"frozen": 8}
    assert "bruno/night03" in (archive.out / "report.html").read_text().partition('id="answers"')[0]
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(pipeline, "judge_health", lambda *_: (archive.folder / "bruno/absent").read_text())
        archive.run()
    if deleted_first:
        shutil.rmtree(archive.folder / "bruno")
        assert archive.run("report") == {"lost_subjects": 8}
        prune(archive.job(), 1, False, agree)
    forget(archive.job(), ["bruno"], agree)
    assert not [path for path, content in contents(archive.out).items() if b"bruno" in content]
    assert not [
        each for each in every_array(archive) if each.dtype == object and "bruno" in str(each.tolist())
    ]
    assert not list(archive.out.glob("store.zarr/derived/examples-*"))
    assert archive.run("report").keys() <= {"frozen"}
    assert "bruno" not in json.dumps(archive.health)


def test_a_report_for_sharing_has_the_findings_without_names(archive):
    archive.settings |= {"select": ["cho"], "report": {"pictures": False}}
    archive.run("report")
    assert "Health: ok" in (archive.out / "report.html").read_text()
    shutil.rmtree(archive.folder / "anna")
    archive.add(bad.frozen(frames_of(1, range(8, 16))))
    archive.run("report")
    page = (archive.out / "report.html").read_text()
    assert "1 subject went missing" in page and "are frozen" in page
    assert not [word for word in (*PEOPLE, "data:image") if word in page]


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_a_sketch_holds_the_means_of_its_cells(dtype):
    frame = np.random.default_rng(0).uniform(0, 255, (50, 75)).astype(dtype)
    sketches = unpack_sketches([sketch_of(frame), sketch_of(frame[:5]), sketch_of(np.full((9, 9), np.nan))])
    means = [frame[8 * y : 8 * y + 8, 12 * x : 12 * x + 12].mean() for y, x in np.ndindex(6, 6)]
    assert sketches.cells[0] == pytest.approx(means, rel=1e-5)
    assert np.isnan(sketches.cells[1]).all() and not sketches.cells[2].any()


def test_without_labels_the_page_goes_from_findings_to_masks_and_temperatures(archive):
    archive.add(bad.shutter(frames_of(1, range(8, 14))))
    archive.run("report")
    page = (archive.out / "report.html").read_text()
    assert page.partition('id="answers"')[0].count("data:image/jpeg") == 6
    assert re.findall(r"<h3[^>]*>(.*)</h3>", page)[:2] == ["The masks to use", "Temperatures"]


@pytest.mark.parametrize("is_first_run", [True, False])
def test_per_frame_csv_names_all_the_frames_behind_a_finding(archive, is_first_run):
    def flagged(**options):
        counts = archive.run(**options)
        rows = pd.read_csv(archive.out / "per_frame.csv", keep_default_na=False)
        assert rows["health"].tolist() == archive.results.per_frame["health"].tolist()
        return counts, rows.loc[rows["health"].str.contains("frozen"), "path"].tolist()

    if not is_first_run:
        assert flagged() == ({}, [])
    folder = archive.add(frames_of(1, [9]) * 10)
    stuck = sorted(path.relative_to(archive.folder).as_posix() for path in folder.iterdir())
    assert flagged() == flagged() == ({"frozen": 10}, stuck)  # the second time, the finding stands
    assert flagged(accept=True) == ({}, [])


def test_the_manuals_command_accepts_a_finding(archive):
    manual = (Path(__file__).parents[2] / "docs/nightly.md").read_text("utf-8")
    (arguments,) = re.findall(r"`thermoseg (run [^`]*--accept)`", manual)
    archive.add(frames_of(1, [9]) * 10)
    assert archive.run() == {"frozen": 10}
    job = 'out = "out"\nselect = ["pretrained"]\n[datasets.faces]\npath = "archive"\n[gates]\nhealth = "ok"'
    (archive.out.parent / "nightly.toml").write_text(job)
    where = {"cwd": archive.out.parent}
    done = command(*arguments.split(), "--scheduler", archive.settings["cluster"]["address"], **where)
    assert (done.returncode, "Health: ok" in done.stdout) == (0, True), done.stderr
    assert "thermoseg run JOB --accept" in command("run", "--accept", **where).stderr
