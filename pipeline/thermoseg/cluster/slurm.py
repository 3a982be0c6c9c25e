"""Workers in Slurm jobs. More jobs are submitted while tasks wait, and idle jobs are ended."""

import re
import time
from contextlib import ExitStack
from itertools import count
from math import ceil, inf
from pathlib import Path
from tempfile import TemporaryDirectory

from thermoseg.cluster.connection import Connection
from thermoseg.cluster.interfaces import default_place
from thermoseg.cluster.options import Cluster, Slurm
from thermoseg.cluster.sbatch import RefusedError, SlurmJob, SlurmQueue, error_line, job_script
from thermoseg.cluster.tls import Security
from thermoseg.errors import ThermosegError, UsageError
from thermoseg.progress import log

DEFAULT_WORKERS = 16
IDLE_SECONDS = 60.0  # longer than the gaps between stages, since a new job may have to queue
SECONDS_BETWEEN_LOOKS = 0.5
MOST_SECONDS_BETWEEN_QUERIES = 20
SECONDS_TO_SUBMIT_THE_FIRST = 5  # a refusal at the start is more likely a wrong setting than a passing fault
FRUITLESS_ROUNDS = 3  # so many times may all jobs end before any task does
NEVER_STARTS = re.compile("PartitionTimeLimit|PartitionConfig|PerJob")


class SlurmWorkers:
    """A scheduler in this process, with workers in Slurm jobs.

    Each job gets a name such as "job3", which its workers and its log bear too. Slurm's ids would not do,
    since two clusters may give the same id.
    """

    def __init__(self, stack: ExitStack, options: Cluster, out: Path | None) -> None:
        self.slurm = options.slurm or Slurm()
        self.timeout = options.timeout
        self.capacity = options.workers or DEFAULT_WORKERS
        self.cores = min(self.slurm.cores, self.capacity)
        self.queue = SlurmQueue(self.slurm)
        # The nodes write their logs here, so it must be shared. A dry run has no OUT.
        folder = TemporaryDirectory(prefix=".slurm-", dir=out or Path.cwd(), ignore_cleanup_errors=True)
        self.logs = Path(stack.enter_context(folder))
        self.connection = Connection(stack)
        self.security = Security.temporary()
        interface = self.slurm.scheduler_interface or self.slurm.interface
        place = {"interface": interface} if interface else default_place()
        try:
            self.scheduler = self.connection.serve(self.security, str(self.logs), **place)
        except ValueError as error:
            raise UsageError(f"cluster.slurm: {error}") from None
        self.connection.connect(self.scheduler.address, self.security, self.timeout)
        stack.callback(self.queue.cancel_all)

        self.names = (f"job{number}" for number in count())
        self.jobs: dict[str, SlurmJob] = {}
        self.busy_at: dict[str, float] = {}  # when each job last had a task, or had not yet joined
        self.has_had_workers = False
        self.waiting_reason = ""
        self.least_backlog = inf
        self.fruitless_jobs = 0  # the jobs that have ended since the backlog last fell

        now = time.monotonic()
        self.looked_at = now  # when the scheduler was last looked at
        self.queried_at = now  # when squeue was last run
        self.changed_at = now  # when a job was last submitted, or ended
        self.hopeful_at = now  # when there last was a worker, or a good reason to have none
        self.refused_since: float | None = None  # since when sbatch has refused every job
        self.submit_at = now  # the earliest time to submit another job
        self._submit()

    def expect(self, tasks: int) -> None:
        self.least_backlog = inf

    def tend(self) -> None:
        """Submit or end jobs to suit the backlog, which is the number of tasks that could run now."""
        now = time.monotonic()
        if now - self.looked_at < SECONDS_BETWEEN_LOOKS:
            return
        self.looked_at = now
        is_busy, backlog = self.connection.start(self._count_work).result()
        self.busy_at |= {name: now for name in self.jobs if is_busy.get(name, True)}
        if backlog < self.least_backlog:
            self.least_backlog = backlog
            self.fruitless_jobs = 0
        if is_busy:
            self.has_had_workers = True
            self.hopeful_at = now
        if self.jobs.keys() - is_busy.keys() and now - self.queried_at > _seconds_to_pause(
            now - self.changed_at
        ):
            self._look_for_missing_jobs(now)

        wanted = max(1, min(ceil(backlog / self.cores), self.capacity // self.cores))
        idle = [name for name in self.jobs if now - self.busy_at[name] > IDLE_SECONDS]
        while idle and len(self.jobs) > wanted:
            self._retire(idle.pop())
        while len(self.jobs) < wanted and now >= self.submit_at:
            self._submit()

    def _count_work(self) -> tuple[dict[str, bool], int]:
        """Return whether each connected Slurm job has a task, by the job's name, and a count of tasks.

        The count is of the tasks that are running, or that wait only for a worker.
        """
        is_busy: dict[str, bool] = {}
        for worker in self.scheduler.workers.values():
            name = _job_of(worker.name)
            is_busy[name] = is_busy.get(name, False) or bool(worker.processing)
        running = sum(len(worker.processing) for worker in self.scheduler.workers.values())
        return is_busy, running + len(self.scheduler.queued) + len(self.scheduler.unrunnable)

    def _look_for_missing_jobs(self, now: float) -> None:
        """Drop the Slurm jobs that have ended from the list, and raise if no worker is likely to come."""
        self.queried_at = now
        statuses = self.queue.statuses()
        if statuses is None:
            return
        for name in [name for name, job in self.jobs.items() if job not in statuses]:
            if not self.has_had_workers:
                raise self._unconnected_error(name)
            self.changed_at = now
            self.fruitless_jobs += 1
            if self.fruitless_jobs > FRUITLESS_ROUNDS * len(self.jobs):
                raise ThermosegError(
                    "Slurm's jobs keep ending before any task does: raise `walltime` or `memory_per_core` in "
                    f"[cluster.slurm]. {self._quote_log(name)}"
                )
            self._drop_job(name)

        running = [name for name, job in self.jobs.items() if statuses[job].state == "RUNNING"]
        # A job that had to queue may have started at any time since the query before.
        patience = self.timeout + (MOST_SECONDS_BETWEEN_QUERIES if self.waiting_reason else 0)
        if running and now - self.hopeful_at > patience:
            raise self._unconnected_error(running[0])
        if self.jobs and not running:
            self.hopeful_at = now
            oldest = next(iter(self.jobs.values()))
            self._report_waiting(statuses[oldest].reason)

    def _report_waiting(self, reason: str) -> None:
        """Tell the user why the jobs wait in the queue, or raise an error if the jobs can never start."""
        if NEVER_STARTS.search(reason):
            raise ThermosegError(
                f"Slurm will never start the jobs ({reason}): [cluster.slurm] exceeds the queue's limits"
            )
        if reason not in (self.waiting_reason, "None"):
            log.info("Waiting in Slurm's queue (%s)", reason)
            self.waiting_reason = reason

    def _submit(self) -> None:
        name = next(self.names)
        script = job_script(self.slurm, name, self.cores, self.scheduler.address, self.security, self.timeout)
        try:
            self.jobs[name] = self.queue.submit(script, self.logs / f"{name}.log")
        except RefusedError as refusal:
            self._put_off_submitting(str(refusal))
        else:
            self.busy_at[name] = self.changed_at = self.hopeful_at = time.monotonic()
            self.refused_since = None

    def _put_off_submitting(self, words: str) -> None:
        """Plan another try after `sbatch` refused a job, since a busy controller or a limit may pass.

        `words` say why the job was refused. Raises an error if no job is left, and the refusals have gone on
        for too long.
        """
        now = time.monotonic()
        if self.refused_since is None:
            self.refused_since = now
            if self.jobs:
                log.info("Going on with %d workers for now, since %s", len(self.jobs) * self.cores, words)
        patience = self.timeout if self.has_had_workers else SECONDS_TO_SUBMIT_THE_FIRST
        if not self.jobs and now - max(self.refused_since, self.changed_at) > patience:
            raise ThermosegError(f"cannot start on Slurm: {words}")
        self.submit_at = now + SECONDS_BETWEEN_LOOKS + _seconds_to_pause(now - self.refused_since)

    def _retire(self, name: str) -> None:
        """End an idle job, after its workers have handed their results to other workers."""

        def hand_over_results() -> object:
            names = [each.name for each in self.scheduler.workers.values() if _job_of(each.name) == name]
            return self.scheduler.retire_workers(names=names, close_workers=True)

        self.connection.start(hand_over_results).result()
        self.queue.cancel(self.jobs[name])
        self._drop_job(name)

    def _drop_job(self, name: str) -> None:
        del self.jobs[name], self.busy_at[name]

    def _unconnected_error(self, name: str) -> ThermosegError:
        """Return the error for a job that started, but whose workers never reached the scheduler."""
        return ThermosegError(
            f"Slurm started job {self.jobs[name].id}, but no worker reached {self.scheduler.address}. "
            f"Check `interface`, `prologue` and `python` in [cluster.slurm]. {self._quote_log(name)}"
        )

    def _quote_log(self, name: str) -> str:
        """Return a sentence for an error message, which quotes the last error or line of a job's log."""
        file = self.logs / f"{name}.log"
        if not file.is_file():
            return f"It left no log: do the nodes share {self.logs.parent}?"
        words = error_line(file.read_text(errors="replace"))
        return f"Its log ends: {words[:300]}" if words else "Its log is empty."


def _seconds_to_pause(seconds_unchanged: float) -> float:
    """Return the seconds to wait before asking Slurm again.

    All users share Slurm's controller, so the controller is asked ever less often while nothing changes.
    """
    return min(seconds_unchanged / 4, MOST_SECONDS_BETWEEN_QUERIES)


def _job_of(worker_name: object) -> str:
    return str(worker_name).partition("-")[0]
