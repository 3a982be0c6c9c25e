"""The package's logger, and progress shown on a terminal, in a notebook, or as plain lines in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger("thermoseg")
SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int, int], None]]:
    """Show the progress of the work called `label`. Yields a function to call with (done, total)."""
    if sys.stderr.isatty():
        from rich import progress as rich
        from rich.console import Console

        title = rich.TextColumn("{task.description}", markup=False)
        columns = (title, rich.BarColumn(), rich.TaskProgressColumn(), rich.TimeRemainingColumn(True, True))
        with rich.Progress(*columns, console=Console(stderr=True)) as bars:
            bar = bars.add_task(label, total=total)
            yield lambda done, total: bars.update(bar, completed=done, total=total)
        return

    if type(sys.stderr).__module__.startswith("ipykernel."):  # a notebook, where rich's bar needs widgets
        with _percent_on_one_line(label) as show_percent:
            yield show_percent
        return

    log.info("%s", label)
    last_line = time.monotonic()

    def write_line(done: int, total: int) -> None:
        nonlocal last_line
        if time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
            log.info("%s: %d%%", label, 100 * done / total)
            last_line = time.monotonic()

    yield write_line


@contextmanager
def _percent_on_one_line(label: str) -> Iterator[Callable[[int, int], None]]:
    shown = None

    def show_percent(done: int, total: int) -> None:
        nonlocal shown
        if shown != (percent := 100 * done // max(total, 1)):
            sys.stderr.write(f"\r{label}: {percent}%")
            shown = percent

    show_percent(0, 1)
    try:
        yield show_percent
    finally:
        sys.stderr.write("\n")


def counted(number: int, noun: str) -> str:
    """A number with its noun, such as "1 frame" or "1,200 frames"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
