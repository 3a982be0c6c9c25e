"""FLIR's radiometric JPEGs: counts and their calibration, embedded beside a picture of them."""

import io
from collections.abc import Callable, Iterator, Sequence

import cv2
import numpy as np

from thermoseg.errors import UnreadableError
from thermoseg.sources.formats import flir
from thermoseg.sources.formats.base import Decoded, Facts, Pixels
from thermoseg.sources.formats.calibration import Calibration, calibration_in, celsius

_COMPARED_SIDE = 48


def decode(chunks: list[bytes], orientation: int, picture: Callable[[], Pixels | None]) -> Decoded | None:
    """Degrees Celsius from a JPEG's FLIR segments, or None if they hold no thermal data.

    `picture` gives the JPEG's own RGB picture as it is stored, or None if that is damaged.
    """
    file = io.BytesIO(_joined(chunks))
    records = flir.records_at(file, 0)
    if flir.RAW_DATA not in records:
        return None
    if flir.CAMERA_INFO not in records:
        raise UnreadableError("its radiometric data has no calibration")
    calibration = calibration_in(flir.camera_info(file, records))
    facts = Facts.of(unit="celsius", flir=calibration)

    def read(indices: Sequence[int]) -> Iterator[Pixels]:
        counts = flir.counts_in(file, records[flir.RAW_DATA])
        if (shown := picture()) is not None:
            counts = np.rot90(counts, _quarter_turns(counts, shown))
        yield _celsius(counts, calibration)

    return Decoded(1, read, orientation, radiometric=True, facts=lambda _: facts)


def _joined(chunks: list[bytes]) -> bytes:
    chunks = sorted(chunks, key=lambda chunk: chunk[6])
    numbers, last = [chunk[6] for chunk in chunks], chunks[0][7]
    is_unnumbered = not any(numbers) and len(chunks) > last  # some programs write zeros: file order holds
    if numbers != list(range(last + 1)) and not is_unnumbered:
        raise UnreadableError("part of its radiometric data is missing")
    return b"".join(chunk[8:] for chunk in chunks)


def _celsius(counts: Pixels, calibration: Calibration) -> Pixels:
    degrees = celsius(counts, calibration).astype(np.float32)
    if not np.isfinite(degrees).any():
        raise UnreadableError("its calibration gives no temperatures")
    return degrees


def _quarter_turns(counts: Pixels, picture: Pixels) -> int:
    """How often to turn the counts anticlockwise: viewers turn the picture alone, and leave no note of it."""
    elongation = (counts.shape[0] - counts.shape[1]) * (picture.shape[0] - picture.shape[1])
    turns = [0, 2] if elongation > 0 else [1, 3] if elongation < 0 else [0, 1, 2, 3]
    size = (_COMPARED_SIDE, _COMPARED_SIDE)
    small = cv2.resize(counts.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    ranks = np.searchsorted(np.sort(small, axis=None), small)  # so that one hot spot does not decide
    colours = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
    misfits = {turn: _misfit(np.rot90(ranks, turn), colours) for turn in turns}
    best, second, *_ = sorted(turns, key=misfits.__getitem__)
    if misfits[best] < min(0.3, misfits[second] / 2):
        return best
    if 0 in turns:  # the picture may be a photograph, or a part of the scene
        return 0
    raise UnreadableError(
        "its picture was turned in a viewer and its temperatures were not, and it is unclear which way; "
        "use the camera's original file"
    )


def _misfit(ranks: Pixels, colours: Pixels) -> float:
    """The share of the ranks' variance that the colours do not explain, whatever the palette."""
    _, bins = np.unique((colours.reshape(-1, 3) >> 5) @ [64, 8, 1], return_inverse=True)
    means = np.bincount(bins, ranks.ravel()) / np.bincount(bins)
    return float(np.var(ranks.ravel() - means[bins]) / max(float(np.var(ranks)), 1))
