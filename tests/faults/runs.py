"""Runs of the real command, in processes that can be watched and killed."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import psutil

from tests.servers import wait_for
from thermoseg.phantoms import write_dataset
from thermoseg.results.runs import Results
from thermoseg.store.groups import METADATA, Kind
from thermoseg.store.objects import backend
from thermoseg.store.out import open_store

MARK = "THERMOSEG_TEST_RUN"  # inherited by every process that a command starts
KILLED = 1 if sys.platform == "win32" else -signal.SIGKILL  # the status after `kill`
WORK = (Kind.BLOCK, Kind.REFERENCE, Kind.RESULT)
# A method that holds the run mid-way: it makes the file `begun`, and waits for the file `go`.
HELD = """
import pathlib, time

def held(frame):
    folder = pathlib.Path({folder!r})
    (folder / "begun").touch()
    while not (folder / "go").exists():
        time.sleep(0.02)
    return frame > 128
"""


def draw(folder):
    write_dataset(folder, subjects=3, frames=4)
    return folder


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps(value, default=str)


def local(workers):
    """A cluster that starts even for a small job."""
    return {"kind": "local", "workers": workers}


def write_job(folder, dataset, **keys):
    folder.mkdir(exist_ok=True)
    job = {"out": "out", "block_frames": 3, "select": ["pavlidis", "method2"], "cluster": local(1)}
    job |= {"datasets": {"faces": {"path": dataset}}} | keys
    (folder / "job.toml").write_text("".join(f"{key} = {toml(value)}\n" for key, value in job.items()))
    return folder / "job.toml"


def write_held_job(folder, dataset, **keys):
    methods = {"select": ["method2", "held"], "methods": {"held": {"function": "holding:held"}}}
    job = write_job(folder, dataset, **methods, **keys)
    (folder / "holding.py").write_text(HELD.format(folder=str(folder)))
    return job


def _heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background shell ignores it


class Command(subprocess.Popen):
    def __init__(self, *arguments, program=(sys.executable, "-m", "thermoseg"), **environment):
        self.mark = uuid4().hex
        super().__init__(
            list(map(str, [*program, *arguments])),
            env=os.environ | {MARK: self.mark} | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=None if sys.platform == "win32" else _heed_ctrl_c,
        )

    def __exit__(self, *error):
        self.kill()
        super().__exit__(*error)

    def family(self):
        """Its live processes, orphans included."""
        found = psutil.process_iter(["environ"])
        return [each for each in found if (each.info["environ"] or {}).get(MARK) == self.mark]

    def reach(self, file):
        wait_for(lambda: file.exists() or self.poll() is not None, file)
        assert file.exists(), self.stderr.read()

    def finish(self, status=0):
        """What it said besides its progress, once it has ended and left no process."""
        with self:
            self.printed, log = self.communicate(timeout=240)
        assert status in (None, self.returncode), log
        wait_for(lambda: not self.family(), "its processes to end", 20)
        return [line for line in log.splitlines() if not line[:2].isdigit()]

    def failure(self, status=1):
        lines = self.finish(status)
        assert len(lines) == 1, lines
        return lines[0]


def succeed(*arguments, **options):
    command = Command(*arguments, **options)
    assert (said := command.finish()) == [], said
    return command.printed


def outcome(out):
    """Every mask, measure and figure of the latest run, times aside."""
    results = Results.find(open_store(out))
    view = results.view(None)
    masks = {}
    for method in view.methods:
        scores = view.scores(method)
        masks[method] = [
            hash(m.tobytes()) for m in results.store.pictures(scores["result"], scores["result_row"])
        ]

    def timeless(value):
        if not isinstance(value, dict):
            return value
        kept = (key for key in value if "seconds" not in key and key not in ("computed", "reused"))
        return {key: timeless(value[key]) for key in kept}

    return masks, results.per_frame.drop(columns="seconds").to_csv(), timeless(results.summary["datasets"])


def finished_groups(url):
    """When each whole block, and each whole group of masks, was written."""
    if "://" not in str(url) and not Path(url).is_dir():
        return {}
    return {
        item["path"]: (item["last_modified"], item["e_tag"])
        for kind in WORK
        for item in backend(str(url)).list(kind).collect()
        if item["path"].split("/")[2:] == [METADATA]
    }


def recover(job, url, expected):
    """Run again, to a clean run's results, without writing a finished group again. Counts those."""
    kept = finished_groups(url)
    succeed("evaluate", job)
    again = kept.items() - finished_groups(url).items()
    assert not again, f"written again: {sorted(again)}"
    assert outcome(job.parent / "out") == expected
    return len(kept)


class Kills:
    """Trials that each kill -9 the client or a worker, and compare what follows with a clean run."""

    def __init__(self, folder):
        self.folder, self.dataset = folder, draw(folder / "faces")
        for name in ("warm", "clean"):  # the first may have to compile
            command = self._start(name)[1]
            start = time.monotonic()
            assert command.finish() == []
        self.seconds, self.expected = time.monotonic() - start, outcome(folder / "clean/out")

    def trial(self, victim, share):
        """Kill after this share of a clean run's time. Counts the groups kept; None if it came too late."""
        job, command = self._start(uuid4().hex)
        with command:
            time.sleep(share * self.seconds)
            if victim == "client":
                command.kill()
                said, hit = command.finish(None), command.returncode == KILLED
            else:
                hit, client = False, psutil.Process(command.pid)
                while not hit and command.poll() is None:
                    time.sleep(0.01)
                    with suppress(psutil.NoSuchProcess, IndexError):
                        client.children()[0].kill()
                        hit = True
                said = command.finish()  # the run itself must get over it
        assert said == [], said
        kept = recover(job, job.parent / "out/store.zarr", self.expected)
        return kept if hit else None

    def _start(self, name):
        """The clock starts with the first write: a kill during the imports before it would show nothing."""
        job = write_job(self.folder / name, self.dataset, cluster=local(2))
        command = Command("evaluate", job, TMPDIR=str(self.folder))
        command.reach(job.parent / "out")
        return job, command
