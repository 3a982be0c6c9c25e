"""`thermoseg measure`, from recordings to a study's result."""

import io
import re
import shutil
import sys
from itertools import starmap
from types import SimpleNamespace

import av
import numpy as np
import pandas as pd
import pytest
import tifffile

import thermoseg
from tests.benchmarks.study import EVERY, effects_in, measure, phantom_settings, recover_from_kiosk_frames
from tests.stages.test_shards import as_if_large
from tests.study import command, figures
from thermoseg.errors import UsageError
from thermoseg.measures.study.quality import LEAST_CONFIDENCE
from thermoseg.phantoms import study as phantom
from thermoseg.results import export_files
from thermoseg.results.export import export_pictures
from thermoseg.stages.measure import recordings
from thermoseg.store.objects import Objects


@pytest.fixture(scope="module")
def sessions():
    return [phantom.draw_session(participant, frames=40) for participant in (1, 2, 3)]


@pytest.fixture
def folder(tmp_path, sessions):
    (tmp_path / "recordings").mkdir()
    rows = ["recording,onset,duration,trial_type"]
    for name, session in zip(("p2.tif", "p9.tif", "p10.tif"), sessions, strict=True):
        tifffile.imwrite(tmp_path / "recordings" / name, session.frames)
        rows += [f"{name},0,10,rest", f"{name},10,10,task"]
    (tmp_path / "events.csv").write_text("\n".join(rows) + "\n")
    return tmp_path


@pytest.fixture
def run(folder, scheduler):
    return lambda **settings: measure(folder, {"address": scheduler}, **phantom_settings(folder) | settings)


def findings(results):
    return {finding.kind: finding.sentence for finding in results.run.health.findings}


def test_a_study_gives_its_answer_in_every_output(run, folder):
    results = run()
    effects, out = effects_in(results), folder / "out"
    assert effects["nose"]["change"] == pytest.approx(-0.5, abs=0.05)
    assert effects["forehead"]["change"] == pytest.approx(0, abs=0.05)
    assert findings(results) == {} and list(figures(results)["recognition"]) == ["skipped"]

    faces, conditions = (pd.read_csv(out / name) for name in ("faces.csv", "conditions.csv"))
    assert (
        " ".join(conditions) == "dataset subject recording track condition region unit frames mean sd change"
    )
    used = (
        faces[faces["quality"] == "ok"].groupby(["path", "condition"])["nose"].agg(["count", "mean", "std"])
    )
    noses = conditions[conditions["region"] == "nose"].set_index(["recording", "condition"]).loc[used.index]
    np.testing.assert_allclose(noses[["frames", "mean", "sd"]], used, atol=2e-4)

    settings = {key: value for key, value in phantom_settings(folder).items() if key != "baseline"}
    alone = thermoseg.measure(folder / "recordings/p9.tif", unit="centikelvin", **settings)
    compared = ["number", "track", "quality", "condition", "nose", "max"]
    for table in (faces, results.faces):
        own = table.loc[table["path"] == "p9.tif", compared].reset_index(drop=True)
        pd.testing.assert_frame_equal(own, alone[compared], atol=2e-4)

    page = (out / "report.html").read_text("utf-8")
    assert re.findall(r"<h4>Over time: (\S+)", page) == ["p2.tif", "p9.tif", "p10.tif"]
    assert re.findall(r"<h3[^>]*>(.*?)</h3>", page)[:3] == [
        "Change by condition",
        "Over time",
        "Methods, for a paper",
    ]
    assert f"not the participant&#39;s ({(faces['quality'] == 'bystander').sum()})" in page


def test_other_settings_run_no_network_and_the_verdict_follows_them(run, folder, sessions):
    first = run(blackbody=None)
    assert "3 of 3 recordings" in findings(first)["camera_jump"]
    assert "camera jump" in next(folder.glob("out/report/study/over-time-p2*")).read_text("utf-8")
    assert findings(run(blackbody=None)) == findings(first)

    with (folder / "events.csv").open("a") as file:
        file.write("p3.tif,0,5,rest\np2.tif,8,4,talk\np9.tif,60,5,task\n")
    second = run(baseline="task")
    assert figures(second, "pretrained")["computed"] == 0
    assert "camera_jump" not in findings(second)
    for problem in ("row 8 matches no recording", "row 9 overlaps row 2", "row 10 lies outside"):
        assert problem in findings(second)["events"]
    assert effects_in(second)["nose"]["change"] == pytest.approx(0.5, abs=0.1)

    assert "conditions are rest, task" in findings(run(baseline="Rest"))["baseline"]
    assert 'With unit = "centikelvin"' in findings(run(unit="kelvin", blackbody=None))["unit"]
    assert "never seen" in findings(run(blackbody=phantom.BLACKBODY | {"y": 8}))["blackbody"]
    with pytest.raises(UsageError, match="lies outside a frame that is 160 pixels wide"):
        run(blackbody=phantom.BLACKBODY | {"x": 160})


def test_the_answer_says_what_a_first_study_lacks(run, folder):
    def page(**settings):
        run(blackbody=None, **settings)
        return (folder / "out/report.html").read_text("utf-8")

    events = folder / "events.csv"
    events.write_text("recording,onset,duration,trial_type\np2,0,10,rest\n")
    unmatched = page(unit=None)
    assert "give no frame a condition" in unmatched and "Not in degrees" in unmatched

    rows = ["recording,onset,duration,trial_type", "p2.tif,0,10,rest", "p2.tif,10,10,task"]
    events.write_text("\n".join(rows))
    of_one = page()
    assert (
        "°C (one participant)" in of_one and "Not in degrees" not in of_one and "may be cut off" not in of_one
    )

    events.write_text("\n".join([*rows, "p9.tif,0,10,rest", "p9.tif,10,10,task"]))
    of_two = page()
    assert "may be cut off" in of_two and "until you mend the cause" in of_two


def test_conditions_come_from_bids_files_or_from_a_tag(run, folder, sessions):
    expected = effects_in(run())["nose"]["change"]
    for path in list(folder.glob("recordings/*.tif")):
        path.with_name(f"sub-{path.stem}_events.tsv").write_text(
            "onset\tduration\ttrial_type\n0\t10\trest\n10\t10\ttask\n"
        )
        path.rename(path.with_name(f"sub-{path.stem}_thermal.tif"))
    assert effects_in(run(events=None))["nose"]["change"] == expected
    alone = thermoseg.measure(folder / "recordings/sub-p2_thermal.tif", fps=phantom.FPS, every=20)
    assert alone["condition"].unique().tolist() == ["rest", "task"]

    shutil.rmtree(folder / "recordings")
    for name, session in zip(("ada", "ben", "cy"), sessions, strict=True):
        (folder / "recordings" / name).mkdir(parents=True)
        # `one_person` would take the passer-by for the participant.
        is_alone, is_task = ~(session.people == 3).any(axis=(1, 2)), np.arange(40) >= 20
        for condition, chosen in (("rest", is_alone & ~is_task), ("task", is_alone & is_task)):
            tifffile.imwrite(folder / f"recordings/{name}/{condition}.tif", session.frames[chosen])
    nose = effects_in(run(events=None, pattern=r"(?P<condition>\w+)\.tif", one_person=True))["nose"]
    assert (nose["change"], nose["participants"]) == (pytest.approx(expected, abs=0.05), 3)


@pytest.mark.parametrize("as_stills", [False, True])
def test_nothing_depends_on_the_cut_into_shards(run, folder, sessions, monkeypatch, as_stills):
    for name in ("p9.tif", "p10.tif", "p2.tif")[: 2 + as_stills]:
        (folder / "recordings" / name).unlink()
    for number, frame in enumerate(sessions[0].frames if as_stills else ()):
        tifffile.imwrite(folder / f"recordings/frame{number}.tif", frame)  # frame10 lies before frame2
    (folder / "events.csv").write_text("onset,duration,trial_type\n0,10,rest\n10,10,task\n")

    def outputs():
        results = run()
        files = [(folder / "out" / name).read_bytes() for name in ("faces.csv", "conditions.csv")]
        return len(results.view(None).filled), files

    one, whole = outputs()
    assert effects_in(run())["nose"]["change"] == pytest.approx(-0.5, abs=0.1)
    shutil.rmtree(folder / "out")
    as_if_large(monkeypatch, shard_frames=4)
    several, cut = outputs()
    assert one == 1 < several and cut == whole


def test_nothing_depends_on_how_the_glances_are_spread_over_tasks(run, folder, sessions, monkeypatch):
    for number, frame in enumerate(sessions[0].frames[:9]):  # stills, which need no glance
        tifffile.imwrite(folder / f"recordings/p5{'abcdefghi'[number]}_{number}.tif", frame)
    whole = run(blackbody=None)
    faces = whole.faces
    monkeypatch.setattr(recordings, "FRAMES_IN_A_TASK", 3)
    spread = run(blackbody=None)
    assert [each.view(None).reduced("recordings")["part"].nunique() for each in (whole, spread)] == [1, 43]
    assert spread.faces.equals(faces) and findings(spread) == findings(whole)


def test_the_video_has_every_frame_and_never_replaces_the_users_own(run, folder):
    run()
    export = "export", folder / "out", "--method", "pretrained", "--what", "overlays", "--format", "video"
    done = command(*export, "--to", folder / "videos", "--workers", 1)
    assert "3 videos written" in done.stdout, done.stderr
    with av.open(folder / "videos/p2.tif.mp4") as video:
        pictures = np.array([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)], int)
        assert (len(pictures), video.streams.video[0].average_rate) == (40, phantom.FPS)
    assert (pictures[0, :, :640, 1] - pictures[0, :, :640, 0] > 40).any()  # the cheeks' green
    (folder / "videos/p9.tif.mp4").write_bytes(b"trimmed" + (folder / "videos/p9.tif.mp4").read_bytes())
    assert "edited after its export" in command(*export, "--to", folder / "videos", "--workers", 1).stderr


def test_overlays_show_the_values_that_the_blackbody_corrected(run, folder, monkeypatch):
    as_if_large(monkeypatch, shard_frames=16)
    results, drawn = run(), []
    monkeypatch.setattr(export_files, "with_regions", lambda picture, frame, labels: drawn.extend(labels))
    (folder / "to").mkdir()
    in_this_process = SimpleNamespace(
        map=lambda _, function, calls, *_a, **_k: list(starmap(function, calls))
    )
    export_pictures(
        in_this_process, results.view(None), "pretrained", "overlays", Objects(str(folder / "to")), "", True
    )
    assert drawn == [f"{mean:.1f} C" for mean in results.faces["mean"]]


def test_a_long_recording_shows_progress_in_a_notebook_and_not_in_a_file(monkeypatch, capsys):
    frames = np.zeros((100, 32, 32))
    thermoseg.measure(frames)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(
        sys, "stderr", type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    )
    thermoseg.measure(frames[:3])
    assert sys.stderr.getvalue() == ""
    thermoseg.measure(frames)
    assert sys.stderr.getvalue().endswith("frames: 99%\rmeasuring 100 frames: 100%\n")


def test_faces_that_cannot_be_trusted_say_why(sessions):
    frame = sessions[0].frames[0]
    spoilt = {
        "ok": frame,
        "cut": frame[:, :103],
        "small": frame[::4, ::4],
        "cold": frame // 4,
        "hot": frame + 2000,
    }
    for quality, picture in spoilt.items():
        assert thermoseg.measure(picture, unit="centikelvin")["quality"][0] == quality


# For each recording, a test that tells its people apart by eye.
PEOPLE = {
    "approach": lambda faces: (faces["number"] > 4) & (faces["width"] < 20),
    "bystander": lambda faces: faces["number"] >= 17,
    "looks-down": lambda faces: faces["number"] < 0,
    "side-by-side": lambda faces: faces["x"] >= 120,
    "two-in-turn": lambda faces: faces["number"] >= 40,
}


@pytest.mark.parametrize("name", PEOPLE)
def test_each_real_person_is_one_track(data, name):
    for fps in (8.7 / EVERY[name], None):
        faces = thermoseg.measure(data / f"recordings/{name}.tif", unit="centikelvin", fps=fps)
        pairs = set(zip(PEOPLE[name](faces), faces["track"], strict=True))
        assert len(pairs) == len(dict(pairs)) == faces["track"].nunique() == 1 + (name != "looks-down")


def test_somebody_who_steps_to_and_fro_is_not_taken_for_a_passer_by(data):
    for every in (1, 3, 4):
        faces = thermoseg.measure(
            data / "cameras/kiosk-recording.tif", unit="centikelvin", fps=8.7, every=every
        )
        assert faces.loc[faces["confidence"] >= LEAST_CONFIDENCE, "track"].nunique() == 1


@pytest.mark.parametrize("name", ["approach", "bystander"])
def test_a_forehead_that_is_mostly_covered_is_never_measured(data, name):
    faces = thermoseg.measure(data / f"recordings/{name}.tif", unit="centikelvin").query("quality == 'ok'")
    assert faces["nose"].count() > 10 and faces["forehead"].count() == 0


def test_a_known_change_in_real_frames_is_recovered(data):
    (change,) = recover_from_kiosk_frames("cameras/kiosk-recording.tif", 0.5).to_dict("records")
    assert change == pytest.approx({"nose": -0.5, "forehead": 0}, abs=0.1)
