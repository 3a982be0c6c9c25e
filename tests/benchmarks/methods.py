"""The methods on one core: alone, and through `thermoseg.segment`."""

from functools import partial
from statistics import median
from time import perf_counter

import cv2
import thermoseg
from thermoseg.segmentation import PUBLISHED, get_method

from tests.benchmarks.frames import SIZES, as_camera, labelled, seconds_each, unseen, yardstick

TARGETS = {"cho": 250, "pavlidis": 800, "chan_vese": 250, "method1": 800, "method2": 120, "unet": 80}
ROUNDS = 5


def fitted(data, names):
    cv2.setNumThreads(1)
    train = labelled(data, "train")
    return {name: thermoseg.fit(*train, name) if get_method(name).trainer else None for name in names}


def against_the_yardstick(data, models):
    frames = unseen(data, 200)
    for name, model in models.items():
        method = get_method(name)
        params, arrays = method.params(), model and model.arrays
        ways = {
            "": lambda frame, m=method, p=params, a=arrays: m.segment(frame, p, a, None),
            " through `thermoseg.segment`": partial(thermoseg.segment, method=name, model=model),
        }
        for way, work in ways.items():
            work(frames[0])
            rounds = [(yardstick(frames[n : n + 1]), seconds_each(work, frames)) for n in range(ROUNDS)]
            peer, ours = map(median, zip(*rounds, strict=True))
            measured = f"{ours * 1e3:.3f} ms, T/{peer / ours:.0f} (T = {peer * 1e3:.0f} ms)"
            yield f"`{name}`{way}", measured, f"T/{TARGETS[name]}"


def published(data):
    return against_the_yardstick(data, fitted(data, PUBLISHED))


def unet(data):
    began = perf_counter()
    models = fitted(data, ["unet"])
    yield "training on 57 frames", f"{perf_counter() - began:.0f} s", "300 s"
    yield from against_the_yardstick(data, models)


def sizes(data):
    models, originals = fitted(data, PUBLISHED), unseen(data, 60)
    for bits in (8, 16):
        for size in SIZES:
            frames, times = [as_camera(frame, size, bits) for frame in originals], []
            for name, model in models.items():
                work = partial(thermoseg.segment, method=name, model=model)
                work(frames[0])
                times.append(f"{name} {median(seconds_each(work, frames) for _ in range(3)) * 1e3:.2f}")
            yield f"{size[0]}x{size[1]}, {bits} bits", ", ".join(times) + " ms", "no faster than the pixels"
