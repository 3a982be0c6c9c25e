"""Reproduce the figures of docs/pretrained.md and docs/unet.md:

python -m tests.benchmarks.accuracy [cameras] [altered] [outside] [test] [subjects] [labels]
"""

import sys
from itertools import groupby, product
from time import perf_counter

import cv2
import numpy as np
from scipy.stats import spearmanr

import thermoseg
from tests import cameras
from tests.alterations import ALTERATIONS
from tests.conftest import DATA
from tests.segmentation.examples import iou
from thermoseg.segmentation import get_method
from thermoseg.segmentation.pretrained import METHOD
from thermoseg.segmentation.pretrained.inference import find_faces
from thermoseg.segmentation.pretrained.sessions import shipped
from thermoseg.segmentation.scaling import to_grey
from thermoseg.segmentation.scene import prepare_quickly

LABELS = 10
SURE = 0.85  # a confidence that users should be able to count on


def score(name, examples, model=None):
    """E1, IoU and confidence: a row for each frame."""
    method, rows = get_method(name), []
    for frame, truth in examples:
        mask, confidence, _ = method.segment(frame, method.params(), model and model.arrays, None)
        rows.append((np.mean(mask != truth), np.sum(mask & truth) / np.sum(mask | truth), confidence))
    return np.array(rows, float)


def pairs(name, keep=lambda example: True):
    return [(each.frame, each.mask) for each in cameras.examples(DATA, name) if keep(each)]


def by_camera():
    print("| set | frames | IoU | worst | E1 | method2's IoU | Spearman | least confident fifth | the rest |")
    sets = {name: pairs(name) for name in cameras.LABELLED}
    for name, examples in (
        sets | {"terravic, test": pairs("terravic", lambda each: each.split == "test")}
    ).items():
        e1, iou, confidence = score("pretrained", examples).T
        doubtful = confidence <= np.quantile(confidence, 0.2)
        print(
            f"| {name} | {len(iou)} | {iou.mean():.3f} | {iou.min():.2f} | {e1.mean():.4f} "
            f"| {score('method2', examples)[:, 1].mean():.2f} | {spearmanr(confidence, iou).statistic:.2f} "
            f"| {iou[doubtful].mean():.3f} | {iou[~doubtful].mean():.3f} | confidence {confidence.mean():.3f}"
        )
    for name, locate in product(("kiosk", "driver"), (cameras.points_of, cameras.spots_of)):
        errors = cameras.point_errors(DATA, name, locate)
        hidden = f"{np.isnan(errors).sum()} of {len(errors)} hidden"
        print(f"{name}, {locate.__name__}: {np.nanmean(errors):.1%} off; {hidden}")


def altered():
    """Terravic's test split is left out, since these figures guided choices."""
    sets = {name: pairs(name, lambda each: each.split != "test") for name in cameras.LABELLED}
    print(f"| alteration | {' | '.join(sets)} | all | under 0.7 | of those, confident |")
    confident = []
    for name, change in ALTERATIONS.items():
        by_set = [[judged(*change(*pair)) for pair in examples] for examples in sets.values()]
        means = " | ".join(f"{np.mean([iou for iou, _ in frames]):.3f}" for frames in by_set)
        ious = np.array([iou for frames in by_set for iou, _ in frames])
        sure = [iou for frames in by_set for _, faces in frames for iou, sureness in faces if sureness > SURE]
        confident += sure
        print(
            f"| {name} | {means} | {ious.mean():.3f} | {np.sum(ious < 0.7)} | {np.sum(np.less(sure, 0.7))} |"
        )
    faceless = [frame for frames in cameras.faceless_frames(DATA).values() for frame in frames]
    faceless += [frame for _, _, frame, faces in cameras.outside_pictures(DATA) if not faces]
    confident += [0.0 for frame in faceless for face in faces_in(frame) if face.confidence > SURE]
    print(f"of {len(confident)} faces above {SURE}, {np.sum(np.less(confident, 0.7))} have an IoU under 0.7")


def faces_in(values):
    return find_faces(to_grey(values), shipped())


def judged(values, truth):
    """The frame's IoU, and each face's IoU and confidence. A frame that is taken for black-hot scores 0."""
    scene = prepare_quickly(values)
    if scene.black_hot:
        return 0.0, []
    mask, _, faces = METHOD.segment(scene.grey, METHOD.params(), None, None)
    scored = []
    for face in faces:
        own = np.zeros_like(mask)
        own[face.area] = face.mask
        # The truth does not tell people apart, so what other faces have rightly found is set aside.
        scored.append((iou(own, truth & (own | ~mask)), face.confidence))
    return iou(mask, truth), scored


def outside():
    print("| set | faces | missed | false | points | small regions |")
    for name, pictures in groupby(cameras.outside_pictures(DATA), key=lambda picture: picture[0]):
        count, missed, false, errors = 0, [], [], {cameras.points_of: [], cameras.spots_of: []}
        for _, path, frame, labelled in pictures:
            faces = faces_in(frame)
            count += len(labelled)
            false += [path for face in faces if not any(cameras.is_in_box(face, each) for each in labelled)]
            for labels in labelled:
                found = [face for face in faces if cameras.is_in_box(face, labels)]
                missed += [] if found else [path]
                for face, (locate, own) in product(found[:1], errors.items()):
                    own.extend(cameras.errors_of(locate(face), labels, labels["width"]))
        means = " | ".join(f"{np.nanmean(own):.1%}" if own else "" for own in errors.values())
        print(f"| {name} | {count} | {len(missed)} | {len(false)} | {means} |", *missed, "/", *false)
    for name, frames in cameras.faceless_frames(DATA).items():
        print(f"{name}: a face in {sum(bool(faces_in(frame)) for frame in frames)} of {len(frames)} frames")
    folder = DATA / "cases/tight-crops"
    crops = [
        (thermoseg.read_frame(path), cv2.imread(folder / "masks" / f"{path.stem}.png", 0) > 127)
        for path in sorted((folder / "images").iterdir())
    ]
    print("real tight crops: IoU", *(f"{judged(*pair)[0]:.2f}" for pair in crops))


def tuned(label, training, examples):
    start = perf_counter()
    model = thermoseg.fit(*zip(*training, strict=True), "unet")
    seconds = perf_counter() - start
    scores = [score("unet", examples, model), score("pretrained", examples)]
    figures = " | ".join(f"{e1:.4f} | {iou:.3f}" for e1, iou, _ in (each.mean(axis=0) for each in scores))
    print(f"| {label} | {len(training)} | {len(examples)} | {figures} | {seconds:.0f} s |", flush=True)
    return scores[0].mean(axis=0)


def test_split():
    training, test = (
        pairs("terravic", lambda each, side=side: each.split == side) for side in ("train", "test")
    )
    tuned("terravic's test split", training, test)


def subjects_left_out():
    means = []
    for subject in sorted({each.subject for each in cameras.examples(DATA, "terravic")}):
        others = pairs("terravic", lambda each, own=subject: each.subject != own and each.split == "train")
        means.append(tuned(subject, others, pairs("terravic", lambda each, own=subject: each.subject == own)))
    print("mean of the subjects: E1 {:.4f}, IoU {:.3f}".format(*np.mean(means, axis=0)))


def few_labels():
    """The labels come from every other person, and the rest are scored."""
    for name in cameras.LABELLED:
        labelled = sorted({each.subject for each in cameras.examples(DATA, name)})[::2]
        offered = pairs(name, lambda each, own=labelled: each.subject in own and each.split != "test")
        chosen = [offered[at] for at in np.random.default_rng(0).permutation(len(offered))[:LABELS]]
        tuned(name, chosen, pairs(name, lambda each, own=labelled: each.subject not in own))


PARTS = {
    "cameras": by_camera,
    "altered": altered,
    "outside": outside,
    "test": test_split,
    "subjects": subjects_left_out,
    "labels": few_labels,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
