"""What a sign may look at in one shard, and what the sign answers."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from thermoseg.array_types import Booleans, Doubles
from thermoseg.measures.scales import Scale
from thermoseg.stages.measure.faces import scales_of
from thermoseg.stages.sketch import Sketches, unpack_sketches
from thermoseg.stages.view import Positions, View

FROZEN_FRAMES = 8  # in a row; live cameras repeat a frame, or pause, for less
# Of the contrast: compression moves a sketch's cell by half of this, and somebody sitting still by twice.
STILL = 0.003
DITHER = 3  # counts, over which a pixel of a frozen frame may range
CUT = 0.1  # of the contrast: the mean change of the sketch's cells at which a new shot begins


class SignValues(NamedTuple):
    """One sign's numbers for the frames of one shard."""

    # A number or a truth value for each row of the catalogue; NaN leaves a frame out. Frames are counted by
    # value, so round measurements, as `ShardFrames.median_by_shot` does.
    values: NDArray[Any]
    # What gave the numbers, such as a method or a unit: one text for all frames, or one for each. Only
    # numbers of the same source are compared.
    source: str | NDArray[np.str_] = ""


class ShardFrames:
    """The frames of one shard, with the facts that several signs need. Arrays have a row for each frame."""

    def __init__(self, view: View, judged_rows: Positions, copy_rows: Sequence[int] | Positions = ()) -> None:
        self.view = view  # which has the catalogue, the methods' scores and the dataset's settings
        self.judged_rows = judged_rows  # the frames that will be counted, such as those that are new
        self.copy_rows = copy_rows  # the frames that are known to repeat a frame of another shard

    @cached_property
    def sketches(self) -> Sketches:
        """A few numbers that sum up each frame's pixels."""
        return unpack_sketches(self.view.catalogue["sketch"].tolist())

    @cached_property
    def has_face(self) -> Booleans:
        return np.asarray(~self.view.flags["no_face"].to_numpy(bool))

    @cached_property
    def is_flat(self) -> Booleans:
        """Whether each frame has no contrast at all. Such a frame is never flagged as frozen or repeated."""
        return np.asarray(self.sketches.contrast == 0)

    @cached_property
    def picture_numbers(self) -> Positions:
        """A number for each frame. Frames with the same pixels have the same number."""
        return np.asarray(pd.factorize(self.view.catalogue["frame_key"])[0])

    @cached_property
    def scales(self) -> list[Scale]:
        """How each frame's own values convert to degrees, counts or grey levels."""
        return scales_of(self.view)

    @cached_property
    def units(self) -> NDArray[np.str_]:
        """The unit of each frame's scale, such as "C" or "levels"."""
        return np.array([scale.unit for scale in self.scales])

    @cached_property
    def shot_numbers(self) -> Positions:
        """The number of each frame's shot: frames in a row, of one recording or folder, that look alike."""
        catalogue = self.view.catalogue
        files = zip(catalogue["path"].tolist(), catalogue["count"].tolist(), strict=True)
        recordings_or_folders = [path if frames > 1 else path.rpartition("/")[0] for path, frames in files]
        origins, _ = pd.factorize(np.array(recordings_or_folders, object))
        # An empty view has little contrast, so changes are weighed against that of the frames with somebody.
        face_contrast = pd.Series(self.sketches.contrast).where(self.has_face)
        usual_contrast = face_contrast.groupby(origins).transform("median").to_numpy()
        changes = np.abs(np.diff(self.sketches.cells, axis=0)).mean(axis=1)
        steps = np.maximum(
            1, np.diff(catalogue["number"].to_numpy())
        )  # more changes where frames are skipped
        continues_shot = (changes < CUT * steps * usual_contrast[1:]) & (np.diff(origins) == 0)
        return np.cumsum(np.append(False, ~continues_shot))

    @cached_property
    def is_frozen(self) -> Booleans:
        """Whether each frame is one of `FROZEN_FRAMES` or more in a row in which nothing moves."""
        frames, sketches = len(self.picture_numbers), self.sketches
        if frames < FROZEN_FRAMES:
            return np.zeros(frames, bool)
        starts = slice(frames - FROZEN_FRAMES + 1)  # the first frame of each window
        tolerance = STILL * sketches.contrast[starts]
        # An empty room does not move either.
        is_still = self.has_face[starts] & (_range_in_windows(sketches.cells).max(axis=1) <= tolerance)
        # Frames of more than 8 bits are stored without loss, so noise in single pixels shows a live camera.
        dtypes = self.view.catalogue["dtype"].to_numpy(str)
        dither = np.select([dtypes == "uint8", np.char.startswith(dtypes, "float")], [np.inf, 0], DITHER)
        noise = np.median(_range_in_windows(sketches.probes), axis=1)
        is_still &= noise <= np.maximum(tolerance, dither[starts])
        is_one_picture = _range_in_windows(self.picture_numbers) == 0
        is_in_frozen_window = np.convolve(is_still | is_one_picture, np.ones(FROZEN_FRAMES)) > 0
        return np.asarray(is_in_frozen_window & ~self.is_flat)

    def median_by_shot(self, values: NDArray[Any], digits: int = 2) -> Doubles:
        """Replace each frame's value by the median over the frame's shot.

        A frame that has no face, or is not being judged, gets NaN. A head that turns away, or walks off,
        hardly moves the median. The median is rounded to `digits` significant digits, which keeps a profile
        small in any unit.
        """
        rows = self.judged_rows
        with_face = pd.Series(np.where(self.has_face, values, np.nan)[rows])
        medians = with_face.groupby(self.shot_numbers[rows]).transform("median").to_numpy()
        distinct, places = np.unique(medians, return_inverse=True)
        rounded = np.full(len(values), np.nan)
        rounded[rows] = np.array([float(f"{value:.{digits}g}") for value in distinct.tolist()])[places]
        return np.where(self.has_face, rounded, np.nan)


def _range_in_windows(values: NDArray[Any]) -> NDArray[Any]:
    """Return the highest minus the lowest value in each stretch of `FROZEN_FRAMES` consecutive frames.

    The result has a row for each frame at which such a stretch can begin.
    """
    return np.asarray(np.ptp(sliding_window_view(values, FROZEN_FRAMES, axis=0), axis=-1))
