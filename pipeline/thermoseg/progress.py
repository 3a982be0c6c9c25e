"""Progress: a bar on a terminal, and plain lines in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger("thermoseg")
SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int, int], None]]:
    """Yield a function to call with the work done, and the work in all."""
    if sys.stderr.isatty():
        from rich import progress as rich
        from rich.console import Console

        title = rich.TextColumn("{task.description}", markup=False)
        columns = (title, rich.BarColumn(), rich.TaskProgressColumn(), rich.TimeRemainingColumn(True, True))
        with rich.Progress(*columns, console=Console(stderr=True)) as bars:
            bar = bars.add_task(label, total=total)
            yield lambda done, total: bars.update(bar, completed=done, total=total)
        return

    log.info("%s", label)
    last_line = time.monotonic()

    def write_line(done: int, total: int) -> None:
        nonlocal last_line
        if time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
            log.info("%s: %d%%", label, 100 * done / total)
            last_line = time.monotonic()

    yield write_line


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
