import numpy as np
import pytest
from scipy import ndimage
from sklearn import metrics

from thermoseg.measures.pixels import confusion, hd95, rates


def two_masks(seed):
    random = np.random.default_rng(seed)
    noise = random.normal(size=(2, *random.integers(2, 90, 2)))
    fields = [ndimage.gaussian_filter(each, random.uniform(0, 6)) for each in noise]
    return [each > np.quantile(each, random.uniform(0.1, 0.99)) for each in fields]


@pytest.mark.parametrize("seed", range(5))
def test_rates_agree_with_scikit_learn(seed):
    mask, reference = two_masks(seed)
    found = rates(*confusion(mask, reference), mask.size)
    pair = reference.ravel(), mask.ravel()
    assert found["e1"] == pytest.approx(metrics.zero_one_loss(*pair))
    assert found["e2"] == pytest.approx(1 - metrics.balanced_accuracy_score(*pair))
    assert found["fnr"] == pytest.approx(1 - metrics.recall_score(*pair))
    assert found["fpr"] == pytest.approx(1 - metrics.recall_score(*pair, pos_label=False))
    assert found["iou"] == pytest.approx(metrics.jaccard_score(*pair))
    assert found["dice"] == pytest.approx(metrics.f1_score(*pair))


def test_a_rate_without_a_denominator_is_missing():
    found = rates(tp=[0, 9], fp=[0, 0], fn=[0, 0], pixels=9)
    np.testing.assert_equal(found["fnr"], [np.nan, 0])
    np.testing.assert_equal(found["fpr"], [0, np.nan])
    np.testing.assert_equal(found["e2"], [np.nan, np.nan])
    np.testing.assert_equal(found["iou"], [np.nan, 1])


def test_hd95_agrees_with_distance_transforms():
    for seed in range(60):
        masks = two_masks(seed)
        a, b = (each & ~ndimage.binary_erosion(each) for each in masks)
        directed = [np.percentile(ndimage.distance_transform_edt(~y)[x], 95) for x, y in ((a, b), (b, a))]
        assert hd95(*masks) == pytest.approx(max(directed))


def test_hd95_of_an_empty_mask_is_missing():
    full = np.ones((5, 5), bool)
    assert np.isnan([hd95(full, ~full), hd95(~full, full)]).all()


@pytest.mark.parametrize("measure", [confusion, hd95])
def test_unequal_shapes_are_refused(measure):
    with pytest.raises(ValueError, match=r"\(1, 5\).*\(5, 5\)"):
        measure(np.ones((1, 5), bool), np.ones((5, 5), bool))
