"""Leaving a record of a run that does not finish."""

import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from obstore.store import ObjectStore

from thermoseg.errors import ThermosegError
from thermoseg.forgetting.names import ForgottenNames
from thermoseg.sources.filesystems.urls import without_secrets
from thermoseg.store.attempts import Attempt
from thermoseg.store.groups import Store
from thermoseg.store.objects import Objects
from thermoseg.store.out import open_store, sharing
from thermoseg.store.runs import Stage, read_removals, run_numbers

LONGEST_REASON = 500


class _ImpatientObjects(Objects):
    """Storage that gives up quickly, so that recording a failure cannot hang in the same outage."""

    def trying_to(self, action: str, patient: bool = True) -> AbstractContextManager[ObjectStore]:  # type: ignore[override]
        return super().trying_to(action, patient=False)


@contextmanager
def attempting(store: Store, stage: Stage, shared: bool = False) -> Iterator[Attempt]:
    """Yield a new attempt, and record in the store any error that stops the run.

    The record needs no lock, so even a run whose source files have vanished leaves one. If `shared`, the
    user's group may change the record.
    """
    attempt = Attempt(stage=stage)
    try:
        yield attempt
    except BaseException as error:
        with suppress(ThermosegError, OSError), sharing(shared):  # the store may be what failed
            _record_failure(store, attempt, error)
        raise


@contextmanager
def reading_a_job(target: str | None, out: str | None, stage: Stage) -> Iterator[None]:
    """Wrap the loading of the job file `target`, and record an error in it as a failed run.

    The record goes into the store of `out`. Without `out`, or if `target` is no job file, nothing is
    recorded.
    """
    try:
        yield
    except ThermosegError as error:
        if out and str(target).lower().endswith(".toml"):
            with suppress(ThermosegError, OSError):
                _record_failure(open_store(out), Attempt(stage=stage), error)
        raise


@contextmanager
def in_progress(store: Store, attempt: Attempt) -> Iterator[None]:
    """Keep the attempt in the store while the run works, so that a killed run leaves a trace.

    The attempt is deleted only if the `with` block ends without an error.
    """
    attempt.after = max(run_numbers(store), default=0)
    attempt.save(store)
    yield
    store.delete(attempt.group)


def _record_failure(store: Store, attempt: Attempt, error: BaseException) -> None:
    """Store the attempt with its outcome, and with the reason unless that names a forgotten person."""
    store = Store(store.url)
    store.objects = _ImpatientObjects(store.url)
    attempt.outcome = "failed" if isinstance(error, Exception) else "interrupted"
    if not store.is_created():
        return
    if not store.has(attempt.group):
        attempt.after = max(run_numbers(store), default=0)
    reason = without_secrets(" ".join(_describe_error(error).splitlines()))[:LONGEST_REASON]
    with suppress(ThermosegError):
        if not any(ForgottenNames(read_removals(store)).find_in(reason)):
            attempt.reason = reason
    attempt.save(store)


def _describe_error(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "Ctrl-C"
    if isinstance(error, SystemExit):
        return "SIGTERM" if error.code == 128 + signal.SIGTERM else f"exit with {error.code}"
    return str(error) if isinstance(error, ThermosegError) else f"{type(error).__name__}: {error}"
