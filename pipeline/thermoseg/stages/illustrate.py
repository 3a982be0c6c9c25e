"""The report's pictures, drawn on the workers."""

from thermoseg.stages.context import Context
from thermoseg.stages.view import View


def illustrate(context: Context, view: View) -> None:
    pass
