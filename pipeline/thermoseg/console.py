"""The user's console, whichever encoding and shell that has."""

import io
import shlex
import subprocess
import sys


def escape_unprintable_output() -> None:
    """Print an escape such as \\u6f22 for a character that the output's encoding lacks, as stderr does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def can_ask() -> bool:
    """Whether somebody can type an answer. To `isatty`, Windows' empty input NUL is a console too."""
    if sys.platform == "win32":
        import win32console

        try:
            win32console.GetStdHandle(win32console.STD_INPUT_HANDLE).GetConsoleMode()
        except win32console.error:
            return False
    return sys.stdin.isatty()


def command_line(*words: str) -> str:
    """The words, quoted for pasting into this system's shell."""
    if sys.platform == "win32":
        return subprocess.list2cmdline(words)
    return shlex.join(words)
