import json
import stat
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib import colormaps
from PIL import Image

from tests.recognition.accuracy import strangers_and_members
from tests.recognition.pictures import textured_face
from thermoseg.api.verifier import Verifier
from thermoseg.errors import ThermosegError, UnreadableError, UsageError
from thermoseg.phantoms import draw_phantom


def enrol(count):
    people = {f"p{subject}": [textured_face(subject, frame) for frame in (0, 1)] for subject in range(count)}
    return Verifier.enrol(people, modality="precropped")


@pytest.fixture(scope="module")
def verifier():
    return enrol(15)


@pytest.fixture
def saved(verifier, tmp_path):
    verifier.save(tmp_path / "gallery")
    return tmp_path / "gallery"


def rewrite(path, **changes):
    with np.load(path) as arrays:
        changed = {name: changes.get(name, lambda same: same)(arrays[name]) for name in arrays}
    with path.open("wb") as file:
        np.savez(file, **changed)


def test_true_claims_pass_and_strangers_pass_no_more_often_than_chosen(verifier):
    assert all(verifier.verify(textured_face(subject, 2), f"p{subject}") for subject in range(15))
    passed = [bool(verifier.verify(textured_face(100 + i, 0), f"p{i % 15}", far=0.2)) for i in range(150)]
    assert 0.05 < np.mean(passed) <= 0.2


def test_at_the_lowest_far_no_enrolled_frame_passes_for_another_person():
    people = {f"p{subject}": [textured_face(subject, frame) for frame in range(6)] for subject in range(7)}
    gallery = Verifier.enrol(people, modality="precropped")
    false_claims = [
        (frame, name) for own, frames in people.items() for frame in frames for name in people if name != own
    ]
    assert not any(gallery.verify(frame, name, far=0.05) for frame, name in false_claims)


def test_a_far_that_cannot_be_calibrated_is_refused(verifier):
    with pytest.raises(UsageError, match=r"15 subjects .* at least 46 subjects"):
        verifier.threshold(0.001)
    with pytest.raises(UsageError, match="at least 15 subjects"):
        enrol(1).threshold(0.01)
    for far in (0, 1, 5, np.nan):
        with pytest.raises(UsageError, match="between 0 and 1"):
            verifier.threshold(far)


@pytest.mark.parametrize("blank", [np.zeros((99, 99), np.uint8), np.full((99, 99), np.nan)])
def test_a_frame_without_keypoints_never_matches_or_enrols(verifier, blank):
    decision = verifier.verify(blank, "p0", far=0.99)
    assert not decision and decision.score is None
    with pytest.raises(UsageError, match="'new' cannot be enrolled"):
        verifier.add("new", blank)
    assert "new" not in verifier.subjects


def test_adding_keeps_the_tree_and_extends_the_calibration(tmp_path):
    verifier = enrol(4)
    verifier.save(tmp_path / "before")
    verifier.add("new", [*(textured_face(50, frame) for frame in range(6)), np.zeros((99, 99))])
    verifier.save(tmp_path / "after")
    with np.load(tmp_path / "before") as before, np.load(tmp_path / "after") as after:
        np.testing.assert_equal(before["centres"], after["centres"])
        assert (len(before["impostor_scores"]), len(after["impostor_scores"])) == (8 * 3, 14 * 4)
    assert verifier.failures_to_acquire == 1
    assert verifier.verify(textured_face(50, 9), "new", far=0.1)
    with pytest.raises(UsageError, match="already enrolled"):
        verifier.add("new", textured_face(51, 0))


def test_a_saved_gallery_is_private_and_decides_alike(verifier, saved):
    assert sys.platform == "win32" or stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert list(saved.parent.iterdir()) == [saved]
    probe = textured_face(3, 2)
    assert Verifier.load(saved).verify(probe, "p3") == verifier.verify(probe, "p3")
    with pytest.raises(ThermosegError, match="cannot be written"):
        verifier.save(saved / "below")


@pytest.mark.parametrize(("change", "message"), [({"format": 4}, "upgrade"), ({"features": "0"}, "again")])
def test_another_version_is_refused(saved, change, message):
    rewrite(saved, header=lambda old: json.dumps(json.loads(old.item()) | change).encode())
    with pytest.raises(UnreadableError, match=message):
        Verifier.load(saved)


@pytest.mark.parametrize("version", ["format1", "format2"])
def test_a_gallery_of_an_earlier_release_answers_as_it_did(tmp_path, version):
    """That version made both files, from synthetic frames."""
    folder = Path(__file__).parent / "recognition" / version
    Verifier.load(folder / "face.gallery").save(tmp_path / "again")
    with np.load(folder / "answers.npz") as answers:
        for old in map(Verifier.load, (folder / "face.gallery", tmp_path / "again")):
            decisions = [old.verify(answers["probe"], name, far=0.4) for name in old.subjects]
            assert [each.score for each in decisions] == pytest.approx(answers["scores"], rel=1e-4)
            assert [each.accepted for each in decisions] == answers["accepted"].tolist()
            assert old.threshold(0.4) == answers["threshold"]


def test_true_claims_across_sessions_give_the_frr(verifier, tmp_path):
    def sessions(subject, changed):
        return {
            "monday": [textured_face(subject, frame) for frame in (0, 1)],
            "friday": [textured_face(subject + 50 * changed, frame) for frame in (2, 3)],
            "blank": np.zeros((99, 99)),
        }

    people = {f"p{subject}": sessions(subject, changed=subject < 2) for subject in range(7)}
    gallery = Verifier.enrol(people | {"once": [textured_face(7, 0)] * 2}, modality="precropped")
    assert (gallery.frr(0.05), gallery.failures_to_acquire) == (2 / 7, 7)
    gallery.add("new", sessions(8, changed=False))
    gallery.save(tmp_path / "gallery")
    assert Verifier.load(tmp_path / "gallery").frr(0.05) == 2 / 8
    with pytest.raises(UsageError, match="two sessions"):
        verifier.frr()


def test_damaged_files_are_refused(saved):
    whole = saved.read_bytes()
    for damaged in (b"", b"text", whole[:-99], whole[:9999] + bytes([whole[9999] ^ 1]) + whole[10000:]):
        saved.write_bytes(damaged)
        with pytest.raises(UnreadableError, match="damaged"):
            Verifier.load(saved)
    for changes in ({"first_child": lambda old: old * 99}, {"owners": lambda old: old.astype(object)}):
        saved.write_bytes(whole)
        rewrite(saved, **changes)
        with pytest.raises(UnreadableError, match="damaged"):
            Verifier.load(saved)


def test_wrong_arguments_are_named(verifier):
    with pytest.raises(UsageError, match="not enrolled"):
        verifier.verify(textured_face(0, 0), "nobody")
    with pytest.raises(UsageError, match="false colour"):
        verifier.verify(np.zeros((99, 99, 3), np.uint8), "p0")
    with pytest.raises(UsageError, match="one by one"):
        verifier.verify(np.zeros((2, 99, 99)), "p0")
    for wrong, message in (({"method": "pavlidis"}, "needs training"), ({"modality": "ear"}, "modality")):
        with pytest.raises(UsageError, match=message):
            Verifier.enrol({"a": textured_face(0, 0)}, **wrong)


def test_whole_frames_verify_in_any_encoding(tmp_path):
    frames = {f"p{subject}": draw_phantom(subject, 0).frame for subject in range(5)}
    verifier, grey = Verifier.enrol(frames), frames["p0"]
    degrees = 20 + grey / 16
    degrees[::37, ::41] = np.nan
    Image.fromarray(colormaps["jet"](grey, bytes=True)[..., :3]).save(tmp_path / "jet.png")
    for probe in (7000 + 9 * grey.astype(np.uint16), degrees, tmp_path / "jet.png"):
        own, other = (verifier.verify(probe, name, far=0.1) for name in ("p0", "p1"))
        assert own and own.score > 3 * other.score
    room = np.random.default_rng(0).normal(7000, 5, grey.shape)
    assert verifier.verify(room, "p0", far=0.1).score is None


def test_the_far_holds_on_real_strangers(data):
    rates = np.mean([strangers_and_members(data, 15, [0.05], seed) for seed in range(2)], axis=0)
    assert rates[0] <= 0.05 and rates[1] <= 0.03
