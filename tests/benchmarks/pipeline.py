"""`thermoseg run` as users call it: wall time from start to exit, and the peak memory of each process.

`python -m tests.benchmarks.pipeline [FRAMES]` times the recording alone. PYTHONPATH may then name the
`pipeline` folder of an older release.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

import psutil

from tests.benchmarks.frames import SIZES, archive, unseen, yardstick
from tests.benchmarks.measuring_a_file import FPS, write_recording
from thermoseg.segmentation import DEFAULT, PUBLISHED


class Cost(NamedTuple):
    seconds: float
    client_mb: float
    worker_mb: float


def peak_mb(process):
    with open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
        return next((int(line.split()[1]) / 1000 for line in status if line.startswith("VmHWM")), 0)


def cost(*arguments):
    began, peaks = perf_counter(), {}
    command = [sys.executable, "-m", "thermoseg", *map(str, arguments)]
    client = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while True:
        with suppress(psutil.Error, OSError):
            for process in (client, *client.children()):
                peaks[process.pid] = max(peaks.get(process.pid, 0), peak_mb(process))
        with suppress(psutil.TimeoutExpired):
            if status := client.wait(0.2):
                raise RuntimeError(f"{' '.join(command)} ended with {status}")
            return Cost(perf_counter() - began, peaks.pop(client.pid, 0), max(peaks.values(), default=0))


def fresh_run(folder, scratch, workers=2, methods=DEFAULT):
    shutil.rmtree(scratch / "out", ignore_errors=True)
    return cost("run", folder, "--out", scratch / "out", "--workers", workers, "--methods", ",".join(methods))


def per_frame_and_core(data, folder, scratch, count, workers=2, methods=DEFAULT):
    for path in folder.rglob("*.*"):  # into the page cache, so that no run alone pays for the disk
        path.read_bytes()
    before = yardstick(unseen(data, 5))
    seconds = fresh_run(folder, scratch, workers, methods).seconds
    peer, each = (before + yardstick(unseen(data, 5))) / 2, seconds * workers / count
    hourly = f"{count / seconds * 3600 / 1e6:.2f} million an hour"
    return (
        seconds,
        f"{seconds:.1f} s, {each * 1e3:.2f} ms, T/{peer / each:.1f} (T = {peer * 1e3:.0f} ms), {hourly}",
    )


def start(data, scratch):
    yield "`thermoseg --help`", f"{median(cost('--help').seconds for _ in range(7)):.2f} s", "0.3 s"
    for masks in (False, True):
        folder = archive(data, scratch, 10, masks=masks)
        seconds = median(fresh_run(folder, scratch).seconds for _ in range(5))
        yield f"a run on 10 {'labelled ' * masks}frames", f"{seconds:.2f} s", "half of version 0.2.0's"
    shutil.rmtree(scratch / "out")
    yield "`thermoseg demo`", f"{cost('demo', '--out', scratch / 'out').seconds:.1f} s", "60 s"


def jpeg(data, scratch):
    folder = archive(data, scratch, 20_000)
    for name, methods, target in (("five methods", PUBLISHED, "T/100"), ("with pretrained", DEFAULT, "T/50")):
        _, measured = per_frame_and_core(data, folder, scratch, 20_000, methods=methods)
        yield f"20,000 JPEG frames, {name}, per frame and core", measured, target


def recording(data, scratch, count=60 * FPS):
    (folder := scratch / f"recording-{count}").mkdir(parents=True, exist_ok=True)
    write_recording(data, folder / "take.tif", count)
    _, measured = per_frame_and_core(data, folder, scratch, count, methods=["pretrained"])
    shutil.rmtree(folder)
    yield (
        f"a recording of {count:,} 640x480 16-bit frames, with pretrained, per frame and core",
        measured,
        "T/26",
    )


def throughput(data, scratch):
    folder = archive(data, scratch, 20_000)
    two, measured = per_frame_and_core(data, folder, scratch, 20_000)
    yield "20,000 JPEG frames, two workers, per frame and core", measured, "T/50"
    one, measured = per_frame_and_core(data, folder, scratch, 20_000, workers=1)
    yield "the same, one worker", measured, ""
    yield "two workers against one", f"{one / two:.2f} times", "1.8 times"
    folder = archive(data, scratch, 10_000, (640, 512), 16)
    yield "10,000 640x512 16-bit TIFF frames", per_frame_and_core(data, folder, scratch, 10_000)[1], "T/12"


def sizes(data, scratch):
    for bits in (8, 16):
        for size in SIZES:
            seconds, client, worker = fresh_run(archive(data, scratch, 1000, size, bits), scratch)
            yield (
                f"1,000 frames of {size[0]}x{size[1]}, {bits} bits",
                f"{seconds:.1f} s, client {client:.0f} MB, worker {worker:.0f} MB",
                "",
            )


def scale(data, scratch):
    for count in (10_000, 100_000):
        folder = archive(data, scratch, count, masks=True)
        seconds, client, worker = fresh_run(folder, scratch)
        (figures,) = json.loads((scratch / "out/summary.json").read_text())["datasets"].values()
        report_mb = (scratch / "out/report.html").stat().st_size / 1e6
        facts = f"{figures['recognition']['protocol']}; report {report_mb:.1f} MB"
        measured = f"{seconds:.0f} s, client {client:.0f} MB, worker {worker:.0f} MB; {facts}"
        yield f"{figures['frames']:,} labelled frames", measured, "linear; 1,000 MB, 600 MB"
    again = cost("run", folder, "--out", scratch / "out").seconds
    yield "the same again, unchanged", f"{again:.1f} s, {again / seconds:.1%}", "3%"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for row in recording(
            Path(os.environ["THERMOSEG_TEST_DATA"]), Path(temporary), *map(int, sys.argv[1:])
        ):
            print(" | ".join(row))
