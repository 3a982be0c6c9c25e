import shutil

import cv2
import numpy as np
import pytest

import thermoseg
from tests.study import figures, phantom, save
from thermoseg.errors import UsageError


def add_unlabelled(study, name, frame):
    save(study.folder / f"images/{name}.png", frame)
    study.rows.append({"image": f"images/{name}.png", "subject": "person0"})


def lamp():
    frame = np.random.default_rng(0).normal(25, 2, (96, 128)).astype(np.uint8)
    return cv2.GaussianBlur(cv2.circle(frame, (60, 40), 24, 230, cv2.FILLED), (3, 3), 0)


def pair():
    """Someone small beside person 0."""
    small = np.pad(phantom(1, 0, (48, 64)).frame, ((48, 0), (0, 0)), constant_values=20)
    return np.hstack([phantom(0, 0).frame, small])


def test_its_faces_decide_what_is_empty_or_crowded(study):
    add_unlabelled(study, "lamp", lamp())
    add_unlabelled(study, "pair", pair())
    results = study.run()
    assert figures(results)["flags"] == {"no_face": 1, "small_face": 0, "several_faces": 1}
    assert set(results.per_frame.query("no_face")["path"]) == {"images/lamp.png"}
    assert thermoseg.open(study.out, shape=(96, 192))["several_faces"].all()
    assert figures(study.run(select=["method2"]))["flags"]["no_face"] == 0  # by warmth alone


def test_recognition_takes_the_largest_face(study):
    add_unlabelled(study, "pair", pair())
    results = study.run(select=["pretrained"])
    view = results.view(None)
    position = np.flatnonzero(view.catalogue["path"] == "images/pair.png")
    ((_, whole),), ((_, largest),) = (
        view.picks(position, view.methods, only).load(results.store) for only in (False, True)
    )
    assert whole["pretrained"][:, 128:].any()
    assert np.array_equal(largest["pretrained"], whole["pretrained"] & (np.arange(192) < 128))


def test_without_labels_it_teaches_the_others_and_the_report_opens_with_it(study):
    study.rows = [{"image": row["image"], "subject": row["subject"]} for row in study.rows]
    shutil.rmtree(study.folder / "masks")
    results = study.run(stage="report")
    assert (
        figures(results, "pavlidis")["fitted_to"]
        == figures(results)["recognition"]["gallery"]
        == "pretrained"
    )
    page = (study.out / "report.html").read_text()
    order = [
        "Use the masks of pretrained",
        "The masks of pretrained",
        "Where pretrained is least sure",
        "Frames against",
    ]
    assert sorted(order, key=page.index) == order
    rows = results.per_frame.query("method == 'pretrained'")
    listed = (study.out / "report/faces/to-check.csv").read_text(encoding="utf-8-sig").splitlines()
    assert listed[1].startswith(rows.loc[rows["confidence"].idxmin(), "path"])


@pytest.mark.parametrize(("polarity", "cause"), [(None, "dark face"), ("black-hot", "white-hot already")])
def test_frames_of_the_other_polarity_are_named_and_not_segmented(study, polarity, cause):
    for position, row in enumerate(study.rows[:6]):
        save(study.folder / row["image"], ~phantom(*divmod(position, 4)).frame)
    study.dataset |= {"polarity": polarity} if polarity else {}
    results = study.run(select=["method2"])
    skipped = [entry["path"] for entry in figures(results)["skipped"] if cause in entry["reason"]]
    assert skipped == [row["image"] for row in (study.rows[6:] if polarity else study.rows[:6])]
    assert (figures(results)["frames"], results.exit_status) == (6, 3)


def test_a_wrong_black_hot_setting_stops_the_run(study):
    study.dataset["polarity"] = "black-hot"
    with pytest.raises(UsageError, match="white-hot already: remove polarity"):
        study.run()
