import base64
import io
import shutil
from itertools import combinations

import numpy as np
import pytest
from PIL import Image

import thermoseg
from tests.report.jobs import DATASET, METHOD, SHAPE, save
from thermoseg.phantoms import draw_phantom
from thermoseg.stages.illustrate.highlights import WORST
from thermoseg.stages.illustrate.stage import EXAMPLES, choose_sheets
from thermoseg.stages.illustrate.thumbnails import colour_errors
from thermoseg.stages.labels.choice import doubts


def test_errors_get_their_colours():
    mask, reference = np.array([[0, 1, 0, 1], [0, 0, 1, 1]], bool)[:, None]
    neither, extra, missed, both = colour_errors(np.full((1, 4), 200, np.uint8), mask, reference)[0].astype(
        int
    )
    assert extra[0] > extra[2] + 100
    assert missed[2] > missed[0] + 100
    assert np.ptp(neither) == np.ptp(both) == 0
    assert both[0] > 2 * neither[0]


def test_the_worst_frames_are_shown_with_their_errors(rich):
    view = rich[2].views[DATASET]
    frames = rich[2].per_frame.query("dataset == @DATASET and method == 'cho'").nlargest(6, "e1")
    positions = choose_sheets(view)[WORST + "cho"].positions
    assert view.catalogue["path"].iloc[positions].tolist() == frames["path"].tolist()
    tiles = view.store.read(view.record.derived[WORST + "cho"], "tiles")
    for url, error in zip(tiles[:, -1], frames["e1"], strict=True):
        pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))), int)
        assert (np.abs(pixels[..., 0] - pixels[..., 2]) > 70).mean() == pytest.approx(error, abs=0.02)


def test_the_examples_take_subjects_in_turn(rich):
    view = rich[2].views[DATASET]
    frames = view.catalogue.iloc[choose_sheets(view)[EXAMPLES].positions]
    assert frames["subject"].nunique() == 5
    assert frames["scored"].all()


def test_disagreement_is_one_minus_the_pooled_dice(rich):
    view = rich[2].views["unlabelled"]
    shares = doubts(view, np.arange(15), "cho")  # which gives no confidence
    for position, share in enumerate(shares):
        present = [name for name in view.methods if view.scores(name)["result"][position]]
        assert METHOD not in present
        ((_, masks),) = view.picks(np.array([position]), present).load(view.store)
        pairs = list(combinations(masks.values(), 2))
        expected = sum((a ^ b).sum() for a, b in pairs) / sum(a.sum() + b.sum() for a, b in pairs)
        assert share == pytest.approx(expected, abs=0.01)


def test_nothing_is_drawn_twice(tmp_path):
    for number in range(6):
        frame, mask, _ = draw_phantom(number, 0, shape=SHAPE)
        save(tmp_path / f"faces/images/{number}.png", frame)
        if number < 4:
            save(tmp_path / f"faces/masks/{number}.png", mask)

    def run():
        return thermoseg.run(tmp_path / "faces", tmp_path / "out", methods=["cho", "method2"], workers=1)

    derived = run().run.datasets["faces"].derived
    assert derived.keys() >= {"gallery", "worst/cho", "disputed", "intervals"}
    shutil.rmtree(tmp_path / "out/report")
    assert run().run.tasks == 0
    assert (tmp_path / "out/report/faces/gallery.svg").exists()

    for kind in ("images", "masks"):
        (tmp_path / f"faces/{kind}/0.png").rename(tmp_path / f"faces/{kind}/z.png")
    (tmp_path / "faces/images/5.png").rename(tmp_path / "faces/images/moved.png")
    assert run().run.datasets["faces"].derived == derived
    assert "images/moved.png" in (tmp_path / "out/report/faces/disputed.svg").read_text("utf-8")

    job = {"datasets": {"faces": {"path": str(tmp_path / "faces")}}, "verification": {}}
    thermoseg.run(job, tmp_path / "out", methods=["cho", "method2"], workers=1)
    assert "Verification was skipped" in (tmp_path / "out/report.html").read_text("utf-8")
