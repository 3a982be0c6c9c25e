import numpy as np
import pytest
import xarray as xr

import thermoseg
from tests.study import phantom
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
        (lambda: thermoseg.segment(FRAMES, contur={}), "did you mean 'contour'"),
        (lambda: thermoseg.segment(FRAMES, "method1", model=__file__), "not a thermoseg model"),
        (lambda: thermoseg.fit(FRAMES, MASKS[:2], "pavlidis"), "needs a mask"),
        (lambda: thermoseg.fit(FRAMES, FRAMES, "pavlidis"), "several labels"),
        (lambda: thermoseg.fit(FRAMES, MASKS, "cho"), "nothing to fit"),
    ],
)
def test_bad_arguments_name_their_cause(call, message):
    with pytest.raises(UsageError, match=message):
        call()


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
