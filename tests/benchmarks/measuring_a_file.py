"""`thermoseg.measure(path)` on one core: python -m tests.benchmarks.measuring_a_file [FRAMES]

It uses only public calls, so PYTHONPATH may name the `pipeline` folder of an older release.
"""

import os
import sys
import tempfile
from pathlib import Path

import cv2
import tifffile

import thermoseg
from tests.benchmarks.frames import as_camera, read, seconds_each, unseen, yardstick

FPS, SIZE = 30, (640, 480)


def write_recording(data, path, count):
    """A real recording, played back and forth as a 16-bit camera with fresh noise would give it."""
    frames = read(sorted((data / "cameras/driver-recording").rglob("*.jpg")))
    frames += frames[::-1]
    pages = (as_camera(frames[number % len(frames)], SIZE, 16, number) for number in range(count))
    tifffile.imwrite(path, pages, shape=(count, *SIZE[::-1]), dtype="u2")


def run(data, scratch, count=60 * FPS):
    cv2.setNumThreads(1)
    write_recording(data, path := scratch / "measured.tif", count)
    thermoseg.measure(path, fps=FPS, every=count // 3)  # loads the networks and the kernels
    before = yardstick(unseen(data, 5))
    each = seconds_each(lambda path: thermoseg.measure(path, fps=FPS), [path]) / count
    peer = (before + yardstick(unseen(data, 5))) / 2
    path.unlink()
    measured = f"{each * count:.1f} s, {each * 1e3:.2f} ms, T/{peer / each:.1f} (T = {peer * 1e3:.0f} ms)"
    yield f"`thermoseg.measure` on {count:,} 640x480 16-bit frames, per frame", measured, "T/50"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for row in run(Path(os.environ["THERMOSEG_TEST_DATA"]), Path(folder), *map(int, sys.argv[1:])):
            print(" | ".join(row))
