"""Link the faces of a recording into tracks, by where they are and how large and warm. Nobody is recognised.

The rules are those of bodies in a room. A face moves no faster than a person can. A face that is hidden comes
back where it vanished, while the body keeps that place warm. Somebody new arrives from elsewhere. In doubt, a
new track begins, since a split is reported and can be joined, while a mix would pass unseen.

Distances are in face lengths, the longer side of a face's box, which hardly changes as the head turns.
"""

from dataclasses import dataclass, replace
from math import exp, hypot, inf, isnan, log
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from thermoseg.array_types import Doubles
from thermoseg.measures.study.glances import GRID


class Limits(NamedTuple):
    """How far a face may differ from a track, and still continue it."""

    reach: float  # from the line along which the track was moving
    ratio: float  # of the lengths, either way
    degrees: float  # by which most regions have changed


# From one frame to the next, or nearly.
UNMOVED = Limits(0.35, 1.2, 3.0)  # such a face is the same one, unless it has become quite another
PARTLY_HIDDEN = Limits(0.35, 2.0, 1.2)
SWERVE, RUN, FURTHEST = 3.0, 16.0, 3.0  # face lengths a second off a known path and from none, and at most
# After an absence, by what became of the place.
BODY_STAYED = Limits(0.9, 2.0, 1.2)
BODY_SHIFTED = Limits(0.9, 1.5, 1.2)
WALKER_MISSED = Limits(1.5, 1.5, 1.2)
WALKER_NEARER = Limits(1.5, 2.0, 1.2)  # the next in a queue is smaller, so a face may grow more than shrink
HALF_EMPTIED = Limits(0.5, 1.3, 1.0)  # or the face was at the frame's edge, where people come and go
COVERED = Limits(0.35, 1.2, 0.35)  # by something cold; nobody can take a place so fast, exactly and unseen
BACK = Limits(0.35, 1.6, 1.2)  # from behind a passer-by, who may still hide a part
OTHER_SKIN = 0.7  # degrees by which some region differs, as a rule, between two people
WIDENING = 1.3  # of a face's breadth in one step, as when two faces are taken for one

# What gives away a passer-by whose skin is much like the participant's, or who is lost before getting far.
LEAST_WALK = 0.3  # face lengths a second
LEAST_STEP_BACK, WELL_PAST = 0.2, 0.5  # face lengths from the passer-by to the face that is back
LEAST_GAP = 0.2  # degrees between those two faces, as a mean over the regions
GAP_RATIO = 3.0  # of that gap to the one between the participant's faces before and after
NEARLY_AS_LONG, MUCH_LONGER = 0.9, 1.3  # the passer-by's length, as a multiple of the participant's

BLINK_SECONDS = 0.4  # an absence that is too short to tell anything
MISSED_SECONDS = 1.5  # for so long a walker may be missed
COVERED_SECONDS = 4.0  # for so long a place may be cold
LONGEST_ABSENCE = 120.0  # seconds, while the place stays warm
JOLT_MEMORY, MOST_JOLTS = 8.0, 16  # for so many seconds and jolts, a track can be taken back
MOST_ABSENT = 12  # tracks that are waited for, the longest first, so that a frame's cost is bounded
SKIN_RATE = 0.02  # degrees a second that add to every limit
SETTLING_SECONDS = 1.0  # the memory of a track's usual size and warmth
POOR_MATCH = 3.0  # as a cost, where each of place, size and warmth adds about 1 at its limit

BODY_SPAN = 2.5  # the side of the square that holds a head and shoulders
WARM = 0.25  # of the way from the room to the face
STAYED, HALF, LEFT = 0.75, 0.5, 0.2  # shares of the square's warm cells that are still warm


class Sighting(NamedTuple):
    """One face in one frame."""

    row: int  # among the recording's faces
    x: float  # of its middle, in pixels
    y: float
    length: float
    breadth: float  # the shorter side of its box
    is_at_edge: bool
    warmth: list[float]  # of a few regions, in degrees from any fixed zero; NaN where hidden or unknown


class Scenery(NamedTuple):
    """What tracking needs to know of a recording's frames, with a row for each frame in order."""

    seconds: Doubles
    sizes: NDArray[np.int64]  # the frame's width and height
    cells: NDArray[np.float16]  # as in `Glances`


class _Step(NamedTuple):
    """How much a face differs from an earlier one in place, size and warmth."""

    shift: float  # in face lengths
    ratio: float  # of their lengths, at least 1
    degrees: float

    def is_within(self, limits: Limits) -> bool:
        return self.shift <= limits.reach and self.ratio <= limits.ratio and self.degrees <= limits.degrees


@dataclass
class _Track:
    number: int
    frame: int  # of the last sighting
    last: Sighting
    usual_length: float
    usual_warmth: list[float]
    sightings: int = 1
    velocity: tuple[float, float] = (0.0, 0.0)  # pixels a second
    # Since the last sighting: for how long the place has been cold, and the least of it that was warm.
    cold_seconds: float = 0.0
    least_warm: float = 1.0
    body: tuple[tuple[slice, slice], NDArray[np.bool_], float] | None = None  # found when first needed
    has_widened: bool = False  # whether the last face is suddenly much broader, and so may be two
    before_jolts: tuple["_Track", ...] = ()  # the track as it was before each sudden change of its face

    @property
    def is_settled(self) -> bool:
        """Whether the track's speed is known."""
        return self.sightings >= 3

    @property
    def latest_warmth(self) -> list[float]:
        """The last face's warmth, or the usual one for a region that the face hides."""
        pairs = zip(self.last.warmth, self.usual_warmth, strict=True)
        return [usual if isnan(last) else last for last, usual in pairs]


def link_tracks(
    frames: NDArray[np.intp], boxes: Doubles, warmth: Doubles, scenery: Scenery
) -> NDArray[np.int64]:
    """The track of each face, numbered from 1 in order of appearance.

    Each face has a row in three arrays. `frames` has its frame's row in `scenery`, in rising order. `boxes`
    has its left, top, width and height, and `warmth` some of its temperatures, in degrees.
    """
    tracker = _Tracker(scenery, len(frames))
    places = np.column_stack([boxes[:, :2] + boxes[:, 2:] / 2, np.sort(boxes[:, 2:])])
    ends = boxes[:, :2] + boxes[:, 2:]
    is_at_edge = np.any((boxes[:, :2] <= 1) | (ends >= scenery.sizes[frames] - 1), axis=1)
    starts = np.searchsorted(frames, np.arange(len(scenery.seconds) + 1)).tolist()
    for frame in range(len(scenery.seconds)):
        faces = []
        for row in range(starts[frame], starts[frame + 1]):
            x, y, breadth, length = places[row].tolist()
            faces.append(Sighting(row, x, y, length, breadth, is_at_edge.item(row), warmth[row].tolist()))
        tracker.advance(frame, faces)
    return tracker.tracks


class _Tracker:
    def __init__(self, scenery: Scenery, faces: int) -> None:
        self.tracks = np.zeros(faces, np.int64)
        self._scenery = scenery
        self._seconds: list[float] = scenery.seconds.tolist()
        self._open: list[_Track] = []
        self._count = 0

    def advance(self, frame: int, faces: list[Sighting]) -> None:
        """Give each of the next frame's faces a track, old or new, and note that in `tracks`."""
        costs = [[self._cost(track, frame, face) for track in self._open] for face in faces]
        matches = _cheapest_matches(costs)
        pairs = [
            (face, None if at is None else self._open[at]) for face, at in zip(faces, matches, strict=True)
        ]
        # Settled tracks go on first, since where they have got to tells whether they were carried off.
        for face, track in sorted(pairs, key=lambda pair: not (pair[1] and pair[1].is_settled)):
            suspects = [track] if track and track.is_settled else tuple(self._open)
            if any(self._take_back(each, frame, face) for each in suspects):
                continue
            if track:
                self._extend(track, frame, face)
            else:
                self._count += 1
                self._open.append(_Track(self._count, frame, face, face.length, face.warmth))
                self.tracks[face.row] = self._count
        self._open = [track for track in self._open if track.frame == frame or self._may_return(track, frame)]
        if len(self._open) > len(faces) + MOST_ABSENT:
            self._open = sorted(self._open, key=lambda track: (track.frame != frame, -track.sightings))
            del self._open[len(faces) + MOST_ABSENT :]

    def _take_back(self, track: _Track, frame: int, face: Sighting) -> bool:
        """Undo a track's switch to a passer-by if `face` reveals one, and return whether it did.

        If a passer-by is first seen right in front of somebody, that person's track may follow the passer-by.
        The switch shows as a jolt, which is a sudden change of the track's face. It is revealed when `face`
        looks as the face did before the jolt, and lies behind the moving track. The faces since the jolt then
        become a new track, and the old track goes on with `face`.
        """
        recent = [
            each
            for each in track.before_jolts
            if self._seconds[frame] - self._seconds[each.frame] <= JOLT_MEMORY
        ]
        if not recent or (onwards := _step_between(track.last, face)).shift <= LEAST_STEP_BACK:
            return False
        across, down = track.velocity
        if across * (face.x - track.last.x) + down * (face.y - track.last.y) >= 0:  # the face is not behind
            return False
        # One person may sway to and fro as fast, but does not change in warmth meanwhile.
        difference = _widest_gap(track.latest_warmth, face.warmth)
        if onwards.shift <= UNMOVED.reach or (difference < OTHER_SKIN and onwards.degrees < COVERED.degrees):
            recent = [each for each in recent if _has_walked_past(track, each.last, face)]
        limits = BACK._replace(
            degrees=min(max(onwards.degrees, difference / 2, COVERED.degrees), BACK.degrees)
        )
        # Whoever passes in front is nearer, and so not much smaller.
        length = max(track.last.length, track.usual_length)  # the frame's edge may cut the last face
        in_front = (each for each in recent if length * UNMOVED.ratio >= each.last.length)
        fitting = [each for each in in_front if _compare(each, face).is_within(limits)]
        gaps = [_widest_gap(each.last.warmth, face.warmth) for each in fitting]
        if min(gaps, default=inf) > difference:
            return False
        before = [
            each for each, gap in zip(fitting, gaps, strict=True) if gap <= min(gaps) + COVERED.degrees
        ][-1]
        self._count += 1
        since = self.tracks[before.last.row + 1 : max(face.row, track.last.row) + 1]
        since[since == track.number] = self._count
        track.number, track.before_jolts = self._count, ()
        self._open.append(before)
        self._extend(before, frame, face)
        return True

    def _extend(self, track: _Track, frame: int, face: Sighting) -> None:
        elapsed = self._seconds[frame] - self._seconds[track.frame]
        if _is_jolt(track.last, face) and not track.has_widened:
            track.before_jolts = (*track.before_jolts[-MOST_JOLTS:], replace(track, before_jolts=()))
        track.has_widened = face.breadth > WIDENING * track.last.breadth
        self.tracks[face.row] = track.number
        if elapsed > 0 and not track.has_widened:  # the middle of two faces is on neither one's path
            share = 1 - exp(-4 * elapsed / SETTLING_SECONDS) if track.sightings > 1 else 1
            across, down = track.velocity
            track.velocity = (
                across + share * ((face.x - track.last.x) / elapsed - across),
                down + share * ((face.y - track.last.y) / elapsed - down),
            )
        share = 1 - exp(-elapsed / SETTLING_SECONDS)
        track.usual_length += share * (face.length - track.usual_length)
        track.usual_warmth = [
            usual if isnan(now) else now if isnan(usual) else usual + share * (now - usual)
            for usual, now in zip(track.usual_warmth, face.warmth, strict=True)
        ]
        track.frame, track.last, track.sightings = frame, face, track.sightings + 1
        track.cold_seconds, track.least_warm, track.body = 0.0, 1.0, None

    def _may_return(self, track: _Track, frame: int) -> bool:
        """Note how warm an absent face's place still is, and return whether its track stays open.

        It must be called once for each frame in which the track has no face.
        """
        share = self._share_still_warm(track, frame)
        track.least_warm = min(track.least_warm, share)
        if share < LEFT:
            track.cold_seconds += self._seconds[frame] - self._seconds[frame - 1]
        absence = self._seconds[frame] - self._seconds[track.frame]
        return track.cold_seconds <= COVERED_SECONDS and absence <= LONGEST_ABSENCE

    def _cost(self, track: _Track, frame: int, face: Sighting) -> float:
        """How badly a face continues a track, or infinity if it cannot."""
        elapsed = self._seconds[frame] - self._seconds[track.frame]
        absence = self._seconds[frame - 1] - self._seconds[track.frame]
        _, ratio, degrees = _compare(track, face)
        off_path, off_course = _distances_from_path(track, face, min(elapsed, MISSED_SECONDS))
        step = _Step(off_path, ratio, max(0.0, degrees - SKIN_RATE * elapsed))
        if absence > BLINK_SECONDS:
            fits = step.is_within(_limits_after_absence(track, face, absence))
        else:
            fits = any(map(step.is_within, (UNMOVED, PARTLY_HIDDEN, _limits_in_motion(track, elapsed))))
        # A face cannot have gone far while its body is still there.
        if not fits or (off_path > BODY_STAYED.reach and self._share_still_warm(track, frame) > STAYED):
            return inf
        usual, lateness = BODY_SHIFTED, min(absence / MISSED_SECONDS, 1.0)
        return (
            (off_path + min(off_course, 2 * usual.reach) / 2) / usual.reach
            + log(ratio, usual.ratio)
            + step.degrees / usual.degrees
            + lateness
        )

    def _share_still_warm(self, track: _Track, frame: int) -> float:
        """Of the cells that the body warmed when last seen, return the share still warm in `frame`.

        The cells are those of the frame's glance. If the body warmed none, the result lies halfway between
        `LEFT` and `STAYED`.
        """
        if track.body is None:
            track.body = self._body_of(track)
        square, was_warm, threshold = track.body
        if not was_warm.any():  # nothing can be told
            return (STAYED + LEFT) / 2
        return float(np.mean(self._scenery.cells[frame][square][was_warm] > threshold))

    def _body_of(self, track: _Track) -> tuple[tuple[slice, slice], NDArray[np.bool_], float]:
        """Find where a track's body warmed the frame in which the track was last seen.

        Returns a square of the glance's cells round the face, which of those cells are warm, and the lowest
        value that counts as warm.
        """
        width, height = self._scenery.sizes[track.frame].tolist()
        face, cells = track.last, self._scenery.cells[track.frame]

        def cells_within(span: float) -> tuple[slice, slice]:
            reach = span * face.length / 2
            rows, columns = (
                slice(max(0, int((middle - reach) * GRID / side)), int((middle + reach) * GRID / side) + 1)
                for middle, side in ((face.y, height), (face.x, width))
            )
            return rows, columns

        square = cells_within(BODY_SPAN)
        room, head = float(np.quantile(cells[square], 0.15)), float(cells[cells_within(0.5)].max())
        threshold = room + WARM * (head - room)
        return square, cells[square] > threshold, threshold


def _limits_in_motion(track: _Track, seconds: float) -> Limits:
    """Return how far a moving face may differ from its track after `seconds`.

    Nobody turns or stops at once. A new track gets wider limits, since its speed is not known yet.
    """
    if not track.is_settled:
        return Limits(min(BODY_STAYED.reach + RUN * seconds, FURTHEST), 2.0, BODY_STAYED.degrees)
    return Limits(min(0.5 + SWERVE * seconds, FURTHEST), min(1.3 + seconds / 2, 2.0), OTHER_SKIN)


def _limits_after_absence(track: _Track, face: Sighting, seconds: float) -> Limits:
    if track.cold_seconds > MISSED_SECONDS:
        return COVERED
    if track.least_warm > STAYED:
        return BODY_STAYED
    if track.last.is_at_edge or face.is_at_edge:
        return HALF_EMPTIED
    if seconds <= MISSED_SECONDS:
        return WALKER_NEARER if face.length > track.last.length else WALKER_MISSED
    return BODY_SHIFTED if track.least_warm > HALF else HALF_EMPTIED


def _step_between(earlier: Sighting, later: Sighting) -> _Step:
    shift = 2 * hypot(later.x - earlier.x, later.y - earlier.y) / (later.length + earlier.length)
    ratio = max(later.length / earlier.length, earlier.length / later.length)
    return _Step(shift, ratio, _usual_gap(later.warmth, earlier.warmth))


def _compare(track: _Track, face: Sighting) -> _Step:
    """Return how a face differs from a track in place, size and warmth.

    Size and warmth are compared with the track's last face and with its usual one, since either may be odd.
    The smaller difference counts.
    """
    last = _step_between(track.last, face)
    usual = _step_between(track.last._replace(length=track.usual_length, warmth=track.usual_warmth), face)
    return _Step(last.shift, min(last.ratio, usual.ratio), min(last.degrees, usual.degrees))


def _is_jolt(earlier: Sighting, later: Sighting) -> bool:
    """Whether a track's next face is different enough to be somebody else's."""
    return (
        not _step_between(earlier, later).is_within(COVERED)
        or later.breadth > WIDENING * earlier.breadth
        or _widest_gap(earlier.warmth, later.warmth) > OTHER_SKIN
    )


def _has_walked_past(track: _Track, earlier: Sighting, face: Sighting) -> bool:
    """Whether a track's last face belongs to a passer-by, who has walked in front of the track's person.

    `earlier` is the person's face before that, and `face` may be the person's again.
    """
    walker = track.last
    gap, own_gap = (fmean(_gaps(each.warmth, face.warmth)) for each in (walker, earlier))
    has_other_skin = (
        gap >= max(LEAST_GAP, GAP_RATIO * own_gap) and walker.length >= NEARLY_AS_LONG * face.length
    )
    is_nearer = walker.length >= MUCH_LONGER * max(earlier.length, face.length)
    is_well_past = _step_between(walker, face).shift >= WELL_PAST
    is_walking = hypot(*track.velocity) >= LEAST_WALK * walker.length
    return is_walking and (has_other_skin or (is_nearer and is_well_past))


def _gaps(one: list[float], other: list[float]) -> list[float]:
    """Return how much two faces' temperatures differ in each region that both show, smallest first.

    The result is [0] if the faces share no region.
    """
    return sorted(gap for a, b in zip(one, other, strict=True) if not isnan(gap := abs(a - b))) or [0.0]


def _widest_gap(one: list[float], other: list[float]) -> float:
    return _gaps(one, other)[-1]


def _usual_gap(one: list[float], other: list[float]) -> float:
    gaps = _gaps(one, other)
    return (gaps[len(gaps) // 2] + gaps[(len(gaps) - 1) // 2]) / 2


def _distances_from_path(track: _Track, face: Sighting, seconds: float) -> tuple[float, float]:
    """Return a face's distances from a track's expected path, and from that path's end.

    The path is where the track's velocity would take it in `seconds`. Distances are in face lengths.
    """
    across, down = face.x - track.last.x, face.y - track.last.y
    path_across, path_down = (speed * seconds for speed in track.velocity)
    along = (across * path_across + down * path_down) / (path_across**2 + path_down**2 or 1)
    along, length = min(max(along, 0.0), 1.0), (face.length + track.last.length) / 2
    from_line = hypot(across - along * path_across, down - along * path_down)
    return from_line / length, hypot(across - path_across, down - path_down) / length


def _cheapest_matches(costs: list[list[float]]) -> list[int | None]:
    """Match faces (rows) to tracks (columns) at the least total cost, and return each face's track.

    A face that continues no track gets None.
    """
    if len(costs) == 1:
        cheapest = min(costs[0], default=inf)
        return [None if cheapest == inf else costs[0].index(cheapest)]
    if not costs:
        return []
    from scipy.optimize import linear_sum_assignment

    # A face may also begin a track, at the cost of a poor match.
    matches = np.where(np.isinf(costs), inf, np.minimum(costs, POOR_MATCH))
    beginnings = np.full((len(costs), len(costs)), POOR_MATCH + 0.01)
    _, columns = linear_sum_assignment(np.hstack([matches, beginnings]))
    return [column if column < len(costs[0]) else None for column in columns.tolist()]
