"""python -m tests.benchmarks.health [SOURCE ...]: does the verdict catch each fault, and only faults?

Each night is a real run on a copy of an archive. docs/health.md says which sources the thresholds have seen.
"""

import argparse
import shutil
import tempfile
from collections import Counter
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from distributed import LocalCluster

from tests import bad_nights as bad
from tests.conftest import DATA
from thermoseg import read_frame
from thermoseg.commands.pipeline import execute
from thermoseg.job.files import load_job


class Source(NamedTuple):
    archive: dict  # frames by subject
    ordinary: dict  # such frames, by the name of their night
    fresh: list  # to spoil
    unit: str | None = None


def read(paths):
    return [read_frame(path) for path in sorted(paths)]


def terravic():
    people = {
        folder.name: sorted(folder.glob("*.jpg")) for folder in (DATA / "terravic-unlabelled").iterdir()
    }
    archive = {name: read(people[name][:400:12]) for name in ("face12", "face13")}
    ordinary = {f"new subject {name}": {name: read(people[name][:40])} for name in ("face01", "face02")}
    ordinary |= {f"{name} again": {name: read(people[name][500:540])} for name in archive}
    ordinary["three frames"] = {"face12": read(people["face12"][600:603])}
    return Source(archive, ordinary, read(people["face13"][600:840:6]))


def driver():
    folders = sorted((DATA / "cameras/driver-sessions/images").iterdir())
    people = {folder.name: read(folder.glob("*.jpg")) for folder in folders}
    known, new = list(people)[:3], list(people)[3:]
    ordinary = {f"new subject {name}": {name: people[name]} for name in new}
    ordinary["a recording"] = {"new": read(DATA.glob("cameras/driver-recording/*.jpg"))}
    ordinary["three frames"] = {known[0]: people[known[0]][1:7:2]}
    fresh = list(chain(*(people[name][1::2] for name in known)))
    return Source({name: people[name][::2] for name in known}, ordinary, fresh)


def kiosk():
    frames, recording = read(DATA.glob("cameras/kiosk/images/*.png")), DATA / "cameras/kiosk-recording.tif"
    later = frames[1::2]
    ordinary = {"new people": {"new": later}, "three frames": {"new": later[:3]}}
    ordinary["a person leaves"] = {"new": [read_frame(recording, index) for index in range(162)]}
    return Source({"a": frames[::4], "b": frames[2::4]}, ordinary, later, "centikelvin")


SOURCES = {"terravic": terravic, "driver": driver, "kiosk": kiosk}


def faults(source):
    """The frames of each bad night, and the kinds of finding that would be right."""
    fresh = source.fresh[:24]
    for name, (spoil, kinds) in bad.FAULTS.items():
        if spoilt := spoil(fresh):
            yield name, spoilt, kinds
            yield f"{name}, a third of the night", fresh[:16] + spoil(fresh[-8:]), kinds
    if source.unit:
        yield "empty rooms", read(DATA.glob("cameras/empty-rooms/*.png")), {"no_face"}
    yield "old frames again", next(iter(source.archive.values()))[:8], {"repeated"}


def measure(source, methods, root, scheduler):
    """Each night's name, its findings, and the right ones."""
    folder, out, kept = root / "archive", root / "out", root / "kept"
    dataset = {"path": str(folder), "pattern": "(?P<subject>[^/]+)/.*", "unit": source.unit}
    job = {
        "datasets": {"archive": dataset},
        "out": str(out),
        "select": methods,
        "report": {"pictures": False},
    }

    def run():
        results = execute(load_job(job | {"cluster": {"address": scheduler}}), "segment")
        return {finding.kind for finding in results.run.health.findings}

    def restore():
        for night in folder.glob("*/tonight"):
            shutil.rmtree(night)
        shutil.rmtree(out)
        shutil.copytree(kept, out)

    for subject, frames in source.archive.items():
        bad.write(folder / subject / "before", frames)
    yield "first run", run(), set()
    shutil.copytree(out, kept)
    nights = [(name, people, set()) for name, people in source.ordinary.items()]
    nights += [(name, {subject: frames}, kinds) for name, frames, kinds in faults(source)]
    for name, people, kinds in nights:
        for each, frames in people.items():
            bad.write(folder / each / "tonight", frames)
        yield name, run(), kinds
        restore()
    shutil.rmtree(folder / subject)
    yield "a subject lost", run(), {"lost_subjects"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sources", nargs="*", metavar="SOURCE", help=f"of {', '.join(SOURCES)}; by default all"
    )
    parser.add_argument("--method", default="pretrained", help="the one method of each run")
    arguments = parser.parse_args()
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=1, threads_per_worker=1, processes=False, memory_limit=0, **options
    ) as cluster:
        for name in arguments.sources or SOURCES:
            print(f"\n| {name} | outcome | findings |\n|---|---|---|")
            outcomes = Counter()
            with tempfile.TemporaryDirectory() as root:
                nights = measure(SOURCES[name](), [arguments.method], Path(root), cluster.scheduler_address)
                for night, found, right in nights:
                    if right:
                        outcome = "caught" if found & right else "caught as another" if found else "MISSED"
                    else:
                        outcome = "FALSE ALARM" if found else "quiet"
                    outcomes[outcome] += 1
                    print(f"| {night} | {outcome} | {', '.join(sorted(found))} |", flush=True)
            print(f"\n{name}: " + ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()))


if __name__ == "__main__":
    main()
