"""Crops, features, the tree, its votes and the geometric check."""

import cv2
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from tests.recognition.pictures import textured_face
from thermoseg.recognition.crops import crop
from thermoseg.recognition.gallery import Gallery
from thermoseg.recognition.geometry import agreement
from thermoseg.recognition.kernels import largest_agreement
from thermoseg.recognition.options import CONFIGURATIONS, Matching, Sift
from thermoseg.recognition.sift import NO_FEATURES, Features, describe
from thermoseg.recognition.tree import VocabularyTree


@pytest.fixture(scope="module")
def features():
    return [describe(textured_face(subject, 0), Sift()) for subject in range(8)]


def test_the_head_is_the_filled_silhouette_above_the_chin_and_the_face_an_inner_box():
    frame = np.full((240, 320), 20, np.uint8)
    frame[30:170, 100:220] = 100  # hair and ears
    frame[170:] = 150  # shoulders
    frame[40:50, 74:90] = 250  # a lamp
    mask = np.zeros(frame.shape, bool)
    mask[60:160, 110:210] = True
    mask[90:100, 130:190] = False  # lenses
    frame[mask], frame[90:100, 130:190] = 200, 15
    np.testing.assert_equal(crop(frame, mask, "head"), frame[30:160, 100:220])
    np.testing.assert_equal(crop(frame, mask, "box"), frame[80:150, 125:195])
    np.testing.assert_equal(crop(frame, None, "precropped"), frame)
    assert crop(frame, mask & False, "head").size == crop(frame, mask & False, "box").size == 0


@pytest.mark.parametrize("background", [0, np.nan])
def test_a_precropped_face_in_kelvin_keeps_its_detail(background):
    picture = textured_face(0, 0)
    kelvin = np.where(picture > 0, 300 + picture / 50, background)
    found = describe(crop(kelvin, None, "precropped"), Sift())
    assert agreement(found, describe(picture, Sift())) > 0.6


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_odd_pictures_give_sound_features_or_none(name):
    sift = CONFIGURATIONS[name].sift
    for shape, grey in (((0, 0), 0), ((50, 50), 0), ((50, 50), 9), ((1, 900), 9)):
        assert not len(describe(np.full(shape, grey, np.uint8), sift).descriptors)
    random = np.random.default_rng(0)
    for shape, share in (((9, 9), 1), ((8, 700), 1), ((120, 120), 0.01)):
        speckle = random.integers(256, size=shape, dtype=np.uint8) * (random.random(shape) < share)
        descriptors, keypoints = describe(speckle, sift)
        assert (descriptors.dtype, descriptors.shape) == (np.uint8, (len(keypoints), 128))
        assert np.isfinite(keypoints).all()


@pytest.mark.parametrize(
    "change",
    [
        lambda picture: cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_NEAREST_EXACT),
        lambda picture: picture // 3,
        lambda picture: np.pad(picture, ((90, 0), (0, 200))),
        lambda picture: cv2.warpAffine(
            picture, cv2.getRotationMatrix2D((50, 60), 12, 1), (100, 120), flags=cv2.INTER_NEAREST
        ),
    ],
    ids=["smaller", "fainter", "moved", "rolled"],
)
def test_a_changed_picture_still_agrees_far_better_than_other_people(features, change):
    probe = describe(change(textured_face(0, 1)), Sift())
    own, *others = (agreement(probe, each) for each in features)
    assert own > 3 * max(others)


def test_the_same_features_in_another_arrangement_do_not_agree(features):
    descriptors, keypoints = features[0]
    shuffled = keypoints.copy()
    shuffled[:, :2] = np.random.default_rng(0).permutation(keypoints[:, :2])
    assert agreement(features[0], Features(descriptors, shuffled)) < 0.1
    assert 0.8 < agreement(features[0], features[0]) < 1
    assert agreement(features[0], NO_FEATURES) == 0


@pytest.mark.parametrize("count", [0, 1, 7, 8, 33, 150])
def test_the_largest_agreement_is_that_of_a_plain_search_in_complex_numbers(count):
    random = np.random.default_rng(count)
    sources, weights = random.random((2, count)), random.random(count)
    targets, turns = sources + random.normal(0.3, 0.05, (2, count)), random.normal(0, 0.2, (3, count))
    before, after = (x + 1j * y for x, y in (sources, targets))
    totals = [0.0]
    for (_, anchor), turn in np.ndenumerate(turns):
        arms = before - before[anchor]
        misses = abs(after - after[anchor] - np.exp(1j * turn) * arms)
        totals.append(weights @ np.maximum(1 - (misses / np.hypot(0.05, 0.2 * abs(arms))) ** 2, 0))
    found = largest_agreement(sources, targets, np.cos(turns), np.sin(turns), weights, 0.05, 0.2)
    assert found == pytest.approx(max(totals), rel=1e-12)


def test_a_split_is_about_as_tight_as_scikit_learns(features):
    descriptors = np.concatenate([each.descriptors for each in features])
    tree = VocabularyTree.build(descriptors, Matching(levels=1), np.random.default_rng(0))
    inertia = cdist(descriptors, tree.centres[1:], "sqeuclidean").min(axis=1).sum()
    assert inertia < 1.06 * KMeans(10, n_init=1, random_state=0).fit(descriptors.astype(float)).inertia_


def plain_counts(tree, descriptors):
    counts = np.zeros(len(tree.centres))
    for descriptor in descriptors:
        node = 0
        while first := tree.first_child[node]:
            node = first + cdist([descriptor], tree.centres[first : first + tree.matching.branches]).argmin()
            counts[node] += 1
    return counts


def test_votes_are_l1_distances_of_tf_idf_vectors_also_after_adding(features):
    gallery = Gallery.build(features[:5], Matching(branches=4), np.random.default_rng(0))
    gallery.add(features[5:7])
    counts = np.array([plain_counts(gallery.tree, each.descriptors) for each in features])
    used = counts[:7].any(axis=0)
    vectors = counts[:, used] * np.log(7 / np.count_nonzero(counts[:7, used], axis=0))
    vectors /= vectors.sum(axis=1, keepdims=True)
    expected = 1 - np.abs(vectors[:7] - vectors[7]).sum(axis=1) / 2
    np.testing.assert_allclose(gallery.votes(features[7]), expected, atol=1e-6)


@pytest.mark.parametrize("count", [0, 3, 500])
def test_few_or_identical_descriptors_make_a_tree(count):
    picture = Features(np.full((count, 128), 7, np.uint8), np.ones((count, 4), np.float32))
    gallery = Gallery.build([picture, picture], Matching(), np.random.default_rng(0))
    np.testing.assert_equal(gallery.votes(picture), [0, 0])
