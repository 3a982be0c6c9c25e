"""Eigenfaces, the vocabulary tree and its queries, each beside its peer on one thread."""

from pathlib import Path
from time import perf_counter

import cv2
import numpy as np
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from tests.recognition.validation import validate
from tests.reference.eigenfaces import fold_distances
from thermoseg.recognition.eigenfaces import face_vector
from thermoseg.recognition.gallery import Gallery
from thermoseg.recognition.options import Eigenfaces, Matching, Sift
from thermoseg.recognition.sift import Features, describe
from thermoseg.recognition.tree import VocabularyTree

Row = tuple[str, str, str]


def seconds(work, repeats=3):
    times = []
    for _ in range(repeats):
        began = perf_counter()
        work()
        times.append(perf_counter() - began)
    return min(times)


def distinct_faces(data, count):
    """Real faces, each rolled, scaled and given noise of its own, and their subjects."""
    files, random = sorted((data / "puj-t360").glob("*/*.tiff")), np.random.default_rng(0)
    files = [files[i % len(files)] for i in range(count)]
    faces = []
    for file in files:
        move = cv2.getRotationMatrix2D((103, 120), random.uniform(-8, 8), random.uniform(0.9, 1.1))
        face = cv2.warpAffine(cv2.imread(file, 0), move, (206, 240), flags=cv2.INTER_NEAREST)
        faces.append((random.normal(face, 1).clip(1, 255) * (face > 0)).astype(np.uint8))
    return faces, [file.parent.name for file in files]


def eigenfaces(faces, subjects) -> list[Row]:
    rows = {
        str(shift): np.array([face_vector(face, np.roll(face > 0, shift, axis=0)) for face in faces])
        for shift in range(6)
    }
    ours = seconds(lambda: validate(rows["0"], rows, subjects, Eigenfaces()))
    peer = len(faces) * seconds(lambda: fold_distances(rows["0"], rows.values(), 0), 5)
    what = f"leave-one-out eigenfaces, {len(faces):,} frames, six rows"
    return [(what, f"{ours:.2f} s, {peer / ours:.0f} times as fast as one SVD per fold", "150 times")]


def recursive_kmeans(points, branches, levels):
    if levels and len(points) > branches:
        labels = KMeans(branches, n_init=1, random_state=0).fit(points).labels_
        for branch in range(branches):
            recursive_kmeans(points[labels == branch], branches, levels - 1)


def tree(pictures) -> list[Row]:
    descriptors, matching = np.concatenate([each.descriptors for each in pictures]), Matching()
    ours = seconds(lambda: VocabularyTree.build(descriptors, matching, np.random.default_rng(0)))
    peer = seconds(
        lambda: recursive_kmeans(descriptors.astype(np.float32), matching.branches, matching.levels), 1
    )
    what = f"vocabulary tree, {len(descriptors):,} descriptors"
    return [(what, f"{ours:.2f} s, {peer / ours:.0f} times as fast as recursive KMeans", "10 times")]


def query_seconds(pictures, probes):
    gallery = Gallery.build(pictures, Matching(), np.random.default_rng(0))
    return seconds(lambda: [gallery.scores(probe) for probe in probes]) / len(probes)


def queries(pictures, probes, larger) -> list[Row]:
    matcher, floats = cv2.BFMatcher(cv2.NORM_L2), [each.descriptors.astype(np.float32) for each in pictures]
    ours = query_seconds(pictures, probes)
    peer = seconds(
        lambda: [
            matcher.match(probe.descriptors.astype(np.float32), each) for probe in probes for each in floats
        ],
        1,
    ) / len(probes)
    measured = f"{1000 * ours:.1f} ms, 1/{peer / ours:.0f} of brute force"
    rows = [(f"query, gallery of {len(pictures)}", measured, "1/20")]

    random, grown = np.random.default_rng(0), list(pictures)
    for count in larger:
        while len(grown) < count:  # perturbed descriptors: SIFT on so many pictures would take minutes
            descriptors, keypoints = pictures[len(grown) % len(pictures)]
            noisy = descriptors + random.integers(-12, 13, descriptors.shape, np.int16)
            grown.append(Features(noisy.clip(0, 255).astype(np.uint8), keypoints))
        rows.append((f"query, gallery of {count:,}", f"{1000 * query_seconds(grown, probes):.1f} ms", ""))
    return rows


def run(data: Path, frames=1000, gallery=369, larger=(1000, 3000, 10_000)) -> list[Row]:
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        faces, subjects = distinct_faces(data, frames)
        features = [describe(face, Sift()) for face in faces[: gallery + 10]]
        pictures, probes = features[:gallery], features[gallery:]
        return eigenfaces(faces, subjects) + tree(pictures) + queries(pictures, probes, larger)
