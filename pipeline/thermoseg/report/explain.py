"""Draw the steps that a method recorded on one frame."""

from collections.abc import Sequence
from io import BytesIO
from itertools import cycle
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING
from warnings import catch_warnings, filterwarnings

import numpy as np

from thermoseg.errors import UsageError
from thermoseg.report.colours import BLUE, GREEN, GREY, INK, ORANGE, PINK, RED, SKY
from thermoseg.report.markup import printable, shortened
from thermoseg.report.signatures import is_signed, signed
from thermoseg.segmentation.method import Frame, Mask, Step
from thermoseg.store.out import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMATS = ("png", "svg", "pdf")
PANEL, MARGIN, TITLE = 3.2, 0.42, 0.55  # inches


def draw_steps(title: str, grey: Frame, mask: Mask, steps: Sequence[Step], path: Path) -> None:
    """Save a picture with numbered panels of the frame, each step and the final mask.

    The suffix of `path` gives the format. An empty `steps` means that no face was found.

    Raises a `UsageError` if a file is at `path`, unless that file is empty or is an unedited picture from
    this function.
    """
    form = path.suffix.lower().removeprefix(".")
    if form not in FORMATS:
        raise UsageError(f"{path}: the picture's name must end in .png, .svg or .pdf")
    if not _may_write(path, form):
        raise UsageError(f"{path} is not a picture as explain wrote it: choose another --out, or delete it")
    from matplotlib.figure import Figure

    last_title = f"Mask: {mask.mean():.1%} of the frame" if steps else "No face found: the mask is empty"
    panels = [Step("Frame", grey), *steps, Step(last_title, grey, mask)]
    rows = ceil(len(panels) / 4)
    columns = ceil(len(panels) / rows)
    panel_height = PANEL * min(max(grey.shape[0] / grey.shape[1], 0.5), 1.4)
    width, height = (
        columns * (PANEL + MARGIN) + MARGIN,
        rows * (panel_height + 1.5 * MARGIN) + TITLE + MARGIN / 2,
    )
    figure = Figure((width, height), dpi=110)
    heading = shortened(printable(title), 34 * columns)
    figure.text(
        MARGIN / width, 1 - 0.4 / height, heading, size=13, weight="bold", color=INK, parse_math=False
    )
    for at, step in enumerate(panels):
        row, column = divmod(at, columns)
        left, top = MARGIN + column * (PANEL + MARGIN), TITLE + MARGIN + row * (panel_height + 1.5 * MARGIN)
        axes = figure.add_axes(
            (left / width, 1 - (top + panel_height) / height, PANEL / width, panel_height / height)
        )
        empty = step is not panels[-1] and step.mask is not None and not step.mask.any()
        axes.set_title(
            f"{at + 1}. {step.title}{': none' * empty}", loc="left", size=10, color=INK, parse_math=False
        )
        if step.picture is None:
            _draw_plot(axes, step)
        else:
            _draw_picture(axes, step)
        if step.curves:
            axes.legend(fontsize=7, loc="best" if step.picture is None else "upper right")
    picture = BytesIO()
    with catch_warnings():
        filterwarnings("ignore", "Glyph .* missing")  # a name in a script that the font lacks shows as boxes
        figure.savefig(picture, format=form)
    with replacing(path) as file:
        file.write(signed(picture.getvalue(), form))


def _may_write(path: Path, form: str) -> bool:
    """Whether `path` is absent, empty, or an unedited picture of `explain`, so that writing loses nothing."""
    try:
        content = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return True
    except OSError:  # a folder, or another user's file
        return False
    return not content or is_signed(content, form)


def _draw_picture(axes: "Axes", step: Step) -> None:
    """Draw a step's picture, with the step's mask tinted and its curves on top."""
    assert step.picture is not None
    axes.imshow(step.picture, cmap="gray", vmin=0, vmax=255)
    axes.set_autoscale_on(False)
    axes.set_axis_off()
    axes.set_anchor("NW")
    if step.mask is not None and step.mask.any():
        axes.imshow(step.mask[..., None] * np.array([230, 159, 0, 110], np.uint8))
        height, width = step.mask.shape
        around = np.arange(-1, width + 1), np.arange(-1, height + 1)
        axes.contour(*around, np.pad(step.mask, 1), [0.5], colors=ORANGE, linewidths=0.9)
    for (label, points), colour in zip((step.curves or {}).items(), cycle([SKY, PINK, GREEN])):
        axes.plot(*points.T, color=colour, linewidth=1.8, label=label)


def _draw_plot(axes: "Axes", step: Step) -> None:
    """Draw the curves of a step that has no picture, such as a histogram."""
    for (label, points), colour in zip((step.curves or {}).items(), cycle([BLUE, ORANGE, GREEN, RED])):
        axes.plot(
            *points.T, color=colour, linewidth=1.4, label=label, linestyle="--" if len(points) == 2 else "-"
        )
    axes.margins(x=0)
    axes.locator_params(nbins=5)
    axes.tick_params(labelsize=7, colors=GREY, length=2, pad=2)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
