"""`thermoseg.measure`: faces and their temperatures, without a job or a store."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from thermoseg.api.arrays import as_frames, as_window, frame_types, plane_dimensions
from thermoseg.api.following import Follower
from thermoseg.api.reading import opened
from thermoseg.api.segmenting import method_input, method_with_defaults
from thermoseg.errors import UsageError
from thermoseg.measures.face_table import face_table
from thermoseg.measures.faces import measure_faces
from thermoseg.measures.region_options import WithRegions
from thermoseg.measures.study.options import Following
from thermoseg.progress import counted, progress
from thermoseg.segmentation import PRETRAINED
from thermoseg.segmentation.apply import apply_method
from thermoseg.segmentation.method import Window
from thermoseg.segmentation.scaling import as_stored
from thermoseg.segmentation.standard_face import atlas_with
from thermoseg.sources.formats.base import FrameFacts
from thermoseg.sources.options import FrameReading, Measuring, as_white_hot
from thermoseg.sources.times import seconds_of
from thermoseg.sources.units import scale_of

FEWEST_FOR_PROGRESS = 100  # frames; fewer take under a second, and a loop over stills would fill the screen


def measure(
    frame: Any,
    *,
    window: Window | None = None,
    regions: Mapping[str, ArrayLike] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Measure the temperatures of the faces in a frame, a stack or a file, and follow them over its frames.

    A long recording shows its progress on a terminal or in a notebook.

    Parameters
    ----------
    frame : (y, x) or (frame, y, x) array_like, xarray.DataArray, str or path-like
        A stack counts as one recording. A file is measured in all its frames, with its own calibration and
        times, and with the conditions of a BIDS file of events beside it.
    window : (float, float), optional
        The frame's values that become black and white for the network, as in `segment`.
    regions : mapping of str to (corner, 2) array_like, optional
        More regions, each a polygon on the standard face, in millimetres. Each gets a column of its name.
    **settings
        A dataset's `unit`, `emissivity`, `reflected`, `fps`, `polarity`, `blackbody`, `events` and
        `one_person`. For a file, also `palette`, `crop`, `frame_size` and `every`.

    Returns
    -------
    faces : pandas.DataFrame
        A row for each face, with the columns of faces.csv. Average only the rows of one `track` whose
        `quality` is ``"ok"``.

    Raises
    ------
    ThermosegError
        If the frame or a setting cannot be used. The message says why.

    Examples
    --------
    >>> import thermoseg
    >>> from thermoseg.phantoms.recordings import draw_recording
    >>> frames = draw_recording(frames=8, shape=(120, 160)).frames  # a nose that cools
    >>> temple = [[48, -30], [66, -30], [66, -8], [48, -8]]
    >>> faces = thermoseg.measure(frames, unit="centikelvin", fps=1, regions={"temple": temple})
    >>> nose = faces.query("track == 1 and quality == 'ok'")["nose"].dropna()
    >>> round(nose.iloc[0] - nose.iloc[-1])
    2
    """
    options = _MeasureSettings.parse(settings, "measure")
    own_regions = WithRegions.parse({} if regions is None else {"regions": regions}, "measure").regions
    atlas = atlas_with(own_regions)
    window = as_window(window)
    method, params = method_with_defaults(PRETRAINED)
    path = os.fspath(frame) if isinstance(frame, str | os.PathLike) else ""
    times, faces, scales = [], [], []
    follower = Follower(path, options)
    with _frames_to_measure(frame, options) as source, _progress_over(len(source.numbers)) as show_progress:
        for number, (values, (time, calibration)) in zip(source.numbers, source.frames, strict=True):
            # The frame is white-hot by now.
            given = method_input(method, None, window, options.polarity and "white-hot", values)
            (applied,) = apply_method(method, params, None, [given])
            times.append(
                seconds_of(np.nan if time is None else time, path, number, source.length, options.fps)
            )
            faces.append(measure_faces(values, applied.result.faces or (), atlas))
            scales.append(scale_of(calibration, values.dtype.name, options))
            follower.see(values, scales[-1], source.length)
            show_progress(len(faces), len(source.numbers))
    nothing, paths = np.full(len(faces), "", object), np.full(len(faces), path, object)
    about = {
        "dataset": nothing,
        "path": paths,
        "number": np.array(source.numbers, int),
        "time": np.array(times),
        "subject": nothing,
    }
    return follower.complete(
        face_table(about, faces, scales, list(own_regions)), about["number"], about["time"]
    )


class _MeasureSettings(FrameReading, Measuring, Following):
    pass


class _Source(NamedTuple):
    length: int  # in frames, of the whole file or stack
    numbers: range  # of the frames to measure
    frames: Iterator[tuple[NDArray[Any], FrameFacts]]  # the white-hot values of each, and what its file says


def _progress_over(frames: int) -> AbstractContextManager[Callable[[int, int], None]]:
    if frames < FEWEST_FOR_PROGRESS:
        return nullcontext(lambda done, total: None)
    return progress(f"measuring {counted(frames, 'frame')}", frames)


@contextmanager
def _frames_to_measure(source: Any, options: FrameReading) -> Iterator[_Source]:
    if isinstance(source, str | os.PathLike):
        with opened(source, options) as file:
            numbers = range(0, file.count, options.every)
            yield _Source(file.count, numbers, zip(file.read(numbers), map(file.facts, numbers), strict=True))
        return
    if for_files := sorted(options.model_fields_set & {"palette", "crop", "frame_size", "every"}):
        raise UsageError(f"measure: {for_files[0]} is for files, and this is an array")
    stack = as_frames(source.transpose(..., *plane) if (plane := plane_dimensions(source)) else source)
    frames = stack.reshape(-1, *stack.shape[-2:])
    stored = map(as_stored, frames, frame_types(source))
    white_hot = map(as_white_hot, stored) if options.polarity == "black-hot" else stored
    yield _Source(len(frames), range(len(frames)), ((values, FrameFacts()) for values in white_hot))
