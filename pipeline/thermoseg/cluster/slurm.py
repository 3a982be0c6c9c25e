"""Workers in Slurm jobs, which follow the backlog: more while tasks wait, and none left to idle."""

import re
import shlex
import subprocess
import sys
import time
from contextlib import ExitStack
from importlib.util import find_spec
from math import ceil, inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from dask.utils import parse_bytes
from distributed import Security

from thermoseg.cluster.connection import Connection
from thermoseg.cluster.options import Cluster, Slurm
from thermoseg.cluster.tasks import WORKER_ENVIRONMENT
from thermoseg.errors import ThermosegError, UsageError
from thermoseg.progress import log

DEFAULT_WORKERS = 16
IDLE_SECONDS = 60.0  # longer than the gaps between stages, since a new job may have to queue
MOST_SECONDS_BETWEEN_QUERIES = 20
FRUITLESS_ROUNDS = 3
NEVER_STARTS = re.compile("PartitionTimeLimit|PartitionConfig|PerJob")


class SlurmWorkers:
    def __init__(self, stack: ExitStack, options: Cluster, out: Path | None) -> None:
        if not find_spec("dask_jobqueue"):
            raise UsageError("a Slurm cluster needs dask-jobqueue: pip install 'thermoseg[slurm]'")
        self.slurm, self.timeout = options.slurm or Slurm(), options.timeout
        self.capacity = options.workers or DEFAULT_WORKERS
        self.cores = min(self.slurm.cores, self.capacity)
        self.name = f"thermoseg-{uuid4().hex[:8]}"
        # The nodes write their logs here, so it must be shared. A dry run has no OUT.
        folder = TemporaryDirectory(prefix=".slurm-", dir=out or Path.cwd(), ignore_cleanup_errors=True)
        self.logs = Path(stack.enter_context(folder))
        self.connection, self.security = Connection(stack), Security.temporary()
        interface = self.slurm.scheduler_interface or self.slurm.interface
        try:
            self.scheduler = self.connection.serve(self.security, str(self.logs), interface=interface)
        except ValueError as error:
            raise UsageError(f"cluster.slurm: {error}") from None
        self.connection.connect(self.scheduler.address, self.security, self.timeout)

        self.busy: dict[str, float] = {}  # by job id: when it was submitted, or last had a task
        self.reason, self.has_had_workers = "", False
        self.fruitless, self.least = 0, inf  # the jobs that have ended since the backlog was at its least
        self.looked = self.queried = self.changed = self.hopeful = time.monotonic()
        stack.callback(self._cancel)
        self._submit()

    def expect(self, tasks: int) -> None:
        self.least = inf

    def tend(self) -> None:
        if (now := time.monotonic()) - self.looked < 0.5:
            return
        self.looked = now
        joined, tasks = self.connection.start(self._census).result()
        self.busy |= {job: now for job in self.busy if joined.get(job, True)}
        if tasks < self.least:
            self.fruitless, self.least = 0, tasks
        if joined:
            self.has_had_workers, self.hopeful = True, now
        # Slurm's controller is shared by all its users: ask it only about missing jobs, and ever less often.
        pause = min((now - self.changed) / 4, MOST_SECONDS_BETWEEN_QUERIES)
        if self.busy.keys() - joined.keys() and now - self.queried > pause:
            self._ask_slurm(now)

        wanted = max(1, min(ceil(tasks / self.cores), self.capacity // self.cores))
        for job in [job for job, when in self.busy.items() if now - when > IDLE_SECONDS]:
            if len(self.busy) > wanted:
                self._retire(job)
        while len(self.busy) < wanted and self._submit():
            pass

    def _census(self) -> tuple[dict[str, bool], int]:
        """Whether each job that has joined is at work, and how many tasks could run now."""
        joined: dict[str, bool] = {}
        for worker in self.scheduler.workers.values():
            job = _job_of(worker.name)
            joined[job] = joined.get(job, False) or bool(worker.processing)
        running = sum(len(worker.processing) for worker in self.scheduler.workers.values())
        return joined, running + len(self.scheduler.queued) + len(self.scheduler.unrunnable)

    def _ask_slurm(self, now: float) -> None:
        self.queried = now
        answer = _run("squeue", "--noheader", "--format=%i|%T|%r", f"--name={self.name}")
        if answer.returncode:
            return  # the controller is busy, or restarting
        jobs = {
            job: (state, why) for job, state, why in (row.split("|") for row in answer.stdout.splitlines())
        }
        for job in self.busy.keys() - jobs.keys():
            del self.busy[job]
            self.changed, self.fruitless = now, self.fruitless + 1
            if not self.has_had_workers:
                raise self._unconnected(job)
            if self.fruitless > FRUITLESS_ROUNDS * (len(self.busy) + 1):
                raise ThermosegError(
                    "Slurm's jobs keep ending before any task does: raise `walltime` or `memory_per_core` in "
                    f"[cluster.slurm]. {self._last_words(job)}"
                )
        started = [job for job in self.busy if jobs[job][0] == "RUNNING"]
        if started and now - self.hopeful > self.timeout + MOST_SECONDS_BETWEEN_QUERIES * bool(self.reason):
            raise self._unconnected(started[0])
        if self.busy and not started:
            self.hopeful = now
            self._wait(jobs[next(iter(self.busy))][1])

    def _wait(self, reason: str) -> None:
        if NEVER_STARTS.search(reason):
            raise ThermosegError(
                f"Slurm will never start the jobs ({reason}): [cluster.slurm] exceeds the queue's limits"
            )
        if reason not in (self.reason, "None"):
            log.info("Waiting in Slurm's queue (%s)", reason)
            self.reason = reason

    def _submit(self) -> bool:
        script = job_script(self.slurm, self.cores, self.scheduler.address, self.security, self.timeout)
        output = str(self.logs).replace("%", "%%") + "/%j.log"
        answer = _run("sbatch", "--parsable", f"--job-name={self.name}", f"--output={output}", script=script)
        if not answer.returncode:
            job = answer.stdout.split()[-1].partition(";")[0]
            self.busy[job] = self.changed = self.hopeful = time.monotonic()
        elif self.busy:  # as a rule, a limit on each user's jobs
            self.capacity = len(self.busy) * self.cores
            log.info("Going on with %d workers, since %s", self.capacity, _last_line(answer.stderr))
        else:
            raise ThermosegError(f"cannot start on Slurm: {_last_line(answer.stderr)}")
        return not answer.returncode

    def _retire(self, job: str) -> None:
        def hand_over_results() -> object:
            names = [each.name for each in self.scheduler.workers.values() if _job_of(each.name) == job]
            return self.scheduler.retire_workers(names=names, close_workers=True)

        self.connection.start(hand_over_results).result()
        _run("scancel", job)
        del self.busy[job]

    def _cancel(self) -> None:
        _run("scancel", f"--name={self.name}")

    def _unconnected(self, job: str) -> ThermosegError:
        return ThermosegError(
            f"Slurm started job {job}, but no worker reached {self.scheduler.address}. Check `interface`, "
            f"`prologue` and `python` in [cluster.slurm]. {self._last_words(job)}"
        )

    def _last_words(self, job: str) -> str:
        if not (file := self.logs / f"{job}.log").is_file():
            return f"It left no log: do the nodes share {self.logs.parent}?"
        words = _last_line(file.read_text(errors="replace"))
        return f"Its log ends: {words[:300]}" if words else "Its log is empty."


def job_script(slurm: Slurm, cores: int, address: str, security: Security, timeout: float) -> str:
    """The keys travel in the script, which only its owner can read, and so are never in a shared file."""
    from dask_jobqueue.slurm import SLURMJob

    tls = security.get_tls_config_for_role("worker")
    named = {"CA_FILE": tls["ca_file"], "WORKER__CERT": tls["cert"], "WORKER__KEY": tls["key"]}
    keys = {f"DASK_DISTRIBUTED__COMM__TLS__{name}": value for name, value in named.items()}
    exports = [f"export {name}={shlex.quote(value)}" for name, value in (WORKER_ENVIRONMENT | keys).items()]
    # A worker that retires hands its results over first. Staggered, so that they do not all leave at once.
    margin = min(300, slurm.wall_seconds / 6)
    lifetime = [f"--lifetime={slurm.wall_seconds - margin:.0f}s", f"--lifetime-stagger={margin / 3:.0f}s"]
    job: Any = SLURMJob(  # type: ignore[no-untyped-call]
        address,
        name="job-$SLURM_JOB_ID",
        account=slurm.account,
        queue=slurm.queue,
        cores=cores,
        processes=cores,
        memory=str(cores * parse_bytes(slurm.memory_per_core)),
        walltime=slurm.walltime,
        python=shlex.quote(slurm.python or sys.executable),
        interface=slurm.interface and shlex.quote(slurm.interface),
        protocol="tls://",
        job_script_prologue=[*slurm.prologue, "set +x", *exports],
        job_extra_directives=list(slurm.directives),
        worker_extra_args=[*lifetime, "--no-dashboard", "--dashboard-address=127.0.0.1:0"],
        death_timeout=timeout / 2,  # so that its log says why, by the time that we give up
    )
    return str(job.job_script())


def _job_of(worker_name: object) -> str:
    return str(worker_name).split("-")[1]


def _run(*command: str, script: str = "") -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, input=script, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        return subprocess.CompletedProcess(command, 127, "", f"there is no {command[0]} on this machine")


def _last_line(text: str) -> str:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return ([line for line in lines if re.search("(?i)error|timed out", line)] or lines or [""])[-1]
