"""The report."""

from pathlib import Path
from typing import BinaryIO

from thermoseg.stages.results import Results


def write_report(results: Results, file: BinaryIO, folder: Path) -> None:
    pass
