"""Watch the camera itself: jumps of the whole view, and the correction that a blackbody gives.

A cell is one of the 16x16 values of a frame's glance. The disc is the circle of pixels in which the user says
that the blackbody lies.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from thermoseg.array_types import Doubles, Indices
from thermoseg.measures.study.glances import GRID, STANDS_OUT_BY, SURROUND, Glances

# A camera that corrects itself takes a second or so to settle. No room warms or cools so fast.
JUMP_DEGREES, JUMP_SECONDS = 0.3, 1.5
# How many of the coldest cells stand for the background, and by how many degrees the quartiles of their
# changes may differ. Fewer cells are tried where people fill most of the view, and must agree better.
BACKGROUND_CELLS = {64: 0.2, 24: 0.1, 12: 0.1}
SHARE_ALIKE = (
    (0.15, 0.3, 1.0, 3.0),
    (0.0, 0.15, 0.2, 0.6),
)  # by degrees of change: the share of cells it needs
PASSING_SECONDS = 5.0
FRAMES_AT_ONCE = 4096

DISC_TOLERANCE = 0.3  # degrees by which a blackbody may move while nothing else does
DISC_DRIFT, MOST_DRIFT = 0.001, 0.5  # degrees a second that add to this while it is hidden, and at most
DISC_MEMORY = 5.0  # seconds
UNEVEN = 0.15  # degrees of SD within the disc, above twice the usual, when something covers part of it
MOST_UNEVEN = 0.4  # degrees of SD within a disc that lies wholly on a blackbody
LEAST_SEEN = 0.2  # of the frames; what is seen more seldom may be somebody who passes a misplaced disc
WORST_CAMERA = 8.0  # degrees of error; a disc that reads further off is not on the blackbody
WHERE_A_DISC_LIES = (
    "Check its place and radius: the disc must lie on an even patch that differs by "
    f"{STANDS_OUT_BY:g} degrees from all round it, and ends within {SURROUND[1]} radii."
)


class Jump(NamedTuple):
    frame: int  # the first that shows it, counted among the frames that were read
    size: float  # in the frames' unit


class ViewLevel(NamedTuple):
    """How far the whole view has risen since the first frame."""

    total: Doubles
    by_jumps: Doubles  # the part that jumps account for
    jumps: list[Jump]


def follow_view_level(glances: Glances, seconds: Doubles, degree: float) -> ViewLevel:
    """Measure how the background's level moves through a recording, and find its sudden jumps.

    `degree` is the size of one degree in the frames' unit. If it is NaN, the level is taken as constant.
    """
    steps = _background_steps(glances, seconds, degree) if np.isfinite(degree) else np.zeros(len(seconds))
    total = np.cumsum(steps)
    ends = np.maximum(
        np.searchsorted(seconds, seconds + JUMP_SECONDS, "right") - 1, np.arange(len(steps)) + 1
    )
    rises = total[np.minimum(ends, len(steps) - 1)] - total
    # Every window that holds a jump is marked, so neighbouring windows of one sign make one jump.
    signs = np.sign(rises) * (np.abs(rises) >= JUMP_DEGREES * degree)
    bounds = np.flatnonzero(np.diff(signs, prepend=0, append=0)).tolist()
    jump_steps, jumps = np.zeros(len(steps)), []
    for first, after in pairwise(bounds):
        if signs[first]:
            frames = np.arange(first + 1, min(ends[after - 1] + 1, len(steps)))
            along = steps[frames] * signs[first]
            steep = frames[along >= along.max() / 3]
            during = slice(steep[0], steep[-1] + 1)
            jump_steps[during] = steps[during]
            jumps.append(Jump(int(steep[0]), float(steps[during].sum())))
    return ViewLevel(total, np.cumsum(jump_steps), jumps)


def _background_steps(glances: Glances, seconds: Doubles, degree: float) -> Doubles:
    """Return how much the background's temperature changed from each frame to the next.

    The result has an entry for each frame, and the first is 0. A change that cannot be read is 0 too, unless
    the background is back within `PASSING_SECONDS`. The whole change is then put in the middle of the gap.
    """
    frames = np.arange(len(seconds))
    steps = np.zeros(len(frames))
    for start in range(1, len(frames), FRAMES_AT_ONCE):
        later = frames[start : start + FRAMES_AT_ONCE]
        steps[later] = _background_change(glances, later - 1, later, degree)
    # Somebody who passes close by hides the background, so the frames before and after are compared.
    bounds = np.flatnonzero(np.diff(np.isnan(steps), prepend=False, append=False))
    steps = np.nan_to_num(steps)
    compared_up_to = 0
    for first, after in bounds.reshape(-1, 2).tolist():
        if (first := max(first, compared_up_to)) >= after:
            continue
        later = frames[after : np.searchsorted(seconds, seconds[first] + PASSING_SECONDS, "right")]
        changes = _background_change(glances, np.full(len(later), first - 1), later, degree)
        if len(known := np.flatnonzero(np.isfinite(changes))):
            compared_up_to = later[known[0]] + 1
            steps[first:compared_up_to] = 0
            steps[(first + compared_up_to - 1) // 2] = changes[known[0]]
    return steps


def _background_change(glances: Glances, earlier: Indices, later: Indices, degree: float) -> Doubles:
    """Return how much the background warmed from each frame in `earlier` to its partner in `later`.

    That is read from the cells that are cold in both frames, and is NaN if those cells disagree. `degree` is
    the size of one degree in the frames' unit.
    """
    before, after = (
        glances.cells[each].reshape(-1, GRID * GRID).astype(np.float32) for each in (earlier, later)
    )
    from_coldest = np.argsort(np.maximum(before, after), axis=1, kind="stable")
    changes = np.take_along_axis(after - before, from_coldest, axis=1)
    shift, found = glances.room[later] - glances.room[earlier], np.full(len(later), np.nan)
    # Something even that covers the lens changes a bare wall's cells alike, but takes the contrast away.
    contrasts = np.sort([np.ptp(before, axis=1), np.ptp(after, axis=1)], axis=0)
    keeps_contrast = 3 * contrasts[0] >= contrasts[1]
    for count, disagreement in BACKGROUND_CELLS.items():
        low, middle, high = np.sort(changes[:, :count], axis=1)[
            :, [count // 4, count // 2, -1 - count // 4]
        ].T
        agree = high - low <= disagreement * degree + np.abs(middle + shift) / 10
        # A coat that takes the wall's place changes the coldest cells alike too, but not the others.
        size = np.abs(middle + shift) / degree
        alike = np.mean(np.abs(changes - middle[:, None]) <= JUMP_DEGREES * degree, axis=1)
        agree &= (alike >= np.interp(size, *SHARE_ALIKE)) & (keeps_contrast | (size < JUMP_DEGREES))
        found = np.where(np.isnan(found) & agree, middle + shift, found)
    return found


class Correction(NamedTuple):
    degrees: Doubles  # to add to each frame's values
    is_seen: NDArray[np.bool_]  # whether the blackbody is


def correct_by_blackbody(glances: Glances, seconds: Doubles, level: ViewLevel, celsius: float) -> Correction:
    """Return the degrees to add to each frame so that the blackbody reads `celsius`, and where it is seen.

    While the blackbody is hidden, the correction is interpolated, and follows the jumps in `level`.

    The disc must be seen, and pass `looks_like_a_blackbody`, in at least the share `LEAST_SEEN` of the
    frames. If not, every correction is 0 and no frame counts as seen. In the remaining frames the disc can
    count as seen without standing out, since somebody may be standing beside it.
    """
    reading = glances.disc[:, 0]
    is_seen = _is_blackbody_seen(glances, seconds, level, celsius)
    if np.mean(is_seen & looks_like_a_blackbody(glances, celsius)) < LEAST_SEEN:
        return Correction(np.zeros(len(reading)), np.zeros(len(reading), bool))
    without_jumps = celsius - reading + level.by_jumps
    bridged = np.interp(seconds, seconds[is_seen], without_jumps[is_seen]) - level.by_jumps
    return Correction(np.where(is_seen, celsius - reading, bridged), is_seen)


def looks_like_a_blackbody(glances: Glances, celsius: float) -> NDArray[np.bool_]:
    """Whether each frame's disc, where the user placed the blackbody, looks like one.

    The disc must be even, read near `celsius`, and stand out from its surroundings.
    """
    return _is_disc_plausible(glances, celsius, MOST_UNEVEN) & glances.stands_out


def _is_disc_plausible(glances: Glances, celsius: float, unevenness: float) -> NDArray[np.bool_]:
    """Whether each frame's disc reads near `celsius`, with an SD of at most `unevenness`."""
    reading, spread, _ = glances.disc.T
    return np.asarray((np.abs(reading - celsius) <= WORST_CAMERA) & (spread <= unevenness))


def _is_blackbody_seen(
    glances: Glances, seconds: Doubles, level: ViewLevel, celsius: float
) -> NDArray[np.bool_]:
    """Whether each frame shows the blackbody, and not something in front of it.

    A camera's error moves the disc's reading together with the rest of the view, but a thing that hides the
    disc does not. So a frame counts if the disc differs by about as much as in nearby frames from the ring
    round it, or from the background's `level`. The check starts at a typical frame in which the disc stands
    out, and runs forwards and backwards in time.
    """
    is_seen = np.zeros(len(seconds), bool)
    spreads = glances.disc[_is_disc_plausible(glances, celsius, np.inf), 1]
    if not len(spreads):
        return is_seen
    candidates = np.flatnonzero(_is_disc_plausible(glances, celsius, 2 * np.median(spreads) + UNEVEN))
    reading, _, ring = glances.disc[candidates].T
    contrast = np.abs(reading - np.where(np.isfinite(ring), ring, glances.room[candidates]))
    clear = np.flatnonzero(contrast >= np.quantile(contrast, 0.95) / 2)
    typical = int(clear[np.argsort(contrast[clear], kind="stable")[len(clear) // 2]])

    times, differences = (
        seconds[candidates].tolist(),
        np.column_stack([reading - ring, reading - level.total[candidates]]),
    )
    for onwards in (range(typical, len(candidates)), range(typical, -1, -1)):
        usual, last_seen = differences[typical].tolist(), times[typical]
        last_agreed = [last_seen] * len(usual)
        for place in onwards:
            time, now = times[place], differences[place].tolist()
            tolerance = DISC_TOLERANCE + min(DISC_DRIFT * abs(time - last_seen), MOST_DRIFT)
            agrees = [abs(one - other) <= tolerance for one, other in zip(now, usual, strict=True)]
            if any(agrees):
                share = min(1, abs(time - last_seen) / DISC_MEMORY)
                is_seen[candidates[place]], last_seen = True, time
                for way, does_agree in enumerate(agrees):
                    if does_agree:
                        usual[way], last_agreed[way] = usual[way] + share * (now[way] - usual[way]), time
                    elif (
                        abs(time - last_agreed[way]) > 2 * DISC_MEMORY
                    ):  # the surroundings have changed for good
                        usual[way] = now[way]
    return is_seen
