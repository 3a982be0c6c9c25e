"""python -m tests.benchmarks [PART ...]: time each thing beside its peer, on real frames, in one run."""

import argparse
import os
import tempfile
from pathlib import Path

from thermoseg.cluster.tasks import ONE_THREAD

os.environ.update(ONE_THREAD)

from tests.benchmarks import commands, experiments, formats, measuring_a_file, methods, pipeline, recognition
from tests.conftest import DATA

PARTS = {
    "methods": lambda scratch: methods.published(DATA),
    "sizes": lambda scratch: methods.sizes(DATA),
    "unet": lambda scratch: methods.unet(DATA, scratch),
    "formats": lambda scratch: formats.run(DATA, scratch),
    "recognition": lambda scratch: recognition.run(DATA),
    "measure": lambda scratch: measuring_a_file.run(DATA, scratch),
    "start": lambda scratch: pipeline.start(DATA, scratch),
    "jpeg": lambda scratch: pipeline.jpeg(DATA, scratch),
    "recording": lambda scratch: pipeline.recording(DATA, scratch),
    "run": lambda scratch: pipeline.throughput(DATA, scratch),
    "run-sizes": lambda scratch: pipeline.sizes(DATA, scratch),
    "scale": lambda scratch: pipeline.scale(DATA, scratch),
    "commands": lambda scratch: commands.run(DATA, scratch),
    "experiments": lambda scratch: experiments.run(DATA, scratch),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default all")
parser.add_argument("--scratch", type=Path, help="keep the generated frames here (about 12 GB)")
arguments = parser.parse_args()
if not (DATA / "terravic").is_dir() or set(arguments.parts) - set(PARTS):
    parser.error("set THERMOSEG_TEST_DATA to the real data, and name only parts that exist")
with tempfile.TemporaryDirectory() as temporary:
    for part in arguments.parts or PARTS:
        print(f"\n| {part} | measured | target |\n|---|---|---|", flush=True)
        for row in PARTS[part](arguments.scratch or Path(temporary)):
            print(f"| {' | '.join(row)} |", flush=True)
