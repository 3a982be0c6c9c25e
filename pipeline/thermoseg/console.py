"""Printing, asking and quoting commands in ways that suit the user's console, on any system."""

import io
import shlex
import subprocess
import sys


def escape_unprintable_output() -> None:
    """Print an escape such as \\u6f22 for a character that the output's encoding lacks, as stderr does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def can_ask() -> bool:
    """Whether standard input is a console at which somebody can type an answer.

    `isatty` alone does not tell on Windows, where it is also true of the empty device NUL.
    """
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
