from contextlib import suppress

import numpy as np
import pytest
import xarray as xr

import thermoseg
from tests.study import Study, phantom
from thermoseg.errors import UsageError
from thermoseg.segmentation import PUBLISHED

FRAMES = np.stack([phantom(0, n).frame for n in range(3)])
MASKS = np.stack([phantom(0, n).mask for n in range(3)])


def test_stacks_and_data_arrays_keep_their_form():
    expected = np.stack([thermoseg.segment(frame) for frame in FRAMES])
    assert expected.dtype == bool and expected.any()
    assert np.array_equal(thermoseg.segment(FRAMES), expected)
    labelled = xr.DataArray(FRAMES, {"frame": list("abc")}, ("frame", "y", "x")).transpose("y", "x", "frame")
    lazy = thermoseg.segment(labelled.chunk(frame=1, y=30))
    assert lazy.chunks is not None
    xr.testing.assert_equal(lazy, labelled.copy(data=expected.transpose(1, 2, 0)))


@pytest.mark.parametrize("method", PUBLISHED)
def test_every_method_leaves_a_flat_frame_empty_and_survives_saving(method, tmp_path):
    model = None
    if method not in ("cho", "method2"):
        fitted, model = thermoseg.fit(FRAMES, MASKS, method), tmp_path / "model"
        fitted.save(model)
        assert np.array_equal(*(thermoseg.segment(FRAMES, method, model=each) for each in (fitted, model)))
    assert not thermoseg.segment(np.full((240, 320), 77, "u1"), method, model=model).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: thermoseg.segment(FRAMES, "metod2"), "did you mean 'method2'"),
        (lambda: thermoseg.segment(FRAMES, "pavlidis"), "needs a model"),
        (lambda: thermoseg.segment(np.zeros((240, 320, 3), "u1")), "false colour"),
        (lambda: thermoseg.segment("frame.png"), "read_frame"),
        (lambda: thermoseg.segment(FRAMES, "method2", contur={}), "did you mean 'contour'"),
        (lambda: thermoseg.segment(FRAMES, contour={}), "for contour, name a method"),
        (lambda: thermoseg.segment(FRAMES, polarity="black"), "did you mean 'black-hot'"),
        (lambda: thermoseg.segment(FRAMES, "method1", model=__file__), "not a thermoseg model"),
        (lambda: thermoseg.fit(FRAMES, MASKS[:2], "pavlidis"), "needs a mask"),
        (lambda: thermoseg.fit(FRAMES, FRAMES, "pavlidis"), "several labels"),
        (lambda: thermoseg.fit(FRAMES, MASKS, "cho"), "nothing to fit"),
        (lambda: thermoseg.segment(FRAMES, None), "unknown method"),
        (lambda: thermoseg.segment(xr.Dataset()), "must be an array"),
        (lambda: thermoseg.segment(FRAMES, window=(0, np.inf)), "two finite values"),
        (lambda: thermoseg.segment(FRAMES, window=(None, 38)), "two finite values"),
        (lambda: thermoseg.fit(FRAMES, MASKS, "method1", region={"min_width": 9}), "pass it to segment"),
        (
            lambda: thermoseg.segment(
                FRAMES, "method1", model=thermoseg.fit(FRAMES, MASKS, "method1"), threshold_factor=1
            ),
            "set it when fitting",
        ),
    ],
)
def test_bad_arguments_name_their_cause(call, message):
    with pytest.raises(UsageError, match=message):
        call()


def test_a_window_may_be_any_pair_of_numbers():
    signed = (FRAMES.astype(int) - 128).astype("i1")
    masks = thermoseg.segment(signed, window=np.array([-128, 127], "i1"))
    assert np.array_equal(masks, thermoseg.segment(FRAMES))


@pytest.mark.parametrize(
    ("dtype", "filler", "dead"), [("f4", -9999, np.nan), ("u2", 65535, np.nan), ("u1", 255, 0)]
)
def test_masked_pixels_are_dead_whatever_they_hold(dtype, filler, dead):
    hidden = np.indices(FRAMES.shape)[1] < 4
    masks = thermoseg.segment(np.ma.array(np.where(hidden, filler, FRAMES.astype(dtype)), mask=hidden))
    assert masks.any()
    assert np.array_equal(masks, thermoseg.segment(np.where(hidden, dead, FRAMES)))


def test_fit_takes_frames_in_the_forms_that_segment_does():
    def box(frames, masks):
        return thermoseg.fit(frames, masks, "chan_vese").arrays["box"].tolist()

    def read(block, block_id):
        reads.append(block_id)
        return block

    reads, stacks = [], (np.tile(each, (6, 1, 1)) for each in (FRAMES, MASKS))
    frames, masks = (xr.DataArray(each, dims=("t", "y", "x")).transpose("x", "y", "t") for each in stacks)
    lazy = frames.chunk().data.map_blocks(read, meta=np.empty((0, 0, 0), "u1"))
    assert box(frames.copy(data=lazy), masks) == box(FRAMES, MASKS)
    assert len(reads) == 1
    assert box(FRAMES[0], MASKS[0]) == box(FRAMES[:1], MASKS[:1])


def test_a_model_with_any_damaged_byte_is_refused_or_unharmed(tmp_path):
    model, path = thermoseg.fit(FRAMES, MASKS, "method1"), tmp_path / "model.npz"
    model.save(path)
    sound, expected = path.read_bytes(), thermoseg.segment(FRAMES[0], "method1", model=model)
    for at in range(0, len(sound), 2):
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 0x55]) + sound[at + 1 :])
        with suppress(UsageError):
            assert np.array_equal(thermoseg.segment(FRAMES[0], "method1", model=path), expected)


def test_a_job_from_python_may_hold_paths(tmp_path, scheduler):
    study, model = Study(tmp_path, scheduler, subjects=1, frames=2), tmp_path / "model.npz"
    thermoseg.fit(FRAMES, MASKS, "method1").save(model)
    job = {"datasets": {"faces": {"path": study.folder}}, "out": study.out}
    with pytest.raises(UsageError, match="set it when fitting"):
        thermoseg.run(job, methods={"method1": {"model": model, "threshold_factor": 1}})
    thermoseg.run(job, methods={"method1": {"model": model}}, scheduler=scheduler)
    opened = thermoseg.open(study.out, shape=np.array(FRAMES.shape[1:]))
    assert np.array_equal(opened["mask"][0], thermoseg.segment(FRAMES[:2], "method1", model=model))


def test_every_form_of_one_real_frame_gives_its_mask(data):
    expected = thermoseg.segment(thermoseg.read_frame(data / "one-frame/images/grey8.png"))
    for path in (data / "one-frame/images").iterdir():
        mask = thermoseg.segment(thermoseg.read_frame(path))
        assert (mask & expected).sum() / (mask | expected).sum() >= 0.97, path.name
    assert np.array_equal(
        thermoseg.segment(
            thermoseg.read_frame(data / "one-frame/awkward/black-hot.png", polarity="black-hot")
        ),
        expected,
    )
