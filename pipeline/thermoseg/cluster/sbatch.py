"""Run Slurm's commands, and write the script that a job runs.

dask-jobqueue writes the script, but its `SLURMCluster` is not used. That class would put the TLS keys in
files, drop the cluster from a job's id, and wait for ever for a job that ends before its workers connect.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from dask.utils import parse_bytes

from thermoseg.cluster.options import Slurm
from thermoseg.cluster.tasks import WORKER_ENVIRONMENT
from thermoseg.cluster.tls import Security
from thermoseg.errors import ThermosegError, UsageError, install_command


class RefusedError(Exception):
    """`sbatch` refused a job. The error's text is the reason that `sbatch` gave."""


class SlurmJob(NamedTuple):
    """A job that Slurm has accepted."""

    id: str
    cluster: str  # empty, unless `sbatch` was told to choose among clusters


class JobStatus(NamedTuple):
    """What `squeue` says of a job."""

    state: str  # such as PENDING or RUNNING
    reason: str  # why the job waits, or "None"


class SlurmQueue:
    """Submits, lists and cancels the Slurm jobs of one run, which all share one job name."""

    def __init__(self, slurm: Slurm) -> None:
        if not find_spec("dask_jobqueue"):
            raise UsageError(f"a Slurm cluster needs dask-jobqueue: run {install_command('dask-jobqueue')}")
        for program in ("sbatch", "squeue", "scancel"):
            if not shutil.which(program):
                raise ThermosegError(f"cannot start on Slurm: there is no {program} on this machine")
        self.name = f"thermoseg-{uuid4().hex[:8]}"
        self.clusters: set[str] = set()
        self.environment = _environment(slurm)

    def submit(self, script: str, log: Path) -> SlurmJob:
        """Submit a job whose output goes to the file `log`, or raise `RefusedError`."""
        output = str(log).replace("%", "%%")
        answer = self._run(
            "sbatch", "--parsable", f"--job-name={self.name}", f"--output={output}", script=script
        )
        if answer.returncode:
            raise RefusedError(error_line(answer.stderr))
        number, _, cluster = answer.stdout.split()[-1].partition(";")
        self.clusters.add(cluster)
        return SlurmJob(number, cluster)

    def statuses(self) -> dict[SlurmJob, JobStatus] | None:
        """Return the status of each job that has not ended, or None if Slurm's controller is busy."""
        found = {}
        for cluster in self.clusters:
            # Without --all, jobs in hidden partitions are left out.
            options = ["--all", "--noheader", "--format=%i|%T|%r", f"--name={self.name}"]
            answer = self._run("squeue", *options, cluster=cluster)
            if answer.returncode:
                return None
            for number, state, reason in re.findall(r"^(\d+)\|(\w+)\|(.*)$", answer.stdout, re.MULTILINE):
                found[SlurmJob(number, cluster)] = JobStatus(state, reason)
        return found

    def cancel(self, job: SlurmJob) -> None:
        self._run("scancel", job.id, cluster=job.cluster)

    def cancel_all(self) -> None:
        """Cancel the run's jobs by name, since an interrupted `sbatch` may have left a job of unknown id."""
        for cluster in self.clusters or {""}:
            self._run("scancel", f"--name={self.name}", cluster=cluster)

    def _run(
        self, program: str, *arguments: str, cluster: str = "", script: str = ""
    ) -> subprocess.CompletedProcess[str]:
        where = [f"--clusters={cluster}"] if cluster else []
        command = [program, *where, *arguments]
        return subprocess.run(
            command, input=script, env=self.environment, capture_output=True, text=True, check=False
        )


def _environment(slurm: Slurm) -> dict[str, str]:
    """Return the user's environment without the variables that hide jobs or overrule [cluster.slurm]."""
    overruling = {"SBATCH_TIMELIMIT", "SBATCH_MEM_PER_NODE", "SBATCH_ARRAY_INX", "SBATCH_WAIT"}
    if slurm.account:
        overruling.add("SBATCH_ACCOUNT")
    if slurm.queue:
        overruling.add("SBATCH_PARTITION")
    return {
        name: value
        for name, value in os.environ.items()
        if name not in overruling and not name.startswith(("SQUEUE_", "SCANCEL_"))
    }


def job_script(slurm: Slurm, name: str, cores: int, address: str, security: Security, timeout: float) -> str:
    """Return a Slurm job's script, which starts `cores` workers for the scheduler at `address`.

    A single worker is called `name`, and several are called `name-0`, `name-1` and so on. The TLS keys travel
    in the script, which only its owner can read, and so are never in a shared file.
    """
    from dask_jobqueue.slurm import SLURMJob

    tls = security.get_tls_config_for_role("worker")
    variables = WORKER_ENVIRONMENT | {
        "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": tls["ca_file"],
        "DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT": tls["cert"],
        "DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY": tls["key"],
        # A worker's memory is its libraries and its one task, so a pause would free none, and never end.
        "DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE": "False",
    }
    exports = [f"export {variable}={shlex.quote(value)}" for variable, value in variables.items()]
    # A worker that retires hands its results over first. Staggered, so that they do not all leave at once.
    margin = min(300, slurm.wall_seconds / 6)
    lifetime = [f"--lifetime={slurm.wall_seconds - margin:.0f}s", f"--lifetime-stagger={margin / 3:.0f}s"]
    job: Any = SLURMJob(  # type: ignore[no-untyped-call]
        address,
        name=name,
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
        death_timeout=timeout / 2,  # so that the job's log says why before the client gives up
    )
    return str(job.job_script())


def error_line(text: str) -> str:
    """Return the last line of `text` that speaks of an error, or else the last line."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    errors = [line for line in lines if re.search("(?i)error|timed out", line)]
    return (errors or lines or [""])[-1]
