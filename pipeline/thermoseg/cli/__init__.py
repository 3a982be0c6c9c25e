"""The command line. Each command parses its arguments, calls `thermoseg.commands`, and prints the result.

`running`, `inspecting`, `labelling` and `upkeep` hold the commands, `options` the arguments that several
commands share, and `printing` the output. A command imports what it needs only when called, so that
`--help` is instant. The docstring of a command is its help text.
"""

import gc
import logging
import os
import signal
import sys
from typing import Annotated

import typer

import thermoseg
from thermoseg.cli import inspecting, labelling, running, upkeep
from thermoseg.console import escape_unprintable_output
from thermoseg.errors import ThermosegError
from thermoseg.progress import log

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for commands in (running, labelling, inspecting, upkeep):
    app.add_typer(commands.app)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"thermoseg {thermoseg.__version__}")
        raise typer.Exit


@app.callback(
    epilog="Exit status: 0 done, 1 failed, 2 bad usage, 3 done but some files failed, 4 a gate failed."
)
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Segment, score and verify thermal face images."""


def _spare_start_up() -> None:
    """Make the command start sooner, by turning off work of Python's and NumPy's that it does not need."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # tasks use no more, and idle threads spin
    # Imports and listings make many lasting objects, which are slow to scan. The first scan waits longest.
    gc.set_threshold(500_000)
    gc.callbacks.append(lambda *_: gc.set_threshold(100_000))


def main() -> None:
    """Run the command in `sys.argv`.

    An error of the user's or of the system becomes one line and an exit status.
    """
    _spare_start_up()
    escape_unprintable_output()
    handler = logging.StreamHandler()
    handler.setFormatter(
        logging.Formatter("%(message)s" if sys.stderr.isatty() else "%(asctime)s %(message)s", "%X")
    )
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    # A timer or Slurm stops a job with SIGTERM: unwind, so that its workers and its lease go too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="thermoseg", windows_expand_args=False)  # a glob or a $ in an argument stays as typed
    except (ThermosegError, OSError) as error:
        if os.environ.get("THERMOSEG_TRACEBACK"):
            raise
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        print(f"thermoseg: {' '.join(message.splitlines())}", file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))
    finally:
        gc.freeze()  # or Python would search all the libraries' objects for garbage, just before it exits
