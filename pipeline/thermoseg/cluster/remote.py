"""Workers on other machines: behind an existing scheduler, or started through Slurm."""

import logging
import re
import subprocess
import time
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import dask
from dask.utils import parse_bytes
from distributed import Client, Security

from thermoseg.cluster.local import QUIET
from thermoseg.cluster.options import Cluster, Slurm
from thermoseg.cluster.tasks import WORKER_ENVIRONMENT
from thermoseg.errors import ThermosegError, UsageError
from thermoseg.progress import log

DEFAULT_SLURM_WORKERS = 16
SECONDS_BETWEEN_LOOKS = 2


class SchedulerWorkers:
    def __init__(self, stack: ExitStack, options: Cluster) -> None:
        self.options, self.capacity = options, 1
        self.last_seen, self.last_look = time.monotonic(), 0.0
        self.client = stack.enter_context(self._connect(stack))

    def expect(self, tasks: int) -> None:
        pass

    def tend(self) -> None:
        """Give up, saying why, once there has been no worker for too long."""
        if time.monotonic() - self.last_look < SECONDS_BETWEEN_LOOKS:
            return
        self.last_look = time.monotonic()
        threads = sum(self.client.nthreads().values())
        self.capacity = max(self.capacity, threads)
        if threads or self._is_queued():
            self.last_seen = time.monotonic()
        elif time.monotonic() - self.last_seen > self.options.timeout:
            raise ThermosegError(f"no worker connected within {self.options.timeout:g} s: {self._why()}")

    def _is_queued(self) -> bool:
        return False

    def _why(self) -> str:
        return f"start some with `dask worker {self.options.address}`"

    def _connect(self, stack: ExitStack) -> Client:
        address, tls, security = self.options.address, self.options.tls, None
        if tls:
            for file in filter(None, (tls.ca_file, tls.cert, tls.key)):
                if not Path(file).is_file():
                    raise UsageError(f"cluster.tls: {file} is not a file")
            security = Security(
                tls_ca_file=tls.ca_file,
                tls_client_cert=tls.cert,
                tls_client_key=tls.key,
                require_encryption=True,
            )
        try:
            return Client(address, security=security, timeout=self.options.timeout, set_as_default=False)
        except ValueError as error:
            raise UsageError(f"the scheduler's address '{address}': {error}") from None
        except (OSError, RuntimeError) as error:
            raise ThermosegError(
                f"cannot reach the scheduler {address}: {error.__cause__ or error}"
            ) from None


class SlurmWorkers(SchedulerWorkers):
    def __init__(self, stack: ExitStack, options: Cluster, out: Path | None) -> None:
        if not find_spec("dask_jobqueue"):
            raise UsageError("a Slurm cluster needs dask-jobqueue: pip install 'thermoseg[slurm]'")
        # The workers read their keys from here, so it must be shared. A dry run has no OUT.
        self.folder = Path(stack.enter_context(TemporaryDirectory(prefix=".slurm-", dir=out or Path.cwd())))
        self.reason = ""
        super().__init__(stack, options)

    def _connect(self, stack: ExitStack) -> Client:
        from dask_jobqueue import SLURMCluster

        slurm = self.options.slurm or Slurm()
        self.capacity = self.options.workers or DEFAULT_SLURM_WORKERS
        cores = min(slurm.cores, self.capacity)
        # Retired workers finish their task. Staggered, so that they do not all leave at once.
        margin = min(300, slurm.wall_seconds / 6)
        lifetime = [f"--lifetime={slurm.wall_seconds - margin:.0f}s", f"--lifetime-stagger={margin / 3:.0f}s"]
        scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        stack.enter_context(dask.config.set(QUIET | {"temporary-directory": str(self.folder)}))
        try:
            cluster = SLURMCluster(
                job_name="thermoseg",
                account=slurm.account,
                queue=slurm.queue,
                cores=cores,
                processes=cores,
                memory=str(cores * parse_bytes(slurm.memory_per_core)),
                walltime=slurm.walltime,
                python=slurm.python,
                interface=slurm.interface,
                job_script_prologue=[
                    *(f"export {name}={value}" for name, value in WORKER_ENVIRONMENT.items()),
                    *slurm.prologue,
                ],
                job_extra_directives=list(slurm.directives),
                worker_extra_args=[*lifetime, "--no-dashboard", "--dashboard-address=127.0.0.1:0"],
                scheduler_options=scheduler | {"interface": slurm.scheduler_interface or slurm.interface},
                death_timeout=self.options.timeout / 2,  # so that their logs say why, when we give up
                security=True,
                shared_temp_directory=str(self.folder),
                log_directory=str(self.folder),
                silence_logs=logging.CRITICAL,
            )
            self.cluster = stack.enter_context(cluster)
            cluster.scale(jobs=1)
            cluster.sync(cluster._correct_state)  # so that sbatch's refusal is heard
        except (RuntimeError, OSError, ValueError) as error:
            raise ThermosegError(f"cannot start on Slurm: {_last_line(str(error))}") from None
        cluster.adapt(minimum_jobs=1, maximum_jobs=self.capacity // cores, target_duration="250ms")
        return Client(cluster, set_as_default=False)

    def _is_queued(self) -> bool:
        jobs = ",".join(str(job.job_id) for job in list(self.cluster.workers.values()) if job.job_id)
        command = ["squeue", "--noheader", "--format=%T %r", f"--jobs={jobs}"]
        states = subprocess.run(command, capture_output=True, text=True, check=False).stdout.splitlines()
        if not jobs or not states or not all(state.startswith("PENDING") for state in states):
            return False
        if (reason := states[0].partition(" ")[2]) != self.reason:
            log.info("Waiting in Slurm's queue (%s)", reason)
            self.reason = reason
        # Jobs that die at once are replaced by new ones, which must not count as progress.
        return not any(self.folder.glob("*.err")) or not self._last_words()

    def _last_words(self) -> str:
        logs = sorted(self.folder.glob("*.err"), key=lambda path: path.stat().st_mtime)
        text = logs[-1].read_text(errors="replace") if logs else ""
        return "" if "Registered to" in text else _last_line(text)

    def _why(self) -> str:
        said = f"Their log ends: {words}" if (words := self._last_words()) else "They left no log"
        return (
            f"Slurm started the jobs, but they did not reach {self.cluster.scheduler_address}. Check "
            f"`interface`, `prologue` and `python` in [cluster.slurm], and that the nodes share OUT. {said}"
        )


def _last_line(text: str) -> str:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return ([line for line in lines if re.search("(?i)error|timed out", line)] or lines or [""])[-1]
