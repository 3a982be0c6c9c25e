"""python -m tests.benchmarks.scale [PART ...] [--size SHARE]: large datasets of tiny synthetic frames.

Each part takes minutes, and all parts together most of an hour.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from thermoseg.phantoms import draw_phantom
from thermoseg.segmentation import PUBLISHED

FOLDER_FRAMES = 2500
COMMAND = """
from thermoseg.cli import main

try:
    main()
except SystemExit as end:
    assert not end.code, end.code
"""
# Opens a run, and reads a frame, a mask, and one figure of every frame.
OPEN = """
import thermoseg

data = thermoseg.open(sys.argv[1])
data[["thermogram", "mask"]].isel(frame=-1).load()
data["e1"].sel(algorithm="method2").mean()
"""
# Runs some code, and says what the client and its scheduler took, and what the largest worker did.
MEASURED = """
import json, resource, sys, time

start = time.monotonic()
exec(sys.argv.pop(1))
client, workers = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
with open("/proc/self/status") as status:  # ru_maxrss would count the parent's memory at the fork
    peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
cost = {"seconds": time.monotonic() - start, "client_mb": peak / 1000, "worker_mb": workers.ru_maxrss / 1000}
for name, usage in (("client_cpu", client), ("worker_cpu", workers)):
    cost[name] = usage.ru_utime + usage.ru_stime
print(json.dumps(cost))
"""


@cache
def pictures(side):
    """Some frames and their masks, as PGM files."""
    drawn = (draw_phantom(subject, frame, shape=(96, 128)) for subject in range(8) for frame in range(4))
    size = side * 4 // 3, side

    def pgm(picture, how):
        return cv2.imencode(".pgm", cv2.resize(picture, size, interpolation=how))[1].tobytes()

    return [
        (pgm(each.frame, cv2.INTER_AREA), pgm(each.mask * np.uint8(255), cv2.INTER_NEAREST)) for each in drawn
    ]


def write(folder, numbers, side=16, layout="folders", faces=0.02):
    """Distinct frames. Most are blank, which spares the methods' time, unless `faces` is 1."""
    sources, rows = pictures(side), ["image,mask,subject"]
    header = len(sources[0][0]) - side * (side * 4 // 3)
    blank = sources[0][0][:header] + bytes([40]) * (len(sources[0][0]) - header)
    made = cache(lambda parent: (folder / parent).mkdir(parents=True, exist_ok=True))
    for number in numbers:
        frame, mask = sources[number // FOLDER_FRAMES % 8 * 4 + number % 4]
        frame = bytearray(frame if number % round(1 / faces) == 0 else blank)
        frame[header : header + 8] = bytes(36 + (number >> shift & 7) for shift in range(0, 24, 3))
        subject = f"person{number // FOLDER_FRAMES:04}"
        name = f"{number:08}.pgm" if layout == "flat" else f"{subject}/{number:08}.pgm"
        files = {f"images/{name}": frame} | (
            {f"masks/{name}": mask} if layout in ("manifest", "labelled") else {}
        )
        for path, content in files.items():
            made(path.rpartition("/")[0])
            (folder / path).write_bytes(content)
        rows.append(f"images/{name},masks/{name},{subject}")
    if layout == "manifest":
        (folder / "manifest.csv").write_text("\n".join(rows))
    return folder


def run(folder, out, methods=PUBLISHED):
    return measured(COMMAND, "run", folder, "--out", out, "--methods", ",".join(methods), "--workers", 2)


def measured(code, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", MEASURED, code, *map(str, arguments)], capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return argparse.Namespace(**json.loads(done.stdout.splitlines()[-1]))


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def client(scratch, frames, layout):
    """A frame's cost is what the larger of two runs adds. Both are listed by workers."""
    fewer, costs = min(60_000, frames // 2), []
    for start, stop in ((0, fewer), (fewer, frames)):
        folder = write(scratch / layout, range(0 if layout == "manifest" else start, stop), layout=layout)
        costs.append(run(folder, scratch / f"out-{layout}-{stop}"))
    small, large = costs
    more = frames - fewer
    title = f"{frames:,} frames, {layout}"
    yield title, f"{large.seconds:.0f} s; largest worker {large.worker_mb:.0f} MB", ""
    cpu = (large.client_cpu - small.client_cpu) / more * 1e6
    yield "client and scheduler, CPU a frame", f"{cpu:.1f} µs ({large.client_cpu:.1f} s in all)", "T/57,000"
    memory = (large.client_mb - small.client_mb) / more * 1e6
    yield "client memory", f"{memory:.0f} B a frame, {large.client_mb:.0f} MB in all", "100 B, 500 MB"
    if layout in ("folders", "labelled"):
        yield from reading(scratch / f"out-{layout}-{frames}", scratch / f"{layout}.zarr")


def reading(out, to):
    opened = measured(OPEN, out)
    yield (
        "`thermoseg.open`, and one figure of each frame",
        f"{opened.seconds:.0f} s, {opened.client_mb:.0f} MB",
        "500 MB",
    )
    exported = measured(COMMAND, "export", out, "--format", "zarr", "--to", to, "--workers", 2)
    memory = f"client {exported.client_mb:.0f} MB, largest worker {exported.worker_mb:.0f} MB"
    yield "an export to zarr", f"{exported.seconds:.0f} s; {memory}", "client 500 MB"


def night(scratch, frames):
    folder, out = write(scratch / "night", range(frames), side=48, faces=1), scratch / "out-night"
    first, size = run(folder, out), bytes_in(out / "store.zarr")
    write(folder, range(frames, frames + frames // 200), side=48, faces=1)
    second, growth = run(folder, out), bytes_in(out / "store.zarr") / size - 1
    methods = json.loads((out / "summary.json").read_text())["datasets"]["night"]["methods"]
    computed = sum(row["computed"] for row in methods.values())
    yield f"{frames:,} frames of 64x48", f"{first.seconds:.0f} s, a store of {size / 1e6:.0f} MB", ""
    share = second.seconds / first.seconds
    yield "a night that adds 0.5%", f"{second.seconds:.1f} s, {share:.0%}; {computed:,} masks computed", "20%"
    yield "the store's growth", f"{growth:.1%}", "2%"
    yield "a night that adds nothing", f"{run(folder, out).seconds:.1f} s", ""


def cluster(scratch, size):
    from tests.benchmarks.simulation import simulate

    return simulate(scratch, size)


PARTS = {
    "night": lambda scratch, size: night(scratch, int(200_000 * size)),
    "million": lambda scratch, size: client(scratch, int(1_000_000 * size), "folders"),
    "labelled": lambda scratch, size: client(scratch, int(1_000_000 * size), "labelled"),
    "flat": lambda scratch, size: client(scratch, int(150_000 * size), "flat"),
    "manifest": lambda scratch, size: client(scratch, int(120_000 * size), "manifest"),
    "cluster": cluster,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--size", type=float, default=1, help="the share of the full numbers of frames")
    arguments = parser.parse_args()
    if set(arguments.parts) - set(PARTS):
        parser.error(f"choose among {', '.join(PARTS)}")
    for part in arguments.parts or PARTS:
        print(f"\n| {part} | measured | target |\n|---|---|---|", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            for row in PARTS[part](Path(scratch), arguments.size):
                print(f"| {' | '.join(row)} |", flush=True)
